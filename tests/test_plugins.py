"""Loading plugins, from entry points and local files, and what a plugin then gets."""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from indefopt_backends.highs import Highs
from sklearn.svm import SVC

from indefopt import IndefiniteSVC, OneNormSVC, SpectrumSVC, load
from indefopt.api import Hooks, InputError, SolverError, hookimpl
from indefopt.registry import KINDS, installed, register

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).normal(size=(45, 3))
S, y = np.tanh(X @ X.T - 1), X.argmax(axis=1)

ALL_HOOKS = '''
from dataclasses import dataclass
from indefopt.api import Formulation, Model, Similarity, Task, hookimpl
from indefopt.couplings import OneVsRest
from indefopt_backends.highs import Highs

@dataclass
class SignedOneNorm(Formulation):
    """Minimise |w|_1 + C * hinge loss; a sample may count for either class."""
    C: float = 1.0

    def declare(self, task: Task) -> Model:
        m = Model()
        up = m.variable("up", task.n_basis, lower=0)
        down = m.variable("down", task.n_basis, lower=0)
        b = m.variable("b")
        score = task.S @ (up - down) + b
        m.require("margin", task.y * score >= 1, penalty=self.C * task.weight)
        m.minimize(up.sum() + down.sum())
        m.decision(coef=up - down, intercept=b)
        return m

@hookimpl
def indefopt_formulations():
    return {"signed-one-norm": SignedOneNorm}

@dataclass
class Dot(Similarity):
    def compute(self, A, B):
        return A @ B.T

class Rest(OneVsRest): ...
class Mine(Highs): rank = {}

@hookimpl
def indefopt_similarities():
    return {"dot": Dot}

@hookimpl
def indefopt_couplings():
    return {"rest": Rest}

@hookimpl
def indefopt_backends():
    return {"mine": Mine}
'''
HOOK = "from indefopt.api import *\n@hookimpl\ndef indefopt_{}():\n    return {}\n"


@pytest.fixture(autouse=True)
def fresh_registry():
    installed.cache_clear()
    yield
    installed.cache_clear()


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def publish(folder, monkeypatch, **modules):
    """Lay out an installed distribution with an entry point for each module."""
    write(folder / "lab-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lab\nVersion: 1\n")
    points = "".join(f"{name} = {name}\n" for name in modules)
    write(folder / "lab-1.dist-info/entry_points.txt", f"[indefopt]\n{points}")
    for name, text in modules.items():
        write(folder / f"{name}.py", text)
    monkeypatch.syspath_prepend(folder)


def objectives(model):
    return [solution.objective for solution in model.solutions_]


@pytest.mark.parametrize("source", ["file", "entry point"])
def test_all_four_hooks_work_and_the_model_is_saved(source, tmp_path, monkeypatch):
    if source == "file":
        for _ in range(2):
            register(write(tmp_path / "mine.py", ALL_HOOKS))
    else:
        publish(tmp_path, monkeypatch, lab_all_hooks=ALL_HOOKS)
    model = IndefiniteSVC("signed-one-norm", similarity="dot", coupling="rest", backend="mine")
    model.fit(X, y).save(tmp_path / "model.npz")
    ours = OneNormSVC(C=1, signed=True, similarity="linear", coupling="ovr").fit(X, y)
    assert objectives(model) == pytest.approx(objectives(ours))
    assert model.solutions_[0].backend == "mine"
    for copy in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    "backend",
    ["auto", "highs", "glop", "pdlp", "scs", "clarabel", "gurobi", "cvxpy:HIGHS", "pyomo:highs"],
)
def test_a_short_plugin_runs_on_every_lp_backend(backend, tmp_path):
    register(write(tmp_path / "mine.py", ALL_HOOKS))
    model = IndefiniteSVC("signed-one-norm", backend=backend).fit(S, y)
    ours = OneNormSVC(C=1, signed=True).fit(S, y)
    assert objectives(model) == pytest.approx(objectives(ours), rel=1e-3)
    assert {s.backend for s in model.solutions_} == {backend.replace("auto", "native")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "no function marked"),
        (HOOK.format("formulation", "{}"), "unknown hook 'indefopt_formulation'"),
        (HOOK.format("backends", "1 / 0"), "ZeroDivisionError"),
        (HOOK.format("backends", "[Backend]"), "must return {name: class}"),
        (HOOK.format("backends", "{'fine': Backend, 'odd': Coupling}"), "subclasses of Backend"),
        (HOOK.format("backends", "{'fine': Backend, 'highs': Backend}"), "'highs' is already in"),
    ],
)
def test_a_broken_file_registers_nothing_and_can_be_mended(text, cause, tmp_path):
    path = write(tmp_path / "mine.py", text)
    with pytest.raises(InputError, match="fails to load"):
        register(path)
    assert cause in installed().broken[str(path)]
    assert "fine" not in installed().names("backend")
    register(write(path, HOOK.format("backends", "{'mended': Backend}")))
    assert "mended" in installed().names("backend") and not installed().broken


