"""A mixed-radix FFT of 32 lines at once, one in each lane. It is our own so that every machine rounds alike.

The work area holds one vector in each row: point n has its real part in row 2n and its imaginary part in the next.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy import float32, int64, uint64

from nnlpzip.codec.bitstream.transforms.portable import cosine_of_turns, sine_of_turns
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    interleave,
    load,
    load_up_to,
    prefetch,
    scratch,
    splat,
    store,
    store_up_to,
)

TILE_SIZE = LANES * LANES  # Memory only: the square that is transposed on the stack.
MAX_FFT_STAGES = 16  # Memory only: room on the stack, more than any legal length needs.

Point = tuple[Vector, Vector]


class Fourier(NamedTuple):
    radices: np.ndarray
    twiddles: np.ndarray  # (n, 2): the cosine and the sine of each nth of a turn
    places: np.ndarray  # The point at which each frequency ends up.


@functools.cache
def radices_of(length: int) -> tuple[int, ...]:
    """Fours, a two, and then the odd primes, rising. The order shows in the rounding, so it defines the bits."""
    radices = []
    rest = length
    for radix in (4, 2, *range(3, length + 1, 2)):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
        if rest == 1:
            break
    return tuple(radices)


@functools.lru_cache(maxsize=64)
def fourier_of(length: int) -> Fourier:
    radices = radices_of(length)
    places = np.arange(length).reshape(radices).T.ravel()
    return Fourier(np.array(radices, int64), turns(np.arange(length), length), places)


def turns(numerators: np.ndarray, denominator: int, gain: float = 1.0) -> np.ndarray:
    """Twiddles for those fractions of a turn."""
    pairs = np.stack([cosine_of_turns(numerators, denominator), sine_of_turns(numerators, denominator)], axis=-1)
    return (pairs * gain).astype(float32)


@inlined
def get(work: np.ndarray, index: int) -> Point:
    return load(work, 2 * index * LANES), load(work, (2 * index + 1) * LANES)


@inlined
def put(work: np.ndarray, index: int, point: Point) -> None:
    store(work, 2 * index * LANES, point[0])
    store(work, (2 * index + 1) * LANES, point[1])


@inlined
def turned(point: Point, twiddles: np.ndarray, index: int) -> Point:
    """Clockwise."""
    cosine, sine = twiddles[uint64(index), 0], twiddles[uint64(index), 1]
    return point[0] * cosine + point[1] * sine, point[1] * cosine - point[0] * sine


@inlined
def _put_turned(work: np.ndarray, index: int, point: Point, twiddles: np.ndarray, turn: int) -> None:
    put(work, index, turned(point, twiddles, turn) if turn else point)


@inlined
def _sum_and_difference(a: Point, b: Point) -> tuple[Point, Point]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _odd_butterfly(work: np.ndarray, at: int, span: int, radix: int, twiddles: np.ndarray, turn: int) -> None:
    spare = len(twiddles)  # The length of the FFT. Sums and differences are kept past its points.
    first = get(work, at)
    summed = first
    for j in range(1, radix // 2 + 1):
        both, apart = _sum_and_difference(get(work, at + j * span), get(work, at + (radix - j) * span))
        put(work, spare + 2 * j - 2, both)
        put(work, spare + 2 * j - 1, apart)
        summed = _sum_and_difference(summed, both)[0]
    put(work, at, summed)
    for q in range(1, radix // 2 + 1):
        a, b = first
        c = splat(0, float32)
        d = splat(0, float32)
        angle = 0
        stride = q * (spare // radix)
        for j in range(radix // 2):
            angle += stride - spare * (angle + stride >= spare)  # Modulo the length, without a branch.
            cosine, sine = twiddles[uint64(angle), 0], twiddles[uint64(angle), 1]
            both = get(work, spare + 2 * j)
            apart = get(work, spare + 2 * j + 1)
            a = a + both[0] * cosine
            b = b + both[1] * cosine
            c = c + apart[0] * sine
            d = d + apart[1] * sine
        _put_turned(work, at + q * span, (a + d, b - c), twiddles, q * turn)
        _put_turned(work, at + (radix - q) * span, (a - d, b + c), twiddles, (radix - q) * turn)


@helper
def _stage(work: np.ndarray, first: int, span: int, radix: int, twiddles: np.ndarray, stride: int) -> None:
    for k in range(span):
        at = first + k
        turn = k * stride
        if radix == 4:
            evens, across = _sum_and_difference(get(work, at), get(work, at + 2 * span))
            odds, (real, imaginary) = _sum_and_difference(get(work, at + span), get(work, at + 3 * span))
            zero, two = _sum_and_difference(evens, odds)
            put(work, at, zero)
            _put_turned(work, at + span, (across[0] + imaginary, across[1] - real), twiddles, turn)
            _put_turned(work, at + 2 * span, two, twiddles, 2 * turn)
            _put_turned(work, at + 3 * span, (across[0] - imaginary, across[1] + real), twiddles, 3 * turn)
        elif radix == 2:
            zero, one = _sum_and_difference(get(work, at), get(work, at + span))
            put(work, at, zero)
            _put_turned(work, at + span, one, twiddles, turn)
        else:
            _odd_butterfly(work, at, span, radix, twiddles, turn)


@helper
def fft(work: np.ndarray, fourier: Fourier) -> None:
    """In place, and depth first for the cache. An odd radix needs room for as many points again as it has."""
    radices = fourier.radices
    length = fourier.places.size
    starts = scratch(MAX_FFT_STAGES, int64)
    spans = scratch(MAX_FFT_STAGES, int64)
    strides = scratch(MAX_FFT_STAGES, int64)
    stride = 1
    for stage, radix in enumerate(radices):
        starts[stage] = 0
        spans[stage] = length // (stride * radix)
        strides[stage] = stride
        stride *= radix
    for first in range(0, length, radices[-1] if radices.size else 1):
        for stage, radix in enumerate(radices):
            if starts[stage] == first:
                _stage(work, first, spans[stage], radix, fourier.twiddles, strides[stage])
                starts[stage] += spans[stage] * radix


@inlined
def _shuffled(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """Two perfect shuffles. Five transpose a square of vectors."""
    p, q = interleave(a, c)
    r, s = interleave(b, d)
    return interleave(p, r) + interleave(q, s)


@inlined
def _row_pair(source: np.ndarray, starts: np.ndarray, row: int, count: int) -> tuple[Vector, Vector]:
    """The first shuffle."""
    low = load_up_to(source, starts[uint64(row)], count) if row < starts.size else splat(0, float32)
    row += LANES // 2
    high = load_up_to(source, starts[uint64(row)], count) if row < starts.size else splat(0, float32)
    return interleave(low, high)


@helper
def _transpose(source: np.ndarray, starts: np.ndarray, target: np.ndarray, places: np.ndarray, width: int) -> None:
    """From up to 32 rows of `source` to up to 32 of `target`, which are `width` long. Missing rows are zeros."""
    tile = scratch(TILE_SIZE, float32)
    count = places.size
    for row in range(4):
        a = _row_pair(source, starts, row, count)
        b = _row_pair(source, starts, row + 4, count)
        c = _row_pair(source, starts, row + 8, count)
        d = _row_pair(source, starts, row + 12, count)
        low = _shuffled(a[0], b[0], c[0], d[0])
        high = _shuffled(a[1], b[1], c[1], d[1])
        put(tile, 4 * row, (low[0], low[1]))
        put(tile, 4 * row + 1, (low[2], low[3]))
        put(tile, 4 * row + 2, (high[0], high[1]))
        put(tile, 4 * row + 3, (high[2], high[3]))
    for first in range(0, places.size, 4):
        at = first * 8
        top = load(tile, at)
        upper = load(tile, at + TILE_SIZE // 4)
        lower = load(tile, at + TILE_SIZE // 2)
        bottom = load(tile, at + 3 * TILE_SIZE // 4)
        p, q, r, s = _shuffled(top, upper, lower, bottom)
        store_up_to(target, places[first], p, width)
        if first + 1 < places.size:
            store_up_to(target, places[first + 1], q, width)
        if first + 2 < places.size:
            store_up_to(target, places[first + 2], r, width)
        if first + 3 < places.size:
            store_up_to(target, places[first + 3], s, width)


@helper
def read_lines(source: np.ndarray, starts: np.ndarray, places: np.ndarray, work: np.ndarray) -> None:
    """Put item i of up to 32 lines in the vector at `places[i]`. Spare lanes get zeros."""
    for column in range(0, places.size, LANES):
        for start in starts:
            prefetch(source, start + column + 2 * LANES)
        _transpose(source[column:], starts, work, places[column : column + LANES], LANES)


@helper
def write_lines(work: np.ndarray, places: np.ndarray, target: np.ndarray, starts: np.ndarray) -> None:
    """Undo `read_lines`."""
    for column in range(0, places.size, LANES):
        for start in starts:
            prefetch(target, start + column + 2 * LANES)
        _transpose(work, places[column : column + LANES], target[column:], starts, places.size - column)
