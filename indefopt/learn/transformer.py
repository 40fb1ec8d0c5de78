"""The spectrum repairs and kernel PCA, for any Pipeline."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from indefopt.base.arrays import Array
from indefopt.base.component import count, one_of
from indefopt.base.errors import InputError
from indefopt.formulations.repair import REPAIRS, Repair, RowMap, multipliers, repair
from indefopt.gram.gram import Gram
from indefopt.learn.base import OnSimilarities
from indefopt.learn.job import choose_landmarks
from indefopt.learn.machine import in_chunks
from indefopt.model.stored import Dense


@dataclass(repr=False, eq=False)
class SpectrumTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, OnSimilarities):
    """Repairs the training matrix, and maps new samples to match.

    By default the output is kernel rows, for an estimator with kernel="precomputed". With
    `n_components` (a number or "all") it is kernel-PCA features of the repaired kernel, largest
    first and not centred, for any estimator. Shift changes only self-similarities, so there
    `fit_transform(S)` differs from `transform(S)` on the diagonal.
    """

    spectrum: str = "clip"
    n_components: int | str | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        with self._threads():
            gram, fixed = self._fit(X)
            return self._mapped(gram.S) if fixed is None else np.array(fixed.K.dense())

    def transform(self, X: Any) -> Array:
        with self._threads():
            return self._mapped(self._similarities(X))

    def _mapped(self, S: Any) -> Array:
        return in_chunks(S, self._apply, self._n_features_out)

    def _apply(self, rows: Array) -> Array:
        return self._map.applied(rows) if isinstance(self._map, RowMap) else rows @ self._map

    def _fit(self, X: Any) -> tuple[Gram, Repair | None]:
        with self._threads():
            source = self._source(X)
            rows = np.arange(source.n)
            fold = source.fold(source.similarity, rows)
            gram = fold.gram
            gram.landmarks = choose_landmarks(self.landmarks, rows, None, self._seed())
            fixed = repair(gram, self.spectrum) if self.n_components is None else None
            self._map = self._features(gram) if fixed is None else fixed.back
        if isinstance(self._map, Dense):
            self._map = self._map.dense().copy()  # It may be the user's own matrix.
        self._n_features_out = self._map.shape[1]
        self._look_through(
            fold.lens, gram.basis, None if fold.samples is None else fold.samples[gram.basis]
        )
        return gram, fixed

    def _features(self, gram: Gram) -> Any:
        spectrum = gram.spectrum()
        values = spectrum.values
        if one_of("spectrum", self.spectrum, REPAIRS) in ("shift", "none"):
            raise InputError(f'{self.spectrum!r} has no features. Use "clip", "flip" or "square".')
        repaired = multipliers(self.spectrum, values) * values
        available = int(np.count_nonzero(repaired))
        wanted = (
            available if self.n_components == "all" else count("n_components", self.n_components)
        )
        if not 0 < wanted <= available:
            raise InputError(
                f"n_components={self.n_components!r}, but the repaired kernel has rank "
                f"{available}. Ask for fewer, or use another spectrum."
            )
        order = np.argsort(-repaired, kind="stable")[:wanted]
        lift = spectrum.lift(np.isin(np.arange(len(values)), order))[
            :, np.argsort(np.argsort(order))
        ]
        return lift * (np.sqrt(repaired[order]) / values[order])
