"""Runs jobs on threads, and gives their results in order and in bounded memory."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

from nnlpzip.errors import ArgumentError
from nnlpzip.limits import MAX_THREADS

T = TypeVar("T")

LIGHT_VALUES = 1 << 13  # A smaller job mostly holds the GIL, so handing it to a worker only slows it.
MAX_WAITING_RESULTS = 256
QUEUED_VALUES = 1 << 22  # Small frames may queue up, so that a recording is not held up while kernels compile.


@dataclass(slots=True)
class Job(Generic[T]):
    run: Callable[[], T]
    n_values: int  # Stands for both its time and its working memory.


@dataclass(frozen=True)
class Workers:
    n_threads: int = 1
    max_values: int | None = None  # Fewer threads run when their jobs together would be larger.

    @classmethod
    def choose(cls, threads: int | None, max_values: int) -> "Workers":
        """As many threads as the user names; for None or 0, as many as there are cores and `max_values` allows."""
        if threads is not None and not (isinstance(threads, Integral) and 0 <= threads <= MAX_THREADS):
            raise ArgumentError(f"threads must be a whole number from 0 (all cores) to {MAX_THREADS}, not {threads!r}")
        if threads:
            return cls(int(threads))
        return cls(
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, max_values
        )

    def window(self, n_values: int) -> int:
        """How many jobs of this size may be under way. More than there are threads, so that none idles."""
        fitting = self.n_threads if self.max_values is None else max(1, self.max_values // n_values)
        return fitting if fitting < self.n_threads else max(self.n_threads + 1, QUEUED_VALUES // n_values)


ONE_THREAD = Workers()


def run_in_order(jobs: Iterable[Any], workers: Workers) -> Generator[Any, None, None]:
    """Yield each job's result, and each item that is not a job. An error is raised in its place in the order.

    With several threads `jobs` is iterated on one of its own, so results flow while it waits for a slow pipe.
    """
    if workers.n_threads == 1:
        return (job.run() if isinstance(job, Job) else job for job in jobs)
    return _Pool(workers).results(jobs)


class _Pool:
    def __init__(self, workers: Workers) -> None:
        from nnlpzip.system.forks import delaying_forks

        with delaying_forks():
            from concurrent.futures import ThreadPoolExecutor

        self._workers = workers
        self._executor = ThreadPoolExecutor(workers.n_threads, "nnlpzip")
        self._outcomes: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._n_running = 0
        self._closed = False

    def results(self, jobs: Iterable[Any]) -> Generator[Any, None, None]:
        feeder = threading.Thread(target=self._feed, args=(jobs,), daemon=True)
        feeder.start()
        try:
            while (outcome := self._outcomes.get())[0] != "end":
                kind, value = outcome
                if kind == "error":
                    raise value
                if kind == "future":
                    value = value.result()
                with self._changed:
                    self._n_running -= kind == "future"
                    self._changed.notify()
                yield value
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify()
            feeder.join(timeout=2)  # It may be waiting for a pipe that will never speak again.
            self._executor.shutdown(wait=False)

    def _feed(self, jobs: Iterable[Any]) -> None:
        try:
            for job in jobs:
                heavy = isinstance(job, Job) and job.n_values >= LIGHT_VALUES
                if not self._wait_for_room(self._workers.window(job.n_values) if heavy else None):
                    break
                if heavy:
                    self._outcomes.put(("future", self._executor.submit(job.run)))
                else:
                    self._outcomes.put(("value", job.run() if isinstance(job, Job) else job))
        except BaseException as error:
            self._outcomes.put(("error", error))
        finally:
            self._outcomes.put(("end", None))
            if isinstance(jobs, Generator):
                jobs.close()  # Here, because some libraries must close a file on the thread that opened it.

    def _wait_for_room(self, window: int | None) -> bool:
        with self._changed:
            while not self._closed and (
                self._outcomes.qsize() >= MAX_WAITING_RESULTS or (window is not None and self._n_running >= window)
            ):
                self._changed.wait()
            self._n_running += window is not None
            return not self._closed
