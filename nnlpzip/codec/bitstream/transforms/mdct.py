"""The MDCT in two orthogonal steps: folding across block borders, then a DCT-IV of each block."""

import functools
import math

import numpy as np
from numpy import float32

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.constants import KAISER_BETA, KAISER_SERIES_TERMS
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


@functools.cache
def windows_up_to(widest: int) -> np.ndarray:
    """Kaiser-Bessel derived slopes. The one that reaches h cells to each side of a border lies from 2h to 4h."""
    windows = np.zeros(4 * widest, float32)
    for half in (1 << bits for bits in range(widest.bit_length())):
        position = np.arange(2 * half + 1) / half - 1
        argument = (1 - position * position) * (KAISER_BETA * KAISER_BETA / 4)
        kaiser = np.ones(position.size)
        for order in range(KAISER_SERIES_TERMS, 0, -1):
            kaiser = 1 + kaiser * argument / (order * order)
        sums = np.cumsum(kaiser)
        windows[2 * half : 4 * half] = np.sqrt(sums[:-1] / sums[-1])
    return windows


def fold(source: np.ndarray, target: np.ndarray, borders: np.ndarray, halves: np.ndarray, inverse: bool) -> None:
    """In each row, mix the cells within `halves`, powers of two or 0, of `borders`. Other cells are not copied."""
    widest = max(int(halves.max(initial=0)), 1)
    sign = -1.0 if inverse else 1.0
    fold_with(source, target, borders, halves, windows_up_to(widest), sign)


@kernel
def fold_with(
    source: np.ndarray, target: np.ndarray, borders: np.ndarray, halves: np.ndarray, windows: np.ndarray, sign: float
) -> None:
    """`fold` with any slopes, laid out as `windows_up_to` does."""
    turn = float32(sign)
    for row in range(len(source)):
        old, new = source[row], target[row]
        for index in range(borders.size):
            border = borders[index]
            half = halves[index]
            for k in range(0, half - LANES + 1, LANES):
                near = load(windows, 3 * half + k)
                far = reverse(load(windows, 3 * half - LANES - k)) * turn
                after = load(old, border + k)
                before = reverse(load(old, border - LANES - k))
                store(new, border + k, near * after + far * before)
                store(new, border - LANES - k, reverse(near * before - far * after))
            for k in range(half % LANES):
                close = windows[3 * half + k]
                distant = windows[3 * half - 1 - k] * turn
                right, left = old[border + k], old[border - 1 - k]
                new[border + k] = close * right + distant * left
                new[border - 1 - k] = close * left - distant * right


@functools.cache
def _tables(size: int) -> tuple[Fourier, np.ndarray, np.ndarray]:
    """The FFT; twiddles for before and after it; and each item's place in the work area, on the way in and out."""
    fourier = fourier_of(size // 2)
    index = np.arange(size // 2)
    before = turns(4 * index + 1, 8 * size, math.sqrt(2 / size))
    after = turns(4 * index, 8 * size)
    twiddles = np.stack([before, after])
    rows = np.empty((2, size), np.int64)
    rows[0, 0::2] = 2 * index
    rows[1, 0::2] = 2 * fourier.places
    rows[:, ::-2] = rows[:, 0::2] + 1
    return fourier, twiddles, rows * LANES


def dct4(
    source: np.ndarray, source_starts: np.ndarray, target: np.ndarray, target_starts: np.ndarray, size: int
) -> None:
    """Transform blocks of `size` cells from one flat array into another, or the same. It is its own inverse."""
    _dct4(source, source_starts, target, target_starts, *_tables(size), aligned(size * LANES))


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
