"""The memory in which a pass codes its live vectors, a batch at a time."""

import ctypes
from typing import NamedTuple

import numpy as np
from numpy import int16, int32

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.codec.encoder.passes.fitting import DESIGN_SIZE
from nnlpzip.codec.encoder.passes.rmd import search_memory
from nnlpzip.kernels.simd import LANES

NETWORK_CHUNK = 4  # Vectors whose inputs and outputs stay in the first cache.

# What `Work.hook` is called for, in place of the CPU's kernels, and after a batch is coded.
RUN_NETWORK, RUN_SEARCH, BATCH_CODED = range(3)
_Hook = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class Work(NamedTuple):
    """A batch is a whole number of code blocks."""

    hook: int  # The address of `void f(int64 stage + 4 * pass type, int64 n_vectors)`, or 0.
    inputs: np.ndarray
    outputs: np.ndarray
    bases: np.ndarray
    targets: np.ndarray  # What the quantizer sees: the sample less its mean, in steps.
    ones: np.ndarray  # Where the points of magnitude 1 are rebuilt, in POINT_UNIT to the step,
    twos: np.ndarray  # and those of magnitude 2.
    tables: np.ndarray
    points: np.ndarray
    costs: np.ndarray
    subsets: np.ndarray
    memory: np.ndarray
    design: np.ndarray


def new_work(code: Code, n_blocks: int = 1, hook: int = 0) -> Work:
    n_vectors = n_blocks * code.block_steps
    chunk, n_samples = n_vectors if hook else NETWORK_CHUNK, n_vectors * LANES
    return Work(
        hook,
        inputs=aligned(chunk * INPUT_WORDS, int32),
        outputs=aligned(chunk * OUTPUT_WORDS, int32),
        bases=aligned(chunk * LANES),
        targets=aligned(n_samples),
        ones=aligned(n_samples, int16),
        twos=aligned(n_samples, int16),
        tables=aligned(n_samples, int16),
        points=aligned(n_samples, int32),
        costs=aligned(4 * (n_samples + LANES), int16).reshape(4, -1),
        subsets=aligned(n_samples, int16),
        memory=aligned(search_memory(code), int16),
        design=aligned(DESIGN_SIZE),
    )


class Hooked:
    """Work memory whose kernel calls `on_stage`. `code` and `work` are those of the layer that is being coded."""

    def __init__(self, batch_vectors: int = 0) -> None:
        self._batch_vectors, self._works = batch_vectors, dict[Code, Work]()
        self._hook = _Hook(lambda message, n_vectors: self.on_stage(message % 4, message // 4, n_vectors))

    def work_for(self, code: Code) -> Work:
        if code not in self._works:
            address = ctypes.cast(self._hook, ctypes.c_void_p).value or 0
            self._works[code] = new_work(code, max(self._batch_vectors // code.block_steps, 1), address)
        self.code, self.work = code, self._works[code]
        return self.work

    def on_stage(self, stage: int, pass_type: int, n_vectors: int) -> None:
        raise NotImplementedError
