"""Duality gaps, for one problem or for each of many blocks. No solver is trusted."""

from typing import Any, NamedTuple

import numpy as np

from indefopt.base.arrays import Array, Index, compiled
from indefopt.model.blocks import BlockDiagonal, HingeLPs
from indefopt.model.program import Program
from indefopt.model.views import curvature

#: A free column's price counts as zero up to this share of the terms that cancel in it.
BALANCED = 1e-12


class Bounds(NamedTuple):
    """What a point shows of each block's minimum. Each field is a number, or one for each block."""

    #: The objective at the point, and a lower bound on the minimum.
    primal: Any
    bound: Any
    #: The size of the terms that cancel in the objective.
    terms: Any
    #: The relative violation of the hard rows, or inf if the bound is not valid.
    excess: Any


def relative_gap(primal: Any, bound: Any, terms: Any) -> Any:
    """An optimum of zero is judged against the size of the `terms` that cancel in it."""
    size = np.maximum(np.maximum(abs(primal), abs(bound)), 1e-3 * terms)
    return abs(primal - bound) / (size + (size == 0))


def balanced_bounds(p: Program, a: Array, starts: Index, x: Array) -> tuple[Bounds, Array]:
    """For blocks that are each a box cut by the equality a'x = total. Also gives the best duals."""
    Px, out = curvature(p, x), np.empty((5, len(starts) - 1))
    _balanced(x, Px, p.cost, a, p.lower, p.upper, p.row_lower, starts, np.empty((2, len(x))), out)
    return Bounds(out[0], out[1], out[2], out[3]), out[4]


@compiled
def _balanced(
    x: Array, Px: Array, cost: Array, a: Array, lower: Array, upper: Array, totals: Array,
    starts: Index, scratch: Array, out: Array,
) -> None:  # fmt: skip
    """The dual that gives the best bound is a weighted quantile of gradient / a.

    Where a whole interval is best its middle is taken, so the intercept of an SVM without free
    support vectors does not depend on the solver.
    """
    for k in range(len(totals)):
        first, end = starts[k], starts[k + 1]
        room, level, dual = 0.0, totals[k], 0.0
        for i in range(first, end):
            room += abs(a[i]) * (upper[i] - lower[i])
            level -= a[i] * (lower[i] if a[i] > 0 else upper[i])
        for side in range(-1, 2, 2):
            for i in range(first, end):
                scratch[0, i - first] = (cost[i] + Px[i]) / a[i]
                scratch[1, i - first] = abs(a[i]) * (upper[i] - lower[i])
            dual += _quantile(scratch, end - first, level + side * 1e-12 * room) / 2
        linear = half = least = terms = centred = row = row_terms = 0.0
        for i in range(first, end):
            linear, half = linear + cost[i] * x[i], half + x[i] * Px[i] / 2
            reduced = cost[i] + Px[i] - dual * a[i]
            least += reduced * (lower[i] if reduced > 0 else upper[i])
            # A multiple of the row in the cost, such as the mean of a target, is a constant.
            terms += abs(cost[i] * x[i])
            centred += abs((cost[i] - dual * a[i]) * x[i])
            row, row_terms = row + a[i] * x[i], row_terms + abs(a[i] * x[i])
        off = abs(row - totals[k])
        out[0, k], out[1, k] = linear + half, dual * totals[k] + least - half
        out[2, k] = (centred if centred < terms else terms) + abs(half)
        out[3, k], out[4, k] = off / (row_terms + off) if off else 0.0, dual


@compiled
def _quantile(table: Array, n: int, level: float) -> float:
    """The least value at which the weights add up to `level`, by quickselect.

    The first n columns of `table` hold a value over its weight. They are overwritten.
    """
    while True:
        pivot, under, through, n_under, n_over = table[0, n // 2], 0.0, 0.0, 0, 0
        for i in range(n):
            value, weight = table[0, i], table[1, i]
            under, through = under + weight * (value < pivot), through + weight * (value <= pivot)
            n_under, n_over = n_under + (value < pivot), n_over + (value > pivot)
        if n_under and under >= level:
            side = -1.0
        elif n_over and through < level:
            side, level = 1.0, level - through
        else:
            return pivot
        kept = 0
        for i in range(n):
            value = table[0, i]
            table[0, kept], table[1, kept] = value, table[1, i]
            kept += side * value > side * pivot
        n = kept


def free_bounds(p: Program, starts: Index, x: Array) -> Bounds:
    """For blocks with no constraint. A bound holds as far as the gradient is zero."""
    Px, firsts = curvature(p, x), starts[:-1]
    linear, half, terms = np.add.reduceat([p.cost * x, x * Px / 2, abs(p.cost * x)], firsts, axis=1)
    residual, size = np.maximum.reduceat(np.abs([p.cost + Px, p.cost]), firsts, axis=1)
    return Bounds(linear + half, -half, terms + abs(half), residual / (size + (size == 0)))


def hinge_bounds(lps: HingeLPs, x: Array, u: Array) -> tuple[Bounds, Array]:
    """For blocks that are hinge LPs. Also gives the duals, shrunk until they are feasible.

    A block whose free columns do not balance gets no bound here. `certify` can mend such duals.
    """
    A, rows, columns = lps.A, lps.A.row_starts[:-1], lps.A.column_starts[:-1]
    u = np.minimum(np.maximum(u, 0), lps.penalty)
    terms = np.add.reduceat(lps.cost * x, columns)
    primal = terms + np.add.reduceat(lps.penalty * np.maximum(lps.rhs - A.dot(x), 0), rows)
    sizes = np.abs(A.flat)
    sizes.flags.writeable = False
    magnitudes = BlockDiagonal(sizes, A.lines, A.places, A.row_starts, A.column_starts).tdot(u)
    prices = A.tdot(u)
    unbalanced = lps.free & (np.abs(prices) > BALANCED * magnitudes)
    worst = np.maximum.reduceat(prices / np.where(lps.free, np.inf, lps.cost), columns)
    u /= np.maximum(worst, 1).repeat(np.diff(A.row_starts))
    excess = np.where(np.logical_or.reduceat(unbalanced, columns), np.inf, 0.0)
    return Bounds(primal, np.add.reduceat(lps.rhs * u, rows), terms, excess), u
