"""Finds the channels and columns that hold timestamps or labels: those that keep rising, or have few values."""

import math
from typing import Any

import numpy as np
from numpy import float64

from nnlpzip.arrays import Kind
from nnlpzip.codec.encoder.kinds import LONG_ASPECT
from nnlpzip.kernels.jit import kernel
from nnlpzip.settings import Target

MAX_LABELS = 16  # A column with no more distinct values holds labels.
MIN_LABEL_ROWS = 33  # Any shorter column has few values, so that means nothing,
MAX_TABLE_COLUMNS = 64  # unless the array is narrow enough to be a table.
GRADIENT_SHARE = 0.25  # A grid with more monotonic columns is a field with a gradient, not a table.
STEPS_PER_SETBACK = 100  # A clock may be set back, or a count restarted, once in this many steps.
EARLY_SETBACKS = 2  # Allowed besides while the rows are still coming, since the steps that earn them may follow.

# What is counted for each column.
_N_LABELS = 0
_RISES = 1
_FALLS = 2
_DROPPED = 3  # Set once it can hold neither labels nor a clock.
_N_COUNTS = 4


def table_axes(shape: tuple[int | None, ...]) -> list[int]:
    """Those of the rows and the columns, if there are two. Further axes of length 1 are passed over."""
    return [axis for axis, size in enumerate(shape) if size != 1 or len(shape) <= 2]


def has_columns(shape: tuple[int | None, ...], kind: Kind) -> bool:
    if kind == Kind.STREAM:
        return True
    sizes = [shape[axis] for axis in table_axes(shape)]
    if len(sizes) != 2:
        return False
    n_rows, width = sizes
    if kind == Kind.CHANNELS:
        return n_rows is not None
    if len(shape) > 2 and n_rows and (width or 0) >= LONG_ASPECT * n_rows:  # Nor has it any without its further axes.
        return False
    return n_rows is None or n_rows >= MIN_LABEL_ROWS or (width or 0) <= MAX_TABLE_COLUMNS


def spares_columns(target: Target, n_columns: int) -> bool:
    """A named target spares only those that stand beside others, and none of an array that it was given to by name."""
    return not target.named or ((n_columns > 1 or target.beside_others) and not target.by_name)


def needs_a_column(target: Target) -> bool:
    """Whether the target must apply to some column, so that none is spared where all would be."""
    return target.named and not target.beside_others


def channels_of(cells: np.ndarray, n_rows: int, n_parts: int) -> np.ndarray:
    """From (channel, time) to the planar form, in which each part of a complex channel is a channel."""
    return np.ascontiguousarray(cells.reshape(n_rows, -1, n_parts).transpose(0, 2, 1))


class ColumnWatch:
    """Follows columns from their first row, block by block."""

    def __init__(self, n_columns: int, real: type, n_rows: int | None, *, strict: bool = False) -> None:
        """`n_rows` is None while the rows are still coming. If `strict`, a clock is never set back."""
        self._counts = np.zeros((n_columns, _N_COUNTS), np.int64)
        self._labels: np.ndarray = np.empty((n_columns, MAX_LABELS), real)
        self._last: np.ndarray = np.full(n_columns, np.nan, real)
        self._n_rows = n_rows
        self._strict = strict

    @property
    def is_done(self) -> bool:
        """Whether no column is left to follow."""
        return bool(self._counts[:, _DROPPED].all())

    @property
    def found(self) -> np.ndarray:
        """The columns that look like timestamps or labels so far."""
        n_labels, rises, falls, dropped = self._counts.T
        is_clock = np.minimum(rises, falls) <= self._most_setbacks(np.maximum(rises, falls))
        return (dropped == 0) & ((n_labels <= MAX_LABELS) | is_clock)

    def _most_setbacks(self, n_steps: Any) -> Any:
        if self._strict:
            return 0
        earned = n_steps // STEPS_PER_SETBACK
        return earned + EARLY_SETBACKS if self._n_rows is None else earned

    def verdict(self, kind: Kind, *, named: bool = False) -> np.ndarray:
        """The columns to keep exact, once all rows are seen."""
        found = self.found
        if named and found.all():  # The target would apply to nothing, so no setback is forgiven.
            n_labels, rises, falls, _ = self._counts.T
            found = (n_labels <= MAX_LABELS) | (np.minimum(rises, falls) == 0)
            if found.all():
                return np.zeros_like(found)
        clocks = found & (self._counts[:, _N_LABELS] > MAX_LABELS)
        is_gradient = kind == Kind.GRID and clocks.mean() > GRADIENT_SHARE
        return found & ~clocks if is_gradient else found

    def add(self, cells: np.ndarray, columns: slice, *, planar: bool, ordinary: np.ndarray | None = None) -> None:
        """`cells` are the next rows of those columns, one column after another if `planar`.

        NaN is passed over, and so is what lies outside `ordinary`: a low and a high for each column, or for all.
        """
        counts = self._counts[columns]
        ends = np.empty((2, len(counts)))
        ends[:] = [[-math.inf], [math.inf]] if ordinary is None else ordinary
        most_steps = self._n_rows or int(counts[:, _RISES : _FALLS + 1].max()) + cells.size // len(counts)
        most_setbacks = self._most_setbacks(most_steps)
        _follow(cells.reshape(-1), planar, ends, most_setbacks, counts, self._labels[columns], self._last[columns])


@kernel
def _follow(
    cells: np.ndarray,
    planar: bool,
    ends: np.ndarray,
    most_setbacks: int,
    counts: np.ndarray,
    labels: np.ndarray,
    last: np.ndarray,
) -> None:
    n_rows = cells.size // len(counts)
    stride = 1 if planar else len(counts)
    for column in range(len(counts)):
        state = counts[column]
        first = column * n_rows if planar else column
        for at in range(first, first + n_rows * stride, stride):
            if state[_N_LABELS] > MAX_LABELS and min(state[_RISES], state[_FALLS]) > most_setbacks:
                state[_DROPPED] = True
            if state[_DROPPED]:
                break
            value = cells[at]
            if value == last[column] or not ends[0, column] <= float64(value) <= ends[1, column]:
                continue
            state[_RISES] += value > last[column]
            state[_FALLS] += value < last[column]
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
