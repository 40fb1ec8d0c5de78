"""Lazy matrices that are sums: of blocks, and of the outer products of a matrix's rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from indefopt.base.arrays import Array, Index, compiled
from indefopt.model.matrix import Matrix, Scaled, View, add_scaled, times
from indefopt.model.stored import Diagonal


class Gramian(Matrix):
    """M' diag(weights) M, for weights that are not negative: the Hessian of a sum of squares."""

    symmetric = True

    def __init__(self, M: Matrix, weights: Array) -> None:
        self.M, self.weights = M, weights
        self.shape, self.threaded = (M.shape[1], M.shape[1]), M.threaded

    def take(self, rows: Index, columns: Index) -> Array:
        left = self._factor(rows)
        return left.T @ (left if np.array_equal(rows, columns) else self._factor(columns))

    def _factor(self, columns: Index) -> Array:
        block = self.M.take(np.arange(self.M.shape[0]), columns)
        block *= np.sqrt(self.weights)[:, None]
        return block

    def add_to(
        self, out: Array, top: int, left: int, rows: Index, columns: Index, u: Array, v: Array
    ) -> None:
        add_scaled(self.take(rows, columns), u, v, out, top, left)

    def strips(self) -> list[Index]:
        return [np.arange(self.shape[0])]  # Any strip would read the whole of M.

    def dot(self, x: Array) -> Array:
        return self.M.tdot(self.weights * self.M.dot(x))

    tdot = dot  # type: ignore[assignment]


class Blocks(Matrix):
    """A sum of smaller matrices, each placed with its corner at (row, column).

    Parameters
    ----------
    shape : (int, int)
        The shape of the whole.
    blocks : list of (int, int, Matrix)
        The first row, the first column and the matrix of each block. Blocks may overlap.
    """

    def __init__(self, shape: tuple[int, int], blocks: list[tuple[int, int, Matrix]]) -> None:
        self.shape, self.blocks = shape, blocks
        self.threaded = all(block.threaded for _, _, block in blocks)
        self.by_columns = all(block.by_columns or block.shape[1] == 1 for _, _, block in blocks)

    def take(self, rows: Index, columns: Index) -> Array:
        if not (_ascending(rows) and _ascending(columns)):
            rows, row_order = np.unique(rows, return_inverse=True)
            columns, column_order = np.unique(columns, return_inverse=True)
            return self.take(rows, columns)[np.ix_(row_order, column_order)]
        out = np.zeros((len(rows), len(columns)))
        ones = np.ones(max(out.shape))
        for top, left, block, down, across in self._cut(rows, columns):
            block.add_to(out, top, left, down, across, ones[: len(down)], ones[: len(across)])
        return out

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        whole = View(self, rows, columns)
        if not (_ascending(whole.rows) and _ascending(whole.columns)):
            return whole
        cut = self._cut(whole.rows, whole.columns)
        parts = []
        for top, left, M, down, across in cut:
            at = _unless_all(down, M.shape[0]), _unless_all(across, M.shape[1])
            parts.append((top, left, M.view(*at)))
        return Blocks(whole.shape, parts)

    def scaled(self, left: Array | None, right: Array | None) -> Matrix:
        def part(factors: Array | None, start: int, size: int) -> Array | None:
            return None if factors is None else factors[start : start + size]

        blocks = [
            (i, j, M.scaled(part(left, i, M.shape[0]), part(right, j, M.shape[1])))
            for i, j, M in self.blocks
        ]
        return Blocks(self.shape, blocks)

    def strips(self) -> list[Index]:
        whole = any(isinstance(block, Gramian) for *_, block in self.blocks)
        return [np.arange(self.shape[0])] if whole else super().strips()

    def _filled(self) -> Array:
        # A stored matrix plus diagonal ones, such as a kernel plus a ridge, takes a single copy.
        whole = all(block.shape == self.shape for *_, block in self.blocks)
        others = [block for *_, block in self.blocks if not isinstance(block, Diagonal)]
        if not whole or len(others) != 1:
            return super()._filled()
        out, at = others[0].dense().copy("K"), np.arange(self.shape[0])
        for *_, block in self.blocks:
            if isinstance(block, Diagonal):
                out[at, at] += block.values
        return out

    def _cut(self, rows: Index, columns: Index) -> Iterator[tuple[int, int, Matrix, Any, Any]]:
        """For ascending indices: where each block lands, and which of its entries."""
        for top, left, block in self.blocks:
            a, b = rows.searchsorted((top, top + block.shape[0])).tolist()
            c, d = columns.searchsorted((left, left + block.shape[1])).tolist()
            if a < b and c < d:
                yield a, c, block, rows[a:b] - top, columns[c:d] - left

    def dot(self, x: Array) -> Array:
        return self._product(x, transposed=False)

    def tdot(self, u: Array) -> Array:
        return self._product(u, transposed=True)

    def _product(self, vector: Array, transposed: bool) -> Array:
        """Blocks that scale one matrix, as in S @ (up - down), share a product where they can."""
        out = np.zeros(self.shape[transposed])
        done: dict[int, tuple[Array, Array]] = {}
        for top, left, block in self.blocks:
            base = block
            factors: tuple[Array | None, ...] = (None, None)
            if isinstance(block, Scaled):
                base, factors = block.base, (block.left, block.right)
            spans = slice(top, top + block.shape[0]), slice(left, left + block.shape[1])
            part, last = (
                times(factors[not transposed], vector[spans[not transposed]]),
                done.get(id(base)),
            )
            if last is None or not np.array_equal(part, last[0]):
                last = done[id(base)] = part, base.tdot(part) if transposed else base.dot(part)
            out[spans[transposed]] += times(factors[transposed], last[1])
        return out

    def sparse(self) -> Any:
        total = sparse.csr_array(self.shape)
        for top, left, block in self.blocks:
            part = block.sparse()
            starts = np.pad(part.indptr, (top, self.shape[0] - top - block.shape[0]), mode="edge")
            total = total + sparse.csr_array((part.data, part.indices + left, starts), self.shape)
        return total


def _unless_all(indices: Index, size: int) -> Index | None:
    """None for 0, 1, ..., size - 1, so that a block that is kept whole stays the same object."""
    return None if np.array_equal(indices, np.arange(size)) else indices


@partial(compiled, inner=True)
def _ascending(indices: Index) -> bool:
    for at in range(1, len(indices)):  # noqa: SIM110 (Numba has no generator expressions)
        if indices[at] < indices[at - 1]:
            return False
    return True
