"""With no target named, no octave band of a stream falls below 10 dB against its own power."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.constants import N_BANDS
from nnlpzip.codec.bitstream.layers.lapped import band_edges
from nnlpzip.codec.encoder.planning.spectra import even_spectra
from nnlpzip.codec.encoder.statistics import Summary

MIN_LENGTH = 256  # A shorter stream has too few cycles to tell its bands apart, and is kept exact.
REQUIRED_DB = 10.5  # Other ways to measure a band's power differ a little from ours.
EMPTY_BAND_POWER = 2.0**-36  # Of the channel's power: a band with less holds only the rounding of its analysis.


@functools.lru_cache(maxsize=8)
def _taper(length: int) -> np.ndarray:
    return np.sin(np.pi / 2 * np.sin(np.linspace(0, np.pi / 2, length)) ** 2).astype(float32) ** 2


def _spectra(rows: np.ndarray, means: np.ndarray, units: np.ndarray, has_holes: bool) -> np.ndarray:
    """The ends are tapered, or the jump there would lend a weak band the power of a strong one."""
    length = rows.shape[1]
    size = 1 << min(length.bit_length() - 3, N_BANDS)  # At least four blocks.
    signal = np.empty((len(rows), -(-length // size) * size), float32)
    centred = rows - means.astype(rows.dtype)[:, None] if means.any() else rows
    np.multiply(centred, (1 / units).astype(rows.dtype)[:, None], out=signal[:, :length], casting="same_kind")
    signal[:, length:] = 0
    if has_holes:
        signal[np.isnan(signal)] = 0
    signal[:, : size // 2] *= _taper(size // 2)
    signal[:, length - size // 2 : length] *= _taper(size // 2)[::-1]
    return even_spectra(signal, size)


def _energies(spectra: np.ndarray) -> np.ndarray:
    by_bin = np.einsum("cbf,cbf->cf", spectra, spectra).astype(np.float64)
    edges = band_edges(spectra.shape[-1])
    return np.stack([by_bin[:, low:high].sum(1) for high, low in itertools.pairwise(edges)], axis=1)


@dataclass(frozen=True)
class OctaveBands:
    """The signal's bands, with each channel counted in its own `units`."""

    units: np.ndarray
    spectra: np.ndarray  # (channel, block, bin)
    energies: np.ndarray  # (channel, band). Infinite for a band that holds nothing.
    n_cells: np.ndarray  # In each band of one channel.
    has_holes: bool

    @classmethod
    def of(cls, working: np.ndarray, filled: np.ndarray, channels: Summary) -> "OctaveBands":
        """`filled` is `working` with its holes bridged."""
        units = np.where(channels.deviations > 0, channels.deviations, 1.0)
        spectra = _spectra(filled, channels.means, units, has_holes=False)
        size = spectra.shape[-1]
        n_cells = -np.diff(band_edges(size)) * (working.shape[1] / size)
        energies = _energies(spectra)
        energies[energies <= EMPTY_BAND_POWER * n_cells] = np.inf
        return cls(units, spectra, energies, n_cells, has_holes=filled is not working)

    def shortfalls(self, errors: np.ndarray) -> np.ndarray:
        """(channel, band): the energy of the errors, over that allowed."""
        spectra = _spectra(errors, np.zeros(len(errors)), self.units, self.has_holes)
        return _energies(spectra) / self.energies * 10 ** (REQUIRED_DB / 10)


def all_bands_hold(shortfalls: np.ndarray) -> bool:
    return not shortfalls.size or bool(shortfalls.max() <= 1)
