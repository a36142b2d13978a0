"""Fixtures for the whole suite."""

import contextlib
import io
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from nnlpzip import arrays
from nnlpzip.cli.main import main
from nnlpzip.container import payloads
from nnlpzip.pipeline import tiling

SAMPLES = Path(__file__).parent.parent / "samples"
PATIENCE_SECONDS = 120  # A process that hangs then fails its test. The first run ever has kernels to compile.


class Result(NamedTuple):
    code: int
    stdout: bytes
    stderr: str


class _Pipe(io.BytesIO):
    def seekable(self) -> bool:
        return False


def _run_command(*arguments: object, stdin: bytes = b"") -> Result:
    stdout, stderr = io.TextIOWrapper(_Pipe(), "utf-8", write_through=True), io.StringIO()
    piped_in = mock.patch("sys.stdin", io.TextIOWrapper(_Pipe(stdin)))
    with piped_in, contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = main(list(map(str, arguments)))
    return Result(code, stdout.buffer.getvalue(), stderr.getvalue())


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process, between two pipes: `cli("c", "--snr", 40, stdin=data).stdout`."""
    return _run_command


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A current folder that holds copies of the sample files."""
    for name in ("signal.wav", "field.npy", "weather.nc", "sensors.csv"):
        shutil.copy(SAMPLES / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def small_frames(monkeypatch):
    """Frames of at most 4,096 values, so that small arrays have several."""
    frame_shape = tiling.frame_shape
    monkeypatch.setattr(
        tiling, "frame_shape", lambda shape, itemsize, kind: frame_shape(shape, arrays.MAX_FRAME_BYTES // 4096, kind)
    )


@pytest.fixture
def decoded_shapes(monkeypatch):
    """Grows by the shape of each frame that is decoded."""
    shapes, decode_frame = [], payloads.decode_frame
    monkeypatch.setattr(payloads, "decode_frame", lambda *given: shapes.append(given[1]) or decode_frame(*given))
    return shapes


@pytest.fixture
def spawn():
    """Starts a command as a real process with three pipes, after any Python code given as `setup`."""
    processes = []

    def start(*arguments: object, setup: str = "", **options) -> subprocess.Popen:
        script = f"{setup}\nfrom nnlpzip.cli.main import run\nrun()"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", script, *map(str, arguments)]
        processes.append(subprocess.Popen(command, bufsize=0, **pipes | options))
        return processes[-1]

    watchdog = threading.Timer(PATIENCE_SECONDS, lambda: [process.kill() for process in processes])
    watchdog.start()
    yield start
    watchdog.cancel()
    for process in processes:
        with process:
            process.kill()
