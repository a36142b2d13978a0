"""The options of `c`, and the steps that all its kinds of output share: correction, verification and report."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.tree import ArchivePacker, FileByFilePacker, pack_tree
from nnlpzip.archive.workers import choose_workers
from nnlpzip.cli.plumbing import Command, blaming_full_disk_on, resolve_output, status_of
from nnlpzip.cli.report import describe
from nnlpzip.cli.sidecars import describe_pair, warn_if_stale
from nnlpzip.cli.unmatched import MatchCheck
from nnlpzip.container.bodies import MemberStart
from nnlpzip.container.sidecar import sidecar_path
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.base import RawLayout
from nnlpzip.pipeline.outputs import PairedOutput
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink

OriginalOf = Callable[[MemberStart], Path]


@dataclass
class Compression(Command):
    recipe: Recipe
    raw: RawLayout | None
    verify: bool = False
    named_sidecar: Path | None = None  # If the recipe has remainders, and they do not go beside the output.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.matches = MatchCheck(self.recipe, self.raw, self.console)

    def report(self, name: str, output: Path | None, summaries: list[MemberSummary], n_bytes: int) -> None:
        description = describe(summaries, n_bytes)
        self.console.note(name, f"{description}, verified" if self.verify else description)
        sidecar = self.sidecar_for(output, [])
        if sidecar is not None and sidecar.exists():
            self.console.note(os.fspath(sidecar), describe_pair(sidecar, n_bytes, summaries))
        if output is not None and sidecar != sidecar_path(output):
            warn_if_stale(output, self.console)

    def sidecar_for(self, output: Path | None, inputs: list[os.stat_result]) -> Path | None:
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
    def lone_sidecar(self, inputs: list[os.stat_result], *, live: bool = False) -> Iterator[OutputFile | None]:
        """That of a stream. It is kept once all of the stream has gone out."""
        stream_status = status_of(sys.stdout.buffer) if self.output is None else None
        path = self.sidecar_for(None, inputs)
        if path is None:
            yield None
            return
        if stream_status and path.exists() and os.path.samestat(path.stat(), stream_status):
            raise ArgumentError(f"{path} cannot be both the output and its correction file")
        with blaming_full_disk_on(path), OutputFile(path, replace=self.force, live=live) as sidecar:
            yield sidecar
            sidecar.commit()

    def verify_file(self, output: PairedOutput, original_of: OriginalOf) -> None:
        if self.verify:
            output.stream.flush()
            self.verify_path(output.working_path, output.sidecar.working_path if output.sidecar else None, original_of)

    def verify_path(self, path: Path, sidecar: Path | None, original_of: OriginalOf) -> None:
        from nnlpzip.checks.verify import verify_files

        workers = choose_workers(self.threads, pipe=False, decoding=True)
        verify_files(original_of, path, workers, sidecar or False)

    @contextlib.contextmanager
    def verified_stream(self, stream: BinaryIO, sidecar: OutputFile | None, original_of: OriginalOf) -> Iterator[Sink]:
        """With --verify, nothing goes out before it is checked."""
        if not self.verify:
            yield Sink(stream)
            return
        with Sink(stream).as_path() as path:
            with path.open("wb") as held:
                yield Sink(held)
            self.verify_path(path, sidecar.working_path if sidecar else None, original_of)

    def pack(self, entries: list[TreeEntry], packer: ArchivePacker | FileByFilePacker) -> None:
        sizes = [entry.status.st_size for entry in entries if stat.S_ISREG(entry.status.st_mode)]
        self.console.begin(f"{len(sizes):,} files", sum(sizes))
        pack_tree(entries, packer, self.recipe, self.console, self.raw)
