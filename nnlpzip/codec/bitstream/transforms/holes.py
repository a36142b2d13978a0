"""Gives values to cells that hold no sample, so that they cost their neighbours as little as possible."""

import math

import numpy as np
from numpy import float32, uint8, uint64

from nnlpzip.codec.bitstream.constants import EXTENSION_RINGS
from nnlpzip.kernels.jit import kernel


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
