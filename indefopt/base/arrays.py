"""Array types, and the one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = NDArray[np.intp]
Function = TypeVar("Function", bound=Callable[..., Any])

EPS = float(np.finfo(np.float64).eps)


def compiled(function: Function) -> Function:
    """Compile with Numba: cached on disk, free of the GIL, and with sums that may vectorise.

    NaN and inf keep their meaning, which Numba's full `fastmath` would not allow.
    """
    flags = {"reassoc", "contract", "nsz"}
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=flags)
    return cast(Function, jit(function))
