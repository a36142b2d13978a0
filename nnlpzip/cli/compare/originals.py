"""Finds the original of each compressed file, and reports the names that are on one side only."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from nnlpzip.archive.destinations import is_original
from nnlpzip.archive.entries import SUFFIX, TreeEntry, compressed_path, walk
from nnlpzip.archive.events import Observer
from nnlpzip.archive.mirror import is_in_place
from nnlpzip.container.bodies import MemberStart, Node
from nnlpzip.container.sidecar import SIDECAR_SUFFIX, sidecar_beside
from nnlpzip.container.summary import MemberSummary
from nnlpzip.errors import InputError


def originals_of(original: Path, compressed: Path, members: list[MemberSummary], observer: Observer) -> dict[int, Path]:
    """By the offsets of the members. `original` is a file, or the folder of an archive."""
    if original.is_dir():
        paths = {member.start.offset: _path_in(original, member.start.path) for member in members}
        starts = {paths[member.start.offset]: member.start for member in members}
        _compare_names(original, compressed, starts, observer)
    elif any(member.start.path for member in members):
        paths = {member.start.offset: original for member in _members_for(original, members)[:1]}
    else:
        paths = {member.start.offset: original for member in members}
    return {offset: path for offset, path in paths.items() if path.is_file()}


def mirrored_files(original: Path, mirror: Path, observer: Observer) -> Iterator[tuple[TreeEntry, Path]]:
    """Each file and its .nlz. A mirror may also hold other trees, and may lie in the folder or be the folder."""
    is_beside = is_in_place([original], mirror)
    entries = list(walk([original], observer))
    inner = [entry.path for entry in entries if not is_beside and os.path.samestat(entry.status, mirror.stat())]
    for entry in entries:
        place = mirror / entry.name
        if any(map(entry.path.is_relative_to, inner)) or (is_beside and place.suffix in (SUFFIX, SIDECAR_SUFFIX)):
            continue
        if stat.S_ISREG(entry.status.st_mode) and compressed_path(place).is_file():
            yield entry, compressed_path(place)
        elif not _has_node(place, entry.start_in_archive()):
            observer.fail(os.fspath(entry.path), f"it has no {SUFFIX} file" if is_beside else "it is not in the mirror")


def _has_node(place: Path, start: MemberStart) -> bool:
    if start.node == Node.LINK:
        return place.is_symlink() and os.readlink(place) == start.link_target
    return start.node == Node.FOLDER and place.is_dir()


def _members_for(original: Path, members: list[MemberSummary]) -> list[MemberSummary]:
    """Those whose path is the end of the file's own. One that was made from it comes first, and else the longest."""
    steps = Path(os.path.abspath(original)).parts
    endings = {"/".join(steps[first:]) for first in range(1, len(steps))}

    def likeness(member: MemberSummary) -> tuple[bool, int]:
        recorded = member.end.original if member.end else None
        return recorded is not None and is_original(original, recorded), len(member.start.path)

    return sorted((member for member in members if member.start.path in endings), key=likeness, reverse=True)


def _path_in(folder: Path, member_path: str) -> Path:
    if not member_path:
        raise InputError(f"it holds one file, and {folder} is a folder")
    parts = PurePosixPath(member_path).parts
    if ".." in parts or member_path.startswith("/"):
        raise InputError(f"the path {member_path} leads outside the folder")
    return folder.joinpath(*parts)


def _compare_names(folder: Path, archive: Path, starts: dict[Path, MemberStart], observer: Observer) -> None:
    """Everything in the folder must be in the archive, and the reverse."""
    unmatched = dict(starts)
    outputs = [path.stat() for path in (archive, sidecar_beside(archive)) if path]
    for entry in walk([folder], observer):
        start = unmatched.pop(entry.path, None)
        if entry.path == folder or any(os.path.samestat(entry.status, output) for output in outputs):
            continue
        now = entry.start_in_archive()
        if start is None:
            observer.fail(os.fspath(entry.path), "it is not in the archive")
        elif start.node != now.node:
            observer.fail(os.fspath(entry.path), f"the archive has a {start.node.name.lower()} of this name")
        elif start.link_target != now.link_target:
            observer.fail(os.fspath(entry.path), f"in the archive, this link leads to {start.link_target}")
    for path in unmatched:
        observer.fail(os.fspath(path), "it is in the archive, but not in the folder")
