"""One Newton direction of a Saddle: the minimum of its quadratic model, a block's QP at a time.

Where blocks interact strongly such sweeps soon know which variables are free, and then creep. So
between sweeps all the free variables move together, by one linear solve.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from indefopt.base.arrays import Array
from indefopt.base.resources import scipy_blas
from indefopt.model.matrix import Matrix
from indefopt.model.program import Program, Result
from indefopt.model.saddle import Inner, Interaction
from indefopt.model.stored import Dense, Diagonal
from indefopt.model.views import minimising
from indefopt.solve.dispatch import Answer, Dispatcher

ROUNDS = 20
ENOUGH = 0.03  # A round that adds less than this share to the gain is the last.
LARGEST_FACE = 1500


class Newton:
    """The Programs minimise, so `slopes` are minus the gradients of the Saddle's objective."""

    #: The answer to the latest QP.
    answer: Answer

    def __init__(self, programs: Sequence[Program], dispatcher: Dispatcher, key: int) -> None:
        self.programs, self.dispatcher, self.key = programs, dispatcher, key
        #: BFGS matrices, for the blocks whose curvature is not declared.
        self.secants: dict[int, Array] = {}
        self.rng = np.random.default_rng(0)

    def nearest_to_zero(self, block: int) -> Array:
        program = self.programs[block]
        zero = np.zeros(program.n_variables)
        bounds = ((program.lower, program.upper), (program.row_lower, program.row_upper))
        if all((lower <= 0).all() and (upper >= 0).all() for lower, upper in bounds):
            return zero
        return self.dispatcher.solve(minimising(program, zero, Diagonal(zero + 1))).certificate.x

    def direction(
        self, point: list[Array], inner: Inner, slopes: list[Array], accuracy: float
    ) -> list[Array]:
        """The step for each block. `accuracy` is the absolute gap that is asked of all the QPs."""
        steps = [np.zeros(len(x)) for x in point]
        curvatures = [self._curvature(j, inner, slope) for j, slope in enumerate(slopes)]
        joint = inner.interaction() if len(point) > 1 else None
        gain = 0.0
        for sweep in range(ROUNDS):
            for j, H in enumerate(curvatures):
                slope = slopes[j] + joint.times(j, steps) if joint else slopes[j]
                x = self._solve(j, H, point[j] + steps[j], slope, accuracy / len(point))
                steps[j] = x - point[j]
            if not (joint and self.dispatcher.plan.settings.seconds_left()):
                break
            there = [slope + joint.times(j, steps) for j, slope in enumerate(slopes)]
            before, gain = gain, -sum((a + b) @ d for a, b, d in zip(slopes, there, steps)) / 2
            if gain - before <= ENOUGH * gain:
                break
            if sweep:  # Blocks that interact weakly need just two sweeps, which cost far less.
                moves = self._together(joint, [x + d for x, d in zip(point, steps)], there)
                steps = [step + move for step, move in zip(steps, moves)]
        return steps

    def learn(self, steps: Sequence[Array], before: Inner, after: Inner) -> None:
        """Make each BFGS matrix agree with the change of gradient, damped to stay positive."""
        for j, H in self.secants.items():
            step, change = steps[j], before.gradient[j] - after.gradient[j]
            Hs = H @ step
            expected, found = step @ Hs, step @ change
            if expected > 0:
                mix = 1.0 if found >= 0.2 * expected else 0.8 * expected / (expected - found)
                change = mix * change + (1 - mix) * Hs
                H += np.outer(change, change) / (step @ change) - np.outer(Hs, Hs) / expected

    def _curvature(self, block: int, inner: Inner, slope: Array) -> Matrix:
        if (curvature := inner.curvature(block)) is not None:
            return curvature
        if block not in self.secants:
            program = self.programs[block]
            span = min((program.upper - program.lower).max(), 1e6)
            self.secants[block] = np.eye(len(slope)) * (np.abs(slope).max() or 1.0) / span
        return Dense(self.secants[block])

    def _solve(self, block: int, H: Matrix, x: Array, slope: Array, accuracy: float) -> Array:
        """The x + d that minimises slope'd + d'Hd/2, to within the absolute gap `accuracy`."""
        Hx = H.tdot(x)
        model = minimising(self.programs[block], slope - Hx, H)
        size = abs(float(x @ (slope - Hx / 2)))
        tolerance = min(max(accuracy / size, 1e-13), 1e-2) if size else 1e-2
        start = Result("optimal", x, np.zeros(model.n_rows))
        key = (self.key, block)
        self.answer = self.dispatcher.solve(model, key, step_tolerance=tolerance, start=start)
        return self.answer.certificate.x

    def _together(self, joint: Interaction, point: list[Array], slopes: list[Array]) -> list[Array]:
        """A joint move of the variables that are off their bounds, with each row left as it is."""
        programs, moves = self.programs, [np.zeros(len(x)) for x in point]
        free = [np.flatnonzero((x > p.lower) & (x < p.upper)) for p, x in zip(programs, point)]
        free = [at if len(at) > p.n_rows else at[:0] for p, at in zip(programs, free)]
        if (size := sum(map(len, free))) > LARGEST_FACE:
            free = [at[self.rng.random(len(at)) < LARGEST_FACE / size] for at in free]
        if not any(map(len, free)):
            return moves

        def on_face(vectors: Sequence[Array]) -> Array:
            return np.concatenate([vector[at] for vector, at in zip(vectors, free)])

        x = on_face(point)
        A = np.zeros((sum(p.n_rows for p, at in zip(programs, free) if len(at)), len(x)))
        top = left = 0
        for p, at in zip(programs, free):
            if len(at):
                A[top : top + p.n_rows, left : left + len(at)] = p.A.take(np.arange(p.n_rows), at)
                top, left = top + p.n_rows, left + len(at)
        lower, upper = on_face([p.lower for p in programs]), on_face([p.upper for p in programs])
        H = joint.among(free)
        with scipy_blas(len(x)):
            move = _walk(H, on_face(slopes), A, lower - x, upper - x)
        for whole, at in zip(moves, free):
            whole[at], move = move[: len(at)], move[len(at) :]
        return moves


