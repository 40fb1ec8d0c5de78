"""Searches: the default stack, or the best of named methods and parameters on folds."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import FitFailedWarning

from indefopt.base.arrays import Array, Index
from indefopt.base.component import count
from indefopt.base.errors import IndefoptError, InputError, unknown, warn
from indefopt.contracts.formulation import Formulation
from indefopt.contracts.similarity import Similarity
from indefopt.data.fold import Fold
from indefopt.data.training import TrainingData
from indefopt.learn.base import Estimator, Learn, require_usable
from indefopt.learn.classifier import Classifier
from indefopt.learn.default import (
    MAX_DECOMPOSED,
    peak_between,
    points,
    similarity_grid,
    train_auto,
    unset,
    with_params,
)
from indefopt.learn.docstrings import documented
from indefopt.learn.methods import AnyMethod, IndefiniteSVC, IndefiniteSVR, has_numbers, make_method
from indefopt.learn.regressor import Regressor
from indefopt.learn.scoring import held_out_score, score_on
from indefopt.train.model import FittedModel
from indefopt.train.parallel import over_folds
from indefopt.train.splits import make_splits
from indefopt.train.trainer import Trainer, sole

#: The methods that are compared where a grid, a scorer or a splitter is given, but no method.
USUAL_METHODS = {
    "classify": ("clip", "flip", "square", "ikfd", "one-norm"),
    "regress": ("clip", "flip", "square", "ridge", "one-norm"),
}
PREFIX = "similarity__"


@dataclass(frozen=True, eq=False)
class _Candidate:
    params: dict[str, Any]
    formulation: Formulation
    #: A variant of the data's one similarity, or None for that similarity or mix as it is.
    similarity: Similarity | None

    def learn(self, trainer: Trainer, fold: Fold) -> FittedModel:
        return sole(trainer.path(fold, trainer.kernel(fold, self.similarity), [self.formulation]))


@dataclass(repr=False, eq=False)
class Search(Estimator):
    """Chooses a method and its parameters.

    Within a fold, all candidates share the matrix, its decomposition and each other's solutions.
    """

    formulations: Any = None
    grid: dict[str, Any] | None = None
    cv: Any = 5
    scoring: Any = None
    complete_grid: bool = False

    #: The class of `best_estimator_`.
    _single: ClassVar[type[AnyMethod]]

    def train(self, trainer: Trainer, fold: Fold) -> FittedModel:
        if self._stacks(trainer.data):
            return train_auto(trainer, fold)[0]
        candidates, _, best, _ = self._compare(trainer, fold)
        return candidates[best].learn(trainer, fold)

    def _train_final(self, trainer: Trainer, fold: Fold, learn: Learn | None = None) -> FittedModel:
        if self._stacks(trainer.data):
            return self._stack_final(trainer, fold)
        candidates, scores, best, errors = self._compare(trainer, fold)
        if errors:
            failed = f"{len(errors)} of {scores.size} fits failed, and score NaN. The first: "
            warn(FitFailedWarning, failed, *errors[0].args)
        chosen = candidates[best]
        model = require_usable(super()._train_final(trainer, fold, chosen.learn))
        self._record([candidate.params for candidate in candidates], scores, best)
        self._best: tuple[Any, Similarity | None] = chosen.formulation, chosen.similarity
        return model

    def _stack_final(self, trainer: Trainer, fold: Fold) -> FittedModel:
        """The stack is the one candidate. It is scored by leaving out each sample, or one fold."""

        def learn(timed: Trainer, part: Fold) -> FittedModel:
            model, scores = train_auto(timed, part)
            if part is fold:
                if scores is None:
                    train, held = make_splits(self.cv, timed.targets, fold.rows, timed.seed)[0]
                    other = train_auto(timed, inner := timed.fold(train))[0]
                    score, _ = score_on(other, inner, held, timed.targets)
                else:
                    pieces = [(fold.rows, scores)]
                    score, _ = held_out_score(model.decoder, lambda: pieces, timed.targets)
                self._record([{"formulation": "auto"}], np.array([[score]]), 0)
            return model

        self._best = "auto", None
        return super()._train_final(trainer, fold, learn)

    def _uses_default_search(self) -> bool:
        """Whether nothing is asked for that only a comparison on folds can honour."""
        plain_cv = self.cv is None or (isinstance(self.cv, Integral) and count("cv", self.cv, 2))
        named = (self.formulations, self.grid, self.scoring) != (None, None, None)
        return bool(plain_cv) and not named and getattr(self, "coupling", "auto") == "auto"

    def _stacks(self, data: TrainingData) -> bool:
        return self._uses_default_search() and (
            _can_decompose(data) or self.max_support is not None
        )

    def _is_scale_free(self) -> bool:
        own = [make_method(m, self.task).get_params().values() for m in self._named() or ()]
        return not any(map(has_numbers, [*own, *self._grid().values()]))

    def _compare(
        self, trainer: Trainer, whole: Fold
    ) -> tuple[list[_Candidate], Array, int, list[IndefoptError]]:
        """The candidates, their (n_candidates, n_folds) scores, the best one, and the failures.

        The folds get two thirds of the time, so that some is left for the refit.
        """
        paths, variants = self._paths(trainer, whole), self._variants(trainer, whole)
        candidates = [
            _Candidate(params | variant, formulation, similarity)
            for variant, similarity in variants
            for path in paths
            for params, formulation in path
        ]
        splits = make_splits(self.cv, trainer.targets, whole.rows, trainer.seed)
        if by_default := self._uses_default_search():  # With so many samples, one fold will do.
            splits = splits[:1]
        work = partial(_scores_on_fold, [s for _, s in variants], paths, self.scoring)
        by_fold, failures = zip(*over_folds(trainer.with_share(2 / 3), splits, work))
        errors = [error for some in failures for error in some]
        scores, tie_breaks = np.transpose(by_fold)
        means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
        if np.isinf(means).all():
            raise errors[0] if errors else InputError("scoring gave NaN for every candidate.")
        best = int(np.lexsort((-np.nan_to_num(tie_breaks.mean(axis=1)), -means.round(12)))[0])
        if by_default and (peak := _at_peak(candidates, means, candidates[best])):
            work = partial(_scores_on_fold, [peak.similarity], [[({}, peak.formulation)]], None)
            found, failed = over_folds(trainer.with_share(1 / 2), splits, work)[0]
            if not failed:
                score, _ = found[0]
                return [*candidates, peak], np.vstack([scores, score]), len(candidates), errors
        return candidates, scores, best, errors

    def _named(self) -> list[Any] | None:
        methods = self.formulations
        return list(methods) if isinstance(methods, list | tuple) else methods and [methods]

    def _paths(self, trainer: Trainer, whole: Fold) -> list[list[tuple[dict[str, Any], Any]]]:
        """For each method, its points and formulations, in the order in which they are solved."""
        methods = self._named()
        if methods is None:
            methods = usual_methods(self.task, _can_decompose(trainer.data))
            if len(methods) == 1 and trainer.kernel(whole).gram.psd:
                methods = ["clip"]  # On a valid kernel it is the standard SVM, with no matrix.
            elif trainer.data.outside:  # Clip needs the signs of the eigenvalues.
                methods = [method for method in methods if method != "clip"]
        if not methods:
            raise InputError("formulations is empty. Name at least one method.")
        if "auto" in methods:
            raise InputError(
                'The method "auto" is a stack, and cannot be a candidate. Leave formulations out '
                "to use it, and compare it with others by cross_validate."
            )
        made = [make_method(method, self.task) for method in methods]
        known = {name for formulation in made for name in formulation.get_params()}
        for name in self._grid():
            if name not in known and not name.startswith(PREFIX):
                raise unknown("grid parameter", name, [*known, f"{PREFIX}<name>"])
        gram = trainer.kernel(whole).gram if self._completes() else None
        paths = []
        for method, formulation in zip(methods, made):
            grid = {} if gram is None else unset(formulation, formulation.grid(gram))
            grid |= {k: v for k, v in self._grid().items() if k in formulation.get_params()}
            paths.append(
                [({"formulation": method, **p}, with_params(formulation, p)) for p in points(grid)]
            )
        return paths

    def _variants(self, trainer: Trainer, whole: Fold) -> list[tuple[dict[str, Any], Any]]:
        """Each point of the similarity's grid, and the similarity at it."""
        grid = {k.removeprefix(PREFIX): v for k, v in self._grid().items() if k.startswith(PREFIX)}
        similarity, *others = trainer.data.members
        if others and grid:
            raise InputError(
                f"A mix has no parameter {min(grid)} to search. List its values as members instead."
            )
        if self._completes() and not others:
            grid = similarity_grid(similarity, whole) | grid
        return [
            ({PREFIX + k: v for k, v in p.items()}, with_params(similarity, p) if p else None)
            for p in points(grid)
        ]

    def _completes(self) -> bool:
        return self.grid is None or self.complete_grid

    def _grid(self) -> dict[str, list[Any]]:
        grid = {} if self.grid is None else self.grid
        if not isinstance(grid, dict) or not all(map(_is_list, grid.values())):
            raise InputError(
                f'grid maps names to non-empty lists, as {{"C": [1, 8]}}; not {grid!r}.'
            )
        return {name.removeprefix("formulation__"): list(values) for name, values in grid.items()}

    def _record(self, params: list[dict[str, Any]], scores: Array, best: int) -> None:
        means = scores.mean(axis=1)
        results: dict[str, Any] = {"params": params}
        for name in dict.fromkeys(name for point in params for name in point):
            values = np.fromiter((point.get(name) for point in params), object, len(params))
            results[f"param_{name}"] = np.ma.masked_array(values, [name not in p for p in params])
        results |= {f"split{f}_test_score": column for f, column in enumerate(scores.T)}
        results |= {"mean_test_score": means, "std_test_score": scores.std(axis=1)}
        losses = np.nan_to_num(-means.round(12), nan=np.inf)
        results["rank_test_score"] = (np.sort(losses).searchsorted(losses) + 1).astype(np.int32)
        self.cv_results_, self.n_splits_ = results, scores.shape[1]
        self.best_index_, self.best_params_ = best, params[best]
        self.best_score_ = float(means[best])

    @property
    def best_estimator_(self) -> AnyMethod:
        model, (formulation, similarity) = self._fitted, self._best
        shared: dict[str, Any] = {f.name: getattr(self, f.name, None) for f in fields(self._single)}
        shared |= {"formulation": formulation, "similarity": similarity or self.similarity}
        if self.preprocess == "auto" and formulation != "auto":
            shared["preprocess"] = self.preprocess_  # The chosen values may be numbers.
        best = self._single(**shared).set_fitted(model, self.inputs_)
        for name in ("n_samples_", "preprocess_", "metadata_"):
            setattr(best, name, getattr(self, name))
        return best

    def save(self, path: Any, metadata: dict[str, Any] | None = None) -> None:
        """Write `best_estimator_` as a model file. The parameters are those of its `save`."""
        self.best_estimator_.save(path, metadata)


