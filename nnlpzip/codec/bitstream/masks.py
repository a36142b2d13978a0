"""Codes which cells are special: by whole rows where they repeat, then by runs, and last cell by cell."""

import math

import numpy as np
from numpy import int64, uint8, uint64

from nnlpzip.codec.bitstream.constants import MASK_MARGIN, MASK_RUN_CELLS, MASK_SAME_ROW_CONTEXT, MASK_UNIFORM_CONTEXT
from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.rans import ENCODING, Coder, code_bit
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import LANES, count_true, load, load_up_to, splat, store_up_to

MASK_SPARE_CELLS = 2 * LANES  # Memory only: room for whole vectors to be loaded at the end of the last row.


def encode_mask(mask: np.ndarray) -> bytes:
    padded, cells = _padded(mask.shape)
    cells[:] = mask.reshape(cells.shape)
    coder = rans.new_encoder(mask.size + 2 * len(cells) + mask.size // MASK_RUN_CELLS)
    _code_mask(coder, padded, cells.shape[1], _plane_rows(mask.shape))
    return rans.finish(coder)


def decode_mask(data: memoryview, shape: tuple[int, ...]) -> np.ndarray:
    coder = rans.new_decoder(data)
    padded, cells = _padded(shape)
    _code_mask(coder, padded, cells.shape[1], _plane_rows(shape))
    rans.check_end(coder)
    return cells.astype(bool).reshape(shape)


def _plane_rows(shape: tuple[int, ...]) -> int:
    return math.prod(shape[-2:-1])


def _padded(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Flat zeros with the margins, and a (row, cell) view of the mask within them."""
    n_rows = math.prod(shape[:-1]) + MASK_MARGIN
    pitch = shape[-1] + 2 * MASK_MARGIN
    padded = np.zeros(n_rows * pitch + MASK_SPARE_CELLS, uint8)
    rows = padded[:-MASK_SPARE_CELLS].reshape(n_rows, pitch)
    return padded, rows[MASK_MARGIN:, MASK_MARGIN:-MASK_MARGIN]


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
    pitch = width + 2 * MASK_MARGIN
    same = 0
    uniform = 1
    for row in range((cells.size - MASK_SPARE_CELLS) // pitch - MASK_MARGIN):
        start = (row + MASK_MARGIN) * pitch + MASK_MARGIN
        behind = plane_rows * pitch if row >= plane_rows else 0  # How far back the plane before lies.
        pattern = start - (behind or pitch)  # The row that this one may repeat.
        n_changed = 0
        for x in range(0, width * coder.state[ENCODING], LANES):  # A decoder has nothing to compare yet.
            own = load_up_to(cells, start + x, width - x)
            n_changed += count_true(own != load_up_to(cells, pattern + x, width - x))
        same = code_bit(coder, MASK_SAME_ROW_CONTEXT + 2 * (behind > 0) + same, int64(n_changed == 0))
        for at in range(start, start + width, MASK_RUN_CELLS):
            count = min(start + width - at, MASK_RUN_CELLS)
            if same:
                store_up_to(cells, at, load(cells, at - start + pattern), count)
                continue
            left = int64(cells[at - 1])
            above = _all_are(cells, at - pitch, count, left)
            back = _all_are(cells, at - start + pattern, count, left)
            context = MASK_UNIFORM_CONTEXT + 8 * left + 4 * above + 2 * back + uniform
            uniform = code_bit(coder, context, int64(_all_are(cells, at, count, left)))
            if uniform:
                store_up_to(cells, at, splat(left, uint8), count)
            else:
                _code_cells(coder, cells, at, count, pitch, behind)
