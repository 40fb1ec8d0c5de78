"""Many small, independent problems that are declared as one Model, each as a block of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from indefopt.base.arrays import Array, Index, compiled
from indefopt.model.matrix import Matrix, Scaled
from indefopt.model.program import Program, Refusal
from indefopt.model.stored import Dense, Diagonal
from indefopt.model.sums import Blocks

_ONE = np.frombuffer(np.float64(1).tobytes())  # Read-only, as all entries are.


class BlockDiagonal(Matrix):
    """A block diagonal matrix, whose blocks are read where they lie in another array.

    Parameters
    ----------
    flat : ndarray
        A read-only vector that holds the entries.
    lines, places : ndarray of shape (n_rows,) and (n_columns,)
        Within a block, entry (i, j) is `flat[lines[i] + places[j]]`.
    row_starts, column_starts : ndarray of shape (n_blocks + 1,)
        Block k has the rows from `row_starts[k]` up to `row_starts[k + 1]`, and columns likewise.
    """

    #: Whether each row of a block lies in one run of `flat`.
    by_rows = False

    def __init__(
        self, flat: Array, lines: Index, places: Index, row_starts: Index, column_starts: Index
    ) -> None:
        self.flat, self.lines, self.places = flat, lines, places
        self.row_starts, self.column_starts = row_starts, column_starts
        self.shape = (len(lines), len(places))

    @classmethod
    def squares(cls, whole: Matrix, chosen: Index, starts: Index) -> Self:
        """The square sub-matrices of `whole` for each run of `chosen`. Lazy ones are computed."""
        if isinstance(whole, Dense):
            down, across = (whole.stride, 1) if whole.by_rows else (1, whole.stride)
            lines, places = whole.rows[chosen] * down, whole.columns[chosen] * across
            return cls(whole.flat, lines, places, starts, starts)
        entries, filled = np.empty(np.square(np.diff(starts)).sum()), 0
        for at in np.split(chosen, starts[1:-1]):
            entries[filled : (filled := filled + len(at) ** 2)] = whole.take(at, at).ravel()
        return cls.packed(entries, starts, starts)

    @classmethod
    def packed(cls, entries: Array, row_starts: Index, column_starts: Index) -> Self:
        """The matrix whose blocks follow each other in `entries`, each row by row."""
        widths = np.diff(column_starts)
        lengths = widths.repeat(np.diff(row_starts))
        places = np.arange(column_starts[-1]) - column_starts[:-1].repeat(widths)
        flat = entries.view()
        flat.flags.writeable = False
        matrix = cls(flat, lengths.cumsum() - lengths, places, row_starts, column_starts)
        matrix.by_rows = True
        return matrix

    @classmethod
    def sums(cls, starts: Index) -> Self:
        """The matrix that sums each run of a vector."""
        lines, places = np.zeros(len(starts) - 1, np.intp), np.zeros(starts[-1], np.intp)
        return cls(_ONE, lines, places, np.arange(len(starts)), starts)

    @property
    def T(self) -> "BlockDiagonal":
        return BlockDiagonal(
            self.flat, self.places, self.lines, self.column_starts, self.row_starts
        )

    def take(self, rows: Index, columns: Index) -> Array:
        down = self.row_starts.searchsorted(rows, "right")
        i, j = np.nonzero(down[:, None] == self.column_starts.searchsorted(columns, "right"))
        block = np.zeros((len(rows), len(columns)))
        block[i, j] = self.flat[self.lines[rows[i]] + self.places[columns[j]]]
        return block

    def diagonal(self) -> Array:
        """The diagonal, if the blocks are square."""
        return self.flat[self.lines + self.places].astype(np.float64)

    def stacks(self) -> Iterator[tuple[Index, Array]]:
        """For each size s of square block: the (k, s) rows of those k, and a (k, s, s) copy."""
        sizes = np.diff(self.row_starts)
        for size in np.unique(sizes):
            at = self.row_starts[:-1][sizes == size, None] + np.arange(size)
            if self.by_rows:
                blocks = sliding_window_view(self.flat, size)[self.lines[at]]
            else:
                blocks = self.flat.take(self.lines[at][:, :, None] + self.places[at][:, None])
            yield at, np.ascontiguousarray(blocks, np.float64)

    def transformed(self, function: Callable[[Index, Array], Array]) -> "BlockDiagonal":
        """The matrix in which `function(rows, blocks)` replaces each of the `stacks`."""
        entries = np.empty(np.square(np.diff(self.row_starts)).sum())
        result = BlockDiagonal.packed(entries, self.row_starts, self.row_starts)
        for at, blocks in self.stacks():
            runs = sliding_window_view(entries, at.shape[1], writeable=True)
            runs[result.lines[at]] = function(at, blocks)
        return result

    def tdot(self, u: Array) -> Array:
        out = np.zeros(self.shape[1])
        _add_rows(self.flat, self.lines, self.places, self.row_starts, self.column_starts, u, out)
        return out


@compiled
def _add_rows(
    flat: Array, lines: Index, places: Index, row_starts: Index, column_starts: Index,
    weights: Array, out: Array,
) -> None:  # fmt: skip
    for k in range(len(row_starts) - 1):
        first, width = column_starts[k], column_starts[k + 1] - column_starts[k]
        for i in range(row_starts[k], row_starts[k + 1]):
            line, weight = lines[i], weights[i]
            if weight != 0:
                for step in range(width):
                    j = np.uint64(first + step)
                    out[j] += weight * flat[np.uint64(line + places[j])]


@dataclass(frozen=True, eq=False)
class BoxQPs:
    """For each block: minimise z'Kz/2 + q'z with sum(z) = total and lower <= z <= upper.

    Attributes
    ----------
    K : BlockDiagonal
        The kernels. Its `row_starts` divide the vectors into blocks.
    q, lower, upper : ndarray of shape (n,)
        The linear term, and the finite bounds.
    totals : ndarray of shape (n_blocks,)
        The right-hand side of each block's row.
    a : ndarray of shape (n,)
        The Program's variables are z / a.
    """

    K: BlockDiagonal
    q: Array
    totals: Array
    lower: Array
    upper: Array
    a: Array


@dataclass(frozen=True, eq=False)
class HingeLPs:
    """For each block: minimise cost'x + penalty' max(0, rhs - Ax), with x >= 0 unless `free`.

    Attributes
    ----------
    A : BlockDiagonal
        The rows. Its blocks follow each other in `A.flat`, each row by row.
    rhs, penalty : ndarray of shape (n_rows,)
        The rows' right-hand sides, and the price of violating them.
    cost, free : ndarray of shape (n,)
        The variables' costs, which are 0 on the free ones and positive on the others.
    order : ndarray of shape (n,)
        The Program's variable for each of these, which come block by block.
    """

    A: BlockDiagonal
    rhs: Array
    penalty: Array
    cost: Array
    free: Array
    order: Index


@dataclass(frozen=True, eq=False)
class FreeQPs:
    """For each block: minimise x'Px/2 + q'x, with no constraint. That is a linear system.

    Attributes
    ----------
    P : BlockDiagonal
        The positive semidefinite matrices. Its `row_starts` divide the vectors into blocks.
    q : ndarray of shape (n,)
        The linear term.
    """

    P: BlockDiagonal
    q: Array


def as_blocks(program: Program) -> tuple[BoxQPs | HingeLPs | FreeQPs, dict[int, Index]] | Refusal:
    """The blocks of a Program, and their starts in each variable, by that variable's offset."""
    terms = program.A.blocks if isinstance(program.A, Blocks) else []
    if program.integer is not None:
        return Refusal("takes no integer variables")
    if not (program.rows or program.offset):
        free = _free_qps(program)
        return free if isinstance(free, Refusal) else (free, {0: free.P.row_starts})
    if program.offset or len(program.rows) != 1 or not all(_is_scaled(M) for _, _, M in terms):
        return Refusal("needs one set of rows, of block diagonal matrices, and no constant cost")
    scaled: dict[int, Any] = {left: M for _, left, M in sorted(terms, key=lambda term: term[1])}
    if not len(scaled) == len(terms) == len(program.variables):
        return Refusal("needs each variable to be in its rows just once")
    view = _hinge_lps(program, scaled) if program.P is None else _box_qps(program, scaled)
    if isinstance(view, Refusal):
        return view
    return view, {left: M.base.column_starts for left, M in scaled.items()}


