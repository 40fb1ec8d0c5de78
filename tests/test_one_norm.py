import _thread
import tracemalloc
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from indefopt_backends import native
from indefopt_backends.highs import Highs
from indefopt_backends.native import Native, simplex, tableau
from problems import blobs, one_norm_optimum, scores_of, sigmoid, split
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from indefopt import IndefiniteSVCCV, OneNormSVC
from indefopt.api import Dense, HingeLP, Model, Setting, Settings, SolverError, certify
from indefopt.data.computed import Computed
from indefopt.data.members import Function
from indefopt.formulations import OneNorm
from indefopt.similarities import RBF, Precomputed, Sigmoid
from indefopt.solve.dispatch import Dispatcher, Plan
from indefopt.solve.hinge import generation
from indefopt.solve.hinge.pricing import least
from indefopt.solve.hinge.refinement import refined

KINDS = [
    "sigmoid",
    "duplicates",
    "twins",
    "ties",
    "graph",
    "constant",
    "zero",
    "asymmetric",
    "wide",
]


def awkward(kind, n, seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(n, seed=seed, features=8)
    if kind in ("duplicates", "twins"):
        X = X[rng.integers(0, n // 3 + 1, n)] + (kind == "twins") * 1e-8 * rng.normal(size=X.shape)
    return y, {
        "ties": np.round(X) @ np.round(X).T,
        "graph": 1.0 * (rng.random((n, n)) < 0.05),
        "constant": np.ones((n, n)),
        "zero": np.zeros((n, n)),
        "asymmetric": rng.normal(size=(n, n)),
        "wide": rng.choice([-1, 1], (n, n)) * 10 ** rng.uniform(-8, 8, (n, n)),
    }.get(kind, sigmoid(X, X))


def hinge_program(S, sign, C):
    m = Model()
    lam, b = m.variable("lam", len(S), lower=0), m.variable("b")
    m.require("margin", sign * (S @ (sign * lam) + b) >= 1, penalty=C)
    m.minimize(lam.sum())
    return m.compile()


def fitted(S, y, **params):
    return OneNormSVC(similarity=Precomputed(check=False), **params).fit(S, y)


ROUTES = ["whole", "rounds", "single", "tableau"]


@contextmanager
def taking(route):
    """Sends a small LP the way that a larger one would go."""
    with pytest.MonkeyPatch.context() as patch:
        if route != "whole":
            patch.setattr(native, "WHOLE", 0)
        if route in ("single", "tableau"):
            patch.setattr(simplex, "SINGLE_FROM", 2)
        if route == "tableau":
            patch.setattr(simplex, "TABLEAU_FROM", 4)
            patch.setattr(tableau, "STRIP", 50)
        yield


@settings(max_examples=120)
@given(
    st.sampled_from(ROUTES),
    st.sampled_from(KINDS[:-1]),
    st.integers(2, 260),
    st.floats(-2, 2),
    st.booleans(),
    st.integers(0, 99),
)
def test_native_highs_and_scipy_agree(route, kind, n, log_C, signed, seed):
    y, S = awkward(kind, n, seed)
    expected = one_norm_optimum(S, y, 10**log_C, signed)
    for backend in ("native", "highs"):
        with taking(route):
            (solution,) = fitted(S, y, C=10**log_C, signed=signed, backend=backend).solutions_
        assert solution.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("C", [1e-3, 1, 1e5])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ROUTES)
def test_native_certifies_awkward_matrices_at_any_scale(route, kind, scale, C):
    y, S = awkward(kind, 240, 1)
    with taking(route):
        (solution,) = fitted(S * (1 if kind == "wide" else scale), y, C=C).solutions_
    assert (solution.status, solution.backend) == ("optimal", "native")
    assert solution.gap <= 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-42, 1e36, 1e100])
def test_entries_beyond_single_precision_give_the_same_optimum(scale):
    y, S = awkward("asymmetric", 150, 0)
    with taking("tableau"):
        (solution,) = fitted(scale * S, y, C=5 / scale, backend="native").solutions_
    assert solution.objective * scale == pytest.approx(one_norm_optimum(S, y, 5), rel=1e-6)


