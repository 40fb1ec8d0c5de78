"""The compiled loops of SMO, which move a pair of variables at each step.

Each round runs on the variables that are free or may still move. Their rows are copied when they
are first needed, so that the loops run over contiguous memory. The round ends when it can shrink
again or has done its share, and the whole gradient is then updated from the variables that moved.

SMO soon finds which variables are free, and then converges only linearly. So where they are few, a
Newton step on them finishes the work. It is tried once the pairs have cost as much as it would.

`gradient` is always that of the smooth part, Kz + q. Where `l1` is None, Numba compiles the loops
without the term l1'|z|.
"""

import math

import numpy as np

from indefopt.api import Array, Index, compiled
from indefopt_backends.native.lines import Grid, Line, after, bits, inner, line, work_space

OVERSHOOT = 1.4  # Stepping past each pair's minimum, as in SOR, saves a quarter of the steps.
SMALL = 200  # With fewer variables, shrinking saves less than it costs.
WORK_PER_CALL = 2e8  # Gradient entries: about 0.2 s, after which Ctrl-C and the clock are heard.
INDEX = 0xFFFF  # The low bits of a key, and so the size of the largest working set.
LANES = 8  # Copied rows are padded to a multiple of this, so that no loop has a scalar tail.
MOST_FREE = 64  # The most free variables for a Newton step.
# What is kept of each variable of a round. RISING and FALLING are what l1'|z| adds to its slope.
Z, GRADIENT, LOWER, UPPER, L1, DIAGONAL, RISING, FALLING, N_REALS = range(9)
# Its number in the block, where its row and column lie in the kernel, and where its copy does.
WORK, LINES, PLACES, SLOTS, SPARE, N_INDICES = range(6)


def scratch(n: int) -> tuple[int, Array, Array, Index]:
    """The last four arguments of `run_rounds`, for blocks of up to n variables."""
    n += -n % LANES
    return (
        n,
        work_space("reals", n * (N_REALS + n) + MOST_FREE**2),
        work_space("singles", 2 * n, np.float32),
        work_space("orders", N_INDICES * n, np.intp),
    )


@compiled
def survey(
    z: Array, gradient: Array, lower: Array, upper: Array, l1: Array | None
) -> tuple[float, float, float]:
    """The row's dual, the gap at that dual, and the largest violation of a pair."""
    return _survey(
        len(z), after(z, 0), after(gradient, 0), after(lower, 0), after(upper, 0),
        None if l1 is None else after(l1, 0),
    )  # fmt: skip


@inner
def _survey(
    n: int, z: Line, gradient: Line, lower: Line, upper: Line, l1: Line | None
) -> tuple[float, float, float]:
    least, most, gap, rising, falling = np.inf, -np.inf, 0.0, 0.0, 0.0
    for t in range(n):
        if l1 is not None:
            rising, falling = _l1_slopes(z[t], l1[t])
        right = gradient[t] + rising if z[t] < upper[t] else np.inf
        left = gradient[t] + falling if z[t] > lower[t] else -np.inf
        least, most = right if right < least else least, left if left > most else most
    if not abs(most - least) < np.inf:
        return (least if abs(least) < np.inf else most), 0.0, 0.0
    b = (least + most) / 2
    for t in range(n):
        reduced, below, above = gradient[t] - b, lower[t], upper[t]
        best = below if reduced > 0 else above
        if l1 is not None:
            best = best if abs(reduced) > l1[t] else 0.0
            gap += l1[t] * (abs(z[t]) - abs(best))
        gap += reduced * (z[t] - best)
    return b, gap, most - least


@inner
def _l1_slopes(z: float, weight: float) -> tuple[float, float]:
    """The right and left derivatives of weight * |z|."""
    return weight if z >= 0 else -weight, weight if z > 0 else -weight


@inner
def _movable(
    n: int, z: Line, gradient: Line, lower: Line, upper: Line, l1: Line | None,
    b: float, violation: float, found: Line,
) -> int:  # fmt: skip
    """List in `found` the variables that are not held firmly at a bound or a kink. Counts them."""
    count, rising, falling = 0, 0.0, 0.0
    for t in range(n):
        if l1 is not None:
            rising, falling = _l1_slopes(z[t], l1[t])
        may_rise = (z[t] < upper[t]) & (gradient[t] + rising - b <= violation / 2)
        may_fall = (z[t] > lower[t]) & (b - gradient[t] - falling <= violation / 2)
        found[count] = t
        count += may_rise | may_fall
    return count


