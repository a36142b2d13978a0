"""What `nnlpzip info` does. It reads headers only, and never imports numba."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from nnlpzip.cli.console import Console, format_size, printable
from nnlpzip.cli.plumbing import display_name, ending_on_closed_pipe, open_source
from nnlpzip.cli.report import EXACT, LOSSY, describe, fidelity, format_accuracy, format_ratio, rule_words
from nnlpzip.cli.sidecars import describe_pair, matching_sidecar
from nnlpzip.cli.words import FORMAT_WORDS, kind_words, target_words, type_words
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.container import payloads
from nnlpzip.container.accuracy import Accuracy
from nnlpzip.container.appended import current_members, leave_unfinished_append
from nnlpzip.container.bodies import Ending, MemberStart, Node
from nnlpzip.container.formats import Format
from nnlpzip.container.items import StoredFrame, read_summaries
from nnlpzip.container.records import VERSION, Naming
from nnlpzip.container.summary import ArraySummary, MemberSummary, bytes_by_rule, worst
from nnlpzip.system.streams import Source

MAX_PLANS_SHOWN = 3


def show_files(names: list[str], console: Console, *, as_json: bool, verbose: bool = False) -> int:
    with ending_on_closed_pipe():
        for name in names:
            with console.attempting(display_name(name)), open_source(name) as source:
                if note := leave_unfinished_append(source):
                    console.note(source.name, note)
                members = read_summaries(source, _plan if as_json or verbose else _chosen_codec)
                sidecar = None
                with console.attempting(display_name(name)):
                    sidecar = matching_sidecar(source.path) if source.path else None
                if as_json:
                    print(json.dumps(_file_facts(source, current_members(members)) | _sidecar_facts(sidecar)))
                else:
                    lines = chain(_lines(source, members, verbose), _sidecar_lines(sidecar, source, members))
                    print("\n".join(map(printable, lines)))
    return int(console.failed)


def _plan(frame: StoredFrame) -> str:
    if frame.place.spec.empty:
        return "empty"
    with Naming(frame.record):
        shared = frame.step.head().body if frame.step else None
        plan = payloads.describe_frame(shared.payload if shared else frame.payload) + ", own model" * bool(frame.model)
        return f"shared by {shared.n_users}: {plan}" if shared else plan


def _chosen_codec(frame: StoredFrame) -> str:
    """Only what users know of: sharing among files, a published system, or a model."""
    if frame.place.spec.empty:
        return ""
    if frame.step:
        return _plan(frame).partition(":")[0]
    if frame.payload[:1] and frame.payload[0] in (Codec.PUBLISHED, Codec.BOTTLENECK):
        return _plan(frame)
    return "own model" * bool(frame.model)


def _format_name(start: MemberStart) -> str:
    if start.node != Node.FILE:
        return start.node.name.lower()
    return Format(start.format).name.lower() if start.format <= max(Format) else f"format {start.format}"


def _lines(source: Source, written: list[MemberSummary], verbose: bool) -> Iterator[str]:
    members = current_members(written)
    yield f"{source.name}: {describe(members, source.position)}"
    for member in members:
        start = member.start
        if start.node != Node.FILE:
            yield f"  {start.path}/" if start.node == Node.FOLDER else f"  {start.path} -> {start.link_target}"
            continue
        kind = FORMAT_WORDS.get(start.format) or _format_name(start)
        if len(members) > 1:
            ratio = format_ratio(member.n_original_bytes, member.n_bytes)
            kind += f", {format_size(member.n_original_bytes)}, ratio {ratio}"
            if start.format != Format.STORED:
                kind += f", {format_accuracy(member.accuracy) if member.accuracy else fidelity([member])}"
        yield f"  {start.path or 'format'}: {kind}"
        for array in member.arrays:
            yield f"    {_array_line(array, start.format, verbose)}"
    if n_replaced := _n_files(written) - _n_files(members):
        n_bytes = _n_bytes(written) - _n_bytes(members)
        yield f"  ({n_replaced:,} replaced by later appends, in {format_size(n_bytes)})"


def _n_files(members: list[MemberSummary]) -> int:
    return sum(member.start.node == Node.FILE for member in members)


def _n_bytes(members: list[MemberSummary]) -> int:
    return sum(member.n_bytes for member in members)


def _sidecar_lines(sidecar: Path | None, source: Source, members: list[MemberSummary]) -> Iterator[str]:
    if sidecar is not None:
        yield f"{sidecar}: {describe_pair(sidecar, source.position, members)}"


def _sidecar_facts(sidecar: Path | None) -> dict[str, Any]:
    return {"correction": sidecar and {"file": str(sidecar), "bytes": sidecar.stat().st_size}}


def _quality(accuracy: Accuracy | None) -> str:
    return format_accuracy(accuracy) if accuracy else "exact"


def _array_line(array: ArraySummary, file_format: int, verbose: bool) -> str:
    spec = array.spec
    shape = f" {'x'.join(map(str, array.shape))}" * bool(array.shape) + " (Fortran order)" * spec.fortran
    words = [kind_words(array, file_format) + shape, type_words(spec)]
    if spec.sample_rate and array.shape:
        words.append(f"{array.shape[0] / spec.sample_rate:.6g} s at {spec.sample_rate} Hz")
    if array.n_values:
        words.append(f"{8 * array.n_bytes / array.n_values:.2f} bits per sample")
    plans = [plan for plan, _ in (array.plans or Counter()).most_common() if plan]
    shown = " | ".join(plans[:MAX_PLANS_SHOWN]) + " | ..." * (len(plans) > MAX_PLANS_SHOWN)
    if array.accuracy and array.accuracy.terms:
        words.append(f"made with {target_words(array.accuracy.terms.target)}")
    words += [_quality(array.accuracy), *rule_words([array])]
    if verbose:
        words.append(f"{array.n_frames:,} frame{'s' * (array.n_frames > 1)} [{shown}]")
    elif shown:
        words.append(shown)
    return f"{spec.name}: " * bool(spec.name) + ", ".join(words)


def _size_facts(n_original_bytes: int, n_bytes: int, accuracy: Accuracy | None) -> dict[str, Any]:
    return {
        "original_bytes": n_original_bytes,
        "compressed_bytes": n_bytes,
        "ratio": n_original_bytes / max(n_bytes, 1),
        "exact": accuracy is None,
        "snr_db": accuracy and accuracy.snr_db,
        "max_error": 0.0 if accuracy is None else accuracy.max_error if math.isfinite(accuracy.max_error) else None,
    }


def _fidelity_facts(members: list[MemberSummary]) -> dict[str, bool]:
    return {"exact": fidelity(members) == EXACT, "exact_samples": fidelity(members) != LOSSY}


def _rule_facts(arrays: Iterable[ArraySummary]) -> dict[str, Any]:
    """`rule` is the one that set most of the size."""
    sizes = {rule.name.lower(): n_bytes for rule, n_bytes in bytes_by_rule(arrays).most_common()}
    return {"rule": next(iter(sizes), None), "bytes_by_rule": sizes}


def _file_facts(source: Source, members: list[MemberSummary]) -> dict[str, Any]:
    n_original_bytes = sum(member.n_original_bytes for member in members)
    return {
        "file": source.name,
        "format_version": max((member.version for member in members), default=VERSION),
        **_size_facts(n_original_bytes, source.position, worst([member.accuracy for member in members])),
        **_fidelity_facts(members),
        **_rule_facts(array for member in members for array in member.arrays),
        "interrupted": any(member.ending == Ending.INTERRUPTED for member in members),
        "members": [_member_facts(member) for member in members],
    }


def _member_facts(member: MemberSummary) -> dict[str, Any]:
    start, original = member.start, member.end and member.end.original
    facts = {"format": _format_name(start), **_size_facts(member.n_original_bytes, member.n_bytes, member.accuracy)}
    facts |= _fidelity_facts([member]) | _rule_facts(member.arrays)
    if start.path:
        facts = {"path": start.path, **facts, "mode": start.mode, "mtime_ns": start.mtime_ns}
    if start.node == Node.LINK:
        facts["link_target"] = start.link_target
    return {**facts, "original_crc32": original and f"{original[1]:08x}", "arrays": [*map(_array_facts, member.arrays)]}


def _array_facts(array: ArraySummary) -> dict[str, Any]:
    terms = array.accuracy.terms if array.accuracy else None
    return {
        "name": array.spec.name,
        "dtype": str(array.spec.dtype),
        "shape": array.shape,
        "fortran_order": array.spec.fortran,
        "sample_rate": array.spec.sample_rate or None,
        **_size_facts(array.n_sample_bytes, array.n_bytes, array.accuracy),
        "kind": terms.kind.name.lower() if terms else None,
        "target": str(terms.target) if terms else None,
        **_rule_facts([array]),
        "frames": array.n_frames,
        "plans": array.plans,
    }
