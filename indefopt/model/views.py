"""Structure that a special solver can use, read from a Program's fields and never its names."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TypeVar

import numpy as np

from indefopt.base.arrays import Array
from indefopt.model.kept_rows import KeptRows
from indefopt.model.matrix import Matrix, Scaled, View
from indefopt.model.program import Program, Refusal

Found = TypeVar("Found")


def remembered(read: Callable[[Program], Found]) -> Callable[[Program], Found]:
    """The choice, the solver and the check each ask for a view, and it is read only once."""

    @wraps(read)
    def view(program: Program) -> Found:
        if read.__name__ not in program.views:
            program.views[read.__name__] = read(program)
        return program.views[read.__name__]

    return view


@dataclass(frozen=True, eq=False)
class BoxQP:
    """Minimise z'Kz/2 + q'z + l1'|z| with sum(z) = total and lower <= z <= upper.

    This is the dual of an SVM. Its row has the same multiplier as the Program's.

    Attributes
    ----------
    K : Matrix of shape (n, n)
        The kernel.
    q, lower, upper : ndarray of shape (n,)
        The linear term, and the finite bounds.
    total : float
        The right-hand side of the one row.
    a : ndarray of shape (n,) or (2 * n,)
        The coefficients of the Program's row.
    l1 : ndarray of shape (n,), or None
        None, unless the Program splits z into a positive and a negative part, as the dual of
        support vector regression does. Then zero is within the bounds, and l1 >= 0.
    """

    K: Matrix
    q: Array
    total: float
    lower: Array
    upper: Array
    a: Array
    l1: Array | None = None
    _rows: list[KeptRows] = field(default_factory=list, init=False, repr=False)

    def kept_rows(self, budget: float) -> KeptRows:
        """K, with `at(z)` for Kz and `block(chosen)`, which keep rows within `budget` bytes.

        The check goes on from the last z, so it needs no pass of its own over a lazy kernel.
        """
        if not self._rows:
            self._rows.append(KeptRows(self.K, budget))
        return self._rows[0]

    def from_program(self, x: Array) -> Array:
        """The z of the Program's point `x`."""
        return (self.a * x[: len(self.a)]).reshape(-1, len(self.q)).sum(axis=0)

    def to_program(self, z: Array) -> Array:
        """The Program's point for `z`. Of the two parts of an entry, at most one is not zero."""
        return z / self.a if self.l1 is None else np.maximum(np.tile(z, 2) / self.a, 0)

    def objective(self, z: Array, gradient: Array) -> float:
        """The objective at `z`, given `gradient = K z + q`."""
        return float(z @ (gradient + self.q) / 2 + (0 if self.l1 is None else self.l1 @ np.abs(z)))


@remembered
def as_box_qp(program: Program) -> BoxQP | Refusal:
    """Read a Program as a QP over a box with one equality.

    Parameters
    ----------
    program : Program
        Any Program. Its P is scaled lazily, and not copied.

    Returns
    -------
    BoxQP or Refusal
        The view, or what is missing: a quadratic term, finite bounds or the one equality.
    """
    if program.P is None:
        return Refusal("needs a quadratic objective")
    a = balance_row(program)
    if isinstance(a, Refusal):
        return a
    K, ends = program.P.scaled(1 / a, 1 / a), (a * program.lower, a * program.upper)
    qp = BoxQP(K, program.cost / a, program.row_lower[0], np.minimum(*ends), np.maximum(*ends), a)
    if not program.lower.any():
        qp = _joined(qp)
    if isinstance(qp.K, Scaled) and np.all(qp.K.left == 1) and np.all(qp.K.right == 1):
        qp = replace(qp, K=qp.K.base)
    return qp


def _joined(qp: BoxQP) -> BoxQP:
    """The QP in half as many variables, if its halves are the two signs of one vector."""
    K, n = qp.K, len(qp.q) // 2
    if not (isinstance(K, Scaled) and isinstance(K.base, View) and K.base.whole.shape == (n, n)):
        return qp
    if K.left is None or K.right is None:
        return qp
    twice, sign = np.tile(np.arange(n), 2), np.sign(qp.a)
    halves = [(K.base.rows, twice), (K.base.columns, twice), (sign[:n], -sign[n:])]
    halves += [(K.left[:n], K.left[n:]), (K.right[:n], K.right[n:])]
    if not all(np.array_equal(*pair) for pair in halves):
        return qp
    q, l1 = (qp.q[:n] + qp.q[n:]) / 2, sign[:n] * (qp.q[:n] - qp.q[n:]) / 2
    if (l1 < 0).any():  # It would then pay to raise both parts at once.
        return qp
    lower, upper = qp.lower[:n] + qp.lower[n:], qp.upper[:n] + qp.upper[n:]
    return BoxQP(K.base.whole.scaled(K.left[:n], K.right[:n]), q, qp.total, lower, upper, qp.a, l1)


@remembered
def balance_row(program: Program) -> Array | Refusal:
    """The row's coefficients, if the feasible set is a finite box cut by one equality."""
    if program.n_rows != 1:
        return Refusal(f"needs exactly one row; found {program.n_rows}")
    if program.penalty[0] < np.inf or program.row_lower[0] != program.row_upper[0]:
        return Refusal("needs its row to be a hard equality")
    if not np.isfinite(program.upper - program.lower).all():
        return Refusal("needs finite bounds on every variable")
    a = program.A.tdot(np.ones(1))
    return a if a.all() else Refusal("needs every variable to be in the equality")


def curvature(program: Program, x: Array) -> Array:
    """Px, by way of the rows that have been kept, if any were."""
    qp = program.views.get("as_box_qp")
    if isinstance(qp, BoxQP) and qp._rows:
        return qp.a * np.resize(qp._rows[0].at(qp.from_program(x)), len(x))
    return np.zeros(len(x)) if program.P is None else program.P.tdot(x)


def minimising(program: Program, cost: Array, P: Matrix | None = None) -> Program:
    """The same constraints, which need not be read again, under another convex objective."""
    p = program
    other = Program(cost, p.lower, p.upper, p.A, p.row_lower, p.row_upper, p.penalty, P)
    other.views["balance_row"] = balance_row(p)
    return other
