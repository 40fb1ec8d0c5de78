"""The method "auto": a stack of least-squares SVMs on a mix, or on variants of one similarity."""

from dataclasses import fields, replace
from itertools import product
from typing import Any

import numpy as np

from indefopt.base.arrays import Array
from indefopt.base.component import Component
from indefopt.contracts.similarity import Similarity
from indefopt.data.fold import Fold, Kernel
from indefopt.data.members import own_copy
from indefopt.data.training import TrainingData
from indefopt.learn.imbalance import shift_threshold
from indefopt.registry import installed
from indefopt.train.budget import Budgeted
from indefopt.train.mixing import least_squares_on_sum, stacked
from indefopt.train.model import FittedModel
from indefopt.train.targets import Targets
from indefopt.train.trainer import Trainer, sole

#: With more samples than this, a matrix is not decomposed unless a method is named.
MAX_DECOMPOSED = 5000
#: With more vectors than this, the members of a mix are summed, and only the sum is decomposed.
MAX_STACKED = 1500
#: The landmarks that a stack gets above MAX_DECOMPOSED samples.
MANY_LANDMARKS = 1500
_USUAL = {
    "vectors": ["rbf"],
    "strings": ["lcs", "string-kernel"],
    "series": ["dtw"],
    "similarity": ["precomputed"],
    "distance": ["distance"],
}


def train_auto(trainer: Trainer, fold: Fold) -> tuple[FittedModel, Array | None]:
    """The stack and, if it has fair ones, the scores of its samples when each is left out."""
    members, targets = trainer.data.members, trainer.targets
    candidates = [(member, layer) for layer, member in enumerate(members)]
    if len(members) == 1:
        grid = points(similarity_grid(members[0], fold))
        candidates = [(with_params(members[0], point), 0) for point in grid]
    n_classes = len(np.unique(targets.y[fold.rows])) if targets.task == "classify" else 0
    if isinstance(trainer, Budgeted) and trainer.binds(fold, len(candidates)):
        kernel = trainer.selected(fold, candidates)
        if n_classes > 2:
            return _by_pairs(trainer, fold, kernel), None
        model, scores = trainer.stacked(fold, kernel)
        # The selection saw every sample, so these scores are not fair ones.
        return _with_rare_classes(model, scores, targets, fold), None
    if n_classes > 2 and trainer.data.landmarks is not None and len(fold.basis) < 3 * n_classes:
        return _by_pairs(trainer, fold, trainer.kernel(fold)), None
    if len(members) > 1 and members[0].takes == "vectors" and len(fold.basis) > MAX_STACKED:
        model, scores = least_squares_on_sum(trainer, fold)
    else:
        model, scores = stacked(trainer, fold, candidates)
    model = _with_rare_classes(model, scores, targets, fold)
    return model, scores + getattr(model.decoder, "shift", 0)


def _by_pairs(trainer: Trainer, fold: Fold, kernel: Kernel) -> FittedModel:
    """The standard SVM. On few columns, least squares lets some classes mask others."""
    return sole(trainer.path(fold, kernel, [installed().make("method", "flip")]))


def _with_rare_classes(
    model: FittedModel, scores: Array, targets: Targets, fold: Fold
) -> FittedModel:
    if targets.task != "classify":
        return model
    return shift_threshold(model, scores, targets.y[fold.rows], targets.weights(fold.rows))


def reduced_for_large_data(data: TrainingData, targets: Targets) -> tuple[TrainingData, int | None]:
    """The data that the default trains on, and the landmarks that it needs, if samples are many.

    A mix of vectors then gives way to its first member, if that is a valid kernel. Landmarks serve
    where only the stack will do: for any other mix; for numbers, where nearly every sample would be
    a support vector; and where one class has nine tenths of the samples, so that an SVM's scores
    say little of the others.
    """
    if data.n <= MAX_DECOMPOSED:
        return data, None
    if (first := data.members[0]).psd and first.takes == "vectors":
        data = replace(data, members=[first], schema=replace(data.schema, n_members=1))
    is_lopsided = np.bincount(targets.strata).max() > 0.9 * data.n
    stacks = len(data.members) > 1 or targets.task == "regress" or is_lopsided
    return data, MANY_LANDMARKS if stacks else None


def similarity_grid(similarity: Similarity, fold: Fold) -> dict[str, list[Any]]:
    """A similarity's own grid on the samples of `fold`, less the parameters that are set."""
    return unset(similarity, similarity.grid(fold.training_samples(similarity)))


def unset(plugin: Component, grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A plugin's own grid, less the parameters that the user has set on it."""
    defaults = {field.name: field.default for field in fields(plugin)}
    return {name: tried for name, tried in grid.items() if getattr(plugin, name) == defaults[name]}


def peak_between(tried: list[Any], scores: Array, best: Any) -> float | None:
    """The top of the parabola through the scores of `best` and its neighbours, on a log scale.

    Each value counts with its greatest score. None unless `best` lies between positive floats. The
    fall to both sides tells more than the small differences near the top, which are mostly noise.
    """
    if not all(isinstance(value, float) and value > 0 for value in tried):
        return None
    values = sorted(set(tried))
    if (at := values.index(best)) in (0, len(values) - 1):
        return None
    near = values[at - 1 : at + 2]
    tops = np.array([scores[np.equal(tried, value)].max() for value in near])
    if not (np.isfinite(tops).all() and np.ptp(tops)):
        return None
    curvature, slope, _ = np.polyfit(np.log(near), tops, 2)
    return float(np.exp(-slope / (2 * curvature)))


def points(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Each combination of a grid's values. The last parameter changes fastest."""
    return [dict(zip(grid, values)) for values in product(*grid.values())]


def with_params(plugin: Any, params: dict[str, Any]) -> Any:
    """A copy of a plugin with these parameters."""
    return own_copy(plugin).set_params(**params)


def usual_similarity(kind: str) -> str:
    """The one similarity for a kind of data: the first of its list whose library is installed."""
    usable = (n for n in _USUAL[kind] if not installed().make("similarity", n).unavailable())
    return next(usable, _USUAL[kind][0])
