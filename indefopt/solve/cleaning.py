"""Turn a nearly optimal point into one with exact zeros."""

import numpy as np

from indefopt.base.arrays import EPS, Array
from indefopt.model.certificate import Certificate, certify
from indefopt.model.program import Program, Result
from indefopt.model.views import HingeLP


def exact_vertex(lp: HingeLP, x: Array, basic: Array, tight: Array) -> Array:
    """The point that puts the `tight` rows exactly on the margin, if it is no worse than `x`."""
    rows, columns = np.flatnonzero(tight), np.flatnonzero(basic)
    vertex, rounding = np.zeros(len(x)), 0.0
    if len(rows) and len(columns):
        B = lp.A.take(rows, columns)
        try:
            values = np.linalg.solve(B, lp.rhs[rows])
        except np.linalg.LinAlgError:  # Singular, or not square.
            values = np.linalg.lstsq(B, lp.rhs[rows])[0]
        effect = np.where(lp.free[columns], np.abs(values), values) * np.abs(B).max(axis=0)
        vertex[columns] = np.where(effect > 1e-11 * np.abs(lp.rhs).max(), values, 0)
        rounding = EPS * np.abs(effect).sum()
    # A large penalty magnifies the rounding error of a row on the margin, so step just past it.
    Av = lp.A.dot(vertex)
    value, past = min(
        (lp.objective((1 + past) * vertex, (1 + past) * Av - rounding), past)
        for past in (0, 2 * rounding, 1e-10, 1e-8)
    )
    return (1 + past) * vertex if value <= lp.objective(x, lp.A.dot(x) - rounding) else x


def snapped(program: Program, check: Certificate, tolerance: float) -> Certificate:
    """The point with near-bound values put on their bounds, as boldly as the check allows."""
    x = check.x
    nearest = np.where(x - program.lower < program.upper - x, program.lower, program.upper)
    for reach in (1e-4, 1e-6, 1e-8):
        moved = np.where(np.abs(x - nearest) <= reach * np.abs(x).max(), nearest, x)
        if np.array_equal(moved, x):
            break
        cleaned = certify(program, Result("optimal", moved, check.duals))
        if cleaned.holds(tolerance):
            return cleaned
    return check
