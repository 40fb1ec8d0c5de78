"""Every method on every kind of sample, by size and number of classes, from Python and the CLI.

The peer computes the same matrix with the same library, flips it with `eigh`, runs SVC or SVR, and
folds the flip into its coefficients. For a mix it sums the members. No other library has the 1-norm
SVM, IKFD or the max-min methods at such speed, so all methods are held to that one pipeline. The
default, "auto", tunes itself, so it is held to the peer's search. The data is generated here, and
no default was tuned on it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

from benchmarks import peers, script
from indefopt import IndefiniteSVC, IndefiniteSVCCV, IndefiniteSVR, IndefiniteSVRCV, load
from indefopt.api import Array
from indefopt.similarities import DTW, LCS, Sigmoid
from indefopt.studies.timing import measure

REGRESSORS = ("auto", "one-norm", "clip", "flip", "shift", "square", "ridge")
CLASSIFIERS = (*REGRESSORS, "nonconvex", "ikfd")
#: These take seconds where the others take milliseconds, so they get only the matrix, and no more
#: than 50 classes. They are left out of the means by kind of sample.
MAX_MIN = ("robust", "svm-ca")
#: The numbers of samples and of classes. 0 classes is regression.
SHAPES = (
    (60, 0), (60, 2), (60, 10), (300, 0), (300, 2), (300, 10), (300, 50),
    (1500, 0), (1500, 2), (1500, 10), (1500, 100),
)  # fmt: skip
#: Imports are most of a command's time, so fewer cases tell as much.
COMMAND_METHODS = ("auto", "one-norm", "flip")
COMMAND_SHAPES = ((300, 0), (300, 2), (300, 50), (1500, 0), (1500, 10))
FACTORS = (0.3, 1, 3)
FLAGS = {
    "precomputed": "--kind similarity",
    "vectors": "--similarity sigmoid",
    "strings": "--similarity lcs",
    "series": "--similarity dtw --set similarity.window=3",
    "mix": "--similarity sigmoid,rbf",
}


class Kind(NamedTuple):
    """A kind of sample: our similarity, the peer's, and 2m samples, of which m are to train on."""

    name: str
    similarity: Any
    by_hand: Callable[..., Array]
    samples: Array


def _problem(m: int, classes: int) -> tuple[list[Kind], Array]:
    X, y = make_classification(
        2 * m, 24, n_informative=8, n_classes=classes or 2, class_sep=2, flip_y=0, shuffle=False,
        random_state=m,
    )  # fmt: skip
    rng = np.random.default_rng(m)  # Each half gets an equal share of each class.
    order = np.concatenate([rng.permutation(half) for half in np.argsort(y).reshape(m, 2).T])
    X, y = X[order], y[order]
    if not classes:
        y = np.sin(X[:, 0] / 2) + X[:, 1] * X[:, 2] / 8 + 0.1 * rng.normal(size=2 * m)
        y /= y.std()

    def of_vectors(name: str) -> Callable[..., Array]:
        return lambda A, B=None: script.similarities(name, A, A if B is None else B)

    words = ["".join("ACGT"[i] for i in np.digitize(row, [-1, 0, 1])) for row in X]
    dtw = DTW(window=3)
    return [
        Kind("precomputed", "precomputed", lambda A, B=None: A, of_vectors("vectors")(X, X[:m])),
        Kind("vectors", Sigmoid(), of_vectors("vectors"), X),
        Kind("strings", LCS(), LCS(), np.array(words, object)),
        Kind("series", dtw, lambda *sets: np.exp(-(dtw(*sets) ** 2) / 500), X.cumsum(axis=1)),
        Kind("mix", ["sigmoid", "rbf"], of_vectors("mix"), X),
    ], y


def _grid(method: str) -> tuple[str, list[str]]:
    return "ridge" if method in ("ikfd", "ridge") else "C", [f"{f}*auto" for f in FACTORS]


