"""The 1-norm LP as one would give it to each solver by hand, in its fastest form.

That is the dual, with presolve off, by the dual simplex: it was 3 to 10 times as fast as the
primal simplex. Which scaling and pricing are best depends on the problem, so `fastest` tries
each of SETTINGS. Each function returns the optimum, or None at the time limit.
"""

from functools import partial

import numpy as np
from scipy import sparse

from indefopt.api import Array
from indefopt.studies.timing import Timed, measure

#: No scaling, Devex pricing, and both. HiGHS's own scaling was slower on every problem.
SETTINGS = {
    "gurobi": [{"ScaleFlag": 0, "SimplexPricing": 2}, {"ScaleFlag": 0}, {}],
    "highs": [
        {"simplex_scale_strategy": 0},
        {"simplex_scale_strategy": 0, "simplex_dual_edge_weight_strategy": 1},
    ],
}


def fastest(solver: str, S: Array, labels: Array, C: float, seconds: float) -> Timed[float | None]:
    """The quickest run over the solver's settings. Each is stopped once it cannot win."""
    runs = []
    for settings in SETTINGS[solver]:
        runs.append(measure(partial(globals()[solver], S, labels, C, seconds, **settings)))
        seconds = min(seconds, runs[-1].seconds)
    return min(runs, key=lambda run: (run.value is None, run.seconds))


def _dual(S: Array, labels: Array) -> tuple[Array, Array, Array]:
    y = 2.0 * labels - 1
    ones = np.ones(len(y))
    return np.vstack([y[:, None] * S.T * y, y]), np.append(-np.inf * ones, 0), np.append(ones, 0)


def gurobi(S: Array, labels: Array, C: float, seconds: float, **settings: int) -> float | None:
    import gurobipy

    A, _, upper = _dual(S, labels)
    params = {"OutputFlag": 0, "Threads": 1, "Method": 1, "Presolve": 0, "TimeLimit": seconds}
    with gurobipy.Env(params=params | settings) as env, gurobipy.Model(env=env) as model:
        model.addMConstr(A, model.addMVar(len(S), ub=C, obj=-1), ["<"] * len(S) + ["="], upper)
        model.optimize()
        return -model.ObjVal if model.Status == gurobipy.GRB.OPTIMAL else None


def highs(S: Array, labels: Array, C: float, seconds: float, **settings: int) -> float | None:
    import highspy

    (A, lower, upper), m = _dual(S, labels), len(S)
    A, solver = sparse.csc_array(A), highspy.Highs()
    for option in (
        {"output_flag": False, "presolve": "off", "time_limit": float(seconds)} | settings
    ).items():
        solver.setOptionValue(*option)
    solver.passModel(
        m, m + 1, A.nnz, 1, 1, 0, -np.ones(m), np.zeros(m), np.full(m, float(C)),
        lower, upper, A.indptr, A.indices, A.data, np.zeros(m, np.int32),
    )  # fmt: skip
    solver.run()
    return -solver.getObjectiveValue() if solver.getModelStatus().name == "kOptimal" else None
