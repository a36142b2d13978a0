"""The correction file, which the code calls the *sidecar*. It holds a *twin* of each record of a compressed file.

A source that has a sidecar gives its records as their twins amend them, so every reader sees the exact file.
"""

import contextlib
import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.records import (
    CHECKSUM_BYTES,
    MAGIC,
    Naming,
    Record,
    Type,
    read_record_at,
    read_records,
    seal,
)
from nnlpzip.errors import ArgumentError, CorruptError, LimitError
from nnlpzip.system.streams import Source

SIDECAR_SUFFIX = ".nlzc"

# None: the one beside the file, if there is one. True: that one, which must be there. False: none.
SidecarChoice = bool | str | os.PathLike[str] | bytes | bytearray | memoryview | None


def sidecar_path(compressed: Path) -> Path:
    has_suffix = compressed.suffix.lower() == SIDECAR_SUFFIX[:-1]
    return compressed.with_suffix(SIDECAR_SUFFIX) if has_suffix else Path(f"{compressed}{SIDECAR_SUFFIX}")


def sidecar_beside(compressed: Path) -> Path | None:
    """Beside its name, or beside the file that it links to. A broken link counts, so that it is reported."""
    places = [compressed, compressed.resolve()] if compressed.is_symlink() else [compressed]
    return next(filter(os.path.lexists, map(sidecar_path, places)), None)


def seal_twin(record: bytes, member: int, number: int, amendment: bytes, *, last: bool) -> bytes:
    """`record` is sealed, with that member, number and end marker."""
    head = Writer()
    head.varint(len(record))
    head += record[-CHECKSUM_BYTES:]
    return seal(Type.TWIN, member, number, head, amendment, last=last)


class Twin(NamedTuple):
    offset: int  # In the sidecar.
    number: int
    n_record_bytes: int  # This and the checksum are those of the record that it amends.
    checksum: bytes
    amends: bool

    @classmethod
    def of(cls, record: Record) -> "Twin":
        reader, n_record_bytes, checksum = _opened(record)
        return cls(record.offset, record.number, n_record_bytes, checksum, bool(reader.n_left))


def _opened(twin: Record) -> tuple[Reader, int, bytes]:
    """A reader that stands at the amendment, and the two fields before it."""
    if twin.type != Type.TWIN:
        raise CorruptError("it holds other records than those of a correction file")
    with Naming(twin):
        reader = Reader(twin.body)
        return reader, reader.varint(), bytes(reader.take(CHECKSUM_BYTES))


class Sidecar:
    """Its amendments are read when they are wanted, by any thread or fork."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._twins: dict[int, Twin] = {}  # By the offset of the record that each amends.

    def pair_with(self, compressed: Source) -> bool:
        """Refuses a sidecar that was made for another file, of which only the checksums are read.

        False if that file is damaged, so that not all could be compared.
        """
        offset = 0
        is_intact = True  # Past damage, which its readers will report, records are only compared as they are read.
        for twin in self._skimmed_twins():
            self._twins[offset] = twin
            if is_intact and _checksum_before(compressed, offset + twin.n_record_bytes) != twin.checksum:
                self._amendment(twin)  # The fault may be the twin's.
                if _has_other_record(compressed, offset, twin.number):
                    raise self._mismatch()
                is_intact = False
            offset += twin.n_record_bytes
        if is_intact and offset != compressed.size:
            raise self._mismatch()
        return is_intact

    def amend(self, record: Record) -> None:
        twin = self._twins.get(record.offset)
        if twin is None or not (record.skimmed or record.checksum == twin.checksum):
            raise self._mismatch()
        record.is_exact = True
        self._apply(twin, record)

    def _apply(self, twin: Twin, record: Record) -> None:
        if twin.amends and record.type == Type.SAMPLES:
            record.make_exact = partial(self._add_remainder, twin)
        elif twin.amends:
            record.body = self._amendment(twin)

    def _add_remainder(self, twin: Twin, lossy: np.ndarray) -> np.ndarray:
        from nnlpzip.codec.bitstream.remainder import add_remainder  # It needs numba, which `info` does without.

        with self.blamed(), self.source.cursor() as cursor:
            record = read_record_at(cursor, twin.offset, twin.number)
            remainder = _opened(record)[0].rest()
            with Naming(record):
                return add_remainder(lossy, remainder)

    def _amendment(self, twin: Twin) -> memoryview:
        with self.blamed(), self.source.cursor() as cursor:
            return _opened(read_record_at(cursor, twin.offset, twin.number))[0].rest()

    def _skimmed_twins(self) -> Iterator[Twin]:
        with self.blamed():
            if not MAGIC.startswith(self.source.peek(len(MAGIC))):
                raise CorruptError("it is no correction file, or its start is damaged")
            yield from map(Twin.of, read_records(self.source, skim=True))

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds its name to an error, which would otherwise be taken for one of the compressed file."""
        try:
            yield
        except (CorruptError, LimitError) as error:
            raise SidecarError(f"{self.source.name} cannot be used: {error}") from None

    def _mismatch(self) -> "SidecarError":
        return SidecarError(f"{self.source.name} is refused: it was made for another file")


class SidecarError(CorruptError):
    """The correction file is damaged or belongs to another file. The lossy copy is not harmed by that."""


def _checksum_before(source: Source, end: int) -> bytes:
    if not CHECKSUM_BYTES <= end <= (source.size or 0):
        return b""
    source.seek(end - CHECKSUM_BYTES)
    return source.read(CHECKSUM_BYTES)


def _has_other_record(source: Source, offset: int, number: int) -> bool:
    """Whether a record that differs from its twin is intact, or is missing after the end of a stream."""
    if offset and offset == source.size and not number:
        return True
    try:
        return read_record_at(source, offset, number).type != Type.TWIN
    except CorruptError:
        return False


def open_sidecar(compressed: Source, choice: SidecarChoice) -> Source | None:
    """It is closed with `compressed`. Either may be a pipe, and is then copied to a temporary file."""
    if choice is None or choice is True:
        path = sidecar_beside(compressed.path) if compressed.path else None
        if path is None and choice:
            expected = f"{sidecar_path(compressed.path)} does not exist" if compressed.path else "name one"
            raise ArgumentError(f"it has no correction file: {expected}")
        choice = path or False
    if isinstance(choice, bool):
        return None
    if isinstance(choice, bytes | bytearray | memoryview):
        return Source(io.BytesIO(choice), "the correction")
    source = Source.open(choice)
    compressed.close_too(source)
    for one in (source, compressed):
        if one.size is None:
            one.as_path()
    return source


def attach_sidecar(compressed: Source, choice: SidecarChoice) -> Source | None:
    """Have an unread source give exact records, if it has a sidecar. Returns that."""
    source = open_sidecar(compressed, choice)
    if source is not None:
        amend_with(compressed, source)
    return source


def amend_with(compressed: Source, source: Source) -> None:
    sidecar = Sidecar(source)
    with compressed.cursor() as cursor:
        sidecar.pair_with(cursor)
    compressed.amend = sidecar.amend


def pinned(attached: Source | None, choice: SidecarChoice) -> SidecarChoice:
    """The choice that gives another process the same values, whatever its folder and whatever has appeared since."""
    if attached is None:
        return False
    return attached.path.absolute() if attached.path else choice
