"""Matrices whose entries, or whose factors, are in memory."""

from copy import copy
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from indefopt.base.arrays import Array, Index, compiled
from indefopt.model.matrix import Matrix, subset


def as_matrix(value: Any) -> Matrix:
    if isinstance(value, Matrix):
        return value
    return Sparse(value) if sparse.issparse(value) else Dense(np.asarray(value))


class Dense(Matrix):
    """A float32 or float64 array, or rows and columns of one, read where it lies.

    Entry (i, j) is `flat[down[i] + across[j]]`, which covers either memory order, slices,
    memory maps and sub-matrices without a copy.
    """

    def __init__(self, array: Array) -> None:
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
        if not array.flags.forc and (
            min(array.strides) != array.itemsize or max(array.strides) % array.itemsize
        ):
            array = np.ascontiguousarray(array)
        self.shape = array.shape
        self.array: Array | None = array  # None once rows or columns have been picked.
        if array.flags.forc:
            self.by_rows = array.flags.c_contiguous
            steps = (array.shape[1], 1) if self.by_rows else (1, array.shape[0])
            self.flat = np.asarray(array).ravel("K")
        else:
            self.by_rows = array.strides[1] == array.itemsize
            steps = (array.strides[0] // array.itemsize, array.strides[1] // array.itemsize)
            length = np.dot(np.subtract(array.shape, 1), steps) + 1
            self.flat = as_strided(array, (length,), (array.itemsize,))
        self.flat.flags.writeable = False  # One compiled signature serves read-only input too.
        self.down, self.across = (np.arange(n) * step for n, step in zip(array.shape, steps))

    def take(self, rows: Index, columns: Index) -> Array:
        if self.by_rows:
            return _gather(self.flat, self.down[rows], self.across[columns])
        return _gather(self.flat, self.across[columns], self.down[rows]).T

    def dot(self, x: Array) -> Array:
        if self.by_rows:
            return _along_lines(self.flat, self.down, self.across, x)
        return _sum_of_lines(self.flat, self.across, self.down, x)

    def tdot(self, u: Array) -> Array:
        if self.by_rows:
            return _sum_of_lines(self.flat, self.down, self.across, u)
        return _along_lines(self.flat, self.across, self.down, u)

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        if rows is None and columns is None:
            return self
        part = copy(self)
        part.down, part.across = subset(self.down, rows), subset(self.across, columns)
        part.shape, part.array = (len(part.down), len(part.across)), None
        return part

    @property
    def T(self) -> Matrix:
        other = copy(self)
        other.down, other.across, other.by_rows = self.across, self.down, not self.by_rows
        other.shape, other.array = self.shape[::-1], None if self.array is None else self.array.T
        return other

    def dense(self) -> Array:
        if self.array is not None and self.array.dtype == np.float64:
            return np.asarray(self.array)
        return super().dense()


@compiled
def _gather(flat: Array, lines: Index, places: Index) -> Array:
    out = np.empty((len(lines), len(places)))
    for i in range(len(lines)):
        line = flat[lines[i] :]
        for j in range(len(places)):
            out[i, j] = line[np.uint64(places[j])]
    return out


@compiled
def _sum_of_lines(flat: Array, lines: Index, places: Index, weights: Array) -> Array:
    """The weighted sum of lines, a line being a row or column that is contiguous in memory."""
    used = np.flatnonzero(weights)
    if not len(places):
        return np.zeros(0)
    first = places.min()
    span = places.max() + 1 - first
    if span > 6 * len(places):
        out = np.zeros(len(places))
        for i in used:
            line, weight = flat[lines[i] :], weights[i]
            for j in range(len(places)):
                out[j] += weight * line[np.uint64(places[j])]
        return out
    total = np.zeros(span)
    for n in range(0, len(used) - 3, 4):
        a, b, c, d = used[n], used[n + 1], used[n + 2], used[n + 3]
        wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
        la, lb = flat[lines[a] + first :], flat[lines[b] + first :]
        lc, ld = flat[lines[c] + first :], flat[lines[d] + first :]
        for j in range(span):
            total[j] += wa * la[j] + wb * lb[j] + wc * lc[j] + wd * ld[j]
    for i in used[len(used) // 4 * 4 :]:
        line, weight = flat[lines[i] + first :], weights[i]
        for j in range(span):
            total[j] += weight * line[j]
    return total[places - first]


@compiled
def _along_lines(flat: Array, lines: Index, places: Index, weights: Array) -> Array:
    """The dot product of each line with `weights`."""
    used = np.flatnonzero(weights)
    out = np.zeros(len(lines))
    if not len(used):
        return out
    first = places.min()
    span = places.max() + 1 - first
    if span > 6 * len(used):
        at, weights = places[used], weights[used]
        for i in range(len(lines)):
            line, total = flat[lines[i] :], 0.0
            for j in range(len(at)):
                total += weights[j] * line[np.uint64(at[j])]
            out[i] = total
        return out
    spread = np.zeros(span)
    for j in used:
        spread[places[j] - first] += weights[j]
    for i in range(len(lines)):
        line, total = flat[lines[i] + first :], 0.0
        for j in range(span):
            total += spread[j] * line[j]
        out[i] = total
    return out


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

    def sparse(self) -> Any:
        return self.array


class LowRank(Matrix):
    """The symmetric matrix F core F' + ridge I, for a tall F and a small symmetric core."""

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
