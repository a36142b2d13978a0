"""Adds a stream to the end of an archive, so that it is there whole or not at all.

The stream is written with `PENDING` in place of its first byte, and readers stop at that. Once all of it is on the
disk, one write of one byte commits it. No older byte is touched.
"""

import contextlib
import io
import os
import stat
from pathlib import Path
from typing import BinaryIO, Self

from nnlpzip.archive.entries import TreeEntry
from nnlpzip.archive.events import Observer
from nnlpzip.container.appended import survey_archive
from nnlpzip.container.bodies import MemberStart, Node
from nnlpzip.container.records import MAGIC, PENDING, is_pending
from nnlpzip.errors import ArgumentError, CorruptError, InputChangedError
from nnlpzip.system.streams import Source


class Appendix(io.RawIOBase):
    """Takes the bytes of one stream. Leaving the `with` block without `commit` puts the archive back as it was.

    It holds a lock meanwhile, so that appends take turns. An archive that does not exist is made.
    """

    def __init__(self, path: Path, observer: Observer) -> None:
        self.members: dict[str, MemberStart] = {}  # Those that the archive has already.
        self.origin = 0  # Where the new stream starts.
        self._path = path
        self._observer = observer
        self._has_begun = False
        self._is_committed = False

    def __enter__(self) -> Self:
        self._file, self._is_new = _open_locked(self._path, self._observer)
        try:
            self.status = os.fstat(self._file.fileno())
            self._survey()
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, contextlib.suppress(OSError):  # What cannot be taken off is still marked as pending.
            if self._is_committed:
                return
            if self._is_new and not self.origin and _is_at(self._file, self._path):
                self._path.unlink()
            elif self._has_begun:
                self._file.truncate(self.origin)

    def replaced_by(self, entries: list[TreeEntry]) -> set[str]:
        """The paths of the files and links that those would replace. A folder gives way only to a folder."""
        paths = set()
        for entry in entries:
            earlier = self.members.get(entry.name)
            if earlier is None:
                continue
            if earlier.node != Node.FOLDER:
                paths.add(entry.name)
            elif not stat.S_ISDIR(entry.status.st_mode):
                raise ArgumentError(f"{entry.name} is a folder in the archive, so {entry.path} cannot take its place")
        return paths

    def write(self, data: bytes) -> int:  # type: ignore[override]
        rest = memoryview(data)
        if not self._has_begun:
            self._begin()
            rest = rest[len(PENDING) :]
        while rest:
            rest = rest[self._file.write(rest) :]
        return len(data)

    def commit(self) -> None:
        os.fsync(self._file.fileno())
        self._file.seek(self.origin)
        self._file.write(MAGIC[: len(PENDING)])
        os.fsync(self._file.fileno())
        self._is_committed = True
        if not _is_at(self._file, self._path):
            raise InputChangedError("it was moved or replaced during the append, so this name lacks the new files")

    def _begin(self) -> None:
        self._has_begun = True
        self._file.truncate(self.origin)
        self._file.seek(self.origin)
        self._file.write(PENDING)
        os.fsync(self._file.fileno())  # Or a power cut could leave later bytes without the mark before them.

    def _survey(self) -> None:
        source = Source(self._file, os.fspath(self._path))
        if source.size and not is_pending(source):
            try:
                self.members, self.origin = survey_archive(source)
            except CorruptError as error:
                raise CorruptError(f"{error}; nothing is appended to such a file") from None
            if not self.members or "" in self.members:
                raise ArgumentError("it holds a single file, and only an archive can be appended to")
        if self.origin < self.status.st_size:
            self._observer.note(source.name, "an earlier append did not finish; this one takes its place")


def _open_locked(path: Path, observer: Observer) -> tuple[BinaryIO, bool]:
    """The file, and whether it was made here. The system lifts the lock when a process ends, however it ends."""
    try:
        import fcntl
    except ImportError:
        raise ArgumentError("--append needs file locks, which Python lacks on this system") from None
    while True:
        is_new = not os.path.lexists(path)
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                observer.note(os.fspath(path), "waiting for another append to finish")
                fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file, path):  # Otherwise it was removed or replaced during the wait.
                stack.pop_all()
                return file, is_new


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
