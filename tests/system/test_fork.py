"""A lazy array in forked workers."""

import multiprocessing
import os
import threading

import numpy as np
import pytest
from forging import smooth

import nnlpzip
from nnlpzip.container import payloads

pytestmark = [pytest.mark.usefixtures("small_frames"), pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")]
VALUES = smooth(60, 40, 25)
PATIENCE_SECONDS = 60


@pytest.fixture
def lazy(tmp_path):
    (tmp_path / "a.nlz").write_bytes(nnlpzip.compress(VALUES, lossless=True))
    with nnlpzip.open(tmp_path / "a.nlz", threads=2) as array:
        assert np.array_equal(array[:], VALUES)
        yield array


def exit_codes(work, n_workers):
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(n_workers)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(PATIENCE_SECONDS)
        worker.kill()
    return [worker.exitcode for worker in workers]


def test_workers_read_at_once_and_leave_the_parent_its_file(lazy):
    def work():
        for row in np.random.default_rng(os.getpid()).integers(len(VALUES), size=60):
            assert np.array_equal(lazy[row], VALUES[row])
        assert np.array_equal(lazy[:], VALUES)
        lazy.close()

    assert exit_codes(work, 4) == [0] * 4
    assert np.array_equal(lazy[:], VALUES)


def test_a_lock_that_a_reading_thread_holds_is_free_in_the_child(lazy, monkeypatch):
    lock, holding, decode_frame = threading.Lock(), threading.Event(), payloads.decode_frame

    def decode_with_lock(*given):
        with lock:
            if not holding.is_set():
                holding.set()
                threading.Event().wait(0.3)
            return decode_frame(*given)

    def work():
        assert not lock.locked()
        assert np.array_equal(lazy[-1], VALUES[-1])

    monkeypatch.setattr(payloads, "decode_frame", decode_with_lock)
    reader = threading.Thread(target=lambda: lazy[0])
    reader.start()
    holding.wait()
    assert exit_codes(work, 1) == [0]
    reader.join()
