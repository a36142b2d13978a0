"""The index that closes a stream of several members or tiles, and says where each record is."""

from collections.abc import Iterable
from typing import NamedTuple

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.records import CHECKSUM_BYTES, MIN_RECORD_BYTES, TYPE_BITS, TYPE_MASK, Type, read_record_at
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
    """The entries, if the source is a file that holds one stream with an intact index. Otherwise, read it through."""
    if source.size is None or source.size < MIN_RECORD_BYTES + _FOOTER_BYTES:
        return None
    source.seek(source.size - CHECKSUM_BYTES - _FOOTER_BYTES)
    offset = int.from_bytes(source.read(_FOOTER_BYTES), "little")
    source.seek(0)
    try:
        if offset < source.size:
            record = read_record_at(source, offset, 0)
            if record.type == Type.INDEX and offset + record.n_bytes == source.size:
                return _parse(Reader(record.body[:-_FOOTER_BYTES]), offset)
    except CorruptError:
        pass
    return None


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
    return entries if offset == index_offset else None
