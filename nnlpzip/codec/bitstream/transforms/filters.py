"""The CDF 9/7 wavelet by lifting, and cubic interpolation. Edges are mirrored about their last cell.

Even cells hold the coarse band and odd cells the details. Along rows, the two lie apart in `lines`, a work area of
three equal parts: the even cells, the odd cells, and a spare. Short rows are lifted several at a time, since each
step of one row has to wait for the step before.
"""

import numpy as np
from numpy import float32

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.constants import CUBIC_FAR_TAP, CUBIC_LIFTS, CUBIC_NEAR_TAP, WAVELET_LIFTS
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    Vector,
    following,
    interleave,
    load,
    load_up_to,
    preceding,
    splat,
    store,
    store_up_to,
    unzip,
    where,
)

LIFTED_COLUMNS = 1024  # Speed only: the columns that are lifted together, which stay in the first cache.
LIFTED_ROWS = 8  # Speed only: the rows that each vector of those columns goes down in one run.
LINES_BATCH_CELLS = 512  # Speed only: short rows are lifted in batches of about this many cells.


def new_lines(width: int) -> np.ndarray:
    return aligned(3 * (max(pitch_of.py_func(width), LINES_BATCH_CELLS) + 2 * LANES))


@inlined
def pitch_of(width: int) -> int:
    """The room that a row takes in each part of `lines`."""
    return (width + 2 * LANES - 1) >> 1 & -LANES


