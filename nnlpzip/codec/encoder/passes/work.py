"""The encoder's memory for coding passes, and a hook through which Python can watch them or take over stages."""

import ctypes
from typing import NamedTuple

import numpy as np
from numpy import int16

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.passes.memory import Batch, kept_by_thread, new_batch, thread_batch
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.codec.encoder.passes.design import DESIGN_SIZE
from nnlpzip.codec.encoder.passes.rmd import N_SUBSETS, search_memory
from nnlpzip.kernels.simd import LANES

# The stages for which `Work.hook` is called.
RUN_NETWORK = 0  # In place of the CPU's kernel.
RUN_SEARCH = 1  # Likewise.
BATCH_CODED = 2
N_STAGES = 3

_Hook = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class Work(NamedTuple):
    """A batch, and what only the encoder needs for it."""

    batch: Batch
    hook: int  # The address of `void f(int64 stage + N_STAGES * pass type, int64 n_vectors)`, or 0.
    targets: np.ndarray  # What the quantizer sees: the sample less its mean, in steps.
    costs: np.ndarray  # (subset, sample)
    subsets: np.ndarray
    memory: np.ndarray  # For the RMD search.
    design: np.ndarray  # For the least-squares fits.

    @property
    def tables(self) -> np.ndarray:
        return self.batch.tables

    @property
    def points(self) -> np.ndarray:
        return self.batch.points


def new_work(code: Code, batch: Batch | None = None, hook: int = 0) -> Work:
    if batch is None:
        batch = new_batch(code.block_vectors)
    n_samples = batch.points.size
    return Work(
        batch,
        hook,
        targets=aligned(n_samples),
        costs=aligned(N_SUBSETS * (n_samples + LANES), int16).reshape(N_SUBSETS, -1),
        subsets=aligned(n_samples, int16),
        memory=aligned(search_memory(code), int16),
        design=aligned(DESIGN_SIZE),
    )


@kept_by_thread
def thread_work(code: Code) -> Work:
    return new_work(code, thread_batch(code))


class Hooked:
    """Work memory whose kernel calls `on_stage`. `code` and `work` are those of the layer that is being coded."""

    def __init__(self, batch_vectors: int = 0) -> None:
        self._batch_vectors = batch_vectors
        self._works: dict[Code, Work] = {}
        self._hook = _Hook(lambda message, n_vectors: self.on_stage(message % N_STAGES, message // N_STAGES, n_vectors))

    def work_for(self, code: Code) -> Work:
        if code not in self._works:
            address = ctypes.cast(self._hook, ctypes.c_void_p).value or 0
            n_vectors = max(self._batch_vectors // code.block_vectors, 1) * code.block_vectors
            self._works[code] = new_work(code, new_batch(n_vectors, chunk_vectors=n_vectors), address)
        self.code = code
        self.work = self._works[code]
        return self.work

    def on_stage(self, stage: int, pass_type: int, n_vectors: int) -> None:
        raise NotImplementedError
