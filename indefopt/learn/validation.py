"""How well an estimator does on samples that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from indefopt.base.arrays import Array, Index
from indefopt.base.component import count
from indefopt.base.errors import InputError, Setting, warn
from indefopt.data.fold import Fold
from indefopt.learn.base import Estimator
from indefopt.learn.calibration import with_probabilities
from indefopt.learn.metrics import auc_of, baseline_of, confusion_of, metrics_of
from indefopt.learn.permutation import permuted_targets
from indefopt.learn.scoring import Predictions, needs_probabilities, scored, scorer_name
from indefopt.train.parallel import over_folds
from indefopt.train.splits import make_splits
from indefopt.train.trainer import Trainer

MAX_PERMUTATIONS = 100_000


@dataclass(frozen=True, eq=False)
class Validation:
    """The outcome of `cross_validate`.

    Attributes
    ----------
    metrics : dict
        Over all held-out samples: "accuracy", "balanced_accuracy" and "auc" for classes, or "rmse"
        and "r2" for numbers, and before them the scorer that was asked for, under its name. With
        many classes "auc" is the mean over the classes, each against the rest.
    fold_metrics : dict of ndarray of shape (n_folds,)
        The same for each fold.
    baseline : float
        The accuracy of always naming the commonest class, or the RMSE of always the mean.
    held_out, folds : ndarray of shape (n_held_out,)
        The position of each held-out sample, ascending, and its fold. Most often that is every
        sample once, but the only sample of a class is never held out.
    truth, predictions : ndarray of shape (n_held_out,)
        Their targets, and what the model of their fold predicted.
    scores : ndarray of shape (n_held_out,) or (n_held_out, n_classes)
        That model's `decision_function`, or for numbers its predictions.
    classes : ndarray of shape (n_classes,) or None
        The labels, sorted.
    confusion : ndarray of shape (n_classes, n_classes) or None
        The counts, with a row for each true class and a column for each predicted one.
    permutation_scores : ndarray of shape (n_permutations,)
        `tested` under each permutation of the targets.
    tested : str
        The metric of the permutation test: the one asked for, or else "balanced_accuracy" or "r2".
    p_value : float or None
        The share of the permutations, with the true targets counted in, that score as well.
    accuracy, fold_accuracies
        For classes, the entries "accuracy" of `metrics` and `fold_metrics`.
    """

    metrics: dict[str, float]
    fold_metrics: dict[str, Array]
    baseline: float
    held_out: Index
    folds: Index
    truth: Array
    predictions: Array
    scores: Array
    classes: Array | None
    permutation_scores: Array
    tested: str

    @property
    def confusion(self) -> Array | None:
        if self.classes is None:
            return None
        return confusion_of(self.truth, self.predictions, self.classes)

    @property
    def p_value(self) -> float | None:
        as_good = self.permutation_scores >= self.metrics[self.tested] - 1e-12
        return float((as_good.sum() + 1) / (len(as_good) + 1)) if len(as_good) else None

    @property
    def accuracy(self) -> float:
        return self._of_classes(self.metrics)

    @property
    def fold_accuracies(self) -> Array:
        return self._of_classes(self.fold_metrics)

    def _of_classes(self, table: dict[str, Any]) -> Any:
        if self.classes is None:
            raise AttributeError('A regressor has no accuracy. See metrics["rmse"] and ["r2"].')
        return table["accuracy"]


def cross_validate(
    estimator: Estimator,
    X: Any,
    y: Any,
    cv: Any = 5,
    groups: Any = None,
    *,
    refit: bool = False,
    scoring: Any = None,
    permutations: int = 0,
) -> Validation:
    """Evaluate an estimator on held-out folds, with a costly matrix computed only once.

    All that the estimator learns, a search's choice and the weights of a mix included, is learned
    within each fold. Its `time_limit` is for the whole call, and a refit gets at least half of it.

    Parameters
    ----------
    estimator : estimator
        Any of indefopt's classifiers or regressors.
    X, y : array-like
        As for `fit`.
    cv : int, splitter or list of splits, default=5
        A number gives shuffled, stratified folds, in which identical samples stay together.
    groups : array-like of shape (n,), optional
        Samples of one group are never split across folds.
    refit : bool, default=False
        Whether to fit `estimator` on all the data too.
    scoring : str or callable, optional
        A scorer of scikit-learn to report. By default it is the estimator's own, if it has one.
    permutations : int, default=0
        How often to repeat the evaluation with shuffled targets, for a p-value. Groups with one
        target swap it as wholes, and other groups are shuffled within themselves.

    Returns
    -------
    Validation
    """
    if not isinstance(estimator, Estimator):
        raise InputError(
            f"cross_validate takes an estimator of indefopt, not {type(estimator).__name__}. For "
            "others, use scikit-learn's."
        )
    if count("permutations", permutations, least=0) > MAX_PERMUTATIONS:
        raise InputError(Setting("permutations"), f" may be at most {MAX_PERMUTATIONS:,}.")
    scoring = scorer_name(getattr(estimator, "scoring", None) if scoring is None else scoring)
    with estimator.trainer(X, y, groups=groups) as trainer:
        targets = trainer.targets
        splits, units = make_splits(cv, targets, targets.kept, trainer.seed), targets.groups
        shuffles = list(permuted_targets(targets.y, units, splits, permutations, trainer.seed))
        work = partial(_predict, estimator, scoring, shuffles)
        fit = partial(estimator.fit_with, trainer) if refit else None
        by_fold = over_folds(trainer.with_share(0.5 if refit else 1), splits, work, fit)
    if late := sum(is_late for _, is_late in by_fold):
        warn(
            ConvergenceWarning,
            f"{late} of {len(splits)} folds ran out of time, so the figures are those of "
            "unfinished models. Raise ", Setting("time_limit"), ".",
        )  # fmt: skip
    true, *shuffled = zip(*(runs for runs, _ in by_fold))
    return _summary(true, shuffled, [held for _, held in splits], scoring)


def _predict(
    estimator: Estimator, scoring: Any, shuffles: Sequence[Array],
    trainer: Trainer, fold: Fold, held: Index,
) -> tuple[list[Predictions], bool]:  # fmt: skip
    """A fold's predictions for the true targets and each shuffle, and whether time ran out."""
    if shuffles:
        fold.remembered = []
    calibrate = needs_probabilities(scoring, estimator)
    runs, is_late = [], False
    for number, y in enumerate([trainer.targets.y, *shuffles]):
        targets = replace(trainer.targets, y=y)
        own = replace(trainer, targets=targets).with_share(1 / (len(shuffles) + 1 - number))
        model = estimator.train(own, fold)
        platt = with_probabilities(model, estimator.train, own, fold).decoder if calibrate else None
        made, decide = [], scoring is not None or not number
        for rows, scores in model.held_out_in_pieces(fold, held):
            made.append(Predictions.of(model.decoder, scores, targets, rows, platt, decide))
        runs.append(Predictions.joined(made))
        is_late |= model.ran_out_of_time
    return runs, is_late


