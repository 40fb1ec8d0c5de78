"""A compiled problem, and what a solver says of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import linalg, sparse

from indefopt.base.arrays import EPS, Array, Index
from indefopt.base.errors import InputError
from indefopt.base.resources import scipy_blas
from indefopt.model.matrix import Matrix
from indefopt.model.prices import Prices

Status = Literal[
    "optimal", "solver_optimal", "stationary", "feasible", "time_limit", "step_limit",
    "precision_limit", "infeasible", "unbounded", "failed",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise cost'x + x'Px/2 + offset + penalty'(the rows' violations) over lower <= x <= upper.

    The rows are row_lower <= Ax <= row_upper. One with an infinite penalty is hard.

    Attributes
    ----------
    cost, lower, upper : ndarray of shape (n_variables,)
        The linear term, and the bounds of x.
    A : Matrix of shape (n_rows, n_variables)
        The rows.
    row_lower, row_upper, penalty : ndarray of shape (n_rows,)
        Their bounds, and the price of each unit of violation.
    P : Matrix or None
        The symmetric matrix of the quadratic term.
    convex : bool
        Whether P is None or positive semidefinite.
    offset : float
        The objective's constant.
    sense : {1, -1}
        -1 if the model maximises: the Program then minimises its negative.
    variables, rows : dict of slice
        Where each named variable lies in x, and each named block among the rows.
    integer : ndarray of shape (n_variables,) or None
        A mask of the variables that take whole values, if any does.
    """

    cost: Array
    lower: Array
    upper: Array
    A: Matrix
    row_lower: Array
    row_upper: Array
    penalty: Array
    P: Matrix | None = None
    convex: bool = True
    offset: float = 0.0
    sense: int = 1
    variables: dict[str, slice] = field(default_factory=dict)
    rows: dict[str, slice] = field(default_factory=dict)
    integer: Array | None = None
    #: What has been read from it, by the name of the view.
    views: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_variables(self) -> int:
        return len(self.cost)

    @property
    def n_rows(self) -> int:
        return len(self.penalty)

    @property
    def kind(self) -> str:
        """One of "lp", "qp", "milp" and "miqp", or a QP's name after "nonconvex-"."""
        name = "mi" * (self.integer is not None) + ("lp" if self.P is None else "qp")
        return name if self.convex else f"nonconvex-{name}"

    @cached_property
    def prices(self) -> Prices:
        """A'u. Generation and the check share it, so a lazy A is passed over once, not twice."""
        return Prices(self.A)

    def standard_form(self) -> "StandardForm":
        """The same problem in arrays, with a slack column for each side of each soft row.

        Slacks come last and rows keep their order, so `x[:n_variables]` undoes this step.
        """
        rows, signs = slack_columns(self)
        A, P = self.A.sparse().tocsc(), None
        if n := len(rows):
            at = (rows.astype(np.int32), np.arange(n + 1, dtype=np.int32))
            A = sparse.hstack([A, sparse.csc_array((signs, *at), (self.n_rows, n))], "csc")
        if self.P is not None:
            P = self.P.sparse().T
            P.resize((A.shape[1], A.shape[1]))
        return with_slacks(self, rows, A, P)


def slack_columns(p: Program) -> tuple[Index, Array]:
    """The row and the coefficient of each slack: one for each finite side of a soft row."""
    sides, rows = np.nonzero(np.isfinite([p.row_lower, p.row_upper]) & np.isfinite(p.penalty))
    return rows, 1.0 - 2 * sides


def with_slacks(p: Program, rows: Index, A: Any, P: Any) -> "StandardForm":
    """The standard form, given its matrices, which have a column for a slack of each of `rows`."""
    entries = (M.data if sparse.issparse(M) else M for M in (A, P) if M is not None)
    if not all(np.isfinite(values).all() for values in entries):
        raise InputError("A matrix of the model contains NaN or inf. Check the formulation.")
    n = len(rows)
    return StandardForm(
        cost=np.concatenate([p.cost, p.penalty[rows]]),
        lower=np.concatenate([p.lower, np.zeros(n)]),
        upper=np.concatenate([p.upper, np.full(n, np.inf)]),
        A=A,
        row_lower=p.row_lower,
        row_upper=p.row_upper,
        P=P,
        offset=p.offset,
        integer=None if p.integer is None else np.pad(p.integer, (0, n)),
    )


@dataclass(frozen=True, eq=False)
class StandardForm:
    """Minimise cost'x + x'Px/2 + offset with row_lower <= Ax <= row_upper, lower <= x <= upper.

    Attributes
    ----------
    cost, lower, upper : ndarray of shape (n,)
        The linear term, and the bounds of x. Slacks come last.
    A : CSC array of shape (n_rows, n)
        The rows, which are all hard. From `dense_form`, A and P are NumPy arrays.
    row_lower, row_upper : ndarray of shape (n_rows,)
        Their bounds.
    P : CSC array of shape (n, n), or None
        The quadratic term, with both triangles.
    offset : float
        The objective's constant.
    integer : ndarray of shape (n,) or None
        A mask of the variables that take whole values, if any does.
    """

    cost: Array
    lower: Array
    upper: Array
    A: Any
    row_lower: Array
    row_upper: Array
    P: Any
    offset: float
    integer: Array | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """A backend's answer, unchecked.

    Parameters
    ----------
    status : str
        "optimal", "time_limit" or "step_limit" with a point, and "infeasible", "unbounded" or
        "failed" without. "precision_limit" says that double precision allows no better point.
    x : ndarray, optional
        The point. It may go on past the Program's variables, with slacks.
    duals : ndarray of shape (n_rows,), optional
        The derivative of the minimum with respect to each row's right-hand side, so at least zero
        on a >= row.
    message : str, optional
        The solver's own words, for an error.
    state : object, optional
        Whatever else lets the same backend start warm from this answer.
    duals_low : ndarray of shape (n_rows,), optional
        For duals in extended precision, what is to be added to `duals`.
    bound : float, optional
        With integer variables, the solver's lower bound on the minimum, offset included.
    """

    status: Status
    x: Array | None = None
    duals: Array | None = None
    message: str = ""
    state: Any = None
    duals_low: Array | None = None
    bound: float = -np.inf


@dataclass(frozen=True)
class Refusal:
    """Why a Program does not have some structure, or a backend does not take it.

    Parameters
    ----------
    reason : str
        Words that go on from the name of a backend, such as "needs a linear objective".
    """

    reason: str


def is_psd(K: Array, rounding: float = EPS) -> bool:
    """Whether the symmetric K is positive semidefinite, up to rounding error, by Cholesky.

    `rounding` is the relative error of K's entries. One float64 copy of K is made.
    """
    unit = float(np.abs(K.diagonal()).max(initial=0)) + 1e-300
    with np.errstate(over="ignore"):
        work = np.multiply(
            K.T if K.flags.c_contiguous else K, 1 / unit, dtype=np.float64, order="F"
        )
    with scipy_blas(len(K)):
        entries = work.ravel("K")
        size = np.sqrt(linalg.blas.ddot(entries, entries)) if len(K) else 0.0
        entries[:: len(K) + 1] += max(len(K) * EPS, 2 * rounding) * size + 1e-300
        return (
            bool(size < np.inf)
            and not linalg.lapack.dpotrf(work, lower=1, clean=0, overwrite_a=1)[1]
        )
