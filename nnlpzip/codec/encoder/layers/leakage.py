"""How much of the noise in one octave band of an MDCT layer ends up in another."""

import functools

import numpy as np

from nnlpzip.codec.bitstream.constants import N_BANDS
from nnlpzip.codec.bitstream.layers.lapped import Lapped, band_edges
from nnlpzip.codec.bitstream.transforms.mdct import windows_up_to

TYPICAL_BLOCK = 512  # Counted in bins, the windows of all blocks leak much as this one's does.
POINTS_PER_BIN = 16
CLIPPED_CELLS = 2  # Decoding clips about so many to the range, which spreads their noise over all bands.
LEAKED_SHARE = 0.1  # Of the noise that a band may have: what any one other band may add.

_EDGES = np.array(band_edges(1 << N_BANDS)) / (1 << N_BANDS)  # As shares of the spectrum.
_WIDTHS = -np.diff(_EDGES)


def harmless_noise(lapped: Lapped, noise: np.ndarray) -> np.ndarray:
    """(channel, band): the most rms that each band may have, if its leaks are to leave the others their `noise`."""
    most_ratios = np.sqrt(1 + LEAKED_SHARE * _WIDTHS * lapped.length / _leaked_cells(lapped))
    np.fill_diagonal(most_ratios, np.inf)
    return (noise[:, None, :] * most_ratios).min(2)


def _leaked_cells(lapped: Lapped) -> np.ndarray:
    """(from, to): how many cells' worth of one band's noise lands in another."""
    leaked = CLIPPED_CELLS * np.outer(_WIDTHS, _WIDTHS)
    halves, counts = np.unique(lapped.overlaps()[1], return_counts=True)
    for half, count in zip(halves.tolist(), counts.tolist(), strict=True):
        leaked += count * _leaked_at_border(max(2 * half, 1))
    return leaked


@functools.cache
def _leaked_at_border(size: int) -> np.ndarray:
    """`_leaked_cells` for one overlap of that many samples."""
    distances = np.abs(_EDGES[:, None] - _EDGES) * size
    crossing = np.interp(distances * POINTS_PER_BIN, np.arange(_crossing().size), _crossing())
    return np.abs(np.diff(np.diff(crossing, axis=0), axis=1))


@functools.cache
def _crossing() -> np.ndarray:
    """For gaps of each width: the bins' worth of noise that crosses one, from all the bins on one side."""
    half = TYPICAL_BLOCK // 2
    slope = windows_up_to(half)[2 * half :].astype(np.float64)
    powers = np.abs(np.fft.rfft(np.append(slope, slope[::-1]), 2 * TYPICAL_BLOCK * POINTS_PER_BIN)) ** 2
    beyond = np.cumsum(powers[::-1]) / (2 * powers.sum())
    return np.cumsum(beyond)[::-1] / POINTS_PER_BIN