def _ratios(
    kind: Kind, labels: Array, classes: int, folder: Path
) -> Iterator[tuple[str, str, float]]:
    """For each method and step, the peer's time over ours. "score" is our lead in points."""
    (X, new), (y, truth) = np.split(kind.samples, 2), np.split(labels, 2)

    def seconds(function: Callable[[], Any]) -> float:
        first = measure(function).seconds
        return first if first > 1 else min(first, measure(function, repeats=2).seconds)

    flip, file = (peers.FoldedSVC if classes else peers.FoldedSVR)(), folder / "model"
    grid = GridSearchCV(flip, {"C": FACTORS}, cv=2)
    peer = {
        "fit": seconds(lambda: flip.fit(kind.by_hand(X), y)),
        "predict": seconds(lambda: flip.predict(kind.by_hand(new, X))),
        "search": seconds(lambda: grid.fit(kind.by_hand(X), y)),
    }
    file.write_bytes(pickle.dumps((flip.rule_, None if kind.name == "precomputed" else X)))
    peer["load"] = seconds(lambda: pickle.loads(file.read_bytes()))
    single, tuned = (
        (IndefiniteSVC, IndefiniteSVCCV) if classes else (IndefiniteSVR, IndefiniteSVRCV)
    )
    slow = MAX_MIN if kind.name == "precomputed" and classes <= 50 else ()
    for method in CLASSIFIERS + slow if classes else REGRESSORS:
        model = search = tuned(similarity=kind.similarity)
        if method != "auto":
            model = single(method, similarity=kind.similarity)
            search = tuned([method], dict([_grid(method)]), cv=2, similarity=kind.similarity)
            yield method, "fit", peer["fit"] / seconds(partial(model.fit, X, y))
        yield method, "search", peer["search"] / seconds(partial(search.fit, X, y))
        yield method, "predict", peer["predict"] / seconds(partial(model.predict, new))
        model.save(file)
        yield method, "load", peer["load"] / seconds(partial(load, file))
        lead = search.score(new, truth) - grid.score(kind.by_hand(new, X), truth)
        yield method, "score", 100 * lead


def _command_ratios(
    kind: Kind, labels: Array, classes: int, folder: Path
) -> Iterator[tuple[str, str, float]]:
    """Each command from start to finish. Loading is a part of `predict`."""

    def seconds(line: str) -> float:
        command, threads = [sys.executable, "-m", *line.split()], {"OMP_NUM_THREADS": "1"}
        run = partial(subprocess.run, command, check=True, capture_output=True)
        return measure(partial(run, env=os.environ | threads)).seconds

    train, test, file = folder / "train.csv", folder / "test.csv", folder / "model"
    is_text = kind.name == "strings"
    for path, X, y in zip((train, test), np.split(kind.samples, 2), np.split(labels, 2)):
        table = pd.DataFrame(X, columns=["text"] if is_text else None)
        table.add_prefix("x" * (not is_text)).assign(label=y).to_csv(path, index=False)
    peer = {
        step: seconds(f"benchmarks.script {step} {kind.name} {path} {file}")
        for step, path in (("search", train), ("fit", train), ("predict", test))
    }
    task = "classify" if classes else "regress"
    for method in COMMAND_METHODS:
        fit = f"indefopt fit {train} {FLAGS[kind.name]} --task {task} --method {method} --cv 0"
        name, values = _grid(method)
        grid = "" if method == "auto" else f"--set cv=2 --set {name}={','.join(values)}"
        yield method, "search", peer["search"] / seconds(f"{fit} {grid} -o {file}")
        if method != "auto":
            yield method, "fit", peer["fit"] / seconds(f"{fit} -o {file}")
        yield method, "predict", peer["predict"] / seconds(f"indefopt predict {file} {test}")


def _tabulate(ratios: Callable[..., Iterator[tuple[str, str, float]]], shapes: Any) -> None:
    rows = []
    for m, classes in shapes:
        kinds, y = _problem(m, classes)
        with TemporaryDirectory() as folder:
            for kind in kinds:
                found = ratios(kind, y, classes, Path(folder))
                rows += [(m, classes, kind.name, *row) for row in found]
    table = pd.DataFrame(rows, columns=["m", "classes", "kind", "method", "step", "value"])
    for step, part in table.groupby("step"):
        is_ratio = step != "score"
        mean = (lambda values: np.exp(np.log(values).mean())) if is_ratio else "mean"
        print(f"\n## {step}: {'ratio' if is_ratio else 'lead in points'}, to eigh and LIBSVM\n")
        for name, some in ("method", part), ("kind", part[~part.method.isin(MAX_MIN)]):
            means = some.pivot_table("value", name, ["m", "classes"], mean, margins=True)
            print(means.round(2).to_string(na_rep=""), flush=True)


def python() -> None:
    _tabulate(_ratios, SHAPES)


def cli() -> None:
    _tabulate(_command_ratios, COMMAND_SHAPES)


PARTS = (python, cli)
