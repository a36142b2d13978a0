"""What the encoder puts in holes, so that they cost a transform little."""

import numpy as np
from numpy import float32, uint8, uint64

from nnlpzip.codec.bitstream.constants import EXTENSION_RINGS
from nnlpzip.codec.bitstream.transforms.holes import as_volume, spread_means
from nnlpzip.kernels.jit import kernel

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
