"""The compiled steps of the simplex, on an LP with w rows, n columns and k basic columns."""

from typing import NamedTuple

import numpy as np

from indefopt.api import EPS, Array, Index, compiled
from indefopt_backends.native.kernels import (
    LANES,
    add_outer,
    combine,
    combine_two,
    dot_two,
    long_step,
)

OPTIMAL, UNFINISHED, UNBOUNDED, WORN = range(4)
SKETCH = 16


class State(NamedTuple):
    """The LP and its basis. Arrays over the basis have room to grow, and their first k count."""

    A: Array
    rhs: Array
    penalty: Array
    cost: Array
    #: The root mean square of each column.
    size: Array
    tight: Index
    basic: Index
    every: Index
    #: H[t, c] is the inverse of B, transposed, and AB[c] is basic column c. Their
    #: rows are padded, so that vector loads are aligned.
    H: Array
    AB: Array
    #: For the w rows and then the basic columns: the value, its side of zero, the change of
    #: slope there, and its speed along the current edge.
    values: Array
    positive: Array
    kink: Array
    edge: Array
    #: For the n columns and then the tight rows: the rate of all other costs, the variable's own
    #: slopes above and below zero, the rate's rounding error, and the sketch with its norms.
    rate: Array
    above: Array
    below: Array
    noise: Array
    sketch: Array
    norm: Array


@compiled
def pivot(
    A: Array, rhs: Array, penalty: Array, cost: Array, free: Array,
    rows: Index, columns: Index, inverse: Array, new: bool, limit: int,
) -> tuple[int, int, Array, Array, Array, Array, Array]:  # fmt: skip
    """Take up to `limit` steps. Returns the outcome, their number, and the fields of a Vertex.

    `new` says that the inverse has just been computed. If an older one proves inexact the outcome
    is WORN. A new one that does is refined, serves for one step, and is then worn too.
    """
    (w, n), k = A.shape, len(rows)
    s = _state(A, rhs, penalty, cost, free, rows, columns, inverse, min(k + limit, w, n) + 1)
    passed, work = np.empty(len(s.values), np.intp), np.empty(len(s.values) + LANES)
    alpha, shift = np.zeros(len(s.rate)), np.zeros(len(s.rate))
    outcome, steps, refreshed = UNFINISHED if _refresh(s, k, True) or new else WORN, 0, True
    while outcome == UNFINISHED and steps < limit:
        q, sign, gain = _steepest(s.rate[: n + k], s.above, s.below, s.noise, s.norm)
        if q < 0:
            outcome = OPTIMAL if refreshed else UNFINISHED if _refresh(s, k, False) else WORN
            refreshed = True
            continue
        exact, error = _edge(s, k, q, sign, new)
        if not (exact or new):
            outcome = WORN
            break
        last = long_step(
            s.edge[: w + k],
            w,
            s.values,
            s.positive,
            s.kink,
            s.size,
            s.basic,
            gain,
            error,
            passed,
            work,
        )
        if last < 0:
            # Without a negative slope there is no ray, and this one is made by rounding.
            if (cost < 0).any() or (cost[free] > 0).any():
                outcome = UNBOUNDED
            s.noise[q], steps = np.inf, steps + 1
            continue
        _rows(s, k, passed[: last + 1], alpha, shift)
        if not abs(alpha[q] - sign * s.edge[passed[last]]) <= 1e-4 * abs(alpha[q]):
            exact, alpha[q] = False, sign * s.edge[passed[last]]
        if exact or new:
            k = _exchange(s, k, q, sign, passed[: last + 1], alpha, shift)
            steps, new, refreshed = steps + 1, False, False
        outcome = UNFINISHED if exact else WORN
    if not refreshed and not _refresh(s, k, False) and outcome == UNFINISHED:
        outcome = WORN

    x, u = np.zeros(n), penalty * s.positive[:w]
    is_basic, is_tight = np.zeros(n, np.bool_), np.zeros(w, np.bool_)
    for t in range(k):
        j, i = s.basic[t], s.tight[t]
        x[j], is_basic[j] = s.values[w + t] if free[j] else max(s.values[w + t], 0.0), True
        u[i], is_tight[i] = min(max(-s.rate[n + t], 0.0), penalty[i]), True
    by_row, by_column = (
        (np.cumsum(is_tight) - 1)[s.tight[:k]],
        (np.cumsum(is_basic) - 1)[s.basic[:k]],
    )
    inverse = np.empty((k, k))
    for t in range(k):
        for c in range(k):
            inverse[by_row[t], by_column[c]] = s.H[t, c]
    return outcome, steps, x, u, is_basic, is_tight, inverse


