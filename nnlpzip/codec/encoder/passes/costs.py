"""What the encoder takes a residual to cost when it fits a model, and a point when it searches the trellis."""

import functools
import math

import numpy as np

from nnlpzip.codec.bitstream.constants import (
    ALPHABET,
    LATTICE_SCALES,
    N_PLAIN_SCALES,
    N_SHAPES,
    PROB_BITS,
    TABLES_PER_CONTEXT,
)
from nnlpzip.codec.bitstream.network.model import parse

# A residual of variance v, in steps squared, costs about log2(v + NOISE_FLOOR) / 2 in bits and distortion together.
NOISE_FLOOR = 0.3
BITS_PER_UNIT = 0.5 / math.log(2)  # The slope of that cost, for a residual that is divided by its deviation.

# A context stands for a mixture of a normal and a Student density.
STUDENT_FREEDOM = 5
STUDENT_WIDTH = 1.5**0.5  # Relative to the normal's.
SHAPE_OFFSET = 4.0  # The heavy-tailed share of shape s is sigmoid(s - SHAPE_OFFSET).

COSTS_PER_CONTEXT = 2 * ALPHABET  # The tables of both parities, interleaved.
COST_UNITS_PER_BIT = 16  # A cost is a byte.


@functools.lru_cache(maxsize=4)
def point_costs(model: bytes) -> np.ndarray:
    """For each context of a model file, the bits that the magnitudes -1, 0, 1, 2, ... take."""
    frequencies = parse(model)[1].frequencies
    sign_bits = np.arange(ALPHABET) > 0
    bits = (PROB_BITS - np.log2(frequencies) + sign_bits).reshape(-1, TABLES_PER_CONTEXT, ALPHABET)
    costs = np.stack([bits[:, 1], bits[:, 0]], axis=-1).reshape(-1, COSTS_PER_CONTEXT)
    scale, shape = np.divmod(np.arange(len(costs)), N_SHAPES)
    costs[:, 0] = np.where(scale >= LATTICE_SCALES[shape], costs[:, 2], costs[:, 0])
    costs[:, -2:] = costs[:, -4:-2]  # The escape's own probability says nothing about one point.
    costs[N_PLAIN_SCALES * N_SHAPES :] = 0  # At such scales neighbouring points cost the same.
    return np.minimum(np.rint(costs * COST_UNITS_PER_BIT), 255).astype(np.uint8).ravel()
