import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, get_ident

import numpy as np
import pytest
from joblib import parallel_config
from problems import blobs, sigmoid
from sklearn.base import clone
from sklearn.svm import SVC

from indefopt import IndefiniteSVCCV, KreinSVC, OneNormSVC, cross_validate
from indefopt.api import threads
from indefopt.data import tiles
from indefopt.gram import decompose
from indefopt.gram import gram as gram_module
from indefopt.learn import selection
from indefopt.similarities import RBF, Pairwise


@pytest.mark.parametrize(
    "model",
    [
        IndefiniteSVCCV(similarity="auto"),
        IndefiniteSVCCV(["flip"], {"C": [1, 4]}, similarity=sigmoid, cv=3),
        KreinSVC(similarity="sigmoid"),
    ],
)
def test_threads_change_no_result(model):
    X, y = blobs(330, 3)
    one, two = (cross_validate(model.set_params(n_jobs=n), X, y, 3).scores for n in (1, 2))
    np.testing.assert_allclose(one, two, atol=1e-4)


def test_a_refit_beside_the_folds_is_the_plain_fit():
    X, y = blobs(330, 3)
    model = IndefiniteSVCCV(similarity="auto", n_jobs=2)
    found, alone = cross_validate(model, X, y, 3, refit=True), clone(model).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-4)
    np.testing.assert_allclose(found.scores, cross_validate(alone, X, y, 3).scores, atol=1e-4)


def test_a_costly_similarity_runs_once_at_a_time_with_all_threads():
    seen, busy = [], Lock()

    @dataclass
    class Touchy(RBF):
        costly = True

        def compute_square(self, A):
            assert busy.acquire(blocking=False)
            seen.append((get_ident(), threads()))
            time.sleep(0.05)
            busy.release()
            return self.compute(A, A)

    model = KreinSVC(similarity=Touchy(), preprocess="standardize", n_jobs=2)
    cross_validate(model, *blobs(330), 4)
    assert len({ident for ident, _ in seen}) == 2 and {number for _, number in seen} == {2}


def logged_distance(folder):
    def distance(a, b):
        with open(Path(folder) / str(os.getpid()), "a") as log:
            log.write(".")
        return float(np.abs(a - b).sum())

    return distance


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_python_function_goes_to_processes_only_if_asked(symmetric, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "WORTH_SPREADING", 0.0)
    X, y = blobs(30)
    similarity = Pairwise(logged_distance(tmp_path), symmetric, distance=True)
    usual, pairs = OneNormSVC(similarity=similarity).fit(X, y), 465 if symmetric else 900
    assert [log.name for log in tmp_path.iterdir()] == [str(os.getpid())]
    spread = OneNormSVC(similarity=similarity, n_jobs=2).fit(X, y)
    sizes = [log.stat().st_size for log in tmp_path.iterdir()]
    assert len(sizes) > 1 and sum(sizes) == 2 * pairs
    np.testing.assert_allclose(spread.decision_function(X), usual.decision_function(X))


def test_folds_and_tiles_survive_the_loss_of_a_worker(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(tiles, "WORTH_SPREADING", 0.0)
    parent, marker = os.getpid(), str(tmp_path / "killed")

    def distance(a, b):
        if os.getpid() != parent and not os.path.exists(marker):
            os.mkdir(marker)
            os.kill(os.getpid(), signal.SIGKILL)
        return float(np.abs(a - b).sum())

    def where(model, X, y):
        return os.getpid()

    X, y = blobs(40)
    model = IndefiniteSVCCV(["one-norm"], {"C": [1]}, 3, where, similarity="rbf")
    costly = KreinSVC(similarity=Pairwise(distance, symmetric=True, distance=True))
    expected = cross_validate(costly, X, y, 3).scores
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    )
    with cluster, distributed.Client(cluster) as client, parallel_config(backend="dask"):
        np.testing.assert_allclose(cross_validate(costly, X, y, 3).scores, expected, atol=1e-6)
        client.wait_for_workers(2)
        assert model.fit(X, y).cv_results_["split0_test_score"][0] != parent
    assert os.path.exists(marker)


def test_a_valid_kernel_is_neither_tested_nor_decomposed(monkeypatch):
    monkeypatch.setattr(decompose, "of_symmetric", None)
    monkeypatch.setattr(gram_module, "is_psd", None)
    monkeypatch.setattr(selection, "MAX_DECOMPOSED", 50)
    X, y = blobs(120, 3)
    search = IndefiniteSVCCV(similarity="rbf").fit(X, y)
    assert search.best_params_["formulation"] == "clip" and search.n_splits_ == 1
    C, gamma = search.solutions_[0].parameters["C"], search.similarity_.gamma
    np.testing.assert_array_equal(search.predict(X), SVC(C=C, gamma=gamma).fit(X, y).predict(X))
