"""The conformance checks pass the built-in plugins, and catch the mistakes they are meant for."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from indefopt_backends.highs import Highs

from indefopt.api import Coupling, Formulation, Group, Model, Similarity
from indefopt.registry import installed
from indefopt.testing import check_backend, check_coupling, check_formulation, check_similarity

CHECKS = {
    "backend": check_backend,
    "method": check_formulation,
    "similarity": check_similarity,
    "coupling": check_coupling,
}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in CHECKS for name in installed().names(kind)]
)
def test_every_installed_plugin_conforms(kind, name):
    if reason := installed().make(kind, name).unavailable():
        pytest.skip(reason)
    assert CHECKS[kind](name) is None


@dataclass
class WrongSign(Highs):
    def solve(self, program, settings, start):
        result = super().solve(program, settings, None)
        return replace(result, duals=-result.duals)


@dataclass
class Deaf(Highs):
    def solve(self, program, settings, start):
        return super().solve(program, replace(settings, options={}), start)


@dataclass
class Backwards(Formulation):
    def declare(self, task):
        m = Model()
        lam, b = m.variable("lam", task.n_basis, lower=0), m.variable("b")
        m.require("margin", task.y * (task.S @ (task.basis_y * lam) + b) >= 1, penalty=1)
        m.minimize(lam.sum())
        m.decision(coef=-task.basis_y * lam, intercept=-b)
        return m


@dataclass
class Centred(Similarity):
    def compute(self, A, B):
        return (A - A.mean(axis=0)) @ B.T


@dataclass
class Boastful(Similarity):
    symmetric = psd = True

    def compute(self, A, B):
        return -A @ B.T


@dataclass
class FirstOnly(Coupling):
    def split(self, y):
        return [Group(np.where(np.arange(y.max() + 1) == 0, 1.0, -1.0)[None], np.arange(len(y)))]


@pytest.mark.parametrize(
    ("kind", "plugin", "message"),
    [
        ("backend", WrongSign, "duals"),
        ("backend", Deaf, "unknown option"),
        ("method", Backwards, "training samples right"),
        ("similarity", Centred, "for a block"),
        ("similarity", Boastful, "claims PSD"),
        ("coupling", FirstOnly, "decoded from their own codes"),
    ],
)
def test_a_mistake_is_caught(kind, plugin, message):
    with pytest.raises(AssertionError, match=message):
        CHECKS[kind](plugin)
