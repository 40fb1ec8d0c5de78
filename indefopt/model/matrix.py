"""Lazy matrices: a model refers to one, and a solver reads only the part that it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from indefopt.base.arrays import Array, Index, compiled
from indefopt.base.errors import InputError, Setting
from indefopt.base.resources import require_memory, stop_if_abandoned, thread_map

TILE = 2**16  # Entries computed at a time: half a megabyte stays in the processor's cache.


class Matrix(ABC):
    """A matrix that is read by blocks and products. A subclass needs only `shape` and `take`.

    It takes `+`, `-`, `@`, `*` and `/` by a number, `.T` and `[rows, columns]`, and stays lazy.

    Attributes
    ----------
    shape : (int, int)
        The numbers of rows and of columns.
    """

    shape: tuple[int, int]
    #: Whether `take` gains from being called by several threads at once.
    threaded = True
    #: Whether it is known, without reading it, to equal its transpose.
    symmetric = False
    #: Whether each column lies in one run of memory, so that keeping a copy of it gains nothing.
    by_columns = False
    #: Whether computing an entry takes no longer than fetching it from afar in memory.
    cheap = False
    __array_ufunc__ = None

    @abstractmethod
    def take(self, rows: Index, columns: Index) -> Array:
        """The block at `rows` x `columns`, as a new float64 array."""

    def add_to(
        self, out: Array, top: int, left: int, rows: Index, columns: Index, u: Array, v: Array
    ) -> None:
        """Add diag(u) take(rows, columns) diag(v) to `out`, with its corner at (top, left)."""
        for at in pieces(np.arange(len(rows)), tile_height(len(columns))):
            add_scaled(self.take(rows[at], columns), u[at], v, out, top + at[0], left)

    def weighted(self, weights: Array, rows: Index, columns: Index) -> Array:
        """weights @ take(rows, columns)."""
        return weights @ self.take(rows, columns)

    def dot(self, x: Array) -> Array:
        """M x. Only the columns at which x is not zero are read."""
        return self.T.tdot(x)

    def tdot(self, u: Array) -> Array:
        """M'u. Only the rows at which u is not zero are read."""
        used = np.flatnonzero(u)
        width = 8 * TILE // min(max(len(used), 256), 512)

        def strip(columns: Index) -> Array:
            total = np.zeros(len(columns))
            for rows in pieces(used, 512):
                stop_if_abandoned()
                total += self.weighted(u[rows], rows, columns)
            return total

        return np.concatenate(self.map(strip, pieces(np.arange(self.shape[1]), width)))

    def view(self, rows: Index | None, columns: Index | None) -> "Matrix":
        """The block at `rows` x `columns` (None is all), without reading it."""
        return self if rows is None and columns is None else View(self, rows, columns)

    def scaled(self, left: Array | None, right: Array | None) -> "Matrix":
        """diag(left) M diag(right), where None is the identity."""
        return Scaled(self, left, right)

    @property
    def T(self) -> "Matrix":
        return Transposed(self)

    def dense(self) -> Array:
        """All entries. The array may be shared, so do not write to it."""
        n_rows, n_columns = self.shape
        require_memory(
            8.0 * n_rows * n_columns,
            f"A dense {n_rows:,} x {n_columns:,} matrix",
            "Set ", Setting("landmarks", 1000), ", or use fewer samples.",
        )  # fmt: skip
        return self._filled()

    def _filled(self) -> Array:
        out, columns = np.empty(self.shape), np.arange(self.shape[1])

        def fill(rows: Index) -> None:
            out[rows[0] : rows[-1] + 1] = self.take(rows, columns)

        self.map(fill, self.strips())
        return out

    def strips(self) -> list[Index]:
        """The rows, in runs that are small enough to take whole."""
        return pieces(np.arange(self.shape[0]), tile_height(self.shape[1]))

    def map(self, function: Callable[[Index], Any], parts: list[Index]) -> list[Any]:
        """`function` of each part: in threads, if there are enough parts to repay their start."""
        parallel = self.threaded and len(parts) > 3
        return thread_map(function, parts) if parallel else [function(part) for part in parts]

    def sparse(self) -> Any:
        """All entries, as a CSR array."""
        entries = self.dense()
        kept = entries != 0
        columns = np.broadcast_to(np.arange(self.shape[1], dtype=np.int32), self.shape)[kept]
        starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        starts = starts.astype(np.int32 if len(columns) < 2**31 else np.int64)
        return sparse.csr_array((entries[kept], columns, starts), shape=self.shape)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return self.dot(other) if other.ndim == 1 else self.dense() @ other
        return Product(self, other) if isinstance(other, Matrix) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        if not isinstance(other, np.ndarray):
            return NotImplemented
        return self.tdot(other) if other.ndim == 1 else other @ self.dense()

    def __mul__(self, factor: Any) -> "Matrix":
        if not isinstance(factor, Real):
            raise InputError(
                "A Matrix can be multiplied by a number. Write M @ x for a product, and "
                "M.scaled(left, right) to multiply its rows and columns by vectors."
            )
        return self.scaled(np.full(self.shape[0], float(factor)), None)

    def __pow__(self, power: Any) -> NoReturn:
        raise InputError("A Matrix has no powers. Write M @ M, or M.dense() ** 2 for its entries.")

    def __add__(self, other: Any) -> "Matrix":
        from indefopt.model.stored import as_matrix
        from indefopt.model.sums import Blocks

        if np.shape(other) != self.shape:
            raise InputError(
                f"Cannot add shape {np.shape(other)} to a {self.shape} Matrix. To add to its "
                "diagonal, write M + Diagonal(values)."
            )
        return Blocks(self.shape, [(0, 0, self), (0, 0, as_matrix(other))])

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> "Matrix":
        return self * -1.0

    def __sub__(self, other: Any) -> "Matrix":
        return self + -other

    def __rsub__(self, other: Any) -> "Matrix":
        return -self + other

    def __truediv__(self, divisor: float) -> "Matrix":
        return self * (1 / divisor)

    def __getitem__(self, key: Any) -> "Matrix":
        """`M[rows]` or `M[rows, columns]`: a lazy block, by slices, positions or masks."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return self.view(positions(rows, self.shape[0]), positions(columns, self.shape[1]))


def positions(key: Any, size: int) -> Index | None:
    """The positions that a number, slice, list or mask picks, or None if it is the slice `:`."""
    if isinstance(key, slice) and key == slice(None):
        return None
    try:
        return np.arange(size)[key].reshape(-1)
    except (IndexError, TypeError) as error:
        raise InputError(f"Cannot index {size} values in that way: {error}.") from None


def tile_height(width: int) -> int:
    """How many rows to read at a time. Samples are copied to compute them, so not too many."""
    return min(max(TILE // max(width, 1), 32), 2048)


def pieces(indices: Index, size: int) -> list[Index]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def subset(indices: Index, chosen: Index | None) -> Index:
    return indices if chosen is None else indices[chosen]


class View(Matrix):
    """Some rows and columns of another matrix."""

    def __init__(self, whole: Matrix, rows: Index | None, columns: Index | None) -> None:
        self.whole = whole
        self.rows = subset(np.arange(whole.shape[0]), rows)
        self.columns = subset(np.arange(whole.shape[1]), columns)
        self.shape, self.threaded = (len(self.rows), len(self.columns)), whole.threaded

    def take(self, rows: Index, columns: Index) -> Array:
        return self.whole.take(self.rows[rows], self.columns[columns])

    def dot(self, x: Array) -> Array:
        return self.whole.dot(np.bincount(self.columns, x, self.whole.shape[1]))[self.rows]

    def tdot(self, u: Array) -> Array:
        return self.whole.tdot(np.bincount(self.rows, u, self.whole.shape[0]))[self.columns]

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        return View(self.whole, subset(self.rows, rows), subset(self.columns, columns))


class Transposed(Matrix):
    def __init__(self, original: Matrix) -> None:
        self.original = original
        self.shape, self.threaded = original.shape[::-1], original.threaded

    def take(self, rows: Index, columns: Index) -> Array:
        return self.original.take(columns, rows).T

    def dot(self, x: Array) -> Array:
        return self.original.tdot(x)

    def tdot(self, u: Array) -> Array:
        # Matrix.dot is written in terms of this method, so it must not be called back.
        inherits_dot = type(self.original).dot is Matrix.dot
        return super().tdot(u) if inherits_dot else self.original.dot(u)

    def sparse(self) -> Any:
        return self.original.sparse().T.tocsr()

    @property
    def T(self) -> Matrix:
        return self.original


class Scaled(Matrix):
    """diag(left) M diag(right), as `Matrix.scaled` gives it. It is never formed.

    Parameters
    ----------
    base : Matrix
        M.
    left, right : ndarray or None
        The factors of its rows and of its columns. None is all ones.
    """

    def __init__(self, base: Matrix, left: Array | None, right: Array | None) -> None:
        self.base, self.left, self.right = base, left, right
        self.shape, self.threaded, self.by_columns = base.shape, base.threaded, base.by_columns

    def take(self, rows: Index, columns: Index) -> Array:
        block = self.base.take(rows, columns)
        if self.left is not None:
            block *= self.left[rows, None]
        if self.right is not None:
            block *= self.right[columns]
        return block

    def add_to(
        self, out: Array, top: int, left: int, rows: Index, columns: Index, u: Array, v: Array
    ) -> None:
        u = u if self.left is None else u * self.left[rows]
        v = v if self.right is None else v * self.right[columns]
        self.base.add_to(out, top, left, rows, columns, u, v)

    def dot(self, x: Array) -> Array:
        return times(self.left, self.base.dot(times(self.right, x)))

    def tdot(self, u: Array) -> Array:
        return times(self.right, self.base.tdot(times(self.left, u)))

    def scaled(self, left: Array | None, right: Array | None) -> Matrix:
        return Scaled(self.base, times(left, self.left), times(right, self.right))

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        left = None if self.left is None else subset(self.left, rows)
        right = None if self.right is None else subset(self.right, columns)
        return Scaled(self.base.view(rows, columns), left, right)


def times(a: Any, b: Any) -> Any:
    """a * b, where None is one."""
    return b if a is None else a if b is None else a * b


class Product(Matrix):
    def __init__(self, left: Matrix, right: Matrix) -> None:
        self.left, self.right = left, right
        self.shape = (left.shape[0], right.shape[1])
        self.threaded = left.threaded and right.threaded

    def take(self, rows: Index, columns: Index) -> Array:
        inner = np.arange(self.left.shape[1])
        return self.left.take(rows, inner) @ self.right.take(inner, columns)

    def dot(self, x: Array) -> Array:
        return self.left.dot(self.right.dot(x))

    def tdot(self, u: Array) -> Array:
        return self.right.tdot(self.left.tdot(u))


@compiled
def add_scaled(block: Array, u: Array, v: Array, out: Array, top: int, left: int) -> None:
    for i in range(len(u)):
        line, weight = out[top + i, left:], u[i]
        for j in range(len(v)):
            line[j] += weight * v[j] * block[i, j]
