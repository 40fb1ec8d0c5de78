"""SMO with second-order selection (Fan, Chen and Lin 2005): working sets, and the ways to end."""

import numpy as np

from indefopt.api import (
    EPS,
    Array,
    BoxQP,
    BoxQPs,
    Dense,
    Index,
    Result,
    Settings,
    Status,
    report_work,
)
from indefopt_backends.native.pairs import INDEX, WORK_PER_CALL, run_rounds, scratch, survey

NOT_WHOLE = np.frombuffer(b"")  # Says that the rows of a kernel must be copied to be read.


def feasible(qp: BoxQP, start: Result | None) -> Array:
    """A feasible z near the start, or near zero."""
    z = np.zeros(len(qp.q)) if start is None or start.x is None else qp.from_program(start.x)
    z = np.minimum(np.maximum(z, qp.lower), qp.upper)
    missing = qp.total - z.sum()
    if abs(missing) > 1e-13 * np.abs(z).sum():
        room = (qp.upper if missing > 0 else qp.lower) - z
        # Variables that are at zero stay there if the others have room enough.
        if abs(room[z != 0].sum()) >= abs(missing):
            room[z == 0] = 0
        z += room * min(missing / (room.sum() or missing), 1)
    return z


def descend(
    qp: BoxQP, z: Array, settings: Settings, budget: float = np.inf
) -> tuple[Array, float, Status]:
    """Improve the feasible `z` until its gap is within tolerance. Also gives the row's dual.

    It gives up after updating `budget` entries of the gradient.
    """
    n, K = len(z), qp.K if isinstance(qp.K, Dense) else qp.kept_rows(settings.cache_bytes / 2)
    gradient, best, stalls = qp.q + (K.tdot(z) if isinstance(K, Dense) else K.at(z)), np.inf, 0
    largest = int(min(max(np.sqrt(settings.cache_bytes / 8), 64), INDEX))
    floor = _rounding(qp.q)
    while True:
        b, gap, violation = survey(z, gradient, qp.lower, qp.upper, qp.l1)
        value = qp.objective(z, gradient)
        stalls, best = (0, value) if value < best else (stalls + 1, best)
        if gap <= 0.8 * settings.tolerance * abs(value) or violation <= floor or stalls > 8:
            return z, b, "optimal"
        if not settings.seconds_left():
            return z, b, "time_limit"
        if budget <= 0:
            return z, b, "step_limit"
        # A block that has to be computed is kept small.
        room = largest if isinstance(K, Dense) else 400 + int(_is_free(z, qp).sum() * 1.2)
        whole = n <= min(room, largest)
        work = np.arange(n) if whole else _most_violating(z, gradient, qp, min(room, largest))
        if isinstance(K, Dense):
            lines = K.lines(work)
        else:
            work, block = K.block(work)
            lines = block.lines()
        moved, slopes = z[work], gradient[work]
        _, spent, steps = run_rounds(
            *lines, np.array([0, len(work)]), 0, moved, slopes, qp.lower[work], qp.upper[work],
            None if qp.l1 is None else qp.l1[work], np.array([value]),
            np.array([min(WORK_PER_CALL, budget)]), floor if whole else 0.03 * violation,
            0.7 * settings.tolerance, *scratch(len(work)),
        )  # fmt: skip
        report_work(iterations=steps)
        change, budget = np.zeros(n), budget - spent
        change[work], z[work] = moved - z[work], moved
        if not isinstance(K, Dense):
            gradient = qp.q + K.at(z)
        elif whole:
            gradient[work] = slopes
        else:
            gradient += K.tdot(change)


def descend_blocks(qps: BoxQPs, settings: Settings, start: Result | None) -> Result | None:
    """Improve each block, from `start` or from zero. One on which SMO crawls is left unfinished."""
    K, starts, z = qps.K, qps.K.row_starts, np.zeros(len(qps.q))
    if qps.totals.any() or (qps.lower > 0).any() or (qps.upper < 0).any():
        return None
    sizes, gradient, values = np.diff(starts), qps.q.copy(), np.zeros(len(qps.totals))
    if start is not None and start.x is not None and start.x.shape == z.shape:
        z = _balanced(np.minimum(np.maximum(start.x, qps.lower), qps.upper), starts)
        gradient += K.tdot(z)
        values = np.add.reduceat(z * (gradient + qps.q), starts[:-1]) / 2
    budgets, room = np.minimum(4.0 * sizes**3 + 1e5, WORK_PER_CALL), scratch(sizes.max())
    done, floor, whole = 0, _rounding(qps.q), K.flat if K.by_rows else NOT_WHOLE
    while done < len(sizes) and settings.seconds_left():
        done, _, steps = run_rounds(
            K.flat, whole, K.lines, K.places, starts, done, z, gradient, qps.lower, qps.upper,
            None, values, budgets, floor, 0.7 * settings.tolerance, *room,
        )  # fmt: skip
        report_work(iterations=steps)
    return Result("optimal" if done == len(sizes) else "time_limit", z)


def _rounding(q: Array) -> float:
    """A violation that is only the gradient's rounding error. More steps would add to that."""
    return EPS * float(np.abs(q).max())


def _balanced(z: Array, starts: Index) -> Array:
    """`z`, with the heavier sign of each block scaled down so that the block sums to zero."""
    up, down = (np.add.reduceat(np.maximum(side * z, 0), starts[:-1]) for side in (1, -1))
    uneven = np.abs(up - down) > 1e-13 * (up + down)
    if not uneven.any():
        return z
    share = np.where(uneven, np.minimum(up, down) / (np.maximum(up, down) + 1e-300), 1)
    heavier = z * (up - down).repeat(np.diff(starts)) > 0
    return np.where(heavier, z * share.repeat(np.diff(starts)), z)


def _is_free(z: Array, qp: BoxQP) -> Array:
    """A mask of the variables that are at no bound, and at no kink of the objective."""
    inside = (z > qp.lower) & (z < qp.upper)
    return inside if qp.l1 is None else inside & (z != 0)


def _most_violating(z: Array, gradient: Array, qp: BoxQP, size: int) -> Index:
    """The free variables if they fit, and those that gain most by rising or by falling."""
    chosen = _is_free(z, qp)
    chosen &= np.count_nonzero(chosen) < 0.9 * size
    half = (size - np.count_nonzero(chosen)) // 2
    for side, end in ((1, qp.upper), (-1, qp.lower)):
        at = np.flatnonzero((z != end) & ~chosen)
        slopes = side * gradient[at]
        if qp.l1 is not None:
            slopes += np.where(side * z[at] >= 0, qp.l1[at], -qp.l1[at])
        chosen[at if len(at) <= half else at[np.argpartition(slopes, half)[:half]]] = True
    return np.flatnonzero(chosen)
