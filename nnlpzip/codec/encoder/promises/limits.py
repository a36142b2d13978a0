"""A limit on the root-mean-square error of each of a set of regions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import float64

from nnlpzip.codec.encoder.statistics import Summary, summarise
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, convert, count_true, load_up_to, magnitude, splat, total, where

CORRECTION_YIELD = 0.95  # The least share of a cell's squared error that a correction removes.
EXCESS_MARGIN = 1.0001  # Covers the rounding of the sums.

# The search for the size above which errors are corrected. Sizes count in the region's rms.
LEAST_PICKED_SIZE = 1e-3
ABOVE_PEAK = 1.001  # The search starts just above the largest error,
FASTEST_DESCENT = 0.6  # and stays near it, where few cells count and the sums are quick.
BRACKET_RATIO = 1.12  # Errors that differ by less are as good as each other.
SCREEN_MARGIN = 0.999  # Lets no cell slip through the quick test, which rounds differently.


@dataclass(frozen=True)
class Regions:
    """Runs of the flat array, or of the array taken column by column if it has a `width`."""

    edges: np.ndarray
    width: int = 0

    def arranged(self, array: np.ndarray) -> np.ndarray:
        if self.width:
            return array.reshape(-1, self.width).T.ravel()
        return array.reshape(-1)

    def summarise(self, array: np.ndarray) -> Summary:
        return summarise(self.arranged(array), self.edges)

    def cells_of(self, chosen: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        cells = np.repeat(chosen, np.diff(self.edges))
        if self.width:
            return cells.reshape(self.width, -1).T.reshape(shape)
        return cells.reshape(shape)


@dataclass(frozen=True, eq=False)  # Compared by identity, so that it can be a key.
class Limit:
    regions: Regions
    signal: Summary
    allowed: np.ndarray  # Infinite for a region with nothing to code.

    @classmethod
    def of(cls, regions: Regions, signal: Summary, allowed: np.ndarray | float) -> "Limit":
        return cls(regions, signal, np.where(signal.counts > 0, allowed, math.inf))

    def offenders(self, errors: np.ndarray, measured: Summary) -> np.ndarray:
        """The fewest cells whose correcting brings every region within its limit. `measured` summarises `errors`."""
        rms = measured.rms
        failed = (rms > self.allowed).nonzero()[0]
        if not failed.size:
            return failed
        ratios = self.allowed / rms
        excess = measured.counts * (1 - ratios * ratios) * (EXCESS_MARGIN / CORRECTION_YIELD)
        picked = np.empty(errors.size, np.int64)
        peaks = np.maximum(measured.highs, -measured.lows)
        count = _pick(self.regions.arranged(errors), self.regions.edges, failed, rms, peaks, excess, picked)
        if not self.regions.width:
            return picked[:count]
        columns, rows = np.divmod(picked[:count], errors.size // self.regions.width)
        return rows * self.regions.width + columns


@helper
def _energy_from(errors: np.ndarray, start: int, end: int, per_rms: float, threshold: float) -> float:
    """Of the errors whose size is at least `threshold`."""
    summed = splat(0, float64)
    for at in range(start, end, LANES):
        cells = magnitude(load_up_to(errors, at, end - at))
        large = cells >= threshold / per_rms
        if count_true(large):
            size = convert(cells, float64) * per_rms
            summed += where(large, size * size, 0)
    return float(total(summed))


@kernel
def _pick(
    errors: np.ndarray,
    edges: np.ndarray,
    failed: np.ndarray,
    rms: np.ndarray,
    peaks: np.ndarray,
    excess: np.ndarray,
    picked: np.ndarray,
) -> int:
    """Sizes count in the region's rms. All above `high` are taken, and those above `low` while more are needed."""
    count = 0
    for region in failed:
        start, end = edges[region], edges[region + 1]
        per_rms = 1 / rms[region]
        low = LEAST_PICKED_SIZE
        high = peaks[region] * per_rms * ABOVE_PEAK
        needed = excess[region]
        while high > BRACKET_RATIO * low:
            middle = max(math.sqrt(low * high), high * FASTEST_DESCENT)
            energy = _energy_from(errors, start, end, per_rms, middle)
            if energy >= excess[region]:
                low = middle
            else:
                high = middle
                needed = excess[region] - energy
        for first in range(start, end, LANES):
            if not count_true(magnitude(load_up_to(errors, first, end - first)) >= SCREEN_MARGIN * low / per_rms):
                continue
            for at in range(first, min(first + LANES, end)):
                size = abs(errors[np.uint64(at)]) * per_rms
                if size >= low and (size >= high or needed > 0):
                    needed -= size * size * (size < high)
                    picked[count] = at
                    count += 1
    return count
