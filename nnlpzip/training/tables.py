"""rANS tables for the default codec: a parametric prior, outweighed by counts wherever there are enough."""

import numpy as np
from scipy.special import erfc, stdtr

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.network import model
from nnlpzip.codec.encoder.passes.costs import SHAPE_OFFSET, STUDENT_FREEDOM, STUDENT_WIDTH

PRIOR_WEIGHT = 400  # The prior counts as this many samples in each table.
SHIFT_PRIOR_WEIGHT = PRIOR_WEIGHT / 4  # So many samples vote for leaving a centroid shift as it is.
# From this scale on and up to this shape, samples follow the density that the network was fitted to.
# Counts would only add noise.
TRUSTED_SCALE = 33
TRUSTED_SHAPE = 2

# The prior is the density that the network is fitted to.
HEAVY_SHARE_WITHOUT_NETWORK = 0.3
DEAD_ZONE = 0.2  # In steps. Off the lattice, the quantizer prefers the smaller of two points by about this much.

FIRST_SHIFT = 0.3  # In steps: where the points of magnitude 1 start. Inwards on a lattice, and otherwise outwards.
UNSHIFTED_SCALE = 29  # On a lattice, that first shift fades to nothing at this scale,
FADING_SCALES = 8  # over this many.
OVER_RELAXATION = 1.7  # Points and centroids move towards each other, so plain steps are too short.
MAX_CENTROID_SHIFT = 0.6  # In steps. Keeps the points in order.


def _lower_edges(scales: np.ndarray) -> np.ndarray:
    """(scale, shape, row, symbol): the least magnitude that each symbol takes, in steps."""
    symbol = np.arange(constants.ALPHABET)
    even = 2 * symbol - 1.0  # Halfway between the points of q_v = 0, and of plain rounding.
    odd = 2 * symbol - 2.0
    on_lattice = np.stack([even, odd, even])
    odd_or_zero = odd + DEAD_ZONE + 3 * DEAD_ZONE * (symbol == 1)  # Zero takes most of the way to 1.
    off_lattice = np.stack([even + DEAD_ZONE, odd_or_zero, even])
    edges = np.where(scales >= constants.LATTICE_SCALES[:, None, None], on_lattice, off_lattice)
    with_low_bits = 4 * symbol - 0.5
    return np.where(scales < constants.N_PLAIN_SCALES, edges, with_low_bits).clip(0)


def _prior() -> np.ndarray:
    """(row, symbol) probabilities, for the middle of each context's range of scales and shapes."""
    scales = np.arange(constants.N_SCALES)[:, None, None, None]
    deviations = 2.0 ** ((scales + 0.5) / constants.SCALES_PER_OCTAVE + constants.LOWEST_OCTAVE)
    heavy = 1 / (1 + np.exp(SHAPE_OFFSET - 0.5 - np.arange(constants.N_SHAPES)))[:, None, None]
    heavy[-1] = HEAVY_SHARE_WITHOUT_NETWORK
    edges = _lower_edges(scales) / deviations
    normal_tails = erfc(edges / 2**0.5)
    student_tails = 2 * stdtr(STUDENT_FREEDOM, -edges / STUDENT_WIDTH)
    tails = (1 - heavy) * normal_tails + heavy * student_tails
    return -np.diff(tails, append=0).reshape(constants.N_TABLES, constants.ALPHABET)


def fit_tables(counts: np.ndarray | float) -> np.ndarray:
    """Frequencies that sum to PROB_ONE in each row, none of them zero."""
    rows = np.arange(constants.N_TABLES)
    scale, shape = np.divmod(rows[:, None] // constants.TABLES_PER_CONTEXT, constants.N_SHAPES)
    prior_alone = (scale >= TRUSTED_SCALE) & (shape <= TRUSTED_SHAPE)
    weights = np.where(prior_alone, 0, counts) + PRIOR_WEIGHT * _prior()
    probabilities = weights / weights.sum(1, keepdims=True)
    frequencies = np.maximum(np.rint(probabilities * constants.PROB_ONE), 1).astype(np.int64)
    frequencies[rows, frequencies.argmax(1)] += constants.PROB_ONE - frequencies.sum(1)
    return frequencies


def first_tables() -> model.Tables:
    """On a lattice the inner points start close to zero, where they end up."""
    scale, shape = np.divmod(np.arange(constants.N_CONTEXTS), constants.N_SHAPES)
    fade = np.clip((UNSHIFTED_SCALE - scale) / FADING_SCALES, 0, 1)
    inner = np.where(scale >= constants.LATTICE_SCALES[shape], -FIRST_SHIFT * fade, FIRST_SHIFT)
    shifts = np.column_stack([inner, np.zeros_like(inner)])
    return model.Tables(fit_tables(0.0), np.rint(shifts * constants.CENTROID_SHIFT_UNIT))


def moved_centroid_shifts(shifts: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """`misses` is (context, magnitude, 2): how often the point was chosen, and how far beyond it its samples lay."""
    counts, distances = misses[..., 0], misses[..., 1]
    moved = shifts + OVER_RELAXATION * constants.CENTROID_SHIFT_UNIT * distances / (counts + SHIFT_PRIOR_WEIGHT)
    moved[constants.N_CENTROID_CONTEXTS :] = 0
    limit = MAX_CENTROID_SHIFT * constants.CENTROID_SHIFT_UNIT
    return np.rint(moved).clip(np.floor(-limit), np.floor(limit))
