"""A revised long-step simplex for small dense hinge LPs, in the manner of Barrodale and Roberts.

Every variable has a cost with two slopes about zero: a weight (-inf, cost), a row's residual
rhs - Ax (0, penalty), a free variable (cost, cost). Nonbasic variables are zero, so there are no
slack columns and no phase 1, and a step passes through every kink at which the cost still falls.

With k basic columns there are k tight rows, and all that is kept of the tableau is the inverse of
the k x k block B where they cross. Steepest-edge norms come from a sketch: a few extra rows, each
a signed sum of many real ones, which pivots keep up to date.

A step runs at the speed at which memory is read. So from SINGLE_FROM basic columns, the data that
only choose the pivots are copied in single precision, and from TABLEAU_FROM most steps are taken
by `tableau`. The point and the duals always come from the data itself, in double precision.
"""

from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from indefopt.api import Array, HingeLP, Settings, Vertex, report_work
from indefopt_backends.native import tableau
from indefopt_backends.native.pivots import (
    IMPRECISE,
    OPTIMAL,
    REFACTOR,
    UNBOUNDED,
    WORK_PER_CALL,
    pivot,
    scratch,
)

REINVERSION = 4  # What a fresh inverse counts for, in pivots.
SINGLE_FROM = 80  # The size of basis from which single precision spares the cache.
TABLEAU_FROM = 320  # And from which the whole tableau is quicker, in a round that is not short.
SHORT = 0.15  # A short round has fewer steps than this for each basic column.
_ORIGIN = np.zeros(1, np.intp)

#: Masks of the tight rows and of the basic columns, and H, or None if that is to be computed.
Basis: TypeAlias = tuple[Array, Array, Any]


class Simplex:
    """The master of one run of generation. It gives up single precision once that has failed."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.may_round, self.was_short = settings, True, False

    def improve(self, lp: HingeLP, start: Vertex) -> Vertex | None:
        """Pivot from `start` for one round. None if the LP is unbounded."""
        k, rough = int(np.count_nonzero(start.basic)), 0
        basis, budget = (start.tight.copy(), start.basic.copy(), start.factor), max(100, 6 * k // 5)
        if k >= TABLEAU_FROM and self.may_round:
            if not self.was_short:
                basis, rough = _by_tableau(lp, basis, budget, self.settings)
            budget = min(budget - rough, int(SHORT * k) + 1) if self.was_short or rough else budget
        found, steps = self._revised(lp, *basis, max(budget, 0))
        self.was_short = found is not None and found.finished and rough + steps <= SHORT * k
        return found

    def _revised(
        self, lp: HingeLP, tight: Array, basic: Array, H: Array | None, budget: int
    ) -> tuple[Vertex | None, int]:
        """The vertex after about `budget` steps, or fewer, and their number. The masks change."""
        entries, (w, n) = np.ascontiguousarray(lp.A.dense()).ravel(), lp.A.shape
        entries.flags.writeable = False
        x, u, outcomes, spent = np.empty(n), np.empty(w), np.empty(1, np.intp), 0
        while True:
            new = H is None
            if H is None:
                tight, basic, H = feasible_basis(lp, tight, basic)
            single = self.may_round and len(H) >= SINGLE_FROM
            limit = int(min(budget - spent, 1 + WORK_PER_CALL / ((w + n) * (len(H) + 1))))
            largest = min(len(H) + limit, w, n)
            inverse = np.empty(largest**2)
            _, steps = pivot(
                entries, _ORIGIN, np.array([0, w]), np.array([0, n]), 0, lp.rhs, lp.penalty,
                lp.cost, lp.below, tight, basic, H.ravel(), inverse, x, u, outcomes, new, limit,
                *scratch(w, n, largest, single),
            )  # fmt: skip
            report_work(iterations=steps)
            outcome, k = int(outcomes[0]), np.count_nonzero(basic)
            self.may_round &= outcome != IMPRECISE
            spent += steps + REINVERSION * (outcome == REFACTOR)
            H = None if outcome == REFACTOR else inverse[: k * k].reshape(k, k)
            if outcome == UNBOUNDED:
                return None, spent
            if outcome == OPTIMAL:
                duals = np.minimum(np.maximum(u, 0), lp.penalty)
                return Vertex(x, duals, basic, tight, True, H), spent
            if spent >= budget or not self.settings.seconds_left():
                return Vertex(x, u, basic, tight, False, H), spent


def _by_tableau(lp: HingeLP, start: Basis, limit: int, settings: Settings) -> tuple[Basis, int]:
    """The basis that rough pivots reach and their number, or `start` and 0 if it is no better."""
    if start[2] is None:
        start = feasible_basis(lp, *start[:2])
    if any(max(M.max(initial=0), -M.min(initial=0)) > 1e15 for M in (lp.A.dense(), start[2])):
        return start, 0  # Single precision could overflow.
    tight, basic, steps = tableau.advance(lp, *start, limit, settings)
    reached = feasible_basis(lp, tight, basic)
    return (reached, steps) if _objective(lp, *reached) < _objective(lp, *start) else (start, 0)


def _objective(lp: HingeLP, tight: Array, basic: Array, H: Array) -> float:
    x = np.zeros(len(basic))
    x[basic] = -lp.rhs[tight] @ H
    x = np.where(lp.below == -np.inf, np.maximum(x, 0), x)
    return lp.objective(x, lp.A.dense() @ x)


def feasible_basis(lp: HingeLP, tight: Array, basic: Array) -> Basis:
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
