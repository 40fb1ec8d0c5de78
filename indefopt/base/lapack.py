"""LAPACK without the GIL. SciPy's wrappers keep it for most routines, so threads would queue."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from indefopt.base.arrays import Array


def tridiagonal_eigenpairs(A: Array) -> tuple[Array, Array, Array]:
    """For a symmetric float32 A = Q T Q': T's eigenvalues, its eigenvectors, and Q's factors tau.

    A is in Fortran order. Its lower triangle is overwritten with the reflectors of Q.
    """
    assert A.dtype == np.float32 and A.flags.f_contiguous
    n = len(A)
    values, beside, tau = np.zeros((3, n), np.float32)
    Z, work = np.empty((n, n), np.float32, "F"), np.empty(n * (n + 32) + 1, np.float32)
    integers = np.empty(5 * n + 3, np.intc)
    _call("ssytrd", b"L", n, A, n, values, beside, tau, work, 32 * n)
    _call("sstevd", b"V", n, values, beside, Z, n, work, len(work), integers, len(integers))
    return values, Z, tau[:-1]


def _call(name: str, *arguments: bytes | int | Array) -> None:
    """Each argument goes by its address, and the routine's `info` comes last."""
    held = [np.array(a, np.intc) if isinstance(a, int) else a for a in (*arguments, 0)]
    _routine(name, len(held))(*(a if isinstance(a, bytes) else a.ctypes.data for a in held))
    if held[-1]:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed, with info = {held[-1]!s}.")


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
