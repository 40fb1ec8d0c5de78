"""Plots of held-out results."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import roc_curve

from indefopt.base.arrays import Array, Index
from indefopt.base.component import count
from indefopt.base.errors import IndefoptError, InputError
from indefopt.contracts.task import multiples
from indefopt.data.fold import Fold
from indefopt.learn.base import Estimator
from indefopt.learn.default import with_params
from indefopt.learn.methods import OneMethod
from indefopt.learn.scoring import score_on
from indefopt.learn.validation import Validation
from indefopt.plots.figures import axes, figure_of, name_legend, new_figure
from indefopt.train.budget import Budgeted
from indefopt.train.model import FittedModel
from indefopt.train.parallel import over_folds
from indefopt.train.splits import make_splits
from indefopt.train.trainer import Trainer

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_validation(validation: Validation) -> "Figure":
    """The confusion matrix and the ROC curves or, for numbers, predicted against true.

    Parameters
    ----------
    validation : Validation
        What `cross_validate` returned.

    Returns
    -------
    Figure
    """
    if validation.classes is None:
        figure = new_figure((5.5, 5))
        _draw_fit(figure.subplots(), validation)
        return figure
    figure = new_figure((10.5, 4.8))
    left, right = figure.subplots(1, 2)
    _draw_confusion(left, validation)
    _draw_roc(right, validation)
    return figure


def plot_budget(
    estimator: Estimator,
    X: Any,
    y: Any,
    budgets: Sequence[int] | None = None,
    cv: Any = 5,
    groups: Any = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The held-out accuracy or R squared against `max_support`, from one selection in each fold.

    Parameters
    ----------
    estimator : estimator
        Any classifier or regressor of indefopt.
    X, y : array-like
        As for `fit`.
    budgets : sequence of int, optional
        By default ten, from 2 up to the estimator's `max_support`, or else to 300.
    cv, groups
        As for `cross_validate`.
    ax : Axes, optional
        Where to draw. By default it is a new figure.

    Returns
    -------
    Figure
    """
    with estimator.trainer(X, y, groups=groups) as trainer:
        splits = make_splits(cv, trainer.targets, trainer.targets.kept, trainer.seed)
        if budgets is None:
            most = estimator.max_support or min(len(splits[0][0]) - 1, 300)
            budgets = np.geomspace(min(2, most), most, 10).round().astype(int).tolist()
        if not (sizes := sorted({count("A budget", k) for k in budgets}, reverse=True)):
            raise InputError("budgets is empty. Give at least one value.")
        scores = over_folds(trainer, splits, partial(_scores_by_budget, estimator, sizes))
    ax = axes(ax)
    _draw_band(ax, sizes, np.mean(scores, axis=0), np.std(scores, axis=0))
    score = "accuracy" if estimator.task == "classify" else "R²"
    ax.set(xlabel="Comparisons", ylabel=f"Held-out {score}, with its deviation over folds")
    return figure_of(ax)


