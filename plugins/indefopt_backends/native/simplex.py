"""A long-step simplex for small dense hinge LPs, in the manner of Barrodale and Roberts.

Every variable has a cost with two slopes about zero: a weight (-inf, cost), a row's residual
rhs - Ax (0, penalty), a free variable (cost, cost). Nonbasic variables are zero, so there are no
slack columns and no phase 1. The basis holds k weights and the residuals of all but k rows.
"""

import numpy as np

from indefopt.api import EPS, Array, HingeLP, Index, Vertex, compiled, require_memory
import os

PK = float(os.environ.get("PK", 1))
P0 = float(os.environ.get("P0", 60))
CS = float(os.environ.get("CS", 1))
PIV = [0, 0]

WORK_PER_CALL = 4e8  # Tableau entries: about 0.2 s, after which Ctrl-C and the clock are heard.


def improve(lp: HingeLP, start: Vertex) -> Vertex | None:
    """Pivot from `start` for one round. None if the LP is unbounded."""
    A = lp.A.dense()
    n_rows, n_columns = A.shape
    require_memory(32.0 * A.size, "This dense solution", "Lower C, or set landmarks.")
    # Variables are numbered columns first, then rows. `order` lists the basic ones first.
    in_basis = np.concatenate([start.basic, ~start.tight])
    unit = _column_units(A) * CS
    below = np.concatenate([np.where(lp.free, lp.cost * unit, -np.inf), np.zeros(n_rows)])
    above = np.concatenate([lp.cost * unit, lp.penalty])
    A = A * unit
    try:
        tableau, values = _tableau(A, lp.rhs, start.basic, start.tight)
    except np.linalg.LinAlgError:
        in_basis = np.arange(n_columns + n_rows) >= n_columns
        tableau, values = _tableau(A, lp.rhs, in_basis[:n_columns], ~in_basis[n_columns:])
    basis, others = np.flatnonzero(in_basis), np.flatnonzero(~in_basis)
    limit = int(min(max(P0, PK * np.count_nonzero(start.basic)), 1 + WORK_PER_CALL / A.size))
    outcome, n = _pivot(tableau, values, basis, others, below, above, limit)
    PIV[0] += n
    PIV[1] += n * A.size
    if outcome == UNBOUNDED:
        return None

    # The point and the duals come from a fresh factorisation, free of the tableau's rounding.
    in_basis[basis], in_basis[others] = True, False
    basic, tight = in_basis[:n_columns], ~in_basis[n_columns:]
    x, u = np.zeros(n_columns), np.zeros(n_rows)
    residuals = basis >= n_columns
    u[basis[residuals] - n_columns] = values[residuals] > 0
    u *= lp.penalty
    B = A[tight][:, basic]
    try:
        x[basic] = np.linalg.solve(B, lp.rhs[tight])
        u[tight] = np.linalg.solve(B.T, (above[:n_columns] - u @ A)[basic])
    except np.linalg.LinAlgError:
        return start
    x = np.where(lp.free, x, np.maximum(x, 0)) * unit
    return Vertex(x, np.minimum(np.maximum(u, 0), lp.penalty), basic, tight, outcome == OPTIMAL)


def _column_units(A: Array) -> Array:
    largest = np.abs(A).max(axis=0)
    return 1 / np.where(largest > 1e-300, largest, 1)


def _tableau(A: Array, rhs: Array, basic: Array, tight: Array) -> tuple[Array, Array]:
    """How each basic variable moves with each nonbasic one (a row each), and their values."""
    on, off = A[tight], A[~tight]
    k, n_idle = len(on), np.count_nonzero(~basic)
    moves = np.linalg.solve(on[:, basic], np.column_stack([on[:, ~basic], np.eye(k), rhs[tight]])).T
    full = np.empty((len(moves), len(A)))
    full[:, :k] = -moves
    np.matmul(moves, off[:, basic].T, out=full[:, k:])
    full[:n_idle, k:] -= off[:, ~basic].T
    values = -full[-1]
    values[k:] += rhs[~tight]
    return full[:-1], values


OPTIMAL, UNFINISHED, UNBOUNDED = range(3)


