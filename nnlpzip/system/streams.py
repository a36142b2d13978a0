"""The two ends of a job: a file or pipe to read, and one to write."""

import contextlib
import io
import os
import select
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from nnlpzip.system.changes import check_unchanged
from nnlpzip.system.cursors import Cursor

LIVE_WAIT_SECONDS = 4.0  # How long samples from a slow pipe may wait for the rest of their frame.
POLL_SECONDS = 0.2  # How soon a waiting read notices `Source.stop`.
CHUNK_BYTES = 1 << 20


class Source:
    """An input, read front to back. `size` is None on a pipe, where `seek` does not work."""

    def __init__(self, stream: BinaryIO, name: str = "input", path: Path | None = None) -> None:
        """A pipe must come unbuffered, or waiting on it would miss bytes that have already arrived."""
        self.name = name
        self.path = path
        self.position = 0
        self.size: int | None = None
        self.stopped = False  # Set by `stop`: the pipe now reads as ended.
        self.was_slow = False  # Samples had to wait for this pipe, so it is likely a recording.
        self.ended = False  # The last read found nothing, and not for want of time.
        self.amend: Callable[[Any], None] | None = None  # Applies a sidecar to each record that is read.
        self._waiting_since: float | None = None  # When `peek_live` first saw the bytes that are still unread.
        self._hashed: tuple[int, int] | None = None  # How many of the first bytes, and their CRC-32.
        self._n_received = 0
        self._n_left_after_stop = CHUNK_BYTES  # About what a pipe can hold.
        self._stream = stream
        self._ahead = bytearray()  # Taken from the stream, and not yet handed on.
        self._origin = 0
        self._closing = contextlib.ExitStack()
        self._watched: list[tuple[os.stat_result, Path | int]] = []
        if _is_file(stream):
            self._watch()
            self._origin = stream.tell()
            self.size = stream.seek(0, os.SEEK_END) - self._origin
            stream.seek(self._origin)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        stream = open(path, "rb", buffering=0)  # noqa: SIM115 (closed by `close`)
        source = cls(stream, os.fspath(path), Path(path) if _is_file(stream) else None)
        source._closing.push(stream)
        return source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A change in a file that is being compressed can show as any error, and is then its true cause."""
        with contextlib.closing(self):
            if self._hashed is not None and isinstance(error, Exception) and not isinstance(error, BrokenPipeError):
                self.check_unchanged()

    def close(self) -> None:
        self._closing.close()

    def close_too(self, other: "Source") -> None:
        self._closing.callback(other.close)

    def stop(self) -> None:
        """End a pipe after what is in it now. Safe in a signal handler."""
        self.stopped = True

    def start_fingerprint(self) -> None:
        """Call before reading, so that what is read in order is hashed on the way."""
        self._hashed = (0, 0)

    def fingerprint(self) -> tuple[int, int]:
        """The size and CRC-32 of all the input. Reads whatever has not been read in order.

        Call after reading: a file that has changed since it was opened is an error.
        """
        assert self._hashed is not None
        if self.size is not None:
            self.seek(self._hashed[0])
        if self.size is None or self._hashed[0] < self.size:
            buffer = memoryview(bytearray(CHUNK_BYTES))
            while self._receive(buffer):
                pass
            self._ahead.clear()
            self.position = self._n_received
        self.check_unchanged()
        return self._hashed

    def check_unchanged(self) -> None:
        for status, file in self._watched:
            check_unchanged(status, file)

    def cursor(self) -> "Source":
        """Another source for the same file, which shares no state with any other thread or process."""
        assert self.size is not None
        cursor = Source(cast(BinaryIO, Cursor(self._stream, self._origin, self.size)), self.name)
        cursor.amend = self.amend
        return cursor

    def hold_if_short(self, n_bytes: int, seconds: float) -> None:
        """If a pipe ends within that many bytes and seconds, make it a source that can be read again."""
        if self.size is None:
            self._read_ahead(n_bytes, time.monotonic() + seconds)
            if self.ended:
                self._stream, self.size = io.BytesIO(self._ahead), len(self._ahead)
                self._stream.seek(self.size)

    def seek(self, position: int) -> None:
        if position != self.position:
            self._stream.seek(self._origin + position)
            self._ahead.clear()
            self.position = self._n_received = position

    def peek(self, n_bytes: int) -> bytes:
        """The next bytes, left unread. Fewer only at the end."""
        self._read_ahead(n_bytes)
        return bytes(memoryview(self._ahead)[:n_bytes])

    def peek_live(self, n_bytes: int, *, more_than: int = 0) -> bytes:
        """As `peek`, but from a slow pipe only what has come once the first byte has waited `LIVE_WAIT_SECONDS`.

        Unless `ended`, that is `more_than` bytes and at least one.
        """
        self._read_ahead(min(more_than + 1, n_bytes))
        self._waiting_since = self._waiting_since or time.monotonic()
        self._read_ahead(n_bytes, self._waiting_since + LIVE_WAIT_SECONDS)
        self.was_slow |= len(self._ahead) < n_bytes and not self.ended
        return bytes(memoryview(self._ahead)[:n_bytes])

    def read(self, n_bytes: int) -> bytes:
        """The next bytes; fewer only at the end. Memory grows with what arrives, not with `n_bytes`."""
        data = self.peek(n_bytes)
        del self._ahead[: len(data)]
        self.position += len(data)
        self._waiting_since = None
        return data

    def read_rows(self, n_rows: int, row_bytes: int, *, live: bool = False) -> memoryview:
        """Up to `n_rows` whole rows, in new memory; none only at the end, where `read` gives any partial row.

        With `live`, rows from a slow pipe are returned once the first has waited `LIVE_WAIT_SECONDS`.
        """
        import numpy as np  # Its memory is not touched until used, unlike a bytearray's.

        if self.size is not None:
            n_rows = min(n_rows, max(self.size - self.position, 0) // row_bytes)
        buffer = np.empty(n_rows * row_bytes, np.uint8).data
        n_filled = min(len(self._ahead), len(buffer))
        buffer[:n_filled] = self._ahead[:n_filled]
        del self._ahead[:n_filled]
        deadline = None
        while n_filled < len(buffer):
            if live and deadline is None and n_filled >= row_bytes:
                deadline = time.monotonic() + LIVE_WAIT_SECONDS
            if not (n_read := self._receive(buffer[n_filled:], deadline)):
                break
            n_filled += n_read
        self.was_slow |= n_filled < len(buffer) and not self.ended
        n_whole = n_filled - n_filled % row_bytes
        self._ahead[:0] = buffer[n_whole:n_filled]
        self.position += n_whole
        return buffer[:n_whole]

    def chunks(self, n_bytes: int | None = None, chunk_bytes: int = 8 * CHUNK_BYTES) -> Iterator[bytes]:
        """The next `n_bytes`, or all that is left, in pieces that are small enough to be parts."""
        end = None if n_bytes is None else self.position + n_bytes
        while chunk := self.read(chunk_bytes if end is None else min(chunk_bytes, end - self.position)):
            yield chunk

    def live_chunks(self, chunk_bytes: int) -> Iterator[bytes]:
        """All that is left, in pieces that are shorter only at the end or when a slow pipe has kept them waiting."""
        while chunk := self.read(chunk_bytes if self.size is not None else len(self.peek_live(chunk_bytes))):
            yield chunk

    def as_path(self) -> Path:
        """A path with this content, for libraries that need one. Call it before reading: a pipe is copied to a
        temporary file, and this source then reads from that."""
        if self.path is None:
            path = Path(self._closing.enter_context(tempfile.TemporaryDirectory())) / "input"
            copy = self._closing.enter_context(path.open("w+b"))
            copy.writelines(self.chunks())
            self._stream, self._origin, self.path, self.size = copy, 0, path, self.position
            copy.flush()
            self.seek(0)
        return self.path

    def _watch(self) -> None:
        """The path as well as the open file, since libraries open it again."""
        with contextlib.suppress(OSError, AttributeError):  # A stream in memory has no descriptor.
            files: list[Path | int] = [self.path.absolute()] if self.path else []
            self._watched = [(os.stat(file), file) for file in (*files, self._stream.fileno())]

    def _read_ahead(self, n_bytes: int, deadline: float | None = None) -> None:
        if (n_missing := n_bytes - len(self._ahead)) > 0:
            chunk = memoryview(bytearray(min(n_missing, CHUNK_BYTES)))
            while n_missing and (n_read := self._receive(chunk[:n_missing], deadline)):
                self._ahead += chunk[:n_read]
                n_missing -= n_read

    def _receive(self, buffer: memoryview, deadline: float | None = None) -> int:
        """One read. Returns 0 at the end, when stopped, or when the deadline passes."""
        if self.size is None and not self._wait(deadline):
            self.ended = deadline is None or time.monotonic() <= deadline
            return 0
        n_read: int = self._stream.readinto(buffer) or 0  # type: ignore[attr-defined]
        self.ended = not n_read
        if self._hashed is not None and 0 <= (n_seen := self._hashed[0] - self._n_received) < n_read:
            self._hashed = self._n_received + n_read, zlib.crc32(buffer[n_seen:n_read], self._hashed[1])
        self._n_received += n_read
        if self.stopped:
            self._n_left_after_stop -= n_read
        return n_read

    def _wait(self, deadline: float | None) -> bool:
        """Wait until a pipe has something to read, or has ended. False if it is time to give up."""
        if os.name != "posix" or not isinstance(self._stream, io.FileIO):
            return not self.stopped
        while self._n_left_after_stop > 0 and (deadline is None or time.monotonic() <= deadline):
            if select.select([self._stream], [], [], POLL_SECONDS)[0]:
                return True
            if self.stopped:
                self._n_left_after_stop = 0
        return False


class Sink:
    """An output, written front to back. In a file, what was written can be patched."""

    def __init__(self, stream: BinaryIO, path: Path | None = None, *, seekable: bool | None = None) -> None:
        self.position = 0
        self.seekable = _is_file(stream) and not _appends(stream) if seekable is None else seekable
        self._stream = stream
        self._path = path

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self.position += self._stream.write(data)
        if not self.seekable:  # Whoever reads a pipe may be listening live.
            self._stream.flush()

    def flush(self) -> None:
        self._stream.flush()

    def patch(self, position: int, data: bytes) -> None:
        """Overwrite earlier bytes, such as a size that was not known. Only if `seekable`."""
        self._stream.seek(position - self.position, os.SEEK_CUR)
        self._stream.write(data)
        self._stream.seek(self.position - position - len(data), os.SEEK_CUR)

    @contextlib.contextmanager
    def as_path(self) -> Iterator[Path]:
        """A path to which a library writes the whole output, in place of calls to `write`."""
        if self._path is not None and not self._stream.tell():
            yield self._path
            with self._path.open("r+b") as written:  # The library may have put a new file in the old one's place.
                os.dup2(written.fileno(), self._stream.fileno(), inheritable=False)
            self.position = self._stream.seek(0, os.SEEK_END)
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "output"
            yield path
            with path.open("rb") as written:
                shutil.copyfileobj(written, self)  # type: ignore[misc]


def _appends(stream: BinaryIO) -> bool:
    """Whether every write goes to the end, as after a shell's `>>`."""
    try:
        import fcntl

        return bool(fcntl.fcntl(stream.fileno(), fcntl.F_GETFL) & os.O_APPEND)
    except (ImportError, io.UnsupportedOperation):
        return False


def _is_file(stream: BinaryIO) -> bool:
    """Whether seeking means something: devices such as /dev/null and terminals only claim that it does."""
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except (io.UnsupportedOperation, AttributeError):
        return stream.seekable()