@pytest.mark.parametrize("signed", [False, True])
def test_the_tableau_alone_all_but_reaches_the_optimum(signed):
    y, S = awkward("asymmetric", 200, 3)
    sign, cost = 2.0 * y - 1, np.append(np.ones(200), 0)
    A = sign[:, None] * np.column_stack([S * sign, np.ones(200)])
    below = -cost if signed else np.where(cost, -np.inf, 0)
    lp = HingeLP(Dense(A), 1 + 1e-7 * np.sin(np.arange(200)), np.full(200, 5.0), cost, below)
    empty = np.zeros(200, bool), np.zeros(201, bool), np.empty((0, 0))
    tight, basic, steps = tableau.advance(lp, *empty, 10_000, Settings())
    x = np.zeros(201)
    x[basic] = np.linalg.solve(A[tight][:, basic], lp.rhs[tight])
    assert 2 * tableau.DELAYED < steps < 10_000
    assert lp.objective(x, A @ x) == pytest.approx(one_norm_optimum(S, y, 5, signed), rel=1e-4)


@given(st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 2, np.inf]), max_size=30), st.integers(0, 32))
def test_the_least_values_are_as_many_as_asked_whatever_ties(values, number):
    values = np.array(values)
    np.testing.assert_array_equal(np.sort(values[least(values, number)]), np.sort(values)[:number])


def test_a_lazy_one_hot_table_gives_the_optimum_of_its_matrix():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 12, (700, 5))
    X = np.column_stack([*(np.eye(12)[column] for column in codes.T), rng.normal(size=700)])
    y = (codes[:, 0] + codes[:, 1] + 3 * X[:, -1] > 11).astype(int)
    S = np.exp(-0.2 * ((X[:, None] - X) ** 2).sum(axis=2))
    np.testing.assert_allclose(RBF(0.2)(X[:70], X), S[:70], atol=1e-14)
    (solution,) = OneNormSVC(2, similarity=RBF(0.2), cache_size=1).fit(X, y).solutions_
    assert solution.objective == pytest.approx(one_norm_optimum(S, y, 2), rel=1e-6)


def test_a_value_that_is_not_finite_is_named_when_only_its_sum_is_needed():
    X = np.arange(9.0)[:, None]
    S = Computed(Function(lambda A, B: np.where((A == 7) & (B.T == 2), np.nan, 1.0)), X, X)
    np.testing.assert_array_equal(S.tdot(1.0 * (X[:, 0] < 7)), 7)
    with pytest.raises(ValueError, match="row 7, column 2"):
        S.tdot(np.ones(9))


def test_shortlists_end_at_the_optimum_over_all_columns(monkeypatch):
    monkeypatch.setattr(generation, "SHORTLIST", 40)
    S, y, _, _ = split(600)
    (solution,) = OneNormSVC(30, backend="native").fit(S, y).solutions_
    assert solution.objective == pytest.approx(one_norm_optimum(S, y, 30), rel=1e-6)


def unscaled_table(largest, n=200):
    """Whole numbers, so that the linear kernel is exact: a large feature beside small ones."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, largest, n), rng.integers(0, 3, (n, 6))]).astype(float)
    return X, X[:, 0] / largest + X[:, 1] - X[:, 2] + rng.normal(0, 0.7, n) > 0.5


def linear_optimum(X, y, C):
    """The same LP in the weights w = X'(y * lam) of the features, where it is well conditioned."""
    (n, d), sign, size = X.shape, 2.0 * y - 1, X.max(axis=0)
    Z = sign[:, None] * X / size
    margins = np.hstack([np.zeros((n, n)), np.eye(n), Z, sign[:, None]])
    link = np.hstack([Z.T, np.zeros((d, n)), -np.diag(size**-2), np.zeros((d, 1))])
    cost, bounds = (
        np.repeat([1, C, 0], [n, n, d + 1]),
        [(0, None)] * 2 * n + [(None, None)] * (d + 1),
    )
    return linprog(cost, -margins, -np.ones(n), link, np.zeros(d), bounds).fun


