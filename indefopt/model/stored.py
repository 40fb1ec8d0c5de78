"""Matrices whose entries, or whose factors, are in memory."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from indefopt.base.arrays import Array, Index, compiled
from indefopt.model.matrix import Matrix, subset, times

_NOTHING = np.frombuffer(b"")


def as_matrix(value: Any) -> Matrix:
    if isinstance(value, Matrix):
        return value
    return Sparse(value) if sparse.issparse(value) else Dense(np.asarray(value))


class Dense(Matrix):
    """A float32 or float64 array, or rows and columns of one, read where it lies.

    Its *lines*, rows or columns, start `stride` apart in `flat`. That covers either memory order,
    slices, memory maps and sub-matrices without a copy.

    Parameters
    ----------
    array : ndarray of shape (n_rows, n_columns)
        The entries. Other types are converted to float64.
    symmetric : bool, default=False
        Whether it equals its transpose exactly.
    """

    def __init__(self, array: Array, symmetric: bool = False) -> None:
        """If the array is exactly `symmetric`, columns are read as rows where that is faster."""
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
        size, (short, long) = array.itemsize, sorted(array.strides)
        if not array.flags.forc and (short != size or long % size):
            array = np.ascontiguousarray(array)
        self.shape = n_rows, n_columns = array.shape
        self.array: Array | None = array  # None once rows or columns have been picked.
        if array.flags.forc:
            self.by_rows = array.flags.c_contiguous
            self.stride = n_columns if self.by_rows else n_rows
            self.flat = np.asarray(array).ravel("K")
        else:
            self.by_rows, self.stride = array.strides[1] == size, long // size
            length = np.dot(np.subtract(array.shape, 1), array.strides) // size + 1
            self.flat = as_strided(array, (length,), (size,))
        self.flat.flags.writeable = False  # One compiled signature serves read-only input too.
        self.by_columns = symmetric or not self.by_rows
        self.by_rows, self.symmetric = symmetric or self.by_rows, symmetric
        self.rows, self.columns = np.arange(n_rows), np.arange(n_columns)

    def take(self, rows: Index, columns: Index) -> Array:
        rows, columns = self.rows[rows], self.columns[columns]
        if self._read_rows(rows, columns):
            return _gather(self.flat, rows * self.stride, columns)
        return _gather(self.flat, columns * self.stride, rows).T

    def add_to(
        self, out: Array, top: int, left: int, rows: Index, columns: Index, u: Array, v: Array
    ) -> None:
        rows, columns = self.rows[rows], self.columns[columns]
        if self._read_rows(rows, columns):
            _add_gathered(self.flat, rows * self.stride, columns, u, v, out, top, left)
        else:
            _add_gathered(self.flat, rows, columns * self.stride, u, v, out, top, left)

    def lines(self, chosen: Index | None = None) -> tuple[Array, Array, Index, Index]:
        """A square block of a symmetric matrix, for compiled code: (flat, whole, starts, places).

        Entry (i, j) is `flat[starts[i] + places[j]]`. If the block is all of a float64 array then
        `whole` is `flat` again, and its lines can be used as they lie. Otherwise it is empty.
        """
        starts, places = subset(self.rows, chosen) * self.stride, subset(self.columns, chosen)
        is_whole = self.array is not None and len(places) == self.shape[1]
        whole = self.flat if is_whole and self.flat.dtype == np.float64 else _NOTHING
        return self.flat, whole, starts, places

    def _read_rows(self, rows: Index, columns: Index) -> bool:
        return self.by_rows and not (self.by_columns and len(columns) < len(rows))

    def dot(self, x: Array) -> Array:
        if self.array is not None and len(x) == 1:  # Such as the column of an intercept.
            return np.multiply(self.array[:, 0], x[0], dtype=np.float64)
        if self.by_columns:
            return self._sum_of_lines(self.columns, self.rows, x)
        return _along_lines(self.flat, self.rows * self.stride, self.columns, x)

    def tdot(self, u: Array) -> Array:
        if self.array is not None and len(u) == 1:  # Such as the cost of a Model.
            return np.multiply(self.array[0], u[0], dtype=np.float64)
        if self.array is not None and self.shape[1] == 1:
            return u @ self.array
        if self.by_rows:
            return self._sum_of_lines(self.rows, self.columns, u)
        return _along_lines(self.flat, self.columns * self.stride, self.rows, u)

    def _sum_of_lines(self, lines: Index, places: Index, weights: Array) -> Array:
        used = (weights != 0).nonzero()[0]
        if not (len(used) and len(places)):
            return np.zeros(len(places))
        starts, whole = lines[used] * self.stride, self.array is not None
        first = 0 if whole else places.min()
        span = len(places) if whole else places.max() + 1 - first
        if span > 6 * len(places):
            _add_places(self.flat, starts, places, weights[used], out := np.zeros(len(places)))
            return out
        _add_runs(self.flat, starts + first, weights[used], total := np.zeros(span))
        return total if whole else total[places - first]

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        if rows is None and columns is None:
            return self
        part = copy(self)
        part.rows, part.columns = subset(self.rows, rows), subset(self.columns, columns)
        part.shape, part.array = (len(part.rows), len(part.columns)), None
        part.symmetric &= rows is columns
        return part

    def dense(self) -> Array:
        if self.array is not None and self.array.dtype == np.float64:
            return np.asarray(self.array)
        return super().dense()


def _gather(flat: Array, lines: Index, places: Index) -> Array:
    _copy_lines(flat, lines, places, out := np.empty((len(lines), len(places))))
    return out


@partial(compiled, inner=True)
def _copy_lines(flat: Array, lines: Index, places: Index, out: Array) -> None:
    for i in range(len(lines)):
        for j in range(len(places)):
            out[i, j] = flat[np.uint64(lines[i] + places[j])]


@compiled
def _add_gathered(
    flat: Array, down: Index, across: Index, u: Array, v: Array, out: Array, top: int, left: int
) -> None:
    """Columns that lie far apart in memory are read eight at a time, as streams."""
    n = len(across)
    width = 8 if n > 1 and abs(across[-1] - across[0]) > abs(down[-1] - down[0]) else n
    for first in range(0, n, width):
        places, factors = across[first : first + width], v[first : first + width]
        for i in range(len(down)):
            start, weight, at = down[i], u[i], left + first
            for j in range(len(places)):
                out[top + i, np.uint64(at + j)] += (
                    weight * factors[j] * flat[np.uint64(start + places[j])]
                )


@compiled
def _add_places(flat: Array, lines: Index, places: Index, weights: Array, out: Array) -> None:
    for n in range(len(lines)):
        line, weight = lines[n], weights[n]
        for j in range(len(places)):
            out[j] += weight * flat[np.uint64(line + places[j])]


@partial(compiled, inner=True)
def _add_runs(flat: Array, starts: Index, weights: Array, total: Array) -> None:
    """Four lines at a time. Past the last one, it is read again with a weight of zero."""
    last = len(starts) - 1
    for n in range(0, len(starts), 4):
        a, wa = starts[n], weights[n]
        b, wb = (starts[n + 1], weights[n + 1]) if n + 1 <= last else (a, 0.0)
        c, wc = (starts[n + 2], weights[n + 2]) if n + 2 <= last else (a, 0.0)
        d, wd = (starts[n + 3], weights[n + 3]) if n + 3 <= last else (a, 0.0)
        for j in range(len(total)):
            total[j] += (
                wa * flat[np.uint64(a + j)] + wb * flat[np.uint64(b + j)]
                + wc * flat[np.uint64(c + j)] + wd * flat[np.uint64(d + j)]
            )  # fmt: skip


def _along_lines(flat: Array, lines: Index, places: Index, weights: Array) -> Array:
    """The dot product of each line with `weights`."""
    used, out = weights.nonzero()[0], np.zeros(len(lines))
    if len(used):
        at = places[used]
        first = at.min()
        if at.max() + 1 - first > 6 * len(at):
            _dot_places(flat, lines, at, weights[used], out)
        else:
            _dot_runs(flat, lines + first, np.bincount(at - first, weights[used]), out)
    return out


@compiled
def _dot_places(flat: Array, lines: Index, places: Index, weights: Array, out: Array) -> None:
    for i in range(len(lines)):
        line, total = lines[i], 0.0
        for j in range(len(places)):
            total += weights[j] * flat[np.uint64(line + places[j])]
        out[i] = total


@compiled
def _dot_runs(flat: Array, starts: Index, weights: Array, out: Array) -> None:
    for i in range(len(starts)):
        start, total = starts[i], 0.0
        for j in range(len(weights)):
            total += weights[j] * flat[np.uint64(start + j)]
        out[i] = total


class Diagonal(Matrix):
    """A diagonal matrix.

    Parameters
    ----------
    values : ndarray of shape (n,)
        Its diagonal.
    """

    symmetric = True

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = (len(values), len(values))

    def take(self, rows: Index, columns: Index) -> Array:
        return np.where(rows[:, None] == columns, self.values[rows, None], 0.0)

    def add_to(
        self, out: Array, top: int, left: int, rows: Index, columns: Index, u: Array, v: Array
    ) -> None:
        place = np.full(len(self.values), -1)
        place[columns] = np.arange(len(columns))
        if np.count_nonzero(place >= 0) < len(columns):  # A column is asked for twice.
            return super().add_to(out, top, left, rows, columns, u, v)
        i = np.flatnonzero(place[rows] >= 0)
        j = place[rows[i]]
        out[top + i, left + j] += u[i] * v[j] * self.values[rows[i]]

    def dot(self, x: Array) -> Array:
        return self.values * x

    tdot = dot  # type: ignore[assignment]

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        return (
            self if rows is None and columns is None else Sparse(self.sparse()).view(rows, columns)
        )

    @property
    def T(self) -> Matrix:
        return self

    def scaled(self, left: Array | None, right: Array | None) -> Matrix:
        return Diagonal(times(left, times(right, self.values)))

    def sparse(self) -> Any:
        return sparse.diags_array(self.values, format="csr")


class Sparse(Matrix):
    def __init__(self, array: Any) -> None:
        self.array = sparse.csr_array(array, dtype=np.float64)
        self.shape = array.shape

    def take(self, rows: Index, columns: Index) -> Array:
        return self.array[rows][:, columns].toarray()

    def dot(self, x: Array) -> Array:
        return self.array @ x

    def tdot(self, u: Array) -> Array:
        return self.array.T @ u

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        part = self.array if rows is None else self.array[rows]
        return Sparse(part if columns is None else part[:, columns])

    def scaled(self, left: Array | None, right: Array | None) -> Matrix:
        array = self.array.copy()
        if left is not None:
            array.data *= np.repeat(left, np.diff(array.indptr))
        if right is not None:
            array.data *= right[array.indices]
        return Sparse(array)

    def sparse(self) -> Any:
        return self.array


class LowRank(Matrix):
    """The symmetric matrix F core F' + ridge I, for a tall F and a small symmetric core.

    Parameters
    ----------
    factor : Matrix of shape (n, rank)
        F.
    core : ndarray of shape (rank, rank)
        A symmetric matrix, which may be indefinite.
    ridge : float, default=0
        What is added to the diagonal.
    """

    def __init__(self, factor: Matrix, core: Array, ridge: float = 0.0) -> None:
        self.factor, self.core, self.ridge = factor, core, ridge
        self.shape = (factor.shape[0], factor.shape[0])

    def take(self, rows: Index, columns: Index) -> Array:
        inner = np.arange(len(self.core))
        block = self.factor.take(rows, inner) @ self.core @ self.factor.take(columns, inner).T
        if self.ridge:
            block[rows[:, None] == columns] += self.ridge
        return block

    def dot(self, x: Array) -> Array:
        return self.factor.dot(self.core @ self.factor.tdot(x)) + self.ridge * x

    tdot = dot  # type: ignore[assignment]

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        if rows is columns:
            return LowRank(self.factor.view(rows, None), self.core, self.ridge)
        return super().view(rows, columns)
