"""The contract between file formats and the container.

A format turns a file into parts (see `nnlpzip.container.parts`) and back. `nnlpzip.filetypes.registry` offers:

    split(source, raw, intake) -> (Format, Iterator[Part])   Tells the format by content, unless `raw` is given.
    restore(format, parts, sink) -> None                     Writes the file again.

`split` raises `InputError` for a file that is unknown, damaged or already lossy: named alone it is refused, and in
an archive it is stored exactly. Messages leave out the file's name, which the caller adds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from nnlpzip.container.parts import DecodedPart, Part
from nnlpzip.errors import InputError
from nnlpzip.settings import Target
from nnlpzip.system.streams import Sink, Source

TargetFor = Callable[[str], Target]  # The target that applies to the array of a given name.


class Format(IntEnum):
    """The number that a compressed file records. `info` shows the name in lower case."""

    NPY = 0  # Also what `nnlpzip.compress` writes: one array and no bytes, so the header is made from the spec.
    MASKED = 1  # A NumPy masked array from `nnlpzip.compress`: arrays "data", "mask" and "fill_value".
    STORED = 2  # Only bytes: `source.chunks()`.
    RAW = 3
    WAV = 4
    SOUNDFILE = 5
    NPZ = 6
    SAFETENSORS = 7
    NETCDF = 8
    HDF5 = 9
    CSV = 10
    FLAC = 11


@dataclass(frozen=True)
class RawLayout:
    """How to read headerless samples, as the user typed it."""

    type_name: str  # `--raw`: f32, i16, ...
    channels: int | None = None  # `--channels`
    shape: tuple[int, ...] | None = None  # `--shape`


@dataclass
class Intake:
    """What a format is told about the file that it takes apart, and what it has to tell back."""

    target_for: TargetFor = lambda name: Target()
    notes: list[str] = field(default_factory=list)  # For the user, who sees them after the file's name.
    verbatim: bool = True  # A format clears this unless exact arrays restore to the very same bytes.


class StoreExactly(InputError):
    """The file is understood, but holds something that could not be restored, so it is stored byte for byte.

    Raise it before the first part, with `source.seek(0)` still possible (on a pipe: after only `peek`, or after
    `as_path`). The message says why, and is shown to the user.
    """


class FormatModule(Protocol):
    """What each module of this package offers."""

    def split(self, source: Source, intake: Intake) -> Iterator[Part]: ...

    def restore(self, parts: Iterator[DecodedPart], sink: Sink) -> None:
        """`parts` come from a file that may be hostile: raise `CorruptError` if they are not what `split` gives."""
