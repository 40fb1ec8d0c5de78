"""Similarity matrices whose entries are computed when they are asked for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.errors import InputError
from indefopt.contracts.samples import Samples, not_finite
from indefopt.contracts.similarity import Converted, Similarity
from indefopt.data.tiles import pick, values_of
from indefopt.gram.profile import evenly, probe
from indefopt.model.matrix import Matrix
from indefopt.model.stored import Sparse

FEW_FEATURES = 24
PROFILED = 2000  # A lazy matrix with more rows is profiled from half this many of them.


class Computed(Matrix):
    """The values of `similarity` for samples A (rows) and B (columns)."""

    def __init__(self, similarity: Similarity, A: Samples, B: Samples) -> None:
        self.similarity, self.A, self.B = similarity, A, B
        self.shape = (A.shape[0], B.shape[0])
        self.symmetric = similarity.symmetric and A is B
        self.threaded = not similarity.costly  # Costly ones bring their own threads.

    @cached_property
    def cheap(self) -> bool:  # type: ignore[override]
        if self.similarity.costly or not isinstance(self.A, np.ndarray):
            return False
        some = self.A[evenly(len(self.A), 16)]
        return some.dtype.kind == "f" and int(np.count_nonzero(some)) <= FEW_FEATURES * len(some)

    def take(self, rows: Index, columns: Index) -> Array:
        if not (len(rows) and len(columns)):
            return np.zeros((len(rows), len(columns)))
        return checked(self._compute(rows, columns), rows, columns)

    def weighted(self, weights: Array, rows: Index, columns: Index) -> Array:
        """An entry that is not finite shows in the sum, which is quicker to check."""
        block = self._compute(rows, columns)
        if np.shape(block) == (len(rows), len(columns)):
            with np.errstate(invalid="ignore"):
                if np.isfinite(total := weights @ block).all():
                    return total
        return weights @ checked(block, rows, columns)

    def _compute(self, rows: Index, columns: Index) -> Array:
        return values_of(self.similarity, self._chosen(self.A, rows), self._chosen(self.B, columns))

    def _chosen(self, samples: Samples, at: Index) -> Samples:
        """samples[at]. A long run is not copied, where that would cost as much as the values."""
        if not self.similarity.costly and len(at) > 1000 and (np.diff(at) == 1).all():
            return pick(samples, slice(at[0], at[-1] + 1))
        return pick(samples, at)

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        A = pick(self.A, rows)
        same = rows is columns and self.A is self.B
        return Computed(self.similarity, A, A if same else pick(self.B, columns))


def all_values(similarity: Similarity, samples: Samples, landmarks: Index | None) -> Array:
    """The values of all samples to the landmarks, or to each other. No pair is computed twice."""
    every = np.arange(samples.shape[0])
    if landmarks is None:
        return checked(values_of(similarity, samples), every, every)
    values, others = np.empty((len(every), len(landmarks))), np.setdiff1d(every, landmarks)
    chosen = pick(samples, landmarks)
    values[landmarks] = checked(values_of(similarity, chosen), landmarks, landmarks)
    values[others] = Computed(similarity, samples, chosen).take(others, np.arange(len(landmarks)))
    return values


def checked(values: Array, rows: Index, columns: Index) -> Array:
    """What a similarity returned for some samples, as a float64 array of the right shape."""
    block = np.require(values, np.float64, "W")
    if block.shape != (len(rows), len(columns)):
        raise InputError(
            f"The similarity returned shape {block.shape} for {len(rows)} and {len(columns)} "
            "samples. It must take two sets of samples A and B, and return (len(A), len(B))."
        )
    flat = block.ravel("K")
    if not np.isfinite(np.vdot(flat, flat)):
        i, j = np.unravel_index(np.argmax(np.abs(block)), block.shape)
        remedy = "Check those two samples and the similarity's parameters."
        raise not_finite(block[i, j], rows[i], columns[j], remedy, what="The similarity matrix")
    return block


def unconverted(similarity: Similarity) -> Similarity:
    """The measure behind a similarity. Equal measures compute equal raw values."""
    return similarity.unconverted() if isinstance(similarity, Converted) else similarity


def same_measure(a: Similarity, b: Similarity) -> bool:
    """Whether two measures have one class and equal parameters."""
    try:
        return type(a) is type(b) and vars(a) == vars(b)
    except ValueError:  # A parameter is an array, and not the same one.
        return False


def converted(raw: Matrix, similarity: Similarity) -> Matrix:
    """The similarities that a calibrated `similarity` makes of its raw values."""
    if not isinstance(similarity, Converted):
        return raw
    if isinstance(raw, Sparse) and not similarity.gives_distances():
        return Sparse(similarity.convert(raw.array))
    return Conversion(raw, similarity)


class Conversion(Matrix):
    """A matrix of raw values that are converted as they are read."""

    def __init__(self, raw: Matrix, measure: Converted) -> None:
        self.raw, self.measure = raw, measure
        self.shape, self.threaded, self.symmetric = raw.shape, raw.threaded, raw.symmetric

    def take(self, rows: Index, columns: Index) -> Array:
        return self.measure.convert(self.raw.take(rows, columns))

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        return Conversion(self.raw.view(rows, columns), self.measure)


class WeightedSum(Matrix):
    """A sum of multiples of matrices of one shape."""

    def __init__(self, weights: Sequence[float], parts: Sequence[Matrix]) -> None:
        self.weights, self.parts, self.shape = weights, parts, parts[0].shape
        self.threaded = all(part.threaded for part in parts)
        self.symmetric = all(part.symmetric for part in parts)

    def take(self, rows: Index, columns: Index) -> Array:
        total = np.zeros((len(rows), len(columns)))
        for weight, part in zip(self.weights, self.parts):
            total += weight * part.take(rows, columns)
        return total

    def view(self, rows: Index | None, columns: Index | None) -> Matrix:
        return WeightedSum(self.weights, [part.view(rows, columns) for part in self.parts])


def representative(S: Matrix) -> Matrix:
    """S, or a part that is quick to read. For vectors it does not depend on their order."""
    raw, n = S.parts[0] if isinstance(S, WeightedSum) else S, S.shape[0]
    raw = raw.raw if isinstance(raw, Conversion) else raw
    if not isinstance(raw, Computed) or n <= PROFILED:
        return S
    vectors = raw.similarity.takes == "vectors"
    order = np.argsort(raw.A @ probe(raw.A.shape[1])) if vectors else np.arange(n)
    chosen = order[evenly(n, PROFILED // 2)]
    return S.view(chosen, chosen if raw.A is raw.B else None)
