"""A revised long-step simplex for small dense hinge LPs, in the manner of Barrodale and Roberts.

Every variable has a cost with two slopes about zero: a weight (-inf, cost), a row's residual
rhs - Ax (0, penalty), a free variable (cost, cost). Nonbasic variables are zero, so there are no
slack columns and no phase 1, and a step passes through every kink at which the cost still falls.

With k basic columns there are k tight rows, and all that is kept of the tableau is the inverse of
the k x k block B where they cross. Steepest-edge norms come from a sketch: a few extra rows, each
a signed sum of many real ones, which pivots keep up to date.
"""

import numpy as np
from scipy.linalg import lapack

from indefopt.api import Array, HingeLP, Settings, Vertex, report_work
from indefopt_backends.native.pivots import (
    IMPRECISE, OPTIMAL, REFACTOR, UNBOUNDED, WORK_PER_CALL, pivot, scratch,
)

SHARE = 1.2
LEAST = 100
REINVERSION = 4  # What a fresh inverse counts for, in pivots.
SINGLE_FROM = 80  # The size of basis from which single precision spares the cache.
_ORIGIN = np.zeros(1, np.intp)


class Simplex:
    """The master of one run of generation. It gives up single precision once that fails."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.may_round = settings, True

    def improve(self, lp: HingeLP, start: Vertex) -> Vertex | None:
        """Pivot from `start` for one round. None if the LP is unbounded."""
        entries, (w, n) = np.ascontiguousarray(lp.A.dense()).ravel(), lp.A.shape
        entries.flags.writeable = False
        tight, basic, H = start.tight.copy(), start.basic.copy(), start.factor
        x, u, outcomes = np.empty(n), np.empty(w), np.empty(1, np.intp)
        budget = int(max(LEAST, SHARE * np.count_nonzero(basic)))
        while True:
            if new := H is None:
                tight, basic, H = feasible_basis(lp, tight, basic)
            single = self.may_round and len(H) >= SINGLE_FROM
            limit = int(min(budget, 1 + WORK_PER_CALL / ((w + n) * (len(H) + 1))))
            largest = min(len(H) + limit, w, n)
            first, H = H.ravel(), np.empty(largest**2)
            _, steps = pivot(
                entries, _ORIGIN, np.array([0, w]), np.array([0, n]), 0, lp.rhs, lp.penalty,
                lp.cost, lp.below, tight, basic, first, H, x, u,
                outcomes, new, limit, *scratch(w, n, largest, single),
            )  # fmt: skip
            report_work(iterations=steps)
            outcome, k = outcomes[0], np.count_nonzero(basic)
            if outcome == UNBOUNDED:
                return None
            self.may_round &= outcome != IMPRECISE
            budget -= steps + REINVERSION * (outcome == REFACTOR)
            H = None if outcome == REFACTOR else H[: k * k].reshape(k, k)
            if outcome == OPTIMAL:
                return Vertex(x, np.minimum(np.maximum(u, 0), lp.penalty), basic, tight, True, H)
            if budget <= 0 or not self.settings.seconds_left():
                return Vertex(x, u, basic, tight, False, H)


def feasible_basis(lp: HingeLP, tight: Array, basic: Array) -> tuple[Array, ...]:
    """The basis and minus the transposed inverse of B, less any column that it makes negative.

    That happens after a start from another problem, or when B is singular to working precision.
    """
    while tight.any():
        rows, columns = tight.nonzero()[0], basic.nonzero()[0]
        B = lp.A.take(rows, columns)
        size = np.abs(B).max(axis=0) + 1e-300
        lu, swaps, singular = lapack.dgetrf(B / size)
        if singular:
            break
        weights = lapack.dgetrs(lu, swaps, lp.rhs[rows])[0]
        bounded = np.where(lp.below[columns] > -np.inf, 0, weights)
        worst = int(bounded.argmin())
        if bounded[worst] >= -1e-9 * np.abs(weights).max():
            inverse = lapack.dgetrs(lu, swaps, np.eye(len(rows)).T, trans=1, overwrite_b=True)[0]
            return tight, basic, np.divide(inverse, -size, order="C")
        weights_row = lapack.dgetrs(lu, swaps, np.eye(1, len(rows), worst)[0], trans=1)[0]
        tight[rows[np.abs(weights_row).argmax()]] = basic[columns[worst]] = False
    return np.zeros_like(tight), np.zeros_like(basic), np.empty((0, 0))
