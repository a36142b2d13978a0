"""A limit on the root-mean-square error of each of a set of regions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import float64

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.encoder.statistics import Summary, summarise
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, convert, count_true, load_up_to, magnitude, splat, total, where

MARGIN = 1 - 1e-6  # Covers the rounding in our measurement and in the user's.
EXACT_BELOW = 0.2  # Of the type's spacing. An rms error that small takes as many bits as none.
LEAST_ERROR = 2.0**-900  # In working units. A smaller one is too near the underflow of float64.

CORRECTION_YIELD = 0.95  # The least share of a cell's squared error that a correction removes.
EXCESS_MARGIN = 1.0001  # Covers the rounding of the sums.
LEAST_EXCESS = 1e-12  # Two ways to add up a region may disagree on whether it fails.

# The search for the size above which errors are corrected. Sizes count in the region's rms.
LEAST_PICKED_SIZE = 1e-3
ABOVE_PEAK = 1.001  # The search starts just above the largest error,
FASTEST_DESCENT = 0.6  # and stays near it, where few cells count and the sums are quick.
BRACKET_RATIO = 1.12  # Errors that differ by less are as good as each other.
SCREEN_MARGIN = 0.999  # Lets no cell slip through the quick test, which rounds differently.


@dataclass(frozen=True, eq=False)  # Compared by identity, so that it can be a key.
class Limit:
    partition: Partition
    signal: Summary
    allowed: np.ndarray  # Infinite for a region with nothing to code.
    rule: Rule

    @classmethod
    def of(
        cls, partition: Partition, signal: Summary, allowed: np.ndarray | float, rule: Rule = Rule.TARGET
    ) -> "Limit":
        return cls(partition, signal, np.where(signal.counts > 0, allowed, math.inf), rule)

    def offenders(self, errors: np.ndarray, measured: Summary) -> np.ndarray:
        """The fewest cells whose correcting brings every region within its limit. `measured` summarises `errors`."""
        failed = (measured.rms > self.allowed).nonzero()[0]
        if not failed.size:
            return failed
        cells = errors.reshape(-1)
        positions = None
        edges = np.array([0, errors.size])
        if self.allowed.size > 1 or measured.highs[0] == math.inf:
            positions, edges = self.partition.cells_in(failed)
            cells = cells[positions]
            measured = summarise(cells, edges)
        ratios = self.allowed[failed] / measured.rms
        excess = measured.counts * np.maximum(1 - ratios * ratios, LEAST_EXCESS) * (EXCESS_MARGIN / CORRECTION_YIELD)
        picked = np.empty(cells.size, np.int64)
        count = _pick(cells, edges, measured.rms, np.maximum(measured.highs, -measured.lows), excess, picked)
        return picked[:count] if positions is None else np.sort(positions[picked[:count]])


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
    rms: np.ndarray,
    peaks: np.ndarray,
    excess: np.ndarray,
    picked: np.ndarray,
) -> int:
    """Sizes count in the region's rms. All above `high` are taken, and those above `low` while more are needed."""
    count = 0
    for region in range(rms.size):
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
