"""Solve whatever a formulation declared, and report on it."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from indefopt.base.arrays import Array
from indefopt.base.errors import InputError
from indefopt.model.certificate import Certificate
from indefopt.model.declaration import Model
from indefopt.model.program import Program, Status
from indefopt.model.saddle import Saddle
from indefopt.solve.choice import Chooser
from indefopt.solve.saddle import solve_saddle


@dataclass
class Solution:
    """The record of one solve."""

    status: Status
    #: The objective, with all the terms that the method's paper writes.
    objective: float
    #: The relative duality gap, as recomputed by the core.
    gap: float
    backend: str
    #: The time to solve and check, and before that the time to declare and compile.
    seconds: float
    build_seconds: float = 0.0
    #: The number of Newton steps, for a max-min method.
    steps: int | None = None
    #: Why each backend that was tried earlier was passed over.
    rejected: tuple[str, ...] = ()
    #: The numbers that the method's parameters stood for, "auto" ones included.
    parameters: dict[str, float] = field(default_factory=dict)
    #: The variables and the rows' multipliers, by their declared names. Model files omit them.
    values: dict[str, Array] = field(default_factory=dict, repr=False, compare=False)
    duals: dict[str, Array] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class Rule:
    """One binary decision: similarities to the task's basis @ coef + intercept."""

    coef: Array
    intercept: float


def solve_declared(
    declared: Any, chooser: Chooser, key: int = 0, decide: bool = True
) -> tuple[Solution, list[Rule]]:
    """The solution, and a rule for each task that the declaration covers."""
    if isinstance(declared, Saddle):
        return _solve_saddle(declared, chooser, key)
    if not isinstance(declared, Model):
        raise InputError(f"declare() must return a Model or a Saddle, not {type(declared)}.")
    began = perf_counter()
    program = declared.compile()
    built = perf_counter()
    answer = chooser.solve(program, key)
    check = answer.certificate
    solution = Solution(
        answer.status, check.objective, check.gap, answer.backend,
        perf_counter() - built, built - began, rejected=answer.rejected,
    )  # fmt: skip
    _name_values(solution, program, check)
    return solution, [Rule(*declared.decide(check.x, check.duals))] if decide else []


def _solve_saddle(saddle: Saddle, chooser: Chooser, key: int) -> tuple[Solution, list[Rule]]:
    began = perf_counter()
    answer = solve_saddle(saddle, chooser, key)
    solution = Solution(
        answer.status, answer.objective, float(answer.gap), answer.backend,
        perf_counter() - began, steps=answer.steps, rejected=answer.rejected,
    )  # fmt: skip
    rules = []
    for block, (model, check) in enumerate(zip(saddle.outer, answer.certificates)):
        _name_values(solution, model.compile(), check, f"[{block}]" * (len(saddle.outer) > 1))
        rules.append(Rule(answer.inner.coef(block), model.decide(check.x, check.duals)[1]))
    solution.values |= answer.inner.learned()
    return solution, rules


def _name_values(solution: Solution, program: Program, check: Certificate, tag: str = "") -> None:
    solution.values |= {name + tag: check.x[at] for name, at in program.variables.items()}
    solution.duals |= {name + tag: check.duals[at] for name, at in program.rows.items()}
