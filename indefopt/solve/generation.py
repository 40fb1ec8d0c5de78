"""Row and column generation for the hinge LP, over any solver of small dense ones.

An optimum has k nonzero weights and about k rows exactly on the margin, with k far below the
number of rows. So each round hands a *master* a pool of columns and a band of rows around the
margin. Violated rows outside the band fold into the cost, and the other rows are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.program import Result, Status
from indefopt.model.stored import Dense
from indefopt.model.views import HingeLP
from indefopt.solve.backend import Settings
from indefopt.solve.cleaning import exact_vertex
from indefopt.solve.pricing import Columns, Prices, entering

import os

T = lambda n, d: float(os.environ.get(n, d))
PERTURBATION = 4e-8
SMALLEST_LEVEL = T("SL", 100)
LEVEL_RATIO = T("LR", 4)
LT = T("LT", 0.05)
BK = T("BK", 4)
B0 = T("B0", 100)
E0 = T("E0", 40)
EK = T("EK", 0.5)
BF = T("BF", 2)
STATS = []


@dataclass(frozen=True, eq=False)
class Vertex:
    """A point of a hinge LP with its duals, its basic columns and its rows on the margin."""

    x: Array
    u: Array
    basic: Array
    tight: Array
    #: Whether it is optimal for the LP that the master was given.
    finished: bool = False

    def part(self, rows: Index, columns: Index) -> "Vertex":
        return Vertex(self.x[columns], self.u[rows], self.basic[columns], self.tight[rows])

    def updated(self, rows: Index, columns: Index, part: "Vertex") -> "Vertex":
        x, u, basic, tight = self.x.copy(), self.u.copy(), self.basic.copy(), self.tight.copy()
        x[columns], basic[columns], u[rows], tight[rows] = part.x, part.basic, part.u, part.tight
        return Vertex(x, u, basic, tight, part.finished)


#: Improves on a vertex of a small LP, whose costs may have any sign. None means unbounded.
Master: TypeAlias = Callable[[HingeLP, Vertex], Vertex | None]


def generate(lp: HingeLP, master: Master, settings: Settings, start: Result | None) -> Result:
    """Solve `lp` through `master`. The point that comes back is always feasible."""
    n_rows, n_columns = lp.A.shape
    rng = np.random.default_rng(0)
    # Raising each right-hand side a little breaks ties, and costs only that share of the gap.
    noise = PERTURBATION * (np.abs(lp.rhs).max() or 1.0) * rng.uniform(0.25, 1, n_rows)
    untied = replace(lp, rhs=lp.rhs + noise)
    if start is not None and isinstance(start.state, Vertex):
        vertex = start.state
    else:
        vertex = _from_subsamples(untied, master, settings, rng)
    vertex, status = _descend(untied, master, vertex, settings, settings.tolerance / 4, rng)
    x = exact_vertex(lp, vertex.x, vertex.basic, vertex.tight)
    return Result(status, x, lp.flips * vertex.u, state=vertex)


def _from_subsamples(
    lp: HingeLP, master: Master, settings: Settings, rng: np.random.Generator
) -> Vertex:
    """A start from rough solutions on growing subsamples. A vertex of each is one of the next."""
    n_rows, n_columns = lp.A.shape
    vertex = Vertex(
        np.zeros(n_columns), np.zeros(n_rows), np.zeros(n_columns, bool), np.zeros(n_rows, bool)
    )
    row_draw, column_draw = rng.random(n_rows), rng.random(n_columns) * (lp.cost > 0)
    levels = int(np.log(n_rows / SMALLEST_LEVEL) / np.log(LEVEL_RATIO))
    for share in float(LEVEL_RATIO) ** np.arange(-levels, 0):
        rows = np.flatnonzero(row_draw < share)
        columns = np.flatnonzero(column_draw < max(share, 2000 / n_columns))
        sample = HingeLP(
            lp.A.view(rows, columns),
            lp.rhs[rows],
            lp.penalty[rows] / share ** T("PS", 1),
            lp.cost[columns],
            lp.free[columns],
        )
        found, _ = _descend(sample, master, vertex.part(rows, columns), settings, LT, rng)
        vertex = vertex.updated(rows, columns, found)
    return vertex


def _descend(
    lp: HingeLP,
    master: Master,
    vertex: Vertex,
    settings: Settings,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[Vertex, Status]:
    """Run rounds from `vertex` until the relative gap is within `tolerance`."""
    n_rows = len(lp.rhs)
    prices, columns = Prices(lp.A), Columns(lp.A, settings.cache_bytes)
    costless = lp.cost == 0  # These columns never leave the pool.
    per_cost = 1 / np.where(costless, np.inf, lp.cost)
    Ax = columns.dot(vertex.x)
    objective = lp.objective(vertex.x, Ax)
    u = np.where(vertex.tight, np.minimum(vertex.u, lp.penalty), lp.penalty * (Ax < lp.rhs))
    vertex = replace(vertex, u=u, finished=False)
    pool, band = np.zeros(len(costless), bool), np.zeros(n_rows, bool)
    crossed, width, stalls = np.zeros(n_rows, bool), 0, 0

    while settings.seconds_left():
        pull = prices.at(vertex.u)
        excess = pull * per_cost - 1
        bound = lp.rhs @ vertex.u / (1 + max(excess.max(), 0))
        if (
            vertex.finished or tolerance > 1e-3 and width
        ) and objective - bound <= tolerance * objective:
            return vertex, "optimal"

        k = np.count_nonzero(vertex.basic)
        new = entering(np.where(pool, 0, excess) if stalls else excess, int(max(E0, k * EK)), rng)
        if stalls > 40 or (vertex.finished and not len(new) and not crossed.any()):
            return vertex, "optimal"  # As far as this arithmetic goes. The certificate decides.
        # While the objective stands still nothing is dropped, so the rounds cannot cycle.
        pool = vertex.basic | costless | (pool if stalls else False)
        pool[new] = True
        at = np.flatnonzero(pool)
        width = int(max(BK * k + B0, 0.7 * width, BF * np.count_nonzero(crossed)))
        distance = np.where(
            vertex.tight | crossed | (band if stalls else False), -1, abs(Ax - lp.rhs)
        )

        while True:
            band = _nearest(distance, width)
            rows = np.flatnonzero(band)
            A = lp.A.take(rows, at)
            folded = pull[at] - vertex.u[rows] @ A if len(rows) < n_rows else 0
            small = HingeLP(
                Dense(A), lp.rhs[rows], lp.penalty[rows], lp.cost[at] - folded, lp.free[at]
            )
            found = master(small, vertex.part(rows, at))
            STATS.append(
                (n_rows, k, len(rows), len(at), found and found.finished, objective, bound)
            )
            if found is not None:
                trial = vertex.updated(rows, at, found)
                trial_Ax = columns.dot(trial.x)
                crossed = ~band & ((trial_Ax < lp.rhs) != (Ax < lp.rhs))
                value = lp.objective(trial.x, trial_Ax)
                if value < objective or not crossed.any():
                    break
                distance[_nearest(np.where(crossed, distance, np.inf), width // 2) & crossed] = -1
            elif len(rows) == n_rows:
                return vertex, "failed"
            if not settings.seconds_left():
                return vertex, "time_limit"
            width = 2 * len(rows)
        stalls = 0 if value < objective * (1 - 1e-15) else stalls + 1
        vertex, Ax, objective = trial, trial_Ax, value
    return vertex, "time_limit"


def _nearest(distance: Array, number: int) -> Array:
    """A mask of the `number` least distances, and of all that are negative."""
    if number >= len(distance):
        return np.ones(len(distance), bool)
    mask = distance < 0
    mask[np.argpartition(distance, number)[:number]] = True
    return mask
