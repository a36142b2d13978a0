"""The regions of a frame in which `snr` must hold, and by how many decibels each may fall short."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Kind, Rule
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.kinds import FEW_CHANNELS

MIN_MAP_VALUES = 256
MIN_REGION_VALUES = 64  # Of slices, tiles and windows.
TILE_SIDE = 16
WINDOW_SAMPLES = 512
SLICE_SLACK_DB = 10
LINE_SLACK_DB = 20  # For rows and columns, and for slices of the first axis that are too small for more.
TILE_SLACK_DB = 30  # For windows too.
TIME_ASPECT = 8  # Beside axes of length 1, an axis that is this many times longer than the other may be time.


class RegionRule(NamedTuple):
    rule: Rule
    partition: Partition
    slack_db: float
    least_values: np.ndarray | int = 0  # A region with fewer is exempt. Not so one that goes on in another frame.
    small_slack_db: float = math.inf  # For those with fewer.
    is_clipped: bool = False  # The decoder clips each region to its own range, which restores a constant one.


class _FrameAxis(NamedTuple):
    """Counted in cells of the working array."""

    size: int
    start: int  # In the array.
    array_size: float  # Infinite while unknown.
    n_parts: int = 1  # The cells to each index: the parts of complex values lie along one axis.

    @property
    def is_cut(self) -> bool:
        return self.size < self.array_size

    def cut_boxes(self, side: int) -> np.ndarray:
        """For each aligned box of that side, whether another frame has some of it."""
        end = self.start + self.size
        cut = np.zeros(-(-end // side) - self.start // side, bool)
        cut[0] = self.start % side
        cut[-1] |= bool(end % side) and end < self.array_size
        return cut


class FrameRegions:
    """A region that frames cut is held in each piece. The pieces' squared deviations add up to no more than its own."""

    def __init__(self, frame: Frame) -> None:
        shape = frame.values.shape
        sizes = [size or math.inf for size in frame.array_shape or shape]
        starts = frame.origin or (0,) * len(shape)
        numbers = [axis for axis, size in enumerate(sizes) if size > 1]
        time = _time_axis(frame, sizes, numbers)
        if frame.kind == Kind.STREAM:
            numbers.reverse()  # The working array holds one channel after another.
        self._axes = [_FrameAxis(shape[axis], starts[axis], sizes[axis]) for axis in numbers]
        self._n_grid_axes = 0 if frame.traits.is_recording else len(numbers)
        self._n_parts = 2 if frame.values.dtype.kind == "c" else 1
        self._first = 0 if 0 in numbers and frame.kind == Kind.GRID else None
        self._time = numbers.index(time) if time in numbers else None
        self._is_matrix = frame.kind == Kind.MATRIX
        if self._n_parts > 1:
            self._add_parts(frame.kind == Kind.STREAM)

    def _add_parts(self, planar: bool) -> None:
        if not self._axes or (planar and len(self._axes) == 1):
            self._axes.insert(0, _FrameAxis(1, 0, 1))
            self._time = None if self._time is None else 1
        index = 0 if planar else -1
        size, start, array_size, _ = self._axes[index]
        self._axes[index] = _FrameAxis(2 * size, 2 * start, 2 * array_size, 2)

    @property
    def time_start(self) -> int:
        return 0 if self._time is None else self._axes[self._time].start

    def stretches(self) -> RegionRule | None:
        if self._time is None:
            return None
        return RegionRule(Rule.TARGET, self._along_time(STRETCH_SAMPLES)[0], 0)

    def others(self) -> list[RegionRule]:
        """All but the stretches and the whole."""
        rules = self._maps() if self._n_grid_axes > 2 else []
        first_sliced = len(self._axes) - 2 if rules else 0  # The slices of earlier axes are made of maps.
        if self._n_grid_axes > 1:
            for index in range(first_sliced, len(self._axes)):
                rules += self._slices(index)
            rules += self._tiles()
        if self._time is not None:
            partition, cut = self._along_time(WINDOW_SAMPLES)
            # A window is in pieces too if its parts are held apart. However few values one has, its errors count.
            is_piece = cut | (self._axes[self._time].n_parts < self._n_parts)
            rules.append(RegionRule(Rule.WINDOWS, partition, TILE_SLACK_DB, np.where(is_piece, 0, MIN_REGION_VALUES)))
        return rules

    def _cells(self, axes: list[_FrameAxis]) -> int:
        return math.prod(axis.size for axis in axes)

    def _least(self, spanned: list[_FrameAxis], n_values: int) -> float:
        """The cells that a region over those axes must have; infinite if none can."""
        if math.prod(axis.array_size for axis in spanned) < n_values:
            return math.inf
        return 0 if any(axis.is_cut for axis in spanned) else n_values

    def _maps(self) -> list[RegionRule]:
        least = self._least(self._axes[-2:], MIN_MAP_VALUES)
        if least == math.inf:
            return []
        partition = Partition.runs(self._cells(self._axes), self._cells(self._axes[:-2]))
        return [RegionRule(Rule.MAPS, partition, 0, int(least), SLICE_SLACK_DB)]

    def _slices(self, index: int) -> list[RegionRule]:
        axis = self._axes[index]
        before, after = self._axes[:index], self._axes[index + 1 :]
        if len(self._axes) == 2 and self._time not in (None, index) and not self._is_matrix:
            return []  # A channel, which its stretches cover.
        least = self._least(before + after, MIN_REGION_VALUES)
        has_any_size = self._is_matrix or index == self._first
        if least == math.inf and not has_any_size:
            return []
        n_before, n_after = self._cells(before), self._cells(after)
        if after:
            partition = Partition((n_before, axis.size, n_after), (n_before, axis.n_parts, n_after))
        else:
            partition = Partition((1, n_before, axis.size), (1, n_before, axis.n_parts))
        slack_db = SLICE_SLACK_DB if self._n_grid_axes > 2 and least < math.inf else LINE_SLACK_DB
        small_slack_db = LINE_SLACK_DB if has_any_size else math.inf
        return [RegionRule(Rule.SLICES, partition, slack_db, int(least) if least < math.inf else 0, small_slack_db)]

    def _tiles(self) -> list[RegionRule]:
        *outer, rows, columns = self._axes
        if math.prod(min(axis.array_size, TILE_SIDE * axis.n_parts) for axis in (rows, columns)) < MIN_REGION_VALUES:
            return []
        height, width = TILE_SIDE * rows.n_parts, TILE_SIDE * columns.n_parts
        view = (self._cells(outer), rows.size, columns.size)
        partition = Partition(view, (1, height, width), (0, rows.start % height, columns.start % width))
        cut = np.broadcast_to(rows.cut_boxes(height)[:, None] | columns.cut_boxes(width), partition.grid)
        return [RegionRule(Rule.TILES, partition, TILE_SLACK_DB, np.where(cut.ravel(), 0, MIN_REGION_VALUES))]

    def _along_time(self, n_samples: int) -> tuple[Partition, np.ndarray]:
        """Each channel in aligned runs, and which of these are cut."""
        assert self._time is not None
        axis = self._axes[self._time]
        n_before, n_after = self._cells(self._axes[: self._time]), self._cells(self._axes[self._time + 1 :])
        side = n_samples * axis.n_parts
        cut = axis.cut_boxes(side)
        if n_after == 1:
            partition = Partition((1, n_before, axis.size), (1, 1, side), (0, 0, axis.start % side))
        else:
            partition = Partition((n_before, axis.size, n_after), (1, side, 1), (0, axis.start % side, 0))
            cut = cut[:, None]
        return partition, np.broadcast_to(cut, partition.grid).ravel()


def _time_axis(frame: Frame, sizes: list[float], long_axes: list[int]) -> int | None:
    if frame.kind == Kind.STREAM:
        return 0
    if frame.traits.time_axis is not None:
        return frame.traits.time_axis
    if frame.kind == Kind.CHANNELS:
        return 1
    is_narrow_table = frame.kind == Kind.MATRIX and min(sizes) <= FEW_CHANNELS  # Or a recording with loud events.
    if (is_narrow_table or len(sizes) > 2) and len(long_axes) in (1, 2):
        longest = max(long_axes, key=lambda axis: sizes[axis])
        if all(sizes[longest] >= TIME_ASPECT * sizes[axis] for axis in long_axes if axis != longest):
            return longest
    return None
