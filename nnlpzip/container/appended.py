"""What the streams of an archive make together: a later member replaces an earlier one of the same path."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from nnlpzip.container.bodies import Ending, MemberStart
from nnlpzip.container.index import Entry, read_index
from nnlpzip.container.items import parse_edge
from nnlpzip.container.records import Record, Type, read_record_at, read_records
from nnlpzip.container.salvage import intact_records
from nnlpzip.errors import CorruptError, LimitError
from nnlpzip.system.streams import Source

_EDGES = (Type.MEMBER, Type.END)
_MAX_FORMAT_BYTES = 2  # A member record that holds more than its format has a path.


class _Started(Protocol):
    start: MemberStart


AnyMember = TypeVar("AnyMember", bound=_Started)


def replaced_among(starts: Iterable[MemberStart]) -> frozenset[int]:
    """The offsets of those that a later one replaces. None of `starts` was abandoned."""
    latest: dict[str, int] = {}
    replaced = set()
    for start in starts:
        if start.path in latest:
            replaced.add(latest[start.path])
        if start.path:
            latest[start.path] = start.offset
    return frozenset(replaced)


def current_members(members: list[AnyMember]) -> list[AnyMember]:
    """Without those that later ones replace."""
    replaced = replaced_among(member.start for member in members)
    return [member for member in members if member.start.offset not in replaced]


def replaced_members(source: Source) -> frozenset[int]:
    """The offsets of a file's replaced members. A pipe cannot tell. Damage is left to whoever reads the members."""
    if source.size is None or not _is_archive(source.cursor()):
        return frozenset()
    entries = read_index(source.cursor())
    if entries is None:
        return replaced_among(_finished(_records_until_damage(source.cursor())))
    if _is_one_stream(entries):
        return frozenset()
    return replaced_among(_finished(_intact_edges(source.cursor(), entries)))


def doubtful_bytes(source: Source) -> int:
    """A member that starts within so many bytes may be replaced by a later one, of which damage has hidden the path."""
    if source.size is None or not _is_archive(source.cursor()):
        return 0
    entries = read_index(source.cursor())
    if entries is not None and _is_one_stream(entries):
        return 0
    if entries is not None:
        n_intact = sum(1 for _ in _intact_edges(source.cursor(), entries))
        if n_intact == sum(entry.type in _EDGES for entry in entries):
            return 0
    return _start_of_last_stream(source.cursor())


def leave_unfinished_append(source: Source) -> str | None:
    """End a file before an append that has not finished, and might while it is read. Returns a note if there is one."""
    if source.size is None or not _is_archive(source.cursor()) or read_index(source.cursor()) is not None:
        return None
    cursor = source.cursor()
    try:
        for _ in read_records(cursor, skim=True):
            pass
    except CorruptError:
        return None
    n_bytes = source.size - cursor.position
    source.size = cursor.position
    return f"an append that has not finished is ignored: {n_bytes:,} bytes at the end" if n_bytes else None


def survey_archive(source: Source) -> tuple[dict[str, MemberStart], int]:
    """The members by path, and where the last finished stream ends. Raises for damage among the records it reads."""
    entries = read_index(source)
    if entries is None:
        starts = list(_finished(read_records(source, skim=True)))
        end = source.position
    else:
        edges = (read_record_at(source, entry.offset, entry.number) for entry in entries if entry.type in _EDGES)
        starts = list(_finished(edges))
        end = source.size or 0
    return {start.path: start for start in starts}, end


def _is_archive(source: Source) -> bool:
    first = next((record for record in _records_until_damage(source) if record.type != Type.MODEL), None)
    if first is None or first.type == Type.SHARED:  # If damage hides it, the index may yet tell.
        return True
    return first.type == Type.MEMBER and len(first.body) > _MAX_FORMAT_BYTES


def _is_one_stream(entries: list[Entry]) -> bool:
    return not entries or entries[-1].number == len(entries) - 1


def _start_of_last_stream(source: Source) -> int:
    """As far as the intact records tell."""
    start = 0
    previous_number = -1
    for record in intact_records(source, lambda complaint: None):
        end = record.offset + record.n_bytes
        if record.number <= previous_number:
            start = record.offset
        if record.last and end != source.size:
            start = end
        previous_number = -1 if record.last else record.number
    return start


def _records_until_damage(source: Source) -> Iterator[Record]:
    with contextlib.suppress(CorruptError):
        yield from read_records(source, skim=True)


def _intact_edges(source: Source, entries: list[Entry]) -> Iterator[Record]:
    for entry in entries:
        if entry.type in _EDGES:
            with contextlib.suppress(CorruptError):
                yield read_record_at(source, entry.offset, entry.number)


def _finished(records: Iterable[Record]) -> Iterator[MemberStart]:
    """The members that have an end, and were not abandoned."""
    start = None
    member = 0
    for record in records:
        if record.type not in _EDGES:
            continue
        try:
            edge = parse_edge(record)
        except (CorruptError, LimitError):
            start = None
            continue
        if isinstance(edge, MemberStart):
            start = edge
            member = record.member
        elif start is not None:
            if record.member == member and edge.ending != Ending.ABANDONED:
                yield start
            start = None
