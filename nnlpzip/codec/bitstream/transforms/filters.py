"""The CDF 9/7 wavelet by lifting, and cubic interpolation. Edges are mirrored about their last cell.

Even cells hold the coarse band and odd cells the details. Along rows, the two lie apart in `lines`, a work area of
three equal parts: the even cells, the odd cells, and a spare. Short rows are lifted several at a time, since each
step of one row has to wait for the step before.
"""

import numpy as np
from numpy import float32

from nnlpzip.arrays import aligned
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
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

CHUNK, ROWS_AT_ONCE = 1024, 8  # The cells that are lifted together, which stay in the first cache.
BATCH_CELLS = 512

# Each step adds this much of both neighbours: to the odd cells, then to the even ones, and so on.
LIFTS = np.array([-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971], float32)
# By depth, the gains of the two bands that give every synthesis function unit energy.
GAINS = np.array([(1.1397, 0.8873), (1.1771, 0.8628), (1.1616, 0.8737), (1.1527, 0.8793), (1.1502, 0.8811)])


def new_lines(width: int) -> np.ndarray:
    return aligned(3 * (max(pitch_of.py_func(width), BATCH_CELLS) + 2 * LANES))


@inlined
def pitch_of(width: int) -> int:
    """The room that a row takes in each part of `lines`."""
    return (width + 2 * LANES - 1) >> 1 & -LANES


