"""Scores on samples that a model has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from indefopt.base.arrays import Array, Index
from indefopt.base.errors import InputError
from indefopt.learn.base import Classifier
from indefopt.learn.folds import make_folds
from indefopt.learn.inputs import Targets
from indefopt.learn.job import Trained
from indefopt.learn.machine import Machine
from indefopt.learn.probability import calibrate, probabilities


@dataclass(frozen=True, eq=False)
class Validation:
    """The outcome of `cross_validate`."""

    #: The share of held-out samples that were classified rightly, overall and in each fold.
    accuracy: float
    fold_accuracies: Array


def cross_validate(
    estimator: Classifier, X: Any, y: Any, cv: Any = 5, groups: Any = None, *, refit: bool = False
) -> Validation:
    """The accuracy of `estimator` on held-out folds, with a costly matrix computed only once.

    All that the estimator learns, an IndefiniteSVCCV's choice included, is learned within each
    fold. With `refit` it is then also fitted on all the data.
    """
    with estimator._job(X, y, groups=groups) as job:
        right = []
        for rows, held in make_folds(cv, job.targets, job.targets.kept, job.seed):
            trained = estimator._train(job, rows)
            right.append(
                trained.classes[trained.machine.choose(trained.scores(held))] == job.targets.y[held]
            )
            del trained  # Its matrix goes before the next is made.
        if refit:
            estimator._fit_job(job)
    return Validation(
        float(np.concatenate(right).mean()), np.array([part.mean() for part in right])
    )


def held_out_score(
    trained: Trained, targets: Targets, held: Index, scoring: Any
) -> tuple[float, float]:
    """The weighted score on the samples `held`, and their mean margin over its deviation."""
    machine, scores = trained.machine, trained.scores(held)
    y, weight = targets.y[held], targets.weight[held]
    seen = np.isin(y, trained.classes)
    local = trained.classes.searchsorted(y[seen])
    margins = machine.margins(scores[seen], local) if seen.any() else np.zeros(1)
    separation = float(margins.mean() / (margins.std() + 0.1 * np.abs(margins).mean() or 1))
    if scoring is None or scoring == "accuracy":
        return float(
            weight @ (trained.classes[machine.choose(scores)] == y) / weight.sum()
        ), separation
    from sklearn.metrics import get_scorer

    try:
        scorer = get_scorer(scoring)
    except ValueError as error:
        raise InputError(str(error)) from error
    model = _OnScores(
        machine, targets.classes[trained.classes], scores[seen], machine.codes.T[local]
    )
    extra = {} if (weight == 1).all() else {"sample_weight": weight}
    try:
        return float(scorer(model, scores, targets.classes[y], **extra)), separation
    except ValueError as error:
        raise InputError(f"scoring={scoring!r} fails on these labels: {error}") from error


@dataclass(eq=False, repr=False)
class _OnScores(ClassifierMixin, BaseEstimator):
    """What scikit-learn's scorers see: a classifier whose samples are the problems' scores."""

    machine: Machine
    classes_: Array
    scores: Array
    sides: Array

    def predict(self, scores: Array) -> Array:
        return self.classes_[self.machine.choose(scores)]

    def decision_function(self, scores: Array) -> Array:
        return self.machine.decide(scores)

    def predict_proba(self, scores: Array) -> Array:
        return probabilities(
            replace(self.machine, slopes=calibrate(self.scores, self.sides)), scores
        )
