"""Finds long runs of zeros, which stay exact when no target is named."""

import numpy as np

from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, count_true, load

MIN_ZERO_RUN = 2 * LANES  # So every such run holds a whole aligned vector.


def zero_runs(values: np.ndarray) -> np.ndarray | None:
    """The cells in long runs of zeros, or None if there are none."""
    found = np.zeros(values.shape, bool)
    return found if _mark_zero_runs(values.reshape(-1), found.reshape(-1)) else None


@kernel
def _mark_zero_runs(values: np.ndarray, found: np.ndarray) -> bool:
    any_found = False
    end = 0
    for at in range(0, values.size - LANES + 1, LANES):
        if at < end or count_true(load(values, at) == 0) < LANES:
            continue
        start = at
        end = at + LANES
        while start > 0 and values[start - 1] == 0:
            start -= 1
        while end < values.size and values[end] == 0:
            end += 1
        if end - start >= MIN_ZERO_RUN:
            any_found = True
            for cell in range(start, end):
                found[cell] = True
    return any_found
