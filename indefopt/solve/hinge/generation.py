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
from indefopt.base.errors import Setting
from indefopt.base.resources import require_memory, serial_blas
from indefopt.model.hinge_view import HingeLP
from indefopt.model.prices import Prices
from indefopt.model.program import Result, Status
from indefopt.model.stored import Dense
from indefopt.solve.backend import Settings
from indefopt.solve.hinge.band import Band
from indefopt.solve.hinge.pricing import Columns, entering
from indefopt.solve.polish import exact_vertex

PERTURBATION = 4e-8
SMALLEST_SAMPLE = 100
GROWTH = 4
ROUGH = 0.99  # The relative gap at which a warm-start subsample is stopped.
MAX_STALLS = 40
NEAR = 1e-2  # From this gap on, a shortlist is solved to the full tolerance.
VIOLATED = 1e-9  # A column with less excess is not worth a round.
SPENT = 0.03  # A shortlist is renewed once two rounds add less than this share to its gain.
FALLING = 0.02  # A round that takes this share off the objective is far from the optimum.
SHORTLIST = 1000  # The columns that most rounds price, when there are six times as many.


@dataclass(frozen=True, eq=False)
class Vertex:
    """A point of a hinge LP of m rows and n columns, with its duals and its basis.

    Attributes
    ----------
    x : ndarray of shape (n,)
        The point.
    u : ndarray of shape (m,)
        The duals. Until it is `finished`, those of tight rows may be below zero or above the
        penalty: clipping them would spoil the prices, and so the choice of columns.
    basic : ndarray of bool, of shape (n,)
        The basic columns. `x` is zero at the others.
    tight : ndarray of bool, of shape (m,)
        The rows that the basis holds exactly on the margin.
    finished : bool
        Whether it is optimal for the LP that the master was given.
    factor : object
        Whatever the master keeps of its basis from one round to the next.
    """

    x: Array
    u: Array
    basic: Array
    tight: Array
    finished: bool = False
    factor: Any = None

    def part(self, rows: Index, columns: Index) -> "Vertex":
        """The vertex of the LP of some rows and columns, which must hold the whole basis."""
        x, basic = self.x[columns], self.basic[columns]
        return Vertex(x, self.u[rows], basic, self.tight[rows], False, self.factor)

    def updated(self, rows: Index, columns: Index, part: "Vertex") -> "Vertex":
        """A copy in which those rows and columns have the values of `part`."""
        x, u, basic, tight = self.x.copy(), self.u.copy(), self.basic.copy(), self.tight.copy()
        x[columns], basic[columns], u[rows], tight[rows] = part.x, part.basic, part.u, part.tight
        return Vertex(x, u, basic, tight, part.finished, part.factor)


#: Improves on a vertex of a small LP, whose costs may have any sign. None means unbounded.
Master: TypeAlias = Callable[[HingeLP, Vertex], Vertex | None]
#: Offers a vertex of a whole LP, given the present one and its objective. None means not yet.
Shortcut: TypeAlias = Callable[[HingeLP, Vertex, float, Settings], Vertex | None]


