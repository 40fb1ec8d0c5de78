from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import blobs, repaired, sigmoid
from scipy import sparse
from scipy.optimize import nnls
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from indefopt import (
    IndefiniteSVC,
    IndefiniteSVCCV,
    IndefiniteSVR,
    IndefiniteSVRCV,
    InputError,
    KreinRidgeClassifier,
    cross_validate,
    load,
)
from indefopt.api import Dense, Gram, RidgePath, Similarity
from indefopt.learn import default, selection
from indefopt.similarities import Auto, Composition, Mix, Pairwise
from indefopt.train.plan import make_plan
from indefopt.train.stacking import _weights

METHODS = ["auto", "one-norm", "clip", "flip", "ridge", "ikfd", "robust", "svm-ca"]


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from(["flip", "clip"]))
def test_closed_form_scores_are_those_of_refits(seed, weighted, grouped, repair):
    rng, n = np.random.default_rng(seed), 14
    X, Y = rng.normal(size=(n, 3)), rng.normal(size=(n, 2))
    S, ridges = sigmoid(X, X), np.array([0.01, 1.0])
    weight = rng.uniform(0.3, 3, n) if weighted else np.ones(n)
    groups = np.unique(rng.integers(0, 6, n), return_inverse=True)[1] if grouped else None
    spectrum = Gram(Dense(S)).spectrum()
    found = RidgePath(spectrum, spectrum.multipliers(repair), weight).held_out(Y, ridges, groups)
    K, units = repaired(S, S, repair)[0], np.arange(n) if groups is None else groups
    for scores, ridge in zip(found, ridges):
        for out in (units == unit for unit in set(units)):
            ones, inner = np.ones((1, (~out).sum())), K[~out][:, ~out]
            system = np.block([[inner + np.diag(ridge / weight[~out]), ones.T], [ones, 0]])
            solved = np.linalg.solve(system, np.vstack([Y[~out], [0, 0]]))
            expected = K[out][:, ~out] @ solved[:-1] + solved[-1]
            np.testing.assert_allclose(scores[out], expected, atol=1e-5)


def test_the_weights_are_those_of_non_negative_least_squares():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    Z = 0.6 * y + rng.normal(size=(5, 300)) * np.array([[0.3], [0.4], [0.5], [0.6], [0.6]])
    Z[4] = 0.5 * Z[0] + 0.2 * Z[3] - 0.1 * y
    found, solution = _weights(Z, y, 300, 0.0, make_plan())
    np.testing.assert_allclose(found, nnls(Z.T, y)[0], atol=2e-3)
    assert solution.status == "optimal" and (found == 0).any()


