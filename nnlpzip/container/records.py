"""The envelope around everything in a stream: signature, length, numbers and checksum.

A *frame* is a record that holds samples. Messages count records from 1.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from nnlpzip.codec.bitstream.constants import MAX_VARINT_BYTES
from nnlpzip.codec.bitstream.wire import Reader, Writer, varint_bytes
from nnlpzip.errors import CorruptError, LimitError, TruncatedError
from nnlpzip.limits import MAX_RECORD_BYTES
from nnlpzip.system.streams import Source

if TYPE_CHECKING:
    from nnlpzip.container.shelf import Shelf

MAGIC = b"\x8eNZ"
OLDEST_VERSION = 1  # That is still read.
VERSION = 2  # That is written.
SIGNATURE = MAGIC + bytes([VERSION])
CHECKSUM_BYTES = 4
# Stands for the first byte of a stream while that is being appended. Seven bits differ, so damage does not make it.
PENDING = b"\xf1"

# Three varints follow the signature: a word, the member's number and the record's. The word holds, from its lowest
# bits, the type, the end marker and the body's size.
_N_HEAD_FIELDS = 3
TYPE_BITS = 3
TYPE_MASK = (1 << TYPE_BITS) - 1
_LAST = 1 << TYPE_BITS
_SIZE_SHIFT = TYPE_BITS + 1
_FLAGS_MASK = _LAST | TYPE_MASK

MIN_RECORD_BYTES = len(SIGNATURE) + _N_HEAD_FIELDS + CHECKSUM_BYTES
_MAX_HEAD_BYTES = len(SIGNATURE) + _N_HEAD_FIELDS * MAX_VARINT_BYTES

SKIM_BYTES = 4096  # Speed only: how much of a long record is read in the hope that it covers the frame's head.


class Type(IntEnum):
    SAMPLES = 0
    BYTES = 1
    MEMBER = 2
    END = 3
    MODEL = 4
    INDEX = 5
    SHARED = 6
    TWIN = 7  # Only in a sidecar.


_BULKY_TYPES = (Type.SAMPLES, Type.BYTES, Type.SHARED, Type.TWIN)


@dataclass(slots=True)
class Record:
    type: Type
    last: bool  # The end marker: this record closes its stream.
    member: int
    number: int  # Counted from 0 in each stream.
    offset: int
    n_bytes: int  # The envelope included.
    body: memoryview
    skimmed: bool = False  # `body` is only the start, and no checksum was tested.
    version: int = VERSION
    checksum: bytes = b""  # Unless it is skimmed.
    is_exact: bool = False  # A sidecar makes the whole file exact, whatever a frame's head says.
    make_exact: Callable[[Any], Any] | None = None  # From a sidecar: takes a frame's values to the original's.
    shelf: "Shelf | None" = None  # Where a frame finds its shared record.
    shared_bytes: int = 0  # For bytes that came from a shared record: their share of its size.

    @property
    def label(self) -> str:
        return label(self.number, self.offset, self.type)


class Naming:
    """Adds the record's name to an error about its contents."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, LimitError):
            raise LimitError(f"{self._record.label} is refused: {error}") from None
        if isinstance(error, CorruptError):
            raise CorruptError(f"{self._record.label} is invalid: {error}") from None


def label(number: int, offset: int, type: Type | None = None) -> str:
    """How messages name a record. Its type is None where damage hides it."""
    if type == Type.SAMPLES:
        return f"record {number + 1} (a frame, at byte {offset:,})"
    return f"record {number + 1} (at byte {offset:,})"


def missing_message(number: int, found: Record) -> str:
    return f"{label(number, found.offset)} is missing: {found.label} is in its place"


def seal(type: Type, member: int, number: int, *body: bytes | bytearray, last: bool = False) -> bytes:
    record = Writer(SIGNATURE)
    word = sum(map(len, body)) << _SIZE_SHIFT | type
    if last:
        word |= _LAST
    record.varint(word)
    record.varint(member)
    record.varint(number)
    checksum = zlib.crc32(record)
    for piece in body:
        checksum = zlib.crc32(piece, checksum)
    return b"".join((record, *body, checksum.to_bytes(CHECKSUM_BYTES, "little")))


def sealed_bytes(n_body_bytes: int) -> int:
    """The size of a record whose member and number are below 128."""
    return MIN_RECORD_BYTES - 1 + varint_bytes(n_body_bytes << _SIZE_SHIFT | _FLAGS_MASK) + n_body_bytes


def read_records(source: Source, *, skim: bool = False, number: int = 0) -> Iterator[Record]:
    """Every record from here to the end of the source, which may hold several streams.

    With `skim`, most of each long record of samples or bytes in a file is stepped over.
    """
    while True:
        record = read_record(source, number, skim=skim)
        if record.number != number:
            raise CorruptError(missing_message(number, record))
        yield record
        if record.last and is_at_end(source):
            return
        number = 0 if record.last else number + 1


