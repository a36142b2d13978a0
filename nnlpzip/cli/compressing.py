"""What `nnlpzip c` does."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, cast

from nnlpzip.archive.entries import SUFFIX, TreeEntry, compressed_path, walk
from nnlpzip.archive.mirror import Mirror, is_in_place
from nnlpzip.archive.pack import compress_source
from nnlpzip.archive.resuming import check_compressed
from nnlpzip.archive.tree import ArchivePacker, FileByFilePacker, pack_tree
from nnlpzip.archive.workers import choose_workers
from nnlpzip.cli import signals
from nnlpzip.cli.plumbing import (
    STDIO,
    Command,
    blaming_full_disk_on,
    display_name,
    ending_on_closed_pipe,
    input_status,
    open_source,
    resolve_output,
    reuse_freed_memory,
    status_of,
)
from nnlpzip.cli.report import describe
from nnlpzip.cli.sidecars import describe_pair, matching_sidecar, warn_if_stale
from nnlpzip.cli.unmatched import MatchCheck
from nnlpzip.container.bodies import MemberStart
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, sidecar_beside, sidecar_path
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.filetypes.left_alone import listed
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink, Source

OriginalOf = Callable[[MemberStart], Path]


@dataclass
class Compression(Command):
    recipe: Recipe
    raw: RawLayout | None
    verify: bool = False
    named_sidecar: Path | None = None  # If the recipe has remainders, and they do not go beside the output.

    def run(self, names: list[str], *, recursive: bool, append: bool, into_folder: bool) -> int:
        self._matches = MatchCheck(self.recipe, self.raw, self.console)
        if append and (self.output is None or into_folder or self.streams_output("")):
            raise ArgumentError("--append adds to an archive; name that file with -o")
        with ending_on_closed_pipe():
            if recursive or append:
                self._run_tree(_roots(names, recursive=recursive), append=append, into_folder=into_folder)
            elif into_folder:
                raise ArgumentError(f"{self.output} is a folder; add -r to write into it")
            else:
                self._run_files(names or [STDIO])
        self._matches.after()
        return int(self.console.failed)

    def _run_files(self, names: list[str]) -> None:
        if self.output is not None and len(names) > 1:
            raise ArgumentError("-o names one output; add -r to put several files in one archive")
        self._watch = self._matches.during if len(names) == 1 else None
        if not self._matches.before_files(names):
            return
        for name in names:
            if signals.exit_code() is None:
                with self.console.attempting(display_name(name)):
                    self._compress(name)

    def _run_tree(self, roots: list[Path], *, append: bool, into_folder: bool) -> None:
        self.recipe = replace(self.recipe, workers=choose_workers(self.threads, pipe=False))
        with self.console.attempting(os.fspath(self.output or roots[0])):
            if self.output is not None and into_folder and not is_in_place(roots, self.output):
                self._compress_into(roots, self.output)
            elif into_folder or (self.output is None and not self.stdout):
                self._compress_beside(roots)
            elif self.output is not None and append:
                self._append(roots, self.output)
            else:
                self._archive(roots)

    def _compress(self, name: str) -> None:
        if name != STDIO and os.path.isdir(name):
            raise ArgumentError("it is a folder; use -r")
        with open_source(name) as source, contextlib.ExitStack() as stack:
            if self.verify:
                source.as_path()  # The input is needed again.
            status, is_pipe = input_status(name), source.size is None
            if is_pipe:
                stack.enter_context(signals.stopping_with(source.stop))
            else:
                reuse_freed_memory()
            self.console.begin(source.name, source.size)
            recipe = replace(self.recipe, workers=choose_workers(self.threads, pipe=is_pipe))
            inputs = [status] if status else []
            if self.streams_output(name):
                path = None
                with (
                    self._lone_sidecar(inputs, live=is_pipe) as sidecar,
                    self.output_stream(status) as stream,
                    self._verified_stream(stream, sidecar, _only(source)) as sink,
                ):
                    summary = compress_source(
                        source, sink, recipe, self.console, self.raw, sink_of(sidecar), self._watch
                    )
            else:
                path = resolve_output(self.output or compressed_path(Path(name)), inputs)
                with blaming_full_disk_on(path):
                    summary = self._compress_to_file(source, path, recipe, status)
        self._report(source.name, path, [summary], summary.n_bytes)

    def _report(self, name: str, output: Path | None, summaries: list[MemberSummary], n_bytes: int) -> None:
        description = describe(summaries, n_bytes)
        self.console.note(name, f"{description}, verified" if self.verify else description)
        sidecar = self._sidecar_for(output, [])
        if sidecar is not None and sidecar.exists():
            self.console.note(os.fspath(sidecar), describe_pair(sidecar, n_bytes, summaries))
        if output is not None and sidecar != sidecar_path(output):
            warn_if_stale(output, self.console)

    def _sidecar_for(self, output: Path | None, inputs: list[os.stat_result]) -> Path | None:
        """Where the remainders go, if there are any. `output` is None for a stream."""
        if not self.recipe.remainders:
            return None
        path = self.named_sidecar or (output and sidecar_path(output))
        if path is None:
            raise ArgumentError("the correction cannot go beside a stream; name it with --correction-file")
        if path.exists() and not path.is_file():
            raise ArgumentError(f"the correction must go to a regular file, and {path} is none")
        return resolve_output(path, inputs)

    @contextlib.contextmanager
    def _lone_sidecar(self, inputs: list[os.stat_result], *, live: bool = False) -> Iterator[OutputFile | None]:
        """That of a stream. It is kept once all of the stream has gone out."""
        stream_status = status_of(sys.stdout.buffer) if self.output is None else None
        path = self._sidecar_for(None, inputs)
        if path is None:
            yield None
            return
        if stream_status and path.exists() and os.path.samestat(path.stat(), stream_status):
            raise ArgumentError(f"{path} cannot be both the output and its correction file")
        with blaming_full_disk_on(path), OutputFile(path, replace=self.force, live=live) as sidecar:
            yield sidecar
            sidecar.commit()

    def _verify_file(self, output: PairedOutput, original_of: OriginalOf) -> None:
        if self.verify:
            output.stream.flush()
            self._verify_path(output.working_path, output.sidecar.working_path if output.sidecar else None, original_of)

    def _verify_path(self, path: Path, sidecar: Path | None, original_of: OriginalOf) -> None:
        from nnlpzip.checks.verify import verify_files

        workers = choose_workers(self.threads, pipe=False, decoding=True)
        verify_files(original_of, path, workers, sidecar or False)

    @contextlib.contextmanager
    def _verified_stream(self, stream: BinaryIO, sidecar: OutputFile | None, original_of: OriginalOf) -> Iterator[Sink]:
        """With --verify, nothing goes out before it is checked."""
        if not self.verify:
            yield Sink(stream)
            return
        with Sink(stream).as_path() as path:
            with path.open("wb") as held:
                yield Sink(held)
            self._verify_path(path, sidecar.working_path if sidecar else None, original_of)

    def _compress_to_file(
        self, source: Source, path: Path, recipe: Recipe, like: os.stat_result | None
    ) -> MemberSummary:
        sidecar = self._sidecar_for(path, [like] if like else [])
        with PairedOutput(
            path, sidecar, replace=self.force, live=source.size is None, private=like is not None
        ) as output:
            try:
                summary = compress_source(
                    source, Sink(output.stream), recipe, self.console, self.raw, sink_of(output.sidecar), self._watch
                )
            except BaseException:
                if source.was_slow:  # A recording cannot be made again.
                    self.console.fail(os.fspath(output.keep_unfinished()), "is unfinished; `d --salvage` reads it")
                raise
            if source.stopped and output.replacing:
                kept = output.keep_unfinished()
                self.console.fail(os.fspath(path), f"is not replaced by an interrupted recording; that is in {kept}")
                return summary
            self._verify_file(output, _only(source))
            output.commit(*((like.st_mode & 0o777, like.st_mtime_ns) if like else ()))
        return summary

    def _archive(self, roots: list[Path]) -> None:
        entries = list(walk(roots, self.console))
        if not entries or not self._matches.before_tree(entries):
            return
        original_of = _among(entries)
        inputs = [root.stat() for root in roots if root.is_file()]
        path = None if self.streams_output("") or self.output is None else resolve_output(self.output, inputs)
        sidecar_name = self._sidecar_for(path, inputs)
        entries = self._without_earlier(entries, path, SUFFIX)
        entries = self._without_earlier(entries, sidecar_name, SIDECAR_SUFFIX)
        if path is None:
            with (
                self._lone_sidecar(inputs) as sidecar,
                self.output_stream() as stream,
                self._verified_stream(stream, sidecar, original_of) as sink,
            ):
                packer = self._write_archive(_without(entries, status_of(stream)), sink, sidecar)
        else:
            with blaming_full_disk_on(path), PairedOutput(path, sidecar_name, replace=self.force) as output:
                packer = self._write_archive(entries, Sink(output.stream), output.sidecar)
                if self.console.failed and path.exists():
                    kept = output.keep_unfinished()
                    raise ArgumentError(f"it was not replaced, since the new archive, {kept}, has those faults")
                self._verify_file(output, original_of)
                output.commit()
        self._report(os.fspath(self.output or "stdout"), path, packer.summaries, packer.writer.n_bytes)

    def _append(self, roots: list[Path], path: Path) -> None:
        from nnlpzip.archive.appending import Appendix

        if self.recipe.remainders or sidecar_beside(path):
            raise ArgumentError("a correction file belongs to a whole archive, so one that has it cannot be added to")
        path = resolve_output(path, [root.stat() for root in roots if root.is_file()])
        entries = list(walk(roots, self.console))
        if not entries or not self._matches.before_tree(entries):
            return
        with blaming_full_disk_on(path), Appendix(path, self.console) as appendix:
            entries = _without(entries, appendix.status)
            replaced = appendix.replaced_by(entries)
            with self._verified_stream(cast(BinaryIO, appendix), None, _among(entries)) as sink:
                packer = self._write_archive(entries, sink, None, appendix.origin)
            appendix.commit()
        self._report(f"appended to {path}", path, packer.summaries, packer.writer.n_bytes)
        if paths := [summary.start.path for summary in packer.summaries if summary.start.path in replaced]:
            self.console.note(os.fspath(path), f"replaced {listed(paths)}")

    def _without_earlier(self, entries: list[TreeEntry], output: Path | None, suffix: str) -> list[TreeEntry]:
        """Leaves out what an earlier archive of the same folder wrote there."""
        if output is None or not output.is_file():
            return entries
        others = _without(entries, output.stat())
        if len(others) < len(entries) and self.force and output.suffix != suffix:
            raise ArgumentError(f"the output {output} is one of the inputs")
        return others

    def _write_archive(
        self, entries: list[TreeEntry], sink: Sink, sidecar: OutputFile | None, origin: int = 0
    ) -> ArchivePacker:
        packer = ArchivePacker(sink, self.recipe.settings.model, sidecar=sink_of(sidecar), origin=origin)
        self._pack(entries, packer)
        if not packer.summaries:
            raise ArgumentError("nothing could be read")
        packer.writer.close_with_index()
        return packer

    def _compress_beside(self, roots: list[Path]) -> None:
        files = [entry for entry in walk(roots, self.console, are_joined=False) if stat.S_ISREG(entry.status.st_mode)]
        files = [entry for entry in files if entry.path.suffix not in (SUFFIX, SIDECAR_SUFFIX)]
        if self._matches.before_tree(files):
            self._compress_each(files, {entry.path: compressed_path(entry.path) for entry in files}, is_mirror=False)

    def _compress_into(self, roots: list[Path], folder: Path) -> None:
        mirror = Mirror(roots, folder, self.console, replace=self.force)
        if self._matches.before_tree(mirror.files):
            with mirror:
                outputs = mirror.outputs(mirror.files, compressed_path)
                self._compress_each([entry for entry in mirror.files if entry.path in outputs], outputs, is_mirror=True)

    def _compress_each(self, files: list[TreeEntry], outputs: dict[Path, Path], *, is_mirror: bool) -> None:
        def report(path: Path, summary: MemberSummary) -> None:
            self._report(os.fspath(path), outputs[path], [summary], summary.n_bytes)

        def check(path: Path, output: PairedOutput) -> None:
            self._verify_file(output, _always(path))

        done = [] if self.force else [entry for entry in files if os.path.lexists(outputs[entry.path])]
        self._check_done(done, outputs, is_mirror=is_mirror)
        done_paths = {entry.path for entry in done}
        model = self.recipe.settings.model
        sidecars = self.recipe.remainders
        packer = FileByFilePacker(outputs, model, self.console, check, report, replace=self.force, sidecars=sidecars)
        try:
            self._pack([entry for entry in files if entry.path not in done_paths], packer)
        finally:
            packer.abandon()

    def _check_done(self, done: list[TreeEntry], outputs: dict[Path, Path], *, is_mirror: bool) -> None:
        """Reports each output of an earlier run that is not what this one would stand for."""
        self.console.begin(f"checking {len(done):,} files", sum(entry.status.st_size for entry in done))
        n_sound = 0
        for entry in done:
            output = outputs[entry.path]
            with self.console.attempting(os.fspath(output)):
                check_compressed(entry, output, replace(self.recipe, path=entry.name) if is_mirror else None)
                if self.recipe.remainders and not matching_sidecar(output):
                    raise ArgumentError("it has no correction file; -f makes both anew")
                if self.verify:
                    self._verify_path(
                        output, sidecar_path(output) if self.recipe.remainders else None, _always(entry.path)
                    )
                n_sound += 1
            self.console.advance(entry.status.st_size)
        if n_sound:
            self.console.say(f"skipped {n_sound:,} with an {SUFFIX} file already")

    def _pack(self, entries: list[TreeEntry], packer: ArchivePacker | FileByFilePacker) -> None:
        sizes = [entry.status.st_size for entry in entries if stat.S_ISREG(entry.status.st_mode)]
        self.console.begin(f"{len(sizes):,} files", sum(sizes))
        pack_tree(entries, packer, self.recipe, self.console, self.raw)


def _roots(names: list[str], *, recursive: bool) -> list[Path]:
    if not names or STDIO in names:
        raise ArgumentError(f"{'-r' if recursive else '--append'} needs the names of folders or files")
    for name in () if recursive else filter(os.path.isdir, names):
        raise ArgumentError(f"{name} is a folder; use -r")
    return [Path(name) for name in names]


def _always(path: Path) -> OriginalOf:
    return lambda start: path


def _among(entries: list[TreeEntry]) -> OriginalOf:
    paths = {entry.name: entry.path for entry in entries}
    return lambda start: paths[start.path]


def _only(source: Source) -> OriginalOf:
    return lambda start: source.as_path()


def _without(entries: list[TreeEntry], output: os.stat_result | None) -> list[TreeEntry]:
    return [entry for entry in entries if not (output and os.path.samestat(entry.status, output))]
