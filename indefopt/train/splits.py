"""Splits for cross-validation."""

from numbers import Real
from typing import Any

import numpy as np

from indefopt.base.arrays import Index
from indefopt.base.component import count
from indefopt.base.errors import InputError
from indefopt.train.targets import Targets


def make_splits(cv: Any, targets: Targets, rows: Index, seed: int) -> list[tuple[Index, Index]]:
    """(training, held-out) parts of `rows`, for a number of folds, a splitter or a list of splits.

    A number gives shuffled folds, stratified, that keep each group together.
    """
    if not isinstance(cv, Real | str | None):
        return _given_splits(cv, targets, rows)
    k, y = count("cv", 5 if cv is None else cv, least=2), targets.strata[rows]
    # If identical samples cannot be kept together, the user's own groups still are.
    for groups in (targets.groups, targets.given_groups):
        rng = np.random.default_rng(seed)
        if groups is None:
            units, fold = np.arange(len(y)), np.empty(len(y), int)
            fold[np.lexsort((rng.random(len(y)), y))] = units % k
        else:
            units = np.unique(groups[rows], return_inverse=True)[1]
            fold = _by_group(y, units, k, rng)
        if targets.given_groups is None:  # Held out, a lone sample would take its stratum along.
            fold[np.isin(units, units[np.bincount(y)[y] == 1])] = -1
        parts = [(rows[fold != f], rows[fold == f]) for f in range(k) if (fold == f).any()]
        if parts and all(targets.can_learn_from(train) for train, _ in parts):
            return parts
    unit = "samples" if targets.given_groups is None else "groups"
    raise InputError(f"Cross-validation needs {targets.least_data.format(unit=unit)}.")


def _given_splits(cv: Any, targets: Targets, rows: Index) -> list[tuple[Index, Index]]:
    every = np.arange(len(targets.y))
    try:
        if hasattr(cv, "split"):
            more = [] if targets.given_groups is None else [targets.given_groups[rows]]
            cv, every = cv.split(np.zeros(len(rows)), targets.y[rows], *more), rows
        parts = [(np.intersect1d(rows, every[a]), np.intersect1d(rows, every[b])) for a, b in cv]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"cv must be a number, a splitter or (train, test) pairs: {error}"
        ) from error
    if not parts:
        raise InputError("cv gives no folds. Pass a number, or a list rather than a generator.")
    if not all(len(held) for _, held in parts):
        raise InputError("A fold of cv holds out no sample that has a weight. Leave that fold out.")
    return parts


def _by_group(y: Index, groups: Index, k: int, rng: np.random.Generator) -> Index:
    """Largest first, give each group to the fold that has the least of the group's strata."""
    shares = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(shares, (groups, y), 1 / np.bincount(y)[y])
    held, fold = np.zeros((k, shares.shape[1])), np.empty(len(shares), int)
    for group in np.lexsort((rng.random(len(shares)), -shares.sum(axis=1))):
        fold[group] = np.argmin(held @ (shares[group] + 1e-9))
        held[fold[group]] += shares[group]
    return fold[groups]
