"""Row and column generation for the hinge LP, over any solver of small dense ones.

An optimum has k nonzero weights and about k rows exactly on the margin, with k far below the
number of rows. So each round hands a *master* a pool of columns and a band of rows around the
margin. Violated rows outside the band fold into the cost, and the other rows are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.resources import require_memory
from indefopt.model.prices import Prices
from indefopt.model.program import Result, Status
from indefopt.model.stored import Dense
from indefopt.model.views import HingeLP
from indefopt.solve.backend import Settings
from indefopt.solve.cleaning import exact_vertex
from indefopt.solve.pricing import Columns, entering

PERTURBATION = 4e-8
SMALLEST_SAMPLE = 100
GROWTH = 4
ROUGH = 0.99  # The gap at which a subsample has given all that is worth its time.
MAX_STALLS = 40
SHORTLIST = 1000  # The columns that most rounds price, when there are six times as many.


@dataclass(frozen=True, eq=False)
class Vertex:
    """A point of a hinge LP with its duals, its basic columns and its rows on the margin."""

    x: Array
    u: Array
    basic: Array
    tight: Array
    #: Whether it is optimal for the LP that the master was given.
    finished: bool = False
    #: Whatever the master keeps of its basis from one round to the next.
    factor: Any = None

    def part(self, rows: Index, columns: Index) -> "Vertex":
        x, basic = self.x[columns], self.basic[columns]
        return Vertex(x, self.u[rows], basic, self.tight[rows], False, self.factor)

    def updated(self, rows: Index, columns: Index, part: "Vertex") -> "Vertex":
        x, u, basic, tight = self.x.copy(), self.u.copy(), self.basic.copy(), self.tight.copy()
        x[columns], basic[columns], u[rows], tight[rows] = part.x, part.basic, part.u, part.tight
        return Vertex(x, u, basic, tight, part.finished, part.factor)


#: Improves on a vertex of a small LP, whose costs may have any sign. None means unbounded.
Master: TypeAlias = Callable[[HingeLP, Vertex], Vertex | None]


def generate(
    lp: HingeLP, master: Master, settings: Settings, start: Result | None, appetite: float = 1
) -> Result:
    """Solve `lp` through `master`. The point that comes back is always feasible.

    `appetite` scales the number of columns that each round adds.
    """
    n_rows = len(lp.rhs)
    rng = np.random.default_rng(0)
    # Raising each right-hand side a little breaks ties, and costs only that share of the gap.
    noise = PERTURBATION * (np.abs(lp.rhs).max() or 1.0) * rng.uniform(0.25, 1, n_rows)
    untied = replace(lp, rhs=lp.rhs + noise)
    rounds = partial(_Rounds, master=master, settings=settings, rng=rng, appetite=appetite)
    if start is not None and isinstance(start.state, Vertex):
        vertex = start.state
    else:
        vertex = _from_subsamples(untied, rounds, rng)
    vertex, status = rounds(untied).run(vertex, settings.tolerance / 4)
    x = exact_vertex(lp, vertex.x, vertex.basic, vertex.tight)
    # Out of time, give duals that are already priced: a weaker bound, but no further pass.
    u = lp.prices.u if status == "time_limit" and lp.prices else vertex.u
    return Result(status, x, lp.flips * u, state=vertex)


def _from_subsamples(
    lp: HingeLP, rounds: Callable[[HingeLP], "_Rounds"], rng: np.random.Generator
) -> Vertex:
    """A start from rough solutions on growing subsamples. A vertex of each is one of the next."""
    n_rows, n_columns = lp.A.shape
    vertex = Vertex(
        np.zeros(n_columns), np.zeros(n_rows), np.zeros(n_columns, bool), np.zeros(n_rows, bool)
    )
    row_draw, column_draw = rng.random(n_rows), rng.random(n_columns) * (lp.cost > 0)
    levels = int(np.log(n_rows / SMALLEST_SAMPLE) / np.log(GROWTH))
    for share in float(GROWTH) ** np.arange(-levels, 0):
        rows = np.flatnonzero(row_draw < share)
        columns = np.flatnonzero(column_draw < 2 * SHORTLIST / n_columns)
        A = lp.A.view(rows, columns)
        sample = HingeLP(A, lp.rhs[rows], lp.penalty[rows], lp.cost[columns], lp.free[columns])
        found, _ = rounds(sample).run(vertex.part(rows, columns), ROUGH)
        vertex = vertex.updated(rows, columns, found)
    return vertex


class _Rounds:
    """The rounds on one LP. `pool`, `band` and `crossed` are masks of its columns and rows."""

    def __init__(
        self,
        lp: HingeLP,
        master: Master,
        settings: Settings,
        rng: np.random.Generator,
        appetite: float,
    ) -> None:
        self.lp, self.master, self.settings, self.rng, self.appetite = (
            lp,
            master,
            settings,
            rng,
            appetite,
        )
        self.prices, self.columns = lp.prices or Prices(lp.A), Columns(lp.A, settings.cache_bytes)
        self.costless = lp.cost == 0  # These columns never leave the pool.
        self.per_cost = 1 / np.where(self.costless, np.inf, lp.cost)
        self.pool = np.zeros(len(lp.cost), bool)
        #: The rows of the last band, and those outside it that then changed sides.
        self.band, self.crossed = np.zeros((2, len(lp.rhs)), bool)
        self.width = 0

    def run(self, vertex: Vertex, tolerance: float) -> tuple[Vertex, Status]:
        """Go on from `vertex` until the relative gap is within `tolerance`."""
        lp, n = self.lp, len(self.lp.cost)
        violated = self.columns.dot(vertex.x) < lp.rhs
        u = np.where(vertex.tight, np.minimum(vertex.u, lp.penalty), lp.penalty * violated)
        vertex = replace(vertex, u=u, finished=False)
        if n <= 6 * SHORTLIST:
            return self._among(np.arange(n), self.prices, vertex, tolerance)
        # Work on shortlists, first a random one. Only a pricing of all columns ends the search.
        excess, gap = self.rng.random(n), 1.0
        for _ in range(MAX_STALLS):
            listed = vertex.basic | self.costless
            listed[entering(np.where(listed, -np.inf, excess), SHORTLIST, self.rng)] = True
            at, aim = np.flatnonzero(listed), max(gap / 10, tolerance) if gap > 1e-2 else tolerance
            vertex, status = self._among(at, self.prices.part(at), vertex, aim)
            if status != "optimal":
                break
            excess = self.prices.at(vertex.u) * self.per_cost - 1
            gap = self._gap(vertex, lp.objective(vertex.x, self.columns.dot(vertex.x)), excess)
            if aim == tolerance and (gap <= tolerance or excess[~listed].max() <= 1e-9):
                break
        return vertex, status

    def _gap(self, vertex: Vertex, objective: float, excess: Array) -> float:
        bound = self.lp.rhs @ vertex.u / (1 + max(excess.max(), 0))
        return float(1 - bound / objective) if objective else 0.0

    def _among(
        self, listed: Index, prices: Prices, vertex: Vertex, tolerance: float
    ) -> tuple[Vertex, Status]:
        """Run rounds with the `listed` columns alone, whose prices are given."""
        lp, Ax = self.lp, self.columns.dot(vertex.x)
        objective, best, stalls = lp.objective(vertex.x, Ax), np.inf, 0
        pull = np.zeros(len(lp.cost))
        while self.settings.seconds_left():
            pull[listed] = prices.at(vertex.u)
            excess = pull[listed] * self.per_cost[listed] - 1
            # The bound needs the master to have finished, unless it is only a guide.
            trusted = vertex.finished or (tolerance > 0.05 and best < np.inf)
            if trusted and self._gap(vertex, objective, excess) <= tolerance:
                return vertex, "optimal"

            # While the objective stands still nothing is dropped, so the rounds cannot cycle.
            self.pool = self.pool if stalls else vertex.basic | self.costless
            excess[self.pool[listed]] = -np.inf
            settled = vertex.finished and excess.max() <= 1e-9 and not self.crossed.any()
            if stalls > (0 if settled else MAX_STALLS):
                return vertex, "optimal"  # As far as this arithmetic goes. The check decides.
            k = int(vertex.basic.sum())
            self.pool[
                listed[entering(excess, int(self.appetite * max(80, 0.8 * k + 20)), self.rng)]
            ] = True
            self.width = max(3 * k + 150, 2 * self.width // 3, 10 * int(self.crossed.sum()))
            needed = vertex.tight | self.crossed | (self.band & bool(stalls))
            distance = np.where(needed, -1, np.abs(Ax - lp.rhs))
            if (found := self._round(vertex, Ax, objective, pull, distance)) is None:
                return vertex, "failed" if self.settings.seconds_left() else "time_limit"
            vertex, Ax, objective = found
            stalls, best = (0, objective) if objective < best * (1 - 1e-15) else (stalls + 1, best)
        return vertex, "time_limit"

    def _round(
        self, vertex: Vertex, Ax: Array, objective: float, pull: Array, distance: Array
    ) -> tuple[Vertex, Array, float] | None:
        """Call the master, on ever wider bands until the rows left out do not spoil its answer."""
        lp, at = self.lp, np.flatnonzero(self.pool)
        while self.settings.seconds_left():
            self.band = _nearest(distance, self.width)
            rows = np.flatnonzero(self.band)
            whole = len(rows) == len(distance)
            require_memory(
                32.0 * len(rows) * len(at), "So dense a solution", "Lower C, or set landmarks."
            )
            A = lp.A.take(rows, at)
            cost = lp.cost[at] if whole else lp.cost[at] - pull[at] + vertex.u[rows] @ A
            small = HingeLP(Dense(A), lp.rhs[rows], lp.penalty[rows], cost, lp.free[at])
            if (found := self.master(small, vertex.part(rows, at))) is not None:
                trial = vertex.updated(rows, at, found)
                trial_Ax = self.columns.dot(trial.x)
                self.crossed = ~self.band & ((trial_Ax < lp.rhs) != (Ax < lp.rhs))
                value = lp.objective(trial.x, trial_Ax)
                if value < objective or not self.crossed.any():
                    return trial, trial_Ax, value
                culprits = _nearest(np.where(self.crossed, distance, np.inf), self.width // 2)
                distance[culprits & self.crossed] = -1
            elif whole:
                break
            self.width = 2 * len(rows)
        return None


def _nearest(distance: Array, number: int) -> Array:
    """A mask of the `number` least distances, and of all that are negative."""
    if number >= len(distance):
        return np.ones(len(distance), bool)
    mask = distance < 0
    mask[np.argpartition(distance, number)[:number]] = True
    return mask
