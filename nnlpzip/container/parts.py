"""What the container holds of a file: a sequence of parts, each either exact bytes or an array.

Arrays travel as *slabs*: regions that are contiguous in the array's storage order, follow one another without
gaps, and have a bounded size. So every array is read and written front to back, and is never held whole.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.accuracy import Accuracy

BLOCK_VALUES = 1 << 16  # So many stay in the cache.

Region = tuple[slice, ...]  # One slice with a plain start and stop per axis, in the axes that the user sees.


@dataclass(frozen=True)
class ArraySpec:
    """Everything that the compressed file records about an array."""

    dtype: np.dtype
    shape: tuple[int | None, ...]  # Only `shape[0]` may be None (unknown), and only in C order.
    name: str = ""  # What `--set` matches and `info` lists. Need not be unique.
    fortran: bool = False  # Stored with the first axis fastest.
    sample_rate: int = 0  # Rows per second, or 0. Lets `d --range` cut the array.
    sample_bytes: int = 0  # What a value took in the file, if not `dtype.itemsize`: 3 for 24-bit PCM.

    @property
    def open_ended(self) -> bool:
        return self.shape[:1] == (None,)

    @property
    def empty(self) -> bool:
        return 0 in self.shape or not self.dtype.itemsize


@dataclass(frozen=True)
class ArraySource:
    """An array to compress.

    `read(region)` returns the next slab, with the region's shape, in any memory layout and in memory that it will
    not reuse. If the length is unknown it may return fewer rows than were asked for (the next region then starts
    where they stopped), and no rows at the end. All reading is done, on one thread, before the next part is
    asked for. An array without values is never read.
    """

    spec: ArraySpec
    read: Callable[[Region], np.ndarray]
    traits: ArrayTraits = field(default_factory=ArrayTraits)
    rereadable: bool = False  # Whether the slabs may be read a second time, from the first.
    unit: float = 1.0  # One step of the values in the user's units, in which `rmse` and `max_error` are given.
    slack: float = 1.0  # The way back into the file may multiply each error by this, so the target is tightened.
    rounding: float = 0.0  # The most that the way back adds to an error, if it rounds. It at most doubles one.
    least_magnitude: float | None = None  # If readers add an offset: no value is then nearer to zero than this.
    has_ended: Callable[[], bool] = lambda: False  # If its length is unknown: whether the last slab has been read.
    read_hidden: Callable[[Region], np.ndarray] | None = None  # With any values that only `lossless` keeps.


@dataclass(frozen=True)
class DecodedArray:
    """An array to restore. Slabs that are left unread are skipped when the next part is asked for.

    Each slab has `spec.dtype` and is contiguous in the storage order. A recording may have another length than it
    had when compressed (it was cut, or its length was unknown); `spec.shape[0]` is then the new length or None.
    """

    spec: ArraySpec
    slabs: Iterator[tuple[Region, np.ndarray]]
    accuracy: Callable[[], Accuracy | None] = lambda: None  # Of the slabs read so far; None while they are exact.
    excerpt: range | None = None  # The rows of the whole recording that these are, if it was cut.


# Bytes come back exactly, with the same boundaries. Each holds at most `limits.MAX_PART_BYTES`; empty ones are kept.
Part = bytes | ArraySource
DecodedPart = bytes | DecodedArray


LOST = ArraySpec(np.dtype("u1"), (0,))  # In salvage, an array with this very spec stands in for each lost record.


def is_lost(part: DecodedPart | None) -> bool:
    return isinstance(part, DecodedArray) and part.spec is LOST


def from_memory(values: np.ndarray, name: str = "", traits: ArrayTraits | None = None) -> ArraySource:
    spec = ArraySpec(values.dtype, values.shape, name, values.flags.fnc)
    return ArraySource(spec, partial(cut, values), traits or ArrayTraits(), rereadable=True)


def cut(values: np.ndarray, region: Region) -> np.ndarray:
    """A view of the region; NumPy alone would give a scalar for an array with no dimensions."""
    return values[region] if region else values


def region_shape(region: Region) -> tuple[int, ...]:
    return tuple(axis.stop - axis.start for axis in region)


def blocks(spec: ArraySpec, n_values: int = BLOCK_VALUES) -> Iterator[Region]:
    """Slabs of at most `n_values` that cover an array of known shape."""
    if spec.fortran:
        yield from (region[::-1] for region in blocks(ArraySpec(spec.dtype, spec.shape[::-1]), n_values))
        return
    shape = [size or 0 for size in spec.shape]
    if not shape or 0 in shape:
        yield from [] if shape else [()]
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= n_values)
    step = n_values // math.prod(shape[axis + 1 :])
    for index in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            cut = slice(start, min(start + step, shape[axis]))
            yield (*(slice(at, at + 1) for at in index), cut, *(slice(0, size) for size in shape[axis + 1 :]))


def storage_bytes(slab: np.ndarray, fortran: bool = False) -> memoryview:
    """A slab's bytes in storage order, without a copy if it is already laid out so."""
    return np.ascontiguousarray(slab.T if fortran else slab).reshape(-1).view(np.uint8).data