@pytest.mark.parametrize("backend", ["native", "auto"])
@pytest.mark.parametrize("C", [2.0**-5, 1, 2.0**7, 2.0**15])
@pytest.mark.parametrize("largest", [10**3, 10**4, 10**6])
def test_a_raw_linear_kernel_gets_a_model_whose_gap_is_true(largest, C, backend):
    X, y = unscaled_table(largest)
    (solution,) = fitted(X @ X.T, y, C=C, backend=backend).solutions_
    assert (solution.status, solution.backend) == ("optimal", "native")
    assert solution.gap <= (1e-6 if largest < 10**6 else 1e-3)
    assert -1e-8 <= 1 - linear_optimum(X, y, C) / solution.objective <= solution.gap + 1e-8


def test_the_extended_certificate_is_true_in_exact_arithmetic():
    X, y = unscaled_table(10**5, n=60)
    S, sign, C = X @ X.T / 3, 2.0 * y - 1, 2.0**15
    program = hinge_program(S, sign, C)
    rough = Native().solve(program, Settings(), None)
    result = refined(program, rough, Settings())
    assert not certify(program, rough).holds(1e-6) and (check := certify(program, result)).holds(
        1e-5
    )

    exact = np.vectorize(Fraction, otypes=[object])
    A, x = exact(program.A.dense()), exact(result.x)
    u = exact(result.duals) + exact(result.duals_low)
    primal = x[:-1].sum() + int(C) * np.maximum(1 - A @ x, 0).sum()
    bound = u.sum() / max((u @ A)[:-1].max(), 1)
    assert 0 <= u.min() <= u.max() <= C and abs(u @ A[:, -1]) < 1e-20 * u.sum()
    assert check.objective - check.absolute_gap <= bound * (1 + 1e-9)
    assert primal <= check.objective * (1 + 1e-12)


def test_a_tol_that_double_precision_cannot_hold_is_refused_with_one_that_it_can():
    X, y = unscaled_table(10**6)
    with pytest.raises(SolverError, match=r"limit of double precision.*tol=") as caught:
        fitted(X @ X.T, y, C=100, tol=1e-9)
    (offered,) = (part.value for part in caught.value.args if isinstance(part, Setting))
    assert fitted(X @ X.T, y, C=100, tol=offered).solutions_[0].gap <= offered


def test_beyond_double_precision_it_says_so_and_tries_no_other_backend():
    X, y = unscaled_table(10**8)
    with pytest.raises(
        SolverError, match=r"^[^;]*native reached the limit of double precision[^;]*$"
    ):
        fitted(X @ X.T, y, C=100)


def test_the_objective_is_that_of_the_stored_model():
    S, y, _, _ = split(500)
    model = OneNormSVC(C=8).fit(S, y)
    margins = model.similarity_margin(S, y)
    np.testing.assert_allclose(margins, (2 * y - 1) * scores_of(model, S)[:, 0])
    total = np.abs(model.dual_coef_).sum() + 8 * np.maximum(1 - margins, 0).sum()
    assert total == pytest.approx(one_norm_optimum(S, y, 8), rel=1e-7)
    assert (np.sign(model.dual_coef_[0]) == 2 * y[model.support_] - 1).all()
    assert np.abs(model.dual_coef_).min() > 1e-6 and len(model.support_) < 80


def test_the_papers_bound_fails_where_the_corrected_one_holds():
    S = np.array([[3.0, 2, 2, 4], [2, 4, 3, 0], [2, 3, 2, 0], [4, 0, 0, 0]])
    y = np.array([1, 1, -1, -1])
    model = OneNormSVC(C=10).fit(S, y)
    np.testing.assert_allclose(model.solutions_[0].values["lam"], [6, 4, 0, 0])
    assert model.intercept_ == pytest.approx([-25])
    assert left_out_error(S, y, 10) == 1 == model.loo_bound_  # The paper's bound is 0.5.


def left_out_error(S, y, C):
    rest = [np.delete(np.arange(len(y)), i) for i in range(len(y))]
    return np.mean(
        [
            fitted(S[np.ix_(r, r)], y[r], C=C).predict(S[[i]][:, r])[0] != y[i]
            for i, r in enumerate(rest)
        ]
    )


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_the_leave_one_out_bound_holds(seed, classes):
    X, y = blobs(15, classes, seed)
    S = np.exp(-0.2 * ((X[:, None] - X) ** 2).sum(axis=2))
    assert left_out_error(S, y, 7.3) <= OneNormSVC(C=7.3).fit(S, y).loo_bound_