def plot_path(
    estimator: OneMethod,
    X: Any,
    y: Any,
    Cs: Sequence[float | str] | None = None,
    cv: Any = 5,
    groups: Any = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The cross-validated error and the support size over C, each solve starting from the last.

    Parameters
    ----------
    estimator : estimator
        One method that has a parameter C.
    X, y : array-like
        As for `fit`.
    Cs : sequence, optional
        By default from 0.01 to 100 times "auto".
    cv, groups
        As for `cross_validate`.
    ax : Axes, optional
        Where to draw. By default it is a new figure.

    Returns
    -------
    Figure
    """
    if not isinstance(estimator, OneMethod):
        raise InputError(f"A path needs one method, not {type(estimator).__name__}.")
    values: Any = multiples(*np.logspace(-2, 2, 9)) if Cs is None else Cs
    if not len(values):
        raise InputError("Cs is empty. Give at least one value.")
    path = [with_params(estimator.method(), {"C": C}) for C in values]
    with estimator.trainer(X, y, groups=groups) as trainer:
        splits = make_splits(cv, trainer.targets, trainer.targets.kept, trainer.seed)
        errors = over_folds(trainer.with_share(2 / 3), splits, partial(_errors_along, path))
        models = _along(trainer, trainer.fold(), path)
    used = [m.solutions[0].parameters.get("C", C) for m, C in zip(models, values)]
    support = [len(model.support) for model in models]
    table = np.array([used, np.mean(errors, axis=0), np.std(errors, axis=0), support])
    C, mean, deviation, sizes = table[:, np.argsort(used)]
    ax = axes(ax)
    twin = ax.twinx()
    _draw_band(ax, C, mean, deviation)
    twin.plot(C, sizes, "s--", color="C1")
    ax.set_xlabel("C")
    error = "error" if estimator.task == "classify" else "1 - R²"
    ax.set_ylabel(f"Held-out {error}, with its deviation over folds", color="C0")
    twin.set_ylabel("Support size", color="C1")
    ax.set_ylim(bottom=0)
    twin.set_ylim(bottom=0)
    return figure_of(ax)


def _along(trainer: Trainer, fold: Fold, path: list[Any]) -> list[FittedModel]:
    outcomes = trainer.path(fold, trainer.kernel(fold), path)
    for outcome in outcomes:
        if isinstance(outcome, IndefoptError):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, FittedModel)]


def _scores_by_budget(
    estimator: Estimator, budgets: list[int], trainer: Trainer, fold: Fold, held: Index
) -> list[float]:
    """The budgets descend, so that the first selection serves them all."""
    shared: Any = vars(trainer) | {"known": []}
    models = (estimator.train(Budgeted(**shared | {"max_support": k}), fold) for k in budgets)
    return [_score(model, trainer, fold, held) for model in models]


def _errors_along(path: list[Any], trainer: Trainer, fold: Fold, held: Index) -> list[float]:
    return [1 - _score(model, trainer, fold, held) for model in _along(trainer, fold, path)]


def _score(model: FittedModel, trainer: Trainer, fold: Fold, held: Index) -> float:
    return score_on(model, fold, held, trainer.targets)[0]


def _draw_band(ax: "Axes", x: Any, mean: Array, deviation: Array) -> None:
    ax.semilogx(x, mean, "o-", color="C0")
    ax.fill_between(x, mean - deviation, mean + deviation, color="C0", alpha=0.15, linewidth=0)


def _draw_fit(ax: "Axes", validation: Validation) -> None:
    ax.scatter(validation.truth, validation.predictions, 12, alpha=0.6, linewidths=0)
    ax.axline((validation.truth[0],) * 2, slope=1, color="black", linewidth=0.6)
    title = "RMSE {rmse:#.3g}, R² {r2:.3f}".format(**validation.metrics)
    ax.set(xlabel="True", ylabel="Predicted when held out", title=title)


def _draw_confusion(ax: "Axes", validation: Any) -> None:
    counts, names = validation.confusion, [f"{label!s:.20}" for label in validation.classes]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    ax.imshow(shares, "Blues", vmin=0, vmax=1)
    if len(names) <= 30:
        ax.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
    for i, j in np.argwhere(counts) if len(names) <= 12 else ():
        colour = "white" if shares[i, j] > 0.5 else "black"
        ax.text(j, i, str(counts[i, j]), ha="center", va="center", color=colour)
    title = f"Accuracy {validation.accuracy:.3f}, baseline {validation.baseline:.3f}"
    ax.set(xlabel="Predicted", ylabel="True", title=title)


def _draw_roc(ax: "Axes", validation: Any) -> None:
    scores = validation.scores.reshape(len(validation.truth), -1)
    curves, names = [], []
    for label, score in zip(validation.classes[-scores.shape[1] :], scores.T):
        if 0 < (member := validation.truth == label).sum() < len(member):
            curves += ax.plot(*roc_curve(member, score)[:2], linewidth=1.2)
            names.append(f"{label!s:.20}")
    ax.plot([0, 1], [0, 1], ":", color="black", linewidth=0.6)
    if 0 < len(names) <= 10:
        name_legend(ax, curves, names, loc="lower right")
    title = f"AUC {validation.metrics['auc']:.3f}"
    ax.set(xlabel="False positive rate", ylabel="True positive rate", title=title)
