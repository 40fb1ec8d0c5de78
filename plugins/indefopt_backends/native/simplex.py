"""A revised long-step simplex for small dense hinge LPs, in the manner of Barrodale and Roberts.

Every variable has a cost with two slopes about zero: a weight (-inf, cost), a row's residual
rhs - Ax (0, penalty), a free variable (cost, cost). Nonbasic variables are zero, so there are no
slack columns and no phase 1, and a step passes through every kink at which the cost still falls.

With k basic columns there are k tight rows, and all that is kept of the tableau is the inverse of
the k x k block B where they cross. Steepest-edge norms come from a sketch: a few extra rows, each
a signed sum of many real ones, which pivots keep up to date.
"""

import numpy as np

from indefopt.api import Array, HingeLP, Index, Vertex
from indefopt_backends.native.pivots import OPTIMAL, UNBOUNDED, WORN, pivot

WORK_PER_CALL = 1e9  # Entries read: about 0.2 s, after which Ctrl-C and the clock are heard.
REINVERSION = 4  # What a fresh inverse counts for, in pivots.


def improve(lp: HingeLP, start: Vertex) -> Vertex | None:
    """Pivot from `start` for one round. None if the LP is unbounded."""
    A, vertex, k = np.ascontiguousarray(lp.A.dense()), start, int(start.basic.sum())
    budget = int(min(max(120, k), 1 + WORK_PER_CALL / (sum(A.shape) * (k + 1))))
    while True:
        rows, columns, inverse = (
            np.flatnonzero(vertex.tight),
            np.flatnonzero(vertex.basic),
            vertex.factor,
        )
        if inverse is None:
            rows, columns, inverse = _feasible_basis(A, lp, rows, columns)
        outcome, steps, x, u, basic, tight, inverse = pivot(
            A,
            lp.rhs,
            lp.penalty,
            lp.cost,
            lp.free,
            rows,
            columns,
            inverse,
            vertex.factor is None,
            budget,
        )
        if outcome == UNBOUNDED:
            return None
        vertex = Vertex(
            x, u, basic, tight, outcome == OPTIMAL, None if outcome == WORN else inverse
        )
        budget -= steps + REINVERSION
        if outcome != WORN or budget <= 0:
            return vertex


def _feasible_basis(
    A: Array, lp: HingeLP, rows: Index, columns: Index
) -> tuple[Index, Index, Array]:
    """The basis with the transposed inverse of B, less any column that it makes negative.

    That happens after a start from another problem, or when B is singular to working precision.
    """
    while len(rows):
        B = A[np.ix_(rows, columns)]
        size = np.abs(B).max(axis=0) + 1e-300
        try:
            inverse = np.linalg.inv((B / size).T)
            weights = np.linalg.solve(B / size, lp.rhs[rows])
        except np.linalg.LinAlgError:
            break
        bounded = np.where(lp.free[columns], 0, weights)
        worst = bounded.argmin()
        if bounded[worst] >= -1e-9 * np.abs(weights).max():
            return rows, columns, inverse / size
        rows, columns = (
            np.delete(rows, np.abs(inverse[:, worst]).argmax()),
            np.delete(columns, worst),
        )
    return rows[:0], columns[:0], np.empty((0, 0))
