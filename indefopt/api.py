"""All that a plugin imports, and the hooks that it implements."""

import pluggy

from indefopt.base.arrays import EPS, Array, Index, compiled
from indefopt.base.component import Requirement, count, finite, one_of, positive, switch
from indefopt.base.errors import IndefoptError, InputError, SolverError, unknown
from indefopt.base.resources import require_memory, scipy_blas, thread_map, threads
from indefopt.gram.formulation import Coupling, Formulation, Group
from indefopt.gram.gram import Gram
from indefopt.gram.samples import Samples
from indefopt.gram.similarity import Converted, Dissimilarity, Similarity
from indefopt.gram.spectrum import Spectrum
from indefopt.gram.task import Task, multiples
from indefopt.model.certificate import certify
from indefopt.model.declaration import Model
from indefopt.model.expression import Affine, quadratic
from indefopt.model.matrix import Blocks, Diagonal, Matrix
from indefopt.model.prices import Running
from indefopt.model.program import Program, Refusal, Result, StandardForm, Status
from indefopt.model.saddle import Inner, Interaction, Saddle
from indefopt.model.stored import Dense, LowRank
from indefopt.model.views import BoxQP, HingeLP, as_box_qp, as_hinge_lp
from indefopt.solve.adapting import (
    basis_of,
    cone_form,
    interruptibly,
    point_of,
    public,
    set_highs_options,
    set_options,
)
from indefopt.solve.backend import WITH_POINT, Backend, Settings, kind_of
from indefopt.solve.from_cvxpy import CVXPY, run_cvxpy
from indefopt.solve.from_pyomo import PYOMO, run_pyomo
from indefopt.solve.generation import Vertex, generate

hookspec = pluggy.HookspecMarker("indefopt")
hookimpl = pluggy.HookimplMarker("indefopt")


class Hooks:
    """Each hook returns {name: class}. Any callable that makes the plugin will do for a class."""

    @hookspec
    def indefopt_formulations(self) -> dict[str, type[Formulation]] | None:
        """Methods, for `formulation=` and `--method`."""

    @hookspec
    def indefopt_backends(self) -> dict[str, type[Backend]] | None:
        """Solvers, for `backend=`. In "name:argument" the argument goes to the class."""

    @hookspec
    def indefopt_similarities(self) -> dict[str, type[Similarity]] | None:
        """Similarities and distances, for `similarity=`."""

    @hookspec
    def indefopt_couplings(self) -> dict[str, type[Coupling]] | None:
        """Multiclass schemes, for `coupling=`."""