@compiled
def run_rounds(
    flat: Array, whole: Array, all_lines: Index, all_places: Index, starts: Index, first: int,
    all_z: Array, gradients: Array, lowers: Array, uppers: Array, l1s: Array | None,
    values: Array, budgets: Array, goal: float, tolerance: float,
    room: int, all_reals: Array, all_singles: Array, all_indices: Index,
) -> tuple[int, float, int]:  # fmt: skip
    """Run rounds on each block from `first`, until it has converged or has spent its budget.

    A block has converged when its violation is below `goal`, or its gap below `tolerance` times
    its entry of `values`, the objectives. The kernel is given as `Dense.lines` gives it. Returns
    the next block to do, the entries of the gradient that were updated, and the number of steps.
    """
    reals, singles = (after(all_reals, 0), room), (after(all_singles, 0), room)
    indices = after(all_indices, 0), room
    total, steps, work = 0.0, 0, line(indices, WORK)
    for k in range(first, len(values)):
        at, spent, value = starts[k], 0.0, values[k]
        n, lines, places = starts[k + 1] - at, after(all_lines, at), after(all_places, at)
        z, gradient = after(all_z, at), after(gradients, at)
        lower, upper = after(lowers, at), after(uppers, at)
        l1 = None if l1s is None else after(l1s, at)
        while spent < budgets[k]:
            b, gap, violation = _survey(n, z, gradient, lower, upper, l1)
            if violation <= goal or gap <= tolerance * abs(value):
                break
            m = n if n < SMALL else _movable(n, z, gradient, lower, upper, l1, b, violation, work)
            m = n if m > 0.6 * n else m
            for s in range(m):
                t = work[s] = s if m == n else work[s]
                line(reals, Z)[s], line(reals, GRADIENT)[s] = z[t], gradient[t]
                line(reals, LOWER)[s], line(reals, UPPER)[s] = lower[t], upper[t]
                line(indices, LINES)[s], line(indices, PLACES)[s] = lines[t], places[t]
                if l1s is not None:
                    line(reals, L1)[s] = l1s[at + t]
            taken, value = _round(
                m, after(flat, 0), after(whole, 0), m == n and len(whole) > 0,
                None if l1s is None else line(reals, L1), b, violation,
                0.03 * violation if m < n and 0.03 * violation > goal else goal,
                value, 0.85 * tolerance, (budgets[k] - spent) / m,
                reals, singles, indices, line(reals, N_REALS),
            )  # fmt: skip
            for s in range(m):
                t, row = work[s], after(flat, line(indices, LINES)[s])
                change, z[t] = line(reals, Z)[s] - z[t], line(reals, Z)[s]
                if m == n:
                    gradient[t] = line(reals, GRADIENT)[s]
                elif change != 0 and len(whole):
                    for j in range(n):
                        gradient[j] += change * row[j]
                elif change != 0:
                    for j in range(n):
                        gradient[j] += change * row[places[j]]
            spent, steps = spent + taken * m, steps + taken
        total += spent
        if total > WORK_PER_CALL:
            return k + 1, total, steps
    return len(values), total, steps