def _walk(H: Array, slope: Array, A: Array, lower: Array, upper: Array) -> Array:
    """Lower slope'd + d'Hd/2 with Ad = 0. Each variable that meets a bound stays there.

    With H = LL' the model is a sphere in L'd, so a constraint is one more direction to project out.
    """
    n, d = len(slope), np.zeros(len(slope))
    H[np.diag_indices(n)] *= 1 + 1e-10
    L, failed = lapack.dpotrf(H.T, lower=1, overwrite_a=1)
    if failed:
        return d
    basis, k = np.empty((n, n)), min(len(A), n)
    basis[:k] = np.linalg.qr(blas.dtrsm(1.0, L, A.T, lower=1))[0].T

    def projected(vector: Array) -> Array:
        for _ in range(2):  # Once leaves rounding error, which the rows would feel.
            vector = vector - (basis[:k] @ vector) @ basis[:k]
        return vector

    aim, moving = projected(-blas.dtrsv(L, slope, lower=1)), np.ones(n, bool)
    while k < n:
        step = blas.dtrsv(L, aim, lower=1, trans=1) * moving
        room = np.where(step > 0, upper, lower) - d
        lengths = np.divide(room, step, out=np.full(n, np.inf), where=step != 0)
        first = lengths.argmin()
        if lengths[first] >= 1:
            return d + step
        d += lengths[first] * step
        normal = projected(blas.dtrsv(L, np.eye(1, n, first)[0], lower=1))
        basis[k], moving[first], k = normal / np.linalg.norm(normal), False, k + 1
        aim = projected((1 - lengths[first]) * aim)
    return d
