"""Finds long runs of zeros, and the cheapest way to take decoded values back to zero."""

import numpy as np

from nnlpzip.codec.bitstream.zeroing import Zeroing, near_zero
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, count_true, load

MIN_ZERO_RUN = 2 * LANES  # So every such run holds a whole aligned vector.
N_RADII = 64  # So many are compared, evenly spaced.


def zero_runs(values: np.ndarray) -> np.ndarray | None:
    """The cells in long runs of zeros, or None if there are none."""
    found = np.zeros(values.shape, bool)
    return found if _mark_zero_runs(values.reshape(-1), found.reshape(-1)) else None


def fit_zeroing(original: np.ndarray, decoded: np.ndarray, bound: float) -> Zeroing | None:
    """With the fewest exceptions that restore every zero within the bound. `original` has NaN in its special cells."""
    reach = float(np.abs(decoded[original == 0].astype(np.float64)).max(initial=0))
    if not reach:
        return None
    cells, sizes = near_zero(decoded, ~np.isnan(original), reach)
    wanted = np.abs(original.take(cells), dtype=np.float64)
    must = wanted == 0
    must_not = wanted > bound
    radii = np.linspace(0, reach, N_RADII)
    n_restored, n_spoilt = (np.sort(sizes[chosen]).searchsorted(radii, "right") for chosen in (must, must_not))
    radius = float(radii[np.argmax(n_restored - n_spoilt)])
    return Zeroing(reach, radius, np.flatnonzero(np.where(sizes <= radius, must_not, must)))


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
