"""Structure that a special solver can use, read from a Program's fields and never its names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar

import numpy as np

from indefopt.base.arrays import Array
from indefopt.model.matrix import Matrix, Scaled
from indefopt.model.prices import Prices
from indefopt.model.program import Program, Refusal

View = TypeVar("View")


def _remembered(read: Callable[[Program], View]) -> Callable[[Program], View]:
    """The choice, the solver and the check each ask for a view, and it is read only once."""

    @wraps(read)
    def view(program: Program) -> View:
        if read.__name__ not in program.views:
            program.views[read.__name__] = read(program)
        return program.views[read.__name__]

    return view


@dataclass(frozen=True, eq=False)
class HingeLP:
    """Minimise cost'x + penalty' max(0, rhs - Ax), with x >= 0 except where `free`.

    Its dual is: maximise rhs'u with 0 <= u <= penalty and A'u <= cost, equal where `free`.
    """

    A: Matrix
    rhs: Array
    penalty: Array
    cost: Array
    free: Array
    #: -1 for each row that the Program writes as <=. Its duals are `flips * u`.
    flips: Array | float = 1.0
    #: The Program's own A'u, if A is the Program's.
    prices: Prices | None = None

    def objective(self, x: Array, Ax: Array) -> float:
        return float(self.cost @ x + self.penalty @ np.maximum(self.rhs - Ax, 0))


@_remembered
def as_hinge_lp(program: Program) -> HingeLP | Refusal:
    if program.P is not None:
        return Refusal("needs a linear objective")
    at_least = np.isfinite(program.row_lower)
    if not program.n_rows or not np.isfinite(program.penalty).all():
        return Refusal("needs every row to have a finite penalty")
    if (at_least == np.isfinite(program.row_upper)).any():
        return Refusal("needs every row to be a >= or a <=")
    free = program.lower == -np.inf
    if (program.upper < np.inf).any() or (program.lower[~free] != 0).any():
        return Refusal("needs every variable to be free or non-negative, with no upper bound")
    if program.cost[free].any() or (program.cost < 0).any():
        return Refusal("needs no cost on a free variable, and no negative cost")
    if at_least.all():
        return HingeLP(
            program.A, program.row_lower, program.penalty, program.cost, free, prices=program.prices
        )
    flips = np.where(at_least, 1.0, -1.0)
    rhs = np.where(at_least, program.row_lower, -program.row_upper)
    return HingeLP(program.A.scaled(flips, None), rhs, program.penalty, program.cost, free, flips)


@dataclass(frozen=True, eq=False)
class BoxQP:
    """Minimise z'Kz/2 + q'z with sum(z) = total and lower <= z <= upper.

    The Program's x is `z / a`, for the coefficients a of its one row, whose dual is the same here.
    """

    K: Matrix
    q: Array
    total: float
    lower: Array
    upper: Array
    a: Array


@_remembered
def as_box_qp(program: Program) -> BoxQP | Refusal:
    if program.P is None:
        return Refusal("needs a quadratic objective")
    a = balance_row(program)
    if isinstance(a, Refusal):
        return a
    K = program.P.scaled(1 / a, 1 / a)
    if isinstance(K, Scaled) and np.all(K.left == 1) and np.all(K.right == 1):
        K = K.base
    ends = (a * program.lower, a * program.upper)
    return BoxQP(K, program.cost / a, program.row_lower[0], np.minimum(*ends), np.maximum(*ends), a)


@_remembered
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


def minimising(program: Program, cost: Array, P: Matrix | None = None) -> Program:
    """The same constraints, which need not be read again, under another convex objective."""
    p = program
    other = Program(cost, p.lower, p.upper, p.A, p.row_lower, p.row_upper, p.penalty, P)
    other.views["balance_row"] = balance_row(p)
    return other