@inlined
def batch_of(width: int) -> int:
    """How many rows `lines` takes at a time."""
    return max(LINES_BATCH_CELLS // pitch_of(width), 1)


@inlined
def _mirrored(index: int, length: int) -> int:
    while not 0 <= index < length:
        index = -index if index < 0 else 2 * (length - 1) - index
    return index


@inlined
def take_row(grid: np.ndarray, start: int, width: int, lines: np.ndarray, place: int) -> None:
    for x in range(0, width, 2 * LANES):
        low = load_up_to(grid, start + x, width - x)
        high = load_up_to(grid, start + x + LANES, width - x - LANES)
        evens, odds = unzip(low, high)
        store(lines, place + (x >> 1), evens)
        store(lines, place + (x >> 1) + lines.size // 3, odds)


@inlined
def give_row(lines: np.ndarray, place: int, grid: np.ndarray, start: int, width: int, base: np.ndarray) -> None:
    """Undo `take_row`, and add `base` unless it is empty. Up to 63 cells after the row are spoilt."""
    for x in range(0, width, 2 * LANES):
        low, high = interleave(load(lines, place + (x >> 1)), load(lines, place + (x >> 1) + lines.size // 3))
        if base.size:
            low = low + load(base, start + x)
            high = high + load(base, start + x + LANES)
        store(grid, start + x, low)
        if width - x > LANES:
            store(grid, start + x + LANES, high)


@inlined
def _lifted(cells: Vector, before: Vector, after: Vector, weight: float) -> Vector:
    """One lifting step. The order of its operations defines the bits."""
    return cells + (before + after) * weight


@inlined
def _lift_odds(lines: np.ndarray, evens: int, n_rows: int, width: int, weight: float) -> None:
    odds = lines.size // 3
    lanes = load(LANE_NUMBERS, 0)
    pitch = pitch_of(width)
    x = 0
    own = load(lines, evens)
    for at in range(0, n_rows * pitch, LANES):
        later = load(lines, evens + at + LANES)
        right = where(lanes < ((width - 1) >> 1) - x, following(own, later), own)
        store(lines, odds + at, _lifted(load(lines, odds + at), own, right, weight))
        own = later
        x = x + LANES if x + LANES < pitch else 0


@inlined
def _lift_evens(lines: np.ndarray, evens: int, n_rows: int, width: int, weight: float) -> None:
    odds = lines.size // 3
    lanes = load(LANE_NUMBERS, 0)
    pitch = pitch_of(width)
    x = 0
    earlier = splat(0, float32)
    for at in range(0, n_rows * pitch, LANES):
        own = load(lines, odds + at)
        left = where(lanes > -x, preceding(earlier, own), own)
        right = where(lanes < (width >> 1) - x, own, left)
        store(lines, evens + at, _lifted(load(lines, evens + at), left, right, weight))
        earlier = own
        x = x + LANES if x + LANES < pitch else 0


@helper
def lift_lines(lines: np.ndarray, n_rows: int, width: int, inverse: bool) -> None:
    for step in range(4):
        weight = -WAVELET_LIFTS[3 - step] if inverse else WAVELET_LIFTS[step]
        if step & 1 == inverse:
            _lift_odds(lines, 0, n_rows, width, weight)
        else:
            _lift_evens(lines, 0, n_rows, width, weight)


@inlined
def _lift_one_row(grid: np.ndarray, at: int, above: int, below: int, weight: float, count: int) -> None:
    for x in range(0, count, LANES):
        before = load_up_to(grid, above + x, count - x)
        after = load_up_to(grid, below + x, count - x)
        cells = load_up_to(grid, at + x, count - x)
        store_up_to(grid, at + x, _lifted(cells, before, after, weight), count - x)


@inlined
def _lift_inner_rows(grid: np.ndarray, at: int, end: int, width: int, weights: tuple[float, ...], count: int) -> None:
    """All four steps down one vector of columns, with the rows between them in registers.

    `a` to `d` are the four rows above `at`, from the top down.
    """
    a = load_up_to(grid, at - 4 * width, count)
    b = load_up_to(grid, at - 3 * width, count)
    c = load_up_to(grid, at - 2 * width, count)
    d = load_up_to(grid, at - width, count)
    while at < end:
        later = load_up_to(grid, at + width, count)
        leader = _lifted(load_up_to(grid, at, count), d, later, weights[0])
        d = _lifted(d, c, leader, weights[1])
        c = _lifted(c, b, d, weights[2])
        store_up_to(grid, at - 3 * width, _lifted(b, a, c, weights[3]), count)
        store_up_to(grid, at - 2 * width, c, count)
        a, b, c, d = c, d, leader, later
        at += 2 * width
    store_up_to(grid, at - 3 * width, b, count)
    store_up_to(grid, at - 2 * width, c, count)


@helper
def lift_rows(grid: np.ndarray, start: int, n_rows: int, width: int, inverse: bool) -> None:
    """In place, from row to row. Each step follows one row behind the step before it."""
    if inverse:
        weights = (-WAVELET_LIFTS[3], -WAVELET_LIFTS[2], -WAVELET_LIFTS[1], -WAVELET_LIFTS[0])
    else:
        weights = (WAVELET_LIFTS[0], WAVELET_LIFTS[1], WAVELET_LIFTS[2], WAVELET_LIFTS[3])
    for first in range(start, start + width, LIFTED_COLUMNS):
        count = min(LIFTED_COLUMNS, start + width - first)
        leader = 0 if inverse else 1  # The row that takes the first step.
        while leader < n_rows + 3:
            if 4 <= leader < n_rows - 1:  # No step reaches past an edge.
                last = min(leader + LIFTED_ROWS, n_rows - 1)
                for x in range(0, count, LANES):
                    at = first + leader * width + x
                    end = first + last * width + x
                    if count - x >= LANES:  # A constant count compiles to loads without masks.
                        _lift_inner_rows(grid, at, end, width, weights, LANES)
                    else:
                        _lift_inner_rows(grid, at, end, width, weights, count - x)
                leader = last + ((last - leader) & 1)
                continue
            for step in range(max(leader - n_rows + 1, 0), min(leader + 1, 4)):
                row = leader - step
                above = first + abs(row - 1) * width
                below = first + _mirrored(row + 1, n_rows) * width
                _lift_one_row(grid, first + row * width, above, below, weights[step], count)
            leader += 2


@inlined
def interpolate_lines(coarse: np.ndarray, start: int, n_rows: int, width: int, lines: np.ndarray) -> None:
    """Three lifts of a copy of the coarse cells come to the taps (-1, 9, 9, -1) / 16."""
    third = lines.size // 3
    count = (width + 1) >> 1
    for row in range(n_rows):
        for x in range(0, count, LANES):
            cells = load_up_to(coarse, start + row * count + x, count - x)
            at = row * pitch_of(width) + x
            store(lines, at, cells)
            store(lines, third + at, splat(0, float32))
            store(lines, 2 * third + at, cells)
    _lift_odds(lines, 2 * third, n_rows, width, float32(CUBIC_LIFTS[0]))
    _lift_evens(lines, 2 * third, n_rows, width, float32(CUBIC_LIFTS[1]))
    _lift_odds(lines, 2 * third, n_rows, width, float32(CUBIC_LIFTS[2]))


@helper
def interpolate_rows(grid: np.ndarray, start: int, n_rows: int, width: int) -> None:
    """In place: the odd rows from the even ones."""
    for row in range(1, n_rows, 2):
        a = start + _mirrored(row - 3, n_rows) * width
        b = start + (row - 1) * width
        c = start + _mirrored(row + 1, n_rows) * width
        d = start + _mirrored(row + 3, n_rows) * width
        for x in range(0, width, LANES):
            near = load(grid, b + x) + load(grid, c + x)
            far = load(grid, a + x) + load(grid, d + x)
            cells = near * float32(CUBIC_NEAR_TAP) - far * float32(CUBIC_FAR_TAP)
            store_up_to(grid, start + row * width + x, cells, width - x)
