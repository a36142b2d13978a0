"""What `nnlpzip d` and `nnlpzip t` do."""

import contextlib
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from nnlpzip.archive.destinations import ComparingDestination, Destination, FileDestination, FolderDestination, has_time
from nnlpzip.archive.entries import SUFFIX, TreeEntry, walk
from nnlpzip.archive.mirror import Mirror, is_in_place
from nnlpzip.archive.resuming import is_restored
from nnlpzip.archive.tree_selection import TreeSelection
from nnlpzip.archive.unpack import SALVAGE_ADVICE, Unpacker
from nnlpzip.archive.workers import choose_workers
from nnlpzip.cli.console import Console
from nnlpzip.cli.plumbing import (
    STDIO,
    Command,
    announce_compiling,
    blaming_full_disk_on,
    display_name,
    ending_on_closed_pipe,
    input_status,
    open_source,
    resolve_output,
    reuse_freed_memory,
)
from nnlpzip.cli.report import describe
from nnlpzip.cli.sidecars import LOSSY_COPY_ADVICE, attach_or_advise, size_of, with_sidecar
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, SidecarChoice, SidecarError
from nnlpzip.container.sidecar_salvage import salvage_sidecar
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.filetypes.outlet import misnaming, names_wav
from nnlpzip.pipeline.select import Selection
from nnlpzip.system.streams import Source


@dataclass
class Restoration(Command):
    selection: Selection = field(default_factory=Selection)
    salvage: bool = False
    sidecar: SidecarChoice = None

    def run(self, names: list[str], *, recursive: bool) -> int:
        reuse_freed_memory()
        self._recursive = recursive
        self._tree = TreeSelection(self.selection)
        self._n_skipped = 0
        # Copies at another target, or of another card from a recorder with no clock, have the same names and times.
        # So every lossy copy is compared.
        self._n_compared = 0
        is_tree = recursive and STDIO not in names and (len(names) > 1 or os.path.isdir(names[0]))
        with ending_on_closed_pipe():
            if is_tree and self.output is not None and not self.streams_output(""):
                with self.console.attempting(os.fspath(self.output)):
                    self._restore_into([Path(name) for name in names], self.output)
            else:
                self._restore_each(_expand(names, self.console, self._tree.choose) if recursive else names, self.output)
        if self._n_skipped:
            self.console.say(f"skipped {self._n_skipped:,} restored already")
        if not self.console.failed:
            for pattern in dict.fromkeys(p for p in self.selection.patterns if p not in self.selection.matched):
                self.console.fail("--only", f"no member matches {pattern!r}; `nnlpzip info` lists them")
        return int(self.console.failed)

    @property
    def _is_partial(self) -> bool:
        return self.salvage or self.selection.span is not None

    @property
    def _resumes(self) -> bool:
        return self._recursive and not self.force and not self._is_partial

    def _restore_each(self, names: list[str], output: Path | None) -> None:
        if output is not None and len(names) > 1:
            raise ArgumentError("-o names one output; use -c to join several files")
        for name in names:
            with self.console.attempting(display_name(name)):
                self._restore(name, output)

    def _restore_into(self, roots: list[Path], folder: Path) -> None:
        if is_in_place(roots, folder):
            self._restore_each(_expand([os.fspath(folder)], self.console, self._tree.choose), None)
            return
        mirror = Mirror(roots, folder, self.console, replace=self.force)
        mirror.narrow(self._tree.choose)
        with mirror:
            files = [entry for entry in mirror.chosen if entry.path.suffix == SUFFIX]
            if n_others := sum(entry.path.suffix not in (SUFFIX, SIDECAR_SUFFIX) for entry in mirror.chosen):
                self.console.say(f"left out {n_others:,} whose names do not end in {SUFFIX}")
            for path, output in mirror.outputs(files, _restored_path).items():
                with self.console.attempting(os.fspath(path)):
                    if output.is_symlink():
                        raise ArgumentError(f"{output} is a link, and none is followed in the folder")
                    self._restore(os.fspath(path), output)

    def _restore(self, name: str, output: Path | None) -> None:
        is_to_file = not self.streams_output(name)
        selection = self._tree.within(name)
        with open_source(name) as source, contextlib.ExitStack() as stack:
            sidecar = self._attach_sidecar(source)
            if self._resumes and is_to_file and is_restored(source, _output_path(name, output)):
                self._n_skipped += 1
                return
            n_compared = self._n_compared
            self.console.begin(source.name, source.size)
            is_pipe = source.size is None or not is_to_file
            workers = choose_workers(self.threads, pipe=is_pipe, decoding=True)
            unpacker = Unpacker(source, self.console, workers, selection)
            try:
                restore = unpacker.salvage if self.salvage else unpacker.restore
                summaries = restore(partial(self._destination, name, output, sidecar, stack))
            except SidecarError as error:
                raise SidecarError(f"{error}; {LOSSY_COPY_ADVICE}, and {SALVAGE_ADVICE}") from None
            except CorruptError as error:
                if "not an .nlz file" in str(error) or source.size == 0:
                    raise
                raise CorruptError(f"{error}; {SALVAGE_ADVICE}") from None
        if self._n_compared > n_compared:
            self._n_skipped += 1
            return
        if summaries and self.output is not None and self.output.is_file() and (note := misnaming(self.output)):
            self.console.note(os.fspath(self.output), note)
        if self._is_partial:
            written = f"{len(summaries):,} file{'s' * (len(summaries) != 1)} written"
            self.console.note(source.name, with_sidecar(written, sidecar))
        elif summaries:
            n_bytes = _size(source) + size_of(sidecar)
            if selection.patterns:
                n_bytes = sum(summary.n_bytes for summary in summaries)
            self.console.note(source.name, with_sidecar(describe(summaries, n_bytes, restoring=True), sidecar))

    def _attach_sidecar(self, source: Source) -> Source | None:
        if self.salvage:
            return salvage_sidecar(source, self.sidecar, partial(self.console.fail, source.name))
        return attach_or_advise(source, self.sidecar)

    def _destination(
        self, name: str, output: Path | None, sidecar: Source | None, stack: contextlib.ExitStack, is_archive: bool
    ) -> Destination:
        status = input_status(name)
        as_wav = output is not None and output == self.output and names_wav(output)
        if self.streams_output(name):
            if is_archive and self.output is None and not self.stdout:
                raise ArgumentError("it is an archive: name a folder with -o, or join its files on stdout with -c")
            return Destination(stack.enter_context(self.output_stream(status)), as_wav=as_wav)
        path = _output_path(name, output)
        stack.enter_context(blaming_full_disk_on(path))
        is_partial = self._is_partial
        if is_archive:
            return FolderDestination(
                path,
                status,
                self.console,
                replace=self.force,
                partial=is_partial,
                resume=self._resumes,
            )
        if sidecar and sidecar.path:
            resolve_output(path, [sidecar.path.stat()])
        path = resolve_output(path, [status] if status else [])
        if self._resumes and status and has_time(path, status.st_mtime_ns):
            self._n_compared += 1
            return ComparingDestination(path)
        is_dated = not (is_partial and self._recursive)  # A later run would take that time for a finished file.
        return FileDestination(path, status, replace=self.force, partial=is_partial, as_wav=as_wav, dated=is_dated)


