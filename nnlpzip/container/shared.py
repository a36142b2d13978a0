"""Shared records, which hold what the files of a group have in common, and the references to them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnlpzip import arrays
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.bodies import unpacked_size
from nnlpzip.container.dtypes import coded_dtype, read_dtype, write_dtype
from nnlpzip.errors import CorruptError
from nnlpzip.limits import MAX_RANK, check_limit

# Frozen: the first byte of a shared record.
_BYTES = 0
_VALUES = 1

SHARED_RECORD_BYTES = 256  # Frozen: what a shared record counts for in `MAX_SHARED_BYTES`, beside its contents.


class Link(NamedTuple):
    """How far a shared record lies before the one that uses it. The bytes find it, and the records confirm it."""

    n_bytes: int
    n_records: int

    def pack(self) -> bytes:
        writer = Writer()
        writer.varint(self.n_bytes)
        writer.varint(self.n_records)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader) -> "Link":
        return cls(reader.varint(), reader.varint())


def pack_shared_bytes(packed: bytes) -> bytes:
    """From the body of a record of bytes."""
    return bytes([_BYTES]) + packed


def pack_shared_values(dtype: np.dtype, shape: tuple[int, ...], payload: bytes) -> bytes:
    writer = Writer([_VALUES])
    write_dtype(writer, coded_dtype(dtype))
    for value in (len(shape), *shape):
        writer.varint(value)
    return bytes(writer) + payload


def pack_shared(n_users: int, contents: bytes) -> bytes:
    writer = Writer()
    writer.varint(n_users)
    return bytes(writer) + contents


def pack_step(step: int, mends: bytes = b"") -> bytes:
    """What follows the link in a frame."""
    writer = Writer()
    writer.varint(step)
    return bytes(writer) + mends


@dataclass(frozen=True)
class SharedBody:
    n_users: int
    dtype: np.dtype | None  # None: it holds bytes.
    shape: tuple[int, ...]
    payload: memoryview  # Or the body of a record of bytes.
    n_unpacked_bytes: int

    @classmethod
    def read(cls, reader: Reader) -> "SharedBody":
        n_users = reader.varint()
        if not n_users:
            raise CorruptError("nothing shares it")
        if reader.varint(_VALUES) == _BYTES:
            packed = reader.rest()
            return cls(n_users, None, (), packed, unpacked_size(packed))
        dtype = coded_dtype(read_dtype(reader))
        shape = tuple(reader.varint() for _ in range(reader.varint(MAX_RANK)))
        n_values = math.prod(shape)
        if not n_values * dtype.itemsize:
            raise CorruptError("it holds no values")
        check_limit("the number of values in a frame", n_values, arrays.MAX_FRAME_VALUES)
        check_limit("a frame's size in bytes", n_values * dtype.itemsize, arrays.MAX_FRAME_BYTES)
        return cls(n_users, dtype, shape, reader.rest(), n_values * dtype.itemsize)
