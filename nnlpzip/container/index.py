"""The index that closes a stream of several members or tiles, and says where each record is."""

from collections.abc import Iterable
from typing import NamedTuple

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.records import (
    CHECKSUM_BYTES,
    MIN_RECORD_BYTES,
    TYPE_BITS,
    TYPE_MASK,
    Type,
    is_pending,
    read_record_at,
)
from nnlpzip.errors import CorruptError
from nnlpzip.system.streams import Source

_FOOTER_BYTES = 8  # The index's own offset, at a fixed distance from the end.


class Entry(NamedTuple):
    type: Type
    offset: int
    number: int
    tile_number: int = 0
    first_row: int = 0


class IndexBuilder:
    def __init__(self) -> None:
        self._body = Writer()

    def add(self, type: Type, n_bytes: int, tile: Iterable[int] = ()) -> None:
        """`tile` is a frame's tile number and first row."""
        for value in (n_bytes << TYPE_BITS | type, *tile):
            self._body.varint(value)

    def pack(self, offset: int) -> bytes:
        return bytes(self._body) + offset.to_bytes(_FOOTER_BYTES, "little")


def read_index(source: Source) -> list[Entry] | None:
    """The entries of a file's stream and of those appended to it, if all have intact indexes. Otherwise, read it
    through. Offsets count from the start of the file, and numbers from that of each stream."""
    if source.size is None:
        return None
    streams: list[list[Entry]] = []
    end = source.size
    try:
        while end or not streams:
            entries = _entries_before(source, end)
            if not entries:
                return None
            streams.append(entries)
            end = entries[0].offset
            source.seek(end)
            if is_pending(source):
                return None
    except CorruptError:
        return None
    finally:
        source.seek(0)
    return [entry for entries in reversed(streams) for entry in entries]


def _entries_before(source: Source, end: int) -> list[Entry] | None:
    """Those of the stream that ends there."""
    if end < MIN_RECORD_BYTES + _FOOTER_BYTES:
        return None
    source.seek(end - CHECKSUM_BYTES - _FOOTER_BYTES)
    offset = int.from_bytes(source.read(_FOOTER_BYTES), "little")
    if offset >= end:
        return None
    record = read_record_at(source, offset, 0)
    if record.type != Type.INDEX or offset + record.n_bytes != end:
        return None
    return _parse(Reader(record.body[:-_FOOTER_BYTES]), offset)


def _parse(reader: Reader, index_offset: int) -> list[Entry] | None:
    entries: list[Entry] = []
    offset = 0
    while reader.n_left:
        word = reader.varint()
        type_number = word & TYPE_MASK
        n_bytes = word >> TYPE_BITS
        if type_number == Type.INDEX or type_number > max(Type) or n_bytes < MIN_RECORD_BYTES:
            return None
        tile = (reader.varint(), reader.varint()) if type_number == Type.SAMPLES else ()
        entries.append(Entry(Type(type_number), offset, len(entries), *tile))
        offset += n_bytes
    origin = index_offset - offset
    if origin > 0:  # An appended stream.
        return [entry._replace(offset=origin + entry.offset) for entry in entries]
    return None if origin else entries
