"""Small seeded problems, and solvers that share no code with the package."""

import numpy as np
from scipy.optimize import linprog
from sklearn.svm import SVC


def blobs(n=80, classes=2, seed=0, features=5):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return rng.normal(size=(n, features)) + 1.2 * rng.normal(size=(classes, features))[y], y


def sigmoid(A, B):
    return np.tanh(0.3 * A @ B.T - 0.5)


def split(n=80, classes=2, seed=0, new=40):
    """A training matrix, its labels, the rows of new samples, and their labels."""
    X, y = blobs(n + new, classes, seed)
    S = sigmoid(X, X[:n])
    return S[:n], y[:n], S[n:], y[n:]


def one_norm_optimum(S, y, C, signed=False):
    """The primal LP, with slacks, on SciPy's solver."""
    n, sign = len(y), np.where(y == y.max(), 1.0, -1.0)
    Q = sign[:, None] * S * sign
    Q = np.hstack([Q, -Q]) if signed else Q
    cost = np.concatenate([np.ones(Q.shape[1]), C * np.ones(n), [0]])
    bounds = [(0, None)] * (len(cost) - 1) + [(None, None)]
    A = np.hstack([Q, np.eye(n), sign[:, None]])
    return linprog(cost, -A, -np.ones(n), bounds=bounds).fun


def repaired(S, rows, spectrum):
    """The repaired training kernel and the matching rows for new samples."""
    values, U = np.linalg.eigh(S)
    if spectrum == "shift":
        return S - min(values[0], 0) * np.eye(len(S)), rows
    t = {"clip": values > 0, "flip": np.sign(values), "square": values}[spectrum]
    return (U * t * values) @ U.T, rows @ (U * t) @ U.T


def pair_scores(K, y, rows, C):
    """LIBSVM's one-vs-one scores, positive for the later class."""
    svc = SVC(kernel="precomputed", C=C, tol=1e-9, decision_function_shape="ovo").fit(K, y)
    scores = svc.decision_function(rows)
    return scores[:, None] if scores.ndim == 1 else -scores


def scores_of(model, rows):
    return rows[:, model.support_] @ model.dual_coef_.T + model.intercept_


def synth(variance, eta, n, seed):
    """The slides' three Gaussians, with symmetric uniform noise on the linear kernel."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    means = np.array([[-3, 3], [3, -3], [27**0.5, 27**0.5]])
    X = means[y] + variance**0.5 * rng.normal(size=(n, 2))
    noise = rng.uniform(-eta / 2, eta / 2, (n, n))
    nearest = ((X[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    return X @ X.T + (noise + noise.T) / 2, y, nearest
