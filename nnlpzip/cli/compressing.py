"""What `nnlpzip c` does."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from nnlpzip.archive.destinations import is_original
from nnlpzip.archive.entries import SUFFIX, TreeEntry, compressed_path, walk
from nnlpzip.archive.pack import compress_source
from nnlpzip.archive.tree import ArchivePacker, BesidePacker, pack_tree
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
from nnlpzip.container.bodies import MemberEnd, MemberStart
from nnlpzip.container.items import parse_items
from nnlpzip.container.records import read_records
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, sidecar_path
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.pipeline.recipe import TIME_AXIS, Recipe
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink, Source

OriginalOf = Callable[[MemberStart], Path]


@dataclass
class Compression(Command):
    recipe: Recipe
    raw: RawLayout | None
    verify: bool = False
    named_sidecar: Path | None = None  # If the recipe has remainders, and they do not go beside the output.

    def run(self, names: list[str]) -> int:
        if self.output is not None and len(names) > 1:
            raise ArgumentError("-o names one output; add -r to put several files in one archive")
        with ending_on_closed_pipe():
            for name in names:
                if signals.exit_code() is None:
                    with self.console.attempting(display_name(name)):
                        self._compress(name)
        return self._exit_code()

    def run_tree(self, names: list[str]) -> int:
        if not names or STDIO in names:
            raise ArgumentError("-r needs the names of folders or files")
        roots = [Path(name) for name in names]
        self.recipe = replace(self.recipe, workers=choose_workers(self.threads, pipe=False))
        with ending_on_closed_pipe(), self.console.attempting(os.fspath(self.output or names[0])):
            if self.output is None and not self.stdout:
                self._compress_beside(roots)
            else:
                self._archive(roots)
        return self._exit_code()

    def _exit_code(self) -> int:
        if not self.console.failed:
            for pattern in dict.fromkeys(p for p, _ in self.recipe.overrides if p not in self.recipe.matched):
                cause = f"no array is named {pattern!r}, nor has any all those channels, counted from 0"
                self.console.fail("--set", f"{cause}; the output was written without that target")
            time_axis = self.recipe.settings.time_axis
            if time_axis is not None and TIME_AXIS not in self.recipe.matched:
                self.console.fail("--time-axis", f"axis {time_axis} can be time in no array, so it was not applied")
        return int(self.console.failed)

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
                    summary = compress_source(source, sink, recipe, self.console, self.raw, sink_of(sidecar))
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
            self._verify_path(output.working_path, output.sidecar, original_of)

    def _verify_path(self, path: Path, sidecar: OutputFile | None, original_of: OriginalOf) -> None:
        from nnlpzip.checks.verify import verify_files

        workers = choose_workers(self.threads, pipe=False, decoding=True)
        verify_files(original_of, path, workers, sidecar.working_path if sidecar else False)

    @contextlib.contextmanager
    def _verified_stream(self, stream: BinaryIO, sidecar: OutputFile | None, original_of: OriginalOf) -> Iterator[Sink]:
        """With --verify, nothing goes out before it is checked."""
        if not self.verify:
            yield Sink(stream)
            return
        with Sink(stream).as_path() as path:
            with path.open("wb") as held:
                yield Sink(held)
            self._verify_path(path, sidecar, original_of)

    def _compress_to_file(
        self, source: Source, path: Path, recipe: Recipe, like: os.stat_result | None
    ) -> MemberSummary:
        sidecar = self._sidecar_for(path, [like] if like else [])
        with PairedOutput(
            path, sidecar, replace=self.force, live=source.size is None, private=like is not None
        ) as output:
            try:
                summary = compress_source(
                    source, Sink(output.stream), recipe, self.console, self.raw, sink_of(output.sidecar)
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
        last_names = [Path(os.path.abspath(root)).name for root in roots]
        if len(set(last_names)) < len(roots):
            raise ArgumentError("two inputs have the same last name, so they would collide in the archive")
        entries = list(walk(roots, self.console))
        if not entries:
            return
        paths = {entry.name: entry.path for entry in entries}

        def original_of(start: MemberStart) -> Path:
            return paths[start.path]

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

    def _without_earlier(self, entries: list[TreeEntry], output: Path | None, suffix: str) -> list[TreeEntry]:
        """Leaves out what an earlier archive of the same folder wrote there."""
        if output is None or not output.is_file():
            return entries
        others = _without(entries, output.stat())
        if len(others) < len(entries) and self.force and output.suffix != suffix:
            raise ArgumentError(f"the output {output} is one of the inputs")
        return others

    def _write_archive(self, entries: list[TreeEntry], sink: Sink, sidecar: OutputFile | None) -> ArchivePacker:
        packer = ArchivePacker(sink, self.recipe.settings.model, sidecar=sink_of(sidecar))
        self._pack(entries, packer)
        if not packer.summaries:
            raise ArgumentError("nothing could be read")
        packer.writer.close_with_index()
        return packer

    def _compress_beside(self, roots: list[Path]) -> None:
        def report(path: Path, summary: MemberSummary) -> None:
            self._report(os.fspath(path), compressed_path(path), [summary], summary.n_bytes)

        def check(path: Path, output: PairedOutput) -> None:
            self._verify_file(output, lambda start: path)

        files = [entry for entry in walk(roots, self.console) if stat.S_ISREG(entry.status.st_mode)]
        files = [entry for entry in files if entry.path.suffix not in (SUFFIX, SIDECAR_SUFFIX)]
        waiting = [entry for entry in files if self.force or not self._has_output(entry)]
        if len(waiting) < len(files):
            self.console.say(f"skipped {len(files) - len(waiting):,} with an {SUFFIX} file already")
        packer = BesidePacker(
            self.recipe.settings.model, self.console, check, report, replace=self.force, sidecars=self.recipe.remainders
        )
        try:
            self._pack(waiting, packer)
        finally:
            packer.abandon()

    def _pack(self, entries: list[TreeEntry], packer: ArchivePacker | BesidePacker) -> None:
        sizes = [entry.status.st_size for entry in entries if stat.S_ISREG(entry.status.st_mode)]
        self.console.begin(f"{len(sizes):,} files", sum(sizes))
        pack_tree(entries, packer, self.recipe, self.console, self.raw)

    def _has_output(self, entry: TreeEntry) -> bool:
        """Also reports an output that is unfinished, or that was made from other contents."""
        path = compressed_path(entry.path)
        if not os.path.lexists(path):
            return False
        with self.console.attempting(os.fspath(path)), Source.open(path) as source:
            *_, end = (item.content for item in parse_items(read_records(source, skim=True), source))
            original = end.original if isinstance(end, MemberEnd) else None
            untouched = original and (original[0], path.stat().st_mtime_ns) == (
                entry.status.st_size,
                entry.status.st_mtime_ns,
            )
            if not untouched and not (original and is_original(entry.path, original)):
                raise ArgumentError(f"it was made from other contents than {entry.path.name} has now; -f replaces it")
            if self.recipe.remainders and not matching_sidecar(path):
                raise ArgumentError("it has no correction file; -f makes both anew")
        return True


def _only(source: Source) -> OriginalOf:
    return lambda start: source.as_path()


def _without(entries: list[TreeEntry], output: os.stat_result | None) -> list[TreeEntry]:
    return [entry for entry in entries if not (output and os.path.samestat(entry.status, output))]
