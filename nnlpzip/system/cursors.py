"""Reads one open file from many threads and forked processes at once."""

import io
import os
import threading
from typing import Any, BinaryIO

_SEEKING = threading.Lock()


class Cursor(io.RawIOBase):
    """A reader with a position of its own. The position of an open file is shared with forked processes."""

    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        self._stream = stream
        self._start = start
        self._size = size
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = _read_at(self._stream, self._start + self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _read_at(stream: BinaryIO, offset: int, n_bytes: int) -> bytes:
    if hasattr(os, "pread") and not isinstance(stream, io.BytesIO):
        return os.pread(stream.fileno(), n_bytes, offset)
    with _SEEKING:  # In memory, or on a system without fork.
        position = stream.tell()
        stream.seek(offset)
        data = stream.read(n_bytes)
        stream.seek(position)
        return data
