"""Gives values to cells that hold no sample, so that they cost their neighbours as little as possible."""

import math

import numpy as np
from numpy import float32, uint8, uint64

from nnlpzip.kernels.jit import kernel

EXTENSION_RINGS = 2  # How many cells deep known values are extended into a hole.


def as_volume(grid: np.ndarray) -> np.ndarray:
    """In three axes: leading ones are merged, or added."""
    n_rows, n_columns = (1, *grid.shape)[-2:]
    return grid.reshape(math.prod(grid.shape[:-2]), n_rows, n_columns)


def extend_into_holes(grid: np.ndarray, valid: np.ndarray) -> None:
    """In place: twice over, each hole that touches known cells takes their mean. The decoder does the same."""
    spread_means(as_volume(grid), as_volume(valid.astype(uint8)), EXTENSION_RINGS, 0)


@kernel
def spread_means(volume: np.ndarray, rings: np.ndarray, n_rings: int, n_relaxations: int) -> None:
    """`rings` starts as 1 at known cells and 0 at holes. A relaxation sets every hole to the mean of its faces."""
    nz, ny, nx = volume.shape
    for sweep in range(1, n_rings + n_relaxations + 1):
        relaxing = sweep > n_rings
        for z in range(nz):
            for y in range(ny):
                for x in range(nx):
                    if rings[z, y, x] == 1 or (rings[z, y, x] and not relaxing):
                        continue
                    summed = float32(0)
                    count = float32(0)
                    for dz, dy, dx in ((0, 0, -1), (0, 0, 1), (0, -1, 0), (0, 1, 0), (-1, 0, 0), (1, 0, 0)):
                        if 0 <= z + dz < nz and 0 <= y + dy < ny and 0 <= x + dx < nx:
                            cell = uint64(z + dz), uint64(y + dy), uint64(x + dx)
                            if relaxing or 0 < rings[cell] <= sweep:
                                summed = summed + volume[cell]
                                count = count + float32(1)
                    if count:
                        volume[z, y, x] = summed / count
                        rings[z, y, x] = sweep + 1


_RELAXATIONS = 3  # Encoder only: the sweeps that smooth each level of a fill.


def fill_holes(grid: np.ndarray, valid: np.ndarray) -> None:
    """In place: a smooth fill, from coarse to fine."""
    volume = as_volume(grid)
    known = as_volume(valid)
    if known.all():
        return
    volume[~known] = 0
    if not known.any():
        return
    coarse = np.zeros([(size + 1) // 2 for size in volume.shape], float32)
    counts = np.zeros(coarse.shape, float32)
    _gather_coarse(volume, known.view(uint8), coarse, counts)
    coarse /= np.maximum(counts, 1)
    fill_holes(coarse, counts > 0)
    _scatter_coarse(coarse, known.view(uint8), volume)
    spread_means(volume, known.astype(uint8), EXTENSION_RINGS, _RELAXATIONS)


@kernel
def _gather_coarse(volume: np.ndarray, known: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    for z in range(volume.shape[0]):
        for y in range(volume.shape[1]):
            row = volume[z, y]
            flags = known[z, y]
            row_sums = sums[z >> 1, y >> 1]
            row_counts = counts[z >> 1, y >> 1]
            for x in range(row.size):
                row_sums[uint64(x >> 1)] += row[x]
                row_counts[uint64(x >> 1)] += flags[x]


@kernel
def _scatter_coarse(coarse: np.ndarray, known: np.ndarray, volume: np.ndarray) -> None:
    for z in range(volume.shape[0]):
        for y in range(volume.shape[1]):
            row = volume[z, y]
            flags = known[z, y]
            source = coarse[z >> 1, y >> 1]
            for x in range(row.size):
                if not flags[x]:
                    row[x] = source[uint64(x >> 1)]


def bridge_holes(rows: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """In place: straight lines across the holes of each row."""
    for row, known in zip(rows, valid, strict=True):
        if not known.any():
            row[:] = 0
        elif not known.all():
            changes = np.flatnonzero(known[1:] != known[:-1])
            rims = np.unique(changes + known[changes + 1])
            holes = np.flatnonzero(~known)
            row[holes] = np.interp(holes, rims, row[rims])
    return rows
