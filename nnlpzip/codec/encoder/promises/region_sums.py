"""Statistics of the regions of a partition, in one sweep. Cells that are NaN are left out."""

import numpy as np
from numpy import float32, float64

from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.encoder.statistics import Summary, summarise
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import LANES, convert, load_up_to, splat, store_up_to, where

MIN_RUN_CELLS = 128  # Regions that are shorter runs are quicker to add up by columns.
MIN_ROW_CELLS = 64  # Shorter rows leave too many lanes idle.
ROWS_AT_ONCE = 16  # Their sums stay in registers.
CANCELLED_SHARE = 1e-7  # A variance below this share of the mean square has lost too many digits.
LEAST_SAFE_SQUARE = 2.0**-900  # A smaller mean square may have underflowed.


def summarise_regions(values: np.ndarray, partition: Partition, centre: float = 0.0) -> Summary:
    """`centre` is near the values. The lows and highs may be left infinite."""
    view, sides, lead = partition
    if sides[:2] == (1, 1) and min(sides[2], view[2]) >= MIN_RUN_CELLS:
        starts = np.maximum(np.arange(-lead[2], view[2], sides[2]), 0)
        edges = np.arange(0, values.size, view[2])[:, None] + starts
        return summarise(values, np.append(edges, values.size))
    if (
        sides == (view[0], 1, view[2]) and view[2] < MIN_ROW_CELLS and not any(lead)
    ):  # Slices, whose rows can be joined.
        partition = Partition((1, view[0], view[1] * view[2]), (1, view[0], view[2]))
        view = partition.view
    sums = np.zeros((3, partition.n_regions))
    _add_up(values.reshape(-1), np.array([*partition, partition.grid]), centre, np.zeros((3, view[2])), sums)
    counts = sums[0]
    shifts, squares = sums[1:] / np.maximum(counts, 1)
    variances = squares - shifts * shifts
    unknown = np.full(counts.size, np.inf)
    summary = Summary(counts, centre + shifts, np.sqrt(np.maximum(variances, 0)), -unknown, unknown)
    doubtful = np.flatnonzero(~(variances > CANCELLED_SHARE * squares + LEAST_SAFE_SQUARE) & (counts > 0))
    if doubtful.size:
        positions, edges = partition.cells_in(doubtful)
        for items, exact in zip(summary, summarise(values.reshape(-1)[positions], edges), strict=True):
            items[doubtful] = exact
    return summary


@kernel
def _add_up(values: np.ndarray, layout: np.ndarray, centre: float, by_column: np.ndarray, sums: np.ndarray) -> None:
    """`sums` gets the counts, the sums and the sums of squares. Rows are added up until their regions end."""
    view, sides, lead, grid = layout[0], layout[1], layout[2], layout[3]
    for band in range(grid[0]):
        first_plane = max(band * sides[0] - lead[0], 0)
        last_plane = min((band + 1) * sides[0] - lead[0], view[0])
        for strip in range(grid[1]):
            first_row = max(strip * sides[1] - lead[1], 0)
            last_row = min((strip + 1) * sides[1] - lead[1], view[1])
            for plane in range(first_plane, last_plane):
                for row in range(first_row, last_row, ROWS_AT_ONCE):
                    n_rows = min(last_row - row, ROWS_AT_ONCE)
                    _add_rows(values, (plane * view[1] + row) * view[2], n_rows, centre, by_column)
            _fold_columns(by_column, sides[2], lead[2], (band * grid[1] + strip) * grid[2], sums)


@inlined
def _add_rows(values: np.ndarray, start: int, n_rows: int, centre: float, by_column: np.ndarray) -> None:
    width = by_column.shape[1]
    for x in range(0, width, LANES):
        left = width - x
        counts = splat(0, float32)
        sums = squares = splat(0, float64)
        for row in range(n_rows):
            cells = load_up_to(values, start + row * width + x, left)
            counted = cells == cells
            shifted = where(counted, convert(cells, float64) - centre, 0)
            counts = where(counted, counts + 1, counts)
            sums += shifted
            squares += shifted * shifted
        store_up_to(by_column, x, load_up_to(by_column, x, left) + convert(counts, float64), left)
        store_up_to(by_column, width + x, load_up_to(by_column, width + x, left) + sums, left)
        store_up_to(by_column, 2 * width + x, load_up_to(by_column, 2 * width + x, left) + squares, left)


@inlined
def _fold_columns(by_column: np.ndarray, side: int, lead: int, first_region: int, sums: np.ndarray) -> None:
    """Leaves `by_column` zero."""
    width = by_column.shape[1]
    for item in range(3):
        region = first_region
        for left in range(-lead, width, side):
            summed = 0.0
            for x in range(max(left, 0), min(left + side, width)):
                summed += by_column[item, np.uint64(x)]
                by_column[item, np.uint64(x)] = 0
            sums[item, region] = summed
            region += 1
