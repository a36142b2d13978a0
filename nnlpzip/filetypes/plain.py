"""Arrays whose values lie in a file one after another: what most formats are made of."""

import math
from collections.abc import Iterator

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import (
    ArraySource,
    ArraySpec,
    DecodedArray,
    DecodedPart,
    Region,
    region_shape,
    storage_bytes,
)
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.base import Outlet
from nnlpzip.system.streams import Sink, Source

MIN_VALUES = 32  # In a file of many arrays, smaller ones stay among its exact bytes, where they cost less.
_BLOCK_VALUES = 1 << 16  # Odd widths are converted in blocks that stay in the cache.


def value_bytes(spec: ArraySpec) -> int:
    return spec.sample_bytes or spec.dtype.itemsize


def row_bytes(spec: ArraySpec) -> int:
    return value_bytes(spec) * math.prod(size or 0 for size in spec.shape[1:])


def array_at(
    source: Source, spec: ArraySpec, traits: ArrayTraits, *, unit: float = 1.0, most_rows: int | None = None
) -> ArraySource:
    """The array that starts where `source` stands. One of unknown length runs to the end, or for `most_rows`."""
    start = source.position

    def read_known(region: Region) -> np.ndarray:
        if not any(axis.start for axis in region):
            source.seek(start)
        shape = region_shape(region)
        data = source.read_rows(math.prod(shape), value_bytes(spec))
        if len(data) < math.prod(shape) * value_bytes(spec):
            raise InputError("it ends in the middle of an array")
        return values_from(data, spec).reshape(shape, order="F" if spec.fortran else "C")

    def read_live(region: Region) -> np.ndarray:
        n_rows = min(region[0].stop, math.inf if most_rows is None else most_rows) - region[0].start
        data = source.read_rows(int(n_rows), row_bytes(spec), live=True)
        return values_from(data, spec).reshape(-1, *region_shape(region)[1:])

    def has_ended() -> bool:
        is_full = most_rows is not None and source.position - start >= most_rows * row_bytes(spec)
        return is_full or (source.ended and len(source.peek(row_bytes(spec))) < row_bytes(spec))

    read = read_live if spec.open_ended else read_known
    return ArraySource(spec, read, traits, rereadable=source.size is not None, unit=unit, has_ended=has_ended)


def write_array(array: DecodedArray, sink: Sink) -> int:
    """Write the values in storage order, and return how many bytes they took."""
    spec, start = array.spec, sink.position
    for _, slab in array.slabs:
        sink.write(stored_values(slab, spec))
        if spec.open_ended:
            sink.flush()  # Someone may be listening.
    return sink.position - start


def stored_values(slab: np.ndarray, spec: ArraySpec) -> memoryview:
    """A slab's bytes as they lie in a file."""
    return storage_bytes(_narrowed(slab, spec) if spec.sample_bytes else slab, spec.fortran)


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    """For the types whose file is just their parts, end to end."""
    concatenate(parts, sink)


def concatenate(parts: Iterator[DecodedPart], sink: Sink) -> None:
    for part in parts:
        if isinstance(part, bytes):
            sink.write(part)
        else:
            write_array(part, sink)


def next_bytes(parts: Iterator[DecodedPart]) -> bytes:
    if not isinstance(part := next(parts, None), bytes):
        raise CorruptError("bytes that the file's format needs are missing")
    return part


def next_array(parts: Iterator[DecodedPart]) -> DecodedArray:
    if not isinstance(part := next(parts, None), DecodedArray):
        raise CorruptError("an array that the file's format needs is missing")
    return part


def _halves(spec: ArraySpec) -> np.dtype:
    """A sample of 3, 5, 6 or 7 bytes as two overlapping integers, which NumPy moves far faster than single bytes."""
    order, half = spec.dtype.str[0], spec.dtype.itemsize // 2
    if spec.dtype.kind != "i" or not half < spec.sample_bytes < spec.dtype.itemsize:
        raise CorruptError("an array has a sample width that its type cannot have")
    offsets = [0, spec.sample_bytes - half]
    fields = {"names": ["low", "high"], "formats": [f"{order}u{half}", f"{order}i{half}"]}
    return np.dtype({**fields, "offsets": offsets if order == "<" else offsets[::-1]})  # type: ignore[call-overload]


def values_from(data: memoryview, spec: ArraySpec) -> np.ndarray:
    """The values that these bytes of a file hold, in one dimension."""
    if not spec.sample_bytes:
        return np.frombuffer(data, spec.dtype)
    narrow = np.frombuffer(data, _halves(spec))
    values = np.empty(len(narrow), spec.dtype)
    for start in range(0, len(values), _BLOCK_VALUES):
        block, wide = narrow[start : start + _BLOCK_VALUES], values[start : start + _BLOCK_VALUES]
        wide[:] = block["high"]
        wide <<= 8 * spec.sample_bytes - 4 * spec.dtype.itemsize
        wide |= block["low"]
    return values


def _narrowed(slab: np.ndarray, spec: ArraySpec) -> np.ndarray:
    values = slab.reshape(-1)
    narrow = np.empty(len(values), _halves(spec))
    for start in range(0, len(values), _BLOCK_VALUES):
        block, wide = narrow[start : start + _BLOCK_VALUES], values[start : start + _BLOCK_VALUES]
        block["low"] = wide
        block["high"] = wide >> (8 * spec.sample_bytes - 4 * spec.dtype.itemsize)
    return narrow
