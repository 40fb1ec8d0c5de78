"""What users meet first: many classes, a fit with nothing compiled, and valid kernels."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.svm import SVC

from benchmarks import data
from benchmarks.harness import Race, in_release, race, report, timed
from indefopt import OneNormSVC, SpectrumSVC
from indefopt.api import Array
from indefopt.similarities import RBF

CLASSES = (5, 10, 40, 100)


def clouds(n_classes: int, each: int) -> tuple[Array, Array]:
    """Overlapping Gaussian clouds in ten dimensions, in random order, and their labels."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(n_classes), each))
    return rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(len(y), 10)), y


def many() -> None:
    """`SVC` takes its matrix on trust, as spectrum="none" does. "clip" first tests it."""

    def races(model: Any, sizes: tuple[int, ...], classes: tuple[int, ...]) -> Iterator[Race]:
        for each in sizes:
            for k in classes:
                X, y = clouds(k, each)
                K, peer = RBF(0.05)(X), SVC(C=1, kernel="precomputed")
                ours, theirs = partial(model.fit, K, y), partial(peer.fit, K, y)
                yield race(f"{k} classes of {each}", ours, theirs)

    for spectrum in ("none", "clip"):
        title, model = f'The standard SVM, spectrum="{spectrum}"', SpectrumSVC(1, spectrum)
        report(f"{title}, small classes", "SVC", races(model, (5, 10, 20), CLASSES))
        report(f"{title}, larger classes", "SVC", races(model, (100,), CLASSES[:-1]))
    report("The 1-norm SVM, small classes", "SVC", races(OneNormSVC(1), (10,), CLASSES))


def from_vectors() -> None:
    """Each side computes the RBF itself, so ours knows that it is valid."""

    def races(sizes: tuple[int, ...], classes: tuple[int, ...]) -> Iterator[Race]:
        models = SpectrumSVC(1, similarity=RBF(0.05)), SVC(C=1, gamma=0.05, cache_size=1000)
        for each, k in product(sizes, classes):
            ours, peer = (partial(model.fit, *clouds(k, each)) for model in models)
            yield race(f"{k} classes of {each}", ours, peer)

    report("The standard SVM on vectors, small classes", "SVC", races((5, 10, 20), CLASSES))
    report("The standard SVM on vectors, larger classes", "SVC", races((100, 400), CLASSES[:-1]))


ONE_NORM = """
from indefopt import OneNormSVC
times = []
while len(times) < 3 or sum(times) < 0.5:
    start = time.perf_counter()
    OneNormSVC(1).fit(*arrays)
    times.append(time.perf_counter() - start)
print(min(times))
"""


def release() -> None:
    """It needs INDEFOPT_RELEASED."""

    def races() -> Iterator[Race]:
        for each, k in product((5, 10, 20), CLASSES[1:]):
            X, y = clouds(k, each)
            both = (in_release(ONE_NORM, RBF(0.05)(X), y, python=p) for p in (sys.executable, None))
            yield Race(f"{k} classes of {each}", next(both), next(both))

    report("The 1-norm SVM, small classes", "the earlier release", races())


LIMIT = """
import os, resource, time
from benchmarks.classes import *
from indefopt import IndefiniteSVCCV
X, y = clouds(1000, 5)
began, model = time.perf_counter(), {model}
fitted = model.fit(X, y) and time.perf_counter()
accuracy, predicted = model.score(X[:500], y[:500]), time.perf_counter()
model.save(path := os.path.join({folder!r}, "model"))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(
    f"fit {{fitted - began:.1f}} s, 500 predictions {{predicted - fitted:.1f}} s, "
    f"peak {{peak / 1e9:.2f}} GB, file {{os.path.getsize(path) / 1e6:.0f}} MB"
)
"""


def limit() -> None:
    print("\n## 1,000 classes of 5 samples, each in a process of its own\n")
    for model in (
        "SpectrumSVC(similarity='rbf')",
        "SpectrumSVC(similarity='sigmoid')",
        "OneNormSVC(similarity='sigmoid')",
        "SpectrumSVC(similarity='rbf', probability=True)",
        "IndefiniteSVCCV(similarity='auto')",
        "IndefiniteSVCCV(similarity='sigmoid')",
    ):
        with TemporaryDirectory() as folder:
            print(f"{model:50}{_run(LIMIT.format(model=model, folder=folder))}", flush=True)


SCRIPT = """
import numpy as np
from {module} import {name}
X = np.random.default_rng(0).normal(size=(300, 5))
{name}({arguments}).fit(X, X[:, :{classes}].argmax(axis=1)).predict(X)
"""


def first_fit() -> None:
    """Whole scripts, imports included. Ours starts with an empty cache of machine code."""

    def seconds(**parts: Any) -> float:
        with TemporaryDirectory() as folder:
            began = perf_counter()
            homes = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "TMPDIR"), folder)
            _run(SCRIPT.format(**parts), **homes)
            return perf_counter() - began

    def races() -> Iterator[Race]:
        for k in (2, 5):
            peer = min(
                seconds(module="sklearn.svm", name="SVC", arguments="", classes=k) for _ in range(3)
            )
            for name in ("SpectrumSVC", "OneNormSVC"):
                ours = seconds(
                    module="indefopt", name=name, arguments="similarity='rbf'", classes=k
                )
                yield Race(f"{name}, {k} classes", ours, peer, f"{ours / peer:.1f} times as long")

    report("A script's first fit", "SVC", races())


def valid(m: int = 8000) -> None:
    """scikit-learn-intelex is timed too, if it is installed."""
    against_intel = []

    def races() -> Iterator[Race]:
        problems = [(name, 2) for name in data.available(("magic", "adult", "letter"))]
        for name, k in problems + [("letter", 26)] * bool(problems):
            X, y = (part[:m] for part in data.samples(name))
            for C in (1, 16):
                model = SpectrumSVC(C, similarity="rbf", preprocess=None)
                ours, peer = (partial(e.fit, X, y % k) for e in (model, SVC(C=C, cache_size=1000)))
                yield (found := race(f"{name}, {k} classes, C={C}", ours, peer))
                if find_spec("sklearnex"):
                    from sklearnex import svm

                    intel = timed(partial(svm.SVC(C=C, cache_size=1000).fit, X, y % k))
                    against_intel.append(Race(found.case, found.ours, intel.seconds))

    report(f"The RBF kernel on {m:,} samples", "SVC", races())
    if against_intel:
        report(f"The RBF kernel on {m:,} samples", "scikit-learn-intelex", against_intel)


def _run(script: str, **variables: str) -> str:
    command, environment = [sys.executable, "-c", script], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True).strip()


PARTS = (many, from_vectors, release, limit, first_fit, valid)
