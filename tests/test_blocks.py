"""Many small tasks as the blocks of one model, against one-by-one solves, libsvm and HiGHS."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from indefopt_backends.native import Native
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.svm import SVC, SVR

from indefopt import IKFD, IndefiniteSVC, OneNormSVC, SpectrumSVC, SpectrumSVR, load
from indefopt.api import AllPairs, Backend, BlockDiagonal, Dense, Matrix, Result, certify, compiled
from indefopt.base.machine_code import MachineCodeCache
from indefopt.base.progress import Progress
from indefopt.couplings import JointOneVsOne
from indefopt.data import computed
from indefopt.data.computed import Computed
from indefopt.formulations import OneNorm, Spectral, repair
from indefopt.learn.probability import _platt
from indefopt.model.gaps import _quantile
from indefopt.similarities import RBF
from indefopt.solve.blocks import Solutions
from indefopt.solve.effort import recording
from indefopt.train import groups
from indefopt.train.coefficients import Coefficients


def blobs(sizes, kernel=rbf_kernel, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(sizes), 6))[y] + rng.normal(size=(len(y), 6))
    return kernel(X, gamma=0.1), y


@dataclass
class Singly(Native):
    solve_blocks = Backend.solve_blocks


def batched(model):
    """The number of problems whose answers came from a batch."""
    solutions = model.solutions_
    batches = solutions.batches if isinstance(solutions, Solutions) else []
    return sum(len(batch.numbers) for batch in batches if batch.blocks is not None)


def objectives(model):
    return [solution.objective for solution in model.solutions_]


def test_the_standard_svm_agrees_with_libsvm():
    K, y = blobs([3, 20, 9, 1, 14, 150, 130])
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    ours = SpectrumSVC(3, tol=1e-9).fit(K, y, weight)
    peer = SVC(C=3, kernel="precomputed", tol=1e-9).fit(K, y, weight)
    assert batched(ours) == 21 and max(s.gap for s in ours.solutions_) <= 1e-9
    np.testing.assert_allclose(ours.decision_function(K), peer.decision_function(K), atol=1e-4)


@pytest.mark.parametrize("signed", [False, True])
def test_the_one_norm_svm_agrees_with_highs(signed):
    S, y = blobs([3, 20, 9, 1, 14], sigmoid_kernel)
    ours, peer = (OneNormSVC(5, signed, backend=b).fit(S, y) for b in ("native", "highs"))
    assert (batched(ours), batched(peer)) == (10, 0)
    np.testing.assert_allclose(objectives(ours), objectives(peer), rtol=1e-6)
    assert np.abs(ours.dual_coef_[ours.dual_coef_ != 0]).min() > 1e-6


def test_newton_steps_do_not_crowd_out_the_pairs():
    """With few free variables a Newton step is nearly free, and may gain nothing for ever."""
    K, y = blobs([100] * 10)
    for C in (0.03, 0.3, 1):
        with recording() as effort:
            assert batched(SpectrumSVC(C).fit(K, y)) == 45
        assert sum(call.iterations for call in effort.calls) < 45 * 300


METHODS = [Spectral(spectrum=name) for name in ("clip", "flip", "shift", "square")]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 12), min_size=3, max_size=6),
    st.sampled_from([*METHODS, OneNorm(), OneNorm(signed=True)]),
    st.sampled_from(["auto", "ovr", "ovo"]),
    st.sampled_from([0.01, "auto", 100]),
    st.sampled_from(["C", "F", "float32", "duplicates"]),
)
def test_each_block_has_the_solution_of_its_own_problem(sizes, method, coupling, C, layout):
    S, y = blobs(sizes, sigmoid_kernel)
    if layout == "duplicates":
        S = S[np.ix_(*[np.arange(len(y)) // 2] * 2)]
    S = S.astype(layout) if layout == "float32" else np.asfortranarray(S) if layout == "F" else S
    method = replace(method, C=C)
    ours = IndefiniteSVC(method, coupling=coupling).fit(S, y)
    alone = IndefiniteSVC(method, coupling=coupling, backend=Singly()).fit(S, y)
    np.testing.assert_allclose(objectives(ours), objectives(alone), rtol=3e-6)
    with ours.trainer(S, y) as trainer:
        programs = [model.compile() for model in trainer.declare(trainer.fold(), method)]
    for program, solution, other in zip(programs, ours.solutions_, alone.solutions_, strict=True):
        x, u = (np.concatenate(list(d.values())) for d in (solution.values, solution.duals))
        check = certify(program, Result("optimal", x, u))
        assert check.holds(1e-6) and check.gap == pytest.approx(solution.gap, abs=1e-9)
        assert solution.parameters == other.parameters


@pytest.mark.parametrize("method", [Spectral(2), OneNorm(2)])
def test_a_wrong_block_is_caught_and_solved_again(method):
    @dataclass
    class Careless(Native):
        def solve_blocks(self, problems, settings, start):
            result = super().solve_blocks(problems, settings, start)
            result.x[:5] += 0.3
            return result

    K, y = blobs([8] * 4)
    right, mended = (
        IndefiniteSVC(method, backend=b, tol=1e-9).fit(K, y) for b in ("auto", Careless())
    )
    assert (batched(right), batched(mended)) == (6, 5)
    assert right.model_.counts == mended.model_.counts
    np.testing.assert_allclose(objectives(right), objectives(mended), rtol=1e-8)
    np.testing.assert_allclose(right.dual_coef_, mended.dual_coef_, atol=1e-3)


@pytest.mark.parametrize("method", [Spectral(), OneNorm()])
def test_a_path_over_several_batches_and_large_tasks(method, monkeypatch):
    monkeypatch.setattr(groups, "BATCH_ROWS", 50)
    monkeypatch.setattr(groups, "LARGEST", {"joint": 30, "separate": 30})
    S, y = blobs([6, 30, 8, 7, 9, 10], sigmoid_kernel)
    path = [replace(method, C=C) for C in (0.1, 10, -1, 1)]
    with IndefiniteSVC(tol=1e-8, n_jobs=2).trainer(S, y) as trainer:
        fold = trainer.fold()
        models = trainer.path(fold, trainer.kernel(fold), path)
        assert "positive" in str(models.pop(2)) and path.pop(2)
        for formulation, model in zip(path, models):
            alone = IndefiniteSVC(formulation, backend=Singly(), tol=1e-8).fit(S, y)
            assert sum(b.blocks is not None for b in model.solutions.batches) > 2
            found = [solution.objective for solution in model.solutions]
            np.testing.assert_allclose(found, objectives(alone), rtol=1e-7)
            scores = model.held_out(fold, fold.rows)
            np.testing.assert_allclose(scores, alone.model_.held_out(fold, fold.rows), atol=1e-2)


def test_a_subclass_with_its_own_declare_gets_single_tasks():
    @dataclass
    class Mine(OneNorm):
        def declare(self, task):
            assert task.n_tasks == 1
            return super().declare(task)

    @dataclass
    class Renamed(OneNorm):
        C: float = 3.0

    K, y = blobs([5] * 3)
    assert [batched(IndefiniteSVC(m()).fit(K, y)) for m in (Mine, Renamed)] == [0, 3]


@pytest.mark.parametrize("method", [*METHODS, OneNorm()])
def test_many_classes_keep_compact_coefficients(method, tmp_path):
    S, y = blobs([4] * 40, sigmoid_kernel)
    model = IndefiniteSVC(method, probability=isinstance(method, OneNorm)).fit(S, y)
    assert isinstance(model.model_.terms[0].coef, Coefficients)
    dense = S[:, model.support_] @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model._scores(S), dense, atol=1e-9)
    at = np.flatnonzero(y < 2)
    if isinstance(method, Spectral):  # The first pair, solved alone on the same repair.
        with IndefiniteSVC(backend=Singly()).trainer(S, y) as trainer:
            fold = trainer.fold()
            first = next(trainer.declare(fold, method))
            solution = model.solutions_[0]
            coef, _ = first.decide(solution.values["alpha"], solution.duals["balance"])
        assert len(solution.values["alpha"]) == len(at)
        np.testing.assert_allclose(model.dual_coef_[0], coef[model.support_], atol=1e-9)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < model.dual_coef_.nbytes / 2
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.solutions_ == model.solutions_
        np.testing.assert_allclose(again.decision_function(S), model.decision_function(S))


def test_pairs_act_as_their_dense_codes():
    rng = np.random.default_rng(0)
    for k in (3, 25):
        pairs, scores = AllPairs(k), rng.normal(size=(4, k * (k - 1) // 2))
        first, second = np.triu_indices(k, 1)
        dense = np.eye(k)[second] - np.eye(k)[first]
        np.testing.assert_array_equal(pairs, dense)
        decode = JointOneVsOne().decode
        np.testing.assert_allclose(decode(scores, pairs), decode(scores, dense))


def test_a_coupling_that_decodes_gets_an_array():
    @dataclass
    class Summed(JointOneVsOne):
        def decode(self, scores, codes):
            return scores @ np.where(codes != 0, codes, 0.0)

    K, y = blobs([8] * 3)
    assert SpectrumSVC(10, coupling=Summed()).fit(K, y).score(K, y) > 0.8


def test_block_diagonal_reads_as_its_dense_form():
    rng = np.random.default_rng(0)
    whole, chosen, v = rng.normal(size=(6, 6)), np.array([0, 4, 1, 2, 4]), rng.normal(size=5)
    dense = whole[np.ix_(chosen, chosen)] * (np.equal.outer(*[[0, 0, 1, 1, 1]] * 2))
    for source in (Dense(whole), Dense(np.asfortranarray(whole)), Dense(whole).scaled(None, None)):
        M = BlockDiagonal.squares(source, chosen, np.array([0, 2, 5]))
        np.testing.assert_array_equal(M.dense(), dense)
        np.testing.assert_allclose([M.dot(v), M.tdot(v)], [dense @ v, v @ dense])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(0, 3)), min_size=1), st.integers(-1, 20))
def test_the_weighted_quantile_against_a_sort(entries, level):
    values, weights = np.transpose(sorted(entries))
    expected = values[min(np.searchsorted(weights.cumsum(), level), len(values) - 1)]
    assert _quantile(np.array(entries, float).T.copy(), len(entries), float(level)) == expected


def test_sigmoids_of_all_tasks_against_logistic_regression():
    rng = np.random.default_rng(0)
    tasks, positive = rng.integers(0, 3, 200), rng.random(200) < 0.3
    scores = (positive * np.array([1, 20, -1])[tasks] + rng.normal(size=200)) * 1e3 + 50
    slopes, offsets = _platt(scores, positive, tasks, 4)
    for task in (0, 1):
        x, side = scores[tasks == task] / 1e3, positive[tasks == task]
        target = np.where(side, 1 - 1 / (side.sum() + 2), 1 / ((~side).sum() + 2))
        peer = LogisticRegression(C=1e12, tol=1e-10).fit(
            np.tile(x, 2)[:, None], np.repeat([1, 0], len(x)), np.append(target, 1 - target)
        )
        expected = peer.coef_.item() / 1e3, peer.intercept_.item()
        assert (slopes[task], offsets[task]) == pytest.approx(expected, rel=1e-3)
    assert slopes[2] == pytest.approx(0.01 / scores[tasks == 2].std())
    assert (slopes[3], offsets[3]) == (1, 0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-3, 0.05, 2]), st.sampled_from([0.05, 1, 300]))
def test_regression_with_newton_steps_is_no_worse_than_libsvm(seed, gamma, C):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(70, 2))[rng.integers(0, 70, 70)]  # With duplicates.
    K, y = rbf_kernel(X, gamma=gamma), np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=70)
    (ours,) = SpectrumSVR(C, 0.1, backend="native").fit(K, y).solutions_
    peer, z = SVR(kernel="precomputed", C=C, epsilon=0.1, tol=1e-6).fit(K, y), np.zeros(70)
    z[peer.support_] = peer.dual_coef_[0]
    value = y @ z - 0.1 * np.abs(z).sum() - z @ K @ z / 2
    assert value * (1 - 2e-6) <= ours.objective <= value * (1 + 1e-3)


def test_a_large_valid_kernel_is_never_stored(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2100, 4))
    y = X[:, 0] * X[:, 1] > 0
    monkeypatch.setattr(Matrix, "dense", lambda _: pytest.fail("The matrix was stored."))
    ours = SpectrumSVC(5, similarity=RBF(0.5)).fit(X, y)
    peer = SVC(C=5, gamma=0.5, tol=1e-6).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=2e-3)


@pytest.mark.parametrize("method", [Spectral(), OneNorm()])
def test_a_batch_that_runs_out_of_time_says_so(method):
    with pytest.warns(ConvergenceWarning, match="6 of 6 solves stopped short"):
        IndefiniteSVC(method, time_limit=1e-9).fit(*blobs([8] * 4))


def test_progress_says_that_it_is_compiling(monkeypatch):
    seen = []
    monkeypatch.setattr(MachineCodeCache, "load_overload", lambda *_: seen.append(str(progress)))
    monkeypatch.setattr(MachineCodeCache, "save_overload", lambda *_: None)
    with Progress() as progress:
        progress.expect(45)
        assert compiled(lambda x: x + 1)(1) == 2
    assert seen == ["Compiling for this machine, once"] and "0 of 45" in str(progress)


@pytest.mark.parametrize("ridge", ["auto", "3*auto", 0.01])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fisher_in_batches_is_ridge_lda_on_each_pair(ridge, dtype, tmp_path):
    K, y = blobs([3, 20, 9, 1, 14, 9, 130, 120], sigmoid_kernel)
    K, weight = K.astype(dtype), np.random.default_rng(1).uniform(0.5, 2, len(y)) * (1 + y % 3)
    model = IKFD(ridge).fit(K, y, weight)
    alone = IKFD(ridge, backend=Singly()).fit(K, y, weight)
    assert batched(model) == 27 and not batched(alone)
    np.testing.assert_allclose(model.intercept_, alone.intercept_, rtol=1e-6, atol=1e-8)
    model.save(tmp_path / "model")
    records = load(tmp_path / "model").solutions_
    for coef, record, *pair in zip(model.dual_coef_, records, *AllPairs(8).pairs):
        at = np.flatnonzero(np.isin(y, pair))
        rows = [K[y == c][:, at].astype(float) for c in pair]
        means = [np.average(R, 0, weight[y == c]) for R, c in zip(rows, pair)]
        N = sum((R - m).T * weight[y == c] @ (R - m) for R, m, c in zip(rows, means, pair))
        N /= weight[at].sum()
        used = {"auto": 0.2, "3*auto": 0.6}.get(ridge, 0) * N.diagonal().mean() or ridge
        expected = np.linalg.solve(N + used * np.eye(len(at)), means[1] - means[0])
        np.testing.assert_allclose(coef[at], expected, rtol=1e-5, atol=1e-7)
        assert record.parameters == {"ridge": pytest.approx(used)} and record.gap <= 1e-6


def test_a_wrong_solution_of_one_system_is_solved_again():
    @dataclass
    class Sloppy(Native):
        def solve_systems(self, problems, settings):
            result = super().solve_systems(problems, settings)
            result.x[problems.P.row_starts[2]] += 0.01
            return result

    K, y = blobs([8, 9, 10, 11])
    model, right = IKFD(backend=Sloppy()).fit(K, y), IKFD().fit(K, y)
    assert batched(model) == 5
    np.testing.assert_allclose(model.dual_coef_, right.dual_coef_, atol=1e-8)
    ridges = ([s.parameters["ridge"] for s in fit.solutions_] for fit in (model, right))
    np.testing.assert_allclose(*ridges)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_a_shared_map_is_stored_in_single_precision_only_if_that_is_harmless(offset, tmp_path):
    K, y = blobs([12] * 70, sigmoid_kernel)
    model = SpectrumSVC().fit(K := K + offset, y)
    model.save(tmp_path / "model")
    shape = model.model_.terms[0].coef.back.left.shape
    (factor,) = (array for array in np.load(tmp_path / "model").values() if array.shape == shape)
    assert factor.dtype == (np.float64 if offset else np.float32)
    scores = model.decision_function(K)
    np.testing.assert_array_equal(load(tmp_path / "model").decision_function(K), scores)
    exact = SpectrumSVC(tol=1e-7).fit(K, y)
    np.testing.assert_allclose(model.dual_coef_ @ K[0], exact.dual_coef_ @ K[0], atol=1e-2)


def test_cheap_blocks_are_computed_without_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(repair, "LAZY_FROM", 0)
    monkeypatch.setattr(groups, "RECOMPUTED_ROWS", 0)
    monkeypatch.setattr(Computed, "dense", None)
    monkeypatch.setattr(computed, "PROFILED", 100)
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 300)
    X = rng.normal(size=(4, 5))[y] + rng.normal(size=(300, 5))
    ours = SpectrumSVC(3, similarity=RBF(0.2), tol=1e-9).fit(X, y)
    peer = SVC(C=3, gamma=0.2, tol=1e-9).fit(X, y)
    assert batched(ours) == 6
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-4)
