"""QPs with no bounds and only equalities, whose optimality conditions are one linear system."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from indefopt.api import (
    Array,
    Diagonal,
    FreeQPs,
    Matrix,
    Program,
    Result,
    Scaled,
    Setting,
    require_memory,
    scipy_blas,
)

MOST_ROWS = 64
SINGLE_FROM = 800  # From this order on, a factor in single precision repays its refinement.

#: Solves P x = b for x.
Inverse: TypeAlias = Callable[[Array], Array]


@dataclass
class _Factors:
    """The inverses of one matrix, by whether they are in single precision. None if it failed."""

    inverses: dict[bool, Inverse | None] = field(default_factory=dict)
    lock: Lock = field(default_factory=Lock)


#: The tasks of a group may share one matrix, and then share its factors for as long as it lives.
_factors: WeakKeyDictionary[Matrix, _Factors] = WeakKeyDictionary()


def takes(p: Program) -> bool:
    """Whether the Program has no bounds, and no rows but a few hard equalities."""
    unbounded = np.isinf(p.lower).all() and np.isinf(p.upper).all()
    equalities = np.isinf(p.penalty).all() and (p.row_lower == p.row_upper).all()
    return bool(unbounded and equalities and p.n_rows <= MOST_ROWS)


def solve(p: Program) -> Result:
    """Solve Px + cost = A'u with Ax = b. If P is indefinite, that gives a stationary point."""
    assert p.P is not None
    A, n = p.A.dense(), p.n_variables
    with scipy_blas(n):
        for single in (True, False) if p.convex and n >= SINGLE_FROM else (False,):
            inverse = _shared_inverse(p.P, p.convex, single)
            if inverse and (result := _refined(p, A, inverse, single)):
                return result
    system = np.block([[p.P.dense(), A.T], [A, np.zeros((len(A),) * 2)]])
    both = np.linalg.lstsq(system, np.append(-p.cost, p.row_lower))[0]
    return Result("optimal", both[:n], -both[n:])


def solve_each(qps: FreeQPs) -> Result:
    """Solve Px + q = 0 for all blocks of a size at once. If one is singular, those stay at zero."""
    x = np.zeros(len(qps.q))
    for at, P in qps.P.stacks():
        with suppress(np.linalg.LinAlgError):
            x[at] = np.linalg.solve(P, -qps.q[at][..., None])[..., 0]
    return Result("optimal", x)


def _refined(p: Program, A: Array, inverse: Inverse, single: bool) -> Result | None:
    """Solve for the residual until the steps show that x has ten digits, or None if they stall."""
    assert p.P is not None
    moves = np.reshape([inverse(row) for row in A], A.shape)  # How each dual moves x.
    x, u, last = np.zeros(p.n_variables), np.zeros(len(A)), np.inf
    while True:
        step = inverse(u @ A - p.cost - p.P.tdot(x))
        shift = np.linalg.lstsq(A @ moves.T, p.row_lower - A @ (x + step))[0] if len(A) else u
        step += shift @ moves
        x, u, size = x + step, u + shift, np.abs(step).max()
        if not size <= last / 30:
            return None
        error = size**2 / last if last < np.inf else size
        if not single or error <= 1e-10 * np.abs(x).max():
            return Result("optimal", x, u)
        last = size


def _shared_inverse(P: Matrix, convex: bool, single: bool) -> Inverse | None:
    if isinstance(P, Scaled) and P.left is not None and P.right is not None:
        left, right = P.left, P.right
        if (left * right > 0).all() and not np.ptp(left / right):
            inverse = _shared_inverse(P.base, convex, single)
            return inverse and (lambda b: inverse(b / left) / right)
    if isinstance(P, Diagonal):
        return (lambda b: b / P.values) if P.values.all() else None
    factors = _factors.setdefault(P, _Factors())
    with factors.lock:
        if single not in factors.inverses:
            n = P.shape[0]
            what = f"A linear system of order {n:,}"
            require_memory(8.0 * n * n, what, "Set ", Setting("landmarks", 1000), ".")
            factors.inverses[single] = _cholesky(P, single) if convex else _lu(P)
        return factors.inverses[single]


def _copy(P: Matrix) -> Array:
    """The entries of the symmetric P in a new array, in the order that LAPACK works in."""
    entries = P.dense()
    entries = entries.T if entries.flags.c_contiguous else entries
    # Matrix.dense makes a new array, but a subclass may lend one that it keeps.
    return np.array(entries, order="F", copy=None if type(P).dense is Matrix.dense else True)


def _single_triangle(P: Matrix) -> Array | None:
    """The lower triangle in single precision, or None if the entries are out of its range."""
    every = np.arange(P.shape[0])
    if not 1e-9 < (size := np.abs(P.take(every[:32], every[:32])).max()) < 1e20:
        return None
    work = np.zeros(P.shape, np.float32)
    for rows in P.strips():
        block, at = P.take(rows, every[rows[0] :]), slice(rows[0], rows[-1] + 1)
        # Without this offset, the products of tiny entries would be subnormal, and slow.
        np.add(block, 1e-10 * size, out=work[at, at.start :], casting="unsafe")
    return work.T


def _cholesky(P: Matrix, single: bool) -> Inverse | None:
    with np.errstate(over="ignore"):
        if (work := _single_triangle(P) if single else _copy(P)) is None:
            return None
    potrf, trsv = linalg.get_lapack_funcs("potrf", [work]), linalg.get_blas_funcs("trsv", [work])
    L, failed = potrf(work, lower=1, clean=0, overwrite_a=1)

    def inverse(b: Array) -> Array:
        unit = np.abs(b).max() or 1.0
        return unit * trsv(L, trsv(L, b / unit, lower=1), lower=1, trans=1).astype(np.float64)

    return None if failed else inverse


def _lu(P: Matrix) -> Inverse | None:
    factor, swaps, failed = lapack.dgetrf(_copy(P), overwrite_a=1)
    # SciPy changes `swaps` during a solve, so each thread needs its own.
    return None if failed else lambda b: lapack.dgetrs(factor, swaps.copy(), b)[0]
