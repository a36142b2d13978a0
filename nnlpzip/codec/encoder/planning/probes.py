"""Thin samples of a grid for the planner, and their rough cost."""

import math

import numpy as np
from numpy import float32, int32, int64, uint64

from nnlpzip.codec.bitstream.layers.plan import MAX_AXES
from nnlpzip.codec.bitstream.transforms import filters
from nnlpzip.codec.bitstream.transforms.cosines import cosines_along
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import (
    LANES,
    convert,
    load,
    load_up_to,
    minimum,
    reinterpret,
    scratch,
    splat,
    store_up_to,
    total,
)


@kernel
def cost_of(coefficients: np.ndarray, step: float) -> float:
    """Rough bits for each cell: the mean of log2(1 + energy) / 2, by a parabola within each octave."""
    summed, per_step = splat(0, float32), float32(1 / step)
    for at in range(0, coefficients.size, LANES):
        value = load_up_to(coefficients, at, coefficients.size - at) * per_step
        bits = reinterpret(minimum(value * value, 1e30) + 1, int32) - (127 << 23)
        within = convert(bits & (1 << 23) - 1, float32) * 2.0**-23
        summed += convert(bits, float32) * 2.0**-23 + within * (1 - within) * (0.42 - 0.15 * within)
    return 0.5 * float(total(summed)) / coefficients.size


@kernel
def _lift_each_row(rows: np.ndarray, n_levels: int, lines: np.ndarray) -> None:
    """In place: the wavelet of each row, with its coarse cells first."""
    width = rows.shape[1]
    for depth in range(n_levels):
        pitch, gains = filters.pitch_of(width), filters.GAINS[min(depth, len(filters.GAINS) - 1)]
        batch = filters.batch_of(width)
        for first in range(0, len(rows) * (width > 1), batch):
            n_rows = min(batch, len(rows) - first)
            for row in range(n_rows):
                filters.take_row(rows, (first + row) * rows.shape[1], width, lines, row * pitch)
            filters.lift_lines(lines, n_rows, width, False)
            for row in range(n_rows):
                for odd in range(2):
                    source, count = row * pitch + odd * (lines.size // 3), (width + 1 - odd) >> 1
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
    places, (_, stride, length) = scratch(MAX_AXES, int64), axes[-1]
    for patch in range(n_patches):
        corner = 0
        for turn in range(len(axes)):
            place = ((patch + 0.5) / n_patches + 0.37 * turn * patch) % 1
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
                places[axis], corner = 0, corner - axes[axis, 2] * axes[axis, 1]


def probe_along(grid: np.ndarray, axis: int, length: int, n_cells: int) -> np.ndarray:
    """Lines along `axis`. They come in small patches, each with a cosine transform across it."""
    widest = 8 if grid.ndim == 2 or (grid.ndim == 3 and 128 * length <= n_cells) else 4 if grid.ndim == 3 else 2
    axes = [(size, math.prod(grid.shape[index + 1 :]), min(widest, size)) for index, size in enumerate(grid.shape)]
    own = axes.pop(axis)
    sides = [side for _, _, side in axes]
    n_patches = min(max(n_cells // (math.prod(sides) * length), 2), grid.size // (math.prod(sides) * length))
    probe = np.empty((*sides, n_patches * length), float32)
    _copy_patches(grid.reshape(-1), np.array([*axes, (*own[:2], length)]), n_patches, probe.reshape(-1))
    for position, side in enumerate(sides):
        if side > 1:
            cosines_along(probe, position, out=probe)
    return probe.reshape(-1, length)
