"""Model: what a formulation declares."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from indefopt.base.arrays import Array
from indefopt.base.errors import InputError
from indefopt.model.expression import Affine, Comparison, spread
from indefopt.model.hessian import hessian
from indefopt.model.objective import Objective, as_objective
from indefopt.model.program import Program
from indefopt.model.stored import Diagonal
from indefopt.model.sums import Blocks

_ONE = np.ones(1)


@dataclass(frozen=True)
class Dual:
    """The multiplier of a block of rows, which a decision may use as its intercept."""

    rows: slice
    sign: float = 1.0
    offset: float = 0.0

    __array_ufunc__ = None

    def __mul__(self, number: float) -> "Dual":
        number = _number(number)
        return replace(self, sign=number * self.sign, offset=number * self.offset)

    def __add__(self, number: float) -> "Dual":
        return replace(self, offset=self.offset + _number(number))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Dual":
        return Dual(self.rows, -self.sign, -self.offset)

    def __sub__(self, number: float) -> "Dual":
        return self + -_number(number)

    def __rsub__(self, number: float) -> "Dual":
        return -self + number

    def __truediv__(self, number: float) -> "Dual":
        return self * (1 / _number(number))


def _number(value: Any) -> Any:
    if isinstance(value, Affine | Objective | Dual):
        raise InputError("A multiplier can be combined only with numbers.")
    return value


class Start(int):
    """Where a variable starts in x. It goes into every expression, and tells whose that is."""

    #: The variables of the Model that declared it.
    among: dict[str, slice]


@dataclass(frozen=True, eq=False)
class Rows:
    """A block of rows of a Model."""

    comparison: Comparison
    penalty: Array
    dual: Dual


class Model:
    """Bounded vector variables, blocks of rows, an objective and the decision rules they give.

    `print(model)` shows the problem, its class, and which of the installed backends take it.

    Parameters
    ----------
    parameters : dict, optional
        The numbers that the method's parameters stood for, for the record of the solution. For a
        batch, each may be an array with an entry for each task.

    Attributes
    ----------
    decisions : dict
        The declared (coef, intercept) of each task that the model decides, by its number.
    """

    def __init__(self, parameters: dict[str, Any] | None = None) -> None:
        self.parameters = dict(parameters or {})
        self.decisions: dict[int, tuple[Any, Any]] = {}
        self._variables: dict[str, slice] = {}
        self._integers: list[slice] = []
        self._lower, self._upper = np.empty(0), np.empty(0)
        self._rows: dict[str, Rows] = {}
        self._objective: Objective | None = None
        self._sense = 1

    def variable(
        self, name: str, size: int = 1, *, lower: Any = -np.inf, upper: Any = np.inf,
        integer: bool = False,
    ) -> Affine:  # fmt: skip
        """A vector of `size` unknowns. Each bound is a number or a vector."""
        if name in self._variables:
            raise InputError(f"The model already has a variable named {name!r}.")
        if not isinstance(size, (int, np.integer)) or size < 0:
            raise InputError(
                f"The size of {name!r} must be a whole number, not {size!r}. For a matrix of "
                "unknowns, declare a variable for each of its columns."
            )
        start = Start(len(self._lower))
        start.among, self._variables[name] = self._variables, slice(int(start), start + size)
        self._integers += [self._variables[name]] * bool(integer)
        self._lower = np.concatenate([self._lower, spread(lower, size)])
        self._upper = np.concatenate([self._upper, spread(upper, size)])
        return Affine([(start, Diagonal(np.ones(size)))], np.zeros(size))

    def require(self, name: str, comparison: Comparison, *, penalty: Any = np.inf) -> Rows:
        """Add rows. With a finite `penalty` they may be violated, at that price for each unit."""
        if not isinstance(comparison, Comparison):
            raise InputError(f"The rows {name!r} must compare variables by <=, >= or ==.")
        self._check_own(comparison.expression)
        return _append(self._rows, name, comparison, penalty)

    def minimize(self, objective: Affine | Objective | float) -> None:
        """Set the objective to be minimised."""
        self._objective, self._sense = as_objective(objective), 1

    def maximize(self, objective: Affine | Objective | float) -> None:
        """Set the objective to be maximised."""
        self._objective, self._sense = -as_objective(objective), -1

    def decision(
        self, *, coef: Affine | Array | None = None, intercept: Affine | Dual | float = 0.0,
        task: int = 0,
    ) -> None:  # fmt: skip
        """Score a sample by (its similarities to the basis) @ coef + intercept.

        A model that covers several tasks of a group has a decision for each `task`: 0, 1, ...
        """
        if isinstance(coef, Objective | Dual) or isinstance(intercept, Objective):
            raise InputError(
                "A decision is affine in the variables, and only its intercept may be a multiplier."
            )
        self._check_own(*(part for part in (coef, intercept) if isinstance(part, Affine)))
        self.decisions[task] = (coef, intercept)

    def _check_own(self, *expressions: Affine) -> None:
        for expression in expressions:
            for start, _ in expression.terms:
                if isinstance(start, Start) and start.among is not self._variables:
                    raise InputError("A variable of one Model is used in another. Declare it anew.")

    def decide(self, x: Array, duals: Array, task: int = 0) -> tuple[Array, float]:
        """The coefficients and the intercept of a task, at a solution."""
        if task not in self.decisions:
            raise InputError(
                "The model has no decision rule: call decision(coef=, intercept="
                + (f", task={task})." if self.decisions else ").")
            )
        coef = self.decisions[task][0]
        coef = coef.at(x) if isinstance(coef, Affine) else coef
        intercept = spread(self.intercepts(x, duals, task), 1).item()
        if not (isfinite(intercept) and (not isinstance(coef, np.ndarray) or isfinite(coef.sum()))):
            raise InputError("The decision rule contains NaN or inf. Check the formulation.")
        return coef, intercept

    def intercepts(self, x: Array, duals: Array, task: int = 0) -> Array | float:
        """The value of a decision's intercept. For a batch it has an entry for each task."""
        b = self.decisions[task][1]
        if isinstance(b, Dual):
            return b.sign * duals[b.rows] + b.offset
        return b.at(x) if isinstance(b, Affine) else b

    def rules(self, x: Array, duals: Array) -> list[tuple[Array, float]]:
        """What `decide` gives for each task that the model covers."""
        return [self.decide(x, duals, task) for task in range(len(self.decisions) or 1)]

    def compile(self, *, partial: bool = False) -> Program:
        """The Program. A `partial` model, the outer one of a Saddle, need have no objective.

        The terms `hinge` and `norm1` become soft rows, which come after the declared rows.
        """
        if self._objective is None and not partial:
            raise InputError(
                "The model has no objective: call minimize() or maximize(). If any feasible point "
                "will do, write minimize(0)."
            )
        n, objective = len(self._lower), self._objective or as_objective(0)
        linear, margins = objective.linear, [loss.margin for loss in objective.losses]
        self._check_own(linear, *margins, *[term.z for term in objective.quadratics])
        P, convex, cost, offset = hessian(objective.quadratics, n)
        offset += linear.constant.item()
        for start, M in linear.terms:
            cost[start : start + M.shape[1]] += M.tdot(_ONE)
        named = self._with_losses(objective)
        n_rows = _count(named)
        row_lower, row_upper, penalty = np.empty((3, n_rows))
        blocks = []
        for rows in named.values():
            at, expression = rows.dual.rows, rows.comparison.expression
            lower, upper = rows.comparison.lower, rows.comparison.upper
            row_lower[at] = lower - expression.constant if lower > -np.inf else lower
            row_upper[at] = upper - expression.constant if upper < np.inf else upper
            penalty[at] = rows.penalty
            blocks += [(at.start, int(start), M) for start, M in expression.terms]
        floors = np.concatenate([self._lower, row_lower])
        ceilings = np.concatenate([self._upper, row_upper])
        sound = floors <= ceilings, floors < np.inf, ceilings > -np.inf, np.isfinite(cost)
        if not (np.concatenate([*sound, penalty >= 0]).all() and isfinite(offset)):
            raise InputError(
                "The model has a cost that is not finite, a negative penalty, a NaN, or a lower "
                "bound above its upper bound or at inf. Check the formulation's parameters."
            )
        integer = np.zeros(n, bool)
        for at in self._integers:
            integer[at] = True
        return Program(
            cost, self._lower, self._upper,
            Blocks((n_rows, n), blocks), row_lower, row_upper, penalty,
            P=P, convex=convex, offset=offset, sense=self._sense,
            variables=self._variables, rows={name: rows.dual.rows for name, rows in named.items()},
            integer=integer if self._integers else None,
        )  # fmt: skip

    def _with_losses(self, objective: Objective) -> dict[str, Rows]:
        """The declared rows, then soft rows named "hinge", "hinge 2", ..., "norm1", and so on."""
        named = dict(self._rows)
        for loss in objective.losses:
            if (loss.weight < 0).any():
                raise InputError(
                    f"A {loss.name} term must be minimised, with no negative weight. Otherwise the "
                    "problem is not convex."
                )
            name, number = loss.name, 1
            while name in named:
                name = f"{loss.name} {(number := number + 1)}"
            _append(named, name, Comparison(loss.margin, 0.0, np.inf), loss.weight)
        return named

    def __str__(self) -> str:
        # The report names the installed backends, so it belongs to the layer that knows them.
        from indefopt.train.summary import summary

        return summary(self)


def _count(named: dict[str, Rows]) -> int:
    return next(reversed(named.values())).dual.rows.stop if named else 0


def _append(named: dict[str, Rows], name: str, comparison: Comparison, penalty: Any) -> Rows:
    if name in named:
        raise InputError(f"The model already has rows named {name!r}.")
    start, size = _count(named), comparison.expression.size
    named[name] = Rows(comparison, spread(penalty, size), Dual(slice(start, start + size)))
    return named[name]