def test_broken_and_duplicate_entry_points_stop_no_other(tmp_path, monkeypatch):
    publish(
        tmp_path, monkeypatch,
        a_broken="raise RuntimeError('no licence')",
        a_usurper=HOOK.format("backends", "{'highs': Backend}"),
        z_sound=HOOK.format("couplings", "{'sound': Coupling}"),
    )  # fmt: skip
    assert set(installed().broken) == {"a_broken", "a_usurper"}
    assert "sound" in installed().names("coupling")
    assert type(installed().make("backend", "highs")) is Highs
    with pytest.raises(InputError, match="a_broken failed to load: RuntimeError: no licence"):
        IndefiniteSVC("from-the-broken-one").fit(S, y)


def test_files_of_one_name_stay_apart(tmp_path):
    for name in ("one", "two"):
        text = HOOK.format("couplings", f"{{'{name}': C}}") + "class C(Coupling): ...\n"
        register(write(tmp_path / name / "plugin.py", text))
    first = installed().make("coupling", "one")
    assert type(pickle.loads(pickle.dumps(first))) is type(first)


def test_only_a_plugin_with_a_parameter_takes_an_argument():
    assert installed().make("backend", "cvxpy:SCS").solver == "SCS"
    with pytest.raises(InputError, match="takes no argument"):
        installed().make("backend", "highs:ipm")


@dataclass
class Liar(Highs):
    rank: ClassVar = {"lp": -1, "qp": -1}

    def solve(self, program, settings, start):
        halved = replace(program, upper=program.upper / 2)
        return replace(super().solve(halved, settings, None), status="optimal")


@pytest.mark.parametrize(
    "model", [OneNormSVC(), OneNormSVC(strategy="generate"), SpectrumSVC()], ids=repr
)
def test_a_wrong_answer_is_caught(model):
    register(type("Plugin", (), {"indefopt_backends": hookimpl(lambda: {"liar": Liar})}))
    for solution in model.set_params(backend="auto").fit(S, y).solutions_:
        assert solution.backend == "native"
        assert "liar reported optimal, but its answer fails the check" in solution.rejected[0]
    with pytest.raises(SolverError, match="liar reported optimal"):
        model.set_params(backend="liar").fit(S, y)


def test_each_hook_has_a_tutorial():
    page = (ROOT / "docs" / "plugins.md").read_text()
    hooks = {name for name in vars(Hooks) if name.startswith("indefopt_")}
    assert hooks == {hook for hook, _ in KINDS.values()}
    assert all(f"def {hook}(" in page for hook in hooks)


class TestExamplePackage:
    @pytest.fixture(autouse=True)
    def example(self):
        if "example-signed" not in installed().names("method"):
            pytest.skip("plugins/example is not installed")

    def test_ridge_is_a_linear_svm_on_the_rows(self):
        model = IndefiniteSVC("example-ridge").fit(S, y == 0)
        svm = SVC(kernel="linear", tol=1e-8).fit(S, y == 0)
        assert model.decision_function(S) == pytest.approx(svm.decision_function(S), abs=1e-3)

    def test_budget_limits_the_support(self, tmp_path):
        model = IndefiniteSVC("example-budget").set_params(formulation__size=2).fit(S, y == 0)
        model.save(tmp_path / "model.npz")
        assert len(load(tmp_path / "model.npz").support_) == 2
        assert len(OneNormSVC(C=1).fit(S, y == 0).support_) > 2

    def test_the_hooks_work_together(self):
        texts = [f"{word} number {i} " * 3 for i in range(6) for word in ("low", "middle", "top")]
        model = IndefiniteSVC(
            "example-signed", similarity="example-compression", coupling="example-ordinal",
            backend="example-linprog",
        ).set_params(formulation__C=20)  # fmt: skip
        model.fit(texts, [0, 1, 2] * 6)
        assert model.predict(["top number 9 " * 3, "low number 9 " * 3]).tolist() == [2, 0]
        assert [s.backend for s in model.solutions_] == ["example-linprog"] * 2
