"""rANS tables for the default codec: a parametric prior, outweighed by counts wherever there are enough."""

import numpy as np
from scipy.special import erfc, stdtr

from nnlpzip.codec.bitstream.network import model

PRIOR_WEIGHT = 400
TRUSTED_SCALE, TRUSTED_SHAPE = 33, 2
OVER_RELAXATION = 1.7  # Points and centroids move towards each other, so plain steps are too short.
STUDENT_FREEDOM, STUDENT_WIDTH = 5, 1.5**0.5
SHAPE_OFFSET = 4.0  # The heavy-tailed share of shape s is sigmoid(s - SHAPE_OFFSET).


def _prior() -> np.ndarray:
    index = np.arange(model.ALPHABET)
    scale_bins = np.arange(model.N_SCALES)[:, None, None, None]
    scale = 2.0 ** ((scale_bins + 0.5) / model.SCALES_PER_OCTAVE + model.LOWEST_OCTAVE)
    heavy = 1 / (1 + np.exp(SHAPE_OFFSET - 0.5 - np.arange(model.N_SHAPES)))[:, None, None]
    heavy[-1] = 0.3
    lower_edges = np.stack([2 * index - 0.8, 2 * index - 1.8 + 0.6 * (index == 1), 2 * index - 1.0])
    lattice = scale_bins >= model.LATTICE_SCALES[:, None, None]
    lower_edges = np.where(lattice, np.stack([2 * index - 1.0, 2 * index - 2.0, 2 * index - 1.0]), lower_edges)
    lower_edges = np.where(scale_bins < model.N_PLAIN_SCALES, lower_edges, 4 * index - 0.5).clip(0) / scale
    tails = (1 - heavy) * erfc(lower_edges / 2**0.5) + heavy * 2 * stdtr(STUDENT_FREEDOM, -lower_edges / STUDENT_WIDTH)
    return (tails - np.append(tails[..., 1:], 0 * tails[..., :1], axis=-1)).reshape(model.N_ROWS, model.ALPHABET)


def fit_tables(counts: np.ndarray | float) -> np.ndarray:
    """Frequencies that sum to 2**15 in each row, none of them zero."""
    scale, shape = np.divmod(np.arange(model.N_ROWS)[:, None] // model.ROWS_PER_CONTEXT, model.N_SHAPES)
    # Wide, nearly normal samples follow the density that the network was fitted to. Counts would only add noise.
    weights = counts * ((scale < TRUSTED_SCALE) | (shape > TRUSTED_SHAPE)) + PRIOR_WEIGHT * _prior()
    frequencies = np.maximum(np.rint(weights / weights.sum(1, keepdims=True) * (1 << 15)), 1).astype(np.int64)
    frequencies[np.arange(model.N_ROWS), frequencies.argmax(1)] += (1 << 15) - frequencies.sum(1)
    return frequencies


def first_tables() -> model.Tables:
    """On a lattice the inner points start close to zero, where they end up."""
    scale, shape = np.divmod(np.arange(model.N_CONTEXTS), model.N_SHAPES)
    inner = np.where(scale >= model.LATTICE_SCALES[shape], -0.3 * np.clip((29 - scale) / 8, 0, 1), 0.3)
    return model.Tables(fit_tables(0.0), np.rint(np.column_stack([inner, 0 * inner]) * model.PULL_UNIT))


def moved_pulls(pulls: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """`misses` is (context, magnitude, 2): how often the point was chosen, and how far beyond it its samples lay."""
    moved = pulls + OVER_RELAXATION * model.PULL_UNIT * misses[..., 1] / (misses[..., 0] + PRIOR_WEIGHT / 4)
    moved[model.PULLED_SCALES * model.N_SHAPES :] = 0
    return np.rint(moved).clip(-0.6 * model.PULL_UNIT // 1, 0.6 * model.PULL_UNIT // 1)