def _summary(
    true: Sequence[Predictions], shuffled: Sequence[Sequence[Predictions]],
    held: Sequence[Index], scoring: Any,
) -> Validation:  # fmt: skip
    task = "regress" if true[0].classes is None else "classify"
    usual = "r2" if task == "regress" else "balanced_accuracy"
    tested = usual if scoring is None else scoring if isinstance(scoring, str) else "score"

    def figures(made: Predictions, strict: bool = True) -> dict[str, float]:
        found = metrics_of(task, made.truth, made.predicted)
        if made.classes is not None and made.scores is not None:
            found["auc"] = auc_of(made.truth, made.scores, made.classes)
        if scoring is None:
            return found
        try:
            return {tested: scored(scoring, made)} | found
        except InputError:
            if strict:
                raise
            return {tested: np.nan} | found  # A small fold may lack a class.

    rows, by_fold = np.concatenate(held), [figures(made, strict=False) for made in true]
    order = np.argsort(rows, kind="stable")
    pooled = Predictions.joined(true, order)
    metrics = figures(pooled)
    assert pooled.scores is not None
    return Validation(
        metrics,
        {name: np.array([found[name] for found in by_fold]) for name in metrics},
        baseline_of(task, pooled.truth),
        rows[order],
        np.repeat(np.arange(len(held)), list(map(len, held)))[order],
        pooled.truth,
        pooled.predicted,
        pooled.scores,
        pooled.classes,
        np.array([figures(Predictions.joined(run, order))[tested] for run in shuffled]),
        tested,
    )
