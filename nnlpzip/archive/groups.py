"""Gathers neighbouring files of an archive into groups, which share what they have in common."""

import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.pack import Note, file_jobs
from nnlpzip.container.formats import Format
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.filetypes.detect import detect
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.sharing.group import MAX_FILE_BYTES, FileGroup, HeldFile, work_of
from nnlpzip.pipeline.sharing.held import CannotHold, hold_parts
from nnlpzip.system.parallel import Job
from nnlpzip.system.streams import Source

# Recordings and tables go on in time by themselves, so holding them would only take memory.
_NEVER_HELD = (Format.WAV, Format.FLAC, Format.SOUNDFILE, Format.CSV)

EntryWork = tuple[TreeEntry, Iterable[Any] | None]  # None: it is to be coded as it is read.


def grouped_work(entries: list[TreeEntry], recipe: Recipe, raw: RawLayout | None) -> Iterator[EntryWork]:
    """Each entry in order, with its work if it is in a group."""
    if sum(map(_may_share, entries)) < 2 or not _allows_sharing(recipe, raw):
        yield from ((entry.refreshed(), None) for entry in entries)
        return
    group = FileGroup()
    waiting: list[tuple[TreeEntry, HeldFile | None]] = []
    for entry in map(TreeEntry.refreshed, entries):
        file = _held(entry, recipe, raw) if _may_share(entry) else None
        if file and not group.has_room_for(file):
            yield from _group_work(group, waiting, recipe)
            group = FileGroup()
            waiting = []
        if file:
            group.add(file)
        if file or waiting:
            waiting.append((entry, file))
        else:
            yield entry, None
    yield from _group_work(group, waiting, recipe)


def _allows_sharing(recipe: Recipe, raw: RawLayout | None) -> bool:
    """A budget is for each file by itself, and the papers' systems are kept as they were published."""
    settings = recipe.settings
    return not (recipe.has_budget or settings.code or settings.bottleneck or (raw and raw.shape is None))


def _may_share(entry: TreeEntry) -> bool:
    return stat.S_ISREG(entry.status.st_mode) and entry.status.st_size <= MAX_FILE_BYTES and not entry.refusal


def _held(entry: TreeEntry, recipe: Recipe, raw: RawLayout | None) -> HeldFile | None:
    """None if it has nothing to share, or is too large. Any fault shows again when it is coded alone."""
    hold = partial(hold_parts, max_bytes=MAX_FILE_BYTES)
    file = []
    try:
        with Source.open(entry.path) as source:  # By itself, since a fingerprint must start on an unread source.
            if not raw and detect(source) in _NEVER_HELD:
                return None
        with Source.open(entry.path) as source:
            for work in file_jobs(source, entry.start_in_archive(), replace(recipe, path=entry.name), raw, hold):
                if isinstance(work, Job):  # It is stored exactly.
                    raise CannotHold
                file.append(work)
    except Exception:
        return None
    return file


def _group_work(
    group: FileGroup, waiting: list[tuple[TreeEntry, HeldFile | None]], recipe: Recipe
) -> Iterator[EntryWork]:
    """The first that waits is in the group, and brings the shared pieces."""
    before: list[Any]
    try:
        before = group.share(recipe.workers) if waiting else []
    except Exception as error:  # It may be one file's fault, which coding each alone will show.
        before = [Note(f"its group shares nothing: {error}")]
        group.forget_coding()
    for entry, file in waiting:
        yield (entry, work_of([*before, *file])) if file else (entry.refreshed(), None)
        before = []
