"""Distances between series by the short patterns that occur anywhere in them, at many scales.

A patch is TAPS values of a series, `dilation` steps apart; past its ends a series keeps its last
value. LANES random filters or shapelets slide along the series side by side, in the lanes of a
vector. Each lane sees its own random sum of a few channels.

Model files rely on the random numbers, so they come from RandomState, whose stream NumPy freezes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from indefopt.api import Array, Samples, compiled, count, positive
from indefopt.similarities import simd, tables
from indefopt.similarities.series import layout
from indefopt.similarities.series.features import FeatureDistance, learned

TAPS, LANES = 9, simd.BYTES // 4
#: The thresholds of each filter of `Convolutions`, and the filters in a group of `Patterns`.
THRESHOLDS, RIVALS = 4, 8
_MOST_DILATIONS = 12
#: Features are rounded to multiples of this. Sums of their products are then exact, so a distance
#: does not depend on the order in which BLAS adds, and equal series are at distance 0.
_GRAIN = 2.0**-14

#: Takes `slide` and the length of a batch of series, and returns their features. A call of
#: `slide(loop, rows, *arguments)` runs a compiled loop over the batch, and returns what it found:
#: `rows` values for each series, dilation and lane.
_Summariser: TypeAlias = Callable[[Callable[..., Array], int], Array]


@dataclass
class _Dilated(FeatureDistance):
    """The Euclidean distance between features that summarise all patches of a series."""

    dilations: list[int] | None = None
    unit: float | None = None

    #: How many dilations there are for each doubling, and which random numbers are drawn.
    per_octave: ClassVar[int] = 2
    seed: ClassVar[int]

    def fit(self, samples: Samples) -> Self:
        fitted = super().fit(samples)
        if fitted.dilations is None:
            octaves = np.log2(max((layout.typical_length(samples) - 1) / (TAPS - 1), 1))
            n = min(int(self.per_octave * octaves) + 1, _MOST_DILATIONS)
            dilations = sorted({int(2**octave) for octave in np.linspace(0, octaves, n)})
            fitted = replace(fitted, dilations=dilations)
        if fitted.unit is None:
            fitted = replace(fitted, unit=float(layout.typical_deviations(samples).mean()))
        return fitted

    def extractor(self, channels: int) -> Callable[[Array], Array]:
        dilations = self._dilations()
        mixing = _mixing(self.seed, len(dilations), channels)
        summarise = self._summariser(dilations)

        def extract(X: Array) -> Array:
            def slide(loop: Callable[..., None], rows: int, *arguments: Array) -> Array:
                mixed = simd.zeros((X.shape[1], LANES), np.float32)
                found = simd.zeros((len(X), len(dilations), rows, LANES), np.float32)
                loop(self._single(X), dilations, mixing, mixed, found, *arguments)
                return found.reshape(len(X), -1)

            return np.rint(summarise(slide, X.shape[1]) / _GRAIN) * _GRAIN

        return extract

    def distances(self, F: Array, G: Array) -> Array:
        D = F @ G.T
        D *= -2
        D += tables.squared_norms(F)[:, None]
        D += tables.squared_norms(G)
        return np.sqrt(np.maximum(D, 0, out=D), out=D)

    def _summariser(self, dilations: Array) -> _Summariser:
        """The function that gives the features of a batch of series."""
        raise NotImplementedError

    def _dilations(self) -> Array:
        given = learned("dilations", self.dilations, -1)
        return np.array([count("A dilation", int(d)) for d in given.clip(max=2**40)], np.int64)

    def _single(self, X: Array) -> Array:
        """Series from their first value and in `unit`, which single precision can then hold."""
        X = (X - X[:, :1]) / positive("unit", self.unit)
        return X.clip(-1e15, 1e15).astype(np.float32, order="C")

    def _random_patches(self, samples: Samples, each: int) -> Array:
        """Patches of training series, as the lanes see them: (dilations, each, TAPS, LANES)."""
        dilations, some = self._dilations(), layout.spread_out(samples, 256)
        groups = [self._single(X) for _, X in layout.batches(some)]
        steps = np.concatenate([X.reshape(-1, X.shape[2]) for X in groups])
        lengths = np.concatenate([np.full(len(X), X.shape[1]) for X in groups])
        starts, random = np.cumsum(lengths) - lengths, np.random.default_rng(self.seed)
        patches = np.empty((len(dilations), each, TAPS, LANES))
        for k, mixing in enumerate(_mixing(self.seed, len(dilations), steps.shape[1])):
            chosen = random.integers(len(lengths), size=(each, 1, LANES))
            length = lengths[chosen]
            margin = self._margin(dilations[k], length)
            offsets = dilations[k] * (np.arange(TAPS)[:, None] - TAPS // 2)
            at = (random.integers(margin, length - margin) + offsets).clip(0, length - 1)
            patches[k] = (steps[starts[chosen] + at] * mixing.T).sum(axis=-1)
        return patches

    def _margin(self, dilation: Array, length: Array | int) -> Array:
        """How many steps at each end are not the centre of a patch."""
        return np.zeros_like(dilation * length)


@dataclass
class Convolutions(_Dilated):
    """The distance between two series in how often random filters respond above thresholds.

    The features are those of ROCKET and MiniRocket (Dempster and others, 2020 and 2021).

    Parameters
    ----------
    dilations : list of int, optional
        The steps between the nine taps of a filter. By default up to 12, from 1 to an eighth of
        the typical length.
    unit : float, optional
        The size of a typical variation. By default the median deviation of the training series.
    thresholds : list of float, optional
        By default each filter's responses to four random patches of the training series.
    layout : {"auto", "channels-first", "channels-last"}, default="auto"
        Whether a series with channels is (channels, length) or (length, channels).
    """

    thresholds: list[float] | None = field(default=None, repr=False)

    seed = 0

    def fit(self, samples: Samples) -> Self:
        fitted = super().fit(samples)
        if fitted.thresholds is not None:
            return fitted
        patches = fitted._random_patches(samples, THRESHOLDS)
        responses = (patches * _filters(self.seed, len(patches), 1)).sum(axis=2)
        # A series that stays level, or repeats a patch, must not be counted by its rounding errors.
        return replace(fitted, thresholds=(responses + 1e-4).round(6).ravel().tolist())

    def _summariser(self, dilations: Array) -> _Summariser:
        filters = _filters(self.seed, len(dilations), 1)
        limits = learned("thresholds", self.thresholds, len(dilations), THRESHOLDS, LANES)
        limits = simd.aligned(limits, np.float32)
        return lambda slide, length: slide(_count_exceedances, THRESHOLDS, filters, limits) / length


@dataclass
class Patterns(_Dilated):
    """The distance between two series in how often each random filter wins in its group of eight.

    The features are those of Hydra (Dempster, Schmidt and Webb, 2023): a bag of patterns.

    Parameters
    ----------
    dilations : list of int, optional
        The steps between the nine taps of a filter. By default up to 12, from 1 to an eighth of
        the typical length.
    unit : float, optional
        The size of a typical variation. By default the median deviation of the training series.
    layout : {"auto", "channels-first", "channels-last"}, default="auto"
        Whether a series with channels is (channels, length) or (length, channels).
    """

    per_octave = 1
    seed = 1

    def _summariser(self, dilations: Array) -> _Summariser:
        filters = _filters(self.seed, len(dilations), RIVALS)

        def summarise(slide: Callable[..., Array], length: int) -> Array:
            patch, responses = (simd.zeros((n, LANES), np.float32) for n in (TAPS, RIVALS))
            return np.sqrt(slide(_count_wins, 2 * RIVALS, filters, patch, responses) / length)

        return summarise


@dataclass
class Shapelets(_Dilated):
    """The distance between two series in how closely each contains random patches from training.

    The features are those of the dilated shapelet transform (Guillaume, Vrain and Elloumi, 2022).

    Parameters
    ----------
    dilations : list of int, optional
        The steps between the nine values of a shapelet. By default up to 12, from 1 to an eighth
        of the typical length.
    unit : float, optional
        The size of a typical variation. By default the median deviation of the training series.
    shapelets : list of float, optional
        By default 64 random patches of the training series for each dilation.
    layout : {"auto", "channels-first", "channels-last"}, default="auto"
        Whether a series with channels is (channels, length) or (length, channels).
    """

    shapelets: list[float] | None = field(default=None, repr=False)

    seed = 2

    def fit(self, samples: Samples) -> Self:
        fitted = super().fit(samples)
        if fitted.shapelets is not None:
            return fitted
        return replace(fitted, shapelets=fitted._random_patches(samples, 1).ravel().tolist())

    def _margin(self, dilation: Array, length: Array | int) -> Array:
        return np.minimum(2 * dilation, (length - 1) // 2)

    def _summariser(self, dilations: Array) -> _Summariser:
        shapelets = learned("shapelets", self.shapelets, len(dilations), TAPS, LANES)
        shapelets = shapelets - shapelets.mean(axis=1, keepdims=True)
        norms = np.linalg.norm(shapelets, axis=1, keepdims=True)
        shapelets = simd.aligned(shapelets / np.maximum(norms, 1e-12), np.float32)
        # Added to the squared norm of a patch, so that the noise in a level one matches nothing.
        floors = (np.square(0.05 * norms.mean(axis=(1, 2))) + 1e-12).astype(np.float32)

        def summarise(slide: Callable[..., Array], length: int) -> Array:
            best = slide(_match_shapelets, 1, shapelets, floors, self._margin(dilations, length))
            return np.sqrt(np.maximum(1 - np.sqrt(best), 0))

        return summarise


@lru_cache(maxsize=16)
def _filters(seed: int, n_dilations: int, each: int) -> Array:
    """Random filters of mean 0 and norm 1: (dilations, each, TAPS, LANES)."""
    filters = np.random.RandomState(seed).normal(size=(n_dilations, each, TAPS, LANES))
    filters -= filters.mean(axis=2, keepdims=True)
    return simd.aligned(filters / np.linalg.norm(filters, axis=2, keepdims=True), np.float32)


@lru_cache(maxsize=16)
def _mixing(seed: int, n_dilations: int, channels: int) -> Array:
    """Weights of norm 1 by which a lane sums 1 to 8 channels: (dilations, channels, LANES)."""
    random = np.random.RandomState([seed, channels])
    used = np.floor((min(channels, 8) + 1) ** random.uniform(size=(n_dilations, 1, LANES)))
    ranks = random.uniform(size=(n_dilations, channels, LANES)).argsort(axis=1)
    signs = np.where(random.uniform(size=ranks.shape) < 0.5, -1, 1)
    return simd.aligned(signs * (ranks < used) / np.sqrt(used), np.float32)


@compiled
def _mix(x: Array, mixing: Array, mixed: Array) -> None:
    """Fill `mixed`, (length, LANES), with what each lane sees of the series x."""
    for t in range(len(x)):
        total = simd.full(mixed, 0)
        for channel in range(x.shape[1]):
            total = total + x[t, channel] * simd.load(mixing, channel)
        simd.store(mixed, t, total)


@compiled
def _step(t: int, tap: int, dilation: Any, length: int) -> int:
    """Where in a series the patch around step t has a tap."""
    return min(max(t + (tap - TAPS // 2) * dilation, 0), length - 1)


@compiled
def _count_exceedances(
    X: Array,
    dilations: Array,
    mixing: Array,
    mixed: Array,
    counts: Array,
    filters: Array,
    thresholds: Array,
) -> None:
    """Count the responses of each filter that exceed each of its thresholds."""
    for i, k in np.ndindex((len(X), len(dilations))):
        _mix(X[i], mixing[k], mixed)
        for t in range(len(mixed)):
            response, centre = simd.full(mixed, 0), simd.load(mixed, t)
            for tap in range(TAPS):
                value = simd.load(mixed, _step(t, tap, dilations[k], len(mixed))) - centre
                response = response + value * simd.load(filters, (k, 0, tap))
            for q in range(THRESHOLDS):
                before, threshold = simd.load(counts, (i, k, q)), simd.load(thresholds, (k, q))
                simd.store(counts, (i, k, q), simd.if_less(threshold, response, before + 1, before))


@compiled
def _count_wins(
    X: Array,
    dilations: Array,
    mixing: Array,
    mixed: Array,
    wins: Array,
    filters: Array,
    patch: Array,
    responses: Array,
) -> None:
    """Sum each filter's responses where it is highest in its group; count where it is lowest.

    A highest response counts only above zero, and a lowest one only below.
    """
    for i, k in np.ndindex((len(X), len(dilations))):
        _mix(X[i], mixing[k], mixed)
        for t in range(len(mixed)):
            for tap in range(TAPS):
                value = simd.load(mixed, _step(t, tap, dilations[k], len(mixed)))
                simd.store(patch, tap, value - simd.load(mixed, t))
            highest, lowest = simd.full(mixed, 0), simd.full(mixed, -1e-6)
            for rival in range(RIVALS):
                response = simd.full(mixed, 0)
                for tap in range(TAPS):
                    response = response + simd.load(patch, tap) * simd.load(
                        filters, (k, rival, tap)
                    )
                simd.store(responses, rival, response)
                highest, lowest = simd.maximum(highest, response), simd.minimum(lowest, response)
            for rival in range(RIVALS):
                response, high, low = (
                    simd.load(responses, rival),
                    (i, k, rival),
                    (i, k, RIVALS + rival),
                )
                total, times = simd.load(wins, high), simd.load(wins, low)
                simd.store(wins, high, simd.if_less(response, highest, total, total + response))
                simd.store(wins, low, simd.if_less(lowest, response, times, times + 1))


@compiled
def _match_shapelets(
    X: Array,
    dilations: Array,
    mixing: Array,
    mixed: Array,
    matches: Array,
    shapelets: Array,
    floors: Array,
    margins: Array,
) -> None:
    """Find the square of each shapelet's highest correlation with a patch, if that is positive."""
    for i, k in np.ndindex((len(X), len(dilations))):
        _mix(X[i], mixing[k], mixed)
        best = simd.full(mixed, 0)
        for t in range(margins[k], len(mixed) - margins[k]):
            product = total = squares = simd.full(mixed, 0)
            for tap in range(TAPS):
                value = simd.load(mixed, _step(t, tap, dilations[k], len(mixed))) - simd.load(
                    mixed, t
                )
                product = product + value * simd.load(shapelets, (k, tap))
                total, squares = total + value, squares + value * value
            spread = squares - total * total * (1 / TAPS) + floors[k]
            best = simd.maximum(best, product * abs(product) / spread)
        simd.store(matches, (i, k, 0), best)