@inlined
def batch_of(width: int) -> int:
    """How many rows `lines` takes at a time."""
    return max(BATCH_CELLS // pitch_of(width), 1)


@inlined
def _mirrored(index: int, length: int) -> int:
    while not 0 <= index < length:
        index = -index if index < 0 else 2 * (length - 1) - index
    return index


@inlined
def take_row(grid: np.ndarray, start: int, width: int, lines: np.ndarray, place: int) -> None:
    for x in range(0, width, 2 * LANES):
        evens, odds = unzip(load_up_to(grid, start + x, width - x), load_up_to(grid, start + x + 32, width - x - 32))
        store(lines, place + (x >> 1), evens)
        store(lines, place + (x >> 1) + lines.size // 3, odds)


@inlined
def give_row(lines: np.ndarray, place: int, grid: np.ndarray, start: int, width: int, base: np.ndarray) -> None:
    """Undo `take_row`, and add `base` unless it is empty. Up to 63 cells after the row are spoilt."""
    for x in range(0, width, 2 * LANES):
        low, high = interleave(load(lines, place + (x >> 1)), load(lines, place + (x >> 1) + lines.size // 3))
        if base.size:
            low, high = low + load(base, start + x), high + load(base, start + x + LANES)
        store(grid, start + x, low)
        if width - x > LANES:
            store(grid, start + x + LANES, high)


@inlined
def _lift_odds(lines: np.ndarray, evens: int, n_rows: int, width: int, weight: float) -> None:
    odds, lanes, pitch, x = lines.size // 3, load(LANE_NUMBERS, 0), pitch_of(width), 0
    own = load(lines, evens)
    for at in range(0, n_rows * pitch, LANES):
        later = load(lines, evens + at + LANES)
        right = where(lanes < ((width - 1) >> 1) - x, following(own, later), own)
        store(lines, odds + at, load(lines, odds + at) + (own + right) * weight)
        own, x = later, x + LANES if x + LANES < pitch else 0


@inlined
def _lift_evens(lines: np.ndarray, evens: int, n_rows: int, width: int, weight: float) -> None:
    odds, lanes, pitch, x = lines.size // 3, load(LANE_NUMBERS, 0), pitch_of(width), 0
    earlier = splat(0, float32)
    for at in range(0, n_rows * pitch, LANES):
        own = load(lines, odds + at)
        left = where(lanes > -x, preceding(earlier, own), own)
        right = where(lanes < (width >> 1) - x, own, left)
        store(lines, evens + at, load(lines, evens + at) + (left + right) * weight)
        earlier, x = own, x + LANES if x + LANES < pitch else 0


@helper
def lift_lines(lines: np.ndarray, n_rows: int, width: int, inverse: bool) -> None:
    for step in range(4):
        weight = -LIFTS[3 - step] if inverse else LIFTS[step]
        if step & 1 == inverse:
            _lift_odds(lines, 0, n_rows, width, weight)
        else:
            _lift_evens(lines, 0, n_rows, width, weight)


@inlined
def _lift_one_row(grid: np.ndarray, at: int, above: int, below: int, weight: float, count: int) -> None:
    for x in range(0, count, LANES):
        both = load_up_to(grid, above + x, count - x) + load_up_to(grid, below + x, count - x)
        store_up_to(grid, at + x, load_up_to(grid, at + x, count - x) + both * weight, count - x)


@inlined
def _lift_inner_rows(grid: np.ndarray, at: int, end: int, width: int, weights: tuple[float, ...], count: int) -> None:
    """All four steps down one vector of columns, with the rows between them in registers."""
    a, b = load_up_to(grid, at - 4 * width, count), load_up_to(grid, at - 3 * width, count)
    c, d = load_up_to(grid, at - 2 * width, count), load_up_to(grid, at - width, count)
    while at < end:
        later = load_up_to(grid, at + width, count)
        leader = load_up_to(grid, at, count) + (d + later) * weights[0]
        d += (c + leader) * weights[1]
        c += (b + d) * weights[2]
        store_up_to(grid, at - 3 * width, b + (a + c) * weights[3], count)
        store_up_to(grid, at - 2 * width, c, count)
        a, b, c, d, at = c, d, leader, later, at + 2 * width
    store_up_to(grid, at - 3 * width, b, count)
    store_up_to(grid, at - 2 * width, c, count)


@helper
def lift_rows(grid: np.ndarray, start: int, n_rows: int, width: int, inverse: bool) -> None:
    """In place, from row to row. Each step follows one row behind the step before it."""
    weights = (-LIFTS[3], -LIFTS[2], -LIFTS[1], -LIFTS[0]) if inverse else (LIFTS[0], LIFTS[1], LIFTS[2], LIFTS[3])
    for first in range(start, start + width, CHUNK):
        count, leader = min(CHUNK, start + width - first), 1 - inverse
        while leader < n_rows + 3:
            if 4 <= leader < n_rows - 1:
                last = min(leader + ROWS_AT_ONCE, n_rows - 1)
                for x in range(0, count, LANES):
                    at, end = first + leader * width + x, first + last * width + x
                    if count - x >= LANES:
                        _lift_inner_rows(grid, at, end, width, weights, LANES)
                    else:
                        _lift_inner_rows(grid, at, end, width, weights, count - x)
                leader = last + ((last - leader) & 1)
                continue
            for step in range(max(leader - n_rows + 1, 0), min(leader + 1, 4)):
                row = leader - step
                above, below = first + abs(row - 1) * width, first + _mirrored(row + 1, n_rows) * width
                _lift_one_row(grid, first + row * width, above, below, weights[step], count)
            leader += 2


@inlined
def interpolate_lines(coarse: np.ndarray, start: int, n_rows: int, width: int, lines: np.ndarray) -> None:
    """Three lifts of a copy of the coarse cells come to the taps (-1, 9, 9, -1) / 16."""
    third, count = lines.size // 3, (width + 1) >> 1
    for row in range(n_rows):
        for x in range(0, count, LANES):
            cells, at = load_up_to(coarse, start + row * count + x, count - x), row * pitch_of(width) + x
            store(lines, at, cells)
            store(lines, third + at, splat(0, float32))
            store(lines, 2 * third + at, cells)
    _lift_odds(lines, 2 * third, n_rows, width, float32(0.5))
    _lift_evens(lines, 2 * third, n_rows, width, float32(-0.5))
    _lift_odds(lines, 2 * third, n_rows, width, float32(0.25))


@helper
def interpolate_rows(grid: np.ndarray, start: int, n_rows: int, width: int) -> None:
    """In place: the odd rows from the even ones."""
    for row in range(1, n_rows, 2):
        a, b = start + _mirrored(row - 3, n_rows) * width, start + (row - 1) * width
        c, d = start + _mirrored(row + 1, n_rows) * width, start + _mirrored(row + 3, n_rows) * width
        for x in range(0, width, LANES):
            near, far = load(grid, b + x) + load(grid, c + x), load(grid, a + x) + load(grid, d + x)
            store_up_to(grid, start + row * width + x, near * float32(9 / 16) - far * float32(1 / 16), width - x)
