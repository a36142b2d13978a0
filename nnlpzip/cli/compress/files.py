"""Compresses named files and pipes, one by one."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nnlpzip.archive.entries import compressed_path
from nnlpzip.archive.pack import compress_source
from nnlpzip.archive.workers import choose_workers
from nnlpzip.cli import signals
from nnlpzip.cli.compress.job import Compression, OriginalOf
from nnlpzip.cli.plumbing import (
    STDIO,
    blaming_full_disk_on,
    display_name,
    input_status,
    open_source,
    resolve_output,
    reuse_freed_memory,
)
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import ArgumentError
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.system.streams import Sink, Source

Watch = Callable[[MemberSummary], None] | None


def compress_files(job: Compression, names: list[str]) -> None:
    if job.output is not None and len(names) > 1:
        raise ArgumentError("-o names one output; add -r to put several files in one archive")
    watch = job.matches.during if len(names) == 1 else None
    if not job.matches.before_files(names):
        return
    for name in names:
        if signals.exit_code() is None:
            with job.console.attempting(display_name(name)):
                _compress(job, name, watch)


def _compress(job: Compression, name: str, watch: Watch) -> None:
    if name != STDIO and os.path.isdir(name):
        raise ArgumentError("it is a folder; use -r")
    with open_source(name) as source, contextlib.ExitStack() as stack:
        if job.verify:
            source.as_path()  # The input is needed again.
        status, is_pipe = input_status(name), source.size is None
        if is_pipe:
            stack.enter_context(signals.stopping_with(source.stop))
        else:
            reuse_freed_memory()
        job.console.begin(source.name, source.size)
        recipe = replace(job.recipe, workers=choose_workers(job.threads, pipe=is_pipe))
        inputs = [status] if status else []
        if job.streams_output(name):
            path = None
            with (
                job.lone_sidecar(inputs, live=is_pipe) as sidecar,
                job.output_stream(status) as stream,
                job.verified_stream(stream, sidecar, _only(source)) as sink,
            ):
                summary = compress_source(source, sink, recipe, job.console, job.raw, sink_of(sidecar), watch)
        else:
            path = resolve_output(job.output or compressed_path(Path(name)), inputs)
            with blaming_full_disk_on(path):
                summary = _compress_to_file(job, source, path, recipe, status, watch)
    job.report(source.name, path, [summary], summary.n_bytes)


def _compress_to_file(
    job: Compression, source: Source, path: Path, recipe: Recipe, like: os.stat_result | None, watch: Watch
) -> MemberSummary:
    sidecar = job.sidecar_for(path, [like] if like else [])
    with PairedOutput(path, sidecar, replace=job.force, live=source.size is None, private=like is not None) as output:
        try:
            summary = compress_source(
                source, Sink(output.stream), recipe, job.console, job.raw, sink_of(output.sidecar), watch
            )
        except BaseException:
            if source.was_slow:  # A recording cannot be made again.
                job.console.fail(os.fspath(output.keep_unfinished()), "is unfinished; `d --salvage` reads it")
            raise
        if source.stopped and output.replacing:
            kept = output.keep_unfinished()
            job.console.fail(os.fspath(path), f"is not replaced by an interrupted recording; that is in {kept}")
            return summary
        job.verify_file(output, _only(source))
        output.commit(*((like.st_mode & 0o777, like.st_mtime_ns) if like else ()))
    return summary


def _only(source: Source) -> OriginalOf:
    return lambda start: source.as_path()
