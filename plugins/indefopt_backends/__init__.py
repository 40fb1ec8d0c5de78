"""The built-in backends. Each imports its library on first use."""

from indefopt.api import Backend, hookimpl
from indefopt_backends.clarabel import Clarabel
from indefopt_backends.cvxpy import Cvxpy
from indefopt_backends.gurobi import Gurobi
from indefopt_backends.highs import Highs
from indefopt_backends.libsvm import Libsvm
from indefopt_backends.native import Native
from indefopt_backends.ortools import Glop, Pdlp
from indefopt_backends.pyomo import Pyomo
from indefopt_backends.scs import Scs


@hookimpl
def indefopt_backends() -> dict[str, type[Backend]]:
    return {
        "native": Native,
        "highs": Highs,
        "glop": Glop,
        "pdlp": Pdlp,
        "scs": Scs,
        "clarabel": Clarabel,
        "gurobi": Gurobi,
        "libsvm": Libsvm,
        "cvxpy": Cvxpy,
        "pyomo": Pyomo,
    }