@serial_blas()
def generate(
    lp: HingeLP,
    master: Master,
    settings: Settings,
    start: Result | None,
    pool_scale: float = 1,
    shortcut: Shortcut | None = None,
    whole_up_to: int = 0,
) -> Result:
    """Solve a hinge LP by row and column generation.

    Hard rows are given a penalty, which is raised until they hold.

    Parameters
    ----------
    lp : HingeLP
        The problem. Only the parts of its matrix that the rounds need are read.
    master : callable
        Takes a small dense HingeLP with finite penalties and a Vertex of it. Returns a Vertex
        that is no worse, or None if the LP is unbounded.
    settings : Settings
        The tolerance, the deadline and the cache's size.
    start : Result or None
        An earlier answer of this function to a problem of the same shape.
    pool_scale : float, default 1
        A factor on the number of columns that each round adds.
    shortcut : callable, optional
        Takes the whole LP if it is plain, the present Vertex, its objective and the settings. It
        is asked after each round in which the objective falls quickly, until it returns a Vertex
        and not None. The rounds go on from that if it is better.
    whole_up_to : int, default 0
        A plain LP with no more entries is first given to `master` whole, which spares the rounds.

    Returns
    -------
    Result
        Its `state` is the last Vertex. If the LP has no hard row, the point is always feasible.
    """
    hard, rng = np.isinf(lp.penalty), np.random.default_rng(0)
    # Moving each right-hand side a little breaks ties, and costs only that share of the gap.
    noise = PERTURBATION * _scale(lp.rhs) * rng.uniform(0.25, 1, len(hard))
    noise, plain, penalties = np.where(hard, -noise, noise), lp.plain, _finite_penalties(lp, hard)
    rounds = partial(
        _Rounds, master=master, settings=settings, rng=rng, pool_scale=pool_scale, plain=plain
    )
    vertex = start.state if start is not None and isinstance(start.state, Vertex) else None
    finite, shares = replace(lp, penalty=penalties.pop(0)), [1e-3, 1e-3]
    while True:
        untied = replace(finite, rhs=lp.rhs + noise)
        if whole := plain and len(hard) * len(lp.cost) <= whole_up_to:
            vertex = _from_whole(untied, master, vertex or _origin(lp), settings)
        vertex = vertex or _from_subsamples(untied, None if plain else hard, rounds, rng)
        last = rounds(untied, shortcut=shortcut if plain else None)
        # Without a true bound to stop on, the rounds go on until the optimum is all but exact.
        aim = settings.tolerance / (4 if plain else 1000)
        vertex, status = last.run(vertex, aim, solved=whole and vertex.finished)
        x = exact_vertex(finite, vertex.x, last.Ax, vertex.basic, vertex.tight)
        violated = hard & (last.Ax < lp.rhs - 10 * PERTURBATION * _scale(lp.rhs))
        if status == "time_limit":
            break
        if status == "failed" or violated.any():
            if not penalties:
                status = "failed"
                break
            finite = replace(lp, penalty=penalties.pop(0))
        elif shares and _spoilt(finite, x, vertex.u, noise, settings.tolerance / 2):
            noise = noise * shares.pop()
        else:
            break
    # Out of time, give duals that are already priced: a weaker bound, but no further pass.
    u = lp.prices.u if status == "time_limit" and lp.prices else vertex.u
    return Result(status, x, lp.program_duals(u), state=vertex)


def _spoilt(lp: HingeLP, x: Array, u: Array, noise: Array, tolerance: float) -> bool:
    """Whether the gap is above `tolerance`, and the `noise` on the right-hand side may be why."""
    bound = float(lp.rhs @ u)
    allowed, effect = tolerance * abs(bound), float(np.abs(noise) @ u)
    return effect > allowed / 2 and lp.objective(x, lp.A.dot(x)) - bound > allowed


def _scale(values: Array) -> float:
    return float(np.abs(values).max(initial=0)) or 1.0