def _is_scaled(M: Matrix | None) -> bool:
    return isinstance(M, Scaled) and isinstance(M.base, BlockDiagonal)


def _same(a: Index, b: Index) -> bool:
    return a is b or np.array_equal(a, b)


def _free_qps(p: Program) -> FreeQPs | Refusal:
    terms: list[Any] = [M for *_, M in p.P.blocks] if isinstance(p.P, Blocks) else [p.P]
    ridges = [M.values for M in terms if isinstance(M, Diagonal)]
    others = [M for M in terms if not isinstance(M, Diagonal)]
    if not (p.convex and len(p.variables) == len(others) == 1 and _is_scaled(M := others[0])):
        return Refusal("needs one variable, and a convex, block diagonal quadratic term")
    if np.isfinite([p.lower, p.upper]).any() or any(T.shape != M.shape for T in terms):
        return Refusal("needs a variable with no bounds, all of which is in each quadratic term")
    ridge = sum(ridges, np.zeros(p.n_variables))

    def summed(at: Index, blocks: Array) -> Array:
        blocks *= M.left[at][:, :, None]
        blocks *= M.right[at][:, None]
        blocks.reshape(len(at), -1)[:, :: at.shape[1] + 1] += ridge[at]
        return blocks

    return FreeQPs(M.base.transformed(summed), p.cost)


