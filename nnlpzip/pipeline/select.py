"""Reads part of a stream: some members of an archive, or a stretch of a recording."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from nnlpzip.container.bodies import MemberEnd, MemberStart
from nnlpzip.container.index import Entry, read_index
from nnlpzip.container.items import Item, StoredFrame, parse_edge, parse_frame, parse_items, parse_model
from nnlpzip.container.parts import ArraySpec, DecodedArray, Region
from nnlpzip.container.records import Record, Type, read_record_at, read_records, unskimmed
from nnlpzip.container.shelf import Shelf
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.pipeline.patterns import matches
from nnlpzip.system.streams import Source


@dataclass(frozen=True)
class Span:
    start_seconds: float = 0.0
    end_seconds: float = math.inf

    def rows(self, spec: ArraySpec) -> range | None:
        """The rows that it covers; None if the array is no recording."""
        if not spec.sample_rate or not spec.shape or spec.fortran:
            return None
        most = 1 << 62 if spec.shape[0] is None else spec.shape[0]
        start, stop = (round(min(time * spec.sample_rate, most)) for time in (self.start_seconds, self.end_seconds))
        return range(start, stop)

    def cut(self, array: DecodedArray) -> DecodedArray:
        rows = self.rows(array.spec)
        if rows is None:
            return array
        shape = (None if array.spec.open_ended else len(rows), *array.spec.shape[1:])
        return replace(array, spec=replace(array.spec, shape=shape), slabs=_cut_slabs(array.slabs, rows), excerpt=rows)


@dataclass(frozen=True)
class Selection:
    patterns: tuple[str, ...] = ()  # None given: every member.
    span: Span | None = None
    matched: set[str] = field(default_factory=set)
    replaced: frozenset[int] = frozenset()  # The offsets of members that later ones replace.
    folder: str = ""  # What the archive becomes in a tree. A pattern may name its members from there too.

    def wants(self, start: MemberStart) -> bool:
        if start.offset in self.replaced:
            return False
        if not self.patterns:
            return True
        if not start.path:
            raise ArgumentError("--only chooses members of an archive, and this is not one")
        by_own_path = self.takes(start.path)
        by_tree_path = bool(self.folder) and self.takes(f"{self.folder}/{start.path}")
        return by_own_path or by_tree_path

    def takes(self, name: str) -> bool:
        """A pattern that matches a folder takes all that is in it."""
        steps = name.split("/")
        paths = ["/".join(steps[:depth]) for depth in range(1, len(steps) + 1)]
        found = {p for p in self.patterns if any(matches(path, p.removeprefix("./").rstrip("/")) for path in paths)}
        self.matched.update(found)
        return bool(found)


def select_items(source: Source, selection: Selection) -> Iterator[Item]:
    """What `parse_items` gives, less what is not selected. In a file, that is not even read."""
    leaves_members_out = bool(selection.patterns or selection.replaced)
    if not leaves_members_out and not selection.span:
        return parse_items(read_records(source), source)
    if leaves_members_out and (entries := read_index(source)) is not None:
        items: Iterator[Item] = itertools.chain.from_iterable(_indexed_members(source, entries, selection))
    else:
        items = _wanted_members(parse_items(read_records(source, skim=True), source), selection)
    return _in_span(items, source, selection.span)


def separate_members(
    source: Source, selection: Selection, complain: Callable[[CorruptError], None]
) -> Iterator[Iterator[Item]] | None:
    """The items of each selected member, found by the index so that damage to one hides no other.

    None without an index. `complain` hears of damage between the members.
    """
    entries = read_index(source)
    if entries is None:
        return None
    return (_in_span(items, source, selection.span) for items in _indexed_members(source, entries, selection, complain))


def frames_in_span(items: Iterable[Item], span: Span) -> Iterator[Item]:
    seconds: float | None = None  # How much of the member's recording has gone by.
    found = False  # Whether any of its frames lies in the span.
    needed = False  # In an archive, a member need not be a recording.
    for item in items:
        content = item.content
        if isinstance(content, StoredFrame) and (rows := span.rows(content.place.spec)) is not None:
            here = content.place.region[0]
            seconds = here.stop / content.place.spec.sample_rate
            if max(here.start, rows.start) >= min(here.stop, rows.stop):
                continue
            found = True
        elif isinstance(content, MemberStart):
            seconds = None
            found = False
            needed = not content.path
        elif seconds is not None and not found:
            raise ArgumentError(f"--range holds no samples: the recording lasts {seconds:g} s")
        elif isinstance(content, MemberEnd) and needed and not found:
            raise ArgumentError("--range cuts recordings, and this file has no sample rate; slice it with nnlpzip.open")
        yield item


def _in_span(items: Iterable[Item], source: Source, span: Span | None) -> Iterator[Item]:
    return (_whole(item, source) for item in (frames_in_span(items, span) if span else items))


def _indexed_members(
    source: Source, entries: list[Entry], selection: Selection, complain: Callable[[CorruptError], None] | None = None
) -> Iterator[Iterator[Item]]:
    model = None
    shelf = Shelf(source)
    if not any(entry.type == Type.MEMBER for entry in entries):
        selection.wants(MemberStart())
    for entry in entries:
        start = None
        try:
            if entry.type == Type.MODEL:
                model = parse_model(read_record_at(source, entry.offset, entry.number))
            elif entry.type == Type.MEMBER:
                start = parse_edge(read_record_at(source, entry.offset, entry.number))
        except CorruptError as error:
            if complain is None:
                raise
            complain(error)
        if isinstance(start, MemberStart) and selection.wants(start):
            source.seek(entry.offset)
            yield _one_member(parse_items(read_records(source, skim=True, number=entry.number), source, model, shelf))


def _one_member(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item.content, MemberEnd):
            return
    raise CorruptError("the index names a member that has no end")


def _wanted_members(items: Iterable[Item], selection: Selection) -> Iterator[Item]:
    wanted = False
    for item in items:
        if isinstance(item.content, MemberStart):
            wanted = selection.wants(item.content)
        if wanted:
            yield item


def _whole(item: Item, source: Source) -> Item:
    content = item.content
    record = content.record if isinstance(content, StoredFrame) else content
    if not isinstance(record, Record) or not record.skimmed:
        return item
    record = unskimmed(record, source)
    return Item(parse_frame(record, content.model) if isinstance(content, StoredFrame) else record, item.n_bytes)


def _cut_slabs(slabs: Iterable[tuple[Region, np.ndarray]], rows: range) -> Iterator[tuple[Region, np.ndarray]]:
    for (here, *rest), values in slabs:
        start = max(here.start, rows.start)
        stop = min(here.stop, rows.stop)
        if start < stop:
            yield (slice(start - rows.start, stop - rows.start), *rest), values[start - here.start : stop - here.start]
