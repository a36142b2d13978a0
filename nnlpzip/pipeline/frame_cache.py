"""Keeps the frames that were last read in part, since the next slice often wants more of them."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from nnlpzip.system.forks import delaying_forks

CACHE_BYTES = 1 << 26  # For the whole process. It holds the largest frame, or a slab as `c` cuts them.


class CachedFrame:
    """It owns its values, so they go when its array does. Threads that want it at once decode it once."""

    def __init__(self, decode: Callable[[], np.ndarray]) -> None:
        self.values: np.ndarray | None = None
        self._decode = decode
        self._lock = threading.Lock()

    def read(self, *, keep: bool) -> np.ndarray:
        """The result may be shared, and must not be changed."""
        with delaying_forks(), self._lock:
            values = self.values
            if values is None:
                values = self._decode()
            if keep:
                _RECENT.keep(self, values)
            return values


class _RecentFrames:
    def __init__(self) -> None:
        self._sizes: OrderedDict[weakref.ref[CachedFrame], int] = OrderedDict()  # The oldest first.
        self._n_bytes = 0
        self._lock = threading.Lock()

    def keep(self, frame: CachedFrame, values: np.ndarray) -> None:
        reference = weakref.ref(frame)
        with self._lock:
            frame.values = values
            self._n_bytes += values.nbytes - self._sizes.pop(reference, 0)
            self._sizes[reference] = values.nbytes
            while self._n_bytes > CACHE_BYTES:
                oldest, n_bytes = self._sizes.popitem(last=False)
                self._n_bytes -= n_bytes
                if (dropped := oldest()) is not None:
                    dropped.values = None


_RECENT = _RecentFrames()
