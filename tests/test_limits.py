import subprocess
import sys

import numpy as np
import pytest

from indefopt import IndefoptError, KreinSVC, OneNormSVC
from indefopt.similarities import Sigmoid

CAPPED = """
import resource, numpy as np, psutil, indefopt
X = np.random.default_rng(0).normal(size=(40_000, 3))
y = X[:, 0] > 0
model = indefopt.{method}(similarity="sigmoid", n_jobs=1, landmarks=20).fit(X[:3000], y[:3000])
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    model.set_params(landmarks=None).fit(X, y)
except indefopt.IndefoptError as error:
    print(error)
print(model.set_params(landmarks=20).fit(X, y).score(X, y) > 0.95)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("method", ["KreinSVC", "IKFD", "RobustSVC", "SVMCA"])
def test_a_job_that_cannot_fit_is_refused_and_its_remedy_works(method):
    run = subprocess.run(
        [sys.executable, "-c", CAPPED.format(method=method)], capture_output=True, text=True
    )
    refusal, accurate = run.stdout.splitlines()
    assert "GB of memory" in refusal and "landmarks" in refusal and accurate == "True"


def test_stated_limits_are_refused():
    with pytest.raises(IndefoptError, match="limit is 1,000"):
        OneNormSVC(similarity="rbf").fit(np.zeros((1001, 1)), np.arange(1001))
    many = np.broadcast_to(np.float32(0), (10_000_001, 1))
    with pytest.raises(IndefoptError, match="limit is 10,000,000"):
        OneNormSVC(similarity="rbf").fit(many, many[:, 0])


def test_a_matrix_that_fits_but_cannot_be_decomposed_is_never_computed(monkeypatch):
    monkeypatch.setattr("indefopt.base.resources._available_memory", lambda: 3 * 8 * 6000**2)
    X, entries = np.random.default_rng(0).normal(size=(6000, 3)), []

    class Counted(Sigmoid):
        def compute(self, A, B):
            entries.append(len(A) * len(B))
            return super().compute(A, B)

    with pytest.raises(IndefoptError, match="landmarks"):
        KreinSVC(similarity=Counted()).fit(X, X[:, 0] > 0)
    assert sum(entries) < 6000**2 / 10
