"""Arrays that are interleaved in a file: each record holds an equal share of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.parts import ArraySpec, DecodedPart, Region, region_shape
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.integers import n_values
from nnlpzip.filetypes.plain import concatenate, next_array, stored_values, value_bytes, values_from
from nnlpzip.system.streams import Sink, Source

MAX_FILE_BYTES = 1 << 50
_WINDOW_BYTES = 1 << 22
_SEEK_BYTES = 1 << 12  # Moving about this much costs as much as a seek, so smaller records go many at a time.


@dataclass(frozen=True)
class Records:
    count: int = 0
    record_bytes: int = 0

    def pack(self) -> Writer:
        description = Writer()
        description.varint(self.count)
        description.varint(self.record_bytes)
        return description

    @classmethod
    def unpack(cls, description: Reader) -> Self:
        records = cls(description.varint(MAX_FILE_BYTES), description.varint(MAX_FILE_BYTES))
        if records.count * records.record_bytes >= MAX_FILE_BYTES:
            raise CorruptError("the file's records are too large")
        return records

    def write_file(self, parts: Iterator[DecodedPart], stream: BinaryIO) -> None:
        """An empty part marks where the records begin. What precedes and follows them is concatenated."""
        if self.count:
            concatenate(iter(lambda: next(parts, b""), b""), Sink(stream))
            self._interleave(parts, stream)
        concatenate(parts, Sink(stream))

    def _interleave(self, parts: Iterator[DecodedPart], stream: BinaryIO) -> None:
        start = stream.tell()
        n_filled_bytes = 0
        while n_filled_bytes < self.record_bytes:
            array = next_array(parts)
            spec = array.spec
            column = Column(spec, start + n_filled_bytes, self)
            n_filled_bytes += column.width_bytes
            is_uneven = spec.open_ended or n_values(spec) % self.count
            if is_uneven or spec.fortran or n_filled_bytes > self.record_bytes:
                raise CorruptError("an array does not fit the file's records")
            for region, slab in array.slabs:
                column.write(stream, region, slab)
        stream.seek(start + self.count * self.record_bytes)


@dataclass(frozen=True)
class Column:
    """One of the interleaved arrays."""

    spec: ArraySpec
    start: int  # Of its first value in the file.
    records: Records

    @property
    def width_bytes(self) -> int:
        """Its share of a record."""
        return n_values(self.spec) // self.records.count * value_bytes(self.spec)

    def read(self, source: Source, region: Region) -> np.ndarray:
        shape = region_shape(region)
        data = np.empty(math.prod(shape) * value_bytes(self.spec), np.uint8)
        for position, n_bytes, rows in self._windows(region, data):
            source.seek(position)
            if len(window := source.read_rows(1, n_bytes)) < n_bytes:
                raise InputError("it ends in the middle of a record")
            rows[:] = self._rows_in(window, rows)
        return values_from(data.data, self.spec).reshape(shape)

    def write(self, stream: BinaryIO, region: Region, slab: np.ndarray) -> None:
        data = np.frombuffer(stored_values(slab, self.spec), np.uint8)
        for position, n_bytes, rows in self._windows(region, data):
            stream.seek(position)
            if len(rows) == 1:
                stream.write(rows.data)
                continue
            window = bytearray(n_bytes)
            stream.readinto(window)  # type: ignore[attr-defined]
            self._rows_in(window, rows)[:] = rows
            stream.seek(position)
            stream.write(window)

    def _windows(self, region: Region, data: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """Stretches of the file, as position and size, each with the rows of the slab's bytes that lie in it."""
        width, stride = self.width_bytes, self.records.record_bytes
        sizes = [size or 0 for size in self.spec.shape]
        first_value = sum(axis.start * math.prod(sizes[index + 1 :]) for index, axis in enumerate(region))
        record, within = divmod(first_value * value_bytes(self.spec), width)
        most_rows = _WINDOW_BYTES // stride if stride < _SEEK_BYTES else 1
        while data.size:
            row_bytes = min(width - within, data.size)  # A slab may begin and end inside a record.
            n_rows = min(data.size // width, most_rows) if row_bytes == width else 1
            rows = data[: n_rows * row_bytes].reshape(n_rows, row_bytes)
            yield self.start + record * stride + within, (n_rows - 1) * stride + row_bytes, rows
            data = data[rows.size :]
            record += n_rows
            within = 0

    def _rows_in(self, window: bytearray | memoryview, rows: np.ndarray) -> np.ndarray:
        return np.ndarray(rows.shape, np.uint8, window, strides=(self.records.record_bytes, 1))
