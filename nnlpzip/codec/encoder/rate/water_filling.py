"""A first guess at the step, from a sample of coefficients."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from nnlpzip.kernels.jit import kernel

STEP_SAMPLE = 2048
SPARSE_LIVE = 0.08
NOISE_SHARES = np.array([0.22, 0.26, 0.33, 0.42, 0.55])
WIDE_SHARE, WIDE_LIVE = 2.0, 0.74  # Where most is coded anyway, wide noise loses least in being rounded.


class Aim(NamedTuple):
    """One of the three, on the grid's scale."""

    rms: float = 0.0
    bits: float = 0.0  # For each cell.
    bound: float = 0.0


def _rounding_bits(share: float) -> float:
    """The entropy of normal noise, of that deviation, rounded to multiples of 2."""
    tails = [math.erfc((2 * k + 1) / share / 2**0.5) for k in range(8)]
    chances = [(1 - tails[0], 1)] + [(near - far, 2) for near, far in itertools.pairwise(tails)]
    return -sum(chance * math.log2(chance / n_signs) for chance, n_signs in chances if chance > 0)


_ROUNDING_BITS = np.array([_rounding_bits(share) for share in NOISE_SHARES])


@kernel
def _fill(sizes: np.ndarray, energies: np.ndarray, noise: np.ndarray) -> None:
    """For rising magnitudes: each one's energy, and the mean noise if the water stands at it."""
    below, share = 0.0, 1 / sizes.size
    for index, size in enumerate(sizes):
        energies[index] = energy = np.float64(size) * size + 1e-12
        noise[index] = (below + energy * (sizes.size - index)) * share
        below += energy


class WaterFilling:
    """Reverse water-filling on a sample of coefficients."""

    def __init__(self, coefficients: np.ndarray) -> None:
        flat = coefficients.reshape(-1)
        sizes = np.abs(flat[:: flat.size // STEP_SAMPLE | 1])
        sizes.sort()
        self._energies, self._noise = np.empty(sizes.size), np.empty(sizes.size)
        _fill(sizes, self._energies, self._noise)

    @functools.cached_property
    def _bits(self) -> np.ndarray:
        logs, above = np.log2(self._energies), np.arange(self._energies.size, 0, -1)
        return np.asarray((logs[::-1].cumsum()[::-1] - logs * above) / (2 * above.size))

    def level_for_noise(self, rms: np.ndarray | float) -> np.ndarray:
        return np.maximum(np.interp(rms * rms, self._noise, self._energies), rms * rms)

    def level_for_bits(self, bits: float) -> float:
        spare = max(bits - self._bits[0], 0)
        return float(np.interp(-bits, -self._bits, self._energies)) * 4.0 ** -min(spare, 40)

    def bits(self, levels: np.ndarray) -> np.ndarray:
        return np.interp(levels, self._energies, self._bits) + 0.5 * np.log2(np.maximum(self._energies[0] / levels, 1))

    def step_for_live(self, share: float) -> float:
        """A sample says little about the few largest coefficients, so plans are judged at no coarser a step."""
        return 1.7 * math.sqrt(self._energies[int((1 - share) * (self._energies.size - 1))])

    def live(self, level: float) -> float:
        return 1 - int(self._energies.searchsorted(level)) / self._energies.size

    def choose(self, aim: Aim) -> tuple[float, float, float]:
        """The step, the live share and the noise share."""
        share = 0.0
        if aim.bound:
            share = float(
                NOISE_SHARES[np.argmin(self.bits(self.level_for_noise(NOISE_SHARES * aim.bound)) + _ROUNDING_BITS)]
            )
        level = self.level_for_bits(aim.bits) if aim.bits else float(self.level_for_noise(aim.rms or share * aim.bound))
        if share and self.live(level) > WIDE_LIVE:
            share, level = WIDE_SHARE, float(self.level_for_noise(WIDE_SHARE * aim.bound))
        elif share and self.live(level) < SPARSE_LIVE:  # The few errors that matter are then far from normal.
            share *= 0.85
        return 1.7 * math.sqrt(level), self.live(level), share
