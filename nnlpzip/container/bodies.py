"""What is inside each type of record."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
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

# The flags of a frame's head. The array's rank lies above them.
_FORTRAN = 1
_LOSSY = 2
_TILED = 4
_OPEN_ENDED = 8
_LABELLED = 16
_RANK_SHIFT = 5
_MAX_FLAGS = 1 << 12
_MAX_SAMPLE_BYTES = 16

# The fields of a member's start and end.
_MAX_FORMAT = 255
_MAX_MODE = 0o7777
_MAX_MTIME_NS = 1 << 68
_VERBATIM = 4  # Added to the ending.
_CRC_BYTES = 4

# The first byte of a record of bytes.
_RAW = b"\0"
_ZSTANDARD = b"\1"
DELTA = b"\2"  # A link to shared bytes follows, and then how these differ from them.

# Free: the encoder's choices for zstandard.
_SHORT_RUN_BYTES = 64  # Such a run, a plain WAV header for one, never repays zstandard's own header.
_LONG_RUN_BYTES = 1 << 18  # Past this, the default level is too slow.
_LEVELS = {"fast": 3, "default": 15, "best": 19}  # Encoder only: those of Zstandard.
_LONG_RUN_LEVELS = {**_LEVELS, "default": 9}


def pack_frame_head(place: Place, accuracy: Accuracy | None = None) -> Writer:
    """Every frame describes its whole array, so that it can be read when all the others are lost."""
    spec = place.spec
    flags = _flags_of(place, accuracy)
    head = Writer()
    write_dtype(head, spec.dtype)
    head.varint(len(spec.shape) << _RANK_SHIFT | flags)
    for size in spec.shape:
        head.varint(place.first_row if size is None else size)
    if flags & _TILED:
        for side in place.tile:
            head.varint(side)
        head.varint(place.number)
    if flags & _LABELLED:
        _write_name(head, spec.name.encode(errors="surrogatepass"))
        head.varint(spec.sample_rate)
        head.varint(spec.sample_bytes)
    if accuracy is not None:
        head += accuracy.pack()
    return head


def _flags_of(place: Place, accuracy: Accuracy | None) -> int:
    spec = place.spec
    flags = 0
    if spec.fortran:
        flags |= _FORTRAN
    if accuracy is not None:
        flags |= _LOSSY
    if not place.alone:
        flags |= _TILED
    if spec.open_ended:
        flags |= _OPEN_ENDED
    if spec.name or spec.sample_rate or spec.sample_bytes:
        flags |= _LABELLED
    return flags


def read_frame_head(reader: Reader, version: int) -> tuple[Place, Accuracy | None]:
    dtype = read_dtype(reader)
    flags = reader.varint(_MAX_FLAGS)
    sizes = tuple(reader.varint() for _ in range(flags >> _RANK_SHIFT))
    tile = sizes
    number = 0
    if flags & _TILED:
        tile = tuple(reader.varint() for _ in sizes)
        number = reader.varint()
    name, sample_rate, sample_bytes = _read_labels(reader) if flags & _LABELLED else ("", 0, 0)
    accuracy = Accuracy.read(reader, version) if flags & _LOSSY else None
    shape = (None, *sizes[1:]) if flags & _OPEN_ENDED else sizes
    spec = ArraySpec(dtype, shape, name, bool(flags & _FORTRAN), sample_rate, sample_bytes)
    check_spec(spec)
    first_row = 0
    if flags & _OPEN_ENDED:
        if not sizes or not flags & _TILED or spec.fortran or sizes[0] > MAX_ARRAY_BYTES:
            raise CorruptError("it cannot be part of an array of unknown length")
        first_row = sizes[0]
    if flags & _TILED and not _fits(tile, spec):
        raise CorruptError("its tile does not fit its array")
    place = Place(spec, tile, number, first_row)
    if not spec.open_ended and number >= place.n_tiles:
        raise CorruptError("it lies outside its array")
    check_place(place)
    return place, accuracy


def _read_labels(reader: Reader) -> tuple[str, int, int]:
    try:
        name = _read_name(reader).decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise CorruptError("its name is not UTF-8") from None
    sample_rate = reader.varint()
    sample_bytes = reader.varint(_MAX_SAMPLE_BYTES)
    return name, sample_rate, sample_bytes


def _fits(tile: tuple[int, ...], spec: ArraySpec) -> bool:
    if spec.empty:
        return False
    return all(side > 0 and (size is None or side <= size) for side, size in zip(tile, spec.shape, strict=True))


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
    offset: int = field(default=-1, compare=False, kw_only=True)  # Of its record, if it was read from one.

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
    def read(cls, reader: Reader, offset: int = -1) -> "MemberStart":
        format = reader.varint(_MAX_FORMAT)
        if not reader.n_left:
            return cls(format, offset=offset)
        path = os.fsdecode(_read_name(reader))
        node = Node(reader.varint(max(Node)))
        mode = reader.varint(_MAX_MODE)
        mtime_ns = reader.signed(_MAX_MTIME_NS)
        link_target = os.fsdecode(_read_name(reader)) if node == Node.LINK else ""
        return cls(format, path, node, mode, mtime_ns, link_target, offset=offset)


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
        body = Writer([self.ending | _VERBATIM if self.verbatim else self.ending])
        if self.original:
            n_bytes, crc = self.original
            body.varint(n_bytes)
            body += crc.to_bytes(_CRC_BYTES, "little")
        return bytes(body)

    @classmethod
    def read(cls, reader: Reader) -> "MemberEnd":
        verbatim, ending = divmod(reader.varint(_VERBATIM | Ending.INTERRUPTED), _VERBATIM)
        if ending > max(Ending):
            raise CorruptError("its ending is unknown")
        original = None
        if reader.n_left:
            n_bytes = reader.varint()
            crc = int.from_bytes(reader.take(_CRC_BYTES), "little")
            original = n_bytes, crc
        return cls(Ending(ending), original, bool(verbatim))


def pack_bytes(data: bytes, effort: Effort) -> bytes:
    import zstandard

    check_limit("the size of a run of metadata in bytes", len(data), MAX_PART_BYTES)
    if len(data) > _SHORT_RUN_BYTES:
        packed = zstandard.compress(data, _level_for(data, effort))
        if len(packed) < len(data):
            return _ZSTANDARD + packed
    return _RAW + data


def _level_for(data: bytes, effort: Effort) -> int:
    return (_LONG_RUN_LEVELS if len(data) > _LONG_RUN_BYTES else _LEVELS)[effort]


def delta_packer(base: bytes, effort: Effort) -> Callable[[bytes], bytes]:
    """Packs bytes by how they differ from `base`. For one thread."""
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT)
    compressor = zstandard.ZstdCompressor(_level_for(base, effort), dictionary)
    return lambda data: b"" if data == base else compressor.compress(data).removeprefix(zstandard.FRAME_HEADER)


def is_delta(body: memoryview) -> bool:
    return body[:1] == DELTA


def unpack_delta(delta: memoryview, base: bytes) -> bytes:
    if not delta:
        return base
    import zstandard

    return unpack_bytes(memoryview(_ZSTANDARD + zstandard.FRAME_HEADER + delta), base)


def as_raw_body(data: bytes) -> memoryview:
    return memoryview(_RAW + data)


def unpacked_size(body: memoryview) -> int:
    if body[:1] == _RAW:
        return len(body) - 1
    import zstandard

    with contextlib.suppress(zstandard.ZstdError):
        if body[:1] == _ZSTANDARD:
            n_bytes = zstandard.frame_content_size(body[1:])
            if 0 < n_bytes <= MAX_PART_BYTES:
                return n_bytes
    raise CorruptError("its bytes are packed in an unknown way, or are too many")


def unpack_bytes(body: memoryview, base: bytes = b"") -> bytes:
    if body[:1] == _RAW:
        return bytes(body[1:])
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT) if base else None
    try:
        return zstandard.ZstdDecompressor(dictionary).decompress(body[1:], unpacked_size(body), allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise CorruptError(f"its bytes do not unpack: {error}") from None


def _write_name(writer: Writer, name: bytes) -> None:
    check_limit("the length of a name in bytes", len(name), MAX_NAME_BYTES)
    writer.sized(name)


def _read_name(reader: Reader) -> bytes:
    return bytes(reader.take(reader.varint(MAX_NAME_BYTES)))
