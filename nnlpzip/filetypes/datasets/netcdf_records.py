"""Arrays that are interleaved in a file: each record holds one row of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from nnlpzip.container.parts import ArraySpec, Region, region_shape, storage_bytes
from nnlpzip.errors import InputError
from nnlpzip.system.streams import Source

_WINDOW_BYTES = 1 << 22
_SEEK_BYTES = 1 << 12  # Moving about this much costs as much as a seek, so smaller records go many at a time.


@dataclass(frozen=True)
class Column:
    """One of the interleaved arrays."""

    spec: ArraySpec
    start: int  # Of its first row in the file.
    record_bytes: int

    def read(self, source: Source, region: Region) -> np.ndarray:
        slab = np.empty(region_shape(region), self.spec.dtype)
        for position, n_bytes, rows in self._windows(region, slab):
            source.seek(position)
            if len(window := source.read_rows(1, n_bytes)) < n_bytes:
                raise InputError("it ends in the middle of a record")
            rows[:] = self._rows_in(window, rows)
        return slab

    def write(self, stream: BinaryIO, region: Region, slab: np.ndarray) -> None:
        for position, n_bytes, rows in self._windows(region, slab):
            window = bytearray(n_bytes)
            if len(rows) > 1:
                stream.seek(position)
                stream.readinto(window)  # type: ignore[attr-defined]
            self._rows_in(window, rows)[:] = rows
            stream.seek(position)
            stream.write(window)

    def _windows(self, region: Region, slab: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """Stretches of the file, as position and size, each with the rows of the slab's bytes that lie in it."""
        rows = np.frombuffer(storage_bytes(slab), np.uint8).reshape(len(slab), -1)
        sizes = [size or 0 for size in self.spec.shape]
        within = sum(axis.start * math.prod(sizes[index + 1 :]) for index, axis in enumerate(region) if index)
        start = self.start + region[0].start * self.record_bytes + within * slab.itemsize
        step = _WINDOW_BYTES // self.record_bytes if self.record_bytes < _SEEK_BYTES else 1
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            yield start + first * self.record_bytes, (len(some) - 1) * self.record_bytes + some.shape[1], some

    def _rows_in(self, window: bytearray | memoryview, rows: np.ndarray) -> np.ndarray:
        return np.ndarray(rows.shape, np.uint8, window, strides=(self.record_bytes, 1))
