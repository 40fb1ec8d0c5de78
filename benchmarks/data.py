"""The benchmarks' problems. Those that need real data are left out without INDEFOPT_DATA."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from indefopt import SVMCA, KreinSVC, OneNormSVC, RobustSVC
from indefopt.api import Array
from indefopt.io import read
from indefopt.similarities import LCS, RBF, Metric, Sigmoid

FOLDER = Path(os.environ.get("INDEFOPT_DATA", "no data"))
REAL = ("magic", "adult", "letter", "splice")
#: Each problem's samples and similarity.
PROBLEMS = {
    "splice": ("splice", LCS()),
    "magic-rbf": ("magic", RBF(0.1)),
    "magic-sigmoid": ("magic", Sigmoid(0.1)),
    "digits": ("digits", Sigmoid(0.1)),
    "checker": ("checker", RBF(2.0)),
    "gauss-sigmoid": ("gauss", Sigmoid(0.125)),
    "gauss-rbf": ("gauss", RBF(0.05)),
    "letter-l1": ("letter", Metric("cityblock")),
}


def available(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if FOLDER.is_dir() or PROBLEMS.get(name, (name,))[0] not in REAL:
            yield name
        else:
            print(f"{name}: left out, since INDEFOPT_DATA is not set")


@cache
def samples(name: str) -> tuple[Array, Array]:
    """A whole data set, shuffled, with its features standardised."""
    rng = np.random.default_rng(1)
    if name == "gauss":
        X = rng.normal(size=(125_000, 20))
        return X, (X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=len(X)) > 0).astype(int)
    if name == "checker":
        X = rng.uniform(0, 4, size=(125_000, 2))
        return X, (np.floor(X).sum(axis=1).astype(int) + (rng.random(len(X)) < 0.03)) % 2
    if name == "digits":  # Past the first 1,797, the same images moved by a pixel.
        X, y = load_digits(return_X_y=True)
        return np.vstack([np.roll(X, move, axis=1) for move in (0, 1, 8)]) / 16, np.tile(y, 3)
    if name == "splice":
        table = pd.read_csv(FOLDER / "splice/splice.data", header=None, skipinitialspace=True)
        X, y = table[2].to_numpy(object), (table[0] == "N").to_numpy(int)
    elif name == "adult":
        parts = [read(FOLDER / f"adult/adult-{part}.csv") for part in ("train", "test")]
        table = pd.concat([part.X for part in parts])
        numbers = table.select_dtypes("number").columns
        table[numbers] = scale(table[numbers])
        X = pd.get_dummies(table).to_numpy(float)
        y = np.array([">" in label for part in parts for label in part.y], int)
    else:
        found = read(next((FOLDER / name).iterdir()))
        X, y = scale(found.X), np.unique(found.y, return_inverse=True)[1]
    order = rng.permutation(len(y))
    return X[order], y[order]


def matrix(problem: str, m: int, classes: int = 2) -> tuple[Array, Array]:
    """The similarities and labels of the first m samples. Distances are squared and centred."""
    name, similarity = PROBLEMS[problem]
    X, y = samples(name)
    S = similarity(X[:m])
    if isinstance(similarity, Metric):
        S = -(S**2) / np.mean(S**2)
        S = S - S.mean(axis=0) - S.mean(axis=1, keepdims=True) + S.mean()
    return S, y[:m] % classes


def warm_up() -> None:
    """Compile, or load from the cache, outside every clock."""
    X, y = samples("checker")
    for method in (OneNormSVC, KreinSVC, RobustSVC, SVMCA):
        for similarity in ("rbf", "sigmoid"):
            method(similarity=similarity).fit(X[:500], y[:500]).predict(X[:5])
