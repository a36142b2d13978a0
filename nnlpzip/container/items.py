"""Parses records into items, and checks that they come in a possible order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container import payloads
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart, read_frame_head
from nnlpzip.container.dtypes import coded_dtype
from nnlpzip.container.parts import region_shape
from nnlpzip.container.records import VERSION, Naming, Record, Type, read_records, unskimmed
from nnlpzip.container.rules import rule_of_step, without_rule
from nnlpzip.container.shelf import Shelf, Step
from nnlpzip.container.summary import MemberSummary
from nnlpzip.container.tiling import Place
from nnlpzip.errors import CorruptError, LimitError
from nnlpzip.limits import MAX_MODEL_BYTES, check_limit
from nnlpzip.system.streams import Source


@dataclass(slots=True)
class StoredFrame:
    record: Record
    place: Place
    accuracy: Accuracy | None
    payload: memoryview
    model: bytes | None
    rule: Rule = field(default=Rule.TARGET, kw_only=True)
    step: Step | None = field(default=None, kw_only=True)  # If it is part of a shared record. `payload` then mends it.

    def decode(self) -> np.ndarray:
        """The values, in the type that `coded_dtype` gives."""
        spec = self.place.spec
        shape, dtype = region_shape(self.place.region), coded_dtype(spec.dtype)
        with Naming(self.record):
            if spec.empty:
                return np.zeros(shape, dtype)
            if self.step:
                values = self.step.decode(shape, dtype, self.payload, self.model)
            else:
                values = payloads.decode_frame(self.payload, shape, dtype, self.model)
        return self.record.make_exact(values) if self.record.make_exact else values


@dataclass(slots=True)
class Item:
    content: MemberStart | Record | StoredFrame | MemberEnd  # A record stands for the bytes that it holds.
    n_bytes: int = 0
    version: int = VERSION  # Of the stream that a `MemberStart` opens a member in.


def parse_frame(record: Record, model: bytes | None) -> StoredFrame:
    with Naming(record):
        if record.type != Type.SAMPLES:
            raise CorruptError("it should hold samples")
        reader = Reader(record.body)
        place, accuracy = read_frame_head(reader, record.version)
        if record.is_exact:
            accuracy = None
        marked = reader.rest()
        rule = rule_of_step(marked, record.version)
        if rule is None:
            payload, rule = without_rule(marked, record.version)
            return StoredFrame(record, place, accuracy, payload, model, rule=rule)
        reader = Reader(marked[1:])
        step = Step.read(reader, record)
        return StoredFrame(record, place, accuracy, reader.rest(), model, rule=rule, step=step)


def parse_model(record: Record) -> bytes:
    with Naming(record):
        check_limit("the model's size in bytes", len(record.body), MAX_MODEL_BYTES)
    return bytes(record.body)


def parse_edge(record: Record) -> MemberStart | MemberEnd:
    if record.type == Type.TWIN:
        raise CorruptError("this is not an .nlz file but a correction file; name the .nlz that it belongs to")
    with Naming(record):
        reader = Reader(record.body)
        edge = MemberStart.read(reader, record.offset) if record.type == Type.MEMBER else MemberEnd.read(reader)
        if reader.n_left:
            raise CorruptError("it has bytes left over")
        return edge


def parse_items(
    records: Iterable[Record], source: Source, model: bytes | None = None, shelf: Shelf | None = None
) -> Iterator[Item]:
    """For each member a `MemberStart`, its parts and a `MemberEnd`. A bare array is given the two that it lacks."""
    order = _Order()
    shelf = shelf or Shelf(source)
    for record in map(shelf.resolved, records):
        if record.type == Type.SAMPLES:
            frame = parse_skimmed_frame(record, source, model)
            starts_bare_array = order.is_blank
            order.add_frame(record, frame.place)
            if starts_bare_array:
                yield Item(MemberStart(), version=record.version)
            yield Item(frame, record.n_bytes + (frame.step.share() if frame.step else 0))
        elif record.type == Type.BYTES:
            order.end_array(record, inside=True)
            yield Item(record, record.n_bytes + record.shared_bytes)
        elif record.type == Type.SHARED:
            order.end_array(record, inside=False)
            order.expect(record, not order.bare and not record.last)
            shelf.meet(record)
        elif record.type == Type.MODEL:
            order.expect(record, record.number == 0 and not record.last)
            model = parse_model(record)
        elif record.type == Type.INDEX:
            order.expect(record, record.last)
        else:
            edge = parse_edge(record)
            order.add_edge(record, edge)
            yield Item(edge, record.n_bytes, record.version)
        if record.last:
            order.end_stream(record)
            if order.bare:
                yield Item(MemberEnd())
            order = _Order()
            model = None


def read_summaries(source: Source, plan_of: Callable[[StoredFrame], str] | None = None) -> list[MemberSummary]:
    """From the headers alone. Abandoned members are left out, but not those that later ones replace."""
    members: list[MemberSummary] = []
    for item in parse_items(read_records(source, skim=True), source):
        content = item.content
        if isinstance(content, MemberStart):
            members.append(MemberSummary(content, version=item.version))
        elif isinstance(content, MemberEnd):
            members[-1].end = content
        elif isinstance(content, StoredFrame):
            array = members[-1].add_frame(content.place, content.accuracy, content.rule, item.n_bytes)
            if plan_of:
                array.plans = array.plans or Counter()
                array.plans[plan_of(content)] += 1
        members[-1].n_bytes += item.n_bytes
    return [member for member in members if member.ending != Ending.ABANDONED]


def parse_skimmed_frame(record: Record, source: Source, model: bytes | None) -> StoredFrame:
    try:
        return parse_frame(record, model)
    except (CorruptError, LimitError):
        if not record.skimmed:
            raise
    return parse_frame(unskimmed(record, source), model)  # A long head, or damage.


class _Order:
    """The grammar of one stream."""

    def __init__(self) -> None:
        self._inside = False
        self.bare = False  # The stream is one array, with no member around it.
        self._n_members = 0
        self._place: Place | None = None

    def expect(self, record: Record, in_order: bool) -> None:
        if not in_order:
            raise CorruptError(f"{record.label} is out of place")

    @property
    def is_blank(self) -> bool:
        """Whether no member and no bare array has started."""
        return not self._n_members and not self.bare

    def add_frame(self, record: Record, place: Place) -> None:
        previous = self._place
        if place.number == 0:
            starts_bare_array = self.is_blank
            self.end_array(record, inside=not starts_bare_array)
            if starts_bare_array:
                self.bare = True
            self.expect(record, place.first_row == 0)
        else:
            self.expect(record, previous is not None and place == previous.following(place.tile[0]))
        self._place = place

    def add_edge(self, record: Record, edge: MemberStart | MemberEnd) -> None:
        if isinstance(edge, MemberEnd) and edge.ending == Ending.ABANDONED:
            self._place = None
        self.end_array(record, inside=isinstance(edge, MemberEnd))
        self.expect(record, not self.bare)
        self._inside = not self._inside
        if self._inside:
            self._n_members += 1

    def end_array(self, record: Record, *, inside: bool) -> None:
        if self._place is not None and not self._place.ends_array:
            raise CorruptError(f"frames are missing at {record.label}: the array is larger than those before it")
        self.expect(record, self._inside == inside)
        self._place = None

    def end_stream(self, record: Record) -> None:
        self.end_array(record, inside=False)
        self.expect(record, not self.is_blank)
