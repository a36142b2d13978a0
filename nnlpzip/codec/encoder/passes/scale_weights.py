"""The encoder's choice of the weights with which a pass's groups of neighbours predict its scales."""

import math

import numpy as np
from numpy import float32, float64, int64, uint64

from nnlpzip.codec.bitstream.constants import (
    MIN_SCALE_WEIGHTS_VECTORS,
    N_GROUPS,
    N_SCALE_WEIGHTS,
    OUTPUT_UNIT,
    SCALE_WEIGHT_CODES_PER_OCTAVE,
    TRIM_CODES_PER_OCTAVE,
    UNIT_SCALE_WEIGHT_CODE,
)
from nnlpzip.codec.bitstream.passes.context import GROUP_MEANS_SIZE, Predictor, base_scale, log2_units
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.side import scale_weight
from nnlpzip.codec.encoder.passes.design import (
    GRAM_PITCH,
    GRAM_SIZE,
    PITCH,
    count_sampled,
    fill_gram,
    load_target,
    sampled,
)
from nnlpzip.kernels.jit import helper
from nnlpzip.kernels.simd import LANES, convert, load, magnitude, minimum, scratch, splat, store, total, where

GAIN_BITS = 120  # A pass must hold this much to pay for a gain,
WEIGHTS_BITS = 1500  # this much for weights of its own,
TRIM_BITS = 3000  # and this much for a trim.
BITS_PER_NONZERO = 2.5  # What a sample takes beyond the log2 of its size in steps.

MIN_SAMPLED_VECTORS = 32
VECTOR_SHARE = 0.01  # A sample is divided by its base scale, this share of its vector's total magnitude,
SCALE_FLOOR = 0.3  # and this.
MAX_RELATIVE_SIZE = 16  # Outliers count for no more than this.
N_SWEEPS = 24  # Of coordinate descent.
OVERRELAXATION = 1.4  # Speeds it up, since the groups are much alike.
LEAST_FACTOR = 1e-9  # Logarithms are taken between this
MOST_FACTOR = 1e9  # and this.


@helper
def choose_scales(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    step: float,
    defaults: Predictor,
    thinning: int,
    codes: np.ndarray,
    design: np.ndarray,
) -> tuple[bool, bool, int]:
    """See `PassChoices.choose_scales`."""
    n_sampled = count_sampled(live.size, MIN_SAMPLED_VECTORS, thinning)
    bits, gain = _sample_scales(phases, columns, live, n_sampled, step, defaults, design)
    if not (live.size >= MIN_SCALE_WEIGHTS_VECTORS and bits > WEIGHTS_BITS):
        return False, bits > GAIN_BITS, _log_code(gain, SCALE_WEIGHT_CODES_PER_OCTAVE)

    fitted = scratch(N_SCALE_WEIGHTS, float64)
    sums = scratch(N_SCALE_WEIGHTS, float64)
    _fit_scales(design, n_sampled, defaults.scales, gain, fitted, sums)
    wanted_sum = rounded_sum = LEAST_FACTOR
    for group in range(N_SCALE_WEIGHTS):
        if defaults.scales[group] != 0:
            codes[group] = max(_log_code(fitted[group], SCALE_WEIGHT_CODES_PER_OCTAVE) + UNIT_SCALE_WEIGHT_CODE, 0)
            wanted_sum += fitted[group] * sums[group]
            rounded_sum += scale_weight(codes[group]) * sums[group]
    trim = _log_code(wanted_sum / rounded_sum, TRIM_CODES_PER_OCTAVE) if bits > TRIM_BITS else 0
    return True, False, trim


@helper
def _log_code(value: float, per_octave: int) -> int:
    return round(math.log2(min(max(value, LEAST_FACTOR), MOST_FACTOR)) * per_octave)


@helper
def _sample_scales(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    n_sampled: int,
    step: float,
    defaults: Predictor,
    design: np.ndarray,
) -> tuple[float, float]:
    """Rows of the means of the groups that are not empty, a constant, and last the residuals' magnitudes.

    Each sample is divided by its scale. Return roughly how many bits the pass holds, and the best gain on `defaults`.
    """
    means = scratch(GROUP_MEANS_SIZE, float32)
    per_step = float32(1) / step
    bits = measured = expected = splat(0, float32)
    for index in range(n_sampled):
        at = sampled(live, index, n_sampled)
        size = magnitude(load_target(phases, at) - load(phases.values, at)) * per_step
        size = where(size < 1, 0, size)
        base = base_scale(phases, columns, at, defaults, means, True)
        scale = base + (total(size) * float32(VECTOR_SHARE) + float32(SCALE_FLOOR))
        weight = where(load(phases.valid, at) != 0, float32(1) / scale, 0)
        size = minimum(size * weight, MAX_RELATIVE_SIZE)
        place = index * LANES
        for group in range(N_GROUPS):
            if defaults.scales[group] != 0:
                store(design, place, load(means, group * LANES) * weight)
                place += PITCH
        store(design, place, weight)
        store(design, place + PITCH, size)
        bits += where(size > 0, convert(log2_units(size / weight), float32) * (1 / OUTPUT_UNIT) + BITS_PER_NONZERO, 0)
        measured += size
        expected += base * weight
    return total(bits) * live.size / n_sampled, (total(measured) + 1) / (total(expected) + 1)


@helper
def _fit_scales(
    design: np.ndarray, n_sampled: int, scales: np.ndarray, gain: float, fitted: np.ndarray, sums: np.ndarray
) -> None:
    """Put in `fitted` the non-negative weights that best predict the residuals' magnitudes, and in `sums` what
    each weight multiplies on average. The design holds only the rows whose `scales` are not zero.
    """
    groups = scratch(N_SCALE_WEIGHTS, int64)
    weights = scratch(N_SCALE_WEIGHTS, float64)
    n_rows = 0
    for group in range(N_SCALE_WEIGHTS):
        if scales[group] != 0:
            groups[n_rows] = group
            weights[n_rows] = scales[group] * gain
            n_rows += 1
    gram = scratch(GRAM_SIZE, float64)
    fill_gram(design, n_rows + 1, n_sampled, gram)
    _descend(gram, n_rows, weights)
    for i in range(n_rows):
        fitted[groups[i]] = weights[i]
        sums[groups[i]] = gram[uint64((n_rows - 1) * GRAM_PITCH + i)]


@helper
def _descend(gram: np.ndarray, n_rows: int, weights: np.ndarray) -> None:
    """Non-negative least squares by coordinate descent, from `weights` on."""
    slopes = scratch(N_SCALE_WEIGHTS, float64)
    rates = scratch(N_SCALE_WEIGHTS, float64)
    for i in range(n_rows):
        slopes[i] = gram[uint64(n_rows * GRAM_PITCH + i)]
        energy = gram[uint64(i * GRAM_PITCH + i)]
        rates[i] = OVERRELAXATION / energy if energy > 0 else 0.0
        for j in range(i):
            gram[uint64(j * GRAM_PITCH + i)] = gram[uint64(i * GRAM_PITCH + j)]
    for i in range(n_rows):
        for j in range(n_rows):
            slopes[j] -= gram[uint64(i * GRAM_PITCH + j)] * weights[i]
    for _ in range(N_SWEEPS):
        for i in range(n_rows):
            change = max(slopes[i] * rates[i], -weights[i]) if rates[i] else -weights[i]
            weights[i] += change
            if change != 0:
                for j in range(n_rows):
                    slopes[j] -= gram[uint64(i * GRAM_PITCH + j)] * change
