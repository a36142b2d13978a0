"""A compressed file that many lazy arrays read, in any thread or process."""

import contextlib
import functools
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nnlpzip.container.catalog import Catalog, ListedArray, ListedMember
from nnlpzip.container.sidecar import amend_with, open_sidecar
from nnlpzip.errors import ArgumentError, CorruptError, InputChangedError, LimitError
from nnlpzip.pipeline.lazy import TiledArray
from nnlpzip.system.forks import delaying_forks
from nnlpzip.system.streams import Source

N_FILES_REMEMBERED = 32  # By a process that unpickles them, so that each task need not read the index again.


class StampedPath(NamedTuple):
    """A file as it was when it was first opened."""

    path: Path
    size: int
    mtime_ns: int

    @classmethod
    def of(cls, path: Path) -> "StampedPath":
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ArgumentError(f"{path} is not a regular file")
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def open(self) -> BinaryIO:
        stream = self.path.open("rb", buffering=0)
        status = os.fstat(stream.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self.mtime_ns):
            stream.close()
            raise InputChangedError(f"{self.path} has changed since it was opened; open it again")
        return stream


class SharedFile:
    """It is open only while a record is being read, so a program may hold thousands and need close none."""

    def __init__(self, compressed: StampedPath, sidecar: StampedPath | None, token: bytes) -> None:
        """`token` tells this opening from a later one, of what may be another file with the same stamp."""
        self.path = compressed.path
        self._compressed = compressed
        self._sidecar = sidecar
        self._token = token
        self._members: list[ListedMember] | None = None
        self._arrays: dict[tuple[int, int], TiledArray] = {}
        self._lock = threading.Lock()

    @classmethod
    def open(cls, path: Path, correction: bool | str | os.PathLike[str] | None) -> "SharedFile":
        compressed = StampedPath.of(path)
        with Source.open(path) as source:
            found = open_sidecar(source, correction)
            sidecar = None if found is None else StampedPath.of(Path(found.name))
        return cls(compressed, sidecar, os.urandom(16))

    @property
    def members(self) -> list[ListedMember]:
        with delaying_forks(), self._lock:
            if self._members is None:
                self._members = self._list()
            return self._members

    def array(self, member_number: int, part_number: int) -> TiledArray:
        """The same one each time, so that its frames stay cached."""
        key = member_number, part_number
        if key not in self._arrays:
            listed = self.members[member_number].parts[part_number]
            assert isinstance(listed, ListedArray)
            self._arrays.setdefault(key, TiledArray([listed]))
        return self._arrays[key]

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (CorruptError, LimitError) as error:
            raise type(error)(f"{self.path}: {error}") from None

    def _list(self) -> list[ListedMember]:
        with _ReopeningSource(self._compressed) as source:
            if self._sidecar:
                with _ReopeningSource(self._sidecar) as sidecar:
                    amend_with(source, sidecar)
            return Catalog(source).members

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _unpickled, (self._compressed, self._sidecar, self._token)


@functools.lru_cache(N_FILES_REMEMBERED)
def _unpickled(compressed: StampedPath, sidecar: StampedPath | None, token: bytes) -> SharedFile:
    return SharedFile(compressed, sidecar, token)


class _ReopeningSource(Source):
    """Each of its cursors opens the file again, so they work after it is closed. They must be closed too."""

    def __init__(self, file: StampedPath) -> None:
        stream = file.open()
        super().__init__(stream, os.fspath(file.path))
        self._closing.push(stream)
        self._file = file

    def cursor(self) -> Source:
        cursor = _ReopeningSource(self._file)
        cursor.amend = self.amend
        return cursor
