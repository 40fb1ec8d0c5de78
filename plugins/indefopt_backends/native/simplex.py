"""A revised long-step simplex for small dense hinge LPs, in the manner of Barrodale and Roberts.

Every variable has a cost with two slopes about zero: a weight (-inf, cost), a row's residual
rhs - Ax (0, penalty), a free variable (cost, cost). Nonbasic variables are zero, so there are no
slack columns and no phase 1, and a step passes through every kink at which the cost still falls.

With k basic columns there are k tight rows, and all that is kept of the tableau is the inverse of
the k x k block B where they cross. Steepest-edge norms come from a few extra rows, each a signed
sum of many real ones, which pivots keep up to date like any other.

Arrays over basic variables hold the w rows and then the k basic columns. Arrays over nonbasic
variables hold the n columns and then the k tight rows.
"""

import numpy as np

from indefopt.api import EPS, Array, HingeLP, Index, Vertex, compiled
from indefopt_backends.native.kernels import LANES, combine, combine_two, long_step

SKETCH = 16
WORK_PER_CALL = 1e9  # Entries read: about 0.2 s, after which Ctrl-C and the clock are heard.
OPTIMAL, UNFINISHED, UNBOUNDED = range(3)


def improve(lp: HingeLP, start: Vertex) -> Vertex | None:
    """Pivot from `start` for one round. None if the LP is unbounded."""
    A = np.ascontiguousarray(lp.A.dense())
    columns, rows = np.flatnonzero(start.basic), np.flatnonzero(start.tight)
    inverse = start.factor
    if inverse is None or not _inverts(inverse, A, rows, columns):
        try:
            inverse = np.linalg.inv(A[np.ix_(rows, columns)].T)
        except np.linalg.LinAlgError:
            inverse, rows, columns = np.empty((0, 0)), rows[:0], columns[:0]
    k = len(rows)
    limit = int(min(max(120, k), 1 + WORK_PER_CALL / (sum(A.shape) * (k + 1))))
    outcome, x, u, basic, tight, inverse = _pivot(
        A, lp.rhs, lp.penalty, lp.cost, lp.free, columns, rows, inverse, limit
    )
    return None if outcome == UNBOUNDED else Vertex(x, u, basic, tight, outcome == OPTIMAL, inverse)


@compiled
def _inverts(inverse: Array, A: Array, rows: Index, columns: Index) -> bool:
    """Whether `inverse`, after its many updates, is still the transposed inverse of B."""
    k = len(rows)
    x, probe, error = np.zeros(k), np.sin(np.arange(1.0, k + 1)), 0.0
    combine(inverse, np.arange(k), probe, x)
    for t in range(k):
        total = -probe[t]
        for c in range(k):
            total += A[rows[t], columns[c]] * x[c]
        error += abs(total)
    return error <= 1e-8 * k


