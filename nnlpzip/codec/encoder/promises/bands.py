"""With no target named, no octave band of a stream falls below 10 dB against its own power."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.layers.lapped import N_BANDS, band_edges
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.encoder.statistics import Summary

MIN_LENGTH = 256  # A shorter stream has too few cycles to tell its bands apart, and is kept exact.
REQUIRED_DB = 10.5  # Other ways to measure a band's power differ a little from ours.
AIM_DB, NARROW_AIM_DB = 11.3, 15.0
WIDE_BAND_CELLS = 4096  # In a band with fewer, the error that turns out is a matter of luck.
NOTHING = 2.0**-36  # Of the channel's power: a band with less holds only the rounding of its analysis.


@functools.lru_cache(maxsize=8)
def _taper(length: int) -> np.ndarray:
    return np.sin(np.pi / 2 * np.sin(np.linspace(0, np.pi / 2, length)) ** 2).astype(float32) ** 2


def _spectra(rows: np.ndarray, means: np.ndarray, units: np.ndarray, has_holes: bool) -> np.ndarray:
    """The ends are tapered, or the jump there would lend a weak band the power of a strong one."""
    length = rows.shape[1]
    size = min(1 << length.bit_length() - 3, 1 << N_BANDS)
    signal = np.empty((len(rows), -(-length // size) * size), float32)
    centred = rows - means.astype(rows.dtype)[:, None] if means.any() else rows
    np.multiply(centred, (1 / units).astype(rows.dtype)[:, None], out=signal[:, :length], casting="same_kind")
    signal[:, length:] = 0
    if has_holes:
        signal[np.isnan(signal)] = 0
    signal[:, : size // 2] *= _taper(size // 2)
    signal[:, length - size // 2 : length] *= _taper(size // 2)[::-1]
    return mdct.even_spectra(signal, size)


def _energies(spectra: np.ndarray) -> np.ndarray:
    by_bin = np.einsum("cbf,cbf->cf", spectra, spectra).astype(np.float64)
    edges = band_edges(spectra.shape[-1])
    return np.stack([by_bin[:, low:high].sum(1) for high, low in itertools.pairwise(edges)], axis=1)


@dataclass
class Bands:
    """Energies are (channel, band), with each channel counted in its own `units`."""

    units: np.ndarray
    spectra: np.ndarray
    energies: np.ndarray  # Infinite for a band that holds nothing.
    n_cells: np.ndarray
    aims: np.ndarray  # The error energy to aim for.
    has_holes: bool

    @classmethod
    def of(cls, working: np.ndarray, filled: np.ndarray, channels: Summary) -> "Bands":
        """`filled` is `working` with its holes bridged."""
        units = np.where(channels.deviations > 0, channels.deviations, 1.0)
        spectra = _spectra(filled, channels.means, units, has_holes=False)
        energies, size = _energies(spectra), spectra.shape[-1]
        n_cells = -np.diff(band_edges(size)) * (working.shape[1] / size)
        energies[energies <= NOTHING * n_cells] = np.inf
        aim_db = AIM_DB + (NARROW_AIM_DB - AIM_DB) / np.sqrt(1 + n_cells * (16 / WIDE_BAND_CELLS))
        return cls(units, spectra, energies, n_cells, energies * 10 ** (-aim_db / 10), filled is not working)

    def hold(self, errors: np.ndarray) -> bool:
        """If not, aim lower in the bands that failed, and beside them in case the noise leaked from there."""
        measured = _energies(_spectra(errors, np.zeros(len(errors)), self.units, self.has_holes))
        shortfall = measured / self.energies * 10 ** (REQUIRED_DB / 10)
        if shortfall.max() <= 1:
            return True
        self.aims = np.where(shortfall > 1, self.aims / (1.25 * shortfall), self.aims)
        densities = np.where(shortfall > 1.5, self.aims / self.n_cells, np.inf)
        for distance in range(1, N_BANDS):
            for near, far in ((np.s_[distance:], np.s_[:-distance]), (np.s_[:-distance], np.s_[distance:])):
                leaking = densities[:, near] * self.n_cells[far] * 16.0**distance
                self.aims[:, far] = np.fmin(self.aims[:, far], leaking)
        return False
