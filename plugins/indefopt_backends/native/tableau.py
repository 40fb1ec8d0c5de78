"""Rough pivots on the whole tableau, for a basis at which the revised simplex waits for memory.

The tableau is built in double precision and kept in single, which suits it better than the basis
inverse: its entries are used as they are, with no sums that cancel. The updates of many pivots are
applied as one matrix product. Only the basis is handed back, and the revised simplex checks it.
"""

import numpy as np

from indefopt.api import Array, HingeLP, Index, Settings, compiled, report_work, thread_map
from indefopt_backends.native.basis import (
    ABOVE,
    BELOW,
    LINES,
    N_BASIC,
    N_NONBASIC,
    NOISE,
    NORM,
    RATE,
    SIDE,
    SIZE,
    SKETCH,
    VALUE,
)
from indefopt_backends.native.kernels import (
    FRONT,
    LANES,
    assign,
    clear,
    combine,
    long_step,
    weighted_size,
)
from indefopt_backends.native.lines import after, line
from indefopt_backends.native.steps import exchange, steepest

STRIP = 256  # The rows of the tableau that one thread works on at a time.
DELAYED = 96  # The pivots whose updates are applied together.


def advance(
    lp: HingeLP, tight: Array, basic: Array, H: Array, limit: int, settings: Settings
) -> tuple[Array, Array, int]:
    """The masks of the basis after about `limit` steps, or fewer, and their number."""
    (w, n), total = lp.A.shape, 0
    tall, wide = w + LANES & -8, n + 8 & -8
    # The variables of the rows and of the columns. Weights count from 0, and residuals from n.
    rows = np.append(np.flatnonzero(basic), n + np.flatnonzero(~tight))
    columns = np.append(n + np.flatnonzero(tight), np.flatnonzero(~basic))
    facts, nonbasic = np.zeros((N_BASIC, tall)), np.zeros((N_NONBASIC, wide))
    T = _build(lp, rows, columns, H, facts[:, :w], nonbasic[:, :n])
    U, V = (np.zeros((DELAYED, size), np.float32) for size in (w, n))
    work, orders = np.zeros(5 * (tall + wide + DELAYED)), np.arange(4 * (tall + DELAYED))
    while total < limit and settings.seconds_left():
        total += (steps := _steps(
            T.ravel(), U.ravel(), V.ravel(), facts.ravel(), nonbasic.ravel(), rows, columns,
            work, orders, tall, wide,
        ))  # fmt: skip
        report_work(iterations=steps)
        if steps < DELAYED:
            break
        thread_map(lambda at: np.add(T[at], U[:, at].T @ V, out=T[at]), _strips(0, w))
    is_basic = np.bincount(rows, minlength=n + w) > 0
    return ~is_basic[n:], is_basic[:n], total


def _strips(first: int, end: int) -> list[slice]:
    return [slice(at, min(at + STRIP, end)) for at in range(first, end, STRIP)]


