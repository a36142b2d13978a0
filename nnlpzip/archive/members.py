"""Codes the files of a tree in order and in parallel: large ones on threads, and many small ones in processes."""

import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.groups import grouped_work
from nnlpzip.archive.pack import Note, file_jobs, stored_jobs
from nnlpzip.container.bodies import MemberEnd, MemberStart, Node
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.writer import Piece
from nnlpzip.system.parallel import ONE_THREAD, Job, run_in_order
from nnlpzip.system.streams import Source

SMALL_FILE_BYTES = 1 << 18  # Such a file spends most of its time in Python, where threads cannot help.
MIN_FILES_FOR_PROCESSES = 800  # Fewer would not repay their start.
BATCH_FILES = 64  # No group reaches past its batch, so the bytes do not depend on where a batch is coded.
PROCESS_VALUES = 1 << 21  # A process takes about as much memory as a frame of this size.


Result = TreeEntry | Piece | Note | Exception


@dataclass(frozen=True)
class MemberCoder:
    recipe: Recipe
    raw: RawLayout | None
    in_archive: bool

    def results(self, entries: list[TreeEntry]) -> Iterator[Result]:
        """Each entry, then its pieces. Whatever goes wrong with it, in any library, comes out as a result."""
        if self.recipe.workers.n_threads == 1 or sum(map(_is_small, entries)) < MIN_FILES_FOR_PROCESSES:
            yield from run_in_order(self._jobs(entries), self.recipe.workers)
            return
        from nnlpzip.archive.processes import Processes

        with closing(Processes(self.recipe.workers.n_threads)) as processes:
            for result in run_in_order(self._batched_jobs(entries, processes.call), self.recipe.workers):
                yield from result if isinstance(result, list) else [result]

    def _batched_jobs(self, entries: list[TreeEntry], call: Callable[..., Any]) -> Iterator[Any]:
        batches = _batches(entries)
        yield from self._jobs(next(batches))  # Here, so that kernels are compiled once, and with a notice.
        for batch in batches:
            if sum(entry.status.st_size for entry in batch) <= BATCH_FILES * SMALL_FILE_BYTES:
                yield Job(partial(self._code_elsewhere, batch, call), PROCESS_VALUES)
            else:
                yield from self._jobs(batch)

    def _code_elsewhere(self, batch: list[TreeEntry], call: Callable[..., Any]) -> list[Result]:
        coder = replace(self, recipe=replace(self.recipe, workers=ONE_THREAD, matched=set()))
        try:
            results, matched = call(coder._code_batch, batch)
        except ChildProcessError:  # Perhaps memory ran short.
            results, matched = coder._code_batch(batch)
        self.recipe.matched.update(matched)
        return list(results)

    def _code_batch(self, batch: list[TreeEntry]) -> tuple[list[Result], set[str]]:
        return list(self.results(batch)), self.recipe.matched

    def _jobs(self, entries: list[TreeEntry]) -> Iterator[Any]:
        for entry, held in self._entry_work(entries):
            yield entry
            try:
                for job in held or self._entry_jobs(entry):
                    yield Job(partial(_attempt, job.run), job.n_values) if isinstance(job, Job) else job
            except Exception as error:
                yield error

    def _entry_work(self, entries: list[TreeEntry]) -> Iterator[tuple[TreeEntry, Iterable[Any] | None]]:
        if not self.in_archive:
            yield from ((entry.refreshed(), None) for entry in entries)
            return
        for batch in _batches(entries):
            yield from grouped_work(batch, self.recipe, self.raw)

    def _entry_jobs(self, entry: TreeEntry) -> Iterator[Any]:
        start = entry.start_in_archive() if self.in_archive else MemberStart()
        if start.node != Node.FILE:
            yield from (start, MemberEnd())
            return
        recipe = replace(self.recipe, path=entry.name)
        with Source.open(entry.path) as source:
            if entry.refusal:
                source.start_fingerprint()
                yield from stored_jobs(source, start, recipe, entry.refusal)
            else:
                yield from file_jobs(source, start, recipe, self.raw)


def _batches(entries: list[TreeEntry]) -> Iterator[list[TreeEntry]]:
    """Folders and links do not count, so that they leave no file over when a batch is cut into groups."""
    files = [number for number, entry in enumerate(entries) if stat.S_ISREG(entry.status.st_mode)]
    edges = [0, *files[BATCH_FILES::BATCH_FILES], len(entries)]
    return (entries[start:stop] for start, stop in pairwise(edges))


def _is_small(entry: TreeEntry) -> bool:
    return entry.status.st_size <= SMALL_FILE_BYTES


def _attempt(run: Callable[[], Any]) -> Any:
    try:
        return run()
    except Exception as error:
        return error
