"""Output files that appear whole or not at all."""

import contextlib
import errno
import filecmp
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

_KEPT_CHARACTERS = 50  # Of an output's name in that of its working file, which must not be too long.
_WORKING_NAME = re.compile(r"(.+)\.[0-9a-f]{8}\.partial", re.DOTALL)


class OutputFile:
    """Written beside its final name and renamed by `commit`. Leaving the `with` block without that removes it."""

    def __init__(
        self, path: Path, *, replace: bool, live: bool = False, private: bool = False, adopt: bool = False
    ) -> None:
        """A `live` file takes its final name at once, if that is free, so that it can be read while it grows and is
        there after a crash. A `private` one is readable only by its owner until `commit` gives it a mode. With
        `adopt`, a file that is there is no obstacle if it has the very same bytes."""
        self.path = path
        self._replace = replace
        self._adopts = adopt and path.is_file() and not path.is_symlink()
        self.replacing = os.path.lexists(path)
        if self.replacing and (not (replace or self._adopts) or (path.is_dir() and not path.is_symlink())):
            raise self._exists()
        self.working_path = path if live and not self.replacing else _beside(path)
        with _naming(path):
            descriptor = os.open(
                self.working_path,
                os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0),
                0o600 if private else 0o666,
            )
        self.stream: BinaryIO = os.fdopen(descriptor, "wb")
        self._done = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def commit(self, mode: int | None = None, mtime_ns: int | None = None) -> None:
        self.complete(mode, mtime_ns)
        self.take_name()

    def complete(self, mode: int | None, mtime_ns: int | None) -> None:
        """The first half of `commit`, after which it can still be discarded."""
        self.stream.flush()
        if self.replacing:  # Or a power cut could leave neither the old file nor the new.
            os.fsync(self.stream.fileno())
            if mode is None:
                mode = stat.S_IMODE(self.path.stat().st_mode) if self.path.is_file() else None
        self.stream.close()
        set_attributes(self.working_path, mode, mtime_ns)

    def take_name(self) -> None:
        if self.working_path != self.path:
            if not self._replace and os.path.lexists(self.path) and not self._is_adopted():
                raise self._exists()
            with _naming(self.path):
                os.replace(self.working_path, self.path)
        self._done = True

    def keep_unfinished(self) -> Path:
        """Leave what was written under a name that says what it is, and return that."""
        with contextlib.suppress(OSError):
            self.stream.close()
        kept = self.path.with_name(self.path.name + ".partial")
        if os.path.lexists(kept):
            kept = _beside(self.path)
        self._done = True
        return self.working_path.rename(kept)

    def discard(self) -> None:
        if not self._done:
            self._done = True
            with contextlib.suppress(OSError):
                self.stream.close()
            self.working_path.unlink(missing_ok=True)

    def _is_adopted(self) -> bool:
        return self._adopts and filecmp.cmp(self.path, self.working_path, shallow=False)

    def _exists(self) -> OSError:
        if self.path.is_dir() and not self.path.is_symlink():
            return IsADirectoryError(errno.EISDIR, "is a folder", os.fspath(self.path))
        return FileExistsError(errno.EEXIST, "already exists", os.fspath(self.path))


def set_attributes(path: Path, mode: int | None, mtime_ns: int | None) -> None:
    """As far as the file system allows: some have no modes, and the contents matter more."""
    with contextlib.suppress(OSError, OverflowError):
        if mtime_ns is not None:
            os.utime(path, ns=(mtime_ns, mtime_ns))
    with contextlib.suppress(OSError):
        if mode is not None:
            os.chmod(path, mode)


def remove_leftovers(outputs: Iterable[Path]) -> None:
    """Remove the working files that a killed process left in place of those outputs."""
    names: dict[Path, set[str]] = defaultdict(set)
    for path in outputs:
        names[path.parent].add(path.name)
    for folder, wanted in names.items():
        stems = {name[:_KEPT_CHARACTERS] for name in wanted}
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                match = _WORKING_NAME.fullmatch(name)
                if match and match[1] in stems and name not in wanted:
                    (folder / name).unlink()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The name of a working file would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name[:_KEPT_CHARACTERS]}.{os.urandom(4).hex()}.partial")