def _build(
    lp: HingeLP, rows: Index, columns: Index, H: Array, facts: Array, nonbasic: Array
) -> Array:
    """The (w, n) change of each basic variable with each other one. Fills in the facts of both."""
    A, (w, n), k = lp.A.dense(), lp.A.shape, len(H)
    sizes = np.append(np.sqrt(np.einsum("ij,ij->j", A, A) / w), np.ones(w))
    known = {ABOVE: np.append(lp.cost, lp.penalty), BELOW: np.append(lp.below, np.zeros(w))}
    for fact, values in (known | {SIZE: sizes, NOISE: 1e-9 * sizes * lp.penalty.max()}).items():
        facts[fact], nonbasic[fact] = values[rows], values[columns]
    weights, tight, others = rows[:k], columns[:k] - n, columns[k:]
    x = np.bincount(weights, -lp.rhs[tight] @ H, n)
    facts[VALUE] = np.append(x, lp.rhs - A @ x)[rows]
    facts[SIDE] = np.where((facts[VALUE] > 0) | (facts[BELOW] == -np.inf), 1, -1)
    slopes = np.where(facts[SIDE] > 0, facts[ABOVE], facts[BELOW])
    T, top, across = np.empty((w, n), np.float32), np.empty((k, n)), lp.A.take(tight, others)

    def of_weights(at: slice) -> Array:
        top[at, :k], top[at, k:] = H.T[at], H.T[at] @ across
        T[at] = top[at]
        return slopes[at] @ top[at]

    def of_residuals(at: slice) -> Array:
        block = -lp.A.take(rows[at] - n, weights) @ top
        block[:, k:] -= lp.A.take(rows[at] - n, others)
        T[at] = block
        return slopes[at] @ block

    rates = thread_map(of_weights, _strips(0, k)) + thread_map(of_residuals, _strips(k, w))
    nonbasic[RATE] = np.sum(rates, axis=0)
    sizes[:n] *= 0.1  # As in `basis.sketch`.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (LINES, n + w)) * sizes
    nonbasic[SKETCH:] = signs[:, rows].astype(np.float32) @ T + signs[:, columns]
    nonbasic[NORM] = np.square(nonbasic[SKETCH:]).sum(axis=0)
    return T


@compiled
def _steps(
    entries: Array, us: Array, vs: Array, of_rows: Array, of_columns: Array,
    rows: Index, columns: Index, reals: Array, orders: Index, tall: int, wide: int,
) -> int:  # fmt: skip
    """Take up to DELAYED steps, after which the tableau is T + U'V. Returns their number."""
    w, n, work = len(rows), len(columns), (after(reals, 0), tall + wide + DELAYED)
    T, U, V = (after(entries, 0), n), (after(us, 0), w), (after(vs, 0), n)
    facts, nonbasic = (after(of_rows, 0), tall), (after(of_columns, 0), wide)
    edge, row, shift = line(work, 0), line(work, 1), line(work, 2)
    weights, changes, side = line(work, 3), line(work, 4), line(facts, SIDE)
    every, passed, keys = after(orders, 0), after(orders, DELAYED), after(orders, DELAYED + tall)
    for step in range(DELAYED):
        q, sign, gain = steepest(nonbasic, n)
        if q < 0:
            return step
        # The entering column is read, and cleared for the variable that takes its place.
        for p in range(w):
            edge[p], line(T, p)[q] = line(T, p)[q], 0
        for t in range(step):
            weights[t], line(V, t)[q] = line(V, t)[q], 0
        combine(U, every, weights, step, edge, FRONT, w)
        assign(line(U, step), 1.0, edge, w)
        assign(edge, sign, edge, w)
        last = long_step(
            edge, line(facts, VALUE), side, line(facts, ABOVE), line(facts, BELOW),
            line(facts, SIZE), w, gain, 1e-7 * weighted_size(edge, line(facts, SIZE), w),
            passed, keys,
        )  # fmt: skip
        if last < 0:
            return step
        leaves, own = passed[last], 0.0
        clear(weights, step)
        for at in range(last):
            p = passed[at]
            changes[at] = side[p] * (line(facts, BELOW)[p] - line(facts, ABOVE)[p])
            side[p], own = -side[p], own + changes[at] * sign * edge[p]
            for t in range(step):
                weights[t] += changes[at] * line(U, t)[p]
        clear(shift, n)
        combine(T, passed, changes, last, shift, FRONT, n)
        combine(V, every, weights, step, shift, FRONT, n)
        # So is the leaving row.
        for j in range(n):
            row[j], line(T, leaves)[j] = line(T, leaves)[j], 0
        for t in range(step):
            weights[t], line(U, t)[leaves] = line(U, t)[leaves], 0
        combine(V, every, weights, step, row, FRONT, n)
        shift[q], line(U, step)[leaves] = own, 1
        exchange(facts, nonbasic, edge, row, shift, w, n, q, sign, leaves)
        assign(line(V, step), 1.0, row, n)
        rows[leaves], columns[q] = columns[q], rows[leaves]
    return DELAYED
