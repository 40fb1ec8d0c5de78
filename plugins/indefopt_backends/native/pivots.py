"""The steps of the simplex. Each reads the basic columns, the tight rows and H once or twice.

The arrays are described in `basis`.
"""

import math

import numpy as np

from indefopt.api import Array, Index, compiled
from indefopt_backends.native.basis import (
    ABOVE,
    BELOW,
    N_BASIC,
    N_NONBASIC,
    N_WORK,
    NOISE,
    NORM,
    OWN,
    RATE,
    SIDE,
    SIZE,
    SKETCH,
    VALUE,
    copy_lines,
    marked_first,
    refresh_rates,
    refresh_values,
    sketch,
)
from indefopt_backends.native.kernels import (
    FRONT,
    LANES,
    add,
    assign,
    clear,
    combine,
    combine_two,
    dots,
    gather,
    long_step,
    scatter,
    weighted_size,
)
from indefopt_backends.native.lines import Grid, Line, after, bits, inner, line, work_space

#: REFACTOR says that H has lost accuracy, and IMPRECISE that single precision is not enough.
OPTIMAL, UNFINISHED, UNBOUNDED, REFACTOR, IMPRECISE = range(5)
WORK_PER_CALL = 2e9  # Entries read: about 0.2 s, after which Ctrl-C and the clock are heard.
INDEX = 0xFFFFFF  # The low bits of a key, which hold its column.
WATCHED = 8  # The tight rows that are checked at every step.


def scratch(w: int, n: int, k: int, single: bool = False) -> tuple[Array, Array, Index]:
    """The last three arguments of `pivot`, for an LP whose basis stays within k."""
    width, room = w + n + 4 * LANES, k + 2
    return (
        work_space("reals", room * (room + 8) + (N_WORK + N_NONBASIC + N_BASIC) * width),
        work_space("copies", room * width, np.float32 if single else np.float64),
        work_space("orders", 5 * width, np.intp),
    )


