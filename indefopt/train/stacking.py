"""Stacking: least-squares SVMs on several similarities, weighted by their held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.progress import Progress
from indefopt.base.resources import thread_map, threads
from indefopt.contracts.similarity import Similarity
from indefopt.data.fold import Fold, Kernel
from indefopt.gram.ridge import RidgeFit, RidgePath
from indefopt.model.declaration import Model
from indefopt.model.objective import quadratic
from indefopt.solve.dispatch import Dispatcher, Plan
from indefopt.solve.solution import Solution, solve_model
from indefopt.train.model import Term
from indefopt.train.plan import for_small_qp

#: How strongly weights are evened out where the learners are variants of one similarity. Those
#: differ by less than their held-out scores can tell, so averaging beats choosing among them.
EVENING = 0.5
#: The sizes of matrix at which threads gain more from a member each than from sharing one.
THREADED_VALUES = range(150**2, 1500**2)


@dataclass(frozen=True, eq=False)
class Learner:
    """The least-squares SVM on one repair of one similarity."""

    #: The position of the similarity among the candidates, and that similarity once it is fitted.
    member: int
    similarity: Similarity
    layer: int
    #: The spread of its matrix.
    spread: float
    fit: RidgeFit


@dataclass(frozen=True, eq=False)
class Stack:
    """The weighted sum of the learners, about the mean of the targets."""

    learners: Sequence[Learner]
    weights: Array
    mean: Array
    #: The record of the problem that gave the weights.
    solution: Solution

    def shares(self, n_members: int) -> Array:
        """The share of each candidate similarity in the weights."""
        members = [learner.member for learner in self.learners]
        return np.bincount(members, self.weights, n_members) / self.weights.sum()

    def rule(self) -> tuple[list[Term], Array]:
        """A term for each similarity whose weight is not zero, and the intercept."""
        terms: dict[int, Term] = {}
        intercept = self.mean.copy()
        for learner, weight in zip(self.learners, self.weights):
            if weight:
                earlier = terms[learner.member].coef if learner.member in terms else 0
                coef = earlier + weight * learner.fit.coef.T
                terms[learner.member] = Term(learner.similarity, learner.layer, coef)
                intercept += weight * (learner.fit.intercept - self.mean)
        return list(terms.values()), intercept

    def held_out(self) -> Array:
        """The (n_samples, n_targets) scores that the weights were fitted to."""
        pairs = zip(self.learners, self.weights)
        return self.mean + sum(w * (learner.fit.held_out - self.mean) for learner, w in pairs)


def stack(
    fold: Fold,
    candidates: Sequence[tuple[Similarity, int]],
    Y: Array,
    weight: Array,
    groups: Index | None,
    plan: Plan,
    progress: Progress,
) -> Stack:
    """Stack the `candidates`, each a similarity and its layer, on the (n, n_targets) targets Y."""
    variants = len(fold.data.members) == 1
    repairs = ("flip", "clip", "square") if variants else ("flip",)

    def learn(numbered: tuple[int, Kernel]) -> list[Learner]:
        made = _learners(*numbered, repairs, Y, weight, groups)
        progress.advance()
        return made

    # Kernels are made as they are needed, so that one decomposition at a time is held. Small ones
    # go a few at a time, one on each thread.
    size = len(fold.rows) * len(fold.basis)
    width = threads() if size in THREADED_VALUES else 1
    learners: list[Learner] = []
    for start in range(0, len(candidates), width):
        some = list(enumerate(candidates))[start : start + width]
        for made in thread_map(learn, [(at, _ready(fold.kernel(*c), width)) for at, c in some]):
            learners += made
    mean, root = np.average(Y, 0, weight), np.sqrt(weight)[:, None]
    Z = np.array([learner.fit.held_out for learner in learners])
    Z -= mean
    Z *= root
    Z, y = Z.reshape(len(Z), -1), (root * (Y - mean)).ravel()
    weights, solution = _weights(Z, y, len(Y), EVENING * variants, plan)
    return Stack(learners, weights, mean, solution)


def _ready(kernel: Kernel, width: int) -> Kernel:
    """`kernel`. A similarity with threads of its own is computed before it goes to one."""
    if width > 1 and not kernel.gram.matrix.threaded:
        _ = kernel.gram.S
    return kernel


def _learners(
    member: int, kernel: Kernel, repairs: Sequence[str],
    Y: Array, weight: Array, groups: Index | None,
) -> list[Learner]:  # fmt: skip
    """The learners of one similarity, which share its decomposition."""
    spectrum, (_, fitted, layer) = kernel.gram.spectrum(signed=False), kernel.parts[0]
    spread, learners = kernel.gram.profile.spread, []
    for repair in repairs:
        if repair != "clip" or spectrum.values.min(initial=0) < 0:  # Otherwise clip is flip.
            fit = RidgePath(spectrum, spectrum.multipliers(repair), weight).best(Y, groups)
            learners.append(Learner(member, fitted, layer, spread, fit))
    return learners


def _weights(Z: Array, y: Array, n: int, evening: float, plan: Plan) -> tuple[Array, Solution]:
    """Non-negative least squares of y on the rows of Z, the held-out scores of n samples.

    With `evening`, that many times the best row's error times the squared weights is added. Rows
    that do no better than chance could get the weight 0.
    """
    total = float(y @ y)
    if total < 1e-24 * np.vdot(Z, Z) or not total:  # The targets are constant.
        Z, y, total = np.eye(len(Z)), np.eye(len(Z))[0], 1.0
    products, agreement = Z @ Z.T / total, Z @ y / total
    errors = 1 - 2 * agreement + products.diagonal()
    useful = errors <= max(1 - 4 / n, errors.min())
    penalised = products + (evening * errors.min() + 1e-9) * np.eye(len(Z))

    m = Model()
    # The last variable is what the weights leave of a sum of 4, which is more than they need.
    w = m.variable("weights", len(Z) + 1, lower=0, upper=4 * np.append(useful, 1))
    m.require("total", w.sum() == 4)
    m.minimize(
        quadratic(w, np.pad(penalised, (0, 1)), psd=True) - 2 * np.append(agreement, 0) @ w + 1
    )
    solution, _ = solve_model(m, Dispatcher(for_small_qp(plan)))

    weights = solution.values["weights"][:-1].copy()
    weights[weights < 0.01 * weights.max()] = 0
    if not weights.any():
        return 1.0 * (np.arange(len(Z)) == errors.argmin()), solution
    # The penalty is there to even the weights out, so their overall size is restored.
    return weights * (agreement @ weights) / (weights @ products @ weights), solution
