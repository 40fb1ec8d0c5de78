"""The parts of one step of the simplex. Each reads the basic columns, the tight rows or H once.

The arrays are described in `basis`.
"""

from indefopt_backends.native.basis import (
    ABOVE,
    BELOW,
    N_BASIC,
    N_NONBASIC,
    NOISE,
    NORM,
    OWN,
    RATE,
    SIDE,
    SKETCH,
    VALUE,
)
from indefopt_backends.native.kernels import (
    FRONT,
    add,
    assign,
    clear,
    combine,
    dots,
    gather,
    scatter,
)
from indefopt_backends.native.lines import Grid, Line, after, bits, inner, line

INDEX = 0xFFFFFF  # The low bits of a key, which hold its column.
WATCHED = 8  # The tight rows that are checked at every step.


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
def find_edge(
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
def gather_rows(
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
def update_inverse(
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
def reorder(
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
