"""The encoder's choice of each pass's linear models, by weighted least squares on a sample of its vectors."""

import math

import numpy as np
from numpy import float32, float64, int64, uint64

from nnlpzip.codec.bitstream.network.model import UNIT
from nnlpzip.codec.bitstream.passes.context import Predictor, base_scale, linear_mean, log2_units, tap
from nnlpzip.codec.bitstream.passes.geometry import CENTRE, MAX_TAPS, N_GROUPS
from nnlpzip.codec.bitstream.passes.phases import Phases, load_target
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    convert,
    fill,
    load,
    magnitude,
    minimum,
    root,
    scratch,
    splat,
    store,
    total,
    where,
)

MAX_SAMPLE_VECTORS = 509
PITCH = MAX_SAMPLE_VECTORS * LANES
GRAM_PITCH = MAX_TAPS + 4
GRAM_SIZE = GRAM_PITCH * GRAM_PITCH
DESIGN_SIZE = GRAM_PITCH * PITCH
MEANS_SIZE = N_GROUPS * LANES
N_SCALES = N_GROUPS + 1
SCALE_SWEEPS = 24

# A residual of variance v, in steps squared, costs about log2(v + NOISE_FLOOR) / 2 in bits and distortion together.
NOISE_FLOOR = 0.3
BITS_PER_UNIT = 0.5 / math.log(2)
MIN_PRECISION, MAX_PRECISION = 3, 18
BITS_PER_TAP, BITS_PER_PREDICTOR = 10.0, 60.0


