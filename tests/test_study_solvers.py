"""A study of solvers is fair to each, and its summary follows from its results."""

import csv
import json
import math
import re
import statistics
from importlib.metadata import version

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.datasets import make_moons

from indefopt import IndefiniteSVC, SolverError
from indefopt.api import Model, Unsupported, dense_form, quadratic
from indefopt.registry import installed
from indefopt.solve import effort
from indefopt.studies import run_study, versions
from indefopt.studies.runner import COLUMNS
from indefopt.studies.summary import summarize

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")

PLUGIN = """
from dataclasses import dataclass
import numpy as np
from scipy.optimize import linprog
from indefopt.api import Backend, Refusal, Result, clocked, dense_form, hookimpl, report_work

@dataclass
class Small(Backend):
    '''A dense solver with a licence for 60 variables. It gives up at a tight tolerance.'''

    def version(self):
        return "3.1"

    def refuses(self, program):
        too_large = Refusal("is licensed for 60 variables") if program.n_variables > 60 else None
        return super().refuses(program) or too_large

    def solve(self, program, settings, start):
        if settings.tolerance < 1e-3:
            return Result("failed")
        f = dense_form(program)
        equal = f.row_lower == f.row_upper
        found = clocked(linprog)(
            f.cost, f.A[~equal], f.row_upper[~equal], f.A[equal], f.row_upper[equal],
            np.column_stack([f.lower, f.upper]),
        )
        report_work(iterations=7, options={"pivoting": "dense"})
        duals = np.empty(len(equal))
        duals[equal], duals[~equal] = found.eqlin.marginals, found.ineqlin.marginals
        return Result("optimal", found.x, duals)

@hookimpl
def indefopt_backends():
    return {"small": Small}
"""
STUDY = """
plugins = ["plugin.py"]
methods = ["one-norm", "clip"]
similarities = ["sigmoid"]
backends = ["native", "highs", "small"]
tolerances = [1e-2, 1e-6]
sizes = [40, 80]
splits = 1
tune = false
repeats = 2
time_limit = 100
dataset.moons = { generator = "moons", samples = 100, options.noise = 0.3 }
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solvers")
    (folder / "plugin.py").write_text(PLUGIN)
    (folder / "study.toml").write_text(STUDY)
    yield folder / "out", run_study(folder / "study.toml", folder / "out")
    installed.cache_clear()


def work(backend, method, tol):
    """The gaps of three fits, and the solver's iterations in each."""
    gaps, iterations = [], []
    for seed in range(3):
        X, y = make_moons(60, noise=0.3, random_state=seed)
        model = IndefiniteSVC(method, similarity="epanechnikov", backend=backend, tol=tol)
        with effort.recording() as recorded:
            gaps.append(model.fit(X, y).solutions_[0].gap)
        iterations.append(sum(call.iterations for call in recorded.calls))
    return np.array(gaps), np.array(iterations)


@pytest.mark.parametrize(
    ("backend", "method"),
    [
        *[(backend, "one-norm") for backend in ("scs", "pdlp", "clarabel")],
        *[(backend, "clip") for backend in ("scs", "clarabel", "libsvm", "cvxpy")],
    ],
)
def test_a_solver_stops_near_a_loose_tolerance_and_sooner(backend, method):
    if reason := installed().make("backend", backend).unavailable():
        pytest.skip(reason)
    (loose, few), (tight, many) = (work(backend, method, tol) for tol in (1e-2, 1e-6))
    assert tight.max() <= 1e-6 and loose.max() <= 1e-2
    assert np.median(loose) > 1e-5  # SCS looks only every 25 iterations, and may overshoot.
    assert (few <= many).all() and few.sum() < many.sum()


@pytest.mark.parametrize("backend", ["scs", "clarabel"])
def test_so_it_does_under_generation(backend):
    pytest.importorskip(backend)
    iterations = []
    for tol in (1e-2, 1e-6):
        model = IndefiniteSVC(
            "one-norm", similarity="epanechnikov", backend=backend, tol=tol, strategy="generate"
        )
        with effort.recording() as recorded:
            for seed in range(3):  # The rounds of one fit take too chancy a path to compare.
                X, y = make_moons(500, noise=0.3, random_state=seed)
                assert tol / 1e4 < model.fit(X, y).solutions_[0].gap <= tol
        iterations.append(sum(call.iterations for call in recorded.calls))
    assert iterations[0] < iterations[1]