@compiled
def _state(
    A: Array, rhs: Array, penalty: Array, cost: Array, free: Array,
    rows: Index, columns: Index, inverse: Array, room: int,
) -> State:  # fmt: skip
    (w, n), k = A.shape, len(rows)
    s = State(
        A, rhs, penalty, cost, np.zeros(n),
        np.empty(room, np.intp), np.empty(room, np.intp), np.arange(room),
        np.empty((room, room + -room % 8)), np.empty((room, w + -w % 8)),
        np.zeros(w + room), np.ones(w + room, np.bool_), np.zeros(w + room), np.zeros(w + room),
        np.zeros(n + room), np.zeros(n + room), np.zeros(n + room), np.zeros(n + room),
        np.zeros((SKETCH, n + room)), np.zeros(n + room),
    )  # fmt: skip
    AB, size = s.AB, s.size
    for i in range(w):
        s.kink[i], line = penalty[i], A[i]
        for j in range(n):
            size[j] += line[j] * line[j]
    for first in range(0, w, 16):  # In strips, so that reads and writes both stay in the cache.
        for c in range(k):
            for i in range(first, min(first + 16, w)):
                AB[c, np.uint64(i)] = A[np.uint64(i), np.uint64(columns[c])]
    for j in range(n):
        s.above[j], s.below[j] = cost[j], cost[j] if free[j] else -np.inf
    for t in range(k):
        s.tight[t], s.basic[t], s.above[n + t] = rows[t], columns[t], penalty[rows[t]]
        s.kink[w + t] = 0.0 if free[columns[t]] else np.inf
        s.above[columns[t]], s.below[columns[t]] = np.inf, -np.inf
        for c in range(k):
            s.H[t, c] = inverse[t, c]

    sketch, signs = s.sketch, np.empty(max(w, n))
    for i in range(len(signs)):
        signs[i] = 1.0 - 2 * (i * i * 2654435761 >> 20 & 1)
    for at in range(SKETCH):
        combine(A, np.arange(at, w, SKETCH), signs[at:w:SKETCH].copy(), sketch[at, :n])
    # A weight counts too, in the units of its column, or a copy of a basic column has no length.
    for j in range(n):
        s.size[j] = np.sqrt(s.size[j] / w)
        sketch[j % SKETCH, j] += 0.1 * signs[j] * s.size[j]
    for at in range(0, SKETCH, 2):
        _in_nonbasic_terms(s, k, sketch[at], sketch[at + 1], -1)
    for at in range(SKETCH):
        for j in range(n + k):
            s.norm[j] += sketch[at, j] ** 2
    return s


@compiled
def _in_nonbasic_terms(s: State, k: int, first: Array, second: Array, column: int) -> None:
    """Rewrite two linear functions of x, given in the first n places, as rows of the tableau.

    Unless `column` is negative, that basic column's weight is added to the first.
    """
    n = s.A.shape[1]
    a, b = np.empty(k), np.empty(k)
    for c in range(k):
        a[c], b[c] = -first[s.basic[c]] - (c == column), -second[s.basic[c]]
    dot_two(s.H, a, b, first[n : n + k], second[n : n + k])
    combine_two(s.A, s.tight, first[n : n + k], second[n : n + k], first[:n], second[:n])


