"""Names on the command line as sources and outputs, with the checks that `c` and `d` share."""

import contextlib
import errno
import os
import signal
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import typer

from nnlpzip.cli.console import Console
from nnlpzip.errors import ArgumentError
from nnlpzip.kernels.compiling import on_compile
from nnlpzip.system.parallel import Workers
from nnlpzip.system.streams import CHUNK_BYTES, Source

STDIO = "-"
_MALLOC_SETTINGS = {-1: 1 << 30, -3: 1 << 25, -8: 1}  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX


@dataclass
class Command:
    """The options that say where the output goes."""

    console: Console
    output: Path | None
    stdout: bool
    force: bool
    threads: int | None

    def __post_init__(self) -> None:
        if self.stdout and self.output is not None:
            raise ArgumentError("-o and -c both say where to write; name one")
        if self.output is not None and os.fspath(self.output) == STDIO:
            self.output, self.stdout = None, True
        Workers.choose(self.threads, 0)
        announce_compiling(self.console)

    def streams_output(self, name: str) -> bool:
        """Whether the output is stdout, or a device or named pipe, which is written as it is."""
        if self.output is None:
            return self.stdout or name == STDIO
        return self.output.exists() and not self.output.is_file() and not self.output.is_dir()

    @contextlib.contextmanager
    def output_stream(self, status: os.stat_result | None = None) -> Iterator[BinaryIO]:
        """`status` is the input's."""
        with (
            blaming_full_disk_on(self.output or "stdout"),
            contextlib.nullcontext(sys.stdout.buffer) if self.output is None else self.output.open("wb") as stream,
        ):
            if stream.isatty():
                raise ArgumentError("binary data is not written to a terminal; use -o or redirect it")
            if status and (output_status := status_of(stream)) and os.path.samestat(status, output_status):
                raise ArgumentError("the output is the input itself")
            _widen_pipe(stream)
            yield stream
            stream.flush()


def reuse_freed_memory() -> None:
    """glibc gives each frame's arrays back to the system, and faulting them in again takes a tenth of the time.

    Keeping them adds about 100 MB to the encoder's peak, for which a pipe has no room.
    """
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            for setting in _MALLOC_SETTINGS.items():
                mallopt(*setting)


def announce_compiling(console: Console) -> None:
    on_compile(lambda: console.say_on_terminal("Compiling for this machine. This happens once, and takes a while."))


@contextlib.contextmanager
def ending_on_closed_pipe() -> Iterator[None]:
    """Whoever was reading has had enough: end quietly, with the code of a program that SIGPIPE stopped."""
    try:
        yield
    except BrokenPipeError:
        raise typer.Exit(128 + getattr(signal, "SIGPIPE", 13)) from None


@contextlib.contextmanager
def blaming_full_disk_on(output: Path | str) -> Iterator[None]:
    """A failed write names no file, and would be reported under the input's name."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(output)) from None
        raise


def open_source(name: str) -> Source:
    if name != STDIO:
        return Source.open(name)
    if sys.stdin is None or sys.stdin.isatty():
        raise ArgumentError("name a file, or pipe one in")
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    _widen_pipe(stream)
    return Source(stream, "stdin")


def display_name(name: str) -> str:
    return "stdin" if name == STDIO else name


def input_status(name: str) -> os.stat_result | None:
    """Of a regular file; None for anything else."""
    status = status_of(sys.stdin.buffer) if name == STDIO else os.stat(name)
    return status if status and stat.S_ISREG(status.st_mode) else None


def status_of(stream: BinaryIO) -> os.stat_result | None:
    try:
        return os.fstat(stream.fileno())
    except OSError:
        return None


def resolve_output(path: Path, inputs: list[os.stat_result]) -> Path:
    """A link that the user names is written through, as a shell would, unless it leads to an input."""
    if path.exists() and any(os.path.samestat(path.stat(), status) for status in inputs):
        raise ArgumentError(f"the output {path} is the input itself")
    return path.resolve() if path.is_symlink() and path.exists() else path


def _widen_pipe(stream: BinaryIO) -> None:
    """A larger pipe lets the program at the other end work while a frame is coded."""
    with contextlib.suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(stream.fileno(), fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
