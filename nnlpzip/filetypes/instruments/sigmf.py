"""SigMF: a .sigmf archive, which is a tar of recordings, or a .sigmf-data file with its .sigmf-meta beside it."""

import json
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from nnlpzip.container.parts import Part
from nnlpzip.errors import InputError
from nnlpzip.filetypes.base import Intake, StoreExactly
from nnlpzip.filetypes.instruments import runs
from nnlpzip.filetypes.instruments.runs import Run, RunLayout, whole_rate
from nnlpzip.filetypes.instruments.seals import Seal, SealKind
from nnlpzip.filetypes.instruments.sigmf_names import DATA_SUFFIX, MAX_META_BYTES, META_SUFFIX
from nnlpzip.filetypes.plain import row_bytes
from nnlpzip.filetypes.raw import stream_of
from nnlpzip.system.streams import Source

_COLLECTION_SUFFIX = ".sigmf-collection"
_DATATYPE = re.compile(r"[rc]((f32|f64|[iu]16|[iu]32)_[lb]e|[iu]8(_[lb]e)?)")
_SHA512 = re.compile(r"[0-9a-fA-F]{128}")


@dataclass(frozen=True)
class _Recording:
    run: Run
    sha512: Any  # As the metadata gives it.


def split_dataset(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    meta_path = path.with_suffix(META_SUFFIX)
    if not meta_path.is_file():
        raise InputError(f"{meta_path.name} is not beside it; give its layout instead, as in --raw ci16")
    with meta_path.open("rb") as meta:
        recording = _recording(meta.read(MAX_META_BYTES), path.name, 0, source.size or 0)
    run = recording.run
    if recording.sha512:
        advice = "for a lossy copy, make a .sigmf archive or remove core:sha512"
        run = replace(run, exact_because=f"{meta_path.name} holds its SHA-512; {advice}")
    yield from runs.split(source, intake, RunLayout([run]))


def split_archive(source: Source, intake: Intake) -> Iterator[Part]:
    with source.as_path().open("rb") as file:
        layout = _archive_layout(file)
    yield from runs.split(source, intake, layout)


def _archive_layout(file: BinaryIO) -> RunLayout:
    members = _members(file)
    has_collection = any(name.endswith(_COLLECTION_SUFFIX) for name in members)
    layout = RunLayout()
    for name, data in members.items():
        stem = name.removesuffix(DATA_SUFFIX)
        meta = members.get(stem + META_SUFFIX)
        if stem == name or meta is None:
            continue
        file.seek(meta.offset_data)
        text = file.read(min(meta.size, MAX_META_BYTES))
        recording = _recording(text, name.rpartition("/")[2], data.offset_data, data.size)
        run = replace(recording.run, spec=replace(recording.run.spec, name=stem.rpartition("/")[2]))
        if recording.sha512:
            seal = _seal(recording.sha512, text, meta, data)
            if has_collection:
                run = replace(run, exact_because="a collection holds the hash of its metadata")
            elif seal is None or not seal.holds(file):
                run = replace(run, exact_because="its SHA-512 is false already, or could not be renewed")
            else:
                layout.seals.append(seal)
        layout.runs.append(run)
    return layout


def _members(file: BinaryIO) -> dict[str, tarfile.TarInfo]:
    """The files of the tar, in order."""
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            files = [member for member in archive if not member.isdir()]
    except (tarfile.TarError, ValueError) as error:
        raise StoreExactly(f"its tar is damaged ({error})") from None
    members = {member.name: member for member in files}
    if len(members) < len(files) or any(not member.isfile() or member.issparse() for member in files):
        raise StoreExactly("its tar holds links, sparse files or a name twice")
    return members


def _seal(sha512: Any, text: bytes, meta: tarfile.TarInfo, data: tarfile.TarInfo) -> Seal | None:
    if not isinstance(sha512, str) or not _SHA512.fullmatch(sha512) or text.count(sha512.encode()) != 1:
        return None
    position = meta.offset_data + text.index(sha512.encode())
    return Seal(SealKind.SHA512, data.offset_data, data.offset_data + data.size, position)


def _recording(text: bytes, file_name: str, start: int, n_bytes: int) -> _Recording:
    """`start` and `n_bytes` place the dataset in the file that is being compressed."""
    try:
        meta = json.loads(text)
        return _Recording(_run(meta, file_name, start, n_bytes), meta["global"].get("core:sha512"))
    except KeyError as error:
        raise StoreExactly(f"its metadata lacks {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise StoreExactly(f"its metadata cannot be followed ({error})") from None


def _run(meta: Any, file_name: str, start: int, n_bytes: int) -> Run:
    fields = meta["global"]
    datatype = fields["core:datatype"]
    if not _DATATYPE.fullmatch(datatype):
        raise ValueError(f"no such datatype: {datatype!r}")
    if fields.get("core:dataset", file_name) != file_name:
        raise ValueError("it describes another file")
    n_header_bytes = _header_bytes(meta.get("captures") or [{}])
    n_sample_bytes = n_bytes - n_header_bytes - _count(fields, "core:trailing_bytes", 0)
    rate = whole_rate(fields.get("core:sample_rate") or 0)
    spec, traits = stream_of(datatype, _count(fields, "core:num_channels", 1), rate)
    n_rows, n_spare_bytes = divmod(n_sample_bytes, row_bytes(spec))
    if n_rows < 0 or n_spare_bytes:
        raise ValueError(f"the data is not whole samples of {row_bytes(spec)} bytes")
    return Run(replace(spec, shape=(n_rows, *spec.shape[1:])), start + n_header_bytes, traits=traits)


def _header_bytes(captures: Any) -> int:
    first, *others = (_count(capture, "core:header_bytes", 0) for capture in captures)
    if any(others) or (first and captures[0].get("core:sample_start")):
        raise ValueError("headers lie among the samples")
    return first


def _count(fields: Any, key: str, least: int) -> int:
    count = fields.get(key, least)
    if not isinstance(count, int) or count < least:
        raise ValueError(f"{key} is {count!r}")
    return count
