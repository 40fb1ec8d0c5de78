"""Large data: the lazy 1-norm SVM, landmarks, and prediction. Each fit has a process of its own."""

import os
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC

from benchmarks import data
from benchmarks.harness import Race, race, report
from indefopt import SVMCA, KreinSVC, OneNormSVC
from indefopt.similarities import RBF, Sigmoid
from indefopt.studies.timing import Worker, measure

THREADS = os.cpu_count() or 1
HELD_OUT = 2000
VALIDATION = 4000
#: gamma, and our C and SVC's as `good_C` finds them.
SETS = {
    "magic": (0.1, 16, 16),
    "adult": (0.05, 4, 4),
    "letter": (0.2, 4, 4),
    "checker": (2.0, 0.25, 0.25),
}


def _run(model: Any, name: str, m: int | None, threads: int) -> tuple[float, float, float]:
    """The time to fit m samples (by default all but HELD_OUT) and to predict, and the accuracy."""
    X, y = data.samples(name)
    m = m or min(len(y) - HELD_OUT, 100_000)
    held = slice(-HELD_OUT, None)
    train = partial(model.fit, X[:m], y[:m])
    fit = measure(train, warm_up=data.warm_up, threads=threads)
    if fit.seconds < 10:
        fit = min(fit, measure(train, repeats=2, threads=threads), key=lambda run: run.seconds)
    assert all(solution.status == "optimal" for solution in getattr(model, "solutions_", []))
    predict = measure(
        partial(model.predict, X[held]), repeats=1 if isinstance(model, SVC) else 3, threads=threads
    )
    return fit.seconds, predict.seconds, float(np.mean(predict.value == y[held]))


def _isolated(model: Any, name: str, m: int | None = None, threads: int = 1) -> tuple[float, ...]:
    """The figures of `_run`, and the peak memory in GB."""
    with Worker(threads=threads) as worker:
        outcome = worker.run(partial(_run, model, name, m, threads))
    assert outcome.value is not None, outcome.cause
    return (*outcome.value, outcome.peak_bytes / 1e9)


def good_C() -> None:
    """For each method, C rises fourfold from 1/4 while that gains over 0.1 points on validation.

    Our fits are stopped after five minutes, and then judged as they stand.
    """
    print("\n## Each method's good C, with its validation accuracies\n")
    for name in data.available(SETS):
        X, y = data.samples(name)
        end, gamma = min(len(y) - HELD_OUT, 100_000 + VALIDATION), SETS[name][0]
        fitted, judged = slice(end - VALIDATION), slice(end - VALIDATION, end)
        ours = OneNormSVC(similarity=RBF(gamma), time_limit=300)
        for model in (ours, SVC(gamma=gamma, cache_size=1000)):
            found: list[float] = []
            while len(found) < 2 or round(found[-1] - found[-2], 6) > 0.001:
                model.set_params(C=4.0 ** (len(found) - 1)).fit(X[fitted], y[fitted])
                found.append(model.score(X[judged], y[judged]))
            C = 4.0 ** (len(found) - 3)
            print(name, type(model).__name__, f"C={C:g}", np.round(found, 4), flush=True)


def lazy() -> None:
    """SVC uses one thread whatever it is given, so it is run once for both settings."""
    fits: dict[int, list[Race]] = {1: [], THREADS: []}
    predictions = []
    for name in data.available(SETS):
        gamma, C, peer_C = SETS[name]
        peer = _isolated(SVC(C=peer_C, gamma=gamma, cache_size=1000), name)
        for threads in sorted(fits, reverse=True):
            ours = _isolated(OneNormSVC(C, similarity=RBF(gamma)), name, threads=threads)
            note = f"accuracy {ours[2]:.1%} and {peer[2]:.1%}; {ours[3]:.2f} GB"
            fits[threads].append(Race(name, ours[0], peer[0], note))
        predictions.append(Race(name, ours[1], peer[1]))
    for threads, races in fits.items():
        report(f"1-norm SVM on a lazy RBF: fit, {threads} thread(s)", "SVC", races)
    report("1-norm SVM on a lazy RBF: predict", "SVC", predictions)


def sigmoid() -> None:
    print(f"\n## 1-norm SVM on a lazy sigmoid, every sample, default C, {THREADS} threads\n")
    for name in data.available(SETS):
        m = min(len(data.samples(name)[1]), 100_000)
        seconds, _, _, peak = _isolated(OneNormSVC(similarity=Sigmoid()), name, m, THREADS)
        print(f"{name}, m={m}: optimal in {seconds:.1f} s and {peak:.2f} GB", flush=True)


def landmarks() -> None:
    print("\n## 1,000 landmarks on gauss-sigmoid\n")
    for method in (KreinSVC, SVMCA):
        model = partial(method, similarity=data.PROBLEMS["gauss-sigmoid"][1])
        exact = _isolated(model(), "gauss", 5000)
        few, small, large = (
            _isolated(model(landmarks=1000), "gauss", m) for m in (5000, 10_000, 100_000)
        )
        print(
            f"{method.__name__}: m=100,000 in {large[0]:.1f} s and {large[3]:.2f} GB, "
            f"{large[0] / small[0]:.1f} times m=10,000; "
            f"at m=5,000 accuracy {few[2]:.1%}, exact {exact[2]:.1%}",
            flush=True,
        )


def prediction() -> None:
    import tracemalloc

    X, y = data.samples("gauss")
    models = [
        OneNormSVC(1, similarity=RBF(0.05)),
        KreinSVC(1, similarity=RBF(0.05)),
        SVC(gamma=0.05),
    ]
    *ours, peer = (partial(model.fit(X[:2000], y[:2000]).predict, X[-1:]) for model in models)
    races = (race(type(model).__name__, predict, peer) for model, predict in zip(models, ours))
    report("Predict one sample", "SVC", races)
    for n in (100_000, 1_000_000):
        new = np.resize(X, (n, X.shape[1]))
        tracemalloc.start()
        models[0].predict(new)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        print(f"predicting {n:,}: peak {peak:.0f} MB, of which labels {16 * n / 1e6:.0f}")
        tracemalloc.stop()


PARTS = (good_C, lazy, sigmoid, landmarks, prediction)
