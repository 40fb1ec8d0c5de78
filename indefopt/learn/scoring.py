"""Predictions for held-out samples, and their score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from indefopt.base.arrays import Array, Index
from indefopt.base.errors import InputError, Setting
from indefopt.data.fold import Fold
from indefopt.learn.classes import Classes
from indefopt.learn.probability import Evidence, calibrated, probabilities
from indefopt.train.model import FittedModel
from indefopt.train.targets import Targets

_SPELLINGS = {"auc": "roc_auc", "rmse": "neg_root_mean_squared_error"}


@dataclass(frozen=True, eq=False)
class Predictions:
    """The targets of some samples, and what a model made of them."""

    truth: Array
    predicted: Array
    #: As `decision_function` and `predict_proba` give them, for all of `classes`.
    scores: Array | None = None
    probabilities: Array | None = None
    classes: Array | None = None

    @classmethod
    def of(
        cls, decoder: Any, scores: Array, targets: Targets, held: Index,
        platt: Any = None, decide: bool = True,
    ) -> Self:  # fmt: skip
        """From the tasks' scores for the rows `held`. A class that training lacked scores -inf.

        `platt` is a calibrated decoder, if probabilities are wanted.
        """
        truth, predicted = targets.labels(held), decoder.predict(scores)
        if not isinstance(targets, Classes):
            return cls(truth, predicted, predicted)
        classes = targets.classes[np.unique(targets.y[targets.kept])]
        decided = decoder.decide(scores) if decide else None
        if decided is not None and len(decoder.classes) < len(classes):
            known = np.column_stack([-decided, decided]) if decided.ndim == 1 else decided
            decided = np.full((len(held), len(classes)), -np.inf)
            decided[:, classes.searchsorted(decoder.classes)] = known
        if platt is None:
            return cls(truth, predicted, decided, classes=classes)
        chances = probabilities(platt, scores) @ (platt.classes[:, None] == classes)
        return cls(truth, predicted, decided, chances, classes)

    @classmethod
    def joined(cls, parts: Sequence[Self], order: Index | slice = slice(None)) -> Self:
        """The samples of all parts, in this order. One finite score takes the place of -inf."""
        columns = zip(*((p.truth, p.predicted, p.scores, p.probabilities) for p in parts))
        arrays: Any = [None if c[0] is None else np.concatenate(c)[order] for c in columns]
        if arrays[2] is not None and (lacking := arrays[2] == -np.inf).any():
            arrays[2][lacking] = arrays[2][~lacking].min() - 1
        return replace(cls(*arrays), classes=parts[0].classes)


def score_on(
    model: FittedModel, fold: Fold, held: Index, targets: Targets, scoring: Any = None
) -> tuple[float, float]:
    """The `held_out_score` on the rows `held` of a model that was trained on `fold`."""
    pieces = partial(model.held_out_in_pieces, fold, held)
    return held_out_score(model.decoder, pieces, targets, scoring)


def held_out_score(
    decoder: Any, pieces: Callable[[], Iterable[tuple[Index, Array]]], targets: Targets,
    scoring: Any = None,
) -> tuple[float, float]:  # fmt: skip
    """A candidate's score and a tie-breaker. `pieces` gives held-out rows and their tasks' scores.

    Samples count by `sample_weight`. Class weights are for training alone.
    """
    is_classes, platt = isinstance(targets, Classes), None
    if is_classes and scoring is not None and _asks_for(scoring) in (None, "predict_proba"):
        # Calibration on the same samples flatters all candidates alike.
        evidence = [Evidence.of(decoder, scores, targets.labels(at)) for at, scores in pieces()]
        platt = calibrated(decoder, evidence)
    columns, least, made = [], [], []
    for at, scores in pieces():
        columns.append((at, decoder.predict(scores)))
        if is_classes:
            least.append(decoder.margins(scores, targets.labels(at)))
        if scoring is not None:
            made.append(Predictions.of(decoder, scores, targets, at, platt))
    held, predicted = map(np.concatenate, zip(*columns))
    weight, truth = targets.sample_weight[held], targets.labels(held)
    if is_classes:
        usual, margins = weight @ (predicted == truth) / weight.sum(), np.concatenate(least)
        margins = margins[np.isfinite(margins)] if np.isfinite(margins).any() else np.zeros(1)
        tie_break = margins.mean() / (margins.std() + 0.1 * np.abs(margins).mean() or 1)
    else:
        tie_break = -np.average((predicted - truth) ** 2, weights=weight)
        variance = np.average((truth - np.average(truth, weights=weight)) ** 2, weights=weight)
        usual = 1 + tie_break / (variance if np.ptp(truth) else targets.y[targets.kept].var() or 1)
    if scoring is not None:
        usual = scored(scoring, Predictions.joined(made), weight)
    return float(usual), float(tie_break)


def needs_probabilities(scoring: Any, estimator: Any) -> bool:
    """Whether to calibrate for a scorer. One that does not say gets what the estimator has."""
    if scoring is None:
        return False
    asked = _asks_for(scoring)
    is_wanted = (
        getattr(estimator, "probability", False) if asked is None else asked == "predict_proba"
    )
    return is_wanted and estimator.task == "classify"


def scored(scoring: Any, made: Predictions, weight: Array | None = None) -> float:
    """The score by a scorer of scikit-learn. As in GridSearchCV, it may take no weights."""
    scorer, more = _scorer(scoring), {}
    takes = signature(getattr(scorer, "_score_func", scorer)).parameters
    if weight is not None and (weight != 1).any() and "sample_weight" in takes:
        more["sample_weight"] = weight
    model = _Regressor(made) if made.classes is None else _Classifier(made)
    try:
        return float(scorer(model, np.arange(len(made.truth))[:, None], made.truth, **more))
    except ValueError as error:
        raise InputError(Setting("scoring", scoring), f" fails on these labels: {error}") from error


def scorer_name(scoring: Any) -> Any:
    """`scoring`, with the names of our own metrics in scikit-learn's spelling."""
    return _SPELLINGS.get(scoring, scoring) if isinstance(scoring, str) else scoring


def _scorer(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer

    try:
        return get_scorer(scorer_name(scoring))
    except ValueError as error:
        raise InputError(str(error)) from error


def _asks_for(scoring: Any) -> Any:
    """The method or methods that a scorer calls, if it says."""
    return getattr(_scorer(scoring), "_response_method", None)


@dataclass(eq=False, repr=False)
class _Classifier(ClassifierMixin, BaseEstimator):
    """What scikit-learn's scorers see: a classifier whose samples are numbers of predictions."""

    made: Predictions

    @property
    def classes_(self) -> Any:
        return self.made.classes

    def predict(self, X: Index) -> Array:
        return self.made.predicted[X[:, 0]]

    def decision_function(self, X: Index) -> Array:
        return np.asarray(self.made.scores)[X[:, 0]]

    def predict_proba(self, X: Index) -> Array:
        if self.made.probabilities is None:
            raise InputError(
                "The scorer needs probabilities. Set ", Setting("probability", True), "."
            )
        return self.made.probabilities[X[:, 0]]


@dataclass(eq=False, repr=False)
class _Regressor(RegressorMixin, BaseEstimator):
    """The same for numbers."""

    made: Predictions

    def predict(self, X: Index) -> Array:
        return self.made.predicted[X[:, 0]]
