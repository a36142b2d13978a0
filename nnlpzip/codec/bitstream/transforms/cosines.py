"""The orthonormal DCT-II along one axis. Two real lines go through the FFT as one complex line.

Which two share it shows in the rounding, so the pairing by `LANES` defines the bits.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import int64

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
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, load, load_up_to, prefetch, scratch, store, store_up_to

_LINES_AT_ONCE = 2 * LANES  # One in the real and one in the imaginary part of each lane.


class Cosines(NamedTuple):
    fourier: Fourier
    inverse: bool
    twiddles: np.ndarray
    sources: np.ndarray  # Where each item of a line lies in the work area, on the way in
    targets: np.ndarray  # and on the way out.


@functools.lru_cache(maxsize=64)
def cosines_of(side: int, inverse: bool = False) -> Cosines:
    fourier = fourier_of(side)
    index = np.arange(side)
    folded = np.where(index % 2, side - 1 - index // 2, index // 2)
    twiddles = turns(index[: side // 2 + 1], 4 * side, math.sqrt(0.5 / side))
    twiddles[0, 0] = math.sqrt(1 / side)
    if inverse:
        sources = index
        targets = fourier.places[-folded]
    else:
        sources = folded
        targets = fourier.places
    return Cosines(fourier, inverse, twiddles, 2 * LANES * sources, 2 * LANES * targets)


def cosines_along(grid: np.ndarray, axis: int, inverse: bool = False, out: np.ndarray | None = None) -> np.ndarray:
    """Both arrays are contiguous, and `out` may be `grid` itself."""
    if out is None:
        out = np.empty_like(grid)
    side = grid.shape[axis]
    inner = math.prod(grid.shape[axis + 1 :])
    work = aligned(4 * side * LANES)
    transform_lines(grid.reshape(-1), out.reshape(-1), inner, cosines_of(side, inverse), work)
    return out


@helper
def _transform(work: np.ndarray, cosines: Cosines) -> None:
    places = cosines.fourier.places
    twiddles = cosines.twiddles
    if not cosines.inverse:
        fft(work, cosines.fourier)
    real, imaginary = get(work, 0)
    put(work, 0, (real * twiddles[0, 0], imaginary * twiddles[0, 0]))
    for k in range(1, len(twiddles)):
        low, high = (k, places.size - k) if cosines.inverse else (places[k], places[places.size - k])
        a, b = get(work, low)
        c, d = get(work, high)
        if cosines.inverse:  # With its parts swapped, a point turns the other way.
            put(work, high, turned((a - d, b + c), twiddles, k))
            b, a = turned((b - c, a + d), twiddles, k)
            put(work, low, (a, b))
        else:
            a, b = turned((a, b), twiddles, k)
            d, c = turned((d, c), twiddles, k)
            put(work, high, (d - b, a - c))
            put(work, low, (a + c, b + d))
    if cosines.inverse:
        fft(work, cosines.fourier)


@kernel
def transform_lines(source: np.ndarray, target: np.ndarray, inner: int, cosines: Cosines, work: np.ndarray) -> None:
    """The items of a line lie `inner` apart."""
    side = cosines.sources.size
    starts = scratch(_LINES_AT_ONCE, int64)
    if inner == 1:
        for first in range(0, source.size, _LINES_AT_ONCE * side):
            count = min((source.size - first) // side, _LINES_AT_ONCE)
            for lane in range(count):
                starts[lane] = first + lane * side
            for part in range(2):
                lines = starts[:count][part * LANES :][:LANES]
                read_lines(source, lines, cosines.sources, work[part * LANES :])
            _transform(work, cosines)
            for part in range(2):
                lines = starts[:count][part * LANES :][:LANES]
                write_lines(work[part * LANES :], cosines.targets, target, lines)
        return
    for block in range(0, source.size, side * inner):
        for column in range(0, inner, _LINES_AT_ONCE):
            for index, place in enumerate(cosines.sources):
                at = block + column + index * inner
                prefetch(source, at + 2 * LANES)
                prefetch(source, at + 3 * LANES)
                store(work, place, load_up_to(source, at, inner - column))
                store(work, place + LANES, load_up_to(source, at + LANES, inner - column - LANES))
            _transform(work, cosines)
            for index, place in enumerate(cosines.targets):
                at = block + column + index * inner
                store_up_to(target, at, load(work, place), inner - column)
                store_up_to(target, at + LANES, load(work, place + LANES), inner - column - LANES)
