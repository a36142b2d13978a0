"""What the codecs need to know about an array, and how large its frames may be."""

import ctypes
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

# Frozen: these three and the numbers of `Kind` belong to the format.
STRETCH_SAMPLES = 32768  # `snr` holds in every aligned stretch of this length, in every channel of a stream.
MAX_FRAME_VALUES = 1 << 22
MAX_FRAME_BYTES = 1 << 26

# Free: the encoder's choice. Only a stream of many channels gets larger frames, which are slower.
USUAL_FRAME_VALUES = 1 << 21

LOOK_UP_SIZE = 256  # The length of table that `simd.look_up` takes. It stands here so that a table needs no numba.


class Kind(IntEnum):
    """Decides which promises `snr` makes and which plans are tried. It is recorded, but decoding ignores it."""

    STREAM = 0  # (time,) or (time, channel)
    GRID = 1  # A field sampled on two or more axes.
    MATRIX = 2  # Two axes whose order means little: weights, embeddings, tables.
    CHANNELS = 3  # (channel, time): a stream too, though it is not stored as one.


class Rule(IntEnum):
    """What set a frame's size. It is recorded, so the numbers are frozen."""

    TARGET = 0  # The figure that the target names.
    MAPS = 1
    SLICES = 2
    TILES = 3
    WINDOWS = 4
    RELATIVE = 5
    BANDS = 6
    TOTALS = 7
    WHOLE_NUMBERS = 8
    SHORT_STREAMS = 9


@dataclass(frozen=True)
class ArrayTraits:
    """Facts that a file format knows and that the values do not show."""

    kind: Kind | None = None  # None: tell from the values.
    pcm: bool = False  # Audio: integers may be coded lossily by default, and no value is a fill value.
    fill_values: tuple[float, ...] = ()  # Declared markers of missing data.
    exact: bool = False  # Coordinates and the like: exact whatever the target.
    excerpt: bool = False  # A block of a longer array, such as a table's column, whose other values are unknown.
    time_axis: int | None = None  # As the user stated it, counted from the first axis.
    channel_names: tuple[str, ...] = ()  # Of the first channels, in capitals.
    signal_labels: tuple[str, ...] = ()  # Of all the channels, if `--set` knows them as it does arrays.
    relative_slack: float = 1.0  # As `ArraySource.slack`, for the default's bound on each value's relative error.

    @property
    def is_recording(self) -> bool:
        """Known to be a stream and nothing else, as audio, a CSV column and raw samples are."""
        return self.kind == Kind.STREAM


def is_bfloat16(dtype: np.dtype) -> bool:
    """NumPy lacks bfloat16; this knows the type of ml_dtypes without importing it."""
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def aligned(size: int, dtype: type = np.float32) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    memory: np.ndarray = np.empty(size + 64, dtype)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // memory.itemsize
    return memory[start : start + size]
