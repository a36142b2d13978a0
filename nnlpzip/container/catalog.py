"""Finds the arrays of a file and the frames of each, so that any frame can be decoded on its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np

from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.appended import current_members
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart, unpack_bytes
from nnlpzip.container.formats import Format
from nnlpzip.container.index import Entry, read_index
from nnlpzip.container.items import (
    Item,
    StoredFrame,
    parse_edge,
    parse_frame,
    parse_items,
    parse_model,
    parse_skimmed_frame,
)
from nnlpzip.container.records import Record, Type, label, read_record, read_record_at, read_records
from nnlpzip.container.shelf import Shelf
from nnlpzip.container.tiling import Place
from nnlpzip.errors import CorruptError
from nnlpzip.system.streams import Source

Tile = tuple[Place, Callable[[], np.ndarray]]  # Where a frame lies, and what decodes it.
RecordReader = Callable[[], Record]


@dataclass(slots=True)
class ListedArray:
    member: MemberStart
    read_part_before: RecordReader | None  # The last part of bytes before the array.
    tiles: list[Tile] = field(default_factory=list)
    accuracy: Accuracy | None = None  # As its last frame records it. None: exact.

    @property
    def name(self) -> str:
        """The array's own name, after its member's path if it is in an archive."""
        return self._full_name(self.tiles[0][0].spec.name)

    def all_names(self) -> list[str]:
        """Equal variables of an HDF5 file are coded once, under the name of the first."""
        if self.member.format != Format.HDF5 or self.read_part_before is None:
            return [self.name]
        try:
            paths = unpack_bytes(self.read_part_before().body).decode("utf-8", "replace")
        except CorruptError:  # That must not hide the array itself.
            return [self.name]
        return [self.name, *map(self._full_name, paths.split("\0")[1:])]

    def is_called(self, name: str) -> bool:
        return name == self.name or (name.startswith(self.member.path) and name in self.all_names())

    def _full_name(self, name: str) -> str:
        return "/".join(filter(None, (self.member.path, name.lstrip("/"))))

    @property
    def shape(self) -> tuple[int, ...]:
        last, _ = self.tiles[-1]
        return last.shape_so_far


@dataclass(slots=True)
class ListedMember:
    start: MemberStart
    parts: list[RecordReader | ListedArray] = field(default_factory=list)  # Its runs of bytes and its arrays.

    @property
    def arrays(self) -> list[ListedArray]:
        return [part for part in self.parts if isinstance(part, ListedArray)]

    def add_array(self) -> ListedArray:
        part_before = self.parts[-1] if self.parts else None
        reader = part_before.read_part_before if isinstance(part_before, ListedArray) else part_before
        array = ListedArray(self.start, reader)
        self.parts.append(array)
        return array


def _arrays_of(members: list[ListedMember]) -> list[ListedArray]:
    return [array for member in members for array in member.arrays]


def arrays_in_memory(source: Source) -> list[ListedArray]:
    """Check and keep every record."""
    items = parse_items(read_records(source), source)
    return _arrays_of(current_members(_list_items(items, lambda frame: frame.decode, lambda record: lambda: record)))


def final_length(source: Source) -> int | None:
    """The length of a file's only array, if that was unknown while it was written and the index tells."""
    frames = [entry for entry in read_index(source) or () if entry.type == Type.SAMPLES]
    if not frames or frames[-1].tile_number != len(frames) - 1:
        return None
    try:
        place = _head_at(source, frames[-1]).place
    except CorruptError:
        return None  # Reading through the file will come to the damage.
    finally:
        source.seek(0)
    return place.region[0].stop if place.spec.open_ended else None


def _head_at(source: Source, entry: Entry) -> StoredFrame:
    """Skimmed, so that damage to this frame's samples does not hide the others."""
    source.seek(entry.offset)
    return parse_skimmed_frame(read_record(source, entry.number, skim=True), source, None)


