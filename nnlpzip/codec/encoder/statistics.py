"""Counts, means, deviations and ranges of runs of cells. Cells that are not finite are left out."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float64

from nnlpzip.codec.encoder.frame import Moments
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    Vector,
    convert,
    count_true,
    largest,
    load,
    load_first,
    maximum,
    minimum,
    splat,
    total,
    where,
)

# The squares of a run's spread stay within float64's range if it lies between these. Otherwise it is rescaled.
LEAST_SAFE_SPREAD = 1e-100
MOST_SAFE_SPREAD = 1e100
RESCALING = 2.0**600


class Summary(NamedTuple):
    """One item for each run."""

    counts: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    @property
    def rms(self) -> np.ndarray:
        return np.hypot(self.means, self.deviations)


N_SUMMARY_FIELDS = len(Summary._fields)


def summarise(values: np.ndarray, edges: np.ndarray) -> Summary:
    """Run i is the flat cells from `edges[i]` up to `edges[i + 1]`."""
    results = np.empty((N_SUMMARY_FIELDS, edges.size - 1))
    _summarise(values.reshape(-1), edges, results)
    return Summary(*results)


def merged(first: Summary, second: Summary) -> Summary:
    """Of each run of the first together with the same run of the second. See also `Moments.__add__`."""
    counts = first.counts + second.counts
    mine = first.counts / np.maximum(counts, 1)
    theirs = second.counts / np.maximum(counts, 1)
    half_step = second.means / 2 - first.means / 2  # The whole could overflow.
    within = np.hypot(first.deviations * np.sqrt(mine), second.deviations * np.sqrt(theirs))
    deviations = np.hypot(within, half_step * (2 * np.sqrt(mine * theirs)))
    lows = np.minimum(first.lows, second.lows)
    highs = np.maximum(first.highs, second.highs)
    means = np.where(lows == highs, lows, first.means * mine + second.means * theirs)
    return Summary(counts, means, np.where(lows < highs, deviations, 0), lows, highs)


def even_edges(size: int, n_runs: int) -> np.ndarray:
    return np.arange(0, size + 1, size // n_runs)


def moments_of(values: np.ndarray) -> Moments:
    results = np.empty((N_SUMMARY_FIELDS, 1))
    _summarise(values.reshape(-1), np.array([0, values.size]), results)
    count, *rest = results[:, 0].tolist()
    return Moments(int(count), *rest)


@inlined
def _cells(values: np.ndarray, at: int, end: int, filler: float) -> Vector:
    if end - at >= LANES:
        return load(values, at)
    return where(load(LANE_NUMBERS, 0) < end - at, load_first(values, at, end - at), filler)


@inlined
def _sums(
    values: np.ndarray, start: int, end: int, floor: float, ceiling: float, scale: float, careful: bool
) -> tuple[float, ...]:
    """From the first cell, so that an offset cancels no digits. Unless `careful`, bounds and scale are ignored."""
    first = values[start]
    count = 0 if careful else end - start
    sums = squares = splat(0, float64)
    lows = highs = splat(first, values.dtype)
    for at in range(start, end, LANES):
        cells = _cells(values, at, end, first)
        shifted = convert(cells, float64)
        if careful:
            inside = (shifted > floor) & (shifted < ceiling) & (load(LANE_NUMBERS, 0) < end - at)
            cells = where(inside, cells, first)
            count += count_true(inside)
            shifted = where(inside, shifted * scale - first * scale, 0)
        else:
            shifted -= first
        sums = sums + shifted
        squares = squares + shifted * shifted
        lows = minimum(cells, lows)
        highs = maximum(cells, highs)
    low = -float64(largest(0 - lows)) + 0.0  # Adding zero turns -0 into 0.
    return float64(count), total(sums), total(squares), low, float64(largest(highs))


@helper
def moments_within(values: np.ndarray, start: int, end: int, floor: float, ceiling: float) -> tuple[float, ...]:
    """The count, mean, deviation, least and greatest of the cells that lie strictly between the two bounds."""
    given = start
    while start < end and not floor < values[start] < ceiling:
        start += 1
    if start == end:
        return 0.0, 0.0, 0.0, math.inf, -math.inf
    count = squares = low = high = 0.0
    summed = math.nan  # Not finite until a pass has succeeded.
    scale = 1.0
    if start == given and floor == -math.inf and ceiling == math.inf:  # Most runs hold no cell to leave out.
        count, summed, squares, low, high = _sums(values, start, end, floor, ceiling, scale, False)
    for attempt in range(2):  # A loop, so that the careful pass is inlined only once.
        if attempt and low < high and not LEAST_SAFE_SPREAD < high - low < MOST_SAFE_SPREAD:
            scale = RESCALING if high - low < 1 else 1 / RESCALING
        if scale != 1 or not abs(summed) < math.inf:
            count, summed, squares, low, high = _sums(values, start, end, floor, ceiling, scale, True)
    shifted_mean = summed / count
    deviation = math.sqrt(max(squares / count - shifted_mean * shifted_mean, 0.0)) / scale
    mean = (shifted_mean + values[start] * scale) / scale if low < high else low
    return count, mean, deviation, low, high


@helper
def range_within(values: np.ndarray, start: int, end: int, floor: float, ceiling: float) -> tuple[float, float]:
    """The last two of `moments_within`, for bounds that the type holds."""
    lows = splat(math.inf, values.dtype)
    highs = splat(-math.inf, values.dtype)
    for at in range(start, end, LANES):
        cells = _cells(values, at, end, math.nan)
        inside = (cells > floor) & (cells < ceiling)
        lows = where(inside, minimum(cells, lows), lows)
        highs = where(inside, maximum(cells, highs), highs)
    return -float64(largest(0 - lows)), float64(largest(highs))


@helper
def occurrences_within(values: np.ndarray, start: int, end: int, low: float, high: float) -> tuple[int, ...]:
    """Of the cells in that range: how many are zero, negative, equal to `low`, and equal to `high`."""
    n_zeros = n_negative = n_lowest = n_highest = 0
    for at in range(start, end, LANES):
        cells = _cells(values, at, end, math.nan)
        inside = (cells >= low) & (cells <= high)
        n_zeros += count_true(inside & (cells == 0))
        n_negative += count_true(inside & (cells < 0))
        n_lowest += count_true(inside & (cells == low))
        n_highest += count_true(inside & (cells == high))
    return n_zeros, n_negative, n_lowest, n_highest


@kernel
def _summarise(values: np.ndarray, edges: np.ndarray, results: np.ndarray) -> None:
    for run in range(edges.size - 1):
        for index, result in enumerate(moments_within(values, edges[run], edges[run + 1], -math.inf, math.inf)):
            results[index, run] = result