def test_the_summary_follows_from_the_results(finished):
    output, _ = finished
    results, summary = (
        list(csv.DictReader((output / name).read_text().splitlines()))
        for name in ("results.csv", "summary.csv")
    )

    def times(backend, tolerance, column):
        return {
            (r["size"], r["method"]): float(r[column if r["status"] == "optimal" else "time_limit"])
            for r in results
            if (r["backend"], r["tolerance"]) == (backend, tolerance) and r["status"] != "not_run"
        }

    def mean(values):
        return statistics.geometric_mean([value + 0.01 for value in values]) - 0.01

    assert len(summary) == 6
    for row in summary:
        backend, tolerance = row["backend"], row["tolerance"]
        for prefix in ("", "cpu_", "solver_"):
            own = times(backend, tolerance, f"{prefix}seconds")
            others = [times(r["backend"], tolerance, f"{prefix}seconds") for r in summary]
            best = min(mean(t[key] for key in own) for t in others if own.keys() <= t.keys())
            assert math.isclose(float(row[f"{prefix}shifted_geomean"]), mean(own.values()))
            assert math.isclose(float(row[f"{prefix}relative"]), mean(own.values()) / best)
        cells = [r for r in results if (r["backend"], r["tolerance"]) == (backend, tolerance)]
        solved = [r for r in cells if r["status"] == "optimal"]
        counts = [int(row[name]) for name in ("problems", "solved", "not_run")]
        assert counts == [len(own), len(solved), len(cells) - len(own)]
        if solved:
            spreads = [float(r["slowest_seconds"]) / float(r["seconds"]) - 1 for r in solved]
            assert math.isclose(float(row["spread"]), statistics.median(spreads))
            assert float(row["iterations"]) == statistics.median(
                float(r["iterations"]) for r in solved
            )
            for name in ("fit_mb", "peak_mb", "gap"):
                assert float(row[name]) == max(float(r[name]) for r in solved)


def test_a_refusal_is_not_run_and_a_failure_costs_the_time_limit(finished):
    output, results = finished
    small = results[results["backend"] == "small"]
    assert small["status"].tolist() == ["optimal", "failed", *["not_run"] * 6]
    assert {"small is licensed for 60 variables", "small takes lp, not qp"} < set(small["cause"])
    row = pd.read_csv(output / "summary.csv").query("backend == 'small' and tolerance == 1e-6")
    assert row[["solved", "not_run", "shifted_geomean"]].to_numpy()[0] == pytest.approx([0, 3, 100])


@pytest.mark.parametrize("seed", range(5))
def test_what_a_solver_did_not_run_neither_helps_nor_harms_it(seed):
    """It is the quickest by a factor of two on any problem, so it ranks first on any subset."""
    rng = np.random.default_rng(seed)
    seconds, ran = 10 ** rng.uniform(-3, 2, 12), rng.permutation(12) < 1 + 2 * seed
    cells = {"part": "", "strategy": "auto", "size": range(12), "time_limit": 1e3}
    quick = {"backend": "quick", "seconds": seconds, "status": np.where(ran, "optimal", "not_run")}
    slow = {"backend": "slow", "seconds": 2 * seconds, "status": "optimal"}
    results = pd.concat(
        [pd.DataFrame(cells | quick), pd.DataFrame(cells | slow)], ignore_index=True
    )
    assert summarize(results.reindex(columns=COLUMNS), 0.01)["relative"].tolist() == [1, 1]


def test_the_record_names_versions_options_and_each_share_of_the_time(finished):
    output, results = finished
    solved = results[results["status"] == "optimal"].set_index("backend")
    assert set(solved.loc["highs", "solver_version"]) == {f"highspy {version('highspy')}"}
    assert "presolve" in json.loads(solved.loc["highs", "solver_options"].iloc[0])["highs"]
    small = solved.loc["small"]
    assert re.fullmatch(r"plugin.py \w{8}, small 3.1", small["solver_version"])
    assert (small["solver_options"], small["iterations"]) == ('{"small": {"pivoting": "dense"}}', 7)
    shares = solved[["solver_seconds", "adapter_seconds", "polish_seconds"]]
    assert (shares["solver_seconds"] > 0).all() and (solved["cpu_seconds"] > 0).all()
    assert (shares.sum(axis=1) < solved["seconds"]).all()
    assert "<dt>blas</dt>" in (output / "report.html").read_text()