@documented
@dataclass(repr=False, eq=False)
class IndefiniteSVCCV(Search, Classifier):
    """A classifier that tunes itself: the one to use if in doubt.

    Parameters
    ----------
    {search}
    {classifier}

    Attributes
    ----------
    {searched}
    {classes}
    {fitted}
    """

    _single = IndefiniteSVC


@documented
@dataclass(repr=False, eq=False)
class IndefiniteSVRCV(Search, Regressor):
    """A regressor that tunes itself: the one to use if in doubt.

    Parameters
    ----------
    {search}
    {regressor}

    Attributes
    ----------
    {searched}
    {fitted}
    """

    _single = IndefiniteSVR


#: For each task, the estimator of one method and the search.
ESTIMATORS: dict[str, Any] = {
    "classify": (IndefiniteSVC, IndefiniteSVCCV),
    "regress": (IndefiniteSVR, IndefiniteSVRCV),
}


def usual_methods(task: str, can_decompose: bool = True) -> list[str]:
    """The methods that a comparison tries, unless others are named."""
    return list(USUAL_METHODS[task]) if can_decompose else ["one-norm"]


def _can_decompose(data: TrainingData) -> bool:
    return data.n <= MAX_DECOMPOSED or data.landmarks is not None


def _at_peak(candidates: list[_Candidate], scores: Array, best: _Candidate) -> _Candidate | None:
    """`best`, with its similarity's one searched parameter moved to where the scores peak."""
    names = [name for name in best.params if name.startswith(PREFIX)]
    if len(names) != 1:
        return None
    tried = [candidate.params[names[0]] for candidate in candidates]
    if (value := peak_between(tried, scores, best.params[names[0]])) is None:
        return None
    similarity = with_params(best.similarity, {names[0].removeprefix(PREFIX): value})
    return _Candidate(best.params | {names[0]: value}, best.formulation, similarity)