def test_one_vs_one_is_a_binary_fit_for_each_pair():
    S, y, rows, _ = split(90, classes=3)
    scores = scores_of(OneNormSVC(C=4).fit(S, y), rows)
    for column, pair in zip(scores.T, [(0, 1), (0, 2), (1, 2)]):
        at = np.isin(y, pair)
        binary = OneNormSVC(C=4).fit(S[at][:, at], y[at])
        np.testing.assert_allclose(column, binary.decision_function(rows[:, at]), atol=1e-7)


def test_every_way_to_hold_a_matrix_gives_one_optimum(tmp_path):
    X, y = blobs(700)
    S = sigmoid(X, X).astype(np.float32)
    np.save(tmp_path / "S.npy", S)
    expected = one_norm_optimum(S.astype(float), y, 2)
    for held in (
        S,
        np.asfortranarray(S, float),
        sparse.csr_array(S),
        np.load(tmp_path / "S.npy", "r"),
    ):
        assert OneNormSVC(C=2).fit(held, y).solutions_[0].objective == pytest.approx(
            expected, rel=1e-6
        )
    for similarity in (Sigmoid(0.3, -0.5), sigmoid):
        lazy = OneNormSVC(C=2, similarity=similarity, cache_size=0.2).fit(X, y)
        assert lazy.solutions_[0].objective == pytest.approx(expected, rel=1e-5)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_fit_makes_no_copy_of_the_matrix_and_a_lazy_one_never_forms_it():
    X, y = blobs(3000)
    S = sigmoid(X, X)
    OneNormSVC(C=1).fit(S[:500, :500], y[:500])
    assert peak_bytes(lambda: OneNormSVC(C=1).fit(S, y)) < S.nbytes / 2
    lazy = OneNormSVC(C=1, similarity="rbf", cache_size=5)
    assert peak_bytes(lambda: lazy.fit(X, y)) < S.nbytes / 2


def test_prediction_compares_with_the_support_only_and_in_chunks():
    X, y = blobs(200)
    shapes = []

    def similarity(A, B):
        shapes.append((len(A), len(B)))
        return sigmoid(A, B)

    model = OneNormSVC(similarity=similarity).fit(X, y)
    assert shapes == [(200, 200)]  # A costly matrix is computed once.
    shapes.clear()
    model.predict(np.tile(X, (1000, 1)))
    assert {width for _, width in shapes} == {len(model.support_)} and len(shapes) > 1


def test_a_warm_path_reaches_the_cold_optima():
    S, y, _, _ = split(300)
    grid = {"C": [0.1, 1, 30, 2]}
    path = IndefiniteSVCCV([OneNorm()], grid, cv=3, scoring="roc_auc").fit(S, y).cv_results_
    cold = [
        IndefiniteSVCCV([OneNorm()], {"C": [C]}, cv=3, scoring="roc_auc").fit(S, y).best_score_
        for C in grid["C"]
    ]
    np.testing.assert_allclose(path["mean_test_score"], cold, atol=1e-3)


def test_a_start_from_another_problem_does_no_harm():
    result = None
    for seed in range(4):
        S, y, _, _ = split(200, seed=seed)
        program = hinge_program(S, 2.0 * y - 1, 5)
        result = Native().solve(program, Settings(), result)
        assert certify(program, result).holds(1e-6)


def with_hard_rows(seed, n):
    """A hinge LP with hard rows of each kind and costs of both signs, and SciPy's answer."""
    rng = np.random.default_rng(seed)
    S, y, _, _ = split(n, seed=seed)
    A = np.column_stack([(2 * y - 1)[:, None] * S * (2 * y - 1), 2 * y - 1, -np.ones(n)])
    cost = np.append(rng.choice([0, 0.01, -0.001], n), [rng.normal(0, 0.01), -1])
    rhs, price = rng.choice([0, 0.1]) * rng.normal(size=n), rng.uniform(2, 4, n) / n
    hard = np.pad(np.vstack([np.ones(n), rng.random((2, n))]), [(0, 0), (0, 2)])
    m = Model()
    x = m.variable("x", n + 2, lower=np.repeat([0, -np.inf], [n, 2]))
    m.require("equal", hard[0] @ x == 1)
    m.require("soft", A @ x >= rhs, penalty=price)
    m.require("at most", hard[1] @ x <= 0.45)
    m.require("at least", 1e-3 * hard[2] @ x >= 5e-4)
    m.minimize(cost @ x)
    rows = np.block([[-A, -np.eye(n)], [hard[1:] * [[1], [-1]], np.zeros((2, n))]])
    bounds = [(0, None)] * n + [(None, None)] * 2 + [(0, None)] * n
    equal = np.pad(hard[:1], [(0, 0), (0, n)])
    best = linprog([*cost, *price], rows, [*-rhs, 0.45, -0.5], equal, [1], bounds)
    return m.compile(), best.fun


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([30, 120, 450]))
def test_hard_rows_and_costs_on_free_variables_match_scipy(seed, n):
    program, best = with_hard_rows(seed, n)
    for backend in (Native(), Highs())[: 1 + (n < 450)]:
        answer = Dispatcher(Plan({"it": backend}, strategy="generate")).solve(program)
        assert answer.certificate.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(("total", "status"), [(-1, "infeasible"), (None, "unbounded")])
