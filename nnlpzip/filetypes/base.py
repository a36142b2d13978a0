"""The contract between file types and the container. `registry` says how to add a type.

A type's module turns a file into parts (see `nnlpzip.container.parts`) and back:

    split(source, intake) -> Iterator[Part]
    restore(parts, sink, outlet) -> None

`split` raises `InputError` for a file that is unknown, damaged or already lossy: named alone it is refused, and in
an archive it is stored exactly. Messages leave out the file's name, which the caller adds.

`restore` gets its parts from a file that may be hostile, and raises `CorruptError` if `split` could not give them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nnlpzip.container.parts import ArraySpec, DecodedPart, Part
from nnlpzip.errors import InputError
from nnlpzip.settings import Target
from nnlpzip.system.streams import Sink, Source

TargetFor = Callable[[str], Target]  # The target that applies to the array of a given name.


@dataclass(frozen=True)
class RawLayout:
    """How to read headerless samples, as the user typed it."""

    type_name: str  # `--raw`: f32, i16, ...
    channels: int | None = None  # `--channels`
    shape: tuple[int, ...] | None = None  # `--shape`
    header_bytes: int = 0  # `--skip`
    sample_rate: int = 0  # `--rate`


@dataclass
class Intake:
    """What a format is told about the file that it takes apart, and what it has to tell back."""

    target_for: TargetFor = lambda name: Target()
    notes: list[str] = field(default_factory=list)  # For the user, who sees them after the file's name.
    verbatim: bool = True  # A format clears this unless exact arrays restore to the very same bytes.
    # A format sets this if `lossless` would have another first part, and would then restore to the very same bytes.
    lossless_first_part: bytes | None = None
    # A format of many arrays lists here, before its first part, those that it expects to leave to their targets.
    # They share the budget of `bits` by their sizes. A wrong list costs precision or time, and breaks no promise.
    lossy_arrays: list[ArraySpec] = field(default_factory=list)


@dataclass
class Outlet:
    """What a format is told about the file that it restores, and what it has to tell back."""

    as_wav: bool = False  # Write a recording as WAV, whatever it was.
    notes: list[str] = field(default_factory=list)  # For the user, who sees them after the file's name.


class StoreExactly(InputError):
    """The file is understood, but holds something that could not be restored, so it is stored byte for byte.

    Raise it before the first part, with `source.seek(0)` still possible (on a pipe: after only `peek`, or after
    `as_path`). The message says why, and is shown to the user.
    """


SplitFunction = Callable[[Source, Intake], Iterator[Part]]
RestoreFunction = Callable[[Iterator[DecodedPart], Sink, Outlet], None]
