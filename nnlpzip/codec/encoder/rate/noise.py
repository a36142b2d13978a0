"""The noise that a layer may leave, and what rounding to the array's type adds to it."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.encoder.promises.limits import Limit

ROUNDING_VARIANCE = 1 / 12  # What rounding to whole numbers adds to wide noise.
NEGLIGIBLE_SPACINGS = 100  # Rounding adds nothing to an rms of this many of the type's spacings.


def _rounded_variance(deviation: float) -> float:
    """Of narrow normal noise, once it is rounded to whole numbers."""
    return sum((2 * k - 1) * math.erfc((k - 0.5) / deviation / 2**0.5) for k in (1, 2, 3))


_NARROW_DEVIATIONS = np.linspace(0.12, 0.6, 25)
_ROUNDED_RMS = np.array([_rounded_variance(deviation) for deviation in _NARROW_DEVIATIONS]) ** 0.5


def before_rounding(rms: np.ndarray) -> np.ndarray:
    """The deviation of normal noise that has this rms once it is rounded to whole numbers."""
    wide = np.sqrt(rms * rms - ROUNDING_VARIANCE)
    narrow = np.interp(rms, _ROUNDED_RMS, _NARROW_DEVIATIONS)
    return np.where(rms > _ROUNDED_RMS[-1], wide, narrow)


def layer_rms(domain: Domain, limit: Limit, shares: np.ndarray | float) -> np.ndarray:
    """What a layer should leave in each region, for those shares of the allowed rms after rounding to the type."""
    wanted = limit.allowed * shares
    spacing = domain.spacing(limit.signal.rms)
    unaffected = wanted > NEGLIGIBLE_SPACINGS * spacing
    if unaffected.all():
        return wanted
    return np.where(unaffected, wanted, before_rounding(wanted / spacing) * spacing)


@dataclass(frozen=True)
class Noise:
    """Root-mean-square errors in working units."""

    rms: float
    stretches: np.ndarray | None = None  # (channel, stretch), aligned with the frame.
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    bands: np.ndarray | None = None  # (channel, band), in the units of the promise's bands.
    leader: Limit | None = None  # The limit whose regions get a gain map,
    by_region: np.ndarray | None = None  # and their noise.
    rule: Rule = Rule.TARGET  # What asks for so little.

    def coarser(self, factor: float) -> "Noise":
        """For a layer that another will refine, and that can therefore ignore the bands."""

        def scaled(rms: np.ndarray | None) -> np.ndarray | None:
            return None if rms is None else rms * factor

        return Noise(
            self.rms * factor,
            scaled(self.stretches),
            scaled(self.rows),
            scaled(self.columns),
            leader=self.leader,
            by_region=scaled(self.by_region),
        )