@compiled
def _pivot(
    A: Array, rhs: Array, penalty: Array, cost: Array, free: Array,
    columns: Index, rows: Index, inverse: Array, limit: int
) -> tuple[int, Array, Array, Array, Array, Array]:  # fmt: skip
    """Take up to `limit` steps. Returns the outcome and the fields of the new Vertex."""
    w, n = A.shape
    k = len(rows)
    room = min(k + limit, w, n) + 1
    every = np.arange(max(room, SKETCH))
    basic, tight = np.empty(room, np.intp), np.empty(room, np.intp)
    H, AB = np.empty((room, room)), np.empty((room, w))  # H[t, c] inverts B; AB[c] is a column.
    for t in range(k):
        basic[t], tight[t] = columns[t], rows[t]
        for c in range(k):
            H[t, c] = inverse[t, c]
    for first in range(0, w, 8):
        for c in range(k):
            for i in range(first, min(first + 8, w)):
                AB[c, i] = A[i, columns[c]]

    # Basic variables: value, the side of zero that it is on, and the change of slope there.
    values, edge, kink = np.zeros(w + room), np.zeros(w + room), np.zeros(w + room)
    positive = np.ones(w + room, np.bool_)
    # Nonbasic ones: the rate of all other costs, and their own slopes above and below zero.
    rate, above, below = np.zeros(n + room), np.zeros(n + room), np.zeros(n + room)
    for i in range(w):
        kink[i] = penalty[i]
    for j in range(n):
        above[j], below[j] = cost[j], cost[j] if free[j] else -np.inf
    for t in range(k):
        kink[w + t], above[n + t] = 0.0 if free[basic[t]] else np.inf, penalty[tight[t]]
        above[basic[t]], below[basic[t]] = np.inf, -np.inf
    noise = _refresh(
        A, rhs, penalty, cost, H, AB, basic[:k], tight[:k], values, positive, rate, True
    )
    sketch, norm = _sketch(A, H, basic[:k], tight[:k], room)
    alpha, shift, g = np.zeros(n + room), np.zeros(n + room), np.zeros(room)
    h, f = np.zeros(room), np.zeros(room)
    passed, steps = np.empty(w + room, np.intp), np.empty(w + room + LANES)

    outcome, fresh = UNFINISHED, True
    for _ in range(limit):
        q, sign, gain = _steepest(rate[: n + k], above, below, norm, noise)
        if q < 0:
            if fresh:
                outcome = OPTIMAL
                break
            noise = _refresh(
                A, rhs, penalty, cost, H, AB, basic[:k], tight[:k], values, positive, rate, False
            )
            fresh = True
            continue

        # The edge: a unit of the entering variable moves the basic columns by -g.
        if q < n:
            for t in range(k):
                h[t], g[t] = A[tight[t], q], 0.0
            combine(H, every, h[:k], g[:k])
            for i in range(w):
                AB[k, i] = A[i, q]
                edge[i] = -sign * AB[k, i]
        else:
            for c in range(k):
                g[c] = H[q - n, c]
            for i in range(w):
                edge[i] = 0.0
        for c in range(k):
            h[c], edge[w + c] = sign * g[c], -sign * g[c]
        combine(AB, every, h[:k], edge[:w])
        for t in range(k):
            edge[tight[t]] = 0.0
        last = long_step(
            edge[: w + k], w, values, positive, kink, gain, np.sqrt(norm[q] / w), passed, steps
        )
        if last < 0:
            outcome = UNBOUNDED if fresh or gain > 1e3 * noise * np.sqrt(norm[q]) else UNFINISHED
            break
        leaves = passed[last]
        step = max(-values[leaves] / edge[leaves], 0.0)

        # The leaving variable's tableau row `alpha`, and the `shift` of the rates from passed kinks.
        for j in range(n):
            alpha[j] = shift[j] = 0.0
        for i in passed[:last]:
            if i < w:
                change = -penalty[i] if positive[i] else penalty[i]
                for j in range(n):
                    shift[j] -= change * A[i, j]
        if leaves < w:
            for j in range(n):
                alpha[j] = -A[leaves, j]
        for c in range(k):
            h[c], f[c] = -alpha[basic[c]], -shift[basic[c]]
        if leaves >= w:
            h[leaves - w] = -1.0
        for t in range(k):
            a = b = 0.0
            for c in range(k):
                a += H[t, c] * h[c]
                b += H[t, c] * f[c]
            alpha[n + t], shift[n + t] = a, b
        combine_two(A, tight, alpha[n : n + k], shift[n : n + k], alpha[:n], shift[:n])
        pivot = alpha[q]
        if not abs(pivot - sign * edge[leaves]) <= 1e-4 * abs(pivot):
            if not fresh:
                break  # Two routes to one number disagree, so the inverse is worn out.
            above[q], below[q] = np.inf, -np.inf
            continue

        fresh = False
        for i in range(w + k):
            values[i] += step * edge[i]
        for i in passed[:last]:
            positive[i] = not positive[i]
        old = cost[basic[leaves - w]] if leaves >= w else penalty[leaves] * positive[leaves]
        theta = (rate[q] + shift[q] + (above[q] if sign > 0 else below[q])) / pivot
        for j in range(n + k):
            rate[j] += shift[j] - theta * alpha[j]
        slot = n + k if leaves < w else basic[leaves - w]
        alpha[slot] = -1.0
        _eliminate(sketch, norm[: n + k + 1], alpha, q, slot, pivot)
        rate[slot] = theta - old

        # Update the inverse with a spare row and column, then drop what has left the basis.
        g[k] = -1.0 if q < n else 0.0
        for t in range(k + 1):
            H[t, k] = H[k, t] = 0.0
        for t in range(k + (leaves < w)):
            factor = alpha[n + t] / pivot
            for c in range(k + 1):
                H[t, c] -= factor * g[c]
        if q < n:
            basic[k], values[w + k], positive[w + k] = q, sign * step, sign > 0
            kink[w + k], above[q], below[q] = above[q] - below[q], np.inf, -np.inf
        else:
            values[tight[q - n]], positive[tight[q - n]] = sign * step, sign > 0
        if leaves < w:
            tight[k], values[leaves], above[slot], below[slot] = leaves, 0.0, penalty[leaves], 0.0
        else:
            above[slot], below[slot] = cost[slot], -np.inf
        k += (q < n) + (leaves < w) - 1
        if q >= n:
            t = q - n
            tight[t], rate[q], norm[q], above[q] = tight[k], rate[n + k], norm[n + k], above[n + k]
            for s in range(SKETCH):
                sketch[s, q] = sketch[s, n + k]
            for c in range(k + 1):
                H[t, c] = H[k, c]
        if leaves >= w:
            c = leaves - w
            basic[c], values[leaves], kink[leaves] = basic[k], values[w + k], kink[w + k]
            positive[leaves] = positive[w + k]
            for t in range(k):
                H[t, c] = H[t, k]
            for i in range(w):
                AB[c, i] = AB[k, i]

    if not fresh:
        _refresh(A, rhs, penalty, cost, H, AB, basic[:k], tight[:k], values, positive, rate, False)
    x, u = np.zeros(n), np.zeros(w)
    is_basic, is_tight = np.zeros(n, np.bool_), np.zeros(w, np.bool_)
    for i in range(w):
        u[i] = penalty[i] * positive[i]
    for t in range(k):
        j, i = basic[t], tight[t]
        x[j], is_basic[j] = values[w + t] if free[j] else max(values[w + t], 0.0), True
        u[i], is_tight[i] = min(max(-rate[n + t], 0.0), penalty[i]), True
    by_row, by_column = np.cumsum(is_tight) - 1, np.cumsum(is_basic) - 1
    inverse = np.empty((k, k))
    for t in range(k):
        for c in range(k):
            inverse[by_row[tight[t]], by_column[basic[c]]] = H[t, c]
    return outcome, x, u, is_basic, is_tight, inverse


