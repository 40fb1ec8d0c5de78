"""TaskBatch: many small tasks, which a formulation declares as the blocks of one Model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from indefopt.base.arrays import Array, Index
from indefopt.contracts.task import Task
from indefopt.model.blocks import BlockDiagonal
from indefopt.model.expression import Affine
from indefopt.model.matrix import Matrix
from indefopt.model.rowmap import Mapped, RowMap


@dataclass(frozen=True, eq=False)
class TaskBatch(Task):
    """Tasks end to end. Task k has the entries from `starts[k]` up to `starts[k + 1]`.

    Each task's basis is its own rows, unless its coefficients are `mapped`.
    """

    starts: Index = field(kw_only=True)

    @property
    def n_tasks(self) -> int:
        return len(self.starts) - 1

    @property
    def n_basis(self) -> int:
        return self.n_rows

    @property
    def basis(self) -> Index:
        return self.rows

    @property
    def basis_y(self) -> Array:
        return self.y

    @cached_property
    def S(self) -> Matrix:
        return self.among(self.gram.S)

    def among(self, K: Matrix) -> Matrix:
        return BlockDiagonal.squares(K, self.rows, self.starts)

    def sum(self, values: Any) -> Any:
        return self._sums @ values

    def repeat(self, values: Any) -> Any:
        return self._sums.T @ values

    def mapped(self, back: Matrix, z: Affine) -> Any:
        assert isinstance(back, RowMap), "The map of a batch is a RowMap."
        return Mapped(back, z)

    @cached_property
    def _sums(self) -> BlockDiagonal:
        return BlockDiagonal.sums(self.starts)
