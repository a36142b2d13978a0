"""Scales a residual so that the noise which it may carry is about 1 everywhere."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.constants import (
    LINE_GAIN_CODES_PER_OCTAVE,
    MAX_GAIN_FRACTION_BITS,
    MAX_GAIN_OCTAVES,
    MAX_LINE_GAIN_CODE,
    MAX_OFFSET,
    OFFSET_FRACTION,
    REGION_OFFSET_FRACTION,
)
from nnlpzip.codec.bitstream.layers.gain_map import GainMap, RegionScales
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling, LineScales, gains_of
from nnlpzip.codec.encoder.layers.holes import bridge_holes, fill_holes
from nnlpzip.codec.encoder.promises.region_sums import summarise_regions
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.statistics import Summary, even_edges, moments_of, summarise
from nnlpzip.codec.encoder.task import Task

MIN_OFFSET_CELLS = 64  # A shorter channel cannot pay for an offset of its own.
LEAST_OFFSET_SPREAD = 0.05  # Of a channel's deviation. Means that differ by less share one offset.
CHANCE_DEVIATIONS = 2  # A line's mean within this many deviations of zero may be mere chance.
OVERFLOWED_PEAK = 1e60  # Stands for the peak of a grid that float32 cannot hold.
LEAST_WEIGHT = 1e-300  # Keeps a channel with no cells from dividing by zero.


class Weighted(NamedTuple):
    """A residual on the scale of its noise."""

    scaling: LayerScaling
    grid: np.ndarray  # float32, with NaN in the holes
    rms: float  # Of the noise, on the grid's scale.
    peak: float  # The largest magnitude, over the noise around it.


def weigh(task: Task, residual: np.ndarray, noise: Noise, whole: bool = False) -> Weighted:
    """If `whole`, whole numbers stay whole."""
    exponent = 0 if whole else math.frexp(noise.rms)[1] - 1
    if noise.stretches is not None:
        return _weigh_stretches(residual, noise.stretches, exponent)
    if noise.leader is not None:
        return _weigh_regions(task, residual, noise, exponent + 1)
    unit = math.ldexp(1, exponent)
    grain = OFFSET_FRACTION if whole else 1  # Offset codes are multiples of this.
    row_codes = _gain_codes(noise.rows, noise.rms)
    column_codes = _gain_codes(noise.columns, noise.rms)
    if row_codes is None and task.planar and _channels_need_offsets(residual, noise.rms):
        row_codes = np.zeros(len(residual), np.int64)
    if row_codes is None and column_codes is None:
        moments = task.samples.moments if residual is task.samples.working else moments_of(residual)
        scaling = LayerScaling(residual.dtype, exponent, int(offset_code(moments.mean, unit)) // grain * grain)
        peak = max(moments.high - moments.mean, moments.mean - moments.low)
        return Weighted(scaling, scaling.apply(residual), noise.rms / unit, peak / noise.rms)

    rows, columns = _line_scalings(residual, row_codes, column_codes, unit, grain)
    scaling = LayerScaling(residual.dtype, exponent, 0, rows, columns)
    return _weighted_by(task, scaling, residual, noise.rms / unit)


def _weighted_by(task: Task, scaling: LayerScaling, residual: np.ndarray, rms: float) -> Weighted:
    grid = scaling.apply(residual)
    moments = moments_of(grid)
    peak = moments.peak if moments.count == task.samples.moments.count else OVERFLOWED_PEAK
    return Weighted(scaling, grid, rms, peak / rms)


def _weigh_regions(task: Task, residual: np.ndarray, noise: Noise, exponent: int) -> Weighted:
    assert noise.leader is not None and noise.by_region is not None
    partition = noise.leader.partition
    is_first = residual is task.samples.working
    signal = noise.leader.signal if is_first else summarise_regions(residual, partition)
    unit = math.ldexp(1, exponent)
    units = noise.by_region * (unit / noise.rms)
    quietest = int(units.argmin())  # Its offset would cost most.
    offset = int(offset_code(signal.means[quietest], unit))
    centres = np.where(signal.counts > 0, signal.means - offset * unit / OFFSET_FRACTION, 0)
    gain_map = GainMap(partition, region_scales(units, centres, unit, MAX_GAIN_FRACTION_BITS))
    scaling = LayerScaling(residual.dtype, exponent, offset, gain_map=gain_map)
    return _weighted_by(task, scaling, residual, noise.rms / unit)


def region_scales(units: np.ndarray, centres: np.ndarray, unit: float, fraction_bits: int) -> RegionScales:
    """The scales that come nearest to those units, none of which is above `unit`."""
    mantissas, exponents = np.frexp(units / unit)
    codes = np.rint((-exponents + 2 * (1 - mantissas)) * (1 << fraction_bits))
    codes = codes.clip(0, MAX_GAIN_OCTAVES << fraction_bits).astype(np.int64)
    scales = RegionScales(fraction_bits, codes, np.zeros_like(codes))
    offsets = np.rint(centres / scales.units(unit) * REGION_OFFSET_FRACTION).clip(-MAX_OFFSET, MAX_OFFSET)
    return scales._replace(offsets=offsets.astype(np.int64))


def _channels_need_offsets(residual: np.ndarray, rms: float) -> bool:
    if len(residual) < 2 or residual.shape[1] < MIN_OFFSET_CELLS:
        return False
    channels = summarise(residual, even_edges(residual.size, len(residual)))
    spreads = np.abs(channels.means - channels.means.mean())
    return bool((spreads > LEAST_OFFSET_SPREAD * channels.deviations + rms).any())


def _line_scalings(
    residual: np.ndarray, row_codes: np.ndarray | None, column_codes: np.ndarray | None, unit: float, grain: int
) -> tuple[LineScales | None, LineScales | None]:
    """The offsets and gains of the rows, and of the columns."""
    crossed = row_codes is not None and column_codes is not None
    rows = columns = None
    if row_codes is not None:
        row_codes = np.repeat(row_codes, len(residual) // len(row_codes))
        signal = summarise(residual, even_edges(residual.size, len(residual)))
        rows = LineScales(_offsets(signal, unit * gains_of(row_codes), crossed) // grain * grain, row_codes)
    if column_codes is not None:
        signal = summarise_regions(residual, Partition.columns(residual.size, column_codes.size))
        columns = LineScales(_offsets(signal, unit * gains_of(column_codes), crossed), column_codes)
        if rows is not None and columns.offsets.any():
            rows.offsets[:] = 0
    return rows, columns


def _gain_codes(allowed: np.ndarray | None, rms: float) -> np.ndarray | None:
    """None if no line needs less noise than `rms`."""
    if allowed is None or allowed.min() >= rms:
        return None
    return codes_for(allowed / rms)


def _offsets(signal: Summary, units: np.ndarray, crossed: bool) -> np.ndarray:
    """Where lines cross, a mean that is mere chance would swamp the quiet cells of its line."""
    means = signal.means
    if crossed:
        means = np.where(np.abs(means) < CHANCE_DEVIATIONS * signal.deviations, 0, means)
    return offset_code(means, units)


def _weigh_stretches(residual: np.ndarray, stretches: np.ndarray, exponent: int) -> Weighted:
    """Each channel counts in the noise of its loudest stretch. Its offset suits the quietest."""
    n_channels, length = residual.shape
    starts = np.arange(n_channels)[:, None] * length + np.arange(stretches.shape[1]) * STRETCH_SAMPLES
    summary = summarise(residual, np.append(starts, residual.size))
    counts, means, _, lows, highs = (item.reshape(stretches.shape) for item in summary)
    unit = math.ldexp(1, exponent)
    codes = codes_for(stretches.max(1) / unit)
    weights = counts * (stretches.min(1, keepdims=True) / stretches) ** 2 + LEAST_WEIGHT
    centres = (weights / weights.sum(1, keepdims=True) * means).sum(1, keepdims=True)
    offsets = offset_code(centres[:, 0], unit * gains_of(codes))
    if n_channels > 1:
        scaling = LayerScaling(residual.dtype, exponent, 0, LineScales(offsets, codes))
    else:
        scaling = LayerScaling(residual.dtype, exponent, int(offsets[0]))
    peak = (np.maximum(highs - centres, centres - lows) / stretches).max()
    return Weighted(scaling, scaling.apply(residual), 1.0, float(peak))


def without_holes(task: Task, grid: np.ndarray, smooth: bool) -> np.ndarray:
    """Fill the holes in place: smoothly, or with zeros."""
    if task.valid is None:
        return grid
    if not smooth:
        grid[~task.valid] = 0
    elif task.has_channel_rows:
        bridge_holes(grid, task.valid)
    else:
        fill_holes(grid, task.valid)
    return grid


_LEAST_GAIN = 1e-300  # Encoder only: keeps a logarithm finite, far below the least gain that has a code.


def codes_for(gains: np.ndarray) -> np.ndarray:
    """The codes of the largest gains that are at most these, and at most 1."""
    octaves = np.log2(np.maximum(gains, _LEAST_GAIN))
    return np.ceil(octaves * -LINE_GAIN_CODES_PER_OCTAVE).clip(0, MAX_LINE_GAIN_CODE).astype(np.int64)


def offset_code(mean: np.ndarray | float, unit: np.ndarray | float) -> np.ndarray:
    """The offset that is nearest to `mean`."""
    return np.rint(np.clip(mean / unit * OFFSET_FRACTION, -MAX_OFFSET, MAX_OFFSET)).astype(np.int64)
