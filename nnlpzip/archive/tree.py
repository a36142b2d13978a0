"""Compresses folders: into one archive, or each file into an .nlz of its own."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.events import Observer
from nnlpzip.archive.members import MemberCoder, Result
from nnlpzip.archive.pack import Note, n_input_bytes
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart
from nnlpzip.container.sidecar import sidecar_path
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError, InputChangedError, NnlpzipError
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.pipeline.budget import BudgetError
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.writer import Piece, StreamWriter
from nnlpzip.system.streams import Sink


class Packer(Protocol):
    """Where the members of a tree go."""

    def write(self, entry: TreeEntry, piece: Piece) -> None: ...

    def abandon(self) -> None:
        """Give up the member being written, if there is one."""


class ArchivePacker:
    def __init__(self, sink: Sink, model: bytes | None, *, sidecar: Sink | None = None, origin: int = 0) -> None:
        self.writer = StreamWriter(sink.write, model, sidecar=sidecar, origin=origin)
        self.summaries: list[MemberSummary] = []
        self._inside = False

    def write(self, entry: TreeEntry, piece: Piece) -> None:
        self.writer.write(piece)
        self._inside = not isinstance(piece, MemberEnd)
        if not self._inside:
            self.summaries.append(self.writer.summary)

    def abandon(self) -> None:
        if self._inside:
            self.writer.write(MemberEnd(Ending.ABANDONED))
            self._inside = False


class FileByFilePacker:
    """Takes regular files only. One that cannot be written is reported, and the rest go on."""

    def __init__(
        self,
        outputs: dict[Path, Path],
        model: bytes | None,
        observer: Observer,
        check: Callable[[Path, PairedOutput], None],
        done: Callable[[Path, MemberSummary], None],
        *,
        replace: bool,
        sidecars: bool = False,
    ) -> None:
        """`outputs` has a path for each input. `check` sees each finished output before it takes its name."""
        self._outputs = outputs
        self._check = check
        self._sidecars = sidecars
        self._model, self._observer, self._done, self._replace = model, observer, done, replace
        self._open: tuple[PairedOutput, StreamWriter] | None = None

    def write(self, entry: TreeEntry, piece: Piece) -> None:
        try:
            if isinstance(piece, MemberStart):
                path = self._outputs[entry.path]
                sidecar = sidecar_path(path) if self._sidecars else None
                output = PairedOutput(path, sidecar, replace=self._replace, private=True, adopt=True)
                self._open = output, StreamWriter(output.stream.write, self._model, sidecar=sink_of(output.sidecar))
            if self._open:
                output, writer = self._open
                writer.write(piece, final=isinstance(piece, MemberEnd))
                if isinstance(piece, MemberEnd):
                    self._check(entry.path, output)
                    output.commit(entry.status.st_mode & 0o777, entry.status.st_mtime_ns)
                    self._open, writer.summary.n_bytes = None, writer.n_bytes
                    self._done(entry.path, writer.summary)
        except (OSError, NnlpzipError) as error:
            self._observer.fail(os.fspath(self._outputs[entry.path]), error)
            self.abandon()

    def abandon(self) -> None:
        if self._open:
            self._open[0].discard()
            self._open = None


def pack_tree(
    entries: list[TreeEntry], packer: Packer, recipe: Recipe, observer: Observer, raw: RawLayout | None = None
) -> None:
    """Files that fail are stored exactly afterwards; those that fail again are reported."""
    coder = MemberCoder(recipe, raw, isinstance(packer, ArchivePacker))
    for _ in range(2):
        entries = _pack(coder.results(entries), packer, observer)


def _pack(results: Iterable[Result], packer: Packer, observer: Observer) -> list[TreeEntry]:
    refused: list[TreeEntry] = []
    entry = None  # None while the rest of a failed member goes by.
    for piece in results:
        if isinstance(piece, TreeEntry):
            entry = piece
        elif entry is None:
            continue
        elif isinstance(piece, Exception):
            error = entry.cause_of(piece)
            if isinstance(error, ArgumentError) and not isinstance(error, BudgetError):
                raise error  # The options are at fault, not the file.
            packer.abandon()
            if entry.refusal or isinstance(error, InputChangedError) or not stat.S_ISREG(entry.status.st_mode):
                observer.fail(os.fspath(entry.path), error)
            else:
                refused.append(replace(entry, refusal=error.with_traceback(None)))
            entry = None
        elif isinstance(piece, Note):
            piece.tell(observer, os.fspath(entry.path))
        else:
            packer.write(entry, piece)
            observer.advance(n_input_bytes(piece))
    return refused
