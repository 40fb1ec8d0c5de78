"""All that a plugin imports, and the hooks that it implements."""

import pluggy

from indefopt.base.arrays import EPS, Array, Index, compiled
from indefopt.base.component import Requirement, count, finite, one_of, positive, switch
from indefopt.base.errors import (
    IndefoptError,
    InputError,
    Setting,
    SolverError,
    Unsupported,
    unknown,
)
from indefopt.base.progress import stage
from indefopt.base.resources import (
    require_memory,
    scipy_blas,
    stop_if_abandoned,
    thread_map,
    threads,
)
from indefopt.contracts.coupling import AllPairs, Coupling, Group
from indefopt.contracts.formulation import Extras, Formulation
from indefopt.contracts.reader import DataFile, Dataset, Reader, ReadRequest
from indefopt.contracts.samples import Samples
from indefopt.contracts.similarity import Converted, Dissimilarity, Mix, Similarity
from indefopt.contracts.task import Task, multiples, resolve
from indefopt.gram.audit import asymmetry, looks_like_distance
from indefopt.gram.gram import Gram
from indefopt.gram.outliers import inliers
from indefopt.gram.ridge import RidgePath
from indefopt.gram.spectrum import Spectrum
from indefopt.model.blocks import BlockDiagonal, BoxQPs, FreeQPs, HingeLPs
from indefopt.model.certificate import certify
from indefopt.model.declaration import Model
from indefopt.model.expression import Affine
from indefopt.model.hinge_view import HingeLP, as_hinge_lp
from indefopt.model.matrix import Matrix, Scaled
from indefopt.model.objective import Objective, hinge, norm1, quadratic, sum_squares
from indefopt.model.prices import Running
from indefopt.model.program import Program, Refusal, Result, StandardForm, Status
from indefopt.model.rowmap import RowMap
from indefopt.model.saddle import Inner, Interaction, Saddle
from indefopt.model.stored import Dense, Diagonal, LowRank
from indefopt.model.successive import Successive
from indefopt.model.sums import Blocks
from indefopt.model.views import BoxQP, as_box_qp
from indefopt.solve.adapter_tools import (
    basis_of,
    cone_form,
    dense_form,
    interruptibly,
    point_of,
    set_options,
)
from indefopt.solve.backend import WITH_POINT, Backend, LibrarySolver, Settings, kind_of
from indefopt.solve.effort import clocked, report_work
from indefopt.solve.hinge.generation import Vertex, generate
from indefopt.solve.hinge.signed import with_signed_columns
from indefopt.solve.solution import Solution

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

    @hookspec
    def indefopt_readers(self) -> dict[str, type[Reader]] | None:
        """File formats, for `format=` and `--format`."""