def test_files(
    names: list[str], console: Console, threads: int | None, choice: SidecarChoice, *, recursive: bool
) -> int:
    announce_compiling(console)
    workers = choose_workers(threads, pipe=False, decoding=True)
    for name in _expand(names, console) if recursive else names:
        with console.attempting(display_name(name)), open_source(name) as source:
            sidecar = attach_or_advise(source, choice)
            console.begin(source.name, source.size)
            summaries = Unpacker(source, console, workers).test()
            description = describe(summaries, source.position + size_of(sidecar), restoring=True)
            console.note(source.name, "ok, " + with_sidecar(description, sidecar))
    return int(console.failed)


def _size(source: Source) -> int:
    return source.position if source.size is None else source.size


def _output_path(name: str, output: Path | None) -> Path:
    return output or _restored_path(Path(name))


def _restored_path(path: Path) -> Path:
    if path.suffix.lower() != SUFFIX:
        raise ArgumentError(f"its name does not end in {SUFFIX}, so name the output with -o")
    if path.stem in (os.curdir, os.pardir):
        raise ArgumentError(f"without {SUFFIX} its name is that of a folder, so name the output with -o")
    return path.with_suffix("")


def _expand(names: list[str], console: Console, is_wanted: Callable[[TreeEntry], bool] | None = None) -> list[str]:
    expanded = []
    for name in names:
        if name != STDIO and os.path.isdir(name):
            entries = filter(is_wanted, walk([Path(name)], console))
            files = (entry.path for entry in entries if stat.S_ISREG(entry.status.st_mode))
            expanded += [os.fspath(path) for path in files if path.suffix == SUFFIX]
        else:
            expanded.append(name)
    return expanded
