"""Takes an estimate into the range of a frame's values, in one sweep."""

import numpy as np

from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, load_up_to, maximum, minimum, nearest, store_up_to


def clamped(estimate: np.ndarray, bounds: tuple[float, float], whole: bool, wanted: np.ndarray | None) -> np.ndarray:
    """A new array: the estimate clipped, and rounded if `whole`; or what that is short of `wanted`."""
    cells = estimate.ravel()
    wanted_cells = cells[:0] if wanted is None else wanted.reshape(-1)
    result = np.empty(estimate.shape, estimate.dtype)
    _clamp(cells, *bounds, whole, wanted_cells, result.reshape(-1))
    return result


@kernel
def _clamp(estimate: np.ndarray, low: float, high: float, whole: bool, wanted: np.ndarray, result: np.ndarray) -> None:
    for at in range(0, estimate.size, LANES):
        left = estimate.size - at
        cells = minimum(high, maximum(low, load_up_to(estimate, at, left)))  # In this order, NaN stays NaN.
        cells = (nearest(cells) if whole else cells) + 0  # No zero is negative.
        store_up_to(result, at, load_up_to(wanted, at, left) - cells if wanted.size else cells, left)
