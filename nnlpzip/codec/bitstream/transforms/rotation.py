"""A rotation fitted to the data's principal components, stored as Householder reflections.

Reflection j sends an integer vector over coordinates j and up to coordinate j. However coarsely the vectors are
rounded, their product is orthogonal, and weak components can be left out.
"""

import functools
import math
from dataclasses import dataclass
from typing import final

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.transforms.matrices import along_axis
from nnlpzip.kernels.jit import helper, kernel


@final
@dataclass(frozen=True, eq=False)
class Rotation:
    side: int
    rank: int
    entries: np.ndarray  # int64: the vectors, end to end

    @functools.cached_property
    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """The forward matrix and its transpose."""
        matrix = np.eye(self.side)
        work = np.empty((2, self.side))
        _reflect_all(self.entries, self.rank, matrix, work)
        return matrix.astype(float32), np.ascontiguousarray(matrix.T, float32)

    def along(self, grid: np.ndarray, axis: int, inverse: bool = False) -> np.ndarray:
        """A new array with each line along `axis` rotated."""
        forward, backward = self.matrices
        if inverse:
            return along_axis(grid, axis, backward, forward)
        return along_axis(grid, axis, forward, backward)


def count_entries(side: int, rank: int) -> int:
    """side + (side - 1) + ..., for `rank` vectors."""
    return rank * (2 * side - rank + 1) // 2


@helper
def reflect(entries: np.ndarray, matrix: np.ndarray, work: np.ndarray) -> None:
    """Apply one reflection to the last `entries.size` rows of `matrix`."""
    length = entries.size
    width = matrix.shape[1]
    first = len(matrix) - length
    normal = work[0]
    products = work[1]
    squared = 0.0
    for i in range(length):
        normal[i] = entries[i]
        squared += normal[i] * normal[i]
    if squared == 0:
        return
    norm = math.sqrt(squared)
    factor = 1 / (squared + abs(normal[0]) * norm)
    normal[0] += norm if normal[0] >= 0 else -norm
    for column in range(width):
        products[column] = 0
    for i in range(length):
        row = matrix[first + i]
        weight = normal[i]
        for column in range(width):
            products[column] += weight * row[column]
    for i in range(length):
        row = matrix[first + i]
        weight = normal[i] * factor
        for column in range(width):
            row[column] -= weight * products[column]


@kernel
def _reflect_all(entries: np.ndarray, rank: int, matrix: np.ndarray, work: np.ndarray) -> None:
    at = 0
    for length in range(len(matrix), len(matrix) - rank, -1):
        reflect(entries[at : at + length], matrix, work)
        at += length