@compiled
def _refresh(s: State, k: int, read_sides: bool) -> bool:
    """Recompute values and rates from the data, refining both. Whether that converged quickly."""
    w, n = s.A.shape
    work, change, quick = np.empty(k), np.empty(k), True
    for i in range(w + k):
        s.values[i] = s.rhs[i] if i < w else 0.0
    first = 0.0
    for attempt in range(5):
        error = 0.0
        for t in range(k):
            work[t], change[t] = -s.values[s.tight[t]], 0.0
            error += abs(work[t])
        first = first if attempt else error
        if attempt > 1 and error <= 1e-14 * first:
            break
        quick &= attempt != 1 or error <= 1e-6 * first
        combine(s.H, s.every, work, change)
        combine(s.AB, s.every, change, s.values[:w])
        for c in range(k):
            s.values[w + c] -= change[c]
    sizes = s.values[w : w + k] * s.size[s.basic[:k]]
    feasible = not (
        (sizes < -1e-7 * (np.abs(sizes).sum() + first / max(k, 1))) & (s.kink[w : w + k] > 0)
    ).any()
    for i in range(w if read_sides else 0):
        s.positive[i] = s.values[i] > 0
    for t in range(k):
        s.positive[s.tight[t]], s.values[s.tight[t]] = False, 0.0

    violated = np.flatnonzero(s.positive[:w])
    duals = -s.penalty[violated]
    s.rate[:] = 0.0
    combine(s.A, violated, duals, s.rate[:n])
    for _ in range(2 if quick else 5):
        for c in range(k):
            work[c] = -s.cost[s.basic[c]] - s.rate[s.basic[c]]
        dot_two(s.H, work, work, change, change)
        combine(s.A, s.tight, change, s.rate[:n])
        for t in range(k):
            s.rate[n + t] += change[t]
    rounding = EPS * (np.abs(duals).sum() + np.abs(s.rate[n:]).sum())
    for j in range(len(s.noise)):
        s.noise[j] = rounding * s.size[j] + 16 * EPS * abs(s.cost[j]) if j < n else rounding
    return quick and feasible


@compiled
def _steepest(
    rate: Array, above: Array, below: Array, noise: Array, norm: Array
) -> tuple[int, float, float]:
    """The edge along which the cost falls most steeply, its direction, and its rate of fall."""
    key = 0  # A positive float's bits order as it does, so an integer maximum, which vectorises.
    for j in range(len(rate)):
        up, down = -rate[j] - above[j], rate[j] + below[j]
        fall = (up if up > down else down) - noise[j]
        steepness = fall * fall / (norm[j] + 1e-300) if fall > 0 else 0.0
        key = max(key, int(np.float64(steepness).view(np.int64)) >> 24 << 24 | j)
    best = key & 0xFFFFFF if key >> 24 else -1
    up, down = -rate[best] - above[best], rate[best] + below[best]
    return best, 1.0 if up > down else -1.0, max(up, down)


@compiled
def _edge(s: State, k: int, q: int, sign: float, refine: bool) -> tuple[bool, float]:
    """Find how the basic variables move with variable q.

    Returns whether the tight rows stayed put without refinement, and how far they move after it.
    """
    w, n = s.A.shape
    edge, miss, move = s.edge, np.empty(k), np.zeros(k)
    edge[: w + k] = 0.0
    if q < n:
        for i in range(w):
            s.AB[k, i] = s.A[i, q]
            edge[i] = -sign * s.AB[k, i]
    else:
        edge[s.tight[q - n]] = -sign
    exact = True
    for attempt in range(4):
        error = 0.0
        for t in range(k):
            miss[t], move[t] = -edge[s.tight[t]], 0.0
            error = max(error, abs(miss[t]))
        if attempt:
            unit = s.size[q] if q < n else 1.0
            exact &= error <= 1e-5 * unit
            if error <= 1e-7 * unit or not (exact or refine) or attempt == 3:
                break
        if attempt or q < n:
            combine(s.H, s.every, miss, move)
        else:
            combine(s.H, s.every[q - n :], miss[q - n : q - n + 1], move)
        combine(s.AB, s.every, move, edge[:w])
        for c in range(k):
            edge[w + c] -= move[c]
    for t in range(k):
        edge[s.tight[t]] = 0.0
    return exact, error


