"""InputMap: from new data to its raw values against the support of a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.errors import InputError, Setting
from indefopt.contracts.samples import Samples, as_table, require_finite
from indefopt.contracts.similarity import Similarity
from indefopt.data.computed import Computed
from indefopt.data.encoding import Encoder, Table
from indefopt.data.members import first_to_prepare, prepared_for
from indefopt.data.names import find_columns, is_frame
from indefopt.data.stacks import layers_of
from indefopt.model.matrix import Matrix
from indefopt.model.stored import as_matrix

#: Given a measure and its layer, the (n_samples, n_support) raw values of some samples.
RawValues: TypeAlias = Callable[[Similarity, int], Matrix]


@dataclass(frozen=True, eq=False)
class Schema:
    """The shape and the names that X had in training."""

    #: The number of columns, if X is a table or a matrix, and their names if it had any.
    width: int | None = None
    names: Array | None = None
    #: Whether training put the columns in another order, so that positions would be ambiguous.
    reordered: bool = False
    #: The number of members of the mix, and so of the matrices in a stack.
    n_members: int = 1
    #: The number of samples, and their ids if they had any and X is no matrix.
    n_samples: int = 0
    ids: Array | None = None


@dataclass(frozen=True, eq=False)
class InputMap:
    """All that is needed to compare new data with the training samples `support`."""

    schema: Schema
    #: Positions among the training samples or, if X is a matrix, among its columns.
    support: Index
    #: Those samples, prepared. None if new data comes as a matrix.
    samples: Samples = None
    encoder: Encoder | None = None

    @property
    def names(self) -> Array | None:
        """The ids of all that `support` counts among, if they had any."""
        return self.schema.names if self.samples is None else self.schema.ids

    def named(self, **lists: Sequence[Any]) -> Self:
        """This map with the `names` or the `ids` of its schema, which an array did not have."""
        arrays: Any = {key: np.array(names, object) for key, names in lists.items()}
        return replace(self, schema=replace(self.schema, **arrays))

    def read(self, X: Any, members: Sequence[Similarity], owner: str) -> RawValues:
        """Check new data for the similarities `members` of the estimator named `owner`."""
        if self.samples is None:
            return self._read_matrices(X, getattr(members[0], "by_name", False), owner)
        first, width = first_to_prepare(members), self.schema.width
        has_columns = width or len(self._every) > 1  # A nested table has one for each channel.
        if (
            has_columns
            and (at := find_columns(X, self.schema.names, self._every, False)) is not None
        ):
            X = X.iloc[:, at]
        if self.encoder is not None:
            X = Table(X, self.encoder.text_columns)
            self._require_width(X.shape, owner)
            new = first.prepare(self.encoder.apply(X))
        else:
            if is_frame(self.samples) and np.shape(X)[1:] == (width,):
                X = type(self.samples)(X).set_axis(self.samples.columns, axis=1)
            new = first.prepare(X)
            if width:
                self._require_width(new.shape, owner)
        return lambda measure, _: Computed(
            measure, prepared_for(measure, first, new), prepared_for(measure, first, self.samples)
        )

    @cached_property
    def _every(self) -> Index:
        return np.arange(
            self.schema.width or 0 if self.schema.names is None else len(self.schema.names)
        )

    def _read_matrices(self, X: Any, by_name: bool, owner: str) -> RawValues:
        schema, (layers, _) = self.schema, layers_of(X)
        if len(layers) != schema.n_members:
            raise InputError(
                f"The model was trained on {schema.n_members} matrices, and X holds "
                f"{len(layers)}. Give the same ones in the same order: as a list, or stacked as "
                f"(n_new, {schema.width}, {schema.n_members})."
            )
        if schema.reordered and not is_frame(layers[0]):
            raise InputError(
                "The training matrix had its rows and columns in different orders, so columns "
                "without names are ambiguous. Pass a DataFrame."
            )
        at = find_columns(layers[0], schema.names, self.support, by_name or schema.reordered)

        def values(measure: Similarity, layer: int) -> Matrix:
            if at is not None and not len(at):
                return as_matrix(np.empty((len(layers[layer]), 0)))
            table = as_table(
                layers[layer] if at is None else layers[layer].iloc[:, at],
                "This model predicts from a matrix, with a column for each training sample.",
            )
            require_finite(table)
            if at is None:
                self._require_width(table.shape, owner)
            is_support = at is not None or len(self.support) == table.shape[1]
            return as_matrix(table).view(None, None if is_support else self.support)

        return values

    def _require_width(self, shape: tuple[int, ...], owner: str) -> None:
        width = self.schema.width
        if shape[1:2] == (width,):
            return
        found = shape[1] if len(shape) > 1 else "no"
        message: list[str | Setting] = [
            f"X has {found} features, but {owner} is expecting {width} features as input."
        ]
        if self.samples is None:
            message.append(
                f" A precomputed matrix needs the shape (n_new, {width}), with the columns of the "
                f"training matrix, and this one is {shape}."
            )
        raise InputError(*message, " Its transpose would fit: pass X.T." * (shape[0] == width))
