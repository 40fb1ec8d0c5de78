"""Each method as one would write it with NumPy and scikit-learn."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, SVR

from benchmarks.voting import Voting

Array: TypeAlias = NDArray[Any]
SINGLE_FROM = 800  # The size from which indefopt decomposes in single precision.


class Repair(TransformerMixin, BaseEstimator):
    """A spectrum repair, with the consistent map for new rows.

    Shift needs one eigenvalue, from `eigsh`. Clip and flip use `eigh`, in single precision from
    `single_from` samples up.
    """

    def __init__(self, spectrum: str = "clip", single_from: float = SINGLE_FROM) -> None:
        self.spectrum, self.single_from = spectrum, single_from

    def fit_transform(self, S: Array, y: Any = None) -> Array:
        if self.spectrum == "shift":
            start = np.random.default_rng(0).normal(size=len(S))
            (least,) = eigsh(S, 1, which="SA", v0=start, tol=1e-6, return_eigenvectors=False)
            self.map_, K = None, S.copy()
            K[np.diag_indices(len(K))] -= min(least, 0)
            return K
        if len(S) < self.single_from:
            values, U = np.linalg.eigh(S)
        else:  # NumPy's `eigh` would work in double precision whatever it is given.
            single = S.astype(np.float32).T
            values, U = eigh(single, driver="evd", overwrite_a=True, check_finite=False)
        kept = values != 0 if self.spectrum == "flip" else values > 0
        values, U = values[kept], U[:, kept]
        self.map_, features = (U, np.sign(values)), U * np.sqrt(np.abs(values))
        return features @ features.T

    def fit(self, S: Array, y: Any = None) -> Self:
        self.fit_transform(S)
        return self

    def transform(self, S: Array) -> Array:
        if self.map_ is None:
            return S
        U, signs = self.map_
        return S.astype(U.dtype, copy=False) @ U * signs @ U.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def svc(C: float = 1) -> SVC:
    return SVC(kernel="precomputed", C=C, cache_size=1000)


def repaired_svc(spectrum: str, C: float = 1, memory: str | None = None) -> Pipeline:
    return make_pipeline(Repair(spectrum), svc(C), memory=memory)


class _Folded(BaseEstimator):
    """A repair and an SVM, with the repair's map folded into the coefficients, as indefopt does."""

    rule_: Voting

    def __init__(self, spectrum: str = "flip", C: float = 1) -> None:
        self.spectrum, self.C = spectrum, C

    def predict(self, S: Array) -> Array:
        return self.rule_.predict(S)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


class FoldedSVC(ClassifierMixin, _Folded):
    def fit(self, S: Array, y: Any) -> Self:
        repair = Repair(self.spectrum)
        model = svc(self.C).fit(repair.fit_transform(S), y)
        self.classes_, k = model.classes_, len(model.classes_)
        # LIBSVM keeps, for each support vector, a coefficient against each other class.
        pair, own = np.zeros((k, k), int), np.repeat(np.arange(k), model.n_support_)
        pair[np.triu_indices(k, 1)] = np.arange(n_pairs := k * (k - 1) // 2)
        other = np.arange(k - 1)[:, None] + (np.arange(k - 1)[:, None] >= own)
        Z = np.zeros((n_pairs, len(S)))
        Z[(pair + pair.T)[own, other], model.support_] = model.dual_coef_
        sign = -1 if k == 2 else 1  # scikit-learn flips the signs for two classes.
        coef = repair.transform(sign * Z).T.astype(np.float64)  # The map is symmetric.
        self.rule_ = Voting(coef, sign * model.intercept_, self.classes_)
        return self


class FoldedSVR(RegressorMixin, _Folded):
    def fit(self, S: Array, y: Any) -> Self:
        repair, z = Repair(self.spectrum), np.zeros((1, len(S)))
        model = SVR(kernel="precomputed", C=self.C, cache_size=1000).fit(repair.fit_transform(S), y)
        z[:, model.support_] = model.dual_coef_
        self.rule_ = Voting(repair.transform(z).T.astype(np.float64), model.intercept_, None)
        return self


def relative_gap(K: Array, labels: Array, z: Array, C: float) -> float:
    """The duality gap of the dual point z = y * alpha, at the best intercept."""
    y, f = 2.0 * labels - 1, K @ z
    b, value = np.sort(y - f)[int(labels.sum()) - 1], np.abs(z).sum() - z @ f / 2
    gap = z @ f / 2 + C * np.maximum(1 - y * (f + b), 0).sum() - value
    return float(gap / value) if value > 0 else np.inf
