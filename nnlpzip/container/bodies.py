"""What is inside each type of record."""

import contextlib
import os
from dataclasses import dataclass
from enum import IntEnum

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.dtypes import read_dtype, write_dtype
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.tiling import Place, check_place, check_spec
from nnlpzip.errors import CorruptError
from nnlpzip.limits import MAX_ARRAY_BYTES, MAX_NAME_BYTES, MAX_PART_BYTES, check_limit
from nnlpzip.settings import Effort

_FORTRAN, _LOSSY, _TILED, _OPEN_ENDED, _LABELLED = (1 << bit for bit in range(5))
_RANK_SHIFT = 5
_VERBATIM = 4  # Added to a member's ending.
_RAW, _ZSTANDARD = b"\0", b"\1"


def pack_frame_head(place: Place, accuracy: Accuracy | None = None) -> Writer:
    """Every frame describes its whole array, so that it can be read when all the others are lost."""
    spec, head = place.spec, Writer()
    labelled = bool(spec.name or spec.sample_rate or spec.sample_bytes)
    flags = _FORTRAN * spec.fortran | _LOSSY * (accuracy is not None) | _LABELLED * labelled
    write_dtype(head, spec.dtype)
    head.varint(len(spec.shape) << _RANK_SHIFT | flags | _TILED * (not place.alone) | _OPEN_ENDED * spec.open_ended)
    for size in spec.shape:
        head.varint(place.first_row if size is None else size)
    if not place.alone:
        for value in (*place.tile, place.number):
            head.varint(value)
    if labelled:
        _write_name(head, spec.name.encode(errors="surrogatepass"))
        head.varint(spec.sample_rate)
        head.varint(spec.sample_bytes)
    if accuracy is not None:
        head += accuracy.pack()
    return head


def read_frame_head(reader: Reader, version: int) -> tuple[Place, Accuracy | None]:
    dtype, flags = read_dtype(reader), reader.varint(1 << 12)
    sizes = tuple(reader.varint() for _ in range(flags >> _RANK_SHIFT))
    tile = tuple(reader.varint() for _ in sizes) if flags & _TILED else sizes
    number = reader.varint() if flags & _TILED else 0
    name, sample_rate, sample_bytes = "", 0, 0
    if flags & _LABELLED:
        try:
            name = _read_name(reader).decode(errors="surrogatepass")
        except UnicodeDecodeError:
            raise CorruptError("its name is not UTF-8") from None
        sample_rate, sample_bytes = reader.varint(), reader.varint(16)
    accuracy = Accuracy.read(reader, version) if flags & _LOSSY else None
    open_ended = bool(flags & _OPEN_ENDED)
    shape = (None, *sizes[1:]) if open_ended else sizes
    spec = ArraySpec(dtype, shape, name, bool(flags & _FORTRAN), sample_rate, sample_bytes)
    check_spec(spec)
    if open_ended and not (sizes and flags & _TILED and not spec.fortran and sizes[0] <= MAX_ARRAY_BYTES):
        raise CorruptError("it cannot be part of an array of unknown length")
    if flags & _TILED and (spec.empty or not all(0 < a <= (b or a) for a, b in zip(tile, shape, strict=True))):
        raise CorruptError("its tile does not fit its array")
    place = Place(spec, tile, number, sizes[0] if open_ended else 0)
    if not open_ended and number >= place.n_tiles:
        raise CorruptError("it lies outside its array")
    check_place(place)
    return place, accuracy


class Node(IntEnum):
    FILE = 0
    FOLDER = 1
    LINK = 2


@dataclass(frozen=True)
class MemberStart:
    """Opens a file. Only the members of an archive have a path, and the fields that follow it."""

    format: int = Format.NPY  # A plain number if a newer release wrote it.
    path: str = ""
    node: Node = Node.FILE
    mode: int = 0
    mtime_ns: int = 0
    link_target: str = ""

    def pack(self) -> bytes:
        body = Writer()
        body.varint(self.format)
        if self.path:
            _write_name(body, os.fsencode(self.path))
            body.varint(self.node)
            body.varint(self.mode)
            body.signed(self.mtime_ns)
            if self.node == Node.LINK:
                _write_name(body, os.fsencode(self.link_target))
        return bytes(body)

    @classmethod
    def read(cls, reader: Reader) -> "MemberStart":
        format = reader.varint(255)
        if not reader.n_left:
            return cls(format)
        path, node = os.fsdecode(_read_name(reader)), Node(reader.varint(max(Node)))
        mode, mtime_ns = reader.varint(0o7777), reader.signed(1 << 68)
        return cls(format, path, node, mode, mtime_ns, os.fsdecode(_read_name(reader)) if node == Node.LINK else "")


class Ending(IntEnum):
    WHOLE = 0
    INTERRUPTED = 1  # A recording that a signal ended. All that it holds is sound.
    ABANDONED = 2  # Reading failed part way. Decoders drop the member.


@dataclass(frozen=True)
class MemberEnd:
    ending: Ending = Ending.WHOLE
    original: tuple[int, int] | None = None  # The size and CRC-32 of the file that was compressed.
    verbatim: bool = False  # If its arrays are exact, it restores to the very bytes of that file.

    def pack(self) -> bytes:
        body = Writer([self.ending | _VERBATIM * self.verbatim])
        if self.original:
            body.varint(self.original[0])
            body += self.original[1].to_bytes(4, "little")
        return bytes(body)

    @classmethod
    def read(cls, reader: Reader) -> "MemberEnd":
        verbatim, ending = divmod(reader.varint(_VERBATIM | Ending.INTERRUPTED), _VERBATIM)
        if ending > max(Ending):
            raise CorruptError("its ending is unknown")
        original = (reader.varint(), int.from_bytes(reader.take(4), "little")) if reader.n_left else None
        return cls(Ending(ending), original, bool(verbatim))


def pack_bytes(data: bytes, effort: Effort) -> bytes:
    import zstandard

    check_limit("the size of a run of metadata in bytes", len(data), MAX_PART_BYTES)
    if len(data) > 64:  # Shorter runs, such as a plain WAV header, never repay zstandard's own header.
        level = {"fast": 3, "default": 15 if len(data) <= 1 << 18 else 9, "best": 19}[effort]
        if len(packed := zstandard.compress(data, level)) < len(data):
            return _ZSTANDARD + packed
    return _RAW + data


def unpacked_size(body: memoryview) -> int:
    if body[:1] == _RAW:
        return len(body) - 1
    import zstandard

    with contextlib.suppress(zstandard.ZstdError):
        if body[:1] == _ZSTANDARD and 0 < (n_bytes := zstandard.frame_content_size(body[1:])) <= MAX_PART_BYTES:
            return n_bytes
    raise CorruptError("its bytes are packed in an unknown way, or are too many")


def unpack_bytes(body: memoryview) -> bytes:
    if body[:1] == _RAW:
        return bytes(body[1:])
    import zstandard

    try:
        return zstandard.ZstdDecompressor().decompress(body[1:], unpacked_size(body), allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise CorruptError(f"its bytes do not unpack: {error}") from None


def _write_name(writer: Writer, name: bytes) -> None:
    check_limit("the length of a name in bytes", len(name), MAX_NAME_BYTES)
    writer.sized(name)


def _read_name(reader: Reader) -> bytes:
    return bytes(reader.take(reader.varint(MAX_NAME_BYTES)))
