"""SMO with second-order selection (Fan, Chen and Lin 2005) and shrinking.

Each round runs on the variables that are free or may still move. Their rows are copied when they
are first needed, so that the loops run over contiguous memory. The round ends when it can shrink
again or has done its share, and the whole gradient is then updated from the variables that moved.
"""

import numpy as np

from indefopt.api import Array, BoxQP, Dense, Index, Result, Settings, Status, compiled

OVERSHOOT = 1.4  # Stepping past each pair's minimum, as in SOR, saves a quarter of the steps.
SMALL = 200  # With fewer variables, shrinking saves less than it costs.
WORK_PER_CALL = 2e8  # Gradient entries: about 0.2 s, after which Ctrl-C and the clock are heard.
INDEX = 0xFFFF  # The low bits of a key, and so the size of the largest working set.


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


def descend(
    qp: BoxQP, z: Array, settings: Settings, patience: float = np.inf
) -> tuple[Array, float, Status]:
    """Improve the feasible `z` until its gap is within tolerance. Also gives the row's dual.

    It gives up after updating `patience` entries of the gradient.
    """
    n, K, stored = len(z), qp.K, isinstance(qp.K, Dense)
    gradient, best, stalls = qp.q + K.tdot(z), np.inf, 0
    largest = int(min(max(np.sqrt(settings.cache_bytes / 8), 64), INDEX))
    while True:
        b, gap, violation = survey(z, gradient, qp.lower, qp.upper)
        value = z @ (gradient + qp.q) / 2
        stalls, best = (0, value) if value < best else (stalls + 1, best)
        if gap <= 0.8 * settings.tolerance * abs(value) or violation <= 0 or stalls > 8:
            return z, b, "optimal"
        if not settings.seconds_left():
            return z, b, "time_limit"
        if patience <= 0:
            return z, b, "step_limit"
        work = _movable(z, gradient, qp.lower, qp.upper, b, violation)
        if len(work) > 0.6 * n or n < SMALL:
            work = np.arange(n)
        # A block that has to be computed is kept small.
        room = largest if stored else 400 + int(((z > qp.lower) & (z < qp.upper)).sum() * 1.3)
        if len(work) > min(room, largest):
            work = _most_violating(z, gradient, qp, min(room, largest))
        lines = K.lines(work) if isinstance(K, Dense) else Dense(K.take(work, work), True).lines()
        moved, slopes = z[work], gradient[work]
        patience -= len(work) * _smo(
            *lines, moved, slopes, qp.lower[work], qp.upper[work],
            0.03 * violation * (len(work) < n), value, 0.6 * settings.tolerance,
            int(min(WORK_PER_CALL, patience) / len(work)) + 1,
        )  # fmt: skip
        change = np.zeros(n)
        change[work], z[work] = moved - z[work], moved
        gradient = slopes if len(work) == n else gradient + K.tdot(change)


def _most_violating(z: Array, gradient: Array, qp: BoxQP, size: int) -> Index:
    """The free variables if they fit, and the most eager of those that can rise or fall."""
    rises, falls = z < qp.upper, z > qp.lower
    chosen = rises & falls if np.count_nonzero(rises & falls) < 0.9 * size else np.zeros_like(rises)
    half = (size - np.count_nonzero(chosen)) // 2
    for side, order in ((rises & ~chosen, gradient), (falls & ~chosen, -gradient)):
        at = np.flatnonzero(side)
        chosen[at if len(at) <= half else at[np.argpartition(order[at], half)[:half]]] = True
    return np.flatnonzero(chosen)


@compiled
def _movable(
    z: Array, gradient: Array, lower: Array, upper: Array, b: float, violation: float
) -> Index:
    """The variables that are not held firmly against a bound."""
    found, n = np.empty(len(z), np.intp), 0
    for t in range(len(z)):
        found[n], reduced = t, gradient[t] - b
        n += (z[t] < upper[t]) & (reduced <= violation / 2) | (z[t] > lower[t]) & (
            -reduced <= violation / 2
        )
    return found[:n]


