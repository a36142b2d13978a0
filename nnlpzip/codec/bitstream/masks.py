"""Codes which cells are special: by whole rows where they repeat, then by vectors, and last cell by cell."""

import math

import numpy as np
from numpy import int64, uint8, uint64

from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.rans import ENCODING, Coder, code_bit
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import LANES, count_true, load, load_up_to, splat, store_up_to

SAME_ROW, UNIFORM = 2048, 2052  # Contexts. Those of single cells come first.
MARGIN = 2  # Rows above, and cells to each side, that stand for "not special".


def encode_mask(mask: np.ndarray) -> bytes:
    padded, cells = _padded(mask.shape)
    cells[:] = mask.reshape(cells.shape)
    coder = rans.new_encoder(mask.size + 2 * len(cells) + mask.size // LANES)
    _code_mask(coder, padded, cells.shape[1], _plane_rows(mask.shape))
    return rans.finish(coder)


def decode_mask(data: memoryview, shape: tuple[int, ...]) -> np.ndarray:
    coder, (padded, cells) = rans.new_decoder(data), _padded(shape)
    _code_mask(coder, padded, cells.shape[1], _plane_rows(shape))
    rans.check_end(coder)
    return cells.astype(bool).reshape(shape)


def _plane_rows(shape: tuple[int, ...]) -> int:
    return math.prod(shape[-2:-1])


def _padded(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    n_rows, width = math.prod(shape[:-1]), shape[-1]
    padded = np.zeros((n_rows + MARGIN) * (width + 2 * MARGIN) + 2 * LANES, uint8)
    return padded, padded[: -2 * LANES].reshape(n_rows + MARGIN, -1)[MARGIN:, MARGIN:-MARGIN]


@inlined
def _all_are(cells: np.ndarray, at: int, count: int, value: int) -> bool:
    return bool(count_true(load_up_to(cells, at, count) != 0) == count * value)


@helper
def _code_cells(coder: Coder, cells: np.ndarray, start: int, count: int, pitch: int, behind: int) -> None:
    for at in range(start, start + count):
        context = int64(cells[uint64(at - behind)]) if behind else 0
        for offset in (
            1,
            2,
            pitch - 2,
            pitch - 1,
            pitch,
            pitch + 1,
            pitch + 2,
            2 * pitch - 1,
            2 * pitch,
            2 * pitch + 1,
        ):
            context = 2 * context + cells[uint64(at - offset)]
        cells[uint64(at)] = code_bit(coder, context, int64(cells[uint64(at)]))


@kernel
def _code_mask(coder: Coder, cells: np.ndarray, width: int, plane_rows: int) -> None:
    pitch, same, uniform = width + 2 * MARGIN, 0, 1
    for row in range((cells.size - 2 * LANES) // pitch - MARGIN):
        start, behind = (row + MARGIN) * pitch + MARGIN, plane_rows * pitch * (row >= plane_rows)
        model, n_changed = start - (behind or pitch), 0
        for x in range(0, width * coder.state[ENCODING], LANES):
            n_changed += count_true(load_up_to(cells, start + x, width - x) != load_up_to(cells, model + x, width - x))
        same = code_bit(coder, SAME_ROW + 2 * (behind > 0) + same, int64(n_changed == 0))
        for at in range(start, start + width, LANES):
            count, left = min(start + width - at, LANES), int64(cells[at - 1])
            if same:
                store_up_to(cells, at, load(cells, at - start + model), count)
                continue
            above, back = _all_are(cells, at - pitch, count, left), _all_are(cells, at - start + model, count, left)
            context = UNIFORM + 8 * left + 4 * above + 2 * back + uniform
            uniform = code_bit(coder, context, int64(_all_are(cells, at, count, left)))
            if uniform:
                store_up_to(cells, at, splat(left, uint8), count)
            else:
                _code_cells(coder, cells, at, count, pitch, behind)
