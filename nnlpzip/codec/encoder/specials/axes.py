"""Looks along each axis of an array: for slices of whole numbers, and for values that never fall.

Cells come as a contiguous float array with NaN for those that count for nothing. Each search ends at the first cell
that settles it, so it costs most arrays next to nothing.
"""

import math

import numpy as np

from nnlpzip.kernels.jit import helper, kernel

MIN_TOTAL_LENGTH = 8  # A shorter axis may rise by chance.


def along(cells: np.ndarray, axis: int) -> np.ndarray:
    """A view with three axes, of which that one is the second."""
    return cells.reshape(math.prod(cells.shape[:axis]), cells.shape[axis], -1)


def whole_slices(cells: np.ndarray, axis: int, limit: float) -> np.ndarray:
    """For each index of the axis: whether its slice has values, and all are whole numbers less than `limit` in size."""
    found = np.empty(cells.shape[axis], bool)
    _mark_whole(along(cells, axis), limit, found)
    return found


def falls(cells: np.ndarray, axis: int, low: float = -math.inf, high: float = math.inf) -> bool:
    """Whether any cell is less than the one before it. Cells outside that range are passed over."""
    return bool(_falls(along(cells, axis), low, high))


def long_axes(shape: tuple[int | None, ...]) -> list[int]:
    """Those along which an array may be a total."""
    return [axis for axis, size in enumerate(shape) if size is None or size >= MIN_TOTAL_LENGTH]


class RiseWatch:
    """Follows an array block by block, and drops each axis along which it is seen to fall.

    Of the steps from one block to the next it sees only those of the first corner, so it may keep an axis too many.
    """

    def __init__(self, shape: tuple[int | None, ...]) -> None:
        self.axes = long_axes(shape)
        self._edges: dict[int, np.ndarray] = {}  # For each axis, the last slice so far.

    def add(self, cells: np.ndarray, origin: tuple[int, ...], low: float, high: float) -> None:
        for axis in list(self.axes):
            if falls(cells, axis, low, high) or self._falls_at_border(cells, axis, origin, low, high):
                self.axes.remove(axis)

    def _falls_at_border(self, cells: np.ndarray, axis: int, origin: tuple[int, ...], low: float, high: float) -> bool:
        if sum(origin) > origin[axis]:
            return False
        before = self._edges.get(axis)
        first = cells.take([0], axis)
        self._edges[axis] = cells.take([-1], axis)
        if before is None or before.shape != first.shape:
            return False
        return falls(np.concatenate([before, first], axis), axis, low, high)


@helper
def _is_whole(cells: np.ndarray, index: int, limit: float) -> bool:
    has_values = False
    for outer in range(cells.shape[0]):
        for inner in range(cells.shape[2]):
            value = cells[outer, index, inner]
            if value == value:
                if value != np.rint(value) or abs(value) >= limit:
                    return False
                has_values = True
    return has_values


@kernel
def _mark_whole(cells: np.ndarray, limit: float, found: np.ndarray) -> None:
    for index in range(found.size):
        found[index] = _is_whole(cells, index, limit)


@kernel
def _falls(cells: np.ndarray, low: float, high: float) -> bool:
    for outer in range(cells.shape[0]):
        for index in range(1, cells.shape[1]):
            for inner in range(cells.shape[2]):
                before = cells[outer, index - 1, inner]
                value = cells[outer, index, inner]
                if low <= value < before <= high:
                    return True
    return False
