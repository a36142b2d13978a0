"""Calls functions in other Python processes, for work that holds the GIL.

The standard library's pool does the work. This adds what it leaves out: no worker outlives this process, takes a
Ctrl-C, writes to stdout or imports from the current folder, and no call waits for ever on one that has died.
"""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing.process import BaseProcess
from typing import Any

# The pool does not notice a worker that dies half way through sending a result, so no wait for it is endless.
CHECK_SECONDS = 1.0
SHUTDOWN_SECONDS = 2.0


class Processes:
    """Any thread may `call`. Workers are started as they are needed.

    Each has a pool of its own, since a pool that loses a worker while it starts another prints a traceback.
    """

    def __init__(self, max_workers: int) -> None:
        self._free_workers = threading.Semaphore(max_workers)
        self._pools: list[ProcessPoolExecutor] = []
        self._idle_pools: list[ProcessPoolExecutor] = []
        self._workers: set[BaseProcess] = set()
        self._closed = False
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Raises `ChildProcessError` if a worker cannot be started, or once any has died."""
        with self._free_workers:
            try:
                pool, future = self._submit(function, arguments)
            except (OSError, RuntimeError, ValueError) as error:  # Some systems lack semaphores, or allow few workers.
                raise ChildProcessError(f"no worker process can be had: {error}") from None
            while not wait([future], CHECK_SECONDS).done:
                if self._has_lost_a_worker():
                    break
            if not future.done() or isinstance(future.exception(), BrokenExecutor):
                self._closed = True
                raise ChildProcessError("a worker process ended early")
            self._idle_pools.append(pool)
        return future.result()

    def close(self) -> None:
        """End the workers now, whatever they are doing."""
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.kill()
        if self._pools:
            shutdown = threading.Thread(target=self._shut_down, daemon=True)
            shutdown.start()
            shutdown.join(SHUTDOWN_SECONDS)

    def _shut_down(self) -> None:
        self._idle_pools.clear()
        while self._pools:
            self._pools.pop().shutdown()

    def _submit(
        self, function: Callable[..., Any], arguments: tuple[object, ...]
    ) -> tuple[ProcessPoolExecutor, Future[Any]]:
        with self._lock, _ignoring_current_folder():
            if self._closed:
                raise RuntimeError("the pool is closed")
            if not self._idle_pools:
                context = multiprocessing.get_context("spawn")  # A fork would copy locks that other threads hold.
                self._pools.append(ProcessPoolExecutor(1, context, _prepare_worker))
                self._idle_pools.append(self._pools[-1])
            pool = self._idle_pools.pop()
            others = set(multiprocessing.active_children())
            with _blocking_ctrl_c():
                future = pool.submit(function, *arguments)
            self._workers |= set(multiprocessing.active_children()) - others
            return pool, future

    def _has_lost_a_worker(self) -> bool:
        with self._lock:
            sentinels = [worker.sentinel for worker in self._workers]
        return bool(multiprocessing.connection.wait(sentinels, timeout=0))


@contextlib.contextmanager
def _ignoring_current_folder() -> Iterator[None]:
    """A worker starts as `python -c`, which would import a `random.py` among the files being archived."""
    previous = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if previous is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = previous


@contextlib.contextmanager
def _blocking_ctrl_c() -> Iterator[None]:
    """A worker inherits this thread's mask, which covers it until `_prepare_worker` runs."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    os.dup2(2, 1)  # The parent's stdout may carry the archive, so whatever a library prints goes to stderr.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
