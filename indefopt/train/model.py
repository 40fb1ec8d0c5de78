"""The one fitted form: scores = the sum over terms of S(x, support) @ coef.T, plus an intercept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.contracts.similarity import Converted, Similarity
from indefopt.data.computed import same_measure, unconverted
from indefopt.data.fold import Fold
from indefopt.data.inputs import RawValues
from indefopt.model.matrix import TILE, Matrix, pieces
from indefopt.model.stored import Dense
from indefopt.solve.blocks import stopped_short
from indefopt.solve.solution import Solution
from indefopt.train.coefficients import Coefficients
from indefopt.train.typicality import Closeness

MOST_SCORES = 2**22  # At a time. There are half a million for each sample of 1,000 classes.


@dataclass(frozen=True, eq=False)
class Term:
    """One similarity's part of the scores."""

    similarity: Similarity
    #: Which matrix of a stack it reads.
    layer: int
    #: Of shape (n_tasks, n_support).
    coef: Array | Coefficients
    #: Other linear maps that the method learned, by name, each of shape (n_support, n_outputs).
    maps: dict[str, Array] = field(default_factory=dict)

    @property
    def used(self) -> Array:
        """(n_support,): whether a sample has a coefficient in some task or map."""
        return np.any([self.coef.any(axis=0), *(M.any(axis=1) for M in self.maps.values())], axis=0)

    def scores(self, S: Array) -> Array:
        return (self.coef @ S.T).T


@dataclass(frozen=True, eq=False)
class FittedModel:
    """What training gives. It knows nothing of labels: its decoder turns scores into those."""

    #: The samples that prediction needs, ascending: positions among the training samples or, if
    #: the data is a matrix, among its columns.
    support: Index
    terms: Sequence[Term]
    intercept: Array
    #: A `Decoder` of the targets.
    decoder: Any
    solutions: Sequence[Solution] = field(default_factory=list)
    #: The size of each set of samples that the method named.
    counts: dict[str, int] = field(default_factory=dict)
    #: The name and the weight of each member of the mix. Those of weight 0 have no term.
    mix: Sequence[tuple[str, float]] = ()
    #: For a model that is kept: its support's targets, if those are training samples, and the
    #: calibration of `typicality`.
    support_targets: Array | None = None
    closeness: Closeness | None = None

    @property
    def shares(self) -> Array:
        """The share of each term in the mix."""
        return np.array([weight for _, weight in self.mix if weight] or [1.0])

    @cached_property
    def compared(self) -> Array:
        """(n_terms, n_support): whether a prediction needs that term's value for that sample."""
        if len(self.terms) == 1:
            return np.ones((1, len(self.support)), bool)
        return np.array([term.used for term in self.terms])

    @property
    def n_comparisons(self) -> int:
        """The number of raw values that one prediction needs."""
        return sum(len(columns) for *_, columns in self._by_measure)

    @property
    def ran_out_of_time(self) -> bool:
        return any(solution.status == "time_limit" for solution in stopped_short(self.solutions))

    @property
    def is_empty(self) -> bool:
        """Whether time ran out before some task had any coefficient."""
        return self.ran_out_of_time and not self.terms[0].coef.any(axis=1).all()

    def scores(self, raw: RawValues, finish: Callable[[Array], Array] = np.asarray) -> Array:
        """`finish` of the (n, n_tasks) scores of the samples whose raw values are given."""
        return self.map_similarities(raw, lambda _, values: finish(self.scores_of(values)))

    def scores_of(self, similarities: Sequence[Array]) -> Array:
        """The (n, n_tasks) scores, given each term's similarities of n samples to the support."""
        return reduce(add, map(Term.scores, self.terms, similarities)) + self.intercept

    def held_out(self, fold: Fold, rows: Index) -> Array:
        """The scores of other rows of the data, for a model that was trained on `fold`."""
        return self.scores(fold.raw_values(rows, self.support))

    def held_out_in_pieces(self, fold: Fold, rows: Index) -> Iterator[tuple[Index, Array]]:
        """Some of the rows at a time, with their `held_out` scores: all may not fit in memory."""
        for some in pieces(rows, self._most_rows):
            yield some, self.held_out(fold, some)

    @property
    def _most_rows(self) -> int:
        return max(MOST_SCORES // (len(self.intercept) + 1), 1)

    def apply(self, raw: RawValues, linear: Callable[[Term, Array], Array]) -> Array:
        """The sum over the terms of `linear(term, similarities)`."""
        return self.map_similarities(
            raw, lambda _, similarities: reduce(add, map(linear, self.terms, similarities))
        )

    def map_similarities(
        self, raw: RawValues, function: Callable[[Index, list[Array]], Array]
    ) -> Array:
        """`function(rows, each term's similarities of those rows to the support)`, for all rows.

        Samples go a few at a time, so that memory does not grow with their number. Entries that
        are not `compared` are not computed, and hold some finite number.
        """
        sources = [(raw(measure, layer), ns, at) for measure, layer, ns, at in self._by_measure]
        first, width = sources[0][0], len(self.support)

        def chunk(rows: Index) -> Array:
            similarities: list[Any] = [None] * len(self.terms)
            for matrix, numbers, columns in sources:
                values = _read(matrix, rows, columns)
                if len(columns) < width:
                    some, values = values, np.zeros((len(rows), width))
                    values[:, columns] = some
                for number in numbers:
                    made = self.terms[number].similarity
                    similarities[number] = (
                        made.convert(values) if isinstance(made, Converted) else values
                    )
            return function(rows, similarities)

        # A costly similarity has work to do on each call, and threads of its own.
        threaded = all(source[0].threaded for source in sources)
        height = max(4 * TILE // max(width, len(self.intercept)), 32)
        height = height if threaded else max(min(16 * height, 8192) // len(self.terms), 64)
        chunks = pieces(np.arange(first.shape[0]), min(height, self._most_rows))
        parts = first.map(chunk, chunks) if threaded else list(map(chunk, chunks))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def _by_measure(self) -> list[tuple[Similarity, int, list[int], Index]]:
        """Each measure and its layer, the terms that share its raw values, and their columns."""
        found: list[tuple[Similarity, int, list[int]]] = []
        for number, term in enumerate(self.terms):
            measure = unconverted(term.similarity)
            for other, layer, numbers in found:
                if layer == term.layer and same_measure(other, measure):
                    numbers.append(number)
                    break
            else:
                found.append((measure, term.layer, [number]))
        return [(*entry, np.flatnonzero(self.compared[entry[2]].any(axis=0))) for entry in found]


def _read(matrix: Matrix, rows: Index, columns: Index) -> Array:
    """The block at a run of rows. Whole rows of an array are not copied, and are read-only."""
    array = matrix.array if isinstance(matrix, Dense) else None
    if array is None or len(columns) < array.shape[1] or not array.flags.c_contiguous:
        return matrix.take(rows, columns)
    block = np.asarray(array[rows[0] : rows[-1] + 1], np.float64)
    block.flags.writeable = False
    return block
