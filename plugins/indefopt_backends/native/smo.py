"""SMO with second-order selection (Fan, Chen and Lin 2005) on a shrunken working set.

Each round copies the block of the variables that are free or far from optimal, runs SMO on it
within the processor's cache, and then updates the whole gradient from the variables that moved.
"""

import os

import numpy as np

from indefopt.api import Array, BoxQP, Index, Result, Settings, Status, compiled

W0 = int(os.environ.get("W0", 192))
WF = float(os.environ.get("WF", 1.3))
SH = float(os.environ.get("SH", 0.1))
ST = [0, 0, 0]

WORK_PER_CALL = 2e8  # Gradient entries: about 0.2 s, after which Ctrl-C and the clock are heard.


def feasible(qp: BoxQP, start: Result | None) -> Array:
    """A feasible z near the start, or near zero."""
    z = np.zeros(len(qp.q)) if start is None or start.x is None else start.x[: len(qp.q)] * qp.a
    z = np.minimum(np.maximum(z, qp.lower), qp.upper)
    missing = qp.total - z.sum()
    if abs(missing) > 1e-13 * np.abs(z).sum():
        room = (qp.upper if missing > 0 else qp.lower) - z
        # Variables that are at zero stay there if the others have room enough.
        if abs(room[z != 0].sum()) >= abs(missing):
            room[z == 0] = 0
        z += room * min(missing / (room.sum() or missing), 1)
    return z


def descend(qp: BoxQP, z: Array, settings: Settings) -> tuple[Array, float, Status]:
    """Improve the feasible `z` until its gap is within tolerance. Also gives the row's dual."""
    n = len(z)
    gradient = qp.q + qp.K.tdot(z)
    largest = int(max(np.sqrt(settings.cache_bytes / 8), 64))
    urgency, best, stalls = np.empty(n), np.inf, 0
    while True:
        b, gap, violation, n_free = survey(z, gradient, qp.lower, qp.upper, urgency)
        value = z @ (gradient + qp.q) / 2
        allowed = 0.8 * settings.tolerance * abs(value)
        stalls, best = (0, value) if value < best else (stalls + 1, best)
        if gap <= allowed or violation <= 0 or stalls > 8:
            return z, b, "optimal"
        if not settings.seconds_left():
            return z, b, "time_limit"
        size = min(int(W0 + WF * n_free), largest)
        if 1.3 * size >= n:
            work, goal = np.arange(n), 0.0
        else:
            work, goal = _working_set(urgency, z, gradient, qp, size), SH * violation
        moved = z[work]
        it=_smo(
            np.ascontiguousarray(qp.K.take(work, work)),
            moved, gradient[work], qp.lower[work], qp.upper[work],
            goal, value, 0.4 * settings.tolerance, int(WORK_PER_CALL / len(work)),
        )  # fmt: skip
        change = np.zeros(n)
        change[work], z[work] = moved - z[work], moved
        ST[0] += 1
        ST[1] += it
        ST[2] += np.count_nonzero(change)
        gradient += qp.K.tdot(change)


def _working_set(urgency: Array, z: Array, gradient: Array, qp: BoxQP, size: int) -> Index:
    """The free variables, and the most urgent of those that can only rise or only fall."""
    at_lower, at_upper = z <= qp.lower, z >= qp.upper
    chosen = ~(at_lower | at_upper)
    if np.count_nonzero(chosen) > 0.9 * size:  # The cache is too small for them all.
        chosen[:], at_lower, at_upper = False, ~at_upper, ~at_lower
    half = (size - np.count_nonzero(chosen)) // 2
    for side, order in ((at_lower, gradient), (at_upper, -gradient)):
        at = np.flatnonzero(side & (qp.lower < qp.upper))
        chosen[at if len(at) <= half else at[np.argpartition(order[at], half)[:half]]] = True
    return np.flatnonzero(chosen)


@compiled
def survey(
    z: Array, gradient: Array, lower: Array, upper: Array, urgency: Array
) -> tuple[float, float, float, int]:
    """The row's dual, the gap at that dual, the largest violation, and how many are free."""
    least, most, total, n_free = np.inf, -np.inf, 0.0, 0
    for i in range(len(z)):
        rises, falls = z[i] < upper[i], z[i] > lower[i]
        least = min(least, gradient[i] if rises else np.inf)
        most = max(most, gradient[i] if falls else -np.inf)
        total += gradient[i] * (rises & falls)
        n_free += rises & falls
    if not np.isfinite(most - least):
        return (least if np.isfinite(least) else most), 0.0, 0.0, 0
    b = total / n_free if n_free else (least + most) / 2
    gap = 0.0
    for i in range(len(z)):
        reduced = gradient[i] - b
        gap += reduced * (z[i] - (lower[i] if reduced > 0 else upper[i]))
    return b, gap, most - least, n_free


@compiled
def _smo(
    K: Array, z: Array, gradient: Array, lower: Array, upper: Array,
    goal: float, value: float, tolerance: float, limit: int,
) -> int:  # fmt: skip
    """Move pairs of `z` until the violation is below `goal` or the relative gap below `tolerance`.

    The arg-max loops vectorise because each is an integer maximum: a positive float's bits order
    as the float does, and its lowest 16 are replaced by the index.
    """
    n = len(z)
    diagonal, rises, falls = np.empty(n), np.empty(n), np.empty(n)
    flat = 0.0
    for t in range(n):
        diagonal[t], rises[t], falls[t] = K[t, t], z[t] < upper[t], z[t] > lower[t]
        flat = max(flat, 1e-12 * abs(K[t, t]), 1e-12 * abs(K[0, t]))
    flat = flat if flat > 0 else 1e-100
    i = j = 0
    step, reference = 0.0, survey(z, gradient, lower, upper, z)[0]
    for iteration in range(limit):
        # Apply the last step, and find the variable that gains most by rising.
        key, Ki, Kj = 0, K[i], K[j]
        for t in range(n):
            gradient[t] += step * (Ki[t] - Kj[t])
            key = max(key, _keyed((reference - gradient[t]) * rises[t], t))
        if key < 1 << 16:
            key = 0
            for t in range(n):
                if falls[t]:
                    reference = max(reference, gradient[t])
            for t in range(n):
                key = max(key, _keyed((reference - gradient[t]) * rises[t], t))
            if key < 1 << 16:
                break
        i = key & 0xFFFF
        key, Ki, least, Kii = 0, K[i], gradient[i], diagonal[i]
        for t in range(n):
            slope = (gradient[t] - least) * falls[t]
            bend = Kii + diagonal[t] - 2 * Ki[t]
            key = max(key, _keyed(slope * abs(slope) / (bend if bend > flat else flat), t))
        if key < 1 << 16:
            break
        j = key & 0xFFFF
        slope, bend = gradient[j] - least, Kii + diagonal[j] - 2 * Ki[j]
        if iteration % 16 == 15:
            _, gap, violation, _ = survey(z, gradient, lower, upper, z)
            if violation <= goal or gap <= tolerance * abs(value):
                break
        reference = gradient[j]
        room_i, room_j = upper[i] - z[i], z[j] - lower[j]
        step = min(slope / max(bend, flat), room_i, room_j)
        z[i] = upper[i] if step == room_i else z[i] + step
        z[j] = lower[j] if step == room_j else z[j] - step
        value -= step * (slope - step * bend / 2)
        for t in (i, j):
            rises[t], falls[t] = z[t] < upper[t], z[t] > lower[t]
    return iteration


@compiled
def _keyed(score: float, index: int) -> int:
    return np.float64(score).view(np.int64) & ~0xFFFF | index
