"""Scales a residual so that the noise which it may carry is about 1 everywhere."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers.header import OFFSET_FRACTION
from nnlpzip.codec.bitstream.layers.scaling import Lines, Scaling, codes_for, gains_of, offset_code
from nnlpzip.codec.bitstream.transforms.holes import bridge_holes, fill_holes
from nnlpzip.codec.encoder.promises.limits import Regions
from nnlpzip.codec.encoder.statistics import Summary, even_edges, moments_of, summarise
from nnlpzip.codec.encoder.task import Noise, Task

MIN_OFFSET_CELLS = 64  # A shorter channel cannot pay for an offset of its own.


class Weighted(NamedTuple):
    scaling: Scaling
    grid: np.ndarray  # float32, with NaN in the holes
    rms: float  # Of the noise, on the grid's scale.
    peak: float  # The largest magnitude, over the noise around it.


def weigh(task: Task, residual: np.ndarray, noise: Noise, whole: bool = False) -> Weighted:
    """If `whole`, whole numbers stay whole."""
    exponent = 0 if whole else math.frexp(noise.rms)[1] - 1
    unit, real, grain = math.ldexp(1, exponent), residual.dtype, OFFSET_FRACTION if whole else 1
    if noise.stretches is not None:
        return _weigh_stretches(residual, noise.stretches, exponent)
    row_codes, column_codes = (_gain_codes(rms, noise.rms) for rms in (noise.rows, noise.columns))
    if task.planar and len(residual) > 1 and residual.shape[1] >= MIN_OFFSET_CELLS and row_codes is None:
        channels = summarise(residual, even_edges(residual.size, len(residual)))
        if (np.abs(channels.means - channels.means.mean()) > 0.05 * channels.deviations + noise.rms).any():
            row_codes = np.zeros(len(residual), np.int64)
    if row_codes is None and column_codes is None:
        moments = task.samples.moments if residual is task.samples.working else moments_of(residual)
        scaling = Scaling(real, exponent, int(offset_code(moments.mean, unit)) // grain * grain)
        peak = max(moments.high - moments.mean, moments.mean - moments.low)
        return Weighted(scaling, scaling.apply(residual), noise.rms / unit, peak / noise.rms)

    crossed, rows, columns = row_codes is not None and column_codes is not None, None, None
    if row_codes is not None:
        row_codes = np.repeat(row_codes, len(residual) // len(row_codes))
        signal = summarise(residual, even_edges(residual.size, len(residual)))
        rows = Lines(_offsets(signal, unit * gains_of(row_codes), crossed) // grain * grain, row_codes)
    if column_codes is not None:
        signal = Regions(even_edges(residual.size, column_codes.size), column_codes.size).summarise(residual)
        columns = Lines(_offsets(signal, unit * gains_of(column_codes), crossed), column_codes)
        if rows is not None and columns.offsets.any():
            rows.offsets[:] = 0
    scaling = Scaling(real, exponent, 0, rows, columns)
    grid = scaling.apply(residual)
    moments = moments_of(grid)
    peak = moments.peak if moments.count == task.samples.moments.count else 1e60
    return Weighted(scaling, grid, noise.rms / unit, peak * unit / noise.rms)


def _gain_codes(allowed: np.ndarray | None, rms: float) -> np.ndarray | None:
    return None if allowed is None or allowed.min() >= rms else codes_for(allowed / rms)


def _offsets(signal: Summary, units: np.ndarray, crossed: bool) -> np.ndarray:
    """Where lines cross, a mean that is mere chance would swamp the quiet cells of its line."""
    return offset_code(np.where(crossed & (np.abs(signal.means) < 2 * signal.deviations), 0, signal.means), units)


def _weigh_stretches(residual: np.ndarray, stretches: np.ndarray, exponent: int) -> Weighted:
    """Each channel counts in the noise of its loudest stretch. Its offset suits the quietest."""
    n_channels, length = residual.shape
    starts = np.arange(n_channels)[:, None] * length + np.arange(stretches.shape[1]) * STRETCH_SAMPLES
    counts, means, _, lows, highs = (
        item.reshape(stretches.shape) for item in summarise(residual, np.append(starts, residual.size))
    )
    codes = codes_for(stretches.max(1) / math.ldexp(1, exponent))
    weights = counts * (stretches.min(1, keepdims=True) / stretches) ** 2 + 1e-300
    centres = (weights / weights.sum(1, keepdims=True) * means).sum(1, keepdims=True)
    offsets = offset_code(centres[:, 0], math.ldexp(1, exponent) * gains_of(codes))
    rows = Lines(offsets, codes) if n_channels > 1 else None
    scaling = Scaling(residual.dtype, exponent, 0 if rows else int(offsets[0]), rows)
    peak = (np.maximum(highs - centres, centres - lows) / stretches).max()
    return Weighted(scaling, scaling.apply(residual), 1.0, float(peak))


def without_holes(task: Task, grid: np.ndarray, smooth: bool) -> np.ndarray:
    """In place."""
    if task.valid is None:
        return grid
    if not smooth:
        grid[~task.valid] = 0
    elif task.planar:
        bridge_holes(grid, task.valid)
    else:
        fill_holes(grid, task.valid)
    return grid
