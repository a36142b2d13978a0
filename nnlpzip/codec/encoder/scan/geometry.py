"""Chooses a scan's stencil, and an order whose fronts are long."""

import itertools

import numpy as np

from nnlpzip.codec.bitstream.scan.constants import MAX_REACH, MIN_TILE_WIDTH, N_RUNS, RUN_CELLS
from nnlpzip.codec.bitstream.scan.layout import ScanOrder

MOST_ROW_LAG = 4  # A larger one would reach further ahead in the row above, but make the fronts shorter.
MOST_ROWS = 6  # How far back a stencil looks,
MOST_PLANES = 3  # and to either side in an earlier plane.
PLANE_DISTANCE = 1.3  # Squared. Planes are often further apart than rows.
CHANNEL_DISTANCE = 6.0  # The same for the channels of a spectrum, which a rotation has made unlike.

# What an order costs, in bits.
TRELLIS_FRONT_BITS = 2.0  # For each front: the trellis starts afresh.
ROUNDING_FRONT_BITS = 0.25  # Nothing is lost, but short fronts are slow.
SAMPLE_EDGE_BITS = (12.0, 1.5)  # For each cell on a tile's left edge, and on its top edge.
COEFFICIENT_EDGE_BITS = (4.0, 0.4)


def choose_runs(shape: tuple[int, int, int], spectrum: bool) -> np.ndarray:
    """The closest runs that are coded before a cell."""
    nz, ny, _ = shape
    plane_distance = CHANNEL_DISTANCE if spectrum else PLANE_DISTANCE
    runs = [(0, 0, -dx) for dx in range(RUN_CELLS, MAX_REACH + 1, RUN_CELLS)]
    rows = range(-min(ny - 1, MOST_ROWS), min(ny - 1, MOST_PLANES) + 1)
    for dz, dy in itertools.product(range(-min(nz - 1, MOST_PLANES), 1), rows):
        is_adjacent = (dz, dy) in ((0, -1), (0, -2)) and (nz == 1 or spectrum)
        starts = range(-3 * RUN_CELLS, 3 * RUN_CELLS, RUN_CELLS)
        if not is_adjacent:  # One run then has the cell in its middle.
            starts = range(starts.start + RUN_CELLS // 2, starts.stop, RUN_CELLS)
        runs += [(dz, dy, dx) for dx in starts if dz or (dy < 0 and dx + RUN_CELLS <= -dy * MOST_ROW_LAG)]

    def closeness(run: tuple[int, int, int]) -> float:
        dz, dy, first = run
        return sum(1 / (plane_distance * dz * dz + dy * dy + dx * dx) for dx in range(first, first + RUN_CELLS))

    return np.array(sorted(runs, key=closeness, reverse=True)[:N_RUNS])


def choose_order(shape: tuple[int, int, int], runs: np.ndarray, relative: bool, rounding: bool) -> ScanOrder:
    """The least lags that keep all runs on earlier fronts, and the tiles that cost least."""
    nz, ny, nx = shape
    steps = runs.tolist()
    row_lag = max((-((dx + RUN_CELLS) // dy) for dz, dy, dx in steps if not dz and dy), default=0)
    plane_lag = max((-((dx + RUN_CELLS + row_lag * dy) // dz) for dz, dy, dx in steps if dz), default=0)
    front_bits = ROUNDING_FRONT_BITS if rounding else TRELLIS_FRONT_BITS
    left_bits, top_bits = SAMPLE_EDGE_BITS if relative else COEFFICIENT_EDGE_BITS

    def cost(order: ScanOrder) -> float:
        n_fronts = order.tile_width + row_lag * order.tile_height + plane_lag * nz
        left_edges = (nx - 1) // order.tile_width * ny * nz
        top_edges = (ny - 1) // order.tile_height * nx * nz
        return front_bits * n_fronts + left_bits * left_edges + top_bits * top_edges

    tiles = itertools.product(_tile_sides(nx, MIN_TILE_WIDTH), _tile_sides(ny, 1))
    return min((ScanOrder(width, height, max(row_lag, 0), max(plane_lag, 0)) for width, height in tiles), key=cost)


def _tile_sides(side: int, least: int) -> list[int]:
    sides = (-(-side >> halvings) for halvings in range(1, side.bit_length()))
    return [side, *(tile for tile in sides if tile >= least)]
