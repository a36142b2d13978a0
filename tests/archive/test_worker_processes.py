"""Many small files are coded in worker processes, which must never be noticed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from nnlpzip.archive.members import MIN_FILES_FOR_PROCESSES

pytestmark = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="workers are found through /proc")
PACK = ("c", "-rcq", "data", "--lossless")


@pytest.fixture(autouse=True)
def expected(work, cli):
    os.mkdir("data")
    for number in range(MIN_FILES_FOR_PROCESSES):
        np.save(f"data/{number}.npy", np.arange(number % 7))
    return cli(*PACK, "-T1").stdout


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def workers_of(process):
    """Waits until it has some."""
    while process.poll() is None:
        listed = "".join(path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children"))
        if workers := [
            int(pid) for pid in listed.split() if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]:
            return workers
        time.sleep(0.01)
    pytest.fail("no worker was started")


@pytest.mark.parametrize("launcher", [[sys.executable, "-Pm", "nnlpzip"], [Path(sys.executable).with_name("nnlpzip")]])
def test_each_launcher_writes_the_same_archive_and_imports_nothing_from_its_folder(expected, launcher):
    Path("pickle.py").write_text("open('imported', 'w')")
    result = subprocess.run([*launcher, *PACK, "-T2"], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr, result.stdout) == (0, b"", expected)
    assert not Path("imported").exists()


def test_a_worker_that_dies_loses_no_file(spawn, expected):
    process = spawn(*PACK, "-T2")
    os.kill(workers_of(process)[0], signal.SIGKILL)
    assert process.communicate() == (expected, b"")
    assert process.returncode == 0


def test_ctrl_c_is_the_parents_to_act_on(spawn):
    process = spawn(*PACK, "-T2", start_new_session=True)
    workers = workers_of(process)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1] == b""
    assert process.returncode == 128 + signal.SIGINT
    assert not any(map(is_running, workers))


def test_no_worker_outlives_a_killed_parent(spawn):
    process = spawn(*PACK, "-T2")
    workers = workers_of(process)
    time.sleep(0.2)
    process.kill()
    deadline = time.monotonic() + 60
    while any(map(is_running, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
