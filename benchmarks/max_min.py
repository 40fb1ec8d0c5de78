"""The max-min methods against one eigendecomposition, and Robust against a gradient method."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

import numpy as np
from scipy.optimize import brentq

from benchmarks import data, peers
from benchmarks.harness import Race, race, report, timed
from indefopt import SVMCA, RobustSVC
from indefopt.api import Array
from indefopt.studies.timing import measure

PROBLEMS = ("magic-sigmoid", "digits", "splice")


def accelerated_gradient(K0: Array, labels: Array, C: float, rho: float, seconds: float) -> float:
    """FISTA with restarts on the robust SVM, to a gap of 1e-4 or for `seconds`. The gap reached."""
    y, end = 2.0 * labels - 1, perf_counter() + seconds

    def project(v: Array) -> Array:
        reach = np.abs(v).max() + C
        return np.clip(v - y * brentq(lambda t: y @ np.clip(v - t * y, 0, C), -reach, reach), 0, C)

    alpha = ahead = np.zeros(len(y))
    momentum, gap, lipschitz = 1.0, np.inf, 0.0
    while gap > 1e-4 and perf_counter() < end:
        z = y * ahead
        values, U = np.linalg.eigh(K0 + np.outer(z, z) / (4 * rho))
        F = U[:, values > 0] * np.sqrt(values[values > 0])
        K, lipschitz = F @ F.T, max(lipschitz, values[-1] + z @ z / (2 * rho))
        gap = min(gap, peers.relative_gap(K, labels, z, C))
        last, alpha = alpha, project(ahead + (1 - y * (K @ z)) / lipschitz)
        before = 1.0 if (ahead - alpha) @ (alpha - last) > 0 else momentum
        momentum = (1 + np.sqrt(1 + 4 * before**2)) / 2
        ahead = alpha + (before - 1) / momentum * (alpha - last)
    return gap


def gradient() -> None:
    def races() -> Iterator[Race]:
        S, y = data.matrix("digits", 2000)
        ours = timed(partial(RobustSVC(tol=1e-4).fit, S, y))
        used = ours.value.solutions_[0].parameters
        peer = measure(
            partial(accelerated_gradient, S, y, used["C"], used["rho"], 20 * ours.seconds)
        )
        yield Race(
            "digits", ours.seconds, peer.seconds, f"peer's gap {peer.value:.0e}", peer.value > 1e-4
        )

    report("Robust to a gap of 1e-4, m = 2,000", "accelerated projected gradient", races())


def eigh() -> None:
    def races(model: RobustSVC | SVMCA, problems: list[tuple[str, int]]) -> Iterator[Race]:
        for problem, classes in problems:
            S, y = data.matrix(problem, 2000, classes)
            yield race(
                f"{problem}, {classes} classes",
                partial(model.fit, S, y),
                partial(np.linalg.eigh, S),
            )

    binary = [(problem, 2) for problem in data.available(PROBLEMS)]
    report("Robust to a gap of 1e-4, m = 2,000", "one eigh", races(RobustSVC(tol=1e-4), binary))
    many = [(problem, 10) for problem in data.available(("digits", "letter-l1"))]
    report(
        "SVM-CA, 10 components, m = 2,000", "one eigh", races(SVMCA(n_components=10), binary + many)
    )


PARTS = (gradient, eigh)
