"""Compares a compressed file, archive or mirror with its original, and lists every reason not to delete that."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nnlpzip.checks.groups import has_groups
from nnlpzip.checks.pairs import FilePair, file_pairs
from nnlpzip.checks.promises import PromiseCheck, faults_of
from nnlpzip.cli.compare.measure import ArrayErrors
from nnlpzip.cli.compare.originals import mirrored_files, originals_of
from nnlpzip.cli.compare.picture import Picture
from nnlpzip.container.appended import current_members
from nnlpzip.container.bodies import Node
from nnlpzip.container.formats import Format
from nnlpzip.container.items import read_summaries
from nnlpzip.errors import InputError, NnlpzipError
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


@dataclass
class Comparison:
    workers: Workers
    picture: Picture | None  # Arrays are offered to it.
    problems: Problems = field(default_factory=Problems)
    files: list[dict[str, Any]] = field(default_factory=list)
    n_bytes: int = 0  # What those files take when compressed.

    def report(self, original: Path, compressed: Path) -> dict[str, Any]:
        """As JSON data."""
        original.stat()
        if compressed.is_dir():
            self._add_mirror(original, compressed)
        else:
            self._add(original, compressed)
        n_original_bytes = sum(file["original_bytes"] for file in self.files)
        return {
            "original_bytes": n_original_bytes,
            "compressed_bytes": self.n_bytes,
            "ratio": n_original_bytes / max(self.n_bytes, 1),
            "files": self.files,
            "problems": self.problems.found,
        }

    def _add_mirror(self, original: Path, mirror: Path) -> None:
        for entry, compressed in mirrored_files(original, mirror, self.problems):
            n_earlier = len(self.files)
            try:
                self._add(entry.path, compressed)
            except (NnlpzipError, OSError) as error:
                self.problems.fail(os.fspath(compressed), error)
            for file in self.files[n_earlier:]:
                file["path"] = entry.name

    def _add(self, original: Path, compressed: Path) -> None:
        with Source.open(compressed) as source:
            written = read_summaries(source)
        members = current_members(written)
        originals = originals_of(original, compressed, members, self.problems)
        unread: frozenset[int] = frozenset()
        if original.is_file():
            unread = frozenset(member.start.offset for member in written) - originals.keys()
        n_member_bytes = []
        for pair in file_pairs(lambda start: originals.get(start.offset), compressed, self.workers, unread=unread):
            self.files.append(_compare_file(pair, self.picture, self.problems))
            n_member_bytes.append(pair.summary.n_bytes)
        if not n_member_bytes and not original.is_dir():
            self.problems.fail(os.fspath(original), "it is no file, or the compressed file does not hold it")
        is_whole = len(n_member_bytes) == sum(member.start.node == Node.FILE for member in members)
        self.n_bytes += compressed.stat().st_size if is_whole else sum(n_member_bytes)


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
        errors, check = ArrayErrors.for_pair(arrays), PromiseCheck(arrays, measuring=True)
        for block in arrays.blocks():
            errors.add(block)
            check.add(block)
        faults += faults_of(arrays) if has_groups(arrays) else check.faults()
        errors.worst = check.regions.worst if check.regions else {}
        key = errors.name if pair.summary.start.format == Format.CSV else index
        if key in measured:
            measured[key].extend(errors)
            continue
        measured[key] = errors
        if picture:
            title = ": ".join(filter(None, (pair.summary.start.path or pair.original.name, errors.name)))
            picture.offer(title, arrays, errors)
    return faults
