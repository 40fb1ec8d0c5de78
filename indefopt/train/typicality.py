"""How close samples are to a model, as a rank among its own training samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.data.fold import Fold
from indefopt.gram.profile import evenly

if TYPE_CHECKING:
    from indefopt.train.model import FittedModel

#: How many training samples calibrate a model: fewer, if its support is large.
LEAST_SAMPLES, MOST_SAMPLES, MOST_VALUES = 200, 600, 2**16
#: The most comparisons that make up a profile.
PROFILE = 32


@dataclass(frozen=True, eq=False)
class Closeness:
    """Some training samples as the model sees them, against which new samples are ranked.

    A sample is ranked twice: by its greatest similarity to the support, and by how near its
    *profile*, a few of its similarities, is to a training sample's. The second finds outliers
    whose similarities are large, as under a linear kernel. Either rank can mark it. Neither needs a
    comparison that a prediction does not make, and a training sample is not compared with itself or
    its group, as a new one would not be.
    """

    #: (n_profile,): the comparisons of a profile, as positions in the flat `model.compared`.
    columns: Index
    #: (n, n_terms + n_profile): each sample's greatest similarity in each term, and its profile.
    values: Array
    #: (n,): each sample's group, and whether its profile holds a comparison with itself.
    groups: Index
    is_in_profile: Array
    #: (n_terms,): the share of each term.
    shares: Array

    @classmethod
    def learn(cls, model: "FittedModel", fold: Fold, groups: Index | None) -> Self:
        """The calibration of a model that was trained on `fold`."""
        affordable = MOST_VALUES // max(model.compared.size, 1)
        rows = fold.rows[evenly(len(fold.rows), min(max(affordable, LEAST_SAMPLES), MOST_SAMPLES))]
        columns, support = np.flatnonzero(model.compared), fold.data.rows_of(model.support)
        columns = columns[evenly(len(columns), min(PROFILE, len(rows) // 4 + 1))]
        profiled = support[columns % max(len(support), 1)]
        if len(rows) < len(fold.rows):  # A sample that is much like one of these has its profile.
            rows = np.union1d(rows, profiled[profiled >= 0])
        own, theirs = rows, support
        if groups is not None:
            own, theirs = groups[rows], np.where(support < 0, -1, groups[support])
        values = model.map_similarities(
            fold.raw_values(rows, model.support),
            lambda at, S: _described(model, S, columns, own[at, None] != theirs),
        )
        return cls(columns, values, own, (rows[:, None] == profiled).any(axis=1), model.shares)

    @property
    def least(self) -> float:
        """The least typicality that the number of training samples allows."""
        return 1 / (len(self._ranking.lower) + 1)

    def typicality(self, model: "FittedModel", similarities: list[Array]) -> Array:
        """For each sample, the share of the training samples that are no closer, itself counted."""
        return self._ranking.typicality(_described(model, similarities, self.columns, np.True_))

    @cached_property
    def _ranking(self) -> "_Ranking":
        return _Ranking(self)


class _Ranking:
    """The scales and the sorted figures of the training samples, worked out on first use."""

    def __init__(self, known: Closeness) -> None:
        self.n_terms = len(known.shares)
        greatest, profiles = np.hsplit(known.values, [self.n_terms])
        usual = np.isfinite(greatest).all(axis=1) & ~known.is_in_profile
        self.lower = np.empty(0)
        if not usual.any():
            return
        spreads = greatest[usual].std(axis=0)
        self.weights = known.shares / np.where(spreads > 0, spreads, np.inf)
        # Profiles are whitened, with a floor under the small variances.
        self.centre = profiles.mean(axis=0)
        _, sizes, directions = np.linalg.svd(profiles - self.centre, full_matrices=False)
        floor = 0.1 * np.sqrt(np.mean(sizes**2)) or 1.0
        self.whitening = directions.T / np.hypot(sizes, floor)
        self.profiles = (profiles - self.centre) @ self.whitening
        figures = self._figures(known.values[usual], known.groups[usual, None] != known.groups)
        self.sorted = np.sort(figures, axis=1)
        self.lower = np.sort(self._lower_rank(figures))

    def typicality(self, values: Array) -> Array:
        if not len(self.lower):
            return np.ones(len(values))
        rank = self._lower_rank(self._figures(values, np.True_))
        return (self.lower.searchsorted(rank, "right") + 1) / (len(self.lower) + 1)

    def _figures(self, values: Array, seen: Any) -> Array:
        """(2, n): the greatest similarity, and minus the least squared distance to a profile."""
        own = (values[:, self.n_terms :] - self.centre) @ self.whitening
        nearness = 2 * own @ self.profiles.T - np.square(self.profiles).sum(axis=1)
        nearest = np.where(seen, nearness, -np.inf).max(axis=1) - np.square(own).sum(axis=1)
        return np.array([values[:, : self.n_terms] @ self.weights, nearest]).round(10)

    def _lower_rank(self, figures: Array) -> Index:
        similar, near = (known.searchsorted(f, "right") for known, f in zip(self.sorted, figures))
        return np.minimum(similar, 3 * near)  # Most outliers show better in the first rank.


def _described(model: "FittedModel", similarities: list[Array], columns: Index, seen: Any) -> Array:
    """Each sample's greatest similarity in each term, among the pairs `seen`, and its profile."""
    values = np.empty((len(similarities[0]), len(similarities) + len(columns)))
    terms, at = np.divmod(columns, max(len(model.support), 1))
    for term, (S, compared) in enumerate(zip(similarities, model.compared)):
        values[:, term] = np.where(seen & compared, S, -np.inf).max(axis=1, initial=-np.inf)
        values[:, len(similarities) + np.flatnonzero(terms == term)] = S[:, at[terms == term]]
    return values