def _scores_on_fold(
    similarities: list[Similarity | None], paths: list[list[Any]], scoring: Any,
    trainer: Trainer, fold: Fold, held: Index,
) -> tuple[list[tuple[float, float]], list[IndefoptError]]:  # fmt: skip
    """Each candidate's score and tie-breaker on the rows `held`, and the errors of failures."""
    scores, errors = [], []
    for similarity in similarities:
        for outcome in _outcomes(trainer, fold, similarity, paths):
            if isinstance(outcome, FittedModel):
                scores.append(score_on(outcome, fold, held, trainer.targets, scoring))
            else:
                scores.append((np.nan, np.nan))
                errors.append(outcome.with_traceback(None))
    return scores, errors


def _outcomes(
    trainer: Trainer, fold: Fold, similarity: Similarity | None, paths: list[list[Any]]
) -> Iterator[FittedModel | IndefoptError]:
    """Each candidate's model on `fold`. One that fails yields its error; the others still run."""
    kernel = trainer.kernel(fold, similarity)
    for path in paths:
        try:
            yield from trainer.path(fold, kernel, [formulation for _, formulation in path])
        except IndefoptError as error:
            yield from [error] * len(path)


def _is_list(values: Any) -> bool:
    return (isinstance(values, list | tuple | range) or np.ndim(values) == 1) and len(values) > 0