def test_a_packaged_plugin_has_the_version_of_its_package():
    if "example-linprog" not in installed().names("backend"):
        pytest.skip("the example plugin is not installed")
    assert versions.versions_of("example-linprog") == {
        "indefopt-example": version("indefopt-example")
    }


def test_only_the_clocked_part_of_a_call_is_the_solvers(monkeypatch):
    clock = iter([0, 1, 3, 10, 20, 25])
    monkeypatch.setattr(effort, "perf_counter", lambda: next(clock))
    with effort.recording() as recorded:
        with effort.calling("clocked", {}):
            effort.clocked(list)()
        with effort.calling("plain", {}):
            pass
    assert [call.seconds for call in recorded.calls] == [2, 10]


def test_the_report_opens_with_the_summary_and_keeps_its_figures(finished):
    output, results = finished
    headings = re.findall("<h3>(.*)</h3>", (output / "report.html").read_text())
    assert headings[:2] == [f"Summary at a tolerance of {tol}" for tol in ("1e-2", "1e-6")]
    for name in ("performance-profile", "time-against-size", "time-against-the-certified-gap"):
        stem = output / "figures" / f"1-results-{name}"
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in stem.with_suffix(".svg").read_text()
    drawn, solved = pd.read_csv(stem.with_suffix(".csv")), results.query("status == 'optimal'")
    np.testing.assert_allclose(drawn[["gap", "seconds"]], solved[["gap", "seconds"]], atol=1e-15)


def test_equal_test_errors_take_one_line(finished, tmp_path):
    output, _ = finished
    text = STUDY.replace("1e-2, ", "").replace(', "clip"', "")
    (output.parent / "exact.toml").write_text(text)
    (tmp_path / "cells").symlink_to(output / "cells")
    run_study(output.parent / "exact.toml", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "the same for every solver on each of the 2 problems" in page
    assert "<h3>Test error</h3>" not in page and "Largest difference" not in page


@pytest.mark.skipif(not psutil.LINUX, reason="elsewhere the peak is only sampled")
def test_memory_does_not_depend_on_the_order_of_the_cells(tmp_path):
    def memory(step):
        (path := tmp_path / "study.toml").write_text(f"""
            methods = ["clip"]
            backends = {["native", "highs"][::step]}
            sizes = {[100, 1000][::step]}
            splits = 1
            tune = false
            dataset.d = {{ generator = "classification", samples = 1250 }}""")
        results = run_study(path, tmp_path / str(step))
        return results.set_index(["size", "backend"]).sort_index()[["peak_mb", "fit_mb"]]

    first, second = memory(1), memory(-1)
    np.testing.assert_allclose(first["peak_mb"], second["peak_mb"], rtol=0.1)
    for mb in (first["fit_mb"], second["fit_mb"]):
        assert mb[100].max() < 8 < mb[1000].min()  # The larger kernel alone has 8 MB.


def test_a_failure_among_refusals_is_a_failure():
    X, y = make_moons(40, random_state=0)
    with pytest.raises(Unsupported):
        IndefiniteSVC("one-norm", similarity="rbf", backend="libsvm").fit(X, y)
    options = {"highs": {"simplex_iteration_limit": 0}}
    with pytest.raises(SolverError) as raised:
        IndefiniteSVC(
            "one-norm", similarity="rbf", backend=["libsvm", "highs"], backend_options=options
        ).fit(X, y)
    assert not isinstance(raised.value, Unsupported)


def test_the_dense_form_is_the_standard_form():
    rng, model = np.random.default_rng(0), Model()
    x, A = model.variable("x", 4, lower=0), rng.normal(size=(3, 4))
    model.require("soft", A @ x >= 1, penalty=2.0)
    model.require("both", A @ x == 0, penalty=3.0)
    model.require("hard", A @ x <= 5)
    model.minimize(quadratic(x, A.T @ A) + x.sum())
    dense, standard = dense_form(program := model.compile()), program.standard_form()
    for name, value in vars(standard).items():
        expected = value.toarray() if name in ("A", "P") else value
        np.testing.assert_array_equal(getattr(dense, name), expected)


def test_scs_gets_its_dense_solver_for_a_dense_problem():
    pytest.importorskip("scs._scs_dense")
    with effort.recording() as recorded:
        IndefiniteSVC("clip", similarity="rbf", backend="scs").fit(*make_moons(40, random_state=0))
    assert recorded.calls[0].options["linear_solver"] == "cpu_dense"
