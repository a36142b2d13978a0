"""Compresses folders: into one archive, or each file into an .nlz beside it."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from nnlpzip.archive.events import Observer
from nnlpzip.archive.members import MemberCoder, Result, TreeEntry
from nnlpzip.archive.pack import Note, n_input_bytes
from nnlpzip.container.bodies import Ending, MemberEnd, MemberStart
from nnlpzip.container.summary import MemberSummary
from nnlpzip.container.writer import Piece, StreamWriter
from nnlpzip.errors import ArgumentError, InputChangedError, NnlpzipError
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.pipeline.budget import BudgetError
from nnlpzip.pipeline.encode import Recipe
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink

SUFFIX = ".nlz"


def walk(roots: list[Path], observer: Observer) -> Iterator[TreeEntry]:
    """Everything in the roots, in order of name. Links are followed only if they are roots.

    The names in a lone folder are relative to it; otherwise each root keeps its own last name.
    """
    names = ["." if len(roots) == 1 and root.is_dir() else Path(os.path.abspath(root)).name or "." for root in roots]
    waiting = [(root, name, True) for root, name in zip(reversed(roots), reversed(names), strict=True)]
    while waiting:
        path, name, follow = waiting.pop()
        try:
            status = os.stat(path, follow_symlinks=follow)
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                observer.note(os.fspath(path), "skipped: not a file, folder or link")
                continue
            yield TreeEntry(path, name, status)
            if stat.S_ISDIR(status.st_mode):
                prefix = "" if name == "." else name + "/"
                waiting += [(path / child, prefix + child, False) for child in sorted(os.listdir(path), reverse=True)]
        except OSError as error:
            observer.fail(os.fspath(path), error)


class Packer(Protocol):
    """Where the members of a tree go."""

    def write(self, entry: TreeEntry, piece: Piece) -> None: ...

    def abandon(self) -> None:
        """Give up the member being written, if there is one."""


class ArchivePacker:
    def __init__(self, sink: Sink, model: bytes | None) -> None:
        self.writer = StreamWriter(sink.write, model)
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


class BesidePacker:
    """Takes regular files only. One that cannot be written is reported, and the rest go on."""

    def __init__(
        self,
        model: bytes | None,
        observer: Observer,
        check: Callable[[Path, OutputFile], None],
        done: Callable[[Path, MemberSummary], None],
        *,
        replace: bool,
    ) -> None:
        """`check` sees each finished output before it takes its name."""
        self._check = check
        self._model, self._observer, self._done, self._replace = model, observer, done, replace
        self._open: tuple[OutputFile, StreamWriter] | None = None

    def write(self, entry: TreeEntry, piece: Piece) -> None:
        try:
            if isinstance(piece, MemberStart):
                output = OutputFile(compressed_path(entry.path), replace=self._replace, private=True)
                self._open = output, StreamWriter(output.stream.write, self._model)
            if self._open:
                output, writer = self._open
                writer.write(piece, final=isinstance(piece, MemberEnd))
                if isinstance(piece, MemberEnd):
                    self._check(entry.path, output)
                    output.commit(entry.status.st_mode & 0o777, entry.status.st_mtime_ns)
                    self._open, writer.summary.n_bytes = None, writer.n_bytes
                    self._done(entry.path, writer.summary)
        except (OSError, NnlpzipError) as error:
            self._observer.fail(os.fspath(compressed_path(entry.path)), error)
            self.abandon()

    def abandon(self) -> None:
        if self._open:
            self._open[0].discard()
            self._open = None


def compressed_path(path: Path) -> Path:
    return path.with_name(path.name + SUFFIX)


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
