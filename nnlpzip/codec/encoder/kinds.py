"""Tells streams, grids and matrices apart by their shape and by how alike their neighbours are."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import is_numeric

FEW_CHANNELS = 16  # So few are taken for channels, however alike they are.
MANY_CHANNELS = 64  # More are taken for channels only if they are long and smooth.
LONG_ASPECT = 8  # An array is long if it has this many rows for each column.
MIN_TABLE_COLUMNS = 4
MAX_TABLE_ROWS = 1 << 15  # More rows of noise are a recording.
TABLE_SCALE_RATIO = 100  # The rows of a narrow table differ in scale by this much.
MAX_FIELD_SCALE_RATIO = 1000  # Columns that differ by more are not one field.

N_LINES = 24  # Smoothness is measured on this many rows, and as many columns.
LINE_CELLS = 192
DISTANT_LAG = 37  # A prime, so that it seldom meets a period.
# The odds that a cell is closer in value to a distant cell than to its neighbour.
ALIKE_ODDS = 0.75
VERY_ALIKE_ODDS = 0.15


@dataclass(frozen=True)
class TwoAxes:
    """What is known of an array of two axes."""

    length: float  # Infinite while rows are still coming.
    width: int
    rows: np.ndarray  # The middle of a few of them.
    columns: np.ndarray  # Likewise, transposed.

    @property
    def is_smooth_down(self) -> bool:
        return _is_smooth(self.columns, ALIKE_ODDS)

    @property
    def is_smooth_across(self) -> bool:
        """The neighbouring channels of a long recording are often alike too, but less so than a field's cells."""
        return _is_smooth(self.rows, VERY_ALIKE_ODDS if _is_long(self.length, self.width) else ALIKE_ODDS)

    @property
    def is_narrow_table(self) -> bool:
        """Unrelated rows of very different scales, once each column's own scale is divided out."""
        if self.width < MIN_TABLE_COLUMNS or self.length > MAX_TABLE_ROWS or self.is_smooth_down:
            return False
        return _scales_differ(self.rows / np.median(np.abs(self.rows), 0), TABLE_SCALE_RATIO)

    @property
    def has_channels_first(self) -> bool:
        """(channel, time): a stream, if its axes were swapped."""
        if not _is_long(self.width, self.length):
            return False
        swapped = TwoAxes(self.width, int(self.length), self.columns, self.rows)
        return self.length <= FEW_CHANNELS or swapped.kind() == Kind.STREAM

    def kind(self) -> Kind:
        if self.width <= FEW_CHANNELS and self.length >= self.width:
            return Kind.MATRIX if self.is_narrow_table else Kind.STREAM
        if self.has_channels_first:
            return Kind.CHANNELS
        if not self.is_smooth_down:
            is_noisy_recording = self.width <= MANY_CHANNELS and self.length > MAX_TABLE_ROWS
            return Kind.STREAM if is_noisy_recording else Kind.MATRIX
        if self.is_smooth_across and not _scales_differ(self.columns, MAX_FIELD_SCALE_RATIO):
            return Kind.GRID
        return Kind.STREAM if _is_long(self.length, self.width) else Kind.MATRIX


def classify(shape: tuple[int | None, ...], sample: np.ndarray, find_matrices: bool = True) -> Kind:
    """`sample` is a block of the array's values. A stream has time as its first axis.

    Only `snr` treats a matrix unlike a grid, so other targets need not wait to `find_matrices`.
    """
    width = math.prod(size or 1 for size in shape[1:])
    if width == 1:
        return Kind.STREAM
    if len(shape) > 2 or not is_numeric(sample.dtype) or not sample.size:
        return Kind.GRID
    length = shape[0] or math.inf
    if not find_matrices and width > MANY_CHANNELS and not _is_long(max(length, width), min(length, width)):
        return Kind.GRID
    with np.errstate(all="ignore"):
        return TwoAxes(length, width, _lines(sample), _lines(sample.T)).kind()


def _is_long(length: float, width: float) -> bool:
    return length >= LONG_ASPECT * width


def _lines(sample: np.ndarray) -> np.ndarray:
    """The middle of a few rows."""
    stride = -(-len(sample) // N_LINES)
    start = max(sample.shape[1] - LINE_CELLS, 0) // 2
    lines = sample[::stride, start : start + LINE_CELLS]
    if lines.dtype.kind == "c":
        lines = lines.real
    return lines.astype(np.float64, order="C")


def _is_smooth(lines: np.ndarray, odds: float) -> bool:
    """Counts which of two differences is smaller, so that neither scales nor stray values matter."""
    lag = min(lines.shape[1] // 2, DISTANT_LAG)
    if lag < 2:
        return False
    near = np.abs(lines[:, 1 : 1 - lag] - lines[:, :-lag])
    far = np.abs(lines[:, lag:] - lines[:, :-lag])
    return bool(np.count_nonzero(near > far) < odds * np.count_nonzero(near < far))


def _scales_differ(lines: np.ndarray, ratio: float) -> bool:
    spans = [span for span in (lines.max(1) - lines.min(1)).tolist() if span > 0]
    return bool(spans) and max(spans) > ratio * min(spans)
