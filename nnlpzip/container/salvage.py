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
    label,
    missing_message,
    peek_record,
    read_record,
    read_record_at,
)
from nnlpzip.container.tiling import Place, check_place
from nnlpzip.errors import CorruptError, LimitError
from nnlpzip.limits import MAX_GAP_BYTES, check_limit
from nnlpzip.system.streams import CHUNK_BYTES, Source

Complain = Callable[[str], None]
FILL_BYTES_PER_BYTE = 1 << 16  # What each byte of the file adds to `MAX_GAP_BYTES`.
MAX_LOST_FRAMES = 1 << 20
CHECKED_BYTES_PER_BYTE = 16  # Bounds the search in a file that is full of false signatures.


@dataclass(slots=True)
class _Found:
    offset: int
    number: int
    place: Place | None = None  # None: it holds bytes.


@dataclass
class Remains:
    """What is left of one member."""

    source: Source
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
        for first, found in self.parts.items():
            yield max(first - expected, 0), found
            last = found[-1].place
            expected = first + (1 if last is None else (last.number // last.n_tiles + 1) * last.n_tiles)
        open_ended = bool(self.parts) and last is not None and last.spec.open_ended
        yield (0 if self.end_number is None or open_ended else max(self.end_number - expected, 0)), None

    def part_items(self, found: list[_Found], complain: Complain) -> Iterator[Item]:
        if found[0].place is None:
            record = read_record_at(self.source, found[0].offset, found[0].number)
            yield Item(record, record.n_bytes)
            return
        by_number = {one.place.number: one for one in found if one.place}
        gap: list[Place] = []
        for place in _all_places([one.place for one in found if one.place], self.source.size or 0):
            if (one := by_number.get(place.number)) and one.place == place:
                _report_gap(gap, complain)
                frame = parse_frame(read_record_at(self.source, one.offset, one.number), self.model)
                yield Item(_Doubtful(frame.record, place, frame.accuracy, frame.payload, frame.model, complain))
            else:
                gap.append(place)
                yield Item(_Lost(_NO_RECORD, place, None, _NO_RECORD.body, None))
        _report_gap(gap, complain)


_NO_RECORD = Record(Type.SAMPLES, False, 0, 0, 0, 0, memoryview(b""))


class _Lost(StoredFrame):
    def decode(self) -> np.ndarray:
        return _blank(self.place)


LOST_PART = Item(_Lost(_NO_RECORD, Place(LOST, (0,)), None, _NO_RECORD.body, None))


@dataclass
class _Doubtful(StoredFrame):
    """A frame that passed its checksum may still lack its model."""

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
    current, model, previous = None, None, None
    for record in _intact_records(source, complain):
        if previous is None or previous.last or record.number <= previous.number:
            current, model = None, None
        previous = record
        try:
            if record.type == Type.MODEL:
                model = parse_model(record)
            elif record.type != Type.INDEX:
                if current is None or current.end or record.type == Type.MEMBER or record.member != current.number:
                    members.append(current := Remains(source, record.member, model))
                _add(current, record)
        except (CorruptError, LimitError) as error:
            complain(str(error))
    return members


def _add(member: Remains, record: Record) -> None:
    if record.type == Type.SAMPLES:
        place = parse_frame(record, None).place
        first = record.number - place.number
        member.bare |= not member.parts and member.start is None and first == (member.model is not None)
        found = member.parts.setdefault(first, [])
        if not found or (
            found[0].place and (found[0].place.spec, found[0].place.tile[1:]) == (place.spec, place.tile[1:])
        ):
            found.append(_Found(record.offset, record.number, place))
    elif record.type == Type.BYTES:
        member.parts[record.number] = [_Found(record.offset, record.number)]
    elif isinstance(edge := parse_edge(record), MemberStart):
        member.start, member.first_number = edge, record.number + 1
    else:
        member.end, member.end_number = edge, record.number


def _intact_records(source: Source, complain: Complain) -> Iterator[Record]:
    size, expected = source.size or 0, 0
    allowance = CHECKED_BYTES_PER_BYTE * size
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
                    if (allowance := allowance - (source.position - candidate)) < 0:
                        return
            else:
                return
        else:
            if record.number != expected:
                complain(missing_message(expected, record))
        yield record
        expected = 0 if record.last else record.number + 1
    if expected or not size:
        complain(f"the data ends before {label(expected, size)}")


def _candidates(source: Source, offset: int) -> Iterator[int]:
    """Where the next record may start. The damaged one's own length goes first, because searching inside it
    could find the records of an .nlz file that it stores."""
    try:
        source.seek(offset)
        damaged, _ = peek_record(source, 0)
        source.seek(end := offset + damaged.n_bytes)
        if end == source.size:
            return
        if peek_record(source, 0)[0].number == (0 if damaged.last else damaged.number + 1):
            yield end
    except CorruptError:
        pass
    for start in range(offset + 1, source.size or 0, CHUNK_BYTES // 16):
        source.seek(start)
        chunk, found = source.read(CHUNK_BYTES // 16 + len(MAGIC) - 1), -1
        while (found := chunk.find(MAGIC, found + 1)) >= 0:
            yield start + found


def _all_places(known: list[Place], n_file_bytes: int) -> Iterator[Place]:
    """Every tile of the array. Lost slabs of a recording share the rows between those that are known."""
    last, spec = known[-1], known[-1].spec
    n_tiles = (last.number // last.n_tiles + 1) * last.n_tiles
    n_rows = last.region[0].stop if spec.open_ended else 1
    n_bytes = n_rows * math.prod(size or 1 for size in spec.shape) * spec.dtype.itemsize * (not spec.empty)
    check_limit("the number of lost frames", n_tiles - len(known), MAX_LOST_FRAMES)
    if n_tiles > len(known):
        check_limit(
            "the size in bytes of an array with gaps", n_bytes, MAX_GAP_BYTES + FILL_BYTES_PER_BYTE * n_file_bytes
        )
    if not spec.open_ended:
        yield from (Place(spec, last.tile, number) for number in range(n_tiles))
        return
    slab, row = 0, 0
    for place in known:
        while slab <= place.number // last.n_tiles:
            n_lost = place.number // last.n_tiles - slab
            n_rows = (place.first_row - row) // n_lost if n_lost else place.tile[0]
            if n_rows <= 0 or (not n_lost and row != place.first_row):
                raise CorruptError("the frames that are left do not fit together")
            for number in range(slab * last.n_tiles, (slab + 1) * last.n_tiles):
                check_place(tile := Place(spec, (n_rows, *last.tile[1:]), number, row))
                yield tile
            slab, row = slab + 1, row + n_rows


def _filler(place: Place) -> tuple[float, str]:
    dtype = place.spec.dtype
    if place.spec.sample_rate and dtype.kind in "iuf":
        return (1 << 8 * dtype.itemsize - 1 if dtype.kind == "u" else 0), "silence"
    return (math.nan, "NaN") if dtype.kind in "fc" or is_bfloat16(dtype) else (0, "zeros")


def _blank(place: Place) -> np.ndarray:
    values = np.zeros(region_shape(place.region), coded_dtype(place.spec.dtype))
    if value := _filler(place)[0]:
        values[...] = value
    return values


def _report_gap(gap: list[Place], complain: Complain) -> None:
    """Say which values a run of lost frames held, and empty the list."""
    if not gap:
        return
    spec = gap[0].spec
    axes = zip(*(place.region for place in gap), strict=True)
    bounds = [(min(cut.start for cut in cuts), max(cut.stop for cut in cuts)) for cuts in axes]
    where = f"{spec.name}[{', '.join(f'{start}:{stop}' for start, stop in bounds)}]"
    if sum(math.prod(region_shape(place.region)) for place in gap) < math.prod(b - a for a, b in bounds):
        where = f"{len(gap)} tiles within {where}"
    if spec.sample_rate and bounds:
        where += f", from {bounds[0][0] / spec.sample_rate:.3f} s to {bounds[0][1] / spec.sample_rate:.3f} s"
    complain(f"gap filled with {_filler(gap[0])[1]}: {where}")
    gap.clear()