@compiled
def _refresh(
    A: Array, rhs: Array, penalty: Array, cost: Array, H: Array, AB: Array, basic: Index,
    tight: Index, values: Array, positive: Array, rate: Array, read_sides: bool,
) -> float:  # fmt: skip
    """Recompute values and rates from the data, refined once. Returns the rates' rounding error."""
    w, n = A.shape
    k = len(basic)
    every, work, change = np.arange(max(k, w)), np.empty(k), np.empty(k)
    for i in range(w + k):
        values[i] = rhs[i] if i < w else 0.0
    for _ in range(2):
        for t in range(k):
            work[t], change[t] = -values[tight[t]], 0.0
        combine(H, every, work, change)
        combine(AB, every, change, values[:w])
        for c in range(k):
            values[w + c] -= change[c]
    if read_sides:
        for i in range(w):
            positive[i] = values[i] > 0
    for t in range(k):
        positive[tight[t]], values[tight[t]] = False, 0.0
    violated = np.flatnonzero(positive[:w])
    duals = -penalty[violated]
    rate[:] = 0.0
    combine(A, violated, duals, rate[:n])
    for _ in range(2):
        for c in range(k):
            work[c] = cost[basic[c]] + rate[basic[c]]
        for t in range(k):
            total = 0.0
            for c in range(k):
                total -= H[t, c] * work[c]
            change[t] = total
            rate[n + t] += total
        combine(A, tight, change, rate[:n])
    return 4 * EPS * np.sqrt(np.sum(duals**2) + np.sum(rate[n:] ** 2))


@compiled
def _sketch(A: Array, H: Array, basic: Index, tight: Index, room: int) -> tuple[Array, Array]:
    """The tableau rows of a few signed sums of all variables, and each edge's squared length."""
    w, n = A.shape
    k = len(basic)
    sketch, norm = np.zeros((SKETCH, n + room)), np.zeros(n + room)
    signs = 1.0 - 2 * (np.arange(max(w, n)) ** 2 * 2654435761 >> 20 & 1)
    every, alpha = np.arange(w), np.empty((2, k))
    for s in range(SKETCH):
        combine(A, every[s::SKETCH].copy(), signs[s:w:SKETCH].copy(), sketch[s, :n])
    # A weight counts too, in the units of its column, or a copy of a basic column has no length.
    for j in range(n):
        total = 0.0
        for s in range(SKETCH):
            total += sketch[s, j] ** 2
        sketch[j % SKETCH, j] += signs[j] * 0.1 * np.sqrt(total / w)
    for s in range(0, SKETCH, 2):
        first, second = sketch[s][basic], sketch[s + 1][basic]
        for t in range(k):
            a = b = 0.0
            for c in range(k):
                a -= H[t, c] * first[c]
                b -= H[t, c] * second[c]
            sketch[s, n + t], sketch[s + 1, n + t] = a, b
        combine_two(
            A,
            tight,
            sketch[s, n : n + k],
            sketch[s + 1, n : n + k],
            sketch[s, :n],
            sketch[s + 1, :n],
        )
    for s in range(SKETCH):
        for j in range(n + k):
            norm[j] += sketch[s, j] ** 2
    return sketch, norm


@compiled
def _eliminate(sketch: Array, norm: Array, alpha: Array, q: int, slot: int, pivot: float) -> None:
    """Pivot the sketch: variable q enters, and the one that leaves takes `slot`."""
    norm[:] = 0.0
    for s in range(0, len(sketch), 2):
        first, second = sketch[s], sketch[s + 1]
        a, b = first[q] / pivot, second[q] / pivot
        first[slot] = second[slot] = 0.0
        for j in range(len(norm)):
            one, two = first[j] - a * alpha[j], second[j] - b * alpha[j]
            first[j], second[j] = one, two
            norm[j] += one * one + two * two


@compiled
def _steepest(
    rate: Array, above: Array, below: Array, norm: Array, noise: float
) -> tuple[int, float, float]:
    """The edge along which the cost falls most steeply, its direction, and its rate of fall."""
    best, steepness = -1, noise * noise
    for j in range(len(rate)):
        fall = max(-rate[j] - above[j], rate[j] + below[j]) - 1e-11 * abs(rate[j])
        if fall * abs(fall) > steepness * norm[j]:
            best, steepness = j, fall * fall / norm[j]
    up, down = -rate[best] - above[best], rate[best] + below[best]
    return best, 1.0 if up > down else -1.0, max(up, down)
