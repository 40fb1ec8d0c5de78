import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from indefopt import IndefoptError, diagnose
from indefopt.io import read
from indefopt.learn import diagnosis
from indefopt.similarities import LCS, RBF, Sigmoid

X = np.random.default_rng(0).normal(size=(700, 6))


def test_a_matrix_solvable_by_hand():
    found = diagnose([[1, 2], [2, 1]], ["a", "b"])
    assert found.eigenvalues == pytest.approx([3, -1])
    assert (found.negative_mass, found.negative_share) == pytest.approx((0.25, 0.5))
    assert json.loads(json.dumps(found.as_dict()))["class_counts"] == {"a": 1, "b": 1}
    assert "Negative mass   0.25" in str(found)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_not_indefiniteness(dtype):
    found = diagnose((X[:80] @ X[:80].T).astype(dtype))
    assert found.negative_mass == found.asymmetry == 0
    assert "standard SVM" in found.recommendation


def test_distances_are_recognised():
    euclidean, city = (diagnose(cdist(X[:80], X[:80], m)) for m in ("euclidean", "cityblock"))
    assert euclidean.is_distance and city.is_distance
    assert euclidean.negative_mass == 0 < city.negative_mass
    assert 'similarity="distance"' in city.recommendation


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_empty_rows_duplicates_and_conflicts(form):
    order = [0, 1, 2, 3, 0, 1, 4]
    S = RBF()(X[order])
    S[6, :6] = S[:6, 6] = 0
    found = diagnose(form(S), list("ababaab"))
    assert (found.n_empty_rows, found.n_duplicates, found.n_conflicts) == (1, 2, 1)


def test_an_empty_triangle():
    found = diagnose(np.tril(RBF()(X[:20])))
    assert found.asymmetry > 0.1
    assert "upper triangle" in found.recommendation


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sigmoid()(X),
        lambda: RBF()(X),
        lambda: cdist(X, X, "chebyshev"),
        lambda: X @ np.diag([1, 1, 1, 1, -1, -1]) @ X.T,
        lambda: Sigmoid()(X) + np.random.default_rng(1).random((700, 700)),
        lambda: sparse.diags_array(np.repeat([1.0, -1.0], [500, 200])),
        lambda: sparse.random_array((700, 700), density=0.01, rng=0) + sparse.eye_array(700),
        lambda: np.zeros((700, 700)),
    ],
)
def test_the_estimate_is_near_the_decomposition(make, monkeypatch):
    S = make()
    exact = diagnose(S)
    monkeypatch.setattr(diagnosis, "EXACT", 500)
    estimate = diagnose(S)
    assert estimate.estimated and not exact.estimated
    assert estimate.negative_mass == pytest.approx(exact.negative_mass, abs=0.015)
    assert estimate.max_eigenvalue == pytest.approx(exact.max_eigenvalue, rel=1e-3)


def test_a_mapped_matrix_is_estimated(tmp_path):
    points = np.random.default_rng(0).normal(size=(2100, 2))
    np.save(tmp_path / "S.npy", (points * [1, -1] @ points.T).astype(np.float32))
    found = diagnose(np.load(tmp_path / "S.npy", mmap_mode="r"))
    low, high = np.sort(np.linalg.eigvals(points.T @ points * [1, -1]))
    assert found.estimated
    assert found.negative_mass == pytest.approx(-low / (high - low), abs=1e-3)


def test_a_sparse_matrix_too_large_to_be_dense():
    chain = sparse.diags_array([np.ones(19_999)] * 2, offsets=[-1, 1])
    assert diagnose(chain).negative_mass == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("S", "y", "message"),
    [
        (np.ones((2, 3)), None, "square"),
        ([[1, np.nan], [0, 1]], None, "NaN at row 0, column 1"),
        (np.eye(3), [1, 2], "2 labels"),
    ],
)
def test_bad_input(S, y, message):
    with pytest.raises(IndefoptError, match=message):
        diagnose(S, y)


@pytest.mark.parametrize(
    ("file", "mass"),
    [
        ("aural_sonar/AuraSonar.mat", 0.207),
        ("protein/Protein.mat", 0.200),
        ("voting/Voting.mat", 0.0006),
        ("yeast/Yeast.mat", 0.364),
        ("catcortex/catcortex.mat", 0.208),
        ("coilyork/CoilYork.mat", 0.192),
        ("newsgroups/newsgroups.npy", 0.202),
        ("woody_plants/woody-plants50.npy", 0.229),
        ("balls3d/balls3d.npy", 0.0007),
        ("imdb_prodco/imdb_prodco.adj", 0.5),
        ("globins/globins45.blastp.tsv", 0.004),
    ],
)
def test_real_matrices(data, file, mass):
    assert diagnose(read(data / file).X).negative_mass == pytest.approx(mass, abs=5e-4)


def test_splice(data):
    splice = read(data / "splice/splice.data")
    kept = [s for s, label in zip(splice.X, splice.y) if label != "N" and set(s) <= set("ACGT")]
    assert diagnose(LCS()(kept)).negative_mass == pytest.approx(0.096, abs=5e-4)
