"""The max-min driver: Newton steps with a line search, each step a QP for any backend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indefopt.base.arrays import Array
from indefopt.base.errors import InputError
from indefopt.model.certificate import Certificate, certify
from indefopt.model.matrix import Diagonal, Matrix
from indefopt.model.program import Refusal, Result, Status
from indefopt.model.saddle import Inner, Saddle
from indefopt.model.stored import Dense
from indefopt.model.views import balance_row
from indefopt.solve.choice import Answer, Chooser

NEWTON_STEPS = 200
QUASI_NEWTON_STEPS = 2000


@dataclass(frozen=True)
class SaddleAnswer:
    status: Status
    objective: float
    gap: float
    steps: int
    inner: Inner
    #: For each block, the check of the outer problem linearised at the last point.
    certificates: list[Certificate]
    backend: str
    rejected: tuple[str, ...]


def solve_saddle(saddle: Saddle, chooser: Chooser, key: int = 0) -> SaddleAnswer:
    return _Ascent(saddle, chooser, key).run()


class _Ascent:
    """One run. The outer Programs minimise, so `slopes` are minus the objective's gradients."""

    def __init__(self, saddle: Saddle, chooser: Chooser, key: int) -> None:
        self.saddle, self.chooser, self.key = saddle, chooser, key
        self.programs = [model.compile() for model in saddle.outer]
        if any(p.P is not None or np.isfinite(p.penalty).any() for p in self.programs):
            raise InputError("A Saddle's outer models need linear objectives and hard rows.")
        self.tolerance = chooser.plan.tolerance or saddle.tolerance
        self.answers: dict[int, Answer] = {}
        self.secants: dict[int, Array] = {}

    def run(self) -> SaddleAnswer:
        point = list(self.saddle.start or map(self._nearest_to_zero, range(len(self.programs))))
        inner, steps, sweeps, previous = self.saddle.inner(point), 0, 2, np.inf
        sharpen = True
        status: Status = "step_limit"
        while True:
            slopes = [p.cost - g for p, g in zip(self.programs, inner.gradient)]
            checks = [self._linearised(j, point[j], slopes[j]) for j in range(len(point))]
            outer_gap = sum(check.absolute_gap for check in checks)
            minimum, inner_gap = inner.exact()
            # The size of the part that depends on the point: for an SVM, its dual value.
            size = abs(sum((p.cost + s) @ x for p, s, x in zip(self.programs, slopes, point))) / 2
            gap = (outer_gap + inner_gap) / size if size else np.inf if outer_gap else 0.0
            if gap <= self.tolerance and steps:
                status = "optimal" if self.saddle.concave else "stationary"
                break
            if steps and not self.chooser.plan.settings.seconds_left():
                status = "time_limit"
                break
            if steps >= (QUASI_NEWTON_STEPS if self.secants else NEWTON_STEPS):
                break
            blurred = outer_gap < 30 * inner_gap
            if blurred and sharpen:
                inner, previous, sharpen = inner.sharpened(), np.inf, False
                continue
            # Interacting blocks need more sweeps when a step gains little.
            sweeps = min(2 * sweeps, 64) if outer_gap > previous / 2 else max(sweeps * 3 // 4, 2)
            accuracy = max(min(gap, 1) / 30, self.tolerance / 10)
            direction = self._direction(point, inner, slopes, sweeps, accuracy * size)
            steps, previous, sharpen = steps + 1, outer_gap, True
            moved = self._line_search(point, inner, slopes, direction)
            if moved is None:
                if not (blurred or gap <= self.tolerance or (sweeps > 4 and len(point) > 1)):
                    break
                sweeps, previous = 2, np.inf
                continue
            for j, secant in self.secants.items():
                _bfgs(secant, moved[0][j] - point[j], inner.gradient[j] - moved[1].gradient[j])
            point, inner = moved
        objective = self._value(point, inner) - inner.value + minimum
        last = self.answers[0]
        return SaddleAnswer(
            status, objective, gap, steps, inner, checks, last.backend, last.rejected
        )

    def _value(self, point: Sequence[Array], inner: Inner) -> float:
        return float(inner.value - sum(p.cost @ x + p.offset for p, x in zip(self.programs, point)))

    def _nearest_to_zero(self, block: int) -> Array:
        program = self.programs[block]
        zero = np.zeros(program.n_variables)
        bounds = ((program.lower, program.upper), (program.row_lower, program.row_upper))
        if all((lower <= 0).all() and (upper >= 0).all() for lower, upper in bounds):
            return zero
        nearest = replace(program, cost=zero, P=Diagonal(zero + 1))
        return self.chooser.solve(nearest).certificate.x

    def _linearised(self, block: int, x: Array, slope: Array) -> Certificate:
        """By concavity, what the linearised problem could gain bounds what the true one can."""
        linear = replace(self.programs[block], cost=slope)
        duals = None
        if isinstance(balance_row(linear), Refusal):  # Otherwise the check finds the dual itself.
            duals = self.chooser.solve(linear).certificate.duals
        return certify(linear, Result("optimal", x, duals))

    def _curvature(self, block: int, inner: Inner, slope: Array) -> Matrix:
        if (curvature := inner.curvature(block)) is not None:
            return curvature
        if block not in self.secants:
            program = self.programs[block]
            span = min((program.upper - program.lower).max(), 1e6)
            self.secants[block] = np.eye(len(slope)) * (np.abs(slope).max() or 1.0) / span
        return Dense(self.secants[block])

    def _direction(
        self, point: list[Array], inner: Inner, slopes: list[Array], sweeps: int, accuracy: float
    ) -> list[Array]:
        """Maximise the quadratic model, one block at a time."""
        steps = [np.zeros(len(x)) for x in point]
        curvatures = [self._curvature(j, inner, slope) for j, slope in enumerate(slopes)]
        interact = len(point) > 1 and inner.coupling(0, steps) is not None
        earlier, run = list(steps), 0
        for _ in range(sweeps if interact else 1):
            # Many sweeps mean slow ones, so each starts from Nesterov's extrapolation.
            momentum = run / (run + 3) * (sweeps > 4)
            ahead = [step + momentum * (step - old) for step, old in zip(steps, earlier)]
            earlier, steps = steps, list(ahead)
            for j, H in enumerate(curvatures):
                x = point[j] + steps[j]
                slope = slopes[j] + inner.coupling(j, steps) if interact else slopes[j]
                self.answers[j] = self._step(j, H, x, slope, accuracy / len(point))
                steps[j] = self.answers[j].certificate.x - point[j]
            overshot = sum((a - s) @ (s - e) for a, s, e in zip(ahead, steps, earlier)) > 0
            run = 0 if overshot else run + 1
            if not self.chooser.plan.settings.seconds_left():
                break
        return steps

    def _step(self, block: int, H: Matrix, x: Array, slope: Array, accuracy: float) -> Answer:
        """Minimise slope'd + d'Hd/2 over x + d, to within the absolute gap `accuracy`."""
        Hx = H.tdot(x)
        model = replace(self.programs[block], cost=slope - Hx, P=H)
        size = abs(x @ (slope - Hx / 2))
        tolerance = float(np.clip(accuracy / size, 1e-13, 1e-2)) if size else 1e-2
        start = Result("optimal", x, np.zeros(model.n_rows))
        return self.chooser.solve(model, (self.key, block), step_tolerance=tolerance, start=start)

    def _line_search(
        self, point: list[Array], inner: Inner, slopes: list[Array], direction: list[Array]
    ) -> tuple[list[Array], Inner] | None:
        """Halve the step until it gains a fifth of what its slope promises."""
        value = self._value(point, inner)
        promise = -sum(slope @ step for slope, step in zip(slopes, direction))
        for length in 0.5 ** np.arange(30 if promise > 0 else 0):
            trial = [x + length * step for x, step in zip(point, direction)]
            there = self.saddle.inner(trial)
            # Near the optimum the gain drowns in rounding, and only the slope can still be read.
            ahead = sum(
                (g - p.cost) @ d for g, p, d in zip(there.gradient, self.programs, direction)
            )
            gain = self._value(trial, there) - value
            if gain >= 0.2 * length * promise or (
                ahead >= -0.5 * promise
                and abs(gain) <= 1e-7 * abs(value) + 1e-13 * abs(inner.constant)
            ):
                return trial, there
        return None


def _bfgs(H: Array, step: Array, change: Array) -> None:
    """Make H agree with the change of gradient along `step`, damped so that H stays positive."""
    Hs = H @ step
    expected, found = step @ Hs, step @ change
    if expected > 0:
        mix = 1.0 if found >= 0.2 * expected else 0.8 * expected / (expected - found)
        change = mix * change + (1 - mix) * Hs
        H += np.outer(change, change) / (step @ change) - np.outer(Hs, Hs) / expected
