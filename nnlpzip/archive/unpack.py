"""Restores files from a stream, or from what is left of one."""

import itertools
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from nnlpzip.archive.destinations import Destination, Restore
from nnlpzip.archive.events import Observer
from nnlpzip.container.appended import (
    current_members,
    doubtful_bytes,
    leave_unfinished_append,
    replaced_among,
    replaced_members,
)
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart
from nnlpzip.container.catalog import final_length
from nnlpzip.container.formats import STORED_PART_BYTES, Format
from nnlpzip.container.items import Item
from nnlpzip.container.parts import DecodedPart
from nnlpzip.container.records import Record, Type
from nnlpzip.container.salvage import LOST_PART, Remains, find_remains
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import CorruptError, InputError, LimitError, NnlpzipError
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Outlet
from nnlpzip.limits import MAX_GAP_BYTES, check_limit
from nnlpzip.pipeline.decode import Member, decode_members
from nnlpzip.pipeline.select import Selection, Span, frames_in_span, select_items, separate_members
from nnlpzip.system.output import OutputFile
from nnlpzip.system.parallel import ONE_THREAD, Workers
from nnlpzip.system.streams import Sink, Source

OpenDestination = Callable[[bool], Destination]  # Takes whether the stream is an archive.
SALVAGE_ADVICE = "`d --salvage` recovers what is intact"
_MAY_BE_STALE = "it was appended to and is damaged, so a file may come back in an earlier version"
MAX_LOST_PARTS = 1 << 16
# The formats that can do without whole parts, and what a gap does to each.
_WHAT_IS_LOST: dict[int, str] = {
    Format.CSV: "a block of rows is left out, or has empty cells in place of lost numbers",
    Format.HDF5: "a lost dataset holds NaN or zeros, or cannot be read",
}


