"""A first guess at the step, from a sample of coefficients."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from nnlpzip.kernels.jit import kernel

STEP_SAMPLE = 2048  # About this many coefficients are looked at.
STEP_PER_RMS = 1.7  # The step, over the root of the water level. Fitted to the training data.
LEAST_ENERGY = 1e-12  # Keeps the logarithm of a zero coefficient finite.
MOST_SPARE_BITS = 40  # For each cell. More would take the level beyond any step.

# Under a bound: the rms of a transform layer, over the bound.
NOISE_SHARES = np.array([0.22, 0.26, 0.33, 0.42, 0.55])
WIDE_LIVE = 0.74  # With more of the coefficients coded anyway,
WIDE_SHARE = 2.0  # wide noise loses least in being rounded.
SPARSE_LIVE = 0.08  # With fewer coded, the errors that matter are far from normal,
SPARSE_FACTOR = 0.85  # so the share is made smaller.


class LayerTarget(NamedTuple):
    """One of the three, on the grid's scale."""

    rms: float = 0.0
    bits: float = 0.0  # For each cell.
    bound: float = 0.0


class OperatingPoint(NamedTuple):
    step: float  # A rough one.
    live: float  # The share of the coefficients that will not be zero.
    noise_share: float  # As in `Task`.


def _rounding_bits(share: float) -> float:
    """The entropy of normal noise, of that deviation, rounded to multiples of 2."""
    tails = [math.erfc((2 * k + 1) / share / 2**0.5) for k in range(8)]
    chances = [(1 - tails[0], 1)] + [(near - far, 2) for near, far in itertools.pairwise(tails)]
    return -sum(chance * math.log2(chance / n_signs) for chance, n_signs in chances if chance > 0)


_ROUNDING_BITS = np.array([_rounding_bits(share) for share in NOISE_SHARES])


@kernel
def _fill(sizes: np.ndarray, energies: np.ndarray, noise: np.ndarray) -> None:
    """For rising magnitudes: each one's energy, and the mean noise if the water stands at it."""
    below = 0.0
    share = 1 / sizes.size
    for index, size in enumerate(sizes):
        energy = np.float64(size) * size + LEAST_ENERGY
        energies[index] = energy
        noise[index] = (below + energy * (sizes.size - index)) * share
        below += energy


class WaterFilling:
    """Reverse water-filling on a sample of coefficients."""

    def __init__(self, coefficients: np.ndarray) -> None:
        flat = coefficients.reshape(-1)
        sizes = np.abs(flat[:: flat.size // STEP_SAMPLE | 1])
        sizes.sort()
        self._energies = np.empty(sizes.size)
        self._noise = np.empty(sizes.size)
        _fill(sizes, self._energies, self._noise)

    @functools.cached_property
    def _bits(self) -> np.ndarray:
        """For each cell, if the water stands at each energy."""
        logs = np.log2(self._energies)
        above = np.arange(self._energies.size, 0, -1)
        return np.asarray((logs[::-1].cumsum()[::-1] - logs * above) / (2 * above.size))

    def level_for_noise(self, rms: np.ndarray | float) -> np.ndarray:
        return np.maximum(np.interp(rms * rms, self._noise, self._energies), rms * rms)

    def level_for_bits(self, bits: float) -> float:
        spare = max(bits - self._bits[0], 0)
        return float(np.interp(-bits, -self._bits, self._energies)) * 4.0 ** -min(spare, MOST_SPARE_BITS)

    def bits(self, levels: np.ndarray) -> np.ndarray:
        return np.interp(levels, self._energies, self._bits) + 0.5 * np.log2(np.maximum(self._energies[0] / levels, 1))

    def step_for_live(self, share: float) -> float:
        return STEP_PER_RMS * math.sqrt(self._energies[int((1 - share) * (self._energies.size - 1))])

    def live(self, level: float) -> float:
        return 1 - int(self._energies.searchsorted(level)) / self._energies.size

    def choose(self, target: LayerTarget) -> OperatingPoint:
        share = 0.0
        if target.bound:
            level, share = self._level_and_share(target.bound)
        elif target.bits:
            level = self.level_for_bits(target.bits)
        else:
            level = float(self.level_for_noise(target.rms))
        return OperatingPoint(STEP_PER_RMS * math.sqrt(level), self.live(level), share)

    def _level_and_share(self, bound: float) -> tuple[float, float]:
        """For a transform layer and the rounding of what it leaves, at the fewest bits for both."""
        total_bits = self.bits(self.level_for_noise(NOISE_SHARES * bound)) + _ROUNDING_BITS
        share = float(NOISE_SHARES[np.argmin(total_bits)])
        level = float(self.level_for_noise(share * bound))
        live = self.live(level)
        if live > WIDE_LIVE:
            return float(self.level_for_noise(WIDE_SHARE * bound)), WIDE_SHARE
        if live < SPARSE_LIVE:
            return level, share * SPARSE_FACTOR
        return level, share