def test_generation_leaves_a_problem_without_an_optimum_to_be_named(total, status):
    m = Model()
    x, rho = m.variable("x", 5, lower=0), m.variable("rho")
    m.require("soft", x >= rho, penalty=1)
    if total:
        m.require("hard", x.sum() == total)
    m.maximize(rho)
    plan = Plan({"native": Native(), "highs": Highs()}, strategy="generate")
    with pytest.raises(SolverError, match=f"highs found the problem {status}"):
        Dispatcher(plan).solve(m.compile())


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([0, 0.1, 2]), st.sampled_from([0, 1e5]))
def test_regression_matches_scipy_along_a_path_whatever_the_outlier(seed, epsilon, outlier):
    rng, n = np.random.default_rng(seed), 130
    X = rng.normal(size=(n, 3))
    S, y = sigmoid(X, X), np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, n)
    price = np.ones(n)
    y[0], price[0] = y[0] + outlier, 1 / (1 + outlier)
    dispatcher, unit = Dispatcher(Plan({"native": Native()})), np.eye(n)
    for C in (8, 0.5):
        m = Model()
        down, b, up = m.variable("down", n, lower=0), m.variable("b"), m.variable("up", n, lower=0)
        score = Dense(S) @ (up - down) + b
        m.require("low", score >= y - epsilon, penalty=C * price)
        m.require("high", score <= y + epsilon, penalty=C * price)
        m.minimize(up.sum() + 2 * down.sum())
        fit = np.hstack([S, -S, np.ones((n, 1))])
        best = linprog(
            np.concatenate([np.repeat([1, 2, 0], [n, n, 1]), C * price]),
            np.block([[-fit, -unit], [fit, -unit]]), np.append(epsilon - y, epsilon + y),
            bounds=[(0, None)] * 2 * n + [(None, None)] + [(0, None)] * n,
        )  # fmt: skip
        found = dispatcher.solve(m.compile()).certificate.objective
        assert found == pytest.approx(best.fun, rel=1e-6)


def test_a_time_limit_gives_a_usable_model_and_says_so():
    X, y = blobs(3000)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = OneNormSVC(C=100, similarity=RBF(2.0), time_limit=0.02).fit(X, y)
    assert model.solutions_[0].status == "time_limit" and model.solutions_[0].gap > 1e-6
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize("classes", [2, 6])
def test_ctrl_c_stops_the_rounds(monkeypatch, classes):
    calls, improve = [], simplex.Simplex.improve

    def interrupting(*arguments):
        calls.append(1)
        if len(calls) == 3:
            _thread.interrupt_main()
        return improve(*arguments)

    X, y = blobs(2400, classes)
    model = OneNormSVC(C=50, similarity=RBF(1.0), n_jobs=2)
    monkeypatch.setattr(simplex.Simplex, "improve", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) < 15 * classes and not hasattr(model, "classes_")


def test_landmarks_limit_the_prototypes():
    S, y, _, _ = split(200)
    allowed = np.arange(0, 200, 7)
    model = OneNormSVC(C=3, landmarks=allowed).fit(S, y)
    assert set(model.support_) <= set(allowed)
    expected = one_norm_optimum(S * np.isin(np.arange(200), allowed), y, 3)
    assert model.solutions_[0].objective == pytest.approx(expected, rel=1e-6)
