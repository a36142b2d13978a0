"""Fits a scan's linear predictors by weighted least squares, and gives a border its own where that pays."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.scan.constants import MAX_TAP_CODE, MAX_TAP_PRECISION, N_BORDERS, N_NEIGHBOURS
from nnlpzip.codec.bitstream.scan.layout import ScanLayout
from nnlpzip.codec.bitstream.scan.taps import ScanTaps

MOST_SAMPLED = 1 << 16
N_ROUGHNESS_TAPS = 8  # The closest, whose differences say how rough a cell's surroundings are.
TAP_BITS = 6.0  # What a weight takes, roughly.
PREDICTOR_BITS = 16.0  # What a predictor takes beside its weights.
RIDGE = 1e-3  # In squared steps.
NEVER = np.iinfo(np.int32).max  # The front of a position that holds no cell.


class _Sample(NamedTuple):
    """All in steps, and less each cell's closest known neighbour."""

    table: np.ndarray  # For each cell: its neighbours by rank, 0 where unknown, and last the cell itself.
    borders: np.ndarray
    cells_per_row: float


class _Predictor(NamedTuple):
    weights: np.ndarray
    precision: int
    bits: float  # Of its cells and of itself, up to a constant for each cell.


def fit_taps(layout: ScanLayout, grid: np.ndarray, valid: np.ndarray | None, step: float) -> ScanTaps:
    """Rough places have large residuals, and would outweigh the rest. So cells are weighted by a first fit's."""
    sample = _sample_of(layout, grid, valid, step)
    roughness = np.abs(sample.table[:, :N_ROUGHNESS_TAPS]).mean(1) + 1
    first = _fit(sample, roughness)
    weights = first.weights(np.arange(N_NEIGHBOURS))[sample.borders]
    misses = np.abs(sample.table[:, -1] - np.einsum("ij,ij->i", sample.table[:, :-1], weights))
    usual_share = np.bincount(sample.borders, misses / roughness) / np.bincount(sample.borders).clip(1)
    return _fit(sample, np.hypot(roughness * usual_share[sample.borders], misses) + 1)


def _sample_of(layout: ScanLayout, grid: np.ndarray, valid: np.ndarray | None, step: float) -> _Sample:
    nz, ny, nx = layout.shape
    z, y, x = np.ogrid[:nz, :ny, :nx]
    order = layout.order
    front_grid = (x % order.tile_width + y % order.tile_height * order.row_lag + z * order.plane_lag).astype(np.int32)
    if valid is not None:
        front_grid[~valid.reshape(layout.shape)] = NEVER
    fronts = layout.spread_out(front_grid, NEVER)
    values = layout.spread_out(grid / np.float32(step), 0)
    every = np.flatnonzero(fronts != NEVER)
    cells = every
    if every.size > MOST_SAMPLED:
        cells = every[np.sort(np.random.default_rng(0).integers(every.size, size=MOST_SAMPLED))]

    neighbours = cells[:, None] + layout.stencil.by_rank
    known = fronts[neighbours] < fronts[cells, None]
    rounded = 2 * np.rint(values[neighbours] / 2)  # Much as the decoder will have them.
    references = np.where(known.any(1), rounded[np.arange(cells.size), known.argmax(1)], 0)
    table = np.column_stack([np.where(known, rounded - references[:, None], 0), values[cells] - references])
    borders = np.where(known.all(1), N_NEIGHBOURS, known.argmin(1))
    return _Sample(table, borders, every.size / max(cells.size, 1))


def _fit(sample: _Sample, scales: np.ndarray) -> ScanTaps:
    """Go through the borders, and let each join the one before unless it does better alone."""
    groups: list[tuple[int, np.ndarray, int, _Predictor]] = []
    for border in np.unique(sample.borders).tolist():
        members = sample.borders == border
        rows = sample.table[members].astype(float) / scales[members, None]
        gram = rows.T @ rows
        alone = _best_predictor(gram, len(rows), sample.cells_per_row)
        if groups:
            first, earlier_gram, n_earlier, earlier = groups[-1]
            joined = _best_predictor(gram + earlier_gram, len(rows) + n_earlier, sample.cells_per_row)
            if joined.bits <= alone.bits + earlier.bits:
                groups[-1] = first, gram + earlier_gram, len(rows) + n_earlier, joined
                continue
        groups.append((border, gram, len(rows), alone))

    counts = np.zeros(N_BORDERS, int)
    codes = [np.empty(0)]
    for border, _, _, predictor in groups:
        counts[border] = predictor.weights.size
        codes.append(np.rint(np.ldexp(predictor.weights, predictor.precision)))
    precisions = np.array([predictor.precision for *_, predictor in groups], int)
    return ScanTaps(counts, precisions, np.concatenate(codes).clip(-MAX_TAP_CODE, MAX_TAP_CODE).astype(int))


def _best_predictor(gram: np.ndarray, n_rows: int, cells_per_row: float) -> _Predictor:
    """With as many of the closest neighbours as pay. `gram` holds the products of the table's columns."""
    ridge = RIDGE + np.trace(gram) * np.finfo(float).eps * len(gram)
    factor = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
    explained = factor[-1]
    n_taps = np.arange(1, N_NEIGHBOURS + 1)
    errors = np.cumsum(np.square(explained[::-1]))[::-1][1:]
    # What the same weights would miss on other cells. The added term is the quantizer's own noise.
    variances = errors / np.maximum(n_rows - n_taps, RIDGE) * (1 + n_taps / n_rows) + RIDGE
    variances[n_taps > max(n_rows // 4, 1)] = np.inf
    n_cells = n_rows * cells_per_row
    bits = n_cells / 2 * np.log2(variances) + TAP_BITS * n_taps + PREDICTOR_BITS
    count = int(bits.argmin()) + 1
    weights = np.linalg.solve(factor[:count, :count].T, explained[:count])

    # One more fractional bit costs a bit for each weight, and quarters what their rounding adds.
    rounding_error = np.trace(gram[:count, :count]) / n_rows / 12 / variances[count - 1]
    precision = math.log2(max(n_cells * rounding_error / count, 1)) / 2
    return _Predictor(weights, min(round(precision), MAX_TAP_PRECISION), float(bits[count - 1]))
