"""Restores each file of a compressed stream, and pairs it and its arrays with the original."""

import contextlib
import filecmp
import itertools
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from nnlpzip.archive.destinations import is_original
from nnlpzip.archive.unpack import restore_member
from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.checks.arrays import ArrayPair
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.appended import replaced_members
from nnlpzip.container.bodies import MemberStart, Node
from nnlpzip.container.catalog import Catalog, final_length
from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySource, DecodedPart, blocks, storage_bytes
from nnlpzip.container.sidecar import SidecarChoice, attach_sidecar
from nnlpzip.container.summary import MemberSummary, worst
from nnlpzip.errors import InputError
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Intake
from nnlpzip.filetypes.plain import array_at
from nnlpzip.pipeline.decode import Abandoned, decode_members
from nnlpzip.pipeline.select import Selection, select_items
from nnlpzip.settings import Target
from nnlpzip.system.parallel import Workers
from nnlpzip.system.streams import Sink, Source

NOT_THE_ORIGINAL = "it is not the file that was compressed: its size or checksum differs"
_HEADERLESS = (Format.RAW, Format.SIGMF_DATA)  # Only the compressed file tells how to read these.


@dataclass(frozen=True)
class FilePair:
    """Valid until the next is asked for."""

    original: Path
    restored: Path
    summary: MemberSummary
    coded_name_of: Callable[[str], str]  # Equal variables are coded once, under one of their names.
    samples_start: int = 0  # In a file that does not say so itself.

    @cached_property
    def is_identical(self) -> bool:
        filecmp.clear_cache()
        return filecmp.cmp(self.original, self.restored, shallow=False)

    def faults(self) -> Iterator[str]:
        """Of the file as a whole. Its arrays have their own."""
        recorded = self.summary.end.original if self.summary.end else None
        if recorded and not is_original(self.original, recorded):
            yield NOT_THE_ORIGINAL
        elif recorded and self.summary.is_verbatim and not self.is_identical:
            yield "it is recorded as exact, but restores to other bytes"

    def arrays(self) -> Iterator[ArrayPair]:
        recorded_for = self._records()
        with Source.open(self.original) as first, Source.open(self.restored) as second:
            for original, decoded in itertools.zip_longest(self._arrays(first), self._arrays(second)):
                if not original or not decoded or not _are_alike(original, decoded):
                    raise InputError("it does not hold the same arrays as the compressed file")
                with _rereadable(original, decoded.spec.shape) as held:
                    yield ArrayPair(held, decoded, recorded_for(original.spec.name))

    def _records(self) -> Callable[[str], Accuracy | None]:
        """What the compressed file says of the next array of a name."""
        by_name: dict[str, deque[Accuracy | None]] = defaultdict(deque)
        for array in self.summary.arrays:
            by_name[array.spec.name].append(array.accuracy)
        if self.summary.start.format == Format.CSV:  # A block of a column may have been coded as text.
            columns = {name: worst(list(records)) for name, records in by_name.items()}
            return columns.get

        def take(name: str) -> Accuracy | None:
            records = by_name.get(name) or by_name.get(self.coded_name_of(name)) or deque([None])
            return records.popleft() if len(records) > 1 else records[0]

        return take

    def _arrays(self, source: Source) -> Iterator[ArraySource]:
        file_format = self.summary.start.format
        if file_format in _HEADERLESS:
            array = self.summary.arrays[0]
            source.seek(self.samples_start)
            terms = array.accuracy.terms if array.accuracy else None
            # Whether --shape was given is not recorded, so a stream is held to the promises of a recording.
            traits = ArrayTraits(Kind.STREAM if terms and terms.kind == Kind.STREAM else None)
            yield array_at(source, replace(array.spec, shape=array.shape), traits)
        elif file_format == Format.CSV:
            from nnlpzip.filetypes.tables.csv import numeric_columns

            yield from numeric_columns(source)
        elif file_format != Format.STORED:
            unique = itertools.count(1)  # With targets that all differ, no two variables are merged.
            _, parts = registry.split(source, None, Intake(lambda name: Target("snr", next(unique))))
            yield from (part for part in parts if isinstance(part, ArraySource))


def file_pairs(
    original_of: Callable[[MemberStart], Path | None],
    compressed: Path,
    workers: Workers,
    sidecar: SidecarChoice = False,
    unread: frozenset[int] = frozenset(),
) -> Iterator[FilePair]:
    """`original_of` sees every member that no later one replaces. Files for which it gives None are passed over.

    Members whose offsets are in `unread` are not even decoded.
    """
    coded_names = cache(partial(_coded_names, compressed))
    with Source.open(compressed) as source, tempfile.TemporaryDirectory() as folder:
        restored = Path(folder) / "restored"
        attach_sidecar(source, sidecar)
        n_rows = final_length(source)
        replaced = replaced_members(source)
        for member in decode_members(select_items(source, Selection(replaced=unread)), workers):
            if member.start.offset in replaced:
                continue
            if (original := original_of(member.start)) is None or member.start.node != Node.FILE:
                continue
            starts: list[int] = []
            try:
                with restored.open("wb") as stream:
                    sink = Sink(stream, restored)
                    member.parts = _noting_starts(member.parts, sink, starts)
                    summary = restore_member(member, sink, n_rows=n_rows)
            except Abandoned:
                continue
            coded_name_of = partial(_coded_name, coded_names, member.start.path)
            yield FilePair(original, restored, summary, coded_name_of, min(starts, default=0))


def _noting_starts(parts: Iterator[DecodedPart], sink: Sink, starts: list[int]) -> Iterator[DecodedPart]:
    for part in parts:
        if not isinstance(part, bytes):
            starts.append(sink.position)
        yield part


def _coded_names(compressed: Path) -> dict[str, str]:
    with Source.open(compressed) as source:
        return {name: array.tiles[0][0].spec.name for array in Catalog(source).arrays for name in array.all_names()}


def _coded_name(coded_names: Callable[[], dict[str, str]], member_path: str, name: str) -> str:
    return coded_names().get(f"{member_path}/{name}".lstrip("/"), name)


def _are_alike(original: ArraySource, decoded: ArraySource) -> bool:
    spec = original.spec
    shape = decoded.spec.shape[:1] + spec.shape[1:] if spec.open_ended else spec.shape
    fields = ("name", "dtype", "fortran")
    return shape == decoded.spec.shape and all(getattr(spec, key) == getattr(decoded.spec, key) for key in fields)


@contextlib.contextmanager
def _rereadable(array: ArraySource, shape: tuple[int | None, ...]) -> Iterator[ArraySource]:
    """A recording of unknown length may not allow seeking, so it is copied."""
    if array.rereadable:
        yield array
        return
    spec = replace(array.spec, shape=shape, sample_bytes=0)
    with tempfile.TemporaryFile() as copy:
        for region in blocks(spec):
            copy.write(storage_bytes(array.read(region), spec.fortran))
        copy.seek(0)
        yield array_at(Source(copy), spec, array.traits, unit=array.unit)
