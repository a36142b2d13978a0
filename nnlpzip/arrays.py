"""What the codecs need to know about an array, and how it is cut into frames."""

import ctypes
import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

STRETCH_SAMPLES = 32768  # `snr` holds in every aligned stretch of this length, in every channel of a stream.
MAX_FRAME_VALUES = 1 << 22
USUAL_FRAME_VALUES = 1 << 21  # Only a stream of many channels gets larger frames, which are slower.
MAX_FRAME_BYTES = 1 << 26


class Kind(IntEnum):
    """Decides which promises `snr` makes and which plans are tried. Decoding does not depend on it."""

    STREAM = 0  # (time,) or (time, channel)
    GRID = 1  # A field sampled on two or more axes.
    MATRIX = 2  # Two axes whose order means little: weights, embeddings, tables.


@dataclass(frozen=True)
class ArrayTraits:
    """Facts that a file format knows and that the values do not show."""

    kind: Kind | None = None  # None: tell from the values.
    pcm: bool = False  # Audio: integers may be coded lossily by default, and no value is a fill value.
    fill_values: tuple[float, ...] = ()  # Declared markers of missing data.
    exact: bool = False  # Coordinates and the like: exact whatever the target.
    excerpt: bool = False  # A block of a longer array, such as a table's column, whose other values are unknown.


def frame_shape(shape: tuple[int | None, ...], itemsize: int, kind: Kind) -> tuple[int, ...]:
    """The shape of a full frame; those at the far edges are smaller. `shape[0]` is None while unknown."""
    most = max(1, min(MAX_FRAME_VALUES, MAX_FRAME_BYTES // max(itemsize, 1)))
    sizes = [most if size is None else max(size, 1) for size in shape]
    if kind == Kind.STREAM and len(sizes) in (1, 2) and most >= STRETCH_SAMPLES:
        n_channels = math.prod(sizes[1:])
        n_stretches = max(1, min(most, USUAL_FRAME_VALUES) // (n_channels * STRETCH_SAMPLES))
        length = min(sizes[0], n_stretches * STRETCH_SAMPLES)
        n_groups = -(-n_channels // (most // length))
        return (length, -(-n_channels // n_groups))[: len(sizes)]
    n_cuts = [1] * len(sizes)
    tile = list(sizes)
    while math.prod(tile) > min(most, USUAL_FRAME_VALUES):
        axis = tile.index(max(tile))  # Compact tiles lose least at their borders.
        n_cuts[axis] += 1 + n_cuts[axis] // 64
        tile[axis] = -(-sizes[axis] // n_cuts[axis])
    return tuple(tile)


def is_bfloat16(dtype: np.dtype) -> bool:
    """NumPy lacks bfloat16; this knows the type of ml_dtypes without importing it."""
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def aligned(size: int, dtype: type = np.float32) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    memory: np.ndarray = np.empty(size + 64, dtype)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // memory.itemsize
    return memory[start : start + size]