def _box_qps(p: Program, terms: dict[int, Any]) -> BoxQPs | Refusal:
    P: Any = p.P
    if len(terms) != 1 or not _is_scaled(P):
        return Refusal("needs one variable, and a block diagonal quadratic term")
    row, K = terms[0].base, P.base
    if p.n_rows != len(K.row_starts) - 1 or not _same(row.column_starts, K.row_starts):
        return Refusal("needs one row for each block")
    a = terms[0].tdot(np.ones(p.n_rows))
    is_hard = (p.penalty == np.inf).all() and (p.row_lower == p.row_upper).all()
    if not (is_hard and np.isfinite(p.upper - p.lower).all()):
        return Refusal("needs hard equalities, and finite bounds")
    if not (a.all() and (P.left == a).all() and (P.right == a).all()):
        return Refusal("needs the quadratic term to be in the vector that the rows sum")
    ends = a * p.lower, a * p.upper
    return BoxQPs(K, p.cost / a, p.row_lower, np.minimum(*ends), np.maximum(*ends), a)


def _hinge_lps(p: Program, terms: dict[int, Any]) -> HingeLPs | Refusal:
    row_starts = terms[0].base.row_starts
    if not all(_same(M.base.row_starts, row_starts) for M in terms.values()):
        return Refusal("needs all terms to have the same blocks")
    free = p.lower == -np.inf
    costs_fit = np.where(free, p.cost == 0, (p.cost > 0) & (p.lower == 0)).all()
    is_soft = (p.row_upper == np.inf).all() and np.isfinite(p.penalty + p.row_lower).all()
    if not (costs_fit and is_soft and (p.upper == np.inf).all()):
        return Refusal("needs soft >= rows, and a cost on just the variables that are not free")
    starts = np.sum([M.base.column_starts for M in terms.values()], axis=0)
    entries = np.empty(np.diff(row_starts) @ np.diff(starts))
    A = BlockDiagonal.packed(entries, row_starts, starts)
    order, filled = np.empty(p.n_variables, np.intp), starts[:-1]
    for left, M in terms.items():
        B, widths = M.base, np.diff(M.base.column_starts)
        at = np.arange(B.shape[1]) + (filled - B.column_starts[:-1]).repeat(widths)
        order[at], filled = np.arange(left, left + len(at)), filled + widths
        u, v = (np.ones(n) if s is None else s for s, n in zip((M.left, M.right), B.shape))
        _copy_scaled(
            B.flat, B.lines, B.places, row_starts, B.column_starts, u, v,
            entries, A.lines, A.places[at],
        )  # fmt: skip
    return HingeLPs(A, p.row_lower, p.penalty, p.cost[order], free[order], order)


@partial(compiled, inner=True)
def _copy_scaled(
    flat: Array, lines: Index, places: Index, row_starts: Index, column_starts: Index,
    u: Array, v: Array, out: Array, out_lines: Index, out_places: Index,
) -> None:  # fmt: skip
    for k in range(len(row_starts) - 1):
        for i in range(row_starts[k], row_starts[k + 1]):
            line, out_line, weight = lines[i], out_lines[i], u[i]
            for column in range(column_starts[k], column_starts[k + 1]):
                j = np.uint64(column)
                entry = flat[np.uint64(line + places[j])]
                out[np.uint64(out_line + out_places[j])] = weight * v[j] * entry