@compiled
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
    _load(penalty, cost, below, start, rows, columns, every, H, facts, nonbasic, w, n, k)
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
                _read_sides(facts, w)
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
        exact, error = _edge(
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
        _functions(A, rows, columns, line(across, k), facts, passed, last, row, shift, work, n, k)
        _update_inverse(H, edge, row, shift, work, k, q, sign, leaves)
        combine_two(across, k, line(work, 3), line(work, 4), row, shift, n)
        allowed = (100 * drift if k < 160 else 1e-4) * abs(row[q])
        exact &= single | (abs(row[q] - sign * edge[leaves]) <= allowed)
        exchange(facts, nonbasic, edge, row, shift, w, n, q, sign, leaves)
        k = _reorder(rows, columns, down, across, H, facts, nonbasic, k, q, leaves)
        outcome, steps, new, fresh = UNFINISHED if exact else REFACTOR, steps + 1, False, False

    _store(rows, columns, facts, nonbasic, x, u, basic, tight, w, n, k)
    _store_inverse(rows, columns, passed, H, inverse, k)
    return outcome, steps, k


@inner
def _load(
    penalty: Line, cost: Line, below: Line, start: Line, rows: Line, columns: Line, every: Line,
    H: Grid, basic: Grid, nonbasic: Grid, w: int, n: int, k: int,
) -> None:  # fmt: skip
    """Copy the slopes of the variables, and H."""
    for p in range(w):
        facts = nonbasic if p < k else basic
        line(facts, ABOVE)[p], line(facts, SIZE)[p], every[p] = penalty[rows[p]], 1.0, p
    for p in range(n):
        facts = basic if p < k else nonbasic
        line(facts, ABOVE)[p], line(facts, BELOW)[p] = cost[columns[p]], below[columns[p]]
    for t in range(k):
        assign(line(H, t), 1.0, after(start, t * k), k)


@inner
def _read_sides(basic: Grid, w: int) -> None:
    for p in range(w):
        above = (line(basic, VALUE)[p] > 0) | (line(basic, BELOW)[p] == -math.inf)
        line(basic, SIDE)[p] = 2.0 * above - 1


@inner
def _store(
    rows: Line, columns: Line, basic: Grid, nonbasic: Grid,
    x: Line, u: Line, is_basic: Line, is_tight: Line, w: int, n: int, k: int,
) -> None:  # fmt: skip
    """Fill the point, the duals and the masks of a Vertex."""
    for p in range(w):
        u[rows[p]], is_tight[rows[p]] = line(basic, ABOVE)[p] * (line(basic, SIDE)[p] > 0), p < k
    for p in range(n):
        x[columns[p]], is_basic[columns[p]] = 0.0, p < k
    for p in range(k):
        value = line(basic, VALUE)[p]
        x[columns[p]] = value * ((value > 0) | (line(basic, BELOW)[p] > -math.inf))
        u[rows[p]] = -line(nonbasic, RATE)[p]


@inner
def _store_inverse(rows: Line, columns: Line, places: Line, H: Grid, out: Line, k: int) -> None:
    """Copy H with its rows and its columns in ascending order."""
    for p in range(k):
        places[_rank(columns, p, k)] = p
    for p in range(k):
        gather(after(out, k * _rank(rows, p, k)), line(H, p), places, k)


@inner
def _rank(values: Line, p: int, k: int) -> int:
    """How many of the first k values are below values[p]."""
    rank = 0
    for other in range(k):
        rank += values[other] < values[p]
    return rank


@inner
def steepest(facts: Grid, n: int) -> tuple[int, float, float]:
    """The edge along which the cost falls most steeply, its direction, and its rate of fall."""
    rate, above, below = line(facts, RATE), line(facts, ABOVE), line(facts, BELOW)
    noise, norm, key = line(facts, NOISE), line(facts, NORM), 0
    for j in range(n):
        up, down = -rate[j] - above[j], rate[j] + below[j]
        fall = (up if up > down else down) - noise[j]
        own = bits(fall * abs(fall) / (norm[j] + 1e-300)) & ~INDEX | j
        key = own if own > key else key
    best = key & INDEX
    up, down = -rate[best] - above[best], rate[best] + below[best]
    return best if key > INDEX else -1, 2.0 * (up > down) - 1, up if up > down else down


@inner
def _edge(
    A: Grid, rows: Line, columns: Line, every: Line, down: Grid, H: Grid, edge: Line,
    work: Grid, w: int, n: int, k: int, q: int, sign: float, unit: float,
    drift: float, aim: float, new: bool,
) -> tuple[bool, float]:  # fmt: skip
    """Find how the basic variables move with that of column q, whose size is `unit`.

    Returns whether the tight rows all but stayed put, and the most that one of them moved. Minus
    the move of all weights, in A's order, is left in the first line of `work`.
    """
    x, moves, miss = line(work, 0), line(work, 1), line(work, 2)
    if q < k:
        clear(edge, w)
        assign(moves, -1.0, line(H, q), k)
    else:
        entering, column = line(down, k), columns[q]
        for p in range(w):
            entering[p] = entry = line(A, rows[p])[column]
            edge[p] = -entry
        clear(moves, k + 8)
        combine(H, every, edge, k, moves, FRONT, k + 7 & -8)

    first, refinements, exact = FRONT if new | (k < WATCHED) else k - WATCHED, 0, True
    while True:
        scatter(x, n, moves, columns, k)
        x[columns[q]] -= q >= k
        dots(A, after(rows, first), k - first, x, n, after(miss, first))
        miss[q] -= 1
        error = 0.0
        for t in range(first, k):
            error = abs(miss[t]) if abs(miss[t]) > error else error
        exact &= error <= drift * unit
        if (exact & (error <= aim * unit)) | (refinements == 2) | (not (exact | new)):
            break
        if not first:
            combine(H, every, miss, k, moves, FRONT, k)
            refinements += 1
        first = FRONT

    combine(down, every, moves, k, edge, k & -8, w + 7 & -8)
    assign(edge, -1.0, moves, k)
    assign(edge, sign, edge, w)
    return exact, error


@inner
def _functions(
    A: Grid, rows: Line, columns: Line, spare: Line, basic: Grid, passed: Line, last: int,
    leaving: Line, costs: Line, work: Grid, n: int, k: int,
) -> None:  # fmt: skip
    """As functions of the weights: the leaving variable, and the costs of the kinks before it."""
    side, leaves, count = line(basic, SIDE), passed[last], FRONT
    total, changes = line(work, 0), line(work, 1)
    clear(total, n)
    for at in range(last):
        p = passed[at]
        change, side[p] = side[p] * (line(basic, ABOVE)[p] - line(basic, BELOW)[p]), -side[p]
        if p < k:
            total[columns[p]] -= change
        else:
            passed[count], changes[count], count = rows[p], change, count + 1
    combine(A, passed, changes, count, total, FRONT, n)
    gather(costs, total, columns, n)
    if leaves < k:
        clear(leaving, n)
        leaving[leaves] = 1.0
    else:
        entries = line(A, rows[leaves])
        for p in range(n):
            spare[p] = entry = entries[columns[p]]
            leaving[p] = -entry


@inner
def _update_inverse(
    H: Grid, edge: Line, row: Line, shift: Line, work: Grid,
    k: int, q: int, sign: float, leaves: int,
) -> None:  # fmt: skip
    """Pivot H. In the same pass, put the old H times `row` and `shift` in lines 3 and 4 of `work`.

    The entering variable gets the spare column of H if it needs one, and the leaving the spare row.
    """
    a, b, moves, Ha, Hb = line(work, 0), line(work, 1), line(work, 2), line(work, 3), line(work, 4)
    inverse, place, end = sign / edge[leaves], leaves if leaves < k else k, k + 7 & -8
    for c in range(end):
        a[c], b[c] = row[c] if c < k else 0.0, shift[c] if c < k else 0.0
        moves[c] = sign * inverse * edge[c] if c < k else 0.0
    for t in range(0, k, 2):
        first, second = line(H, t), line(H, t + 1)  # Perhaps the spare row, which is written below.
        fa = fb = sa = sb = 0.0
        for c in range(end):
            fa, fb = fa + first[c] * a[c], fb + first[c] * b[c]
            sa, sb = sa + second[c] * a[c], sb + second[c] * b[c]
        add(first, -fa, moves, end)
        add(second, -sa, moves, end)
        first[place], second[place] = -fa * inverse, -sa * inverse
        Ha[t], Hb[t], Ha[t + 1], Hb[t + 1] = fa, fb, sa, sb
    target = line(H, q if q < k else k)
    assign(target, 1.0, moves, k)
    target[place] = inverse


@inner
def exchange(
    basic: Grid, nonbasic: Grid, edge: Line, row: Line, shift: Line,
    w: int, n: int, q: int, sign: float, leaves: int,
) -> None:  # fmt: skip
    """Step along the edge of column q, whose variable changes places with that of row `leaves`."""
    values, side, end = line(basic, VALUE), line(basic, SIDE), n + 7 & -8
    rate, norm, step = line(nonbasic, RATE), line(nonbasic, NORM), -values[leaves] / edge[leaves]
    step *= step > 0
    add(values, step, edge, w)

    slope = rate[q] + shift[q] + line(nonbasic, ABOVE + (sign < 0))[q]
    rate[q] = -line(basic, ABOVE + (side[leaves] < 0))[leaves]
    row[q], shift[q], factor = -1.0, 0.0, -sign / edge[leaves]
    for j in range(end):
        row[j] = entry = row[j] * factor if j < n else 0.0
        rate[j], norm[j] = rate[j] + shift[j] + slope * entry, 0.0
    for t in range(SKETCH, N_NONBASIC):
        sums = line(nonbasic, t)
        weight, sums[q] = sums[q], 0.0
        for j in range(end):
            entry = sums[j] + weight * row[j]
            sums[j], norm[j] = entry, norm[j] + entry * entry

    for fact in range(OWN):
        of_row, of_column = line(basic, fact), line(nonbasic, fact)
        of_row[leaves], of_column[q] = of_column[q], of_row[leaves]
    values[leaves], side[leaves] = sign * step, sign


@inner
def _reorder(
    rows: Line, columns: Line, down: Grid, across: Grid, H: Grid,
    basic: Grid, nonbasic: Grid, k: int, q: int, leaves: int,
) -> int:  # fmt: skip
    """Bring the tight rows and the basic columns to the front again. Returns their number."""
    grows, shrinks = (q >= k) & (leaves >= k), (q < k) & (leaves < k)
    k -= shrinks
    if (q >= k) | shrinks:
        _swap(columns, down, across, k, k if grows else leaves, k if shrinks else q)
    if (leaves >= k) | shrinks:
        _swap(rows, across, down, k, k if grows else q, k if shrinks else leaves)
    if grows | shrinks:
        _swap_columns(basic, FRONT + N_BASIC, k, leaves)
        _swap_columns(nonbasic, FRONT + N_NONBASIC, k, q)
    if shrinks:
        _swap_columns(H, k + 1, leaves, k)
        assign(line(H, q), 1.0, line(H, k), k)
    return k + grows


@inner
def _swap(order: Line, lines: Grid, others: Grid, spare: int, front: int, back: int) -> None:
    """Swap two rows, or two columns, of A. The entries of `back` are in the spare line."""
    order[front], order[back] = order[back], order[front]
    _swap_columns(others, spare + 1, front, back)
    if front < spare:
        assign(line(lines, front), 1.0, line(lines, spare), lines[1])


@inner
def _swap_columns(M: Grid, height: int, a: int, b: int) -> None:
    for t in range(height):
        entries = line(M, t)
        entries[a], entries[b] = entries[b], entries[a]
