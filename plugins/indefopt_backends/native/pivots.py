"""The loop of the revised simplex, on one LP or many. The arrays are described in `basis`."""

import math

import numpy as np

from indefopt.api import Array, Index
from indefopt_backends.native.basis import (
    ABOVE,
    BELOW,
    N_BASIC,
    N_NONBASIC,
    N_WORK,
    NOISE,
    SIDE,
    SIZE,
    VALUE,
    copy_lines,
    load,
    marked_first,
    read_sides,
    refresh_rates,
    refresh_values,
    sketch,
    store,
    store_inverse,
)
from indefopt_backends.native.kernels import (
    FRONT,
    LANES,
    clear,
    combine_two,
    dots,
    long_step,
    weighted_size,
)
from indefopt_backends.native.lines import Grid, Line, after, inner, line, work_space
from indefopt_backends.native.steps import (
    exchange,
    find_edge,
    gather_rows,
    reorder,
    steepest,
    update_inverse,
)

#: REFACTOR says that H has lost accuracy, and IMPRECISE that single precision is not enough.
OPTIMAL, UNFINISHED, UNBOUNDED, REFACTOR, IMPRECISE = range(5)
WORK_PER_CALL = 2e9  # Entries read: about 0.2 s, after which Ctrl-C and the clock are heard.


def scratch(w: int, n: int, k: int, single: bool = False) -> tuple[Array, Array, Index]:
    """The last three arguments of `pivot`, for an LP whose basis stays within k."""
    width, room = w + n + 4 * LANES, k + 2
    return (
        work_space("reals", room * (room + 8) + (N_WORK + N_NONBASIC + N_BASIC) * width),
        work_space("copies", room * width, np.float32 if single else np.float64),
        work_space("orders", 5 * width, np.intp),
    )


@inner
def pivot(
    entries: Array, lines: Index, row_starts: Index, column_starts: Index, first: int,
    rhs: Array, penalty: Array, cost: Array, below: Array, tight: Array, basic: Array,
    starts: Array, inverses: Array, x: Array, u: Array, outcomes: Index,
    new: bool, limit: int, reals: Array, copies: Array, orders: Index,
) -> tuple[int, int]:  # fmt: skip
    """Take up to `limit` steps on each block from `first`, laid out as HingeLPs are.

    Updates the masks, and fills `inverses`, `x`, `u` and `outcomes`. A block's H lies in `starts`
    and in `inverses` where its entries do. If it has just been computed, as `new` says, it is first
    refined and used for one step. Returns the next block to do, and the number of steps.
    """
    work, total, block = 0, 0, first
    while (block < len(outcomes)) & (work < WORK_PER_CALL):
        top, left = after(row_starts, block), after(column_starts, block)
        i, j, w, n = top[0], left[0], top[1] - top[0], left[1] - left[0]
        at = after(lines, i)[0]
        after(outcomes, block)[0], steps, k = _pivot(
            (after(entries, at), n), w, n, after(rhs, i), after(penalty, i), after(cost, j),
            after(below, j), after(tight, i), after(basic, j), after(starts, at),
            after(inverses, at), after(x, j), after(u, i), new, limit, copies.itemsize < 8,
            after(reals, 0), after(copies, 0), after(orders, 0),
        )  # fmt: skip
        block, total, work = block + 1, total + steps, work + (steps + 20) * (w + n) * (k + 40)
    return block, total


