"""The memory in which passes are coded, and what each thread keeps of it from frame to frame."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.arrays import USUAL_FRAME_VALUES, aligned
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.kernels.simd import LANES

NETWORK_CHUNK = 4  # Speed only: the vectors whose inputs and outputs stay in the first cache.
MAX_KEPT_LEVEL_SIZE = 2 * USUAL_FRAME_VALUES  # Speed only: the phases of a usual grid, with their padding.
GLIBC_BLOCK_BYTES = 31 << 20  # Speed only: just below the largest block that moves glibc's threshold for mmap.

_Memory = TypeVar("_Memory")


class Batch(NamedTuple):
    """Holds some of a pass's live vectors: a whole number of code blocks."""

    inputs: np.ndarray  # These three hold one chunk of the batch, which goes through the network at once.
    outputs: np.ndarray
    bases: np.ndarray
    ones: np.ndarray  # Where the points of magnitude 1 are rebuilt, in POINT_UNIT to the step,
    twos: np.ndarray  # and those of magnitude 2.
    tables: np.ndarray
    points: np.ndarray


def new_batch(n_vectors: int, chunk_vectors: int = NETWORK_CHUNK) -> Batch:
    n_samples = n_vectors * LANES
    return Batch(
        inputs=aligned(chunk_vectors * INPUT_WORDS, int32),
        outputs=aligned(chunk_vectors * OUTPUT_WORDS, int32),
        bases=aligned(chunk_vectors * LANES),
        ones=aligned(n_samples, int16),
        twos=aligned(n_samples, int16),
        tables=aligned(n_samples, int16),
        points=aligned(n_samples, int32),
    )


class _ThreadMemory(threading.local):
    def __init__(self) -> None:
        self.by_code: dict[tuple[Callable[[Code], Any], Code], Any] = {}
        self.phases = np.empty(0, float32)


_THREAD = _ThreadMemory()


@functools.cache
def make_glibc_keep_memory() -> None:
    """Once it has freed a large block, glibc keeps the memory of smaller ones. Fresh pages cost a fifth of our time."""
    np.empty(GLIBC_BLOCK_BYTES, np.uint8)


def kept_by_thread(allocate: Callable[[Code], _Memory]) -> Callable[[Code], _Memory]:
    """Each thread allocates once for each code. Small frames could not afford a few megabytes each."""

    @functools.wraps(allocate)
    def kept(code: Code) -> _Memory:
        memory: _Memory | None = _THREAD.by_code.get((allocate, code))
        if memory is None:
            make_glibc_keep_memory()
            memory = allocate(code)
            _THREAD.by_code[allocate, code] = memory
        return memory

    return kept


@kept_by_thread
def thread_batch(code: Code) -> Batch:
    return new_batch(code.block_vectors)


def phase_memory(size: int, spectrum: bool) -> tuple[np.ndarray, np.ndarray]:
    """For values and residuals. Each thread keeps that of a usual grid, since fresh pages take a tenth of its time.

    The stages around a spectrum need more memory than its passes, so keeping any would raise the peak.
    """
    memory = _THREAD.phases
    if memory.size < 2 * size:
        memory = aligned(2 * size)
        keep = size <= MAX_KEPT_LEVEL_SIZE and not spectrum
        _THREAD.phases = memory if keep else np.empty(0, float32)
    return memory[:size], memory[size : 2 * size]
