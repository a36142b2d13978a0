"""With no target named, no octave band of a stream falls below 10 dB against its own power."""

from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.encoder.promises.octaves import octaves_of
from nnlpzip.codec.encoder.statistics import Summary, even_edges, summarise

MIN_LENGTH = 256  # A shorter stream has too few cycles to tell its bands apart, and is kept exact.
REQUIRED_DB = 10.5  # Other ways to measure a band's power differ a little from ours.
EMPTY_BAND_POWER = 2.0**-36  # Of the channel's power. The codec's own window leaks more than this into a band.
ROUNDING_POWER = 4 / 12  # In the type's spacings, squared. Rounding leaves 1/12, or 3/12 with dither.
COSTLY_SHARE = 0.1  # The bands have set a frame's size if they take this much of it.
DB_PER_BIT = 6.02


@dataclass(frozen=True)
class OctaveBands:
    """The signal's bands, with each channel counted in its own `units`."""

    units: np.ndarray
    spacings: np.ndarray  # Of the type, at each channel's magnitude.
    energies: np.ndarray  # (channel, band). Infinite for a band that holds nothing.
    n_cells: np.ndarray  # In each band of one channel.
    has_holes: bool

    @classmethod
    def of(cls, working: np.ndarray, filled: np.ndarray, channels: Summary, domain: Domain) -> "OctaveBands":
        """`filled` is `working` with its holes bridged."""
        length = working.shape[1]
        units = np.where(channels.deviations > 0, channels.deviations, 1.0)
        energies, shares = octaves_of(filled, channels.means, units, has_holes=False)
        spacings = domain.spacing(channels.rms) / units
        empty_powers = np.maximum(ROUNDING_POWER * spacings**2, EMPTY_BAND_POWER)
        empty_energies = empty_powers * channels.counts  # Holes hold no noise.
        energies[energies <= empty_energies[:, None] * shares] = np.inf
        return cls(units, spacings, energies, shares * length, has_holes=filled is not working)

    def shortfalls(self, errors: np.ndarray) -> np.ndarray:
        """(channel, band): the energy of the errors, over that allowed. If all bands hold, it may be overstated."""
        allowed = self.energies * 10 ** (-REQUIRED_DB / 10)
        channels = summarise(errors, even_edges(errors.size, len(errors)))
        at_worst = (channels.counts * (channels.rms / self.units) ** 2)[:, None] / allowed
        if all_bands_hold(at_worst):  # Each could bear all the error, so there is no need to find where it lies.
            return at_worst
        return octaves_of(errors, np.zeros(len(errors)), self.units, self.has_holes).energies / allowed

    def set_the_size(self, snr_db: float, n_bytes: int) -> bool:
        """Whether they take a fair share of those bytes, beyond what that SNR would. Bits go as decibels."""
        powers = (self.energies / self.n_cells)[self.energies < np.inf]
        n_cells = np.broadcast_to(self.n_cells, self.energies.shape)[self.energies < np.inf]
        band_db = snr_db + 10 * np.log10(powers)
        added_bits = n_cells @ (REQUIRED_DB - band_db.clip(0, REQUIRED_DB)) / DB_PER_BIT
        return bool(added_bits > COSTLY_SHARE * 8 * n_bytes)


def all_bands_hold(shortfalls: np.ndarray) -> bool:
    return not shortfalls.size or bool(shortfalls.max() <= 1)
