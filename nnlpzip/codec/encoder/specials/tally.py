"""Statistics of the values that lie within a range, for each line of an array. Those of its blocks add up."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.encoder.frame import Moments
from nnlpzip.codec.encoder.statistics import (
    N_SUMMARY_FIELDS,
    Summary,
    merged,
    moments_within,
    occurrences_within,
    range_within,
)
from nnlpzip.kernels.jit import helper, kernel

MAX_MARKERS = 4  # Fill values that lie close together at one end, such as -9999 and -8888.
_MEANS_ROW = 1
_FIRST_ENDS_ROW = 3  # Of a table: the lows, after the counts, means and deviations.
_FIRST_OCCURRENCES_ROW = _FIRST_ENDS_ROW + 2 * (1 + MAX_MARKERS)
_EMPTY = np.array([0, 0, 0, *[math.inf, -math.inf] * (1 + MAX_MARKERS), 0, 0, 0, 0])


class Cuts(NamedTuple):
    """Nested ranges, (cut, line), the widest first. They hold their ends. NaN skips a line."""

    floors: np.ndarray
    ceilings: np.ndarray
    fills: bool  # Whether the values next to the ends are wanted, by which fill values are found.
    most_lost: np.ndarray | None = None  # Once a cut holds this many fewer than the first, the rest are left empty.

    def of_lines(self, lines: slice) -> "Cuts":
        most_lost = None if self.most_lost is None else self.most_lost[lines]
        return Cuts(self.floors[:, lines], self.ceilings[:, lines], self.fills, most_lost)


@dataclass(frozen=True)
class Tally:
    """Along the first axis: the fields of `Summary`, the next lowest and highest values in turn, and `occurrences`."""

    table: np.ndarray

    @classmethod
    def empty(cls, *shape: int) -> "Tally":
        return cls(np.multiply.outer(_EMPTY, np.ones(shape)))

    @property
    def summary_table(self) -> np.ndarray:
        return self.table[:N_SUMMARY_FIELDS]

    @property
    def summary(self) -> Summary:
        return Summary(*self.summary_table)

    @property
    def counts(self) -> np.ndarray:
        return self.table[0]

    @property
    def means(self) -> np.ndarray:
        return self.table[_MEANS_ROW]

    @property
    def ends(self) -> np.ndarray:
        """The lows and the highs."""
        return self.table[_FIRST_ENDS_ROW:N_SUMMARY_FIELDS]

    @property
    def distinct_ends(self) -> np.ndarray:
        """(depth, end, ...): `ends`, then the distinct values next to them. Infinite where there are no more."""
        return self.table[_FIRST_ENDS_ROW:_FIRST_OCCURRENCES_ROW].reshape(-1, *self.ends.shape)

    @property
    def occurrences(self) -> np.ndarray:
        """How many values are zero, negative, the lowest, and the highest."""
        return self.table[_FIRST_OCCURRENCES_ROW:]

    @property
    def moments(self) -> Moments:
        """Of all the lines together."""
        table = self.summary_table
        while table.shape[1] > 1:
            half = table.shape[1] // 2
            pairs = merged(Summary(*table[:, :half]), Summary(*table[:, -half:]))
            table = np.concatenate([pairs, table[:, half:-half]], axis=1)
        count, *rest = table[:, 0].tolist()
        return Moments(int(count), *rest)

    def __add__(self, other: "Tally") -> "Tally":
        summary = merged(self.summary, other.summary)
        ends = np.concatenate([self.distinct_ends, other.distinct_ends])
        rows = list(summary)
        for _ in range(MAX_MARKERS):
            lows, highs = rows[-2:]
            rows.append(np.where(ends[:, 0] > lows, ends[:, 0], math.inf).min(0))
            rows.append(np.where(ends[:, 1] < highs, ends[:, 1], -math.inf).max(0))
        new_ends = np.array([summary.lows, summary.highs])
        rows.extend(self.occurrences[:2] + other.occurrences[:2])
        rows.extend(np.add(*(part.occurrences[2:] * (part.ends == new_ends) for part in (self, other))))
        return Tally(np.array(rows))

    def cut(self, number: int) -> "Tally":
        return Tally(self.table[:, number])

    def where(self, chosen: np.ndarray, other: "Tally") -> "Tally":
        return Tally(np.where(chosen, self.table, other.table))

    def within(self, cuts: Cuts) -> "Tally":
        """For values that are no longer at hand: a line counts only if all of it lies within the cut."""
        inside = (cuts.floors <= self.ends[0]) & (self.ends[1] <= cuts.ceilings)
        return Tally(self.table[:, None]).where(inside, Tally.empty(1, 1))


def everything(n_lines: int, *, fills: bool) -> Cuts:
    ceilings = np.full((1, n_lines), math.inf)
    return Cuts(-ceilings, ceilings, fills)


def tally_of(lines: np.ndarray, cuts: Cuts) -> Tally:
    """`lines` is (line, cell). Cells that are not finite are left out."""
    table = np.empty((_EMPTY.size, *cuts.floors.shape))
    most_lost = np.full(len(lines), math.inf) if cuts.most_lost is None else cuts.most_lost
    bounds = np.array([cuts.floors, cuts.ceilings], np.float64)
    _tally(lines.reshape(-1), bounds, cuts.fills, most_lost, table)
    return Tally(table)


@helper
def _find_next_ends(values: np.ndarray, start: int, end: int, ends: np.ndarray) -> None:
    """`ends` comes with a low and a high, and gets the pairs that follow. They may cross, but stay in that range."""
    for at in range(2, ends.size, 2):
        low = ends[at - 2]
        high = ends[at - 1]
        next_low, next_high = range_within(values, start, end, low, high) if low < high else (math.inf, -math.inf)
        for earlier in range(at * (start < end)):  # Past the middle, each end goes on through the other's values.
            if low < ends[earlier] < next_low:
                next_low = ends[earlier]
            if next_high < ends[earlier] < high:
                next_high = ends[earlier]
        ends[at] = next_low
        ends[at + 1] = next_high


@kernel
def _tally(values: np.ndarray, bounds: np.ndarray, fills: bool, most_lost: np.ndarray, table: np.ndarray) -> None:
    length = values.size // most_lost.size
    for line in range(most_lost.size):
        start = line * length
        end = start + length
        for cut in range(bounds.shape[1]):
            floor = np.nextafter(bounds[0, cut, line], -math.inf)
            ceiling = np.nextafter(bounds[1, cut, line], math.inf)
            if not floor < ceiling:
                end = start
            count, mean, deviation, low, high = moments_within(values, start, end, floor, ceiling)
            for index, result in enumerate((count, mean, deviation, low, high)):
                table[index, cut, line] = result
            _find_next_ends(
                values, start, end if fills else start, table[_FIRST_ENDS_ROW:_FIRST_OCCURRENCES_ROW, cut, line]
            )
            for index, n_cells in enumerate(occurrences_within(values, start, end, low, high)):
                table[_FIRST_OCCURRENCES_ROW + index, cut, line] = n_cells
            if table[0, 0, line] - count > most_lost[line]:
                end = start