@compiled
def _pivot(
    T: Array, values: Array, basis: Index, others: Index, below: Array, above: Array, limit: int
) -> int:
    """Take up to `limit` steepest-edge steps, updating all but the slopes in place."""
    n_others, n_basic = T.shape
    slope, kink = np.empty(n_basic), np.empty(n_basic)
    positive = np.empty(n_basic, np.bool_)
    for i in range(n_basic):
        v = basis[i]
        kink[i] = above[v] - below[v]
        positive[i] = values[i] > 0 or kink[i] == np.inf
        slope[i] = above[v] if positive[i] else below[v]
    rate, norm = np.empty(n_others), np.empty(n_others)
    edge = np.zeros(n_basic)
    for j in range(n_others):
        rate[j], norm[j] = _update(T[j], 0.0, edge, slope)
    passed, steps = np.empty(n_basic + 1, np.intp), np.empty(n_basic + 1)

    n = 0
    for n in range(limit):
        noise = 4 * EPS * np.sqrt(np.sum(slope * slope))
        enters, sign, gain, best = -1, 0.0, 0.0, 0.0
        for j in range(n_others):
            up, down = -(rate[j] + above[others[j]]), rate[j] + below[others[j]]
            fall = max(up, down)
            if fall > 1e-11 * abs(rate[j]) and fall * fall > max(best, noise * noise) * norm[j]:
                enters, sign, gain, best = (
                    j,
                    1.0 if up > down else -1.0,
                    fall,
                    fall * fall / norm[j],
                )
        if enters < 0:
            break

        tiny = 1e-11 * np.sqrt(norm[enters] / n_basic)
        for i in range(n_basic):
            edge[i] = sign * T[enters, i]
        last = _long_step(edge, values, positive, kink, gain, tiny, passed, steps)
        if last < 0:
            return UNBOUNDED, n
        leaves, step = passed[last], steps[last]
        for i in range(n_basic):
            values[i] += step * edge[i]
        for i in passed[:last]:
            positive[i] = not positive[i]
            slope[i] = above[basis[i]] if positive[i] else below[basis[i]]
        v = others[enters]
        others[enters], basis[leaves] = basis[leaves], v
        values[leaves], kink[leaves], positive[leaves] = sign * step, above[v] - below[v], sign > 0
        slope[leaves] = above[v] if sign > 0 else below[v]

        pivot = edge[leaves]
        for i in range(n_basic):
            edge[i] /= pivot
            T[enters, i] = 0.0
        edge[leaves] = sign / pivot
        for j in range(n_others):
            factor = -1.0 if j == enters else T[j, leaves]
            T[j, leaves] = 0.0
            rate[j], norm[j] = _update(T[j], factor, edge, slope)
    else:
        enters = 0
    for i in range(n_basic):
        values[i] = 1.0 if positive[i] else -1.0
    return (OPTIMAL if enters < 0 else UNFINISHED), n


@compiled
def _update(line: Array, factor: float, edge: Array, slope: Array) -> tuple[float, float]:
    """Subtract `factor * edge` from a line; in the same pass, get its cost rate and its norm."""
    rate, norm = 0.0, 1.0
    for i in range(len(line)):
        entry = line[i] - factor * edge[i]
        line[i] = entry
        rate += slope[i] * entry
        norm += entry * entry
    return rate, norm


@compiled
def _long_step(
    edge: Array, values: Array, positive: Array, kink: Array, gain: float, tiny: float,
    passed: Index, steps: Array,
) -> int:  # fmt: skip
    """Walk along `edge` through every kink at which the cost still falls.

    Fills `passed` and `steps` with the kinks in order, and returns the place of the one at which
    the walk ends, or -1 if it never does.
    """
    n, total, reach = 0, 0.0, np.inf
    for i in range(len(edge)):
        toward = -1.0 if positive[i] else 1.0
        speed, distance = toward * edge[i], max(-toward * values[i], 0.0)
        if (speed > tiny) & (distance < reach * speed):
            step, at = distance / speed, n
            while at and steps[at - 1] > step:
                steps[at], passed[at] = steps[at - 1], passed[at - 1]
                at -= 1
            steps[at], passed[at] = step, i
            n += 1
            total += min(speed * kink[i], 2 * gain)
            while True:
                final = min(abs(edge[passed[n - 1]]) * kink[passed[n - 1]], 2 * gain)
                if total - final < gain:
                    break
                total, n = total - final, n - 1
            if total >= gain:
                reach = steps[n - 1]
    return n - 1 if total >= gain * (1 - 1e-9) else -1
