"""Zeroing takes decoded values near zero back to it. Where zeros lie among noise, that costs less than a mask."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


def near_zero(parts: np.ndarray, valid: np.ndarray | None, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions and the magnitudes of the valid cells that lie within `reach` of zero, but not on it."""
    sizes = np.abs(parts.astype(np.float64))
    is_near = (sizes > 0) & (sizes <= reach)
    cells = np.flatnonzero(is_near if valid is None else is_near & valid)
    return cells, sizes.take(cells)


class Zeroing(NamedTuple):
    """Of the cells within `reach`, those within `radius` become zero. The exceptions do the opposite."""

    reach: float
    radius: float
    exceptions: np.ndarray  # Rising places among the cells within `reach`.

    def write(self, writer: Writer) -> None:
        writer.float64(self.reach)
        writer.float64(self.radius)
        writer.varint(self.exceptions.size)
        writer.sized(pack_numbers(np.diff(self.exceptions, prepend=-1) - 1))

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "Zeroing":
        n_cells = math.prod(shape)
        reach = reader.float64()
        radius = reader.float64()
        count = reader.varint(n_cells)
        (skips,) = unpack_numbers(reader.sized(), count)
        return cls(reach, radius, (skips.clip(0, n_cells) + 1).cumsum() - 1)

    def apply(self, parts: np.ndarray, valid: np.ndarray | None) -> None:
        """In place."""
        cells, sizes = near_zero(parts, valid, self.reach)
        if self.exceptions.size and self.exceptions[-1] >= cells.size:
            raise CorruptError("a frame's zeros do not match its values")
        is_zero = sizes <= self.radius
        is_zero[self.exceptions] ^= True
        parts.put(cells[is_zero], 0)
