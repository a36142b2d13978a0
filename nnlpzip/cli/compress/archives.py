"""Makes an archive, or adds to one."""

import os
from pathlib import Path
from typing import BinaryIO, cast

from nnlpzip.archive.entries import SUFFIX, TreeEntry, walk
from nnlpzip.archive.tree import ArchivePacker
from nnlpzip.cli.compress.job import Compression, OriginalOf
from nnlpzip.cli.plumbing import blaming_full_disk_on, resolve_output, status_of
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, sidecar_beside
from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.left_alone import listed
from nnlpzip.pipeline.outputs import PairedOutput, sink_of
from nnlpzip.system.output import OutputFile
from nnlpzip.system.streams import Sink


def make_archive(job: Compression, roots: list[Path]) -> None:
    entries = list(walk(roots, job.console))
    if not entries or not job.matches.before_tree(entries):
        return
    original_of = _among(entries)
    inputs = [root.stat() for root in roots if root.is_file()]
    path = None if job.streams_output("") or job.output is None else resolve_output(job.output, inputs)
    sidecar_name = job.sidecar_for(path, inputs)
    entries = _without_earlier(job, entries, path, SUFFIX)
    entries = _without_earlier(job, entries, sidecar_name, SIDECAR_SUFFIX)
    if path is None:
        with (
            job.lone_sidecar(inputs) as sidecar,
            job.output_stream() as stream,
            job.verified_stream(stream, sidecar, original_of) as sink,
        ):
            packer = _write_archive(job, _without(entries, status_of(stream)), sink, sidecar)
    else:
        with blaming_full_disk_on(path), PairedOutput(path, sidecar_name, replace=job.force) as output:
            packer = _write_archive(job, entries, Sink(output.stream), output.sidecar)
            if job.console.failed and path.exists():
                kept = output.keep_unfinished()
                raise ArgumentError(f"it was not replaced, since the new archive, {kept}, has those faults")
            job.verify_file(output, original_of)
            output.commit()
    job.report(os.fspath(job.output or "stdout"), path, packer.summaries, packer.writer.n_bytes)


def append_to_archive(job: Compression, roots: list[Path], path: Path) -> None:
    from nnlpzip.archive.appending import Appendix

    if job.recipe.remainders or sidecar_beside(path):
        raise ArgumentError("a correction file belongs to a whole archive, so one that has it cannot be added to")
    path = resolve_output(path, [root.stat() for root in roots if root.is_file()])
    entries = list(walk(roots, job.console))
    if not entries or not job.matches.before_tree(entries):
        return
    with blaming_full_disk_on(path), Appendix(path, job.console) as appendix:
        entries = _without(entries, appendix.status)
        replaced = appendix.replaced_by(entries)
        with job.verified_stream(cast(BinaryIO, appendix), None, _among(entries)) as sink:
            packer = _write_archive(job, entries, sink, None, appendix.origin)
        appendix.commit()
    job.report(f"appended to {path}", path, packer.summaries, packer.writer.n_bytes)
    if paths := [summary.start.path for summary in packer.summaries if summary.start.path in replaced]:
        job.console.note(os.fspath(path), f"replaced {listed(paths)}")


def _without_earlier(job: Compression, entries: list[TreeEntry], output: Path | None, suffix: str) -> list[TreeEntry]:
    """Leaves out what an earlier archive of the same folder wrote there."""
    if output is None or not output.is_file():
        return entries
    others = _without(entries, output.stat())
    if len(others) < len(entries) and job.force and output.suffix != suffix:
        raise ArgumentError(f"the output {output} is one of the inputs")
    return others


def _write_archive(
    job: Compression, entries: list[TreeEntry], sink: Sink, sidecar: OutputFile | None, origin: int = 0
) -> ArchivePacker:
    packer = ArchivePacker(sink, job.recipe.settings.model, sidecar=sink_of(sidecar), origin=origin)
    job.pack(entries, packer)
    if not packer.summaries:
        raise ArgumentError("nothing could be read")
    packer.writer.close_with_index()
    return packer


def _among(entries: list[TreeEntry]) -> OriginalOf:
    paths = {entry.name: entry.path for entry in entries}
    return lambda start: paths[start.path]


def _without(entries: list[TreeEntry], output: os.stat_result | None) -> list[TreeEntry]:
    return [entry for entry in entries if not (output and os.path.samestat(entry.status, output))]
