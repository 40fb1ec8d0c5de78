"""Array types, and the one way in which loops are compiled."""

import gc
from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

from indefopt.base.machine_code import MachineCodeCache
from indefopt.base.pipeline import Pipeline
from indefopt.base.progress import stage
from indefopt.base.startup import starting_up

#: A NumPy array of any type and shape.
Array: TypeAlias = NDArray[Any]
#: A NumPy array of positions.
Index: TypeAlias = NDArray[np.intp]
Function = TypeVar("Function", bound=Callable[..., Any])

#: The spacing of doubles at 1, about 2.2e-16.
EPS = float(np.finfo(np.float64).eps)


def _dispatcher(function: Callable[..., Any], **options: bool) -> Any:
    return numba.njit(  # type: ignore[call-overload]
        nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"},
        no_cfunc_wrapper=True, pipeline_class=Pipeline, **options,
    )(function)  # fmt: skip


class _Compiled(CPUDispatcher):
    """A function as Python calls it."""

    @cached_property
    def _callee(self) -> Any:
        f = self.py_func  # Numba would take a recursive call of the same object for a cycle.
        copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        return _dispatcher(copy, no_cpython_wrapper=True, _nrt=self.targetoptions["_nrt"])

    @property
    def _numba_type_(self) -> Any:
        """Compiled code calls a twin, which is spared the time to compile a wrapper for Python."""
        return self._callee._numba_type_

    def _compile_for_args(self, *args: Any, **kwargs: Any) -> Any:
        with stage("Compiling for this machine, once", 0):
            return starting_up(self._compile_and_tidy, *args, **kwargs)

    def _compile_and_tidy(self, *args: Any, **kwargs: Any) -> Any:
        made = super()._compile_for_args(*args, **kwargs)  # type: ignore[misc]
        gc.collect(0)  # Only the new objects are searched. At exit, all would be, several times.
        return made

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Raises Ctrl-C as itself. Numba wraps it in a SystemError if it returns several arrays."""
        try:
            return CPUDispatcher.__call__(self, *args, **kwargs)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


def compiled(function: Function, inner: bool = False) -> Function:
    """Compile a function with Numba, on its first call, and keep the machine code on disk.

    The code runs without the GIL. Sums may be reordered so that they vectorise, but NaN and inf
    keep their meaning, which Numba's full `fastmath` would not allow. Division by zero gives inf
    or NaN, as in NumPy.

    The function is compiled again when it changes, or a function or constant that it uses does,
    in whatever file. The code is kept in the first of these that can be written, and not by other
    users: `NUMBA_CACHE_DIR` or else `__pycache__`, the user's cache folder, a temporary folder.

    Parameters
    ----------
    function : callable
        A function of arrays and numbers, in the subset of Python that `numba.njit` takes.
    inner : bool, default=False
        Whether it makes no array, returns none, and assigns none to a slice. It then compiles
        sooner. Its loops and its caller's are not unrolled, which suits short or streaming ones.

    Returns
    -------
    callable
        The compiled function. Other compiled functions may call it.
    """
    dispatcher = _dispatcher(function, _nrt=not inner)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
        dispatcher.__class__, dispatcher._cache = _Compiled, MachineCodeCache(dispatcher)
    return cast(Function, dispatcher)