def views(n=150, classes=3, seed=0):
    """Three matrices of the same samples. Two each see half of the signal, and one is noise."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    parts = [rng.normal(size=(n, 2)) + 4 * (y[:, None] == c) for c in (0, 1, -1)]
    return np.stack([np.exp(-cdist(part, part) / 4) for part in parts], axis=2), y


@pytest.mark.parametrize("method", METHODS)
def test_a_mix_beats_its_members_and_drops_noise(method, tmp_path):
    S, y = views()
    train, test = S[:90, :90], S[90:, :90]
    model = IndefiniteSVC(method).fit(train, y[:90])
    alone = IndefiniteSVC(method).fit(train[:, :, 0], y[:90]).score(test[:, :, 0], y[90:])
    assert model.score(test, y[90:]) > max(alone + 0.15, 0.9)
    assert model.mix_weights_[2] == 0 and model.mix_weights_.sum() == pytest.approx(1)
    scores = np.einsum("nsm,mts->nt", test[:, model.support_, :2], model.dual_coef_)
    model.save(tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    found = loaded.model_.scores(loaded._raw_values(list(np.moveaxis(test, 2, 0))))
    np.testing.assert_allclose(found, scores + model.intercept_, atol=1e-9)
    assert len(loaded.similarity_.members) == 2


@pytest.mark.parametrize("method", ["auto", "one-norm", "flip", "ridge"])
def test_a_mix_predicts_numbers(method):
    S, y = views()
    model = IndefiniteSVR(method).fit(S[:90, :90], 1.0 * y[:90])
    alone = IndefiniteSVR(method).fit(S[:90, :90, 1], 1.0 * y[:90])
    assert model.score(S[90:, :90], y[90:]) > max(alone.score(S[90:, :90, 1], y[90:]), 0.6)


def test_a_stack_goes_through_the_folds_of_scikit_learn():
    S, y = views(90)
    assert cross_val_score(KreinRidgeClassifier(), S, y, cv=3).mean() > 0.9


@dataclass
class Column(Similarity):
    at: int = 0
    calls = []  # noqa: RUF012

    def compute(self, A, B):
        self.calls.append(self.at)
        return np.exp(-np.abs(A[:, [self.at]] - B[:, self.at]))


def test_a_member_of_weight_zero_is_not_computed():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = rng.normal(size=(80, 2)) + np.outer(y, [5, 0])
    model = IndefiniteSVCCV(similarity=Mix([Column(0), Column(1)])).fit(X, y)
    Column.calls.clear()
    assert model.score(X, y) > 0.95 and set(Column.calls) == {0}


def test_the_weights_are_learned_within_the_fold():
    rng = np.random.default_rng(0)
    S = np.stack([np.exp(-cdist(X, X)) for X in rng.normal(size=(40, 60, 1))], axis=2)
    assert cross_validate(IndefiniteSVCCV(), S, np.arange(60) % 2).accuracy < 0.66


def test_frames_of_a_mix_are_matched_by_id():
    S, y = views(60)
    ids = [f"s{i}" for i in range(60)]
    frames = [pd.DataFrame(S[:, :, k], ids, ids) for k in range(2)]
    usual = IndefiniteSVCCV().fit(frames, y).decision_function(frames)
    shuffled = [frames[0], frames[1].iloc[::-1, ::-1]]
    np.testing.assert_allclose(
        IndefiniteSVCCV().fit(shuffled, y).decision_function(shuffled), usual, atol=1e-8
    )
    with pytest.raises(InputError, match="s0"):
        IndefiniteSVCCV().fit([frames[0], frames[1].rename({"s0": "t"}, axis=0)], y)


def test_members_that_do_not_fit_together_give_one_error():
    S, y = views(30)
    with pytest.raises(InputError, match=r"\(29, 29\)"):
        IndefiniteSVCCV().fit([S[:, :, 0], S[1:, 1:, 1]], y)
    with pytest.raises(InputError, match="same kind of sample"):
        IndefiniteSVCCV(similarity=["rbf", "lcs"]).fit(S[:, :, 0], y)
    with pytest.raises(InputError, match="trained on 3 matrices"):
        IndefiniteSVCCV().fit(S, y).predict(S[:, :, :2])


def samples_of_each_kind():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    table = blobs(60)
    bits = rng.random((60, 64)) < np.where(np.arange(64) % 2 == y[:, None], 0.3, 0.05)

    def strings(letters):
        odds = np.arange(1.0, len(letters) + 1) ** 2
        p = [odds / odds.sum(), odds[::-1] / odds.sum()]
        return ["".join(rng.choice(list(letters), rng.integers(20, 30), p=p[c])) for c in y]

    mixed = pd.DataFrame(
        {"size": 1e3 * (y + rng.normal(0, 0.2, 60)), "coat": ["red", "tan", ""] * 20}
    )
    waves = np.sin(np.arange(40) * (0.2 + 0.1 * y[:, None]) + rng.random((60, 1)))
    return {
        "table": (*table, "rbf"),
        "frame": (mixed, y, "rbf"),
        "bits": (bits, y, "jaccard"),
        "sparse": (sparse.csr_array(1.0 * bits), y, "jaccard"),
        "dna": (strings("ACGT"), y, "edit"),
        "proteins": (strings("ACDEFGHIKLMNPQRSTVWY"), y, "smith-waterman"),
        "series": (waves, y, "DTW"),
    }


@pytest.mark.parametrize("kind", list(samples_of_each_kind()))
def test_each_kind_of_sample_has_a_default_mix(kind, tmp_path):
    X, y, member = samples_of_each_kind()[kind]
    model = IndefiniteSVCCV(similarity="auto")
    assert cross_validate(model, X, y, 3, refit=True).accuracy > 0.85
    assert any(member in name for name in model.mix_names_)
    model.save(tmp_path / "m.npz")
    np.testing.assert_allclose(
        load(tmp_path / "m.npz").decision_function(X), model.decision_function(X), atol=1e-6
    )


def test_objects_have_no_default_mix():
    with pytest.raises(InputError, match="Pairwise"):
        IndefiniteSVRCV(similarity="auto").fit([object()] * 6, np.arange(6.0))


def test_many_vectors_get_one_valid_kernel(monkeypatch):
    for module in (default, selection):
        monkeypatch.setattr(module, "MAX_DECOMPOSED", 50)
    model = IndefiniteSVCCV(similarity="auto").fit(*blobs(60))
    assert model.similarity_.psd and model.best_params_["formulation"] == "clip"
    assert len(model.set_params(max_support=5).fit(*blobs(60)).mix_names_) == 5


@given(st.lists(st.text("abc", min_size=2, max_size=9), min_size=2, max_size=4))
def test_composition_is_the_distance_between_roots_of_counts(strings):
    parts = [*"abc", *(a + b for a in "abc" for b in "abc")]
    counts = [[sum(s.startswith(p, i) for i in range(len(s))) for p in parts] for s in strings]
    roots = np.sqrt(counts)
    np.testing.assert_allclose(Composition()(strings), cdist(roots, roots), atol=1e-7)


def test_the_default_mix_knows_a_matrix_by_its_ids_or_its_symmetry():
    X, y = blobs(60)
    ids = [f"s{i}" for i in range(60)]
    D = pd.DataFrame(cdist(X, X), ids, ids)
    for frame in (D.iloc[:, ::-1], D.iloc[:, ::3]):
        assert Auto().members_for(frame)[0].gives_distances()
        assert IndefiniteSVCCV(similarity="auto").fit(frame, y).score(frame, y) > 0.8
    with pytest.raises(InputError, match="rows of a square matrix"):
        cross_val_score(IndefiniteSVCCV(similarity="auto"), D.to_numpy(), y, error_score="raise")
    assert Auto().members_for(sparse.csr_array(1.0 * (D < 3)))[0].takes == "matrix"


def test_a_function_of_pairs_mixes_with_a_kernel():
    X, y = blobs(40)
    members = [Pairwise(lambda a, b: np.abs(a - b).sum(), distance=True), "rbf"]
    assert IndefiniteSVCCV(similarity=members).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("max_support", [None, 3])
def test_constant_targets_or_samples_give_a_constant_model(max_support):
    X, y = blobs(30)
    model = IndefiniteSVRCV(similarity="auto", max_support=max_support).fit(X, np.full(30, 0.1))
    np.testing.assert_allclose(model.predict(X), 0.1)
    model = IndefiniteSVCCV(similarity="auto", max_support=max_support).fit(np.ones((30, 4)), y)
    assert model.score(np.ones((30, 4)), y) == 0.5


@pytest.mark.parametrize("few", [{"max_support": 12}, {"landmarks": 40}])
def test_many_classes_on_few_columns_do_not_mask_each_other(few):
    rng, y = np.random.default_rng(0), np.arange(120) % 30
    X = rng.normal(size=(30, 20))[y] + rng.normal(0, 0.4, (120, 20))
    assert cross_validate(IndefiniteSVCCV(similarity="auto", **few), X, y, 4).accuracy > 0.8


def test_the_score_of_a_search_on_a_budget_is_held_out_from_the_selection():
    X, y = np.random.default_rng(0).normal(size=(200, 50)), np.arange(200) % 2
    assert IndefiniteSVCCV(similarity="auto", max_support=40).fit(X, y).best_score_ < 0.66


def test_many_vectors_get_least_squares_on_the_sum_of_the_members(monkeypatch):
    monkeypatch.setattr(default, "MAX_STACKED", 50)
    X, y = blobs(90, 3)
    found, named = (
        model(similarity="auto").fit(X, y) for model in (IndefiniteSVCCV, KreinRidgeClassifier)
    )
    np.testing.assert_allclose(found.decision_function(X), named.decision_function(X), atol=1e-5)


def test_the_peak_of_a_search_lies_between_its_values():
    tried = [1.0, 4.0, 0.25] * 2
    scores = -(np.log(np.array(tried) / 1.7) ** 2) - np.repeat([0, 1], 3)
    assert default.peak_between(tried, scores, 1.0) == pytest.approx(1.7)
    assert default.peak_between(tried, scores, 4.0) is None
    assert default.peak_between(tried, np.ones(6), 1.0) is None
    assert default.peak_between([1, 2, 3], np.array([0, 1, 0.5]), 2) is None


def test_the_default_on_many_samples_keeps_the_peak(monkeypatch, tmp_path):
    for module in (default, selection):
        monkeypatch.setattr(module, "MAX_DECOMPOSED", 50)
    monkeypatch.setattr(selection, "peak_between", lambda *_: 0.17)
    X, y = blobs(200, 3)
    model = IndefiniteSVCCV(similarity="rbf", preprocess=None).fit(X, y)
    assert model.best_index_ == len(model.cv_results_["params"]) - 1
    assert model.similarity_.gamma == model.best_params_["similarity__gamma"] == 0.17
    model.save(tmp_path / "model")
    peer = SVC(C=model.solutions_[0].parameters["C"], gamma=0.17).fit(X, y)
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), peer.predict(X))