@compiled
def survey(z: Array, gradient: Array, lower: Array, upper: Array) -> tuple[float, float, float]:
    """The row's dual, the gap at that dual, and the largest violation of a pair."""
    low, high = np.empty(len(z)), np.empty(len(z))
    for t in range(len(z)):
        g = gradient[t]
        low[t], high[t] = g if z[t] < upper[t] else np.inf, g if z[t] > lower[t] else -np.inf
    least, most, gap = np.inf, -np.inf, 0.0
    for t in range(len(z)):
        least, most = low[t] if low[t] < least else least, high[t] if high[t] > most else most
    if not np.isfinite(most - least):
        return (least if np.isfinite(least) else most), 0.0, 0.0
    b = (least + most) / 2
    for t in range(len(z)):
        reduced, below, above = gradient[t] - b, z[t] - lower[t], z[t] - upper[t]
        gap += reduced * (below if reduced > 0 else above)
    return b, gap, most - least


@compiled
def _smo(
    flat: Array, whole: Array, starts: Index, places: Index,
    z: Array, gradient: Array, lower: Array, upper: Array,
    goal: float, value: float, tolerance: float, limit: int,
) -> int:  # fmt: skip
    """Move pairs of `z` until the violation is below `goal`, or the relative gap below `tolerance`.

    Returns the number of steps. The kernel is given as `Dense.lines` gives it. Scores are taken in
    single precision, in units of the first violation, and each arg-max is a maximum of integer
    keys, which vectorises.
    """
    n = len(z)
    copies = np.empty((0 if len(whole) else n, n))
    slots, filled = np.full(n, -1), 0
    diagonal, rises, falls = np.empty(n), np.empty(n, np.float32), np.empty(n, np.float32)
    size = 1e-100
    for t in range(n):
        diagonal[t], rises[t], falls[t] = (
            flat[starts[t] + places[t]],
            z[t] < upper[t],
            z[t] > lower[t],
        )
        size = max(size, abs(diagonal[t]), abs(flat[starts[0] + places[t]]))
    b, _, violation = survey(z, gradient, lower, upper)
    # Read back from an array, or the compiler turns each product with them into a division.
    (unit, per_size), flattest = 1 / np.array([violation, size]), np.float32(1e-12)

    def line(t: int) -> Array:
        nonlocal filled
        if len(whole):
            return whole[starts[t] : starts[t] + n]
        if slots[t] < 0:
            source, target = flat[starts[t] :], copies[filled]
            for s in range(n):
                target[s] = source[np.uint64(places[s])]
            slots[t], filled = filled, filled + 1
        return copies[slots[t]]

    step, above, check = 0.0, b + violation, 16
    Ki = Kj = line(0)
    for iteration in range(limit):
        # Apply the last step, and find the variable that gains most by rising.
        key = np.int32(0)
        for t in range(n):
            gradient[t] += step * (Ki[t] - Kj[t])
            key = max(key, _key(np.float32((above - gradient[t]) * unit) * rises[t], t))
        step, i = 0.0, int(key & INDEX)
        if key <= INDEX or iteration >= check:
            b, gap, violation = survey(z, gradient, lower, upper)
            if violation <= goal or gap <= tolerance * abs(value):
                break
            if (
                n > SMALL
                and iteration > 16
                and len(_movable(z, gradient, lower, upper, b, violation)) < n / 2
            ):
                break
            above, check = b + violation, iteration + min(32 + iteration // 8, 400)
            if key <= INDEX:
                continue
        key, Ki, least, Kii = np.int32(0), line(i), gradient[i], diagonal[i]
        for t in range(n):
            slope = np.float32((gradient[t] - least) * unit) * falls[t]
            bend = np.float32((Kii + diagonal[t] - 2 * Ki[t]) * per_size)
            key = max(key, _key(slope * abs(slope) / (bend if bend > flattest else flattest), t))
        if key <= INDEX:
            check = 0
            continue
        j = int(key & INDEX)
        Kj, above = line(j), gradient[j]
        rate, curvature = above - least, Kii + diagonal[j] - 2 * Ki[j]
        room_i, room_j = upper[i] - z[i], z[j] - lower[j]
        step = min(OVERSHOOT * rate / max(curvature, flattest * size), room_i, room_j)
        z[i] = upper[i] if step == room_i else z[i] + step
        z[j] = lower[j] if step == room_j else z[j] - step
        value -= step * (rate - step * curvature / 2)
        for t in (i, j):
            rises[t], falls[t] = z[t] < upper[t], z[t] > lower[t]
    for t in range(n):
        gradient[t] += step * (Ki[t] - Kj[t])
    return iteration + 1


@compiled
def _key(score: np.float32, index: int) -> np.int32:
    """An integer that orders as a positive `score` does, to 1%, and ends in `index`."""
    return np.int32(np.float32(score).view(np.int32) & np.int32(~INDEX) | np.int32(index))
