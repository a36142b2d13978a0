"""The encoder's choice of the weights with which a pass's taps predict its means."""

import math

import numpy as np
from numpy import float32, float64, uint64

from nnlpzip.codec.bitstream.constants import MAX_TAP_PRECISION, MAX_TAPS, MIN_TAP_PRECISION
from nnlpzip.codec.bitstream.passes.context import linear_mean, tap
from nnlpzip.codec.bitstream.passes.geometry import CENTRE, N_TAPS, OWN_START
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.encoder.passes.costs import BITS_PER_UNIT, NOISE_FLOOR
from nnlpzip.codec.encoder.passes.design import (
    GRAM_PITCH,
    GRAM_SIZE,
    PITCH,
    cholesky,
    count_sampled,
    fill_gram,
    load_target,
    sampled,
)
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import LANES, fill, load, magnitude, root, scratch, store, total, where

SCANNED_VECTORS = 256  # A larger pass is searched for active vectors in strides.
ACTIVE_ENERGY = 1.0  # In steps squared. Predicting some of a vector's energy is felt only above this.
MIN_ACTIVE_VECTORS = 3  # Fewer cannot pay for taps.

MIN_ROUGH_VECTORS = 8  # The rough fit samples these,
ROUGH_THINNING = 5  # and one for this many of the final fit's.
ROUGH_OWN_SHARE = 0.1  # In a sample's variance, the share of its own residual against its vector's: in the rough fit,
FINAL_OWN_SHARE = 0.35  # and in the final one.
DEVIATION_PER_MAGNITUDE = 1.25  # Of a normal distribution.

BITS_PER_PREDICTOR = 60.0  # What taps must save in all, beyond their own bits.
BITS_PER_TAP = 10.0  # What a weight costs.
MIN_TAP_SAVING = 2  # In bits. A weight that saves less is sent as zero.
ROUNDING_LOSS_DIVISOR = 24  # Sets the precision, at which one more bit for a weight saves about as much as it costs.
MAX_WEIGHT = 64.0  # Only an ill-conditioned fit gives more.


