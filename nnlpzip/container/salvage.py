"""Finds the intact records of a damaged file, and stands in for the frames that are lost."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nnlpzip.arrays import is_bfloat16
from nnlpzip.container.bodies import MemberEnd, MemberStart
from nnlpzip.container.dtypes import coded_dtype
from nnlpzip.container.items import Item, StoredFrame, parse_edge, parse_frame, parse_model
from nnlpzip.container.parts import LOST, region_shape
from nnlpzip.container.records import (
    MAGIC,
    Record,
    Type,
    is_at_end,
    label,
    missing_message,
    peek_record,
    read_record,
    read_record_at,
)
from nnlpzip.container.shelf import Shelf
from nnlpzip.container.tiling import Place, check_place
from nnlpzip.errors import CorruptError, LimitError
from nnlpzip.limits import MAX_GAP_BYTES, check_limit
from nnlpzip.system.streams import CHUNK_BYTES, Source

Complain = Callable[[str], None]
FILL_BYTES_PER_BYTE = 1 << 16  # What each byte of the file adds to `MAX_GAP_BYTES`.
MAX_LOST_FRAMES = 1 << 20
CHECKED_BYTES_PER_BYTE = 16  # Bounds the search in a file that is full of false signatures.
SEARCH_BYTES = CHUNK_BYTES // 16  # Read at a time while looking for a signature.


@dataclass(slots=True)
class _Found:
    offset: int
    number: int
    place: Place | None = None  # None: it holds bytes.


@dataclass
class Remains:
    """What is left of one member."""

    source: Source
    shelf: Shelf
    number: int
    model: bytes | None
    start: MemberStart | None = None
    end: MemberEnd | None = None
    bare: bool = False
    parts: dict[int, list[_Found]] = field(default_factory=dict)  # By the number of each part's first record.
    first_number: int = 0  # Of the record after its start.
    end_number: int | None = None

    @property
    def arrays(self) -> list[list[_Found]]:
        return [found for found in self.parts.values() if found[0].place]

    def n_lost_before(self) -> Iterator[tuple[int, list[_Found] | None]]:
        """Each part and then None for the end, with how many records before it belong to no known part."""
        expected = self.first_number
        last = None
        for first, found in self.parts.items():
            yield max(first - expected, 0), found
            last = found[-1].place
            expected = first + (1 if last is None else _n_frames_known(last))
        if self.end_number is None or (last is not None and last.spec.open_ended):
            yield 0, None
        else:
            yield max(self.end_number - expected, 0), None

    def part_items(self, found: list[_Found], complain: Complain) -> Iterator[Item]:
        if found[0].place is None:
            record = self._record(found[0])
            yield Item(record, record.n_bytes)
            return
        by_number = {one.place.number: one for one in found if one.place}
        gap: list[Place] = []
        for place in _all_places([one.place for one in found if one.place], self.source.size or 0):
            one = by_number.get(place.number)
            if one and one.place == place:
                _report_gap(gap, complain)
                gap.clear()
                frame = parse_frame(self._record(one), self.model)
                fields = (frame.record, place, frame.accuracy, frame.payload, frame.model)
                yield Item(_Doubtful(*fields, complain, step=frame.step))
            else:
                gap.append(place)
                yield Item(_Lost(_NO_RECORD, place, None, _NO_RECORD.body, None))
        _report_gap(gap, complain)

    def _record(self, found: _Found) -> Record:
        return self.shelf.resolved(read_record_at(self.source, found.offset, found.number))


_NO_RECORD = Record(Type.SAMPLES, False, 0, 0, 0, 0, memoryview(b""))


class _Lost(StoredFrame):
    def decode(self) -> np.ndarray:
        return _blank(self.place)


LOST_PART = Item(_Lost(_NO_RECORD, Place(LOST, (0,)), None, _NO_RECORD.body, None))


@dataclass
class _Doubtful(StoredFrame):
    """A frame that passed its checksum may still lack its model, or its shared record."""

    complain: Complain

    def decode(self) -> np.ndarray:
        try:
            return StoredFrame.decode(self)
        except CorruptError as error:
            self.complain(str(error))
            _report_gap([self.place], self.complain)
            return _blank(self.place)


def find_remains(source: Source, complain: Complain) -> list[Remains]:
    """Read a file through, and sort its intact records into members."""
    members: list[Remains] = []
    current = None
    model = None
    previous = None
    shelf = Shelf(source)
    for record in intact_records(source, complain):
        if previous is None or previous.last or record.number <= previous.number:
            current = None  # A new stream starts.
            model = None
        previous = record
        try:
            if record.type == Type.MODEL:
                model = parse_model(record)
            elif record.type not in (Type.INDEX, Type.SHARED):
                if current is None or current.end or record.type == Type.MEMBER or record.member != current.number:
                    current = Remains(source, shelf, record.member, model)
                    members.append(current)
                _add(current, record)
        except (CorruptError, LimitError) as error:
            complain(str(error))
    return members


def _add(member: Remains, record: Record) -> None:
    if record.type == Type.SAMPLES:
        _add_frame(member, record)
    elif record.type == Type.BYTES:
        member.shelf.resolved(record)  # Without their shared record, the bytes are lost too.
        member.parts[record.number] = [_Found(record.offset, record.number)]
    else:
        edge = parse_edge(record)
        if isinstance(edge, MemberStart):
            member.start = edge
            member.first_number = record.number + 1
        else:
            member.end = edge
            member.end_number = record.number


def _add_frame(member: Remains, record: Record) -> None:
    place = parse_frame(record, None).place
    first = record.number - place.number  # The number of the record that starts its array.
    opens_stream = first == (0 if member.model is None else 1)
    if opens_stream and not member.parts and member.start is None:
        member.bare = True
    found = member.parts.setdefault(first, [])
    if not found or _same_array(found[0].place, place):
        found.append(_Found(record.offset, record.number, place))


def _same_array(first: Place | None, place: Place) -> bool:
    return first is not None and first.spec == place.spec and first.tile[1:] == place.tile[1:]


def intact_records(source: Source, complain: Complain) -> Iterator[Record]:
    size = source.size or 0
    expected = 0
    n_bytes_to_check = CHECKED_BYTES_PER_BYTE * size
    while source.position < size:
        offset = source.position
        try:
            record = read_record(source, expected)
        except CorruptError as error:
            complain(str(error))
            for candidate in _candidates(source, offset):
                try:
                    source.seek(candidate)
                    record = read_record(source, expected)
                    break
                except CorruptError:
                    n_bytes_to_check -= source.position - candidate
                    if n_bytes_to_check < 0:
                        return
            else:
                return
        else:
            if record.number != expected:
                complain(missing_message(expected, record))
        yield record
        if record.last and is_at_end(source):
            return
        expected = 0 if record.last else record.number + 1
    if expected or not size:
        complain(f"the data ends before {label(expected, size)}")


def _candidates(source: Source, offset: int) -> Iterator[int]:
    """Where the next record may start. The damaged one's own length goes first, because searching inside it
    could find the records of an .nlz file that it stores."""
    try:
        source.seek(offset)
        damaged, _ = peek_record(source, 0)
        end = offset + damaged.n_bytes
        source.seek(end)
        if end == source.size:
            return
        following, _ = peek_record(source, 0)
        if following.number == (0 if damaged.last else damaged.number + 1):
            yield end
    except CorruptError:
        pass
    for start in range(offset + 1, source.size or 0, SEARCH_BYTES):
        source.seek(start)
        chunk = source.read(SEARCH_BYTES + len(MAGIC) - 1)
        found = chunk.find(MAGIC)
        while found >= 0:
            yield start + found
            found = chunk.find(MAGIC, found + 1)


def _n_frames_known(last: Place) -> int:
    """How many frames an array had. If its length is unknown, those up to the end of this tile's slab."""
    return (last.number // last.n_tiles + 1) * last.n_tiles


def _all_places(known: list[Place], n_file_bytes: int) -> Iterator[Place]:
    """Every tile of the array, lost or not."""
    last = known[-1]
    spec = last.spec
    n_frames = _n_frames_known(last)
    check_limit("the number of lost frames", n_frames - len(known), MAX_LOST_FRAMES)
    if n_frames > len(known):
        n_bytes = math.prod(last.shape_so_far) * spec.dtype.itemsize
        max_bytes = MAX_GAP_BYTES + FILL_BYTES_PER_BYTE * n_file_bytes
        check_limit("the size in bytes of an array with gaps", n_bytes, max_bytes)
    if spec.open_ended:
        yield from _open_ended_places(known)
    else:
        yield from (Place(spec, last.tile, number) for number in range(n_frames))


def _open_ended_places(known: list[Place]) -> Iterator[Place]:
    """Lost slabs share the rows between those that are known."""
    last = known[-1]
    tiles_per_slab = last.n_tiles
    slab = 0
    row = 0
    for place in known:
        known_slab = place.number // tiles_per_slab
        while slab <= known_slab:
            n_lost = known_slab - slab
            n_rows = (place.first_row - row) // n_lost if n_lost else place.tile[0]
            if n_rows <= 0 or (not n_lost and row != place.first_row):
                raise CorruptError("the frames that are left do not fit together")
            for number in range(slab * tiles_per_slab, (slab + 1) * tiles_per_slab):
                tile = Place(last.spec, (n_rows, *last.tile[1:]), number, row)
                check_place(tile)
                yield tile
            slab += 1
            row += n_rows


def _filler(place: Place) -> tuple[float, str]:
    """The value that stands in for lost ones, and its name."""
    dtype = place.spec.dtype
    if place.spec.sample_rate and dtype.kind == "u":
        return 1 << (8 * dtype.itemsize - 1), "silence"
    if place.spec.sample_rate and dtype.kind in "if":
        return 0, "silence"
    if dtype.kind in "fc" or is_bfloat16(dtype):
        return math.nan, "NaN"
    return 0, "zeros"


def _blank(place: Place) -> np.ndarray:
    values = np.zeros(region_shape(place.region), coded_dtype(place.spec.dtype))
    value, _ = _filler(place)
    if value:
        values[...] = value
    return values


def _report_gap(gap: list[Place], complain: Complain) -> None:
    """Say which values a run of lost frames held."""
    if not gap:
        return
    spec = gap[0].spec
    _, filler_name = _filler(gap[0])
    axes = zip(*(place.region for place in gap), strict=True)
    bounds = [(min(cut.start for cut in cuts), max(cut.stop for cut in cuts)) for cuts in axes]
    where = f"{spec.name}[{', '.join(f'{start}:{stop}' for start, stop in bounds)}]"
    if sum(math.prod(region_shape(place.region)) for place in gap) < math.prod(b - a for a, b in bounds):
        where = f"{len(gap)} tiles within {where}"
    if spec.sample_rate and bounds:
        where += f", from {bounds[0][0] / spec.sample_rate:.3f} s to {bounds[0][1] / spec.sample_rate:.3f} s"
    complain(f"gap filled with {filler_name}: {where}")
