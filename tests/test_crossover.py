"""The interior-point start of the simplex, against SciPy's LP solver."""

import time

import numpy as np
import pytest
from indefopt_backends import native
from indefopt_backends.native import crossover
from scipy.optimize import linprog

from indefopt import OneNormSVR
from indefopt.api import Dense, HingeLP, Settings, Vertex
from indefopt.similarities import RBF

EPSILON = 0.1


@pytest.fixture(autouse=True)
def small_problems_qualify(monkeypatch):
    monkeypatch.setattr(crossover, "FEWEST", 60)


def regression(m, seed, repeats=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, 6))
    y = np.sin(X).sum(axis=1) + rng.normal(0, 0.5, m)
    at = rng.integers(0, m, m) if repeats else np.arange(m)
    return RBF(0.3)(X[at]), y[at]


def hinge_lp(S, y, C, shuffled=False):
    A = np.c_[S, np.ones(len(y))]
    rows = np.random.default_rng(0).permutation(2 * len(y)) if shuffled else slice(None)
    A, rhs, cost = np.r_[A, -A][rows], np.r_[y, -y][rows] - EPSILON, np.r_[np.ones(len(y)), 0]
    return HingeLP(Dense(A), rhs, np.full(len(rhs), float(C)), cost, -cost)


def optimum(lp):
    A = lp.A.dense()
    costs, rows = np.r_[lp.cost, -lp.below, lp.penalty], np.c_[A, -A, np.eye(len(A))]
    return linprog(costs, -rows, -lp.rhs).fun


def offered(lp, settings, support=100):
    m, n = lp.A.shape
    vertex = Vertex(np.zeros(n), np.zeros(m), np.arange(n) < support, np.arange(m) < support)
    return vertex, crossover.shortcut(lp, vertex, lp.objective(vertex.x, np.zeros(m)), settings)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("C", [4, 300])
def test_the_offered_vertex_is_nearly_optimal(C, repeats, shuffled):
    lp = hinge_lp(*regression(120, C, repeats), C, shuffled)
    _, found = offered(lp, Settings())
    Ax = lp.A.dot(found.x)
    assert found.tight.sum() == found.basic.sum()
    assert Ax[found.tight] == pytest.approx(lp.rhs[found.tight], abs=1e-8)
    assert lp.objective(found.x, Ax) == pytest.approx(optimum(lp), rel=2e-2)


def test_nothing_is_offered_for_a_sparse_vertex_or_without_memory_or_time():
    lp = hinge_lp(*regression(120, 0), 4)
    assert offered(lp, Settings(), support=20)[1] is None
    assert offered(lp, Settings(cache_bytes=1e4))[1] is None
    vertex, found = offered(lp, Settings(deadline=time.monotonic() - 1))
    assert found is vertex


@pytest.mark.parametrize("guess", ["good", "rough", "failed"])
def test_a_dense_fit_is_optimal_whatever_is_offered(guess, monkeypatch):
    offers, shortcut = [], crossover.shortcut

    def watched(*arguments):
        offers.append(shortcut(*arguments))
        return offers[-1]

    monkeypatch.setattr(crossover, "shortcut", watched)
    monkeypatch.setattr(native, "WHOLE", 0)
    if guess == "rough":
        monkeypatch.setattr(crossover, "MOST_STEPS", 3)
    elif guess == "failed":
        monkeypatch.setattr(crossover._Point, "step", lambda self: False)
    S, y = regression(250, 1)
    (solution,) = OneNormSVR(50, EPSILON).fit(S, y).solutions_
    assert sum(offer is not None for offer in offers) == 1
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum(hinge_lp(S, y, 50)), rel=1e-6)
