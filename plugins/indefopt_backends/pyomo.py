"""A bridge to every solver that Pyomo knows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from indefopt.api import PYOMO, Backend, Program, Result, Settings, run_pyomo


@dataclass
class Pyomo(Backend):
    """Any solver of Pyomo, as in "pyomo:glpk"."""

    solver: str = "highs"

    requires = PYOMO
    solves = ("lp", "qp")
    tolerance = 1e-4
    exact_zeros = False

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        pyo, form = PYOMO.load(), program.standard_form()
        from pyomo.core.expr import LinearExpression

        model, bounds = pyo.ConcreteModel(), list(zip(form.lower.tolist(), form.upper.tolist()))
        model.x = pyo.Var(range(len(bounds)), bounds=lambda _, j: bounds[j])
        x, A = list(model.x.values()), form.A.tocsr()

        def line(M: Any, i: int) -> Any:
            at = slice(M.indptr[i], M.indptr[i + 1])
            used = [x[j] for j in M.indices[at]] or x[:1]
            return LinearExpression(linear_coefs=M.data[at].tolist() or [0.0], linear_vars=used)

        def row(_: Any, i: int) -> Any:
            lower, upper = form.row_lower[i].item(), form.row_upper[i].item()
            return line(A, i) == lower if lower == upper else (lower, line(A, i), upper)

        objective = LinearExpression(linear_coefs=form.cost.tolist(), linear_vars=x)
        if form.P is not None:
            half = form.P / 2
            objective += pyo.quicksum(x[j] * line(half, j) for j in range(program.n_variables))
        model.objective = pyo.Objective(expr=objective)
        model.rows = pyo.Constraint(range(A.shape[0]), rule=row)
        model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        status, found = run_pyomo(model, self.solver, settings)
        if not found:
            return Result(status)
        duals = [model.dual.get(row, 0.0) for row in model.rows.values()]
        return Result(status, np.array([v.value or 0.0 for v in x]), np.array(duals))
