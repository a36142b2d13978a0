"""Where a scan's cells and their neighbours lie in memory, and in which order it codes them."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int64

from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.scan.constants import (
    MAX_LAG,
    MAX_REACH,
    MIN_TILE_WIDTH,
    N_NEAR,
    N_NEIGHBOURS,
    N_RUNS,
    PLANE_GAP,
    ROW_GAP,
    RUN_CELLS,
)
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.simd import LANES

# The columns of `ScanLayout.lines`.
FIRST_FRONT, FIRST_POSITION, LENGTH, Z, Y, FIRST_X = range(6)


class ScanOrder(NamedTuple):
    """Cell (z, y, x) is on front `x mod tile_width + row_lag * (y mod tile_height) + plane_lag * z`."""

    tile_width: int
    tile_height: int
    row_lag: int
    plane_lag: int

    def write(self, stream: EntropyStream) -> None:
        stream.numbers(np.array(self), len(self), 0, max(self))

    @classmethod
    def read(cls, stream: EntropyStream, shape: tuple[int, int, int]) -> "ScanOrder":
        _, ny, nx = shape
        order = cls(*stream.numbers(None, len(cls._fields), 0, 1 << 40).tolist())
        tiles_fit = min(nx, MIN_TILE_WIDTH) <= order.tile_width <= nx and 1 <= order.tile_height <= ny
        if not tiles_fit or max(order.row_lag, order.plane_lag) > MAX_LAG:
            raise CorruptError("a scan's order does not fit its plane")
        return order


class Stencil(NamedTuple):
    """What the kernel reads of the neighbours."""

    run_offsets: np.ndarray
    nearness: np.ndarray  # float32, for each neighbour: N_NEIGHBOURS less its rank by distance.
    by_rank: np.ndarray  # The neighbours' offsets, the closest first.
    closeness: np.ndarray  # float32: the weight of each near neighbour in a mean.
    memory_offset: int  # Of the cell whose remembered scale a cell takes over.


def code_runs(stream: EntropyStream, runs: np.ndarray | None) -> np.ndarray:
    """(run, axis): the step from a cell to the first of each run. A decoder gives None."""
    by_axis = stream.numbers(None if runs is None else runs.T, 3 * N_RUNS, -MAX_REACH, MAX_REACH)
    return by_axis.reshape(3, N_RUNS).T


def three_sides(shape: tuple[int, ...]) -> tuple[int, int, int]:
    nz, ny, nx = (1, 1, *shape)[-3:]
    return nz, ny, nx


class ScanLayout:
    """The cells lie in a flat array, with gaps and margins in which nothing is ever known."""

    def __init__(self, shape: tuple[int, int, int], order: ScanOrder, runs: np.ndarray, spectrum: bool) -> None:
        self.shape = shape
        self.order = order
        nz, ny, nx = shape
        row = (nx + ROW_GAP) | 1
        plane = (ny + PLANE_GAP) * row
        self._strides = np.array([plane, row, 1])
        steps = (runs[:, None] + np.outer(np.arange(RUN_CELLS), (0, 0, 1))).reshape(N_NEIGHBOURS, 3)
        # A step that leaves the plane from every cell leads to the cell itself, which is as unknown.
        run_offsets = np.where((np.abs(runs[:, :2]) < (nz, ny)).all(1), runs @ self._strides, 0)
        self.offsets = (run_offsets[:, None] + np.arange(RUN_CELLS)).ravel()
        distances = np.maximum(np.square(steps).sum(1), 1)
        self.ranked = np.argsort(distances, kind="stable")
        nearness = np.empty(N_NEIGHBOURS, float32)
        nearness[self.ranked] = np.arange(N_NEIGHBOURS, 0, -1)
        closeness = float32(1) / distances[:N_NEAR].astype(float32)
        memory_offset = -plane if nz > 1 and not spectrum else -row
        self.stencil = Stencil(run_offsets, nearness, self.offsets[self.ranked], closeness, memory_offset)
        self.margin = int(max(np.abs(self.offsets).max(), -memory_offset)) + 2 * LANES
        self.size = (nz - 1) * plane + ny * row + 2 * self.margin

    def cells_of(self, flat: np.ndarray) -> np.ndarray:
        """A view of the plane in an array of `size` items."""
        return np.lib.stride_tricks.as_strided(flat[self.margin :], self.shape, tuple(self._strides * flat.itemsize))

    def spread_out(self, grid: np.ndarray, gap: float) -> np.ndarray:
        flat = np.full(self.size, gap, grid.dtype)
        self.cells_of(flat)[:] = grid.reshape(self.shape)
        return flat

    def lines(self) -> np.ndarray:
        """A line is the part of a row in one tile. They are in the order in which they start."""
        nz, ny, nx = self.shape
        order = self.order
        z, y, x = (axis.ravel() for axis in np.mgrid[:nz, :ny, : nx : order.tile_width])
        fronts = y % order.tile_height * order.row_lag + z * order.plane_lag
        positions = self.margin + z * self._strides[0] + y * self._strides[1] + x
        lengths = np.minimum(nx - x, order.tile_width)
        lines = np.column_stack([fronts, positions, lengths, z, y, x]).astype(int64)
        return lines[np.argsort(fronts, kind="stable")]