def _finite_penalties(lp: HingeLP, hard: Array) -> list[Array]:
    """The penalties to try in turn. Those of hard rows start above what their duals tend to be."""
    if not hard.any():
        return [lp.penalty]
    soft, columns = np.flatnonzero(~hard), np.arange(len(lp.cost))
    entry = _scale(lp.A.take(soft[:: 1 + len(soft) // 16], columns))
    sizes = np.array([_scale(row) for row in lp.A.take(np.flatnonzero(hard), columns)])
    penalties = np.tile(lp.penalty, (3, 1))
    largest_price = lp.penalty[soft].sum() * entry + _scale(lp.cost)
    penalties[:, hard] = np.outer([2, 2e3, 2e6], largest_price / sizes)
    return list(penalties)


def _origin(lp: HingeLP) -> Vertex:
    m, n = lp.A.shape
    return Vertex(np.zeros(n), np.zeros(m), np.zeros(n, bool), np.zeros(m, bool))


def _from_whole(lp: HingeLP, master: Master, vertex: Vertex, settings: Settings) -> Vertex:
    """A start that is as good as `master` soon makes it, which is nearly always optimal."""
    stored = replace(lp, A=Dense(lp.A.dense()), prices=None)
    vertex = replace(vertex, finished=False)
    for _ in range(MAX_STALLS):
        if not settings.seconds_left() or (found := master(stored, vertex)) is None:
            break
        if (vertex := found).finished:
            break
    return vertex


def _from_subsamples(
    lp: HingeLP,
    hard: Array | None,
    rounds: Callable[[HingeLP], "_Rounds"],
    rng: np.random.Generator,
) -> Vertex:
    """A start from rough solutions on growing subsamples. A vertex of each is one of the next.

    `hard` marks the rows that every subsample keeps, and is None for a plain LP.
    """
    (n_rows, n_columns), vertex = lp.A.shape, _origin(lp)
    row_draw, column_draw = rng.random(n_rows), rng.random(n_columns)
    if hard is None:
        column_draw *= lp.cost > 0
    else:
        row_draw[hard] = column_draw[lp.free] = 0
    levels = int(np.log(n_rows / SMALLEST_SAMPLE) / np.log(GROWTH))
    for share in float(GROWTH) ** np.arange(-levels, 0):
        rows = np.flatnonzero(row_draw < share)
        columns = np.flatnonzero(column_draw < 2 * SHORTLIST / n_columns)
        A, penalty = lp.A.view(rows, columns), lp.penalty[rows]
        if hard is not None:  # With less penalty in all, such an LP may be unbounded.
            penalty[~hard[rows]] /= share
        sample = HingeLP(A, lp.rhs[rows], penalty, lp.cost[columns], lp.below[columns])
        found, _ = rounds(sample).run(vertex.part(rows, columns), ROUGH)
        vertex = vertex.updated(rows, columns, found)
    return vertex


class _Rounds:
    """The rounds on one LP. `pool` is a mask of its columns."""

    #: The point that has been reached, with its rows and its objective.
    vertex: Vertex
    Ax: Array
    objective: float

    def __init__(
        self,
        lp: HingeLP,
        master: Master,
        settings: Settings,
        rng: np.random.Generator,
        pool_scale: float,
        plain: bool,
        shortcut: Shortcut | None = None,
    ) -> None:
        self.lp, self.master, self.settings, self.shortcut = lp, master, settings, shortcut
        self.rng, self.pool_scale, self.plain = rng, pool_scale, plain
        self.prices, self.columns = lp.prices or Prices(lp.A), Columns(lp.A, settings.cache_bytes)
        self.permanent = lp.cost == 0 if plain else lp.free  # These columns never leave the pool.
        self.pool, self.band = np.zeros(len(lp.cost), bool), Band(lp.rhs)

    def run(self, start: Vertex, tolerance: float, solved: bool = False) -> tuple[Vertex, Status]:
        """Go on from `start` until the relative gap is within `tolerance`.

        `solved` says that the master has found `start` optimal for this very LP.
        """
        lp, n = self.lp, len(self.lp.cost)
        self.Ax = self.columns.dot(start.x)
        self.objective = lp.objective(start.x, self.Ax)
        u = np.where(start.tight, np.minimum(start.u, lp.penalty), lp.penalty * (self.Ax < lp.rhs))
        self.vertex = Vertex(start.x, u, start.basic, start.tight, solved, start.factor)
        if n <= 6 * SHORTLIST:
            status = self._among(np.arange(n), self.prices, tolerance)
        else:
            status = self._by_shortlists(tolerance)
        return self.vertex, status

    def _by_shortlists(self, tolerance: float) -> Status:
        """The first shortlist is random. Only a pricing of all columns ends the search."""
        excess, gap, stalls = self.rng.random(len(self.pool)), 1.0, 0
        while stalls < MAX_STALLS:
            listed = self.vertex.basic | self.permanent
            listed[entering(np.where(listed, -np.inf, excess), SHORTLIST, self.rng)] = True
            at, aim = np.flatnonzero(listed), max(gap / 10, tolerance) if gap > NEAR else tolerance
            status = self._among(at, self.prices.part(at), aim, stop_when_slow=True)
            if status not in ("optimal", "step_limit"):
                break
            excess = self._excess(self.prices.at(self.vertex.u), slice(None))
            gap, stalls = self._gap(excess), stalls + (status == "optimal")
            exhausted = gap <= tolerance or excess[~listed].max(initial=0) <= VIOLATED
            if status == "optimal" and aim == tolerance and exhausted:
                break
        return status

    def _excess(self, prices: Array, at: Index | slice) -> Array:
        """By what share the prices of some columns exceed their costs, on the better side of 0."""
        cost, below = self.lp.cost[at], self.lp.below[at]
        unit: Array | float
        if self.plain:
            unit = np.where(self.permanent[at], np.inf, cost)
        else:  # A column may cost nothing, so the objective for each unit of x stands in for that.
            unit = max(
                abs(self.objective) / _scale(np.abs(self.vertex.x).sum()), 1e-3 * _scale(prices)
            )
        return np.maximum(prices - cost, below - prices) / unit

    def _gap(self, excess: Array) -> float:
        """The relative gap: a true bound on it if the LP is plain, and otherwise an estimate."""
        if not self.plain:
            share = max(excess.max(), 0)
            return 1.0 if self.band.n_crossed else float(share / (1 + share))
        bound = self.lp.rhs @ self.vertex.u / (1 + max(excess.max(), 0))
        return float(1 - bound / self.objective) if self.objective else 0.0

    def _among(
        self, listed: Index, prices: Prices, tolerance: float, stop_when_slow: bool = False
    ) -> Status:
        """Run rounds with the `listed` columns alone, whose prices are given.

        With `stop_when_slow` it returns "step_limit" when the last two rounds gave under 3% of
        the total decrease.
        """
        objectives, best, stalls = [self.objective], np.inf, 0
        priced = np.zeros(len(self.pool))
        while self.settings.seconds_left():
            vertex = self.vertex
            priced[listed] = listed_prices = prices.at(vertex.u)
            excess = self._excess(listed_prices, listed)
            # The bound needs the master to have finished, unless it is only a guide.
            trusted = vertex.finished or (tolerance > 0.05 and best < np.inf)
            if trusted and self._gap(excess) <= tolerance:
                return "optimal"

            # While the objective stands still nothing is dropped, so the rounds cannot cycle.
            self.pool = self.pool if stalls else vertex.basic | self.permanent
            excess[self.pool[listed]] = -np.inf
            settled = vertex.finished and not self.band.n_crossed and excess.max() <= VIOLATED
            if (settled and stalls) or stalls > MAX_STALLS:
                return "optimal"  # As far as this arithmetic goes. The check decides.
            k = int(np.count_nonzero(vertex.basic))
            number = int(self.pool_scale * max(70, 0.8 * k + 20))
            self.pool[listed[entering(excess, number, self.rng)]] = True
            self.band.renew(vertex.tight, k, keep=stalls > 0)
            if not self._round(priced):
                return "failed" if self.settings.seconds_left() else "time_limit"
            if self.objective < (1 - FALLING) * objectives[-1]:
                self._try_shortcut()

            objectives.append(now := self.objective)
            stalls, best = (0, now) if now + 1e-15 * abs(now) < best else (stalls + 1, best)
            gain, lately = objectives[0] - now, objectives[-3:][0] - now
            if stop_when_slow and gain > 1e-5 * abs(now) and lately < SPENT * gain:
                return "step_limit"
        return "time_limit"

    def _try_shortcut(self) -> None:
        if self.shortcut is None:
            return
        lp, found = self.lp, self.shortcut(self.lp, self.vertex, self.objective, self.settings)
        if found is not None:
            self.shortcut, Ax = None, self.columns.dot(found.x)
            if (objective := lp.objective(found.x, Ax)) < self.objective:
                u = np.where(found.tight, found.u, lp.penalty * (Ax < lp.rhs))
                self.vertex, self.Ax, self.objective = replace(found, u=u), Ax, objective

    def _round(self, priced: Array) -> bool:
        """Call the master, on ever wider bands until the rows left out do not spoil its answer."""
        lp, vertex, band, at = self.lp, self.vertex, self.band, self.pool.nonzero()[0]
        while self.settings.seconds_left():
            rows = band.rows(self.Ax)
            whole = len(rows) == len(lp.rhs)
            require_memory(
                32.0 * len(rows) * len(at),
                "So dense a solution",
                "Regularise more strongly, or set ",
                Setting("landmarks", 1000),
                ".",
            )
            A, start = lp.A.take(rows, at), vertex.part(rows, at)
            outside = 0.0 if whole else priced[at] - start.u @ A
            slopes = lp.cost[at] - outside, lp.below[at] - outside
            small = HingeLP(Dense(A), lp.rhs[rows], lp.penalty[rows], *slopes)
            if (found := self.master(small, start)) is not None:
                trial = vertex.updated(rows, at, found)
                Ax = self.columns.dot(trial.x)
                band.observe(self.Ax, Ax)
                objective = lp.objective(trial.x, Ax)
                if objective < self.objective or not band.n_crossed:
                    self.vertex, self.Ax, self.objective = trial, Ax, objective
                    return True
            elif whole:
                break
            band.widen(self.Ax)
        return False
