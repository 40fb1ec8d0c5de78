"""The dynamic programme of time warping, vectorised across pairs of series.

One alignment is a chain of dependent steps, but the alignments of one series to many others are
independent. So LANES series are stored side by side, and each step takes all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from indefopt.api import Array, Samples, compiled, stage, stop_if_abandoned, thread_map
from indefopt.similarities import pairs, simd

LANES = simd.BYTES // 8
#: The cells of each lane in one compiled call, which takes some hundredths of a second.
_CELLS_PER_CALL = 2**22
#: The most series that one task aligns to its lanes.
_ROWS_PER_TASK = 128


@dataclass(frozen=True)
class Rules:
    """Which paths are allowed, and what they cost. See `DTW` for the meaning of each."""

    window: int | None
    penalty: float
    squared: bool


def path_costs(A: Samples, B: Samples | None, rules: Rules) -> Array:
    """The (len(A), len(B)) costs of the cheapest paths. Without B, those among A.

    A and B are object arrays of series with the same number of channels.
    """
    if B is not None and _idle_share(len(B)) > _idle_share(len(A)):
        return np.ascontiguousarray(path_costs(B, A, rules).T)
    rows = _Sorted(A)
    columns = rows if B is None else _Sorted(B)
    costs = np.empty((len(rows.order), len(columns.order)))
    # The block that is not full comes first, where it meets the fewest series of a square matrix.
    blocks = [slice(max(stop - LANES, 0), stop) for stop in range(len(columns.order), 0, -LANES)]
    tasks = [
        (strip, block)
        for block in blocks
        for strip in pairs.strips(block.stop if B is None else len(A), _ROWS_PER_TASK)
    ]
    total = sum((strip.stop - strip.start) * (block.stop - block.start) for strip, block in tasks)

    def fill(task: tuple[slice, slice]) -> None:
        strip, block = task
        values = _align_strip(rows, strip, columns, block, rules, advance)
        costs[strip, block] = values
        if B is None:
            costs[block, strip] = values.T

    with stage("Aligning series", total) as advance:
        thread_map(fill, tasks)
    for axis, order in enumerate([rows.order, columns.order]):
        if (np.diff(order) < 0).any():
            costs = costs.take(np.argsort(order), axis)
    return costs


def _idle_share(n: int) -> float:
    """The lanes that n series leave empty, for each that they fill."""
    return -n % LANES / n


class _Sorted:
    """Series from the shortest to the longest, so that neighbouring lanes end at about one time.

    Series k of that order is `steps[starts[k] : starts[k + 1]]`, of shape (length, channels).
    """

    def __init__(self, series: Samples) -> None:
        lengths = np.fromiter(map(len, series), np.int64, len(series))
        self.order = np.argsort(lengths, kind="stable")
        self.starts = np.concatenate([[0], np.cumsum(lengths[self.order])])
        self.steps = np.concatenate(list(series[self.order])).reshape(self.starts[-1], -1)

    def lanes(self, block: slice) -> tuple[Array, Array]:
        """Some series as (length, channels, LANES), and their lengths as (1, LANES).

        A series is padded with its last value, and the last series fills the spare lanes.
        """
        chosen = np.minimum(np.arange(block.start, block.start + LANES), block.stop - 1)
        first, lengths = self.starts[chosen], self.starts[chosen + 1] - self.starts[chosen]
        at = first + np.minimum(np.arange(lengths[-1])[:, None], lengths - 1)
        return simd.aligned(self.steps[at].transpose(0, 2, 1)), simd.aligned(lengths[None])


def _align_strip(
    rows: _Sorted,
    strip: slice,
    columns: _Sorted,
    block: slice,
    rules: Rules,
    advance: Callable[[int], None],
) -> Array:
    """The costs of a strip of series to a block of others, in calls that Ctrl-C can end."""
    lanes, lengths = columns.lanes(block)
    starts, width = rows.starts[strip.start : strip.stop + 1], block.stop - block.start
    longest = int(max(len(lanes), starts[-1] - starts[-2]))
    window = longest if rules.window is None else min(rules.window, longest)
    row, costs = simd.zeros((len(lanes), LANES)), np.empty((len(starts) - 1, LANES))
    per_call, done = max(1, _CELLS_PER_CALL // lanes[..., 0].size), 0
    for first in range(starts[0], starts[-1], per_call):
        stop_if_abandoned()
        finished = _sweep(
            rows.steps, starts, done, first, first + per_call, lanes, lengths,
            window, rules.penalty, rules.squared, row, costs,
        )  # fmt: skip
        advance((finished - done) * width)
        done = finished
    return costs[:, :width]


@compiled
def _sweep(
    steps: Array,
    starts: Array,
    series: int,
    first: int,
    stop: int,
    lanes: Array,
    lengths: Array,
    window: int,
    penalty: float,
    squared: bool,
    row: Array,
    costs: Array,
) -> int:
    """Compute a row of the cost table for each of steps[first:stop], which begin within `series`.

    `row`, (length, LANES), holds the last row, so a later call can go on from this one. A series
    that ends writes its row of `costs`. Returns how many have ended.
    """
    infinite, ends = simd.full(row, np.inf), simd.load(lengths, 0)
    shortest, longest = int(lengths[0, 0]), len(lanes)
    for step in range(first, min(stop, starts[-1])):
        i, length = step - starts[series], starts[series + 1] - starts[series]
        if i == 0:
            for j in range(longest):
                simd.store(row, j, infinite)
        # The band of a lane is wider, on one side, by the difference of the two lengths.
        lowest = simd.minimum(ends - length, 0) + (i - window)
        highest = simd.maximum(ends - length, 0) + (i + window)
        begin = max(0, i - window - max(length - shortest, 0))
        end = min(longest, i + window + max(longest - length, 0) + 1)
        in_all_from = i - window - max(length - longest, 0)
        in_all_to = i + window + max(shortest - length, 0)
        left = infinite
        diagonal = simd.load(row, begin - 1) if begin else simd.full(row, np.inf if i else 0.0)
        value = steps[step, 0]
        for j in range(begin, end):
            gap = simd.load(lanes, (j, 0)) - value
            cost = gap * gap if squared else abs(gap)
            for channel in range(1, steps.shape[1]):
                gap = simd.load(lanes, (j, channel)) - steps[step, channel]
                cost = cost + gap * gap if squared else cost + abs(gap)
            if not in_all_from <= j <= in_all_to:
                cost = simd.if_less(j, lowest, infinite, simd.if_less(highest, j, infinite, cost))
            above = simd.load(row, j)
            left = cost + simd.minimum(simd.minimum(diagonal, above + penalty), left + penalty)
            simd.store(row, j, left)
            diagonal = above
        if i == length - 1:
            for lane in range(LANES):
                costs[series, lane] = row[int(lengths[0, lane]) - 1, lane]
            series += 1
    return series
