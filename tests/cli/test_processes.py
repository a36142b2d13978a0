"""What only a real process shows: terminals, signals, slow and closed pipes, full disks and imports."""

import io
import os
import pty
import signal
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

import nnlpzip

pytestmark = pytest.mark.usefixtures("work")
IMPATIENT = "import nnlpzip.system.streams; nnlpzip.system.streams.LIVE_WAIT_SECONDS = 0.2"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
ENCODER = "nnlpzip.codec.encoder"
SHOW_IMPORTS = "import os, sys; end = os._exit; os._exit = lambda code: (print(*sys.modules, flush=True), end(code))"


@pytest.fixture(scope="module", autouse=True)
def compiled_kernels():
    """A process that may write little could not cache them."""
    samples = Path(__file__).parents[2] / "samples"
    for values in (np.load(samples / "field.npy"), soundfile.read(samples / "signal.wav", dtype="i2")[0]):
        nnlpzip.decompress(nnlpzip.compress(values, snr=50))


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_recording(spawn, *options, n_bytes=40044):
    """A process that has written a first frame from a pipe that is still open."""
    process = spawn("c", "-o", "live.nlz", "--lossless", *options, setup=IMPATIENT)
    process.stdin.write(Path("signal.wav").read_bytes()[:n_bytes])
    wait_for(lambda: any(path.stat().st_size > 1000 for path in Path().glob("live.nlz*")))
    return process


def read_exactly(stream, n_bytes):
    data = b""
    while len(data) < n_bytes and (more := stream.read(n_bytes - len(data))):
        data += more
    return data


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("name", ["signal.wav", "sensors.csv"])
def test_a_slow_pipe_flows_through_both_commands(spawn, name, n_threads):
    packer = spawn("c", "--lossless", "-T", n_threads, setup=IMPATIENT)
    unpacker = spawn("d", "-T", n_threads, stdin=packer.stdout)
    data = Path(name).read_bytes()
    ends = [444, 8044] if name == "signal.wav" else [data.index(b"\n", at) + 1 for at in (200, 8000)]
    for start, end in zip([0, *ends], ends, strict=False):
        packer.stdin.write(data[start:end])
        assert read_exactly(unpacker.stdout, end - start) == data[start:end]
    packer.stdin.write(data[end:])
    packer.stdin.close()
    assert unpacker.stdout.read() == data[end:]
    assert packer.wait() == unpacker.wait() == 0


@pytest.mark.parametrize(("number", "n_threads"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_finishes_a_recording(cli, spawn, number, n_threads):
    process = start_recording(spawn, "-T", n_threads)
    process.stdin.write(Path("signal.wav").read_bytes()[40044:48044])
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert b"interrupted" in process.stderr.read()
    result = cli("d", "-c", "live.nlz")
    assert result.code == 0 and "interrupted" in result.stderr
    assert np.array_equal(soundfile.read(io.BytesIO(result.stdout))[0], soundfile.read("signal.wav")[0][:12000])


def test_after_a_kill_salvage_returns_what_was_written(cli, spawn):
    process = start_recording(spawn)
    process.kill()
    process.wait()
    assert cli("t", "live.nlz").code == cli("d", "--salvage", "live.nlz").code == 1
    assert np.array_equal(soundfile.read("live")[0], soundfile.read("signal.wav")[0][:10000])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_unfinished_recording_never_harms_an_existing_file(cli, spawn, number):
    Path("live.nlz").write_text("old")
    process = start_recording(spawn, "-f")
    process.send_signal(number)
    process.wait()
    assert Path("live.nlz").read_text() == "old"
    (kept,) = Path().glob("live.nlz.*")
    cli("d", "--salvage", kept, "-o", "kept.wav")
    assert soundfile.info("kept.wav").frames == 10000


@pytest.mark.parametrize("command", ["c", "d"])
def test_any_other_interrupt_leaves_nothing(cli, spawn, command):
    data = Path("field.npy").read_bytes() if command == "c" else cli("c", "-c", "--lossless", "signal.wav").stdout
    Path("out").write_text("old")
    process = spawn(command, "-f", "-o", "out")
    process.stdin.write(data[:20000])
    wait_for(lambda: len(list(Path().glob("out*"))) == 2)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert b"Traceback" not in process.stderr.read()
    assert [path.read_text() for path in Path().glob("out*")] == ["old"]


@pytest.mark.parametrize(
    "command", ["c signal.wav", "c -r field.npy signal.wav", "d signal.wav.nlz", "d weather.nc.nlz"]
)
def test_a_full_disk_leaves_nothing(cli, spawn, command):
    assert cli("c", "signal.wav", "weather.nc").code == 0
    Path("out").write_text("old")
    process = spawn(*command.split(), "-f", "-o", "out", setup=FULL_DISK)
    assert (process.communicate()[1], process.returncode) == (b"nnlpzip: out: File too large\n", 1)
    assert [path.read_text() for path in Path().glob("out*")] == ["old"]


def test_a_disk_that_fills_while_hdf5_is_writing(cli, spawn):
    with h5py.File("a.h5", "w") as file:  # Whole numbers pack better than their lossy copy, so the file grows.
        file.create_dataset("a", data=np.load("field.npy").round(), chunks=(1, 48, 64), compression="gzip")
    assert cli("c", "a.h5", "--snr", 15).code == 0
    process = spawn("d", "a.h5.nlz", "-o", "out", setup=FULL_DISK.replace("9000", str(os.path.getsize("a.h5") + 999)))
    assert (process.communicate()[1], process.returncode) == (b"nnlpzip: out: File too large\n", 1)
    assert not list(Path().glob("out*"))


def test_a_full_stdout_is_reported_once(spawn):
    with open("out", "wb") as stream:
        process = spawn("c", "-c", "signal.wav", setup=FULL_DISK, stdout=stream)
    assert (process.communicate()[1], process.returncode) == (b"nnlpzip: stdout: File too large\n", 1)


def test_a_closed_pipe_ends_quietly(spawn):
    process = spawn("c", "-c", "signal.wav", "field.npy")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 128 + signal.SIGPIPE)


def test_terminals(spawn):
    screen, terminal = pty.openpty()
    for arguments, stream, message in ((["-fc", "signal.wav"], "stdout", b"terminal"), ([], "stdin", b"name a file")):
        assert message in spawn("c", *arguments, **{stream: terminal}).communicate()[1]
    at_once = "import nnlpzip.cli.console as console; console.FIRST_DRAW_SECONDS = 0"
    assert spawn("c", "signal.wav", setup=at_once, stderr=terminal).wait() == 0
    bar, report = os.read(screen, 9999).rstrip().rsplit(b"\r", 1)
    assert b"% signal.wav" in bar and report.startswith(b"signal.wav: lossy")
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("command", "absent"),
    [
        ("--help", {"numpy", "numba"}),
        ("train --help", {"numpy", "numba"}),
        ("info all.nlz", {"numba", ENCODER}),
        ("c -r . -o again.nlz", set()),
        ("d all.nlz", {ENCODER}),
        ("t all.nlz", {ENCODER}),
    ],
)
def test_slow_imports_are_avoided(cli, spawn, command, absent):
    assert cli("c", "-r", ".", "-o", "all.nlz").code == 0
    process = spawn(*command.split(), setup=SHOW_IMPORTS)
    modules = set(process.communicate()[0].decode().splitlines()[-1].split())
    assert process.returncode == 0 and "nnlpzip" in modules
    assert not modules & {"torch", *absent}