def is_at_end(source: Source) -> bool:
    """After a stream: whether no other follows. What was appended since a file was opened does not count."""
    if source.size is not None:
        return source.position >= source.size or is_pending(source)
    if source.peek(1) and is_pending(source):
        for _ in source.chunks():  # Whoever writes to the pipe must not find it closed.
            pass
    return not source.peek(1)


def is_pending(source: Source) -> bool:
    """Whether an append that has not finished starts here."""
    head = source.peek(len(MAGIC))
    return head.startswith(PENDING) and MAGIC[len(PENDING) :].startswith(head[len(PENDING) :])


def read_record(source: Source, number: int, *, skim: bool = False) -> Record:
    """The next record. `number` is the one expected, and serves to name it if it is damaged."""
    record = _read_unamended(source, number, skim)
    if source.amend is not None:
        source.amend(record)
    return record


def _read_unamended(source: Source, number: int, skim: bool) -> Record:
    offset = source.position
    record, n_head_bytes = peek_record(source, number)
    n_left = None if source.size is None else source.size - offset
    if n_left is not None and record.n_bytes > n_left:
        raise _cut_short(number, offset, record.type)
    if skim and n_left is not None and record.n_bytes > 2 * SKIM_BYTES and record.type in _BULKY_TYPES:
        record.body = memoryview(source.read(SKIM_BYTES))[n_head_bytes:]
        record.skimmed = True
        source.seek(offset + record.n_bytes)
        return record
    data = memoryview(source.read(record.n_bytes))
    if len(data) < record.n_bytes:
        raise _cut_short(number, offset, record.type)
    if zlib.crc32(data[:-CHECKSUM_BYTES]) != int.from_bytes(data[-CHECKSUM_BYTES:], "little"):
        raise CorruptError(f"{label(number, offset, record.type)} is damaged: its checksum does not match")
    record.body = data[n_head_bytes:-CHECKSUM_BYTES]
    record.checksum = bytes(data[-CHECKSUM_BYTES:])
    return record


def read_record_at(source: Source, offset: int, number: int) -> Record:
    """One whole record from a file, without disturbing whoever is reading through it."""
    position = source.position
    try:
        source.seek(offset)
        return read_record(source, number)
    finally:
        source.seek(position)


def unskimmed(record: Record, source: Source) -> Record:
    whole = read_record_at(source, record.offset, record.number)
    whole.shelf = record.shelf
    return whole


def peek_record(source: Source, number: int) -> tuple[Record, int]:
    """The next record's unchecked envelope, with no body, and the size of its head."""
    offset = source.position
    # On a live pipe, asking for more than this record holds would wait for the next.
    head = source.peek(MIN_RECORD_BYTES if source.size is None else _MAX_HEAD_BYTES)
    _check_signature(head, number, offset)
    while len(head) < _MAX_HEAD_BYTES and _count_varints(head[len(SIGNATURE) :]) < _N_HEAD_FIELDS:
        longer = source.peek(len(head) + 1)
        if len(longer) == len(head):
            raise _cut_short(number, offset)
        head = longer
    fields = Reader(head)
    fields.position = len(SIGNATURE)
    try:
        word = fields.varint(MAX_RECORD_BYTES << _SIZE_SHIFT | _FLAGS_MASK)
        member = fields.varint()
        found = fields.varint()
        type = Type(word & TYPE_MASK)
    except ValueError:
        raise CorruptError(f"{label(number, offset)} is damaged: its type or length is impossible") from None
    n_bytes = fields.position + (word >> _SIZE_SHIFT) + CHECKSUM_BYTES
    record = Record(type, bool(word & _LAST), member, found, offset, n_bytes, memoryview(b""), version=head[len(MAGIC)])
    return record, fields.position


def _count_varints(data: bytes) -> int:
    """Each ends with its only byte whose top bit is clear."""
    return sum(byte < 0x80 for byte in data)


def _check_signature(head: bytes, number: int, offset: int) -> None:
    if MAGIC.startswith(head):
        raise _cut_short(number, offset)
    if head.startswith(MAGIC):
        if OLDEST_VERSION <= head[len(MAGIC)] <= VERSION:
            return
        problem = f"is damaged, or needs a newer nnlpzip: it is in format {head[len(MAGIC)]}"
    elif offset == 0 and head.startswith(PENDING + MAGIC[len(PENDING) :]):
        problem = "starts an append that has not finished, so the archive holds nothing yet"
    elif offset == 0:
        problem = "has no signature: this is not an .nlz file, or its start is damaged"
    elif number == 0:
        problem = "has no signature: what follows the end of the stream is not nnlpzip's"
    else:
        problem = "is damaged: it has no signature"
    raise CorruptError(f"{label(number, offset)} {problem}")


def _cut_short(number: int, offset: int, type: Type | None = None) -> TruncatedError:
    return TruncatedError(f"the data ends before {label(number, offset, type)} does")