@inner
def _round(
    n: int, flat: Line, whole: Line, in_place: bool, l1: Line | None, b: float, violation: float,
    goal: float, value: float, tolerance: float, limit: float,
    reals: Grid, singles: Grid, indices: Grid, copies: Line,
) -> tuple[int, float]:  # fmt: skip
    """Move pairs until the violation is below `goal`, or the relative gap below `tolerance`.

    Returns the number of steps, and the objective. Rows are read `in_place` from `whole`, or are
    copied from `flat`. Scores are taken in single precision, in units of the first violation, and
    each arg-max is a maximum of integer keys, which vectorises.
    """
    z, gradient = line(reals, Z), line(reals, GRADIENT)
    lower, upper, diagonal = line(reals, LOWER), line(reals, UPPER), line(reals, DIAGONAL)
    rising, falling = line(reals, RISING), line(reals, FALLING)
    lines, places, slots = line(indices, LINES), line(indices, PLACES), line(indices, SLOTS)
    rises, falls = line(singles, 0), line(singles, 1)
    width, size, filled = n if in_place else n + -n % LANES, 1e-100, 0
    for t in range(n):
        diagonal[t], slots[t], rising[t], falling[t] = flat[lines[t] + places[t]], -1, 0.0, 0.0
        rises[t], falls[t] = z[t] < upper[t], z[t] > lower[t]
        if l1 is not None:
            rising[t], falling[t] = _l1_slopes(z[t], l1[t])
        entry = abs(diagonal[t]) + abs(flat[lines[0] + places[t]])
        size = entry if entry > size else size
    for t in range(n, width):
        gradient[t] = diagonal[t] = rising[t] = falling[t] = rises[t] = falls[t] = 0.0
        places[t] = places[0]
    # Without abs(), the compiler turns each product with these into a division.
    unit, per_size, flattest = abs(1 / violation), abs(1 / size), np.float32(1e-12)

    step, above, rate, iteration, check, close = 0.0, b + violation, violation, 0, 24, 0.0
    Ki = Kj = diagonal
    last = 0  # The iteration of the last Newton step. Only pairs since then earn another.
    while iteration < limit:
        # Apply the last step, and find the variable that gains most by rising.
        key, iteration = np.int32(0), iteration + 1
        for t in range(width):
            gradient[t] += step * (Ki[t] - Kj[t])
            g = gradient[t] if l1 is None else gradient[t] + rising[t]
            new = _key(np.float32((above - g) * unit) * rises[t], t)
            key = new if new > key else key
        step, i = 0.0, key & INDEX
        if key <= INDEX or iteration > check or rate < close:
            b, gap, violation = _survey(n, z, gradient, lower, upper, l1)
            if violation <= goal or gap <= tolerance * abs(value):
                break
            if n > SMALL and iteration > 17:
                spare = line(indices, SPARE)
                if _movable(n, z, gradient, lower, upper, l1, b, violation, spare) < n / 2:
                    break
            # The gap falls as the pairs' violations do, so those tell when to look again.
            above, close = b + violation, 0.7 * rate * tolerance * abs(value) / gap
            check = iteration + (32 + iteration // 8 if iteration < 3000 else 400)
            gain = _newton(
                n, width, whole if in_place else copies, lines if in_place else slots,
                8.0 * (iteration - last - 1) * (n + 200), 1e-9 * size,
                reals, singles, line(indices, SPARE), after(copies, filled),
            )  # fmt: skip
            if gain >= 0:  # The next pass takes the gap again.
                value, last, check = value - gain, iteration, iteration if gain else check
            if key <= INDEX or gain > 0:
                continue
        if not in_place and slots[i] < 0:
            slots[i], filled = filled, filled + width
            _copy(width, after(flat, lines[i]), places, after(copies, slots[i]))
        Ki = after(whole, lines[i]) if in_place else after(copies, slots[i])
        key, least, Kii = np.int32(0), gradient[i] + rising[i], diagonal[i]
        for t in range(width):
            g = gradient[t] if l1 is None else gradient[t] + falling[t]
            slope = np.float32((g - least) * unit) * falls[t]
            bend = np.float32((Kii + diagonal[t] - 2 * Ki[t]) * per_size)
            new = _key(slope * abs(slope) / (bend if bend > flattest else flattest), t)
            key = new if new > key else key
        if key <= INDEX:
            check = 0
            continue
        j = key & INDEX
        if not in_place and slots[j] < 0:
            slots[j], filled = filled, filled + width
            _copy(width, after(flat, lines[j]), places, after(copies, slots[j]))
        Kj = after(whole, lines[j]) if in_place else after(copies, slots[j])
        above = gradient[j] + falling[j]
        rate, curvature = above - least, Kii + diagonal[j] - 2 * Ki[j]
        # A step ends at a bound, or at zero if the slope changes there.
        top, bottom = 0.0 if rising[i] < 0 else upper[i], 0.0 if falling[j] > 0 else lower[j]
        room_i, room_j = top - z[i], z[j] - bottom
        step = OVERSHOOT * rate / (curvature if curvature > flattest * size else flattest * size)
        step = room_i if room_i < step else step
        step = room_j if room_j < step else step
        z[i] = top if step == room_i else z[i] + step
        z[j] = bottom if step == room_j else z[j] - step
        value -= step * (rate - step * curvature / 2)
        rises[i], falls[i] = z[i] < upper[i], z[i] > lower[i]
        rises[j], falls[j] = z[j] < upper[j], z[j] > lower[j]
        if l1 is not None:
            rising[i], falling[i] = _l1_slopes(z[i], l1[i])
            rising[j], falling[j] = _l1_slopes(z[j], l1[j])
    for t in range(n):
        gradient[t] += step * (Ki[t] - Kj[t])
    return iteration, value


@inner
def _newton(
    n: int, width: int, kernel: Line, rows: Line, budget: float, flattest: float,
    reals: Grid, singles: Grid, free: Line, L: Line,
) -> float:  # fmt: skip
    """Move the free variables towards their joint minimum, as far as their bounds allow.

    Row t of the kernel starts at `rows[t]`, or is not at hand if that is negative. Returns the fall
    of the objective, or -1 if the step would cost more than `budget`.
    """
    z, gradient, rising = line(reals, Z), line(reals, GRADIENT), line(reals, RISING)
    lower, upper, falling, m = line(reals, LOWER), line(reals, UPPER), line(reals, FALLING), 0
    for t in range(n):
        free[m] = t
        m += (z[t] > lower[t]) & (z[t] < upper[t]) & (rising[t] == falling[t]) & (rows[t] >= 0)
    if m < 2 or m > MOST_FREE or m * m * (m + 30) > budget:
        return -1.0
    # The last one, r, keeps the sum. Cholesky's factor L of the others' Hessian holds its diagonal
    # inverted. A variable with no curvature left gets a 0 there, and stays where it is.
    m -= 1
    r, d, gain = free[m], after(L, m * m), 0.0
    Kr = after(kernel, rows[r])
    for a in range(m):
        Ka, La = after(kernel, rows[free[a]]), after(L, a * m)
        rest = gradient[r] + rising[r] - gradient[free[a]] - rising[free[a]]
        for c in range(a + 1):
            entry, Lc = Ka[free[c]] - Ka[r] - Kr[free[c]] + Kr[r], after(L, c * m)
            for s in range(c):
                entry -= La[s] * Lc[s]
            if c < a:
                La[c] = entry * Lc[c]
                rest -= La[c] * d[c]
            else:
                La[a] = 1 / math.sqrt(entry) if entry > flattest else 0.0
        d[a] = rest * La[a]
        gain += d[a] * d[a]
    d[m], share, stop, end = 0.0, 1.0, -1, 0.0
    for a in range(m - 1, -1, -1):
        d[a] *= L[a * m + a]
        d[m] -= d[a]
        for s in range(a):
            d[s] -= L[a * m + s] * d[a]
    for a in range(m + 1):
        t = free[a]
        limit = 0.0 if rising[t] * d[a] < 0 else upper[t] if d[a] > 0 else lower[t]
        if share * abs(d[a]) > abs(limit - z[t]):
            share, stop, end = (limit - z[t]) / d[a], t, limit
    for a in range(m + 1):
        t, step, Ka = free[a], share * d[a], after(kernel, rows[free[a]])
        z[t] = end if t == stop else z[t] + step
        line(singles, 0)[t], line(singles, 1)[t] = z[t] < upper[t], z[t] > lower[t]
        if z[t] == 0:  # A kink, if the variable has one.
            rising[t], falling[t] = abs(rising[t]), -abs(rising[t])
        for s in range(width):
            gradient[s] += step * Ka[s]
    return gain * share * (1 - share / 2)


@inner
def _copy(n: int, row: Line, places: Line, out: Line) -> None:
    for s in range(n):
        out[s] = row[places[s]]


@inner
def _key(score: np.float32, index: int) -> np.int32:
    """An integer that orders as a positive `score` does, to 1%, and ends in `index`."""
    return np.int32(bits(np.float32(score)) & np.int32(~INDEX) | np.int32(index))
