"""The MDCT in two orthogonal steps: folding across block borders, then a DCT-IV of each block."""

import functools
import math

import numpy as np
from numpy import float32

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.transforms.fourier import (
    Fourier,
    fft,
    fourier_of,
    get,
    put,
    read_lines,
    turned,
    turns,
    write_lines,
)
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, load, reverse, store

MIN_BLOCK_BITS, MAX_BLOCK_BITS = 5, 15
KAISER_BETA = 8.0


@functools.cache
def _windows(widest: int) -> np.ndarray:
    """Kaiser-Bessel derived slopes. The one that reaches h cells to each side of a border lies from 2h to 4h."""
    windows = np.zeros(4 * widest, float32)
    for half in (1 << bits for bits in range(widest.bit_length())):
        position = np.arange(2 * half + 1) / half - 1
        argument, kaiser = (1 - position * position) * (KAISER_BETA * KAISER_BETA / 4), np.ones(position.size)
        for order in range(24, 0, -1):
            kaiser = 1 + kaiser * argument / (order * order)
        sums = np.cumsum(kaiser)
        windows[2 * half : 4 * half] = np.sqrt(sums[:-1] / sums[-1])
    return windows


def fold(source: np.ndarray, target: np.ndarray, borders: np.ndarray, halves: np.ndarray, inverse: bool) -> None:
    """In each row, mix the cells within `halves`, powers of two or 0, of `borders`. Other cells are not copied."""
    _fold(source, target, borders, halves, _windows(max(int(halves.max(initial=0)), 1)), -1.0 if inverse else 1.0)


@kernel
def _fold(
    source: np.ndarray, target: np.ndarray, borders: np.ndarray, halves: np.ndarray, windows: np.ndarray, sign: float
) -> None:
    turn = float32(sign)
    for row in range(len(source)):
        old, new = source[row], target[row]
        for index in range(borders.size):
            border, half = borders[index], halves[index]
            for k in range(0, half - LANES + 1, LANES):
                near, far = load(windows, 3 * half + k), reverse(load(windows, 3 * half - LANES - k)) * turn
                after, before = load(old, border + k), reverse(load(old, border - LANES - k))
                store(new, border + k, near * after + far * before)
                store(new, border - LANES - k, reverse(near * before - far * after))
            for k in range(half % LANES):
                close, distant = windows[3 * half + k], windows[3 * half - 1 - k] * turn
                right, left = old[border + k], old[border - 1 - k]
                new[border + k], new[border - 1 - k] = close * right + distant * left, close * left - distant * right


@functools.cache
def _tables(size: int) -> tuple[Fourier, np.ndarray, np.ndarray]:
    """The FFT; twiddles for before and after it; and each item's place in the work area, on the way in and out."""
    fourier, index = fourier_of(size // 2), np.arange(size // 2)
    twiddles = np.stack([turns(4 * index + 1, 8 * size, math.sqrt(2 / size)), turns(4 * index, 8 * size)])
    rows = np.empty((2, size), np.int64)
    rows[:, 0::2] = 2 * index, 2 * fourier.places
    rows[:, ::-2] = rows[:, 0::2] + 1
    return fourier, twiddles, rows * LANES


def dct4(
    source: np.ndarray, source_starts: np.ndarray, target: np.ndarray, target_starts: np.ndarray, size: int
) -> None:
    """Transform blocks of `size` cells from one flat array into another, or the same. It is its own inverse."""
    _dct4(source, source_starts, target, target_starts, *_tables(size), aligned(size * LANES))


def even_spectra(signal: np.ndarray, size: int) -> np.ndarray:
    """(row, block, frequency) for rows of whole blocks of one size."""
    spectra = np.empty_like(signal)
    spectra[:, : size // 2], spectra[:, -size // 2 :] = signal[:, : size // 2], signal[:, -size // 2 :]
    borders, starts = np.arange(size, signal.shape[1], size), np.arange(0, signal.size, size)
    fold(signal, spectra, borders, np.full(borders.size, size // 2), inverse=False)
    dct4(spectra.reshape(-1), starts, spectra.reshape(-1), starts, size)
    return spectra.reshape(len(signal), -1, size)


@kernel
def _dct4(
    source: np.ndarray,
    source_starts: np.ndarray,
    target: np.ndarray,
    target_starts: np.ndarray,
    fourier: Fourier,
    twiddles: np.ndarray,
    rows: np.ndarray,
    work: np.ndarray,
) -> None:
    for first in range(0, source_starts.size, LANES):
        read_lines(source, source_starts[first : first + LANES], rows[0], work)
        for index in range(fourier.places.size):
            put(work, index, turned(get(work, index), twiddles[0], index))
        fft(work, fourier)
        for index, place in enumerate(fourier.places):
            real, imaginary = turned(get(work, place), twiddles[1], index)
            put(work, place, (real, 0 - imaginary))
        write_lines(work, rows[1], target, target_starts[first : first + LANES])
