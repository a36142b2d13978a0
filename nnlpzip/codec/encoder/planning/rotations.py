"""Fits a rotation to the lines that it would turn."""

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.transforms.rotation import Rotation
from nnlpzip.codec.encoder.passes.costs import NOISE_FLOOR
from nnlpzip.codec.encoder.planning.principal_axes import covariance_of, fit_rotation

SAMPLE_LINES = 1 << 13  # A rotation is fitted to about this many lines,
SAMPLE_LINES_PER_SIDE = 24  # or to more if they are long.
MIN_LIVE_LINES = 8


def choose_rotation(parts: list[np.ndarray], step: float) -> tuple[Rotation | None, float]:
    """A rotation of the first axis of all `parts`, if one pays, and the bits that it saves."""
    side = len(parts[0])
    n_lines = sum(part[0].size for part in parts)
    stride = n_lines // max(SAMPLE_LINES, SAMPLE_LINES_PER_SIDE * side) | 1
    lines = np.concatenate([part.reshape(side, -1)[:, ::stride] for part in parts], axis=1) / float32(step)
    energy = np.einsum("ij,ij->j", lines, lines) / side
    live = energy > NOISE_FLOOR
    n_live = int(np.count_nonzero(live))
    if side < 2 or n_live < MIN_LIVE_LINES:
        return None, 0.0
    # Bits follow the logarithm of energy, so loud lines must not outvote quiet ones.
    weights = 1 / (energy[live] + 1)
    covariance = covariance_of(lines[:, live] * np.sqrt(weights))
    rotation, saved = fit_rotation(covariance, n_live * stride, n_live, NOISE_FLOOR * float(weights.mean()))
    if saved > 0:
        return rotation, saved
    return None, 0.0
