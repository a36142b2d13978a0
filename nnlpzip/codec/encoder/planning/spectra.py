"""Spectra of equal blocks, by which block sizes are priced."""

import numpy as np

from nnlpzip.codec.bitstream.transforms.mdct import dct4, fold


def even_spectra(signal: np.ndarray, size: int) -> np.ndarray:
    """(row, block, frequency) for rows of whole blocks of one size."""
    spectra = np.empty_like(signal)
    spectra[:, : size // 2] = signal[:, : size // 2]
    spectra[:, -size // 2 :] = signal[:, -size // 2 :]
    borders = np.arange(size, signal.shape[1], size)
    starts = np.arange(0, signal.size, size)
    fold(signal, spectra, borders, np.full(borders.size, size // 2), inverse=False)
    dct4(spectra.reshape(-1), starts, spectra.reshape(-1), starts, size)
    return spectra.reshape(len(signal), -1, size)
