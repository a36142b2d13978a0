"""Keeps compiled kernels on disk, one checksummed file each, in a folder that processes and versions may share."""

import contextlib
import functools
import hashlib
import os
import time
from collections import Counter
from pathlib import Path

MAX_VERSIONS = 8  # Of one kernel.
MAX_FOLDER_BYTES = 1 << 28
USE_NOTED_SECONDS = 3600  # A file's time says when it was last used, to within this.
CHECKSUM_BYTES = 32


class KernelFile:
    """`kernel` names a function, its signature and the machine; `version` what it was compiled from."""

    def __init__(self, kernel: str, version: str, cache_dir: str) -> None:
        self._name = f"{kernel}.{version}.kernel"
        self._folders = _folders(cache_dir)

    def read(self) -> bytes | None:
        for folder in self._folders:
            with contextlib.suppress(OSError):
                data = (folder / self._name).read_bytes()
                body = data[CHECKSUM_BYTES:]
                if data[:CHECKSUM_BYTES] == self._checksum(body):
                    _note_use(folder / self._name)
                    return body
        return None

    def write(self, body: bytes) -> None:
        """Into the first folder that allows it, if any does."""
        for folder in self._folders:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                _replace(folder / self._name, self._checksum(body) + body)
                _prune(folder)
                return

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + body).digest()


@functools.cache
def _folders(cache_dir: str) -> tuple[Path, ...]:
    if cache_dir:
        return (Path(cache_dir, "nnlpzip"),)
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return (Path(__file__).parent / "__pycache__", *([home / "nnlpzip"] if home.is_absolute() else []))


def _note_use(path: Path) -> None:
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > USE_NOTED_SECONDS:
            os.utime(path)


def _replace(path: Path, data: bytes) -> None:
    partial = path.with_name(f"{os.urandom(8).hex()}.kernel-draft")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    """Remove the files beyond the limits, those unused for longest first. Drafts of killed processes count too."""
    statuses = {}
    for path in folder.glob("*.kernel*"):
        with contextlib.suppress(OSError):  # Another process may be pruning too.
            statuses[path] = path.stat()
    n_versions: Counter[str] = Counter()
    n_bytes = 0
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns, reverse=True):
        kernel = path.stem.rsplit(".", 1)[0]
        n_versions[kernel] += 1
        if n_versions[kernel] <= MAX_VERSIONS:
            n_bytes += statuses[path].st_size
        if n_versions[kernel] > MAX_VERSIONS or n_bytes > MAX_FOLDER_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
