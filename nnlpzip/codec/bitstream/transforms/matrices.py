"""Dense orthogonal transforms along one axis. Sums run in a fixed order, so no BLAS is used."""

import math

import numpy as np
from numpy import float32, int64, uint64

from nnlpzip.codec.bitstream.constants import MAX_MATRIX_SIDE
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import LANES, count_true, load, load_up_to, prefetch, scratch, splat, store, store_up_to

PANEL_SIZE = MAX_MATRIX_SIDE * LANES  # Memory only: one vector of columns, copied to the stack.
N_ROW_GROUPS = 64  # Speed only: the groups of four rows that share each panel.


def along_axis(grid: np.ndarray, axis: int, matrix: np.ndarray, transpose: np.ndarray) -> np.ndarray:
    """Multiply each line along `axis` by `matrix`."""
    side = grid.shape[axis]
    inner = math.prod(grid.shape[axis + 1 :])
    grid = np.ascontiguousarray(grid)
    result = np.empty((*grid.shape[:axis], len(matrix), *grid.shape[axis + 1 :]), float32)
    if inner == 1:
        _multiply(grid.reshape(-1, side), transpose.reshape(1, side, -1), result.reshape(-1))
    else:
        _multiply(matrix, grid.reshape(-1, side, inner), result.reshape(-1))
    return result


@inlined
def _used_length(row: np.ndarray, length: int) -> int:
    """`length`, less whole vectors of zeros at its end."""
    while length > 0:
        last_vector = (length - 1) & -LANES
        if count_true(load_up_to(row, last_vector, row.size - last_vector) != 0):
            break
        length = last_vector
    return length


@kernel
def _multiply(left: np.ndarray, rights: np.ndarray, results: np.ndarray) -> None:
    """`left` times each of `rights`, four rows by one vector at a time. Zeros at the end of a sum are skipped."""
    n_rows, depth = left.shape
    width = rights.shape[2]
    panel = scratch(PANEL_SIZE, float32)
    used = scratch(N_ROW_GROUPS, int64)
    for first_row in range(0, n_rows, 4 * N_ROW_GROUPS):
        end_row = min(first_row + 4 * N_ROW_GROUPS, n_rows)
        last = n_rows - 1
        for row in range(first_row, end_row):
            group = uint64((row - first_row) >> 2)
            used[group] = max(used[group] if row & 3 else 0, _used_length(left[row], depth))
        for batch in range(len(rights)):
            for column in range(0, width, LANES):
                n_filled = 0
                for k in range(depth):
                    source = (batch * depth + k) * width + column
                    cells = load_up_to(rights, source, width - column)
                    prefetch(rights, source + LANES)
                    store(panel, k * LANES, cells)
                    n_filled = k + 1 if count_true(cells != 0) else n_filled
                for row in range(first_row, end_row, 4):
                    r0 = left[row]
                    r1 = left[min(row + 1, last)]
                    r2 = left[min(row + 2, last)]
                    r3 = left[min(row + 3, last)]
                    a = b = c = d = splat(0, float32)
                    for k in range(min(n_filled, used[uint64((row - first_row) >> 2)])):
                        factor = load(panel, k * LANES)
                        at = uint64(k)
                        a = a + factor * r0[at]
                        b = b + factor * r1[at]
                        c = c + factor * r2[at]
                        d = d + factor * r3[at]
                    for offset, sums in enumerate((a, b, c, d)):
                        if row + offset < n_rows:
                            target = (batch * n_rows + row + offset) * width + column
                            prefetch(results, target + LANES)
                            store_up_to(results, target, sums, width - column)
