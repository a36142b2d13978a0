"""Compares a compressed file or archive with its original, and lists every reason not to delete that."""

import os
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any

from nnlpzip.archive.entries import walk
from nnlpzip.checks.groups import has_groups
from nnlpzip.checks.pairs import FilePair, file_pairs
from nnlpzip.checks.promises import PromiseCheck, faults_of
from nnlpzip.cli.compare.measure import ArrayErrors
from nnlpzip.cli.compare.picture import Picture
from nnlpzip.container.bodies import MemberStart
from nnlpzip.container.formats import Format
from nnlpzip.container.items import read_summaries
from nnlpzip.errors import InputError
from nnlpzip.system.parallel import Workers
from nnlpzip.system.streams import Source


class Problems:
    """Each has the path of an original, and a reason. It is also the `Observer` of the walk through a folder."""

    def __init__(self) -> None:
        self.found: list[dict[str, str]] = []

    def fail(self, name: str, problem: BaseException | str) -> None:
        reason = getattr(problem, "strerror", None) or str(problem)
        self.found.append({"path": name, "reason": reason})

    note = fail

    def advance(self, n_bytes: int) -> None:
        pass


def compare_files(original: Path, compressed: Path, workers: Workers, picture: Picture | None) -> dict[str, Any]:
    """The report as JSON data. `original` is a file, or the folder of an archive. Arrays are offered to `picture`."""
    problems = Problems()
    original.stat()

    def original_of(start: MemberStart) -> Path | None:
        path = _original_of(original, start.path)
        return path if path.is_file() else None

    with Source.open(compressed) as source:
        starts = [summary.start for summary in read_summaries(source)]
    if original.is_dir():
        _compare_names(original, compressed, starts, problems)
    files = [_compare_file(pair, picture, problems) for pair in file_pairs(original_of, compressed, workers)]
    if not files and not original.is_dir():
        problems.fail(os.fspath(original), "it is no file, or the compressed file holds none")
    n_original_bytes = sum(file["original_bytes"] for file in files)
    n_bytes = compressed.stat().st_size
    return {
        "original_bytes": n_original_bytes,
        "compressed_bytes": n_bytes,
        "ratio": n_original_bytes / n_bytes,
        "files": files,
        "problems": problems.found,
    }


def _original_of(original: Path, member_path: str) -> Path:
    if not member_path:
        if original.is_dir():
            raise InputError(f"it holds one file, and {original} is a folder")
        return original
    parts = PurePosixPath(member_path).parts
    if not original.is_dir() or ".." in parts or member_path.startswith("/"):
        raise InputError(f"{original}: an archive is compared with the folder that it was made from")
    return original.joinpath(*parts)


def _compare_names(folder: Path, archive: Path, starts: list[MemberStart], problems: Problems) -> None:
    """Everything in the folder must be in the archive, and the reverse."""
    unmatched = {_original_of(folder, start.path): start for start in starts}
    archive_status = archive.stat()
    for entry in walk([folder], problems):
        start = unmatched.pop(entry.path, None)
        if entry.path == folder or os.path.samestat(entry.status, archive_status):
            continue
        now = entry.start_in_archive()
        if start is None:
            problems.fail(os.fspath(entry.path), "it is not in the archive")
        elif start.node != now.node:
            problems.fail(os.fspath(entry.path), f"the archive has a {start.node.name.lower()} of this name")
        elif start.link_target != now.link_target:
            problems.fail(os.fspath(entry.path), f"in the archive, this link leads to {start.link_target}")
    for path in unmatched:
        problems.fail(os.fspath(path), "it is in the archive, but not in the folder")


def _compare_file(pair: FilePair, picture: Picture | None, problems: Problems) -> dict[str, Any]:
    faults = list(pair.faults())
    is_the_original = not faults
    measured: dict[object, ArrayErrors] = {}
    try:
        array_faults = _measure_arrays(pair, picture, measured)
    except InputError as error:
        array_faults = [str(error)]
    if is_the_original and not pair.is_identical:
        faults += array_faults
    for fault in dict.fromkeys(faults):
        problems.fail(os.fspath(pair.original), fault)
    n_sample_bytes, n_coded_bytes = Counter[str](), Counter[str]()
    for array in pair.summary.arrays:
        n_sample_bytes[array.spec.name] += array.n_sample_bytes
        n_coded_bytes[array.spec.name] += array.n_bytes
    ratios = {name: n_sample_bytes[name] / n_bytes for name, n_bytes in n_coded_bytes.items()}
    n_original_bytes = pair.original.stat().st_size
    return {
        "path": pair.summary.start.path or pair.original.name,
        "format": Format(pair.summary.start.format).name.lower(),
        "identical": pair.is_identical,
        "original_bytes": n_original_bytes,
        "ratio": n_original_bytes / pair.summary.n_bytes,
        "arrays": [errors.as_json(ratios.get(errors.name)) for errors in measured.values()],
    }


def _measure_arrays(pair: FilePair, picture: Picture | None, measured: dict[object, ArrayErrors]) -> list[str]:
    """Fills `measured`, and returns the promises that are broken."""
    faults = []
    for index, arrays in enumerate(pair.arrays()):
        errors, check = ArrayErrors.for_pair(arrays), PromiseCheck(arrays)
        for block in arrays.blocks():
            errors.add(block)
            check.add(block)
        faults += faults_of(arrays) if has_groups(arrays) else check.faults()
        key = errors.name if pair.summary.start.format == Format.CSV else index
        if key in measured:
            measured[key].extend(errors)
            continue
        measured[key] = errors
        if picture:
            title = ": ".join(filter(None, (pair.summary.start.path or pair.original.name, errors.name)))
            picture.offer(title, arrays, errors)
    return faults
