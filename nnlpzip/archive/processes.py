"""Calls functions in other Python processes, for work that holds the GIL.

Each talks over its stdin and stdout, and ends when they close. So none outlives this process, however that ends,
which `multiprocessing` does not promise.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any


class Processes:
    """Any thread may `call`. There are as many processes as there were calls at one time."""

    def __init__(self) -> None:
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            process = self._idle.pop()
        except IndexError:
            process = self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError("a worker process ended early") from None
        self._idle.append(process)
        return result

    def close(self) -> None:
        for process in self._all:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _start(self) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for this process to act on.
        )
        self._all.append(process)
        return process


def _serve() -> None:
    with contextlib.suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # Whatever a library prints must not be taken for a result.
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), results)
            results.flush()


if __name__ == "__main__":
    _serve()
