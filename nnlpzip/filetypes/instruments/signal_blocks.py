"""Arrays of (time, signal) whose share of a record, a block, holds one signal after another."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.container.parts import ArraySpec, DecodedArray, DecodedPart, Region
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes.records import Column, Records
from nnlpzip.system.streams import Source

MAX_BLOCK_VALUES = 1 << 20  # Frozen. A block is transposed in memory.


def reader(source: Source, spec: ArraySpec, start: int, records: Records) -> Callable[[Region], np.ndarray]:
    shape = _stored_shape(spec, records)
    if shape is None:
        return functools.partial(Column(spec, start, records).read, source)
    _, n_signals, n_rows = shape
    column = Column(replace(spec, shape=shape), start, records)

    def read(region: Region) -> np.ndarray:
        rows, signals = region
        first, n_before = divmod(rows.start, n_rows)
        stop = -(-rows.stop // n_rows)
        blocks = column.read(source, (slice(first, stop), slice(0, n_signals), slice(0, n_rows)))
        values = blocks.transpose(0, 2, 1).reshape(-1, n_signals)
        return values[n_before : n_before + rows.stop - rows.start, signals]

    return read


def as_stored(part: DecodedPart, records: Records) -> DecodedPart:
    """Such an array as (record, signal, time), which is the order of the file. Other parts stay as they are."""
    if isinstance(part, bytes) or (shape := _stored_shape(part.spec, records)) is None:
        return part
    return DecodedArray(replace(part.spec, shape=shape), _whole_blocks(part, *shape[1:]))


def _stored_shape(spec: ArraySpec, records: Records) -> tuple[int, int, int] | None:
    """None if the values lie in the file in their own order."""
    if not records.count or len(spec.shape) != 2 or spec.shape[0] == records.count:
        return None
    n_rows, n_spare_rows = divmod(spec.shape[0] or 0, records.count)
    n_signals = spec.shape[1] or 0
    if n_spare_rows or not 0 < n_rows * n_signals <= MAX_BLOCK_VALUES:
        raise CorruptError("an array of signals does not fit the file's records")
    return records.count, n_signals, n_rows


def _whole_blocks(array: DecodedArray, n_signals: int, n_rows: int) -> Iterator[tuple[Region, np.ndarray]]:
    """A slab may end inside a block, whose start is then held for the next."""
    held = np.empty(0, array.spec.dtype)
    n_done = 0
    for _, slab in array.slabs:
        held = np.concatenate([held, slab.reshape(-1)], dtype=held.dtype) if held.size else slab.reshape(-1)
        n_blocks = held.size // (n_rows * n_signals)
        whole, held = np.split(held, [n_blocks * n_rows * n_signals])
        region = (slice(n_done, n_done + n_blocks), slice(0, n_signals), slice(0, n_rows))
        yield region, np.ascontiguousarray(whole.reshape(n_blocks, n_rows, n_signals).transpose(0, 2, 1))
        n_done += n_blocks
