"""Chooses what `c` makes of its inputs."""

import os
from dataclasses import replace
from pathlib import Path

from nnlpzip.archive.mirror import is_in_place
from nnlpzip.archive.workers import choose_workers
from nnlpzip.cli.compress.archives import append_to_archive, make_archive
from nnlpzip.cli.compress.files import compress_files
from nnlpzip.cli.compress.folders import compress_beside, compress_into
from nnlpzip.cli.compress.job import Compression
from nnlpzip.cli.plumbing import STDIO, ending_on_closed_pipe
from nnlpzip.errors import ArgumentError


def run_compression(job: Compression, names: list[str], *, recursive: bool, append: bool, into_folder: bool) -> int:
    if append and (job.output is None or into_folder or job.streams_output("")):
        raise ArgumentError("--append adds to an archive; name that file with -o")
    with ending_on_closed_pipe():
        if recursive or append:
            _run_tree(job, _roots(names, recursive=recursive), append=append, into_folder=into_folder)
        elif into_folder:
            raise ArgumentError(f"{job.output} is a folder; add -r to write into it")
        else:
            compress_files(job, names or [STDIO])
    job.matches.after()
    return int(job.console.failed)


def _run_tree(job: Compression, roots: list[Path], *, append: bool, into_folder: bool) -> None:
    job.recipe = replace(job.recipe, workers=choose_workers(job.threads, pipe=False))
    with job.console.attempting(os.fspath(job.output or roots[0])):
        if job.output is not None and into_folder and not is_in_place(roots, job.output):
            compress_into(job, roots, job.output)
        elif into_folder or (job.output is None and not job.stdout):
            compress_beside(job, roots)
        elif job.output is not None and append:
            append_to_archive(job, roots, job.output)
        else:
            make_archive(job, roots)


def _roots(names: list[str], *, recursive: bool) -> list[Path]:
    if not names or STDIO in names:
        raise ArgumentError(f"{'-r' if recursive else '--append'} needs the names of folders or files")
    for name in () if recursive else filter(os.path.isdir, names):
        raise ArgumentError(f"{name} is a folder; use -r")
    return [Path(name) for name in names]
