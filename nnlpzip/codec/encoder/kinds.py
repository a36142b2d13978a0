"""Tells streams, grids and matrices apart by their shape and by how alike their neighbours are."""

import math

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import is_numeric

FEW_CHANNELS, MANY_CHANNELS = 16, 64
WINDOW, N_LINES = 192, 24
ALIKE, VERY_ALIKE = 0.75, 0.15  # The odds that a cell is closer in value to a distant cell than to its neighbour.


def classify(shape: tuple[int | None, ...], sample: np.ndarray, find_matrices: bool = True) -> Kind:
    """`sample` is a block of the array's values. A stream has time as its first axis.

    Only `snr` treats a matrix unlike a grid, so other targets need not wait to `find_matrices`.
    """
    length, width = (shape[0] or math.inf) if shape else 1, math.prod(size or 1 for size in shape[1:])
    if width == 1:
        return Kind.STREAM
    if len(shape) > 2 or not is_numeric(sample.dtype) or not sample.size:
        return Kind.GRID
    if not find_matrices and width > MANY_CHANNELS and length < 8 * width:
        return Kind.GRID
    with np.errstate(all="ignore"):
        rows, columns = _lines(sample), _lines(sample.T)
        # The neighbouring channels of a long recording are often alike too, but less so than a field's cells.
        smooth_down, smooth_across = (
            _is_smooth(columns, ALIKE),
            _is_smooth(rows, VERY_ALIKE if length >= 8 * width else ALIKE),
        )
        if width <= FEW_CHANNELS and length >= width:
            is_table = (
                width >= 4
                and not smooth_down
                and length <= 1 << 15
                and _scales_differ(rows / np.median(np.abs(rows), 0), 100)
            )
            return Kind.MATRIX if is_table else Kind.STREAM
        if length <= FEW_CHANNELS and width >= 64 * length and (smooth_across or length <= 2):  # (channel, time)
            return Kind.GRID
        if smooth_down and smooth_across and not _scales_differ(columns, 1000):
            return Kind.GRID
    if length >= 8 * width if smooth_down else width <= MANY_CHANNELS and length > 1 << 15:
        return Kind.STREAM
    return Kind.MATRIX


def _lines(sample: np.ndarray) -> np.ndarray:
    """The middle of a few rows."""
    start = max(sample.shape[1] - WINDOW, 0) // 2
    lines = sample[:: -(-len(sample) // N_LINES), start : start + WINDOW]
    return (lines.real if lines.dtype.kind == "c" else lines).astype(np.float64, order="C")


def _is_smooth(lines: np.ndarray, odds: float) -> bool:
    """Counts which of two differences is smaller, so that neither scales nor stray values matter."""
    lag = min(lines.shape[1] // 2, 37)
    if lag < 2:
        return False
    near, far = np.abs(lines[:, 1 : 1 - lag] - lines[:, :-lag]), np.abs(lines[:, lag:] - lines[:, :-lag])
    return bool(np.count_nonzero(near > far) < odds * np.count_nonzero(near < far))


def _scales_differ(lines: np.ndarray, factor: float) -> bool:
    spans = [span for span in (lines.max(1) - lines.min(1)).tolist() if span > 0]
    return bool(spans) and max(spans) > factor * min(spans)
