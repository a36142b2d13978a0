"""Measures the energy in each octave of a stream, through windows that lend a weak one nothing of a strong one."""

import functools
from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.layers.lapped import band_edges
from nnlpzip.codec.bitstream.transforms.mdct import dct4, fold_with

RISE_BETA = 14.0  # What leaks further than 12 bins is 88 dB down, and 150 dB past 24. The codec's own window has 67.
RISE_POINTS = 1 << 14  # So many, that slopes of all lengths follow one curve to float32's precision.
BLOCK_BITS = 13
N_WIDE_BANDS = 7  # These begin 64 bins or more above zero. The others are measured again, in longer blocks.
LOW_BINS = 128  # They hold those others, and enough room that the cut does not disturb them.
LOW_BLOCK_BITS = 11  # Gives the lowest band 32 bins.


class Octaves(NamedTuple):
    energies: np.ndarray  # (channel, band)
    shares: np.ndarray  # Of the cells, for each band.


def octaves_of(rows: np.ndarray, means: np.ndarray, units: np.ndarray, has_holes: bool) -> Octaves:
    """Each row counts from its mean, in its unit. Holes count as the mean."""
    length = rows.shape[1]
    size = _block_size(length, BLOCK_BITS)
    signal = np.empty((len(rows), -(-length // size) * size), float32)
    centred = rows - means.astype(rows.dtype)[:, None] if means.any() else rows
    np.multiply(centred, (1 / units).astype(rows.dtype)[:, None], out=signal[:, :length], casting="same_kind")
    if has_holes:
        signal[np.isnan(signal)] = 0
    decimation = max(size // LOW_BINS, 1)
    slow_length = (length - 2 * size) // decimation  # Without the tapered ends, which would blur the low bands.
    if size < 1 << BLOCK_BITS or _block_size(slow_length, LOW_BLOCK_BITS) <= LOW_BINS:
        _centre(signal[:, :length], size)
        return Octaves(_energies(_spectra(signal, length, size), band_edges(size)), _shares(size))

    spectra = _spectra(signal, length, size)
    low_spectra = _low_spectra(spectra, slow_length)
    finest_size = low_spectra.shape[-1] * decimation
    wide = _energies(spectra, band_edges(size)[: N_WIDE_BANDS + 1])
    narrow = _energies(low_spectra, band_edges(finest_size)[N_WIDE_BANDS:])
    return Octaves(np.hstack([wide, narrow]), _shares(finest_size))


@functools.cache
def _shares(size: int) -> np.ndarray:
    return -np.diff(band_edges(size)) / size


def _block_size(length: int, most_bits: int) -> int:
    return 1 << min(length.bit_length() - 3, most_bits)  # At least four blocks.


def _centre(rows: np.ndarray, size: int) -> None:
    """In place: take out the mean of what the tapers leave, which would pass for power in the lowest bands."""
    weights = np.ones(rows.shape[1], float32)
    _taper(weights, size)
    rows -= (rows @ weights / weights.sum())[:, None]


def _taper(rows: np.ndarray, size: int) -> None:
    rows[..., :size] *= _rise(size)
    rows[..., -size:] *= _rise(size)[::-1]


def _spectra(signal: np.ndarray, length: int, size: int) -> np.ndarray:
    """In place, for rows of whole blocks. Their `length` samples are tapered, since a jump at the ends would leak."""
    signal[:, length:] = 0
    _taper(signal[:, :length], size)
    _fold(signal, size, sign=1.0)
    _transform(signal, size)
    return signal.reshape(len(signal), -1, size)


def _low_spectra(spectra: np.ndarray, length: int) -> np.ndarray:
    """The lowest bins, taken back to time, are the signal at a lower rate. `length` samples follow its first block."""
    slow = spectra[..., :LOW_BINS].copy().reshape(len(spectra), -1)
    _transform(slow, LOW_BINS)
    _fold(slow, LOW_BINS, sign=-1.0)
    size = _block_size(length, LOW_BLOCK_BITS)
    signal = np.empty((len(slow), -(-length // size) * size), float32)
    signal[:, :length] = slow[:, LOW_BINS : LOW_BINS + length]
    _centre(signal[:, :length], size)
    return _spectra(signal, length, size)


def _energies(spectra: np.ndarray, edges: list[int]) -> np.ndarray:
    """Between falling `edges`. In short blocks, the last few bands have no bins."""
    inside = spectra[..., : edges[0]]
    by_bin = np.einsum("cbf,cbf->cf", inside, inside)
    lows = sorted(set(edges[1:]))
    energies = np.zeros((len(spectra), len(edges) - 1))
    energies[:, : len(lows)] = np.add.reduceat(by_bin, lows, axis=1, dtype=np.float64)[:, ::-1]
    return energies


def _fold(signal: np.ndarray, size: int, sign: float) -> None:
    borders = np.arange(size, signal.shape[1], size)
    fold_with(signal, signal, borders, np.full(borders.size, size // 2), _slopes(size), sign)


def _transform(signal: np.ndarray, size: int) -> None:
    starts = np.arange(0, signal.size, size)
    dct4(signal.reshape(-1), starts, signal.reshape(-1), starts, size)


@functools.cache
def _slopes(size: int) -> np.ndarray:
    """As `fold_with` reads them. The squares of two that overlap sum to 1, so every sample counts alike."""
    slopes = np.zeros(2 * size, float32)
    slopes[size:] = np.sin(np.pi / 2 * _rise(size).astype(np.float64))
    return slopes


@functools.cache
def _rise(length: int) -> np.ndarray:
    """From 0 to 1, as the integral of a Kaiser window."""
    places = (np.arange(length) + 0.5) / length
    return np.interp(places, np.linspace(0, 1, RISE_POINTS + 1), _fine_rise()).astype(float32)


@functools.cache
def _fine_rise() -> np.ndarray:
    sums = np.cumsum(np.kaiser(RISE_POINTS, RISE_BETA))
    return np.append(0, sums / sums[-1])
