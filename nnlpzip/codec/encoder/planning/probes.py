"""Thin samples of a grid for the planner."""

import math

import numpy as np
from numpy import float32, int64, uint64

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import MAX_AXES
from nnlpzip.codec.bitstream.transforms import filters
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, load, scratch, store_up_to

PATCH_SCATTER = 0.37  # Shifts the patches differently along each axis, so that they do not lie on a diagonal.
MIN_PATCHES = 2


@kernel
def _lift_each_row(rows: np.ndarray, n_levels: int, lines: np.ndarray) -> None:
    """In place: the wavelet of each row, with its coarse cells first."""
    width = rows.shape[1]
    for depth in range(n_levels):
        pitch = filters.pitch_of(width)
        gains = constants.WAVELET_GAINS[min(depth, len(constants.WAVELET_GAINS) - 1)]
        batch = filters.batch_of(width)
        for first in range(0, len(rows) * (width > 1), batch):
            n_rows = min(batch, len(rows) - first)
            for row in range(n_rows):
                filters.take_row(rows, (first + row) * rows.shape[1], width, lines, row * pitch)
            filters.lift_lines(lines, n_rows, width, False)
            for row in range(n_rows):
                for odd in range(2):
                    source = row * pitch + odd * (lines.size // 3)
                    count = (width + 1 - odd) >> 1
                    target = (first + row) * rows.shape[1] + odd * (width - count)
                    for x in range(0, count, LANES):
                        store_up_to(rows, target + x, load(lines, source + x) * gains[odd], count - x)
        width = (width + 1) >> 1


def wavelet_of(lines: np.ndarray, n_levels: int = 5) -> np.ndarray:
    """The coefficients, in no useful order."""
    result = lines.copy()
    _lift_each_row(result, n_levels, filters.new_lines(lines.shape[1]))
    return result


@kernel
def _copy_patches(grid: np.ndarray, axes: np.ndarray, n_patches: int, probe: np.ndarray) -> None:
    """`axes` has each one's size, stride, and side in a patch. The probe is (other axes, patch, last axis)."""
    places = scratch(MAX_AXES, int64)
    _, stride, length = axes[-1]
    for patch in range(n_patches):
        corner = 0
        for turn in range(len(axes)):
            place = ((patch + 0.5) / n_patches + PATCH_SCATTER * turn * patch) % 1
            corner += int(place * (axes[turn, 0] - axes[turn, 2] + 1)) * axes[turn, 1]
            places[turn] = 0
        for at in range(patch * length, probe.size, n_patches * length):
            for x in range(length):
                probe[uint64(at + x)] = grid[uint64(corner + x * stride)]
            for axis in range(len(axes) - 2, -1, -1):
                places[axis] += 1
                corner += axes[axis, 1]
                if places[axis] < axes[axis, 2]:
                    break
                places[axis] = 0
                corner -= axes[axis, 2] * axes[axis, 1]


def _patch_side(n_axes: int, length: int, n_cells: int) -> int:
    """As wide as leaves room for two patches."""
    if n_axes == 2:
        return 8
    if n_axes == 3:
        return 8 if MIN_PATCHES * 8 * 8 * length <= n_cells else 4
    return 2


def probe_along(grid: np.ndarray, axis: int, length: int, n_cells: int) -> np.ndarray:
    """Lines along `axis`. They come in small patches, each with a cosine transform across it."""
    widest = _patch_side(grid.ndim, length, n_cells)
    axes = [(size, math.prod(grid.shape[index + 1 :]), min(widest, size)) for index, size in enumerate(grid.shape)]
    own_size, own_stride, _ = axes.pop(axis)
    sides = [side for _, _, side in axes]
    patch_cells = math.prod(sides) * length
    n_patches = min(max(n_cells // patch_cells, MIN_PATCHES), grid.size // patch_cells)
    probe = np.empty((*sides, n_patches * length), float32)
    _copy_patches(grid.reshape(-1), np.array([*axes, (own_size, own_stride, length)]), n_patches, probe.reshape(-1))
    for position, side in enumerate(sides):
        if side > 1:
            cosines_along(probe, position, out=probe)
    return probe.reshape(-1, length)