class Catalog:
    """The members and arrays of a file that stays open. Frames are read when they are wanted, by any thread or fork."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._shelf = Shelf(source, threaded=True)
        entries = read_index(source)
        if entries is not None:
            self.members = current_members(list(self._list_entries(entries)))
        else:
            items = parse_items(read_records(source, skim=True), source)
            self.members = current_members(_list_items(items, self._decoder, self._reader))
        self.arrays = _arrays_of(self.members)

    def _decoder(self, frame: StoredFrame) -> Callable[[], np.ndarray]:
        return partial(self._decode, frame.record.offset, frame.record.number, frame.place, frame.model)

    def _reader(self, record: Record | Entry) -> RecordReader:
        return partial(self._record, record.offset, record.number)

    def _record(self, offset: int, number: int) -> Record:
        with self._source.cursor() as cursor:
            return self._shelf.resolved(read_record_at(cursor, offset, number))

    def _decode(self, offset: int, number: int, place: Place, model: bytes | None) -> np.ndarray:
        frame = parse_frame(self._record(offset, number), model)
        if frame.place != place or frame.record.number != number:
            raise CorruptError(f"{label(number, offset, Type.SAMPLES)} is out of place")
        return frame.decode()

    def _list_entries(self, entries: list[Entry]) -> Iterator[ListedMember]:
        start = MemberStart()
        model = None
        pending: list[list[Entry]] = []  # The parts of a member count only if it was not abandoned.
        for _, group in groupby(entries, lambda entry: entry.number - entry.tile_number):
            run = list(group)  # The frames of one array, or one other record.
            first = run[0]
            if first.type in (Type.SAMPLES, Type.BYTES):
                pending.append(run)
            elif first.type == Type.MODEL:
                model = parse_model(self._record(first.offset, first.number))
            elif first.type != Type.SHARED:
                edge = parse_edge(self._record(first.offset, first.number))
                if isinstance(edge, MemberStart):
                    start = edge
                elif edge.ending != Ending.ABANDONED:
                    yield self._list_member(start, pending, model)
                pending = []
        if pending:
            yield self._list_member(start, pending, model)

    def _list_member(self, start: MemberStart, runs: list[list[Entry]], model: bytes | None) -> ListedMember:
        member = ListedMember(start)
        for run in runs:
            if run[0].type == Type.BYTES:
                member.parts.append(self._reader(run[0]))
                continue
            last = _head_at(self._source, run[-1])
            array = member.add_array()
            array.tiles = self._list_tiles(run, last.place, model)
            array.accuracy = last.accuracy
        return member

    def _list_tiles(self, run: list[Entry], last: Place, model: bytes | None) -> list[Tile]:
        """Only the last frame's head is read; the index and that give the places of the rest."""
        if last.number != len(run) - 1 or not last.ends_array or last.first_row != run[-1].first_row:
            raise CorruptError(f"the index does not match {label(run[-1].number, run[-1].offset, Type.SAMPLES)}")
        tiles: list[Tile] = []
        for number, entry in enumerate(run):
            tile = last.tile
            if last.spec.open_ended and number + last.n_tiles < len(run):
                tile = (run[number + last.n_tiles].first_row - entry.first_row, *tile[1:])
            # A forged index can give a slab no rows, or fewer. The place then differs from `tile`, and is refused.
            place = tiles[-1][0].following(max(tile[0], 1)) if tiles else Place(last.spec, tuple(map(abs, tile)))
            if (place.tile, place.first_row) != (tile, entry.first_row):
                raise CorruptError(f"the index does not match {label(entry.number, entry.offset, Type.SAMPLES)}")
            tiles.append((place, partial(self._decode, entry.offset, entry.number, place, model)))
        return tiles


def _list_items(
    items: Iterable[Item],
    decoder: Callable[[StoredFrame], Callable[[], np.ndarray]],
    reader: Callable[[Record], RecordReader],
) -> list[ListedMember]:
    members: list[ListedMember] = []
    for item in items:
        content = item.content
        if isinstance(content, StoredFrame):
            if content.place.number == 0:
                array = members[-1].add_array()
            array.tiles.append((content.place, decoder(content)))
            array.accuracy = content.accuracy
        elif isinstance(content, Record):
            members[-1].parts.append(reader(content))
        elif isinstance(content, MemberStart):
            members.append(ListedMember(content))
        elif isinstance(content, MemberEnd) and content.ending == Ending.ABANDONED:
            members.pop()
    return members
