"""Compresses one file or pipe."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from nnlpzip.archive.events import Observer
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart, pack_bytes
from nnlpzip.container.formats import STORED_PART_BYTES, Format
from nnlpzip.container.parts import ArraySpec, Part, region_shape
from nnlpzip.container.records import sealed_bytes
from nnlpzip.container.summary import MemberSummary
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Intake, RawLayout, StoreExactly
from nnlpzip.filetypes.detect import UnknownFormatError
from nnlpzip.filetypes.integers import n_values
from nnlpzip.pipeline.allotment import Allotment
from nnlpzip.pipeline.budget import BudgetError, Ledger, fit_budget
from nnlpzip.pipeline.encode import Work, part_jobs
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.writer import CodedFrame, LosslessBody, StreamWriter
from nnlpzip.system.parallel import LIGHT_VALUES, Job, run_in_order
from nnlpzip.system.streams import Sink, Source

# The most that a slab may take. `workers` counts on these in its limits on memory.
FILE_SLAB_BYTES = 1 << 26
PIPE_SLAB_BYTES = 1 << 26
# For `bits`, a pipe that ends within both of these is held, and treated as a file.
SHORT_PIPE_BYTES = 1 << 25
SHORT_PIPE_SECONDS = 1.0


@dataclass(frozen=True)
class Note:
    """Something that the user should know about the file whose pieces it comes among."""

    text: str
    is_failure: bool = False

    def tell(self, observer: Observer, name: str) -> None:
        (observer.fail if self.is_failure else observer.note)(name, self.text)


def compress_source(
    source: Source,
    sink: Sink,
    recipe: Recipe,
    observer: Observer,
    raw: RawLayout | None = None,
    sidecar: Sink | None = None,
    watch: Callable[[MemberSummary], None] | None = None,
) -> MemberSummary:
    """Write one stream. Each frame is flushed, so that it outlives a crash of this process. `watch` sees each step."""
    writer = StreamWriter(sink.write, recipe.settings.model, sidecar=sidecar)
    for piece in run_in_order(file_jobs(source, MemberStart(), recipe, raw), recipe.workers):
        if isinstance(piece, Note):
            piece.tell(observer, source.name)
            continue
        writer.write(piece, final=isinstance(piece, MemberEnd))
        sink.flush()
        observer.advance(n_input_bytes(piece))
        if watch:
            watch(writer.summary)
    writer.summary.n_bytes = writer.n_bytes
    return writer.summary


def n_input_bytes(piece: Any) -> int:
    """Roughly how much of its file a piece stands for."""
    if isinstance(piece, CodedFrame):
        spec = piece.place.spec
        return math.prod(region_shape(piece.place.region)) * (spec.sample_bytes or spec.dtype.itemsize)
    return len(piece) if isinstance(piece, bytes) else 0


def file_jobs(
    source: Source,
    start: MemberStart,
    recipe: Recipe,
    raw: RawLayout | None,
    jobs_for: Callable[[Iterable[Part], Recipe], Iterator[Any]] = part_jobs,
) -> Iterator[Work | Note]:
    """The work for one member, from its start to its end. `jobs_for` takes its parts, unless it has a budget."""
    source.start_fingerprint()
    if recipe.has_budget:
        source.hold_if_short(SHORT_PIPE_BYTES, SHORT_PIPE_SECONDS)
    intake = Intake(recipe.target_for)
    try:
        file_format, parts = registry.split(source, raw, intake)
    except StoreExactly as reason:
        if recipe.has_budget and recipe.settings.target.metric == "bits" and source.size != 0:
            raise BudgetError(f"it can only be stored exactly, which --bits does not allow: {reason}") from None
        yield from stored_jobs(source, start, recipe, reason)
        return
    start = replace(start, format=file_format)
    recipe = replace(recipe, slab_bytes=PIPE_SLAB_BYTES if source.size is None else FILE_SLAB_BYTES)
    if recipe.has_budget:
        jobs = _budgeted_jobs(source, start, recipe, raw, parts, intake.lossy_arrays)
    else:
        jobs = jobs_for(parts, recipe)
    lossless_part = intake.lossless_first_part if recipe.remainders else None
    yield start
    if lossless_part is not None:
        yield LosslessBody(pack_bytes(lossless_part, recipe.settings.effort))
    yield from jobs
    yield from map(Note, dict.fromkeys(intake.notes))
    end = _end(source, intake.verbatim)
    if lossless_part is not None:
        yield LosslessBody(replace(end, verbatim=True).pack())
    yield end


def stored_jobs(source: Source, start: MemberStart, recipe: Recipe, reason: BaseException) -> Iterator[Work | Note]:
    source.check_unchanged()  # That would be the true reason.
    source.seek(0)
    if not isinstance(reason, UnknownFormatError):  # Those are many, and the report counts them.
        yield Note(f"stored exactly: {reason}", is_failure=isinstance(reason, BudgetError))
    yield replace(start, format=Format.STORED)
    yield from part_jobs(source.live_chunks(STORED_PART_BYTES), recipe)
    yield _end(source, verbatim=True)


def _end(source: Source, verbatim: bool) -> MemberEnd:
    original = source.fingerprint()
    return MemberEnd(Ending.INTERRUPTED if source.stopped else Ending.WHOLE, original, verbatim)


def _budgeted_jobs(
    source: Source,
    start: MemberStart,
    recipe: Recipe,
    raw: RawLayout | None,
    parts: Iterator[Part],
    lossy_arrays: Iterable[ArraySpec],
) -> Iterator[Work]:
    end = MemberEnd(original=(source.size or 1 << 50, 0))
    model = [recipe.settings.model] if recipe.settings.model and not start.path else []
    fixed_bytes = sum(sealed_bytes(len(body)) for body in (start.pack(), end.pack(), *model))
    if source.size is None:
        return _pipe_jobs(parts, recipe, Ledger(fixed_bytes, indexed=True, pipe=True))
    unused = [parts]

    def make_jobs(ledger: Ledger) -> Iterator[Work]:
        if not unused:
            source.seek(0)
            unused.append(registry.split(source, raw, Intake(recipe.target_for))[1])
        return part_jobs(unused.pop(), recipe, ledger)

    allotment = Allotment((recipe.target_for(spec.name), n_values(spec)) for spec in lossy_arrays)
    pieces = fit_budget(make_jobs, recipe.workers, fixed_bytes, indexed=bool(start.path), allotment=allotment)
    # As jobs, so that only a few at a time are read back from the spool.
    return (Job(lambda piece=piece: piece, LIGHT_VALUES + n_input_bytes(piece)) for piece in pieces)  # type: ignore[misc]


def _pipe_jobs(parts: Iterator[Part], recipe: Recipe, ledger: Ledger) -> Iterator[Work]:
    yield from part_jobs(parts, recipe, ledger)
    if not ledger.holds:
        raise ledger.refusal()
