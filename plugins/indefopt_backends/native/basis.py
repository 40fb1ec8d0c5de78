"""What the simplex keeps of an LP with w rows, n columns and k basic columns.

Rows and columns are put in an order in which the k tight rows and the k basic columns come first.
The tableau, which is never formed, is w x n too. Its rows stand for the k basic weights and then
the residuals of the loose rows; its columns for the k tight residuals and then the other weights.

The functions here share these arrays. All but A start on a cache line and are padded to whole
ones, so a loop may run from `k & -8` to `n + 7 & -8`, and then needs no scalar tail.

A               the LP's matrix, in its own order
rows, columns   that order
every           0, 1, 2 and so on
down, across    in that order, the basic columns and the tight rows of A, with a spare line at k.
                They only choose the pivots, so they may be in single precision.
H               H[t, c] is the change of basic weight c with tight residual t
basic           the facts named below, for each row of the tableau
nonbasic        the same for each column
work            scratch lines, each longer than a row or a column
"""

import math

from indefopt.api import EPS
from indefopt_backends.native.kernels import (
    FRONT,
    add,
    assign,
    clear,
    combine,
    combine_two,
    dots,
    gather,
    scatter,
    weighted_size,
)
from indefopt_backends.native.lines import Grid, Line, after, inner, line

# What is known of each variable: its slopes above and below zero, the root mean square of its
# column, and the rounding error of its rate.
ABOVE, BELOW, SIZE, NOISE, OWN = range(5)
# If it is basic: its value, and its side of zero as +1 or -1.
VALUE, SIDE, N_BASIC = range(OWN, OWN + 3)
# If not: the rate of all other costs, the squared length of its edge, and the sketch behind that.
RATE, NORM, SKETCH = range(OWN, OWN + 3)
LINES = 16
N_NONBASIC, N_WORK = SKETCH + LINES, LINES + 2


@inner
def marked_first(mask: Line, n: int, order: Line, k: int) -> None:
    """Fill `order` with the k indices at which `mask` holds, and then the others."""
    front = 0
    for i in range(n):
        order[front if mask[i] else k + i - front] = i
        front += mask[i]


@inner
def copy_lines(
    A: Grid, rows: Line, columns: Line, down: Grid, across: Grid, w: int, n: int, k: int
) -> None:
    """Fill `down`, four rows at a time, which may reach into its padding. Then fill `across`."""
    for p in range(0, w, 4):
        a, b = line(A, rows[p]), line(A, rows[p + (p + 1 < w)])
        c, d = line(A, rows[p + 2 * (p + 2 < w)]), line(A, rows[p + 3 * (p + 3 < w)])
        for at in range(k):
            out, j = line(down, at), columns[at]
            out[p], out[p + 1], out[p + 2], out[p + 3] = a[j], b[j], c[j], d[j]
    for t in range(k):
        gather(line(across, t), line(A, rows[t]), columns, n)


@inner
def sketch(
    A: Grid, columns: Line, every: Line, across: Grid, H: Grid, basic: Grid, nonbasic: Grid,
    work: Grid, w: int, n: int, k: int,
) -> None:  # fmt: skip
    """Find the size of each column, and sketch the tableau by LINES signed sums of its rows."""
    squares, norm = line(work, LINES), line(nonbasic, NORM)
    for i in range(w):
        entries, total = line(A, i), line(work, i & LINES - 1)
        sign = 1.0 - 2 * (i * i * 2654435761 >> 20 & 1)  # +1 or -1, with no pattern.
        for j in range(n):
            entry = entries[j]
            squares[j], total[j] = squares[j] + entry * entry, total[j] + sign * entry
    for p in range(n):
        j, facts = columns[p], basic if p < k else nonbasic
        size = math.sqrt(squares[j] / w)
        line(facts, SIZE)[p] = size
        # A weight counts too, in its column's units, or a copy of a basic column has no length.
        line(work, j & LINES - 1)[j] += (0.1 - 0.2 * (j * j * 2654435761 >> 20 & 1)) * size
    for t in range(0, LINES, 2):
        u, v = line(nonbasic, SKETCH + t), line(nonbasic, SKETCH + t + 1)
        first, second = line(work, t), line(work, t + 1)
        gather(u, first, columns, n)
        gather(v, second, columns, n)
        dots(H, every, k, u, k, first)
        dots(H, every, k, v, k, second)
        combine_two(across, k, first, second, u, v, n)
        for p in range(n):
            norm[p] += u[p] * u[p] + v[p] * v[p]


