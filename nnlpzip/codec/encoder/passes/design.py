"""Weighted least squares on a sample of a pass's vectors. A design has one row for each regressor, then the target."""

import math

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.constants import MAX_TAPS
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import LANES, Vector, fill, load, splat, total, where

MAX_SAMPLE_VECTORS = 509  # Odd, which spreads the rows over the cache.
PITCH = MAX_SAMPLE_VECTORS * LANES
GRAM_PITCH = MAX_TAPS + 4  # With the target, rounded up to the four rows that are multiplied at once.
GRAM_SIZE = GRAM_PITCH * GRAM_PITCH
DESIGN_SIZE = GRAM_PITCH * PITCH
RELATIVE_RIDGE = 2e-7  # Covers float32's rounding in the sums.
ABSOLUTE_RIDGE = 1e-4  # Keeps a row of zeros from dividing by zero.


@inlined
def load_target(phases: Phases, at: int) -> Vector:
    return where(load(phases.valid, at) != 0, load(phases.targets, at), 0)


@inlined
def count_sampled(n_vectors: int, least: int, thinning: int) -> int:
    return min(n_vectors, least + n_vectors // thinning, MAX_SAMPLE_VECTORS)


@inlined
def sampled(vectors: np.ndarray, index: int, n_sampled: int) -> int:
    """One of `n_sampled` that are spread evenly."""
    return vectors[(2 * index + 1) * vectors.size // (2 * n_sampled)]


@helper
def fill_gram(design: np.ndarray, n_rows: int, n_vectors: int, gram: np.ndarray) -> None:
    """The lower triangle of the products of the design's rows, two by four at a time."""
    for row in range(n_rows, min(n_rows + 3, GRAM_PITCH)):
        fill(design, row * PITCH, row * PITCH + n_vectors * LANES, 0)
    for i in range(0, n_rows, 2):
        for j in range(0, i + 2, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0, float32)
            for at in range(0, n_vectors * LANES, LANES):
                a, b = load(design, i * PITCH + at), load(design, (i + 1) * PITCH + at)
                c0, c1 = load(design, j * PITCH + at), load(design, (j + 1) * PITCH + at)
                c2, c3 = load(design, (j + 2) * PITCH + at), load(design, (j + 3) * PITCH + at)
                a0, a1, a2, a3 = a0 + a * c0, a1 + a * c1, a2 + a * c2, a3 + a * c3
                b0, b1, b2, b3 = b0 + b * c0, b1 + b * c1, b2 + b * c2, b3 + b * c3
            for index, sums in enumerate((a0, a1, a2, a3, b0, b1, b2, b3)):
                gram[uint64((i + index // 4) * GRAM_PITCH + j + index % 4)] = total(sums)


@helper
def cholesky(gram: np.ndarray, n_rows: int) -> None:
    """In place."""
    for i in range(n_rows):
        for j in range(i + 1):
            rest = gram[uint64(i * GRAM_PITCH + j)]
            ridge = RELATIVE_RIDGE * rest + ABSOLUTE_RIDGE
            for k in range(j):
                rest -= gram[uint64(i * GRAM_PITCH + k)] * gram[uint64(j * GRAM_PITCH + k)]
            rest = math.sqrt(max(rest, 0.0) + ridge) if i == j else rest / gram[uint64(j * GRAM_PITCH + j)]
            gram[uint64(i * GRAM_PITCH + j)] = rest
