"""Box QPs on a tall low-rank kernel, in time linear in the number of variables.

A proximal-point method: each subproblem adds (stiffness / 2) |z - centre|^2, which makes z a
piecewise linear function of w = R'F'z and the intercept. Newton's method then runs on those few
numbers. Any negative part of the kernel is linearised at the centre.
"""

from functools import partial

import numpy as np

from indefopt.api import Array, BoxQP, LowRank, Matrix, Running, Settings, Status, report_work
from indefopt_backends.native.pairs import survey

ROUNDS = 300
NEWTON_STEPS = 60
FAILURES = 12  # It stops after so many failed subproblems without a gain in the objective.
FREE = 1


def _moments(F: Matrix, R: Array, signs: Array) -> Array:
    """X' diag(signs) X for X = [FR, 1], where each sign is 1, 0 or -1."""
    total = np.zeros((R.shape[1] + 1,) * 2)
    for sign in (1, -1):
        at = np.flatnonzero(signs == sign)
        for start in range(0, len(at), 4096):
            rows = F.take(at[start : start + 4096], np.arange(len(R))) @ R
            rows = np.column_stack([rows, np.ones(len(rows))])
            total += sign * (rows.T @ rows)
    return total


def descend(qp: BoxQP, z: Array, settings: Settings) -> tuple[Array, float, Status]:
    """Improve the feasible `z` until its gap is within tolerance. Also gives the row's dual."""
    assert isinstance(qp.K, LowRank)
    values, vectors = np.linalg.eigh(qp.K.core)
    kept = values > 1e-14 * np.abs(values).max(initial=0)
    R = vectors[:, kept] * np.sqrt(values[kept])
    moments = Running(partial(_moments, qp.K.factor, R), len(z), (R.shape[1] + 1,) * 2)
    stiffness = floor = 0.0
    best, failures = np.inf, 0
    for _ in range(ROUNDS):
        gradient = qp.q + qp.K.dot(z)
        b, gap, violation = survey(z, gradient, qp.lower, qp.upper, qp.l1)
        value = qp.objective(z, gradient)
        if value + settings.tolerance * abs(value) < best:
            best, failures = value, 0
        if gap <= 0.8 * settings.tolerance * abs(value) or violation <= 0 or failures > FAILURES:
            break
        if not settings.seconds_left():
            return z, b, "time_limit"
        if not stiffness:
            stiffness = violation / (qp.upper - qp.lower).max()
            floor = 1e-7 * np.abs(qp.q).max() / (qp.upper - qp.lower).max()
        moved = _proximal_step(qp, R, moments, z, gradient - b, qp.K.ridge + stiffness, settings)
        if moved is None:
            stiffness, failures = 3 * stiffness, failures + 1
        else:
            z, stiffness = moved, max(stiffness / 5, floor)
    return z, b, "optimal"


def _proximal_step(
    qp: BoxQP,
    R: Array,
    moments: Running,
    centre: Array,
    reduced: Array,
    stiffness: float,
    settings: Settings,
) -> Array | None:
    """The feasible z = centre + d with the least cost, or None if Newton's method is too slow.

    The cost is reduced'd + |R'F'd|^2 / 2 + stiffness |d|^2 / 2 + l1'|z|.
    """
    assert isinstance(qp.K, LowRank)
    F, rank = qp.K.factor, R.shape[1]
    w, target = np.zeros(rank), centre - reduced / stiffness
    settled: Array | None = None
    for _ in range(NEWTON_STEPS):
        z, sides = _prox(qp, target, stiffness)
        # Newton's step is exact on a quadratic piece, unless no variable is free to meet the row.
        if settled is not None and (sides == settled).all():
            return z if abs(qp.total - z.sum()) <= 1e-6 * np.abs(z).sum() else None
        if not settings.seconds_left():
            return None
        report_work(iterations=1)
        slope = np.append(w - R.T @ F.tdot(z - centre), qp.total - z.sum())
        hessian = moments.at(1.0 * (np.abs(sides) == FREE)) + np.diag(
            np.append(np.full(rank, stiffness), 1e-9)
        )
        try:
            step = -stiffness * np.linalg.solve(hessian, slope)
        except np.linalg.LinAlgError:  # The stiffness is lost in rounding.
            return None
        along = (F.dot(R @ step[:-1]) + step[-1]) / stiffness
        length = _exact_length(qp, target, along, stiffness, np.sum(step[:-1] ** 2), slope @ step)
        w, target = w + length * step[:-1], target - length * along
        settled = sides if abs(length - 1) < 1e-3 or abs(slope @ step) < 1e-300 else None
    return None


def _prox(qp: BoxQP, target: Array, stiffness: float) -> tuple[Array, Array]:
    """The z in the box with the least l1'|z| + stiffness |z - target|^2 / 2, and its pieces.

    Each linear piece of that map has a number, which is FREE or -FREE where z moves with `target`.
    """
    piece: Array | int = FREE
    if qp.l1 is not None:
        target = target - np.clip(target, -qp.l1 / stiffness, qp.l1 / stiffness)
        piece = np.sign(target)
    z = np.clip(target, qp.lower, qp.upper)
    return z, piece + 4 * np.sign(target - z)


def _exact_length(
    qp: BoxQP, target: Array, along: Array, stiffness: float, bend: float, slope: float
) -> float:
    """Where the piecewise linear derivative along a step is zero: Newton, kept in a bracket."""
    z = _prox(qp, target, stiffness)[0]
    low, high, length = 0.0, 1.0, 1.0
    for _ in range(60):
        there, sides = _prox(qp, target - length * along, stiffness)
        derivative = slope + length * bend + stiffness * (along @ (z - there))
        if abs(derivative) <= 1e-2 * abs(slope) or (length == 1 and derivative < 0):
            break
        low, high = (length, high) if derivative < 0 else (low, length)
        free = along[np.abs(sides) == FREE]
        length -= derivative / (bend + stiffness * (free @ free) or np.inf)
        if not low < length < high:
            length = (low + high) / 2
    return length
