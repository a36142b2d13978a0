"""Compresses folders file by file, side by side or into a mirror, and takes up an earlier run."""

import os
import stat
from dataclasses import replace
from pathlib import Path

from nnlpzip.archive.entries import SUFFIX, TreeEntry, compressed_path, walk
from nnlpzip.archive.mirror import Mirror
from nnlpzip.archive.resuming import check_compressed
from nnlpzip.archive.tree import FileByFilePacker
from nnlpzip.cli.compress.job import Compression, OriginalOf
from nnlpzip.cli.sidecars import matching_sidecar
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, sidecar_path
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.pipeline.outputs import PairedOutput


def compress_beside(job: Compression, roots: list[Path]) -> None:
    files = [entry for entry in walk(roots, job.console, are_joined=False) if stat.S_ISREG(entry.status.st_mode)]
    files = [entry for entry in files if entry.path.suffix not in (SUFFIX, SIDECAR_SUFFIX)]
    if job.matches.before_tree(files):
        _compress_each(job, files, {entry.path: compressed_path(entry.path) for entry in files}, is_mirror=False)


def compress_into(job: Compression, roots: list[Path], folder: Path) -> None:
    mirror = Mirror(roots, folder, job.console, replace=job.force)
    if job.matches.before_tree(mirror.files):
        with mirror:
            outputs = mirror.outputs(mirror.files, compressed_path)
            _compress_each(job, [entry for entry in mirror.files if entry.path in outputs], outputs, is_mirror=True)


def _compress_each(job: Compression, files: list[TreeEntry], outputs: dict[Path, Path], *, is_mirror: bool) -> None:
    def report(path: Path, summary: MemberSummary) -> None:
        job.report(os.fspath(path), outputs[path], [summary], summary.n_bytes)

    def check(path: Path, output: PairedOutput) -> None:
        job.verify_file(output, _always(path))

    done = [] if job.force else [entry for entry in files if os.path.lexists(outputs[entry.path])]
    _check_done(job, done, outputs, is_mirror=is_mirror)
    done_paths = {entry.path for entry in done}
    model = job.recipe.settings.model
    sidecars = job.recipe.remainders
    packer = FileByFilePacker(outputs, model, job.console, check, report, replace=job.force, sidecars=sidecars)
    try:
        job.pack([entry for entry in files if entry.path not in done_paths], packer)
    finally:
        packer.abandon()


def _check_done(job: Compression, done: list[TreeEntry], outputs: dict[Path, Path], *, is_mirror: bool) -> None:
    """Reports each output of an earlier run that is not what this one would stand for."""
    job.console.begin(f"checking {len(done):,} files", sum(entry.status.st_size for entry in done))
    n_sound = 0
    for entry in done:
        output = outputs[entry.path]
        with job.console.attempting(os.fspath(output)):
            check_compressed(entry, output, replace(job.recipe, path=entry.name) if is_mirror else None)
            if job.recipe.remainders and not matching_sidecar(output):
                raise ArgumentError("it has no correction file; -f makes both anew")
            if job.verify:
                job.verify_path(output, sidecar_path(output) if job.recipe.remainders else None, _always(entry.path))
            n_sound += 1
        job.console.advance(entry.status.st_size)
    if n_sound:
        job.console.say(f"skipped {n_sound:,} with an {SUFFIX} file already")


def _always(path: Path) -> OriginalOf:
    return lambda start: path
