"""Makes a fork wait until no other thread is decoding or compiling.

Such a thread holds locks of numba's, of the import system and of cached properties. In the child, where the thread is
gone, they would stay held for ever.
"""

import contextlib
import logging  # noqa: F401 (first, so that a fork takes its lock only after waiting for threads that need it)
import os
import threading
from collections.abc import Iterator


class _Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: set[int] = set()
        self._forking: set[int] = set()

    @contextlib.contextmanager
    def delaying_forks(self, *, urgent: bool = False) -> Iterator[None]:
        """May be nested. A fork that is waiting goes first, unless this thread is `urgent`: others may wait for it."""
        thread = threading.get_ident()
        if thread in self._inside:
            yield
            return
        try:
            with self._changed:
                self._changed.wait_for(lambda: urgent or not self._forking)
                self._inside.add(thread)
            yield
        finally:
            with self._changed:
                self._inside.discard(thread)
                self._changed.notify_all()

    def close(self) -> None:
        thread = threading.get_ident()
        self._changed.acquire()
        self._forking.add(thread)
        self._changed.wait_for(lambda: self._inside <= {thread})

    def reopen_in_parent(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._changed.release()

    def reopen_in_child(self) -> None:
        self._changed = threading.Condition()
        self._inside &= {threading.get_ident()}
        self._forking.clear()


_GATE = _Gate()
delaying_forks = _GATE.delaying_forks
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_GATE.close, after_in_parent=_GATE.reopen_in_parent, after_in_child=_GATE.reopen_in_child
    )