@inner
def refresh_values(
    A: Grid, rhs: Line, rows: Line, columns: Line, every: Line, H: Grid, basic: Grid,
    nonbasic: Grid, work: Grid, w: int, n: int, k: int, allowed: float,
) -> bool:  # fmt: skip
    """Recompute the values from the data.

    Returns whether the relative error of H was `allowed`, and the weights feasible.
    """
    values, size, ones = line(basic, VALUE), line(basic, SIZE), line(nonbasic, SIZE)
    negated, x = line(work, 0), line(work, 1)
    clear(negated, k)
    gather(values, rhs, rows, k)  # The first k stand for the tight residuals until the end.
    first, sound = weighted_size(values, ones, k), True
    for attempt in range(5):
        combine(H, every, values, k, negated, FRONT, k)
        scatter(x, n, negated, columns, k)
        _residuals(A, rhs, rows, k, x, n, values)
        error = weighted_size(values, ones, k)
        sound &= (attempt > 0) | (error <= allowed * first)
        if (attempt > 0) & (error <= 1e-13 * first):
            break
    _residuals(A, rhs, after(rows, k), w - k, x, n, after(values, k))
    assign(values, -1.0, negated, k)
    least = -1e-7 * (weighted_size(values, size, k) + first / (k + (k == 0)))
    for c in range(k):
        sound &= (values[c] * size[c] >= least) | (line(basic, BELOW)[c] > -math.inf)
    return sound


@inner
def _residuals(
    A: Grid, rhs: Line, rows: Line, count: int, negated: Line, n: int, out: Line
) -> None:
    """rhs - Ax on some rows, given -x."""
    dots(A, rows, count, negated, n, out)
    for p in range(count):
        out[p] += rhs[rows[p]]


@inner
def refresh_rates(
    A: Grid, rows: Line, columns: Line, every: Line, chosen: Line, H: Grid, basic: Grid,
    nonbasic: Grid, work: Grid, w: int, n: int, k: int, refinements: int,
) -> None:  # fmt: skip
    """Recompute the rates from the data, given the side of each basic variable."""
    rate, side, above = line(nonbasic, RATE), line(basic, SIDE), line(basic, ABOVE)
    prices, reduced, change, total, count = line(work, 0), line(work, 1), line(work, 2), 0.0, FRONT
    for p in range(k, w):
        chosen[count], change[count] = rows[p], -above[p]
        count, total = count + (side[p] > 0), total + above[p] * (side[p] > 0)
    clear(prices, n)
    clear(rate, k)
    combine(A, chosen, change, count, prices, FRONT, n)
    for _ in range(refinements):
        for p in range(k):
            reduced[p] = prices[columns[p]] + line(basic, ABOVE + (side[p] < 0))[p]
        dots(H, every, k, reduced, k, change)
        combine(A, rows, change, k, prices, FRONT, n)
        add(rate, 1.0, change, k)
    gather(after(rate, k), prices, after(columns, k), n - k)
    total += weighted_size(rate, line(nonbasic, SIZE), k)
    _set_noise(basic, w, total)
    _set_noise(nonbasic, n, total)


@inner
def _set_noise(facts: Grid, n: int, total: float) -> None:
    """The rounding error of each variable's rate, when the duals sum to `total`."""
    above, below, size = line(facts, ABOVE), line(facts, BELOW), line(facts, SIZE)
    for p in range(n):
        is_weight = below[p] != 0
        line(facts, NOISE)[p] = EPS * (total * size[p] + 16 * abs(above[p]) * is_weight)


@inner
def load(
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
def read_sides(basic: Grid, w: int) -> None:
    for p in range(w):
        above = (line(basic, VALUE)[p] > 0) | (line(basic, BELOW)[p] == -math.inf)
        line(basic, SIDE)[p] = 2.0 * above - 1


@inner
def store(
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
def store_inverse(rows: Line, columns: Line, places: Line, H: Grid, out: Line, k: int) -> None:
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
