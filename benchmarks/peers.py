"""Each method as one would write it with NumPy and scikit-learn."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

Array: TypeAlias = NDArray[Any]


class Repair(TransformerMixin, BaseEstimator):
    """A spectrum repair on `eigh`, with the consistent map for new rows."""

    def __init__(self, spectrum: str = "clip") -> None:
        self.spectrum = spectrum

    def fit_transform(self, S: Array, y: Any = None) -> Array:
        if self.spectrum == "shift":
            self.map_ = None
            return S - min(np.linalg.eigh(S)[0][0], 0) * np.eye(len(S))
        values, U = np.linalg.eigh(S)
        signs = np.sign(values) if self.spectrum == "flip" else 1.0 * (values > 0)
        self.map_, features = (U, signs), (U * np.sqrt(signs * values))[:, signs != 0]
        return features @ features.T

    def fit(self, S: Array, y: Any = None) -> Self:
        self.fit_transform(S)
        return self

    def transform(self, S: Array) -> Array:
        return S if self.map_ is None else S @ self.map_[0] * self.map_[1] @ self.map_[0].T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def svc(C: float = 1) -> SVC:
    return SVC(kernel="precomputed", C=C, cache_size=1000)


def repaired_svc(spectrum: str, C: float = 1, memory: str | None = None) -> Pipeline:
    return make_pipeline(Repair(spectrum), svc(C), memory=memory)


def relative_gap(K: Array, labels: Array, z: Array, C: float) -> float:
    """The duality gap of the dual point z = y * alpha, at the best intercept."""
    y, f = 2.0 * labels - 1, K @ z
    b, value = np.sort(y - f)[int(labels.sum()) - 1], np.abs(z).sum() - z @ f / 2
    gap = z @ f / 2 + C * np.maximum(1 - y * (f + b), 0).sum() - value
    return float(gap / value) if value > 0 else np.inf
