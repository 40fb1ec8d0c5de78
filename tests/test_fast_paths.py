"""The short cuts that large or many problems take, each against the plain way."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from indefopt_backends.native import Native
from problems import blobs

import indefopt
from indefopt import (
    IKFD,
    IndefiniteSVCCV,
    InputError,
    KreinSVC,
    SpectrumSVC,
    SpectrumSVR,
    cross_validate,
)
from indefopt.api import Dense, Gram, Model, RidgePath, Settings, certify, compiled, quadratic
from indefopt.base.lapack import tridiagonal_eigenpairs
from indefopt.base.startup import starting_up
from indefopt.data.computed import Computed
from indefopt.gram.ridge import RIDGES
from indefopt.model.program import is_psd
from indefopt.similarities import RBF, tables
from indefopt.train.model import FittedModel


@settings(max_examples=30)
@given(st.integers(16, 700), st.integers(1, 90), st.booleans(), st.integers(0, 99))
def test_short_products_equal_blas(n_columns, n_features, transposed, seed):
    rng, n_rows = np.random.default_rng(seed), 2**17 // n_columns + 1
    A, B = (rng.normal(size=(n, n_features)) for n in (n_rows, n_columns)[:: 1 - 2 * transposed])
    A *= rng.random(A.shape) < 8 / n_features
    assert tables._has_few_terms(A, len(B))
    np.testing.assert_allclose(tables.products(A, B), A @ B.T, atol=1e-12)


def dual_program(K, y, regress):
    m = Model()
    up = m.variable("up", len(y), lower=0, upper=2)
    down = m.variable("down", len(y), lower=0, upper=2) if regress else None
    z, gain = (
        (up - down, y @ (up - down) - 0.1 * (up + down).sum()) if regress else (y * up, up.sum())
    )
    m.require("balance", z.sum() == 0)
    m.maximize(gain - quadratic(z, K, psd=True) / 2)
    return m.compile()


@pytest.mark.parametrize("regress", [False, True])
@pytest.mark.parametrize("features", [4, 40])
def test_the_check_of_a_lazy_kernel_equals_that_of_its_matrix(regress, features):
    X, labels = blobs(900, features=features)
    K, y = Computed(RBF(1 / features), X, X), 2.0 * labels - 1
    assert K.cheap == (features == 4)
    lazy, stored = (dual_program(M, y, regress) for M in (K, Dense(K.dense())))
    found = Native().solve(lazy, Settings(1e-6), None)
    for result, holds in [(found, True), (replace(found, x=0.9 * found.x), False), (found, True)]:
        ours, plain = certify(lazy, result), certify(stored, result)
        assert ours.objective == pytest.approx(plain.objective, rel=1e-12)
        assert ours.gap == pytest.approx(plain.gap, abs=1e-10) and ours.holds(1e-6) == holds


@pytest.mark.parametrize("n", [1, 2, 150])
def test_lapack_without_the_gil_finds_the_eigenvalues(n):
    A = np.random.default_rng(n).normal(size=(n, n))
    values, Z, tau = tridiagonal_eigenpairs(np.asfortranarray(A + A.T, np.float32))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(A + A.T), atol=1e-4)
    np.testing.assert_allclose(Z.T @ Z, np.eye(n), atol=1e-5)
    assert len(tau) == n - 1


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_test_of_a_kernel_does_not_depend_on_its_scale(scale):
    F = np.random.default_rng(0).normal(size=(30, 5))
    assert is_psd(scale * F @ F.T) and is_psd(np.zeros((3, 3)))
    assert not is_psd(scale * (F @ F.T - 1e-9 * np.eye(30)))
    assert not is_psd(scale * (1 - np.eye(3)))


@pytest.mark.parametrize("collects", [False, True])
def test_starting_up_leaves_garbage_collection_as_it_was(collects):
    (gc.enable if collects else gc.disable)()
    try:
        frozen = gc.get_freeze_count()
        assert not starting_up(gc.isenabled)
        with pytest.raises(ZeroDivisionError):
            starting_up(divmod, 1, 0)
        assert gc.isenabled() == collects and gc.get_freeze_count() == frozen
    finally:
        gc.enable()


def test_a_public_name_starts_up_only_once(monkeypatch):
    first = indefopt.KreinSVC
    monkeypatch.setattr(indefopt, "starting_up", None)
    assert indefopt.KreinSVC is first


@compiled
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def test_a_compiled_function_may_recurse_and_an_inner_one_be_called_from_python():
    assert factorial(5) == 120
    assert compiled(lambda x: x + 1, inner=True)(1.0) == 2


@pytest.mark.parametrize("sizes", [[20, 20], [1, 1, 5, 9]])
def test_fisher_takes_no_ridge_from_a_scatter_of_rounding_error(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    model = IKFD().fit(np.ones((len(y), len(y))), y)
    assert {solution.parameters["ridge"] for solution in model.solutions_} == {1.0}


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_class_on_few_landmarks_has_the_optimum_of_another_solver(seed):
    pytest.importorskip("clarabel")
    y = np.repeat([0, 1], [2, 400])
    X = np.random.default_rng(seed).normal(size=(402, 6)) + 0.3 * y[:, None]
    ours, other = (
        SpectrumSVC(10, landmarks=4, backend=name).fit(np.tanh(X @ X.T / 6 - 0.3), y).solutions_[0]
        for name in ("native", "clarabel")
    )
    assert ours.objective == pytest.approx(other.objective, rel=1e-5)


def test_landmarks_that_clip_leaves_nothing_of_give_a_constant():
    model = SpectrumSVR(backend="native", landmarks=1).fit(S := -1 - np.eye(30), np.arange(30.0))
    np.testing.assert_allclose(model.predict(S), 14.5, atol=0.5)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32])
def test_a_matrix_that_is_read_in_place_gives_the_plain_product(layout):
    X = np.random.default_rng(0).normal(size=(5000, 4))
    S = np.tanh(X @ X[:120].T / 4 - 0.5)
    model, new = KreinSVC().fit(S[:120], X[:120, 0] > 0), layout(S)
    assert len(model.support_) == 120
    expected = new @ model.dual_coef_[0] + model.intercept_[0]
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-9)
    assert new.flags.writeable and np.array_equal(new, layout(S))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "neg_log_loss"])
def test_samples_that_are_scored_in_pieces_give_the_same_figures(scoring, monkeypatch):
    X, y = blobs(90, 6)

    def figures():
        search = IndefiniteSVCCV(
            ["flip"], {"C": [0.1, 10]}, 3, scoring, similarity="sigmoid", probability=True
        )
        result = cross_validate(search, X, y, cv=2, refit=True)
        found = search.cv_results_["mean_test_score"], search.predict_proba(X), result.scores
        return np.concatenate([*found, list(result.metrics.values())], axis=None)

    whole = figures()
    monkeypatch.setattr("indefopt.train.model.MOST_SCORES", 70)
    np.testing.assert_allclose(figures(), whole, atol=1e-7)


def test_a_class_that_training_lacks_has_one_score_in_all_pieces(monkeypatch):
    (X, y), every = blobs(90, 5), np.arange(90)
    held = (y == 0) | (every < 30)
    monkeypatch.setattr("indefopt.train.model.MOST_SCORES", 70)
    result = cross_validate(KreinSVC(similarity="rbf"), X, y, cv=[(every[~held], every[held])])
    assert np.ptp(result.scores[:, 0]) == 0
    assert -np.inf < result.scores[0, 0] < result.scores[:, 1:].min()


def test_a_search_with_probabilities_never_holds_the_scores_of_all_pairs(monkeypatch):
    X, y = blobs(600, 60)
    search = IndefiniteSVCCV(["flip"], {"C": [1]}, 2, similarity="rbf", probability=True)
    sizes, scores_of = [], FittedModel.held_out

    def recorded(*arguments):
        sizes.append((scores := scores_of(*arguments)).size)
        return scores

    monkeypatch.setattr("indefopt.train.model.MOST_SCORES", 50_000)
    monkeypatch.setattr(FittedModel, "held_out", recorded)
    cross_validate(search, X, y, cv=2, refit=True)
    assert 0 < max(sizes) <= 50_000


def test_a_fold_that_holds_nothing_out_is_refused():
    (X, y), every = blobs(40, 2), np.arange(40)
    with pytest.raises(InputError, match="holds out no sample"):
        cross_validate(KreinSVC(similarity="rbf"), X, y, cv=[(every, every[:0])])


@pytest.mark.parametrize("seed", range(4))
def test_the_ridge_of_many_targets_is_about_the_best(seed):
    X, y = blobs(450, 150, seed=seed)
    spectrum, Y = Gram(Dense(RBF(0.2)(X))).spectrum(), 2.0 * np.eye(150)[y] - 1
    path = RidgePath(spectrum, spectrum.multipliers("flip"), np.ones(450))
    ridges, fit = RIDGES * path.unit, path.best(Y)
    every = path.held_out(Y, ridges)
    np.testing.assert_allclose(fit.held_out, every[list(ridges).index(fit.ridge)], atol=1e-9)
    assert np.square(fit.held_out - Y).sum() <= 1.01 * np.square(every - Y).sum(axis=(1, 2)).min()
