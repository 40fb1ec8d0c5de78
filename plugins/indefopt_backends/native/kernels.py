"""The inner loops of the simplex."""

from typing import Any

import numpy as np

from indefopt_backends.native.lines import Grid, Line, after, bits, inner, line

LANES = 32
FRONT: Any = np.intp(0)  # A zero that is no literal.


@inner
def combine(M: Grid, at: Line, weights: Line, k: int, out: Line, first: int, end: int) -> None:
    """out[first:end] += weights[:k] @ M[at[:k], first:end], four lines at a time."""
    for t in range(0, k, 4):
        i, j, m = t + (t + 1 < k), t + 2 * (t + 2 < k), t + 3 * (t + 3 < k)
        a, b, c, d = line(M, at[t]), line(M, at[i]), line(M, at[j]), line(M, at[m])
        wa, wb, wc = weights[t], weights[i] * (i > t), weights[j] * (j > t)
        wd = weights[m] * (m > t)
        for p in range(first, end):
            out[p] += wa * a[p] + wb * b[p] + wc * c[p] + wd * d[p]


@inner
def combine_two(M: Grid, k: int, u: Line, v: Line, out_u: Line, out_v: Line, n: int) -> None:
    """out_u[k:n] += u[:k] @ M[:k, k:n] and out_u[:k] = u[:k]. Likewise v, in one reading of M."""
    for t in range(0, k, 4):
        i, j, m = t + (t + 1 < k), t + 2 * (t + 2 < k), t + 3 * (t + 3 < k)
        a, b, c, d = line(M, t), line(M, i), line(M, j), line(M, m)
        ua, ub, uc, ud = u[t], u[i] * (i > t), u[j] * (j > t), u[m] * (m > t)
        va, vb, vc, vd = v[t], v[i] * (i > t), v[j] * (j > t), v[m] * (m > t)
        for p in range(k & -8, n + 7 & -8):
            ap, bp, cp, dp = a[p], b[p], c[p], d[p]
            out_u[p] += ua * ap + ub * bp + uc * cp + ud * dp
            out_v[p] += va * ap + vb * bp + vc * cp + vd * dp
    assign(out_u, 1.0, u, k)
    assign(out_v, 1.0, v, k)


@inner
def dots(M: Grid, at: Line, k: int, x: Line, n: int, out: Line) -> None:
    """out[:k] = M[at[:k], :n] @ x[:n], four lines at a time."""
    for t in range(0, k, 4):
        i, j, m = t + (t + 1 < k), t + 2 * (t + 2 < k), t + 3 * (t + 3 < k)
        a, b, c, d = line(M, at[t]), line(M, at[i]), line(M, at[j]), line(M, at[m])
        sa = sb = sc = sd = 0.0
        for p in range(n):
            xp = x[p]
            sa, sb, sc, sd = sa + a[p] * xp, sb + b[p] * xp, sc + c[p] * xp, sd + d[p] * xp
        out[t], out[i], out[j], out[m] = sa, sb, sc, sd


@inner
def add(out: Line, factor: float, values: Line, n: int) -> None:
    """out[:n] += factor * values[:n]."""
    for p in range(n):
        out[p] += factor * values[p]


@inner
def assign(out: Line, factor: float, values: Line, n: int) -> None:
    """out[:n] = factor * values[:n]."""
    for p in range(n):
        out[p] = factor * values[p]


@inner
def clear(out: Line, n: int) -> None:
    for p in range(n):
        out[p] = 0


@inner
def gather(out: Line, values: Line, order: Line, n: int) -> None:
    """out[:n] = values[order[:n]]."""
    for p in range(n):
        out[p] = values[order[p]]


@inner
def scatter(out: Line, n: int, values: Line, order: Line, k: int) -> None:
    """out[order[:k]] = values[:k], and the rest of out[:n] is zero."""
    clear(out, n)
    for p in range(k):
        out[order[p]] = values[p]


@inner
def weighted_size(values: Line, sizes: Line, n: int) -> float:
    """abs(values[:n]) @ sizes[:n]."""
    total = 0.0
    for p in range(n):
        total += abs(values[p]) * sizes[p]
    return total


@inner
def long_step(
    edge: Line, values: Line, side: Line, above: Line, below: Line, size: Line, n: int,
    gain: float, floor: float, passed: Line, keys: Line,
) -> int:  # fmt: skip
    """Walk along `edge` through every kink at which the cost, falling at `gain`, still falls.

    Fills `passed` with the kinks in order, and returns the place of the one at which the walk
    ends, or -1 if it never does. Few kinks are passed, so they are not sorted: the nearest of
    each of LANES interleaved groups is kept, in loops that vectorise.
    """
    end, place = n + LANES - 1 & -LANES, 0xFFF if n <= 0xFFF else 0xFFFFFF
    nearest = after(keys, end)
    for i in range(end):
        speed, distance = -side[i] * edge[i], side[i] * values[i]
        key = bits(speed / (distance if distance > 1e-200 else 1e-200))
        keys[i] = (key & ~place | i) * (i < n)
    for lane in range(LANES):
        nearest[lane] = 0
    for first in range(0, end, LANES):
        group = after(keys, first)
        for lane in range(LANES):
            nearest[lane] = group[lane] if group[lane] > nearest[lane] else nearest[lane]
    count, left = 0, gain
    while True:
        best = second = 0
        for lane in range(LANES):
            best = nearest[lane] if nearest[lane] > best else best
        if best <= place:
            return count - 1 if left <= 1e-9 * gain else -1
        at = best & place
        keys[at] = 0
        for i in range(at & LANES - 1, end, LANES):
            second = keys[i] if keys[i] > second else second
        nearest[at & LANES - 1] = second
        if abs(edge[at]) * size[at] > floor:  # A lower speed may be rounding error.
            passed[count] = at
            count, left = count + 1, left - abs(edge[at]) * (above[at] - below[at])
            if left <= 0:
                return count - 1
