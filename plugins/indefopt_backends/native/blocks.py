"""The simplex on many small hinge LPs, in one compiled loop. Each is solved whole."""

import numpy as np

from indefopt.api import Array, HingeLPs, Index, Result, Settings, report_work
from indefopt_backends.native.lines import after, inner
from indefopt_backends.native.pivots import UNFINISHED, pivot, scratch

PERTURBATION = 4e-8  # Raising each right-hand side by up to this share breaks ties.


def pivot_blocks(lps: HingeLPs, settings: Settings, start: Result | None) -> Result:
    """Solve each block, from its basis in `start`. One that loses accuracy is left unfinished."""
    A, (n_rows, n) = lps.A, lps.A.shape
    size, heights, widths = np.abs(lps.rhs).max(), np.diff(A.row_starts), np.diff(A.column_starts)
    noise = PERTURBATION * (size or 1.0) * (0.625 + 0.375 * np.sin(np.arange(n_rows) ** 2))
    x, u, outcomes = np.zeros(n), np.zeros(n_rows), np.zeros(len(heights), np.intp)
    # Each block's basis inverse lies where its entries do. It is of use only with the same rows.
    tight, basic, H = np.zeros(n_rows, bool), np.zeros(n, bool), np.empty(len(A.flat))
    if start is not None and np.array_equal(start.state[0], A.flat):
        tight, basic, H = start.state[1:]
    below, done, w = np.where(lps.free, 0, -np.inf), 0, int(heights.max())
    layout = A.flat, A.lines, A.row_starts, A.column_starts
    space = scratch(w, int(widths.max()), w)
    while done < len(heights) and settings.seconds_left():
        done, steps = pivot(
            *layout, done, lps.rhs + noise, lps.penalty, lps.cost, below, tight, basic, H, H,
            x, u, outcomes, False, 10 * w + 100, *space,
        )  # fmt: skip
        report_work(iterations=steps)
    _remove_noise(*layout, done, H, tight, basic, noise, x)
    if not (sound := outcomes <= UNFINISHED).all():
        tight, basic = tight & sound.repeat(heights), basic & sound.repeat(widths)
    status = "optimal" if done == len(heights) else "time_limit"
    return Result(status, x, u, state=(A.flat, tight, basic, H))  # type: ignore[arg-type]


@inner
def _remove_noise(
    entries: Array, lines: Index, row_starts: Index, column_starts: Index, n_blocks: int,
    inverses: Array, all_tight: Array, all_basic: Array, all_noise: Array, all_x: Array,
) -> None:  # fmt: skip
    """Move x to the vertex of the true right-hand sides, and zero the weights that were noise."""
    for block in range(n_blocks):
        top, left = after(row_starts, block), after(column_starts, block)
        w, n, at, k, c = top[1] - top[0], left[1] - left[0], after(lines, top[0])[0], 0, 0
        tight, noise, A = after(all_tight, top[0]), after(all_noise, top[0]), after(entries, at)
        basic, x, H = after(all_basic, left[0]), after(all_x, left[0]), after(inverses, at)
        for i in range(w):
            k += tight[i]
        for j in range(n):
            if basic[j]:
                t, effect, total = 0, 0.0, 0.0
                for i in range(w):
                    if tight[i]:
                        x[j] += H[t * k + c] * noise[i]
                        t, effect, total = t + 1, effect + abs(A[i * n + j]), total + noise[i]
                # A large penalty magnifies the rounding error of a tight row, so step past it.
                x[j], c = x[j] * (1 + 1e-12) * (abs(x[j]) * effect > 1e-3 * total), c + 1