@dataclass
class Unpacker:
    source: Source
    observer: Observer
    workers: Workers = ONE_THREAD
    selection: Selection = field(default_factory=Selection)

    def __post_init__(self) -> None:
        if note := leave_unfinished_append(self.source):
            self.observer.note(self.source.name, note)

    def restore(self, open_destination: OpenDestination) -> list[MemberSummary]:
        """In a folder, a member that fails is reported, and the rest go on."""
        n_rows = final_length(self.source)
        self.selection = replace(self.selection, replaced=replaced_members(self.source))
        with closing(self._members()) as members:
            first = next(members, None)
            if first is None:
                return []
            with closing(open_destination(bool(first.start.path))) as destination:
                if destination.isolates_members:
                    self._doubt_earlier_members(destination)
                    summaries = self._extract(first, members, destination, n_rows)
                else:
                    summaries = [self._write(one, destination, n_rows) for one in itertools.chain([first], members)]
                    destination.finish()
        return current_members([summary for summary in summaries if summary])

    def test(self) -> list[MemberSummary]:
        """Decode everything, and write nothing."""
        with closing(self._members()) as members:
            summaries = [member.finish() for member in members]
        return current_members([summary for summary in summaries if summary.ending != Ending.ABANDONED])

    def salvage(self, open_destination: OpenDestination) -> list[MemberSummary]:
        """Restore all that is intact. Each piece of damage is reported as a failure."""
        self.source.as_path()
        members = find_remains(self.source, partial(self.observer.fail, self.source.name))
        is_archive = any(member.number or (member.start and member.start.path) for member in members)
        finished = [one.start for one in members if one.start and one.end and one.end.ending != Ending.ABANDONED]
        self.selection = replace(self.selection, replaced=replaced_among(finished))
        finished_paths = {start.path for start in finished if start.path}
        summaries = []
        with closing(open_destination(is_archive)) as destination:
            if destination.isolates_members:
                self._doubt_earlier_members(destination)
            for member in members:
                start = member.start or MemberStart(path=f"member-{member.number + 1}" * is_archive, mode=0o600)
                if is_archive and not start.path:
                    continue  # From an .nlz file that a damaged member stored.
                if self.selection.wants(start) and not (member.end and member.end.ending == Ending.ABANDONED):
                    if member.end is None and start.path in finished_paths:  # It must not replace a whole one.
                        start = replace(start, path=f"{start.path}.partial")
                    summaries.append(self._salvage_member(member, start, destination))
            destination.finish()
        return [summary for summary in summaries if summary]

    def _doubt_earlier_members(self, destination: Destination) -> None:
        if n_bytes := doubtful_bytes(self.source):
            destination.doubt(n_bytes)
            self.observer.note(self.source.name, _MAY_BE_STALE)

    def _write(self, member: Member, destination: Destination, n_rows: int | None) -> MemberSummary | None:
        outlet = Outlet(destination.as_wav)
        restore = partial(restore_member, member, span=self.selection.span, n_rows=n_rows, outlet=outlet)
        return self._write_with_notes(member.start, restore, destination, outlet)

    def _write_with_notes(
        self, start: MemberStart, restore: Restore, destination: Destination, outlet: Outlet
    ) -> MemberSummary | None:
        summary = destination.write(start, restore)
        for note in outlet.notes if summary else ():
            self.observer.note(start.path or self.source.name, note)
        return summary

    def _extract(
        self, first: Member, rest: Generator[Member, None, None], destination: Destination, n_rows: int | None
    ) -> list[MemberSummary | None]:
        """Front to back while the stream can be read, and then each remaining member by itself."""
        summaries = []
        break_off: Exception | None = None
        try:
            for member in itertools.chain([first], rest):
                summaries.append(self._extract_member(member, destination, n_rows))
                if member.summary.end is None:
                    break_off = CorruptError(f"what follows {member.start.path} cannot be reached")
                    break
        except (CorruptError, LimitError) as error:
            break_off = error
        try:
            if break_off:
                rest.close()
                summaries += self._extract_separately(len(summaries), destination, break_off)
        finally:
            destination.finish()
        return summaries

    def _extract_separately(
        self, n_done: int, destination: Destination, break_off: Exception
    ) -> Iterator[MemberSummary | None]:
        complain = partial(self._fail, self.source.name)
        members = separate_members(self.source, self.selection, complain)
        if members is None:
            if self.source.size is None:  # The rest of a pipe may have held anything.
                destination.doubt(math.inf)
            raise break_off
        for items in itertools.islice(members, n_done, None):
            with closing(decode_members(self._counted(items), self.workers)) as decoded:
                yield self._extract_member(next(decoded), destination, None)

    def _extract_member(self, member: Member, destination: Destination, n_rows: int | None) -> MemberSummary | None:
        """Reads the member to its end, if that can be reached."""
        summary = None
        try:
            summary = self._write(member, destination, n_rows)
        except Exception as error:  # In any library.
            if not member.start.path:
                raise
            self._fail(member.start.path, error)
        try:
            member.finish()
        except StopIteration:  # The error that ended the stream has been reported.
            pass
        except Exception as error:
            self._fail(member.start.path, error)
        return summary

    def _fail(self, name: str, error: Exception) -> None:
        if isinstance(error, CorruptError):
            self.observer.fail(name, f"{error}; {SALVAGE_ADVICE}")
        else:
            self.observer.fail(name, _explained(error))

    def _members(self) -> Generator[Member, None, None]:
        return decode_members(self._counted(select_items(self.source, self.selection)), self.workers)

    def _counted(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.observer.advance(item.n_bytes)
            yield item

    def _salvage_member(self, remains: Remains, start: MemberStart, destination: Destination) -> MemberSummary | None:
        """In its own format if enough is left for that; otherwise each array as an .npy file."""
        complain = partial(self.observer.fail, start.path or self.source.name)
        try:
            if remains.start is None and not remains.bare:
                raise CorruptError("its name and format are lost")
            items = _member_items(remains, start, complain)
            outlet = Outlet(destination.as_wav)
            restore = partial(self._restore_items, items, outlet=outlet)
            return self._write_with_notes(start, restore, destination, outlet)
        except Exception as error:
            if not isinstance(error, CorruptError | LimitError) and not (destination.isolates_members and start.path):
                raise
            complain(f"cannot be restored as it was: {error}")
        for number, found in enumerate(remains.arrays, 1):
            try:
                if (beside := destination.path_of(start)) is not None:
                    path = beside.with_name(f"{beside.name}.{number}.npy")
                    items = _as_member(MemberStart(), remains.part_items(found, complain), MemberEnd())
                    with OutputFile(path, replace=False, private=True) as output:
                        summary = self._restore_items(items, Sink(output.stream))
                        output.commit()
                    name = summary.arrays[0].spec.name
                    self.observer.note(os.fspath(path), f"holds the salvaged samples{f' of {name}' * bool(name)}")
            except (CorruptError, LimitError, OSError) as error:
                complain(error)
        return None

    def _restore_items(self, items: Iterable[Item], sink: Sink, outlet: Outlet | None = None) -> MemberSummary:
        span = self.selection.span
        with closing(decode_members(frames_in_span(items, span) if span else items, self.workers)) as members:
            return restore_member(next(members), sink, span, outlet=outlet)


def restore_member(
    member: Member, sink: Sink, span: Span | None = None, n_rows: int | None = None, outlet: Outlet | None = None
) -> MemberSummary:
    """`n_rows` is the length of its array, if the member does not say so until its end."""
    if member.format > max(Format):
        raise CorruptError(f"it holds a file of format {member.format}, which needs a newer nnlpzip")
    try:
        parts = (_adjusted(part, span, n_rows) for part in member.parts)
        registry.restore(Format(member.format), parts, sink, outlet)
    except InputError as error:
        raise CorruptError(f"its parts do not make a file: {error}") from None
    for _ in member.parts:  # Comes to its end, or learns that it was abandoned.
        pass
    return member.summary


def _explained(error: Exception) -> Exception | str:
    """Another library's message may mean nothing without the error's name."""
    if isinstance(error, NnlpzipError | OSError | MemoryError):
        return error
    return f"cannot be restored: {type(error).__name__}: {error}"


def _adjusted(part: DecodedPart, span: Span | None, n_rows: int | None) -> DecodedPart:
    if isinstance(part, bytes):
        return part
    if n_rows is not None and part.spec.open_ended:
        part = replace(part, spec=replace(part.spec, shape=(n_rows, *part.spec.shape[1:])))
    return span.cut(part) if span else part


def _as_member(start: MemberStart, items: Iterable[Item], end: MemberEnd) -> Iterator[Item]:
    yield Item(start)
    yield from items
    yield Item(end)


def _member_items(remains: Remains, start: MemberStart, complain: Callable[[str], None]) -> Iterator[Item]:
    steps = list(remains.n_lost_before())
    bridges_gaps = start.format in _WHAT_IS_LOST
    n_lost_inside = sum(n_lost for n_lost, found in steps if found)
    if n_lost_inside and not (bridges_gaps or remains.bare or start.format == Format.STORED):
        raise CorruptError("some of its structure is lost")
    check_limit("the number of lost records", sum(n_lost for n_lost, _ in steps), MAX_LOST_PARTS)

    def parts() -> Iterator[Item]:
        position = 0
        for n_lost, found in steps:
            if n_lost and start.format == Format.STORED:
                yield from _zeros(position, n_lost, remains, complain)
            elif n_lost and bridges_gaps:
                complain(_WHAT_IS_LOST[start.format])
                yield from [LOST_PART] * n_lost
            elif n_lost and not found:
                complain("what followed its last intact record is lost")
            position += (n_lost + 1) * STORED_PART_BYTES
            if found:
                yield from remains.part_items(found, complain)
        if remains.end is None and not remains.bare:
            complain("its end is lost, so it may be incomplete")
            yield from [LOST_PART] * bridges_gaps

    return _as_member(start, parts(), remains.end or MemberEnd())


def _zeros(position: int, n_parts: int, remains: Remains, complain: Callable[[str], None]) -> Iterator[Item]:
    """Stands in for lost parts of a stored file, all of which but the last have the same size."""
    stop = position + n_parts * STORED_PART_BYTES
    if remains.end and remains.end.original:
        stop = min(stop, remains.end.original[0])
    check_limit("the size of a gap in bytes", stop - position, MAX_GAP_BYTES)
    complain(f"gap filled with zeros: bytes {position:,} to {stop:,}")
    for start in range(position, stop, STORED_PART_BYTES):
        body = memoryview(bytes(1 + min(STORED_PART_BYTES, stop - start)))  # The first zero says "not packed".
        yield Item(Record(Type.BYTES, False, 0, 0, 0, 0, body))