@helper
def choose_taps(
    phases: Phases,
    columns: np.ndarray,
    spare: np.ndarray,
    step: float,
    options: PassOptions,
    codes: np.ndarray,
    design: np.ndarray,
) -> tuple[int, int]:
    """Set `codes` to the weights that pay for their own bits. Return their count and their fractional bits."""
    if not options.n_taps:
        return 0, 0
    stride = min(spare.size // SCANNED_VECTORS, options.thinning // 3) | 1
    n_active = _list_active(phases, columns[OWN_START], stride, step, spare)
    active = spare[:n_active]
    if active.size < MIN_ACTIVE_VECTORS:
        return 0, 0
    n_taps = min(columns[N_TAPS], options.n_taps, 2 + active.size)
    n_vectors = active.size * stride
    n_wanted = min(count_sampled(n_vectors, 4 * n_taps // 3, options.thinning), active.size)

    gram = scratch(GRAM_SIZE, float64)
    gains = scratch(MAX_TAPS, float64)
    weights = scratch(MAX_TAPS, float32)
    fill(weights, 0, MAX_TAPS, 0)
    n_kept = precision = 0
    for final in range(2):  # A rough fit shows each sample's true deviation, which weighs it in the final one.
        n_sampled = n_wanted if final else min(active.size, MIN_ROUGH_VECTORS + n_wanted // ROUGH_THINNING)
        own_share = float32(FINAL_OWN_SHARE if final else ROUGH_OWN_SHARE)
        _sample_taps(phases, columns, active, n_sampled, step, weights, n_taps, own_share, design)
        fill_gram(design, n_taps + 1, n_sampled, gram)
        cholesky(gram, n_taps + 1)
        bits_per_unit = BITS_PER_UNIT * n_vectors / n_sampled
        chance = _chance_gain(gram, n_taps, n_sampled, n_vectors)
        n_kept = _count_paying(gram, n_taps, weights, chance, bits_per_unit, gains)
        if not final and not n_kept and n_sampled == n_vectors:
            break
        precision = _precision(gram, n_kept, bits_per_unit)
        _solve(gram, gains, n_kept, chance, bits_per_unit, precision, final == 1, weights, codes)
    return n_kept, precision


@helper
def _list_active(phases: Phases, start: int, stride: int, step: float, spare: np.ndarray) -> int:
    """List in `spare` the vectors above ACTIVE_ENERGY, among one in `stride`. Taps are fitted to these alone."""
    count = 0
    for at in range(start, start + spare.size * LANES, stride * LANES):
        target = load_target(phases, at)
        spare[count] = at
        count += total(target * target) > ACTIVE_ENERGY * step * step
    return count


@helper
def _sample_taps(
    phases: Phases,
    columns: np.ndarray,
    active: np.ndarray,
    n_sampled: int,
    step: float,
    weights: np.ndarray,
    n_taps: int,
    own_share: float,
    design: np.ndarray,
) -> None:
    """Rows of taps and last the residual left by `weights`, each sample divided by its local deviation."""
    for index in range(n_sampled):
        at = sampled(active, index, n_sampled)
        valid = load(phases.valid, at) != 0
        residual = where(valid, load(phases.targets, at) - linear_mean(phases.values, columns, at, weights, n_taps), 0)
        energy = residual * residual
        local = total(magnitude(residual)) * float32(DEVIATION_PER_MAGNITUDE / LANES)
        variance = energy * own_share + (local * local * (1 - own_share) + NOISE_FLOOR * step * step)
        weight = where(valid, float32(1) / root(variance), 0)
        centre = load(phases.values, at + columns[CENTRE])
        for row in range(n_taps):
            store(design, row * PITCH + index * LANES, tap(phases.values, columns, at, row, centre) * weight)
        store(design, n_taps * PITCH + index * LANES, residual * weight)


@inlined
def _chance_gain(factor: np.ndarray, n_taps: int, n_sampled: int, n_vectors: int) -> float:
    """What a useless tap seems to gain in the sample, and then loses in the vectors that were not sampled."""
    variance = factor[n_taps * GRAM_PITCH + n_taps] ** 2 / (n_sampled * LANES)
    exposure = 0.0 if n_sampled == n_vectors else 2 - n_sampled / n_vectors
    return variance * exposure


@inlined
def _count_paying(
    factor: np.ndarray, n_taps: int, weights: np.ndarray, chance: float, bits_per_unit: float, gains: np.ndarray
) -> int:
    """How many of the first taps save the most bits. Set `gains` to the root of the energy that each removes."""
    saved = 0.0
    most_saved = BITS_PER_PREDICTOR
    n_kept = 0
    for k in range(n_taps):
        gains[k] = factor[n_taps * GRAM_PITCH + k]
        for i in range(k, n_taps):
            gains[k] += factor[uint64(i * GRAM_PITCH + k)] * weights[i]
        saved += (gains[k] ** 2 - chance) * bits_per_unit - BITS_PER_TAP
        if saved > most_saved:
            most_saved = saved
            n_kept = k + 1
    return n_kept


@inlined
def _precision(factor: np.ndarray, n_kept: int, bits_per_unit: float) -> int:
    log_pivots = 0.0
    for k in range(n_kept):
        log_pivots += math.log2(factor[k * GRAM_PITCH + k]) / n_kept
    precision = round(log_pivots + 0.5 * math.log2(bits_per_unit / ROUNDING_LOSS_DIVISOR))
    return min(max(precision, MIN_TAP_PRECISION), MAX_TAP_PRECISION)


@inlined
def _solve(
    factor: np.ndarray,
    gains: np.ndarray,
    n_kept: int,
    chance: float,
    bits_per_unit: float,
    precision: int,
    rounded: bool,
    weights: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Back substitution. If `rounded`, earlier taps make up for the rounding of later ones."""
    fill(weights, 0, MAX_TAPS, 0)
    for k in range(n_kept - 1, -1, -1):
        for i in range(k + 1, n_kept):
            gains[k] -= factor[uint64(i * GRAM_PITCH + k)] * weights[i]
        weight = 0.0
        if not math.isnan(gains[k]):
            weight = min(max(gains[k] / factor[k * GRAM_PITCH + k], -MAX_WEIGHT), MAX_WEIGHT)
        useful = (gains[k] ** 2 - chance) * bits_per_unit > MIN_TAP_SAVING
        codes[k] = round(weight * (1 << precision)) if useful else 0
        weights[k] = codes[k] / (1 << precision) if rounded else weight