@inner
def _pivot(
    A: Grid, w: int, n: int, rhs: Line, penalty: Line, cost: Line, below: Line,
    tight: Line, basic: Line, start: Line, inverse: Line, x: Line, u: Line,
    new: bool, limit: int, single: bool, reals: Line, copies: Line, orders: Line,
) -> tuple[int, int, int]:  # fmt: skip
    """The steps on one LP. Returns the outcome, their number, and the size of the basis."""
    k = FRONT
    for i in range(w):
        k += tight[i]
    room = w if w < n else n
    room = 2 + (room if room < k + limit else k + limit)
    # Odd numbers of cache lines, so that the rows of a Grid do not compete for the cache.
    tall, wide, width = w + LANES & -16 | 16, n + 15 & -16 | 16, w + n + 2 * LANES & -16 | 8
    down, across = (copies, tall), (after(copies, room * tall), wide)
    work = reals, width
    facts = line(work, N_WORK), tall
    nonbasic = line(facts, N_BASIC), wide
    H = line(nonbasic, N_NONBASIC), room + 7 & -8
    rows, columns, every = orders, after(orders, width), after(orders, 2 * width)
    passed, keys = after(orders, 3 * width), after(orders, 4 * width)
    edge, row, shift = line(work, 6), line(work, 7), line(work, 8)

    clear(reals, N_WORK * width + N_BASIC * tall + N_NONBASIC * wide + room * H[1])
    marked_first(tight, w, rows, k)
    marked_first(basic, n, columns, k)
    load(penalty, cost, below, start, rows, columns, every, H, facts, nonbasic, w, n, k)
    copy_lines(A, rows, columns, down, across, w, n, k)
    sketch(A, columns, every, across, H, facts, nonbasic, work, w, n, k)

    outcome, steps, fresh, stale, new = UNFINISHED + FRONT, FRONT, False, True, new | (k == 0)
    slack = 100.0 if single else 1.0  # H need be no better than the copies.
    while True:
        ending = (outcome != UNFINISHED) | (steps == limit)
        if stale | (ending & (not fresh)):
            sound = refresh_values(
                A, rhs, rows, columns, every, H, facts, nonbasic, work, w, n, k, 1e-6 * slack
            )
            if not steps:
                read_sides(facts, w)
            refresh_rates(
                A, rows, columns, every, passed, H, facts, nonbasic, work, w, n, k, 5 - 3 * sound
            )
            if (outcome == UNFINISHED) & (not (sound | new)):
                outcome, ending = REFACTOR, True
            fresh, stale = True, False
        if ending:
            break
        q, sign, gain = steepest(nonbasic, n)
        if q < 0:  # Optimal, unless the updates have drifted.
            outcome, stale = OPTIMAL if fresh else UNFINISHED, not fresh
            continue
        # H is computed afresh at this relative error. That costs little while k is small.
        drift = (1e-8 + 1.6e-15 * k * k * k * k if k < 280 else 1e-5) * slack
        exact, error = find_edge(
            A, rows, columns, every, down, H, edge, work, w, n, k, q, sign,
            line(nonbasic, SIZE)[q], drift, drift if single else 1e-7, new,
        )  # fmt: skip
        if not (exact | new):
            outcome = REFACTOR
            continue
        floor = (1e-7 if single else 2e-14) * weighted_size(edge, line(facts, SIZE), k) + 30 * error
        last = long_step(
            edge, line(facts, VALUE), line(facts, SIDE), line(facts, ABOVE), line(facts, BELOW),
            line(facts, SIZE), w, gain, floor, passed, keys,
        )  # fmt: skip
        if last < 0:
            # Without a negative slope there is no ray, and this one is made by rounding.
            for j in range(n):
                outcome = UNBOUNDED if (cost[j] < 0) | (below[j] > 0) else outcome
            outcome = IMPRECISE if single & (outcome != UNBOUNDED) else outcome
            steps, line(nonbasic, NOISE)[q] = steps + 1, math.inf
            continue
        leaves = passed[last]
        if single & (leaves >= k):  # H needs the pivot itself in full precision.
            rough = edge[leaves]
            dots(A, after(rows, leaves), FRONT + 1, line(work, 0), n, after(edge, leaves))
            edge[leaves] *= sign
            if not abs(edge[leaves] - rough) <= 0.01 * abs(rough):
                outcome = IMPRECISE
                continue
        gather_rows(A, rows, columns, line(across, k), facts, passed, last, row, shift, work, n, k)
        update_inverse(H, edge, row, shift, work, k, q, sign, leaves)
        combine_two(across, k, line(work, 3), line(work, 4), row, shift, n)
        allowed = (100 * drift if k < 160 else 1e-4) * abs(row[q])
        exact &= single | (abs(row[q] - sign * edge[leaves]) <= allowed)
        exchange(facts, nonbasic, edge, row, shift, w, n, q, sign, leaves)
        k = reorder(rows, columns, down, across, H, facts, nonbasic, k, q, leaves)
        outcome, steps, new, fresh = UNFINISHED if exact else REFACTOR, steps + 1, False, False

    store(rows, columns, facts, nonbasic, x, u, basic, tight, w, n, k)
    store_inverse(rows, columns, passed, H, inverse, k)
    return outcome, steps, k
