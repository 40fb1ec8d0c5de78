"""The inner loops of the simplex."""

import numpy as np

from indefopt.api import Array, Index, compiled

LANES = 32


@compiled
def combine(M: Array, lines: Index, first: int, weights: Array, out: Array) -> None:
    """out += weights @ M[lines, first:], four lines at a time."""
    whole = len(weights) // 4 * 4
    for t in range(0, whole, 4):
        a, b = M[lines[t], first:], M[lines[t + 1], first:]
        c, d = M[lines[t + 2], first:], M[lines[t + 3], first:]
        wa, wb, wc, wd = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
        for j in range(len(out)):
            out[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for t in range(whole, len(weights)):
        a, wa = M[lines[t], first:], weights[t]
        for j in range(len(out)):
            out[j] += wa * a[j]


@compiled
def combine_two(M: Array, first: int, u: Array, v: Array, out_u: Array, out_v: Array) -> None:
    """out_u += u @ M[:, first:] and out_v += v @ M[:, first:], in one reading of M."""
    whole = len(u) // 4 * 4
    for t in range(0, whole, 4):
        a, b, c, d = M[t, first:], M[t + 1, first:], M[t + 2, first:], M[t + 3, first:]
        ua, ub, uc, ud = u[t], u[t + 1], u[t + 2], u[t + 3]
        va, vb, vc, vd = v[t], v[t + 1], v[t + 2], v[t + 3]
        for j in range(len(out_u)):
            aj, bj, cj, dj = a[j], b[j], c[j], d[j]
            out_u[j] += ua * aj + ub * bj + uc * cj + ud * dj
            out_v[j] += va * aj + vb * bj + vc * cj + vd * dj
    for t in range(whole, len(u)):
        a, ua, va = M[t, first:], u[t], v[t]
        for j in range(len(out_u)):
            out_u[j], out_v[j] = out_u[j] + ua * a[j], out_v[j] + va * a[j]


@compiled
def dot_two(M: Array, u: Array, v: Array, out_u: Array, out_v: Array) -> None:
    """out_u = M u and out_v = M v, for the square corner of M that fits them."""
    k = len(u)
    for t in range(0, k, 2):
        other = min(t + 1, k - 1)
        first, second = M[t], M[other]
        a = b = c = d = 0.0
        for j in range(k):
            a, b = a + first[j] * u[j], b + first[j] * v[j]
            c, d = c + second[j] * u[j], d + second[j] * v[j]
        out_u[t], out_v[t], out_u[other], out_v[other] = a, b, c, d


@compiled
def long_step(
    edge: Array, values: Array, side: Array, above: Array, below: Array, size: Array,
    gain: float, floor: float, passed: Index, nearness: Array,
) -> int:  # fmt: skip
    """Walk along `edge` through every kink at which the cost, falling at `gain`, still falls.

    Fills `passed` with the kinks in order, and returns the place of the one at which the walk
    ends, or -1 if it never does. Few kinks are passed, so they are not sorted: the nearest of
    each of LANES interleaved groups is kept, in loops that vectorise.
    """
    n = len(edge)
    for i in range(n):
        speed, distance = -side[i] * edge[i], side[i] * values[i]
        nearness[i] = speed / (distance if distance > 1e-200 else 1e-200)
    nearness[n : n + LANES] = 0.0
    nearest = np.zeros(LANES)
    for first in range(0, n, LANES):
        group = nearness[first:]
        for lane in range(LANES):
            nearest[lane] = group[lane] if group[lane] > nearest[lane] else nearest[lane]
    count, left = 0, gain
    while True:
        lane, best = 0, 0.0
        for other in range(LANES):
            if nearest[other] > best:
                lane, best = other, nearest[other]
        if best == 0:
            return count - 1 if left <= 1e-9 * gain else -1
        at, second = -1, 0.0
        for i in range(lane, n, LANES):
            if nearness[i] == best and at < 0:
                at = i
            else:
                second = max(second, nearness[i])
        nearness[at], nearest[lane] = 0.0, second
        if abs(edge[at]) * size[at] > floor:  # A lower speed may be rounding error.
            passed[count] = at
            count, left = count + 1, left - abs(edge[at]) * (above[at] - below[at])
            if left <= 0:
                return count - 1
