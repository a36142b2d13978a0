"""Fits the filter that takes noise off a scanned plane."""

import numpy as np

from nnlpzip.codec.bitstream.scan.chunk import Coded
from nnlpzip.codec.bitstream.scan.constants import MAX_SMOOTHING_CODE, SMOOTHING_UNIT
from nnlpzip.codec.bitstream.scan.layout import ScanLayout
from nnlpzip.codec.bitstream.scan.smoothing import N_SMOOTHING_TAPS, smoothing_offsets

MOST_SAMPLED = 1 << 17
RIDGE = 1.0  # Keeps the weights small where few cells have surprises.


def fit_smoothing(coded: Coded, targets: np.ndarray, layout: ScanLayout, step: float) -> np.ndarray:
    """The codes of its weights, by least squares."""
    cells = np.flatnonzero(~np.isnan(coded.values))
    cells = cells[:: cells.size // MOST_SAMPLED | 1]
    design = coded.surprises[cells[:, None] + smoothing_offsets(layout)].astype(float)
    errors = (targets[cells] - coded.values[cells]) / step
    weights = np.linalg.solve(design.T @ design + RIDGE * np.eye(N_SMOOTHING_TAPS), design.T @ errors)
    codes: np.ndarray = np.nan_to_num(np.rint(weights * SMOOTHING_UNIT)).clip(-MAX_SMOOTHING_CODE, MAX_SMOOTHING_CODE)
    return codes