@inlined
def count_sampled(n_vectors: int, least: int, thinning: int) -> int:
    return min(n_vectors, least + n_vectors // thinning, MAX_SAMPLE_VECTORS)


@helper
def _gram(design: np.ndarray, n_rows: int, n_vectors: int, gram: np.ndarray) -> None:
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
def _cholesky(gram: np.ndarray, n_rows: int) -> None:
    """In place. The ridge covers float32's rounding in the sums."""
    for i in range(n_rows):
        for j in range(i + 1):
            rest = gram[uint64(i * GRAM_PITCH + j)]
            ridge = 2e-7 * rest + 1e-4
            for k in range(j):
                rest -= gram[uint64(i * GRAM_PITCH + k)] * gram[uint64(j * GRAM_PITCH + k)]
            rest = math.sqrt(max(rest, 0.0) + ridge) if i == j else rest / gram[uint64(j * GRAM_PITCH + j)]
            gram[uint64(i * GRAM_PITCH + j)] = rest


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
        at = active[(2 * index + 1) * active.size // (2 * n_sampled)]
        valid = load(phases.valid, at) != 0
        residual = where(valid, load(phases.targets, at) - linear_mean(phases.values, columns, at, weights, n_taps), 0)
        energy = residual * residual
        local = total(magnitude(residual)) * float32(1.25 / LANES)
        variance = energy * own_share + (local * local * (1 - own_share) + NOISE_FLOOR * step * step)
        weight, centre = where(valid, float32(1) / root(variance), 0), load(phases.values, at + columns[CENTRE])
        for row in range(n_taps):
            store(design, row * PITCH + index * LANES, tap(phases.values, columns, at, row, centre) * weight)
        store(design, n_taps * PITCH + index * LANES, residual * weight)


@helper
def fit_taps(
    phases: Phases,
    columns: np.ndarray,
    active: np.ndarray,
    stride: int,
    step: float,
    n_taps: int,
    thinning: int,
    weights: np.ndarray,
    codes: np.ndarray,
    design: np.ndarray,
) -> tuple[int, int]:
    """Set `codes` to the weights that pay for their own bits in the `active` vectors, which are one in `stride`.

    Return their count and their fractional bits.
    """
    gram, gains = scratch(GRAM_SIZE, float64), scratch(MAX_TAPS, float64)
    n_vectors = active.size * stride
    n_wanted = min(count_sampled(n_vectors, 4 * n_taps // 3, thinning), active.size)
    fill(weights, 0, MAX_TAPS, 0)
    n_kept, precision = 0, 0
    for final in range(2):  # A rough fit shows each sample's true deviation, which weighs it in the final one.
        n_sampled = n_wanted if final else min(active.size, 8 + n_wanted // 5)
        _sample_taps(phases, columns, active, n_sampled, step, weights, n_taps, float32(0.1 + 0.25 * final), design)
        _gram(design, n_taps + 1, n_sampled, gram)
        _cholesky(gram, n_taps + 1)
        last, bits_per_unit = n_taps * GRAM_PITCH, BITS_PER_UNIT * n_vectors / n_sampled
        chance = gram[last + n_taps] ** 2 / (n_sampled * LANES) * (2 - n_sampled / n_vectors - (n_sampled == n_vectors))

        saved, most_saved, log_pivots, n_kept = 0.0, BITS_PER_PREDICTOR, 0.0, 0
        for k in range(n_taps):
            gains[k] = gram[last + k]
            for i in range(k, n_taps):
                gains[k] += gram[uint64(i * GRAM_PITCH + k)] * weights[i]
            saved += (gains[k] ** 2 - chance) * bits_per_unit - BITS_PER_TAP
            if saved > most_saved:
                most_saved, n_kept = saved, k + 1
        if not final and not n_kept and n_sampled == n_vectors:
            break
        for k in range(n_kept):
            log_pivots += math.log2(gram[k * GRAM_PITCH + k]) / n_kept
        precision = min(max(round(log_pivots + 0.5 * math.log2(bits_per_unit / 24)), MIN_PRECISION), MAX_PRECISION)

        fill(weights, 0, MAX_TAPS, 0)
        for k in range(n_kept - 1, -1, -1):  # Earlier taps make up for the rounding of later ones.
            for i in range(k + 1, n_kept):
                gains[k] -= gram[uint64(i * GRAM_PITCH + k)] * weights[i]
            weight = min(max(gains[k] / gram[k * GRAM_PITCH + k], -64.0), 64.0) if gains[k] == gains[k] else 0.0
            useful = (gains[k] ** 2 - chance) * bits_per_unit > 2
            codes[k] = round(weight * (1 << precision)) if useful else 0
            weights[k] = codes[k] / (1 << precision) if final else weight
    return n_kept, precision


@helper
def sample_scales(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    n_sampled: int,
    step: float,
    predictor: Predictor,
    design: np.ndarray,
) -> tuple[float, float]:
    """Rows of the means of the groups that are not empty, a constant, and last the residuals' magnitudes.

    Each sample is divided by its scale. Return roughly how many bits the pass holds, and the best gain on the
    weights that `predictor` came with.
    """
    means, n_live, per_step = scratch(MEANS_SIZE, float32), live.size, float32(1) / step
    bits = measured = expected = splat(0, float32)
    for index in range(n_sampled):
        at = live[(2 * index + 1) * n_live // (2 * n_sampled)]
        size = magnitude(load_target(phases, at) - load(phases.values, at)) * per_step
        size = where(size < 1, 0, size)
        base = base_scale(phases, columns, at, predictor, means, True)
        weight = where(
            load(phases.valid, at) != 0, float32(1) / (base + (total(size) * float32(0.01) + float32(0.3))), 0
        )
        size = minimum(size * weight, 16)
        place = index * LANES
        for group in range(N_GROUPS):
            if predictor.scales[group] != 0:
                store(design, place, load(means, group * LANES) * weight)
                place += PITCH
        store(design, place, weight)
        store(design, place + PITCH, size)
        bits += where(size > 0, convert(log2_units(size / weight), float32) * (1 / UNIT) + 2.5, 0)
        measured, expected = measured + size, expected + base * weight
    return total(bits) * n_live / n_sampled, (total(measured) + 1) / (total(expected) + 1)


@helper
def fit_scales(
    design: np.ndarray, n_sampled: int, scales: np.ndarray, gain: float, fitted: np.ndarray, sums: np.ndarray
) -> None:
    """Put in `fitted` the non-negative weights that best predict the residuals' magnitudes, and in `sums` what
    each weight multiplies on average. The design holds only the rows whose `scales` are not zero.
    """
    gram, rows, n_rows = scratch(GRAM_SIZE, float64), scratch(N_SCALES, int64), 0
    for row in range(N_SCALES):
        rows[n_rows] = row
        n_rows += scales[row] != 0
    _gram(design, n_rows + 1, n_sampled, gram)
    weights, slopes, rates = scratch(N_SCALES, float64), scratch(N_SCALES, float64), scratch(N_SCALES, float64)
    for i in range(n_rows):
        weights[i], slopes[i] = scales[rows[i]] * gain, gram[uint64(n_rows * GRAM_PITCH + i)]
        rates[i] = 1.4 / gram[uint64(i * GRAM_PITCH + i)] if gram[uint64(i * GRAM_PITCH + i)] > 0 else 0.0
        for j in range(i):
            gram[uint64(j * GRAM_PITCH + i)] = gram[uint64(i * GRAM_PITCH + j)]
    for i in range(n_rows):
        for j in range(n_rows):
            slopes[j] -= gram[uint64(i * GRAM_PITCH + j)] * weights[i]
    for _ in range(SCALE_SWEEPS):
        for i in range(n_rows):
            change = max(slopes[i] * rates[i], -weights[i]) if rates[i] else -weights[i]
            weights[i] += change
            if change != 0:
                for j in range(n_rows):
                    slopes[j] -= gram[uint64(i * GRAM_PITCH + j)] * change
    for i in range(n_rows):
        fitted[rows[i]], sums[rows[i]] = weights[i], gram[uint64((n_rows - 1) * GRAM_PITCH + i)]
