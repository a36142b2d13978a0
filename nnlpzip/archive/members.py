"""Codes the files of a tree in order and in parallel: large ones on threads, and many small ones in processes."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from nnlpzip.archive.pack import Note, file_jobs, stored_jobs
from nnlpzip.container.bodies import MemberEnd, MemberStart, Node
from nnlpzip.container.writer import Piece
from nnlpzip.errors import InputChangedError
from nnlpzip.filetypes.base import Format, RawLayout
from nnlpzip.pipeline.encode import Recipe
from nnlpzip.system.changes import check_unchanged
from nnlpzip.system.parallel import ONE_THREAD, Job, run_in_order
from nnlpzip.system.streams import Source

SMALL_FILE_BYTES = 1 << 18  # Such a file spends most of its time in Python, where threads cannot help.
MIN_FILES_FOR_PROCESSES = 800  # Fewer would not repay their start.
BATCH_FILES = 50
PROCESS_VALUES = 1 << 21  # A process takes about as much memory as a frame of this size.


@dataclass(frozen=True)
class TreeEntry:
    path: Path
    name: str  # In the archive; "." is the folder itself.
    status: os.stat_result
    refusal: BaseException | None = None  # Why it is to be stored exactly.

    @property
    def is_small(self) -> bool:
        return self.status.st_size <= SMALL_FILE_BYTES

    def refreshed(self) -> "TreeEntry":
        """With a file's status as it is now. Its turn may come long after the folder was listed."""
        if stat.S_ISREG(self.status.st_mode):
            with suppress(OSError):  # Opening it will report that.
                status = self.path.stat()
                if stat.S_ISREG(status.st_mode):
                    return replace(self, status=status)
        return self

    def cause_of(self, error: Exception) -> Exception:
        """A change in the file can show as any error, on any thread."""
        if stat.S_ISREG(self.status.st_mode) and not isinstance(error, FileNotFoundError):
            try:
                check_unchanged(self.status, self.path)
            except InputChangedError as change:
                return change
        return error

    def start_in_archive(self) -> MemberStart:
        mode = self.status.st_mode
        node = Node.FOLDER if stat.S_ISDIR(mode) else Node.LINK if stat.S_ISLNK(mode) else Node.FILE
        link_target = os.readlink(self.path) if node == Node.LINK else ""
        return MemberStart(Format.STORED, self.name, node, stat.S_IMODE(mode), self.status.st_mtime_ns, link_target)


Result = TreeEntry | Piece | Note | Exception


@dataclass(frozen=True)
class MemberCoder:
    recipe: Recipe
    raw: RawLayout | None
    in_archive: bool

    def results(self, entries: list[TreeEntry]) -> Iterator[Result]:
        """Each entry, then its pieces. Whatever goes wrong with it, in any library, comes out as a result."""
        if self.recipe.workers.n_threads == 1 or sum(entry.is_small for entry in entries) < MIN_FILES_FOR_PROCESSES:
            yield from run_in_order(self._jobs(entries), self.recipe.workers)
            return
        from nnlpzip.archive.processes import Processes

        with closing(Processes()) as processes:
            for result in run_in_order(self._batched_jobs(entries, processes.call), self.recipe.workers):
                yield from result if isinstance(result, list) else [result]

    def _batched_jobs(self, entries: list[TreeEntry], call: Callable[..., Any]) -> Iterator[Any]:
        yield from self._jobs(entries[:BATCH_FILES])  # Here, so that kernels are compiled once, and with a notice.
        for is_small, group in groupby(entries[BATCH_FILES:], lambda entry: entry.is_small):
            run = list(group)
            if not is_small:
                yield from self._jobs(run)
                continue
            for start in range(0, len(run), BATCH_FILES):
                yield Job(partial(self._code_elsewhere, run[start : start + BATCH_FILES], call), PROCESS_VALUES)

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
        for entry in map(TreeEntry.refreshed, entries):
            yield entry
            try:
                for job in self._entry_jobs(entry):
                    yield Job(partial(_attempt, job.run), job.n_values) if isinstance(job, Job) else job
            except Exception as error:
                yield error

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


def _attempt(run: Callable[[], Any]) -> Any:
    try:
        return run()
    except Exception as error:
        return error
