"""Cuts a working array into regions: its maps, its slices along one axis, its tiles, or windows of time."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_REGION_SIDE, PARTITION_AXES
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import kernel


class Partition(NamedTuple):
    """The flat array is viewed in three axes, and cut into boxes. Regions are numbered in C order."""

    view: tuple[int, ...]
    sides: tuple[int, ...]  # Of a region.
    lead: tuple[int, ...] = (0, 0, 0)  # How far the first region starts before the array does.

    @classmethod
    def runs(cls, n_cells: int, n_runs: int) -> "Partition":
        length = n_cells // n_runs
        return cls((1, n_runs, length), (1, 1, length))

    @classmethod
    def columns(cls, n_cells: int, width: int) -> "Partition":
        n_rows = n_cells // width
        return cls((1, n_rows, width), (1, n_rows, 1))

    @property
    def grid(self) -> tuple[int, ...]:
        """How many regions lie along each axis."""
        return tuple(-(-(size + lead) // side) for size, side, lead in zip(*self, strict=True))

    @property
    def n_regions(self) -> int:
        return math.prod(self.grid)

    def write(self, stream: EntropyStream) -> None:
        stream.numbers(np.array(self), len(self) * PARTITION_AXES, 0, MAX_REGION_SIDE)

    @classmethod
    def read(cls, stream: EntropyStream, n_cells: int) -> "Partition":
        numbers = stream.numbers(None, len(cls._fields) * PARTITION_AXES, 0, MAX_REGION_SIDE)
        view, sides, leads = map(tuple, numbers.reshape(-1, PARTITION_AXES).tolist())
        if math.prod(view) != n_cells or any(lead >= side for side, lead in zip(sides, leads, strict=True)):
            raise CorruptError("a layer's regions do not fit its frame")
        return cls(view, sides, leads)

    def spread(self, by_region: np.ndarray) -> np.ndarray:
        """An item for each region, as an array that broadcasts to the view."""
        cells = by_region.reshape(self.grid)
        for axis in reversed(range(PARTITION_AXES)):
            if cells.shape[axis] > 1 and self.sides[axis] > 1:
                cells = cells.take((np.arange(self.view[axis]) + self.lead[axis]) // self.sides[axis], axis)
        return cells

    def mask_of(self, chosen: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """From a flag for each region to one for each cell."""
        return np.broadcast_to(self.spread(chosen), self.view).copy().reshape(shape)

    def cells_in(self, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat positions of those regions' cells, one region after another, and the edges between the regions."""
        corners = np.stack(np.unravel_index(regions, self.grid), axis=1) * self.sides - self.lead
        starts = np.maximum(corners, 0)
        ends = np.minimum(corners + self.sides, self.view)
        edges = np.append(0, (ends - starts).prod(1).cumsum())
        positions = np.empty(edges[-1], np.int64)
        _list_cells(starts, ends, self.view[1], self.view[2], positions)
        return positions, edges


@kernel
def _list_cells(starts: np.ndarray, ends: np.ndarray, n_rows: int, width: int, positions: np.ndarray) -> None:
    count = 0
    for box in range(len(starts)):
        for plane in range(starts[box, 0], ends[box, 0]):
            for row in range(starts[box, 1], ends[box, 1]):
                for x in range(starts[box, 2], ends[box, 2]):
                    positions[count] = (plane * n_rows + row) * width + x
                    count += 1
