"""Finds the channels and columns that hold timestamps or labels: they are monotonic, or have few distinct values."""

import math

import numpy as np
from numpy import float64

from nnlpzip.arrays import Kind
from nnlpzip.jit import kernel

MAX_LABELS = 16
MIN_LABEL_ROWS, MAX_TABLE_COLUMNS = 33, 64  # Any short column has few values; in a wide array that means nothing.
GRADIENT_SHARE = 0.25  # A grid with more such columns is a field with a gradient, not a table.
_N_LABELS, _RISES, _FALLS = range(3)


def has_columns(shape: tuple[int | None, ...], kind: Kind) -> bool:
    if kind == Kind.STREAM or len(shape) != 2:
        return kind == Kind.STREAM
    n_rows, width = shape
    return n_rows is None or n_rows >= MIN_LABEL_ROWS or (width or 0) <= MAX_TABLE_COLUMNS


class ColumnWatch:
    """Follows columns from their first row, block by block."""

    def __init__(self, n_columns: int, real: type) -> None:
        self._seen = np.zeros((n_columns, 3), np.uint8)
        self._labels: np.ndarray = np.empty((n_columns, MAX_LABELS), real)
        self._last: np.ndarray = np.full(n_columns, np.nan, real)

    @property
    def found(self) -> np.ndarray:
        """The columns that look like timestamps or labels so far."""
        n_labels, rises, falls = self._seen.T
        return (n_labels <= MAX_LABELS) | (rises & falls == 0)

    def verdict(self, kind: Kind) -> np.ndarray:
        """The columns to keep exact, once all rows are seen."""
        found = self.found
        is_gradient = kind == Kind.GRID and found.mean() > GRADIENT_SHARE
        return found & (not is_gradient)

    def add(self, cells: np.ndarray, columns: slice, *, planar: bool, ordinary: np.ndarray | None = None) -> None:
        """`cells` are the next rows of those columns, one column after another if `planar`.

        NaN is passed over, and so is what lies outside `ordinary`: a low and a high for each column, or for all.
        """
        seen = self._seen[columns]
        ends = np.empty((2, len(seen)))
        ends[:] = [[-math.inf], [math.inf]] if ordinary is None else ordinary
        _follow(cells.reshape(-1), planar, ends, seen, self._labels[columns], self._last[columns])


@kernel
def _follow(
    cells: np.ndarray, planar: bool, ends: np.ndarray, seen: np.ndarray, labels: np.ndarray, last: np.ndarray
) -> None:
    n_rows = cells.size // len(seen)
    stride = 1 if planar else len(seen)
    for column in range(len(seen)):
        state = seen[column]
        first = column * n_rows if planar else column
        for at in range(first, first + n_rows * stride, stride):
            if state[_N_LABELS] > MAX_LABELS and state[_RISES] and state[_FALLS]:
                break
            value = cells[at]
            if value == last[column] or not ends[0, column] <= float64(value) <= ends[1, column]:
                continue
            state[_RISES] |= value > last[column]
            state[_FALLS] |= value < last[column]
            last[column] = value
            n_labels = state[_N_LABELS]
            if n_labels > MAX_LABELS:
                continue
            index = 0
            while index < n_labels and labels[column, index] != value:
                index += 1
            if index == n_labels:
                labels[column, min(index, MAX_LABELS - 1)] = value
                state[_N_LABELS] += 1
