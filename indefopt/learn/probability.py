"""Class probabilities that keep the order of the scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, softmax

from indefopt.base.arrays import Array, Index
from indefopt.contracts.coupling import AllPairs
from indefopt.learn.classes import ClassDecoder

SLOPES = (0.01, 100)  # The range of a sigmoid's slope, for scores with a standard deviation of 1.


class Evidence(NamedTuple):
    """Held-out scores, each with its side and its task, in just the tasks of a sample's class."""

    scores: Array
    positive: Array
    tasks: Index

    @classmethod
    def of(cls, decoder: ClassDecoder, scores: Array, labels: Array) -> "Evidence":
        """From the (n, n_tasks) scores of samples with these labels."""
        sides = decoder.sides(labels)
        rows, tasks = sides.nonzero()
        return cls(scores[rows, tasks], sides[rows, tasks] > 0, tasks)


def calibrated(decoder: ClassDecoder, evidence: Sequence[Evidence]) -> ClassDecoder:
    """`decoder` with Platt's sigmoid for each task. With no evidence, its slope is 1."""
    nothing = Evidence(np.empty(0), np.empty(0, bool), np.empty(0, np.intp))
    scores, positive, tasks = map(np.concatenate, zip(nothing, *evidence))
    slopes, offsets = _platt(scores, positive, tasks, len(decoder.codes))
    return replace(decoder, slopes=np.array([slopes, slopes]), offsets=offsets)


def _platt(scores: Array, positive: Array, tasks: Index, n_tasks: int) -> tuple[Array, Array]:
    """The most likely a > 0 and b in P(positive) = expit(a * score + b), with softened targets.

    Each score belongs to one of the `tasks`, which take damped Newton steps all at once.
    """

    def total(values: Array) -> Array:
        return np.bincount(tasks, values, n_tasks)

    def loss(a: Array, b: Array) -> Array:
        logits = a[tasks] * x + b[tasks]
        return total((1 - target) * logits - log_expit(logits))

    n_positive, n_negative = total(positive), total(~positive)
    n = np.maximum(n_positive + n_negative, 1)
    centre = total(scores) / n
    spread = np.sqrt(total((scores - centre[tasks]) ** 2) / n)
    known = (n_positive > 0) & (n_negative > 0) & (spread > 1e-12 * np.abs(centre))
    spread = np.where(known, spread, 1)
    x = (scores - centre[tasks]) / spread[tasks]
    target = np.where(positive, 1 - 1 / (n_positive + 2)[tasks], 1 / (n_negative + 2)[tasks])
    a, b = np.ones(n_tasks), np.log((n_positive + 1) / (n_negative + 1))
    value = loss(a, b)
    for _ in range(50):
        p = expit(a[tasks] * x + b[tasks])
        ga, gb, bend = total((p - target) * x), total(p - target), p * (1 - p)
        aa, ab, bb = total(bend * x * x) + 1e-9, total(bend * x), total(bend) + 1e-9
        da = np.clip(a + (ab * gb - bb * ga) / (aa * bb - ab**2), *SLOPES) - a
        da, db = known * da, known * -(gb + ab * da) / bb
        if (ga * da + gb * db > -1e-10 * n).all():
            break
        for _ in range(30):
            if not (worse := (trial := loss(a + da, b + db)) > value + 1e-12 * n).any():
                break
            da[worse], db[worse] = da[worse] / 2, db[worse] / 2
        a, b, value = a + da, b + db, trial
    return np.where(known, a / spread, 1), np.where(known, b - a * centre / spread, 0)


def probabilities(decoder: ClassDecoder, scores: Array) -> Array:
    """The (n, n_classes) probabilities for the scores of a calibrated model's tasks."""
    assert decoder.slopes is not None
    scores, codes = scores - decoder.shift, decoder.codes
    through_zero = scores * np.where(scores > 0, *decoder.slopes[::-1])
    # The offset may not take a probability to the other side of one half from its score.
    logits, least = through_zero + decoder.offsets, 1e-3 * through_zero
    logits = np.where(scores > 0, np.maximum(logits, least), np.minimum(logits, least))
    if codes.shape[1] == 2:
        return expit(logits * codes)
    if isinstance(codes, AllPairs):
        estimate = _coupled(logits, *codes.pairs, codes.n_classes)
    elif (np.count_nonzero(codes, axis=1) == 2).all():
        estimate = _coupled(logits, codes.argmin(axis=1), codes.argmax(axis=1), codes.shape[1])
    else:
        estimate = softmax(
            log_expit(logits) @ (codes > 0) + log_expit(-logits) @ (codes < 0), axis=1
        )
    # Where the estimate orders two classes against their scores, the two swap values.
    ranks = np.argsort(-decoder.decide(scores), axis=1, kind="stable")
    np.put_along_axis(estimate, ranks, -np.sort(-estimate, axis=1), axis=1)
    return estimate


def _coupled(logits: Array, j: Index, i: Index, k: int) -> Array:
    """The p that minimises the sum of all (r_ji p_i - r_ij p_j)^2 (Wu, Lin and Weng 2004).

    A positive logit favours its class `i` over its class `j`, among k classes.
    """
    wins, r = np.clip(expit(logits), 1e-7, 1 - 1e-7), np.zeros((len(logits), k + 1, k + 1))
    r[:, i, j], r[:, j, i] = wins, 1 - wins
    system = -r * r.transpose(0, 2, 1)
    system[:, range(k), range(k)] = (r**2).sum(axis=1)[:, :k] + 1e-12
    system[:, k, :k] = system[:, :k, k] = 1
    p = np.maximum(np.linalg.solve(system, np.eye(k + 1)[k])[:, :k], 1e-12)
    return p / p.sum(axis=1, keepdims=True)
