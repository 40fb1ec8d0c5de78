"""HiGHS, through highspy."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from indefopt.api import (
    Backend,
    InputError,
    Program,
    Requirement,
    Result,
    Settings,
    SolverError,
    StandardForm,
    Status,
)

STATUSES: dict[str, Status] = {
    "kOptimal": "optimal",
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "kTimeLimit": "time_limit",
}


@dataclass
class Highs(Backend):
    """HiGHS: simplex for LPs, active set for convex QPs."""

    requires = Requirement("highspy")
    solves = ("lp", "qp")
    rank: ClassVar = {"lp": 10, "qp": 20}
    warm = True

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        highspy = self.requires.load()
        form, solver = program.standard_form(), highspy.Highs()
        options = {
            "output_flag": settings.verbose,
            "presolve": "off",
            "small_matrix_value": 1e-12,
            "primal_feasibility_tolerance": 1e-9,
            "dual_feasibility_tolerance": 1e-9,
            "qp_regularization_value": 1e-10,
            "time_limit": settings.seconds_left(),
        }
        for name, value in (options | settings.options).items():
            if solver.setOptionValue(name, value) == highspy.HighsStatus.kError:
                raise InputError(f"HiGHS rejects the option {name} = {value!r}.")
        A, n = form.A, len(form.cost)
        loaded = [
            solver.passModel(
                n, A.shape[0], A.nnz, 1, 1, form.offset, form.cost, form.lower, form.upper,
                form.row_lower, form.row_upper, A.indptr, A.indices, A.data, np.zeros(n, np.int32),
            )
        ]  # fmt: skip
        if (P := form.P) is not None:
            loaded.append(solver.passHessian(n, P.nnz, 2, P.indptr, P.indices, P.data))
        if highspy.HighsStatus.kError in loaded:
            raise SolverError("rejected the model")
        if start is not None and P is None:
            solver.setBasis(_basis(highspy, form, start))
        solver.run()
        found, name = solver.getSolution(), solver.getModelStatus().name
        status = STATUSES.get(name, "failed")
        if status not in ("optimal", "time_limit") or not found.value_valid:
            return Result(status, message=name)
        return Result(status, np.array(found.col_value), np.array(found.row_dual))


def _basis(highspy: Any, form: StandardForm, start: Result) -> Any:
    """The basis that a vertex suggests. HiGHS completes or trims it."""
    kinds = highspy.HighsBasisStatus
    names = np.array([kinds.kLower, kinds.kBasic, kinds.kUpper], dtype=object)
    assert start.x is not None and start.duals is not None
    basis = highspy.HighsBasis()
    basis.col_status = names[(start.x > form.lower).astype(int) + (start.x >= form.upper)].tolist()
    basis.row_status = names[1 - np.sign(start.duals).astype(int)].tolist()
    basis.alien = True
    return basis
