"""Lists the files, folders and links of a tree."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nnlpzip.archive.events import Observer
from nnlpzip.container.bodies import MemberStart, Node
from nnlpzip.container.formats import Format
from nnlpzip.errors import ArgumentError, InputChangedError
from nnlpzip.system.changes import check_unchanged

SUFFIX = ".nlz"


@dataclass(frozen=True)
class TreeEntry:
    path: Path
    name: str  # In the archive; "." is the folder itself.
    status: os.stat_result
    refusal: BaseException | None = None  # Why it is to be stored exactly.

    def refreshed(self) -> "TreeEntry":
        """With a file's status as it is now. Its turn may come long after the folder was listed."""
        if stat.S_ISREG(self.status.st_mode):
            with suppress(OSError):  # Opening it will report that.
                status = self.path.stat()
                if stat.S_ISREG(status.st_mode):
                    return replace(self, status=status)
        return self

    def cause_of(self, error: Exception) -> Exception:
        """A change in the file can show as any error, on any thread."""
        if stat.S_ISREG(self.status.st_mode) and not isinstance(error, FileNotFoundError):
            try:
                check_unchanged(self.status, self.path)
            except InputChangedError as change:
                return change
        return error

    def start_in_archive(self) -> MemberStart:
        mode = self.status.st_mode
        node = Node.FILE
        link_target = ""
        if stat.S_ISDIR(mode):
            node = Node.FOLDER
        elif stat.S_ISLNK(mode):
            node = Node.LINK
            link_target = os.readlink(self.path)
        return MemberStart(Format.STORED, self.name, node, stat.S_IMODE(mode), self.status.st_mtime_ns, link_target)


def walk(roots: list[Path], observer: Observer, *, are_joined: bool = True) -> Iterator[TreeEntry]:
    """Everything in the roots, in order of name. Links are followed only if they are roots.

    The names in a lone folder are relative to it; otherwise each root keeps its own last name, which must be
    unique if they `are_joined` in one archive or folder.
    """
    names = ["." if len(roots) == 1 and root.is_dir() else Path(os.path.abspath(root)).name or "." for root in roots]
    if len(set(names)) < len(roots) and are_joined:
        [(twice, _)] = Counter(names).most_common(1)
        raise ArgumentError(f"two inputs have the same last name, {twice}, so they would collide in the output")
    waiting = [(root, name, True) for root, name in zip(reversed(roots), reversed(names), strict=True)]
    while waiting:
        path, name, follow = waiting.pop()
        try:
            status = os.stat(path, follow_symlinks=follow)
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                observer.note(os.fspath(path), "skipped: not a file, folder or link")
                continue
            yield TreeEntry(path, name, status)
            if stat.S_ISDIR(status.st_mode):
                prefix = "" if name == "." else name + "/"
                waiting += [(path / child, prefix + child, False) for child in sorted(os.listdir(path), reverse=True)]
        except OSError as error:
            observer.fail(os.fspath(path), error)


def compressed_path(path: Path) -> Path:
    return path.with_name(path.name + SUFFIX)