@compiled
def _rows(s: State, k: int, passed: Index, alpha: Array, shift: Array) -> None:
    """The leaving variable's tableau row, and the shift in rates from the kinks before it."""
    (w, n), leaves = s.A.shape, passed[-1]
    for j in range(n):
        alpha[j] = shift[j] = 0.0
    for i in passed[:-1]:
        if i < w:
            line, change = s.A[i], -s.penalty[i] if s.positive[i] else s.penalty[i]
            for j in range(n):
                shift[j] -= change * line[j]
    if leaves < w:
        for j in range(n):
            alpha[j] = -s.A[leaves, j]
    _in_nonbasic_terms(s, k, alpha, shift, leaves - w)


@compiled
def _exchange(
    s: State, k: int, q: int, sign: float, passed: Index, alpha: Array, shift: Array
) -> int:
    """Step along the edge, so that variable q enters and the last one passed leaves. The new k."""
    (w, n), leaves = s.A.shape, passed[-1]
    H, values, positive, rate, above, below = s.H, s.values, s.positive, s.rate, s.above, s.below
    step = max(-values[leaves] / s.edge[leaves], 0.0)
    for i in range(w + k):
        values[i] += step * s.edge[i]
    for i in passed[:-1]:
        positive[i] = not positive[i]

    # The leaving variable becomes a nonbasic column, or the tight row after the last.
    slot = n + k if leaves < w else s.basic[leaves - w]
    slope = s.penalty[leaves] * positive[leaves] if leaves < w else s.cost[slot]
    element = alpha[q]
    theta = (rate[q] + shift[q] + (above[q] if sign > 0 else below[q])) / element
    for j in range(n + k):
        rate[j] += shift[j] - theta * alpha[j]
    rate[slot], alpha[slot] = theta - slope, -1.0
    _eliminate(s.sketch, s.norm[: n + k + 1], alpha, q, slot, element)

    # The inverse is updated with a spare row and column, which then fill any place that is freed.
    moves = s.edge[w : w + k + 1]
    moves[k] = sign if q < n else 0.0
    for t in range(k + 1):
        H[t, k] = H[k, t] = 0.0
    add_outer(H, alpha[n : n + k + (leaves < w)] * (sign / element), moves)
    enters = w + k if q < n else s.tight[q - n]
    values[enters], positive[enters] = sign * step, sign > 0
    if q < n:
        s.basic[k], s.kink[enters], above[q], below[q] = q, above[q] - below[q], np.inf, -np.inf
    if leaves < w:
        s.tight[k], values[leaves], above[slot] = leaves, 0.0, s.penalty[leaves]
    else:
        above[slot] = s.cost[slot]
    k += (q < n) + (leaves < w) - 1
    if q >= n:
        s.tight[q - n], rate[q], above[q], s.norm[q] = (
            s.tight[k],
            rate[n + k],
            above[n + k],
            s.norm[n + k],
        )
        for line in range(SKETCH):
            s.sketch[line, q] = s.sketch[line, n + k]
        for c in range(k + 1):
            H[q - n, c] = H[k, c]
    if leaves >= w:
        c = leaves - w
        s.basic[c], s.kink[leaves] = s.basic[k], s.kink[w + k]
        values[leaves], positive[leaves] = values[w + k], positive[w + k]
        for t in range(k):
            H[t, c] = H[t, k]
        for i in range(w):
            s.AB[c, i] = s.AB[k, i]
    return k


@compiled
def _eliminate(sketch: Array, norm: Array, alpha: Array, q: int, slot: int, element: float) -> None:
    """Pivot the sketch and its norms: variable q enters, and the one that leaves takes `slot`."""
    norm[:] = 0.0
    for line in range(0, len(sketch), 2):
        first, second = sketch[line], sketch[line + 1]
        a, b = first[q] / element, second[q] / element
        first[slot] = second[slot] = 0.0
        for j in range(len(norm)):
            one, two = first[j] - a * alpha[j], second[j] - b * alpha[j]
            first[j], second[j] = one, two
            norm[j] += one * one + two * two
