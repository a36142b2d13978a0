"""A pass's side information: its step, its linear models, and which of its vectors hold anything."""

import math

import numpy as np
from numpy import float32, float64, int64

from nnlpzip.codec.bitstream.entropy.rans import (
    ENCODING,
    NUMBER_CONTEXTS,
    Coder,
    code_bit,
    code_raw,
    code_signed,
    code_unsigned,
)
from nnlpzip.codec.bitstream.passes.context import MIN_BASE, Predictor, linear_mean
from nnlpzip.codec.bitstream.passes.geometry import (
    CENTRE,
    GROUP_ENDS,
    GROUPS,
    MAX_TAPS,
    N_GROUPS,
    N_TAPS,
    OWN_START,
    SIGNED,
)
from nnlpzip.codec.bitstream.passes.phases import Phases, load_target
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, POWERS
from nnlpzip.codec.encoder.passes.fitting import (
    MAX_PRECISION,
    MIN_PRECISION,
    N_SCALES,
    count_sampled,
    fit_scales,
    fit_taps,
    sample_scales,
)
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    count_true,
    fill,
    load,
    magnitude,
    maximum,
    nearest,
    opaque,
    scratch,
    splat,
    store,
    total,
    where,
)

# Adaptive contexts: single bits first, then kinds of numbers.
HAS_TAPS, ANY_LIVE, ALL_LIVE, HAS_GAIN, HAS_SCALES, LIVE = 0, 2, 4, 5, 6, 32
TRIM, STEP, GAIN, NEAR_TAP, MIDDLE_TAP, FAR_TAP, SCALE = (NUMBER_CONTEXTS * index for index in range(3, 10))
SIDE_RECORDS = 8192  # The most that a pass records beside its flags and indices.

MIN_FITTED_VECTORS, SCANNED_VECTORS = 3, 256
GAIN_BITS, SCALES_BITS = 120, 1500  # A pass must hold this much to pay for a gain, or for all its scale weights.
TRIM_BITS, TRIMS_PER_OCTAVE = 3000, 16  # A larger one also pays to undo the rounding of those weights.
ZERO_SCALE_CODE = 15  # Code c > 0 is the weight 2**((c - 15) / 2).
DEFAULT_SCALES = np.array([3, 2, 2, 2, 2, 4, 4, 4, 3, 3, 4, 8], float32)
ACTIVE_ENERGY = 1.0
MOSTLY_LIVE = 0.97  # Past this share, flags cost as much as the zeros that they skip.
LIVE_ENERGY = 2.2  # Below this, in steps squared above a floor of 1, a vector is not worth its indices.


@inlined
def power_of_two(code: int) -> float32:
    """2**(code / OCTAVE_STEPS), the same on every machine."""
    octaves = min(max(code // OCTAVE_STEPS, -31), 31)
    return float32(POWERS[code % OCTAVE_STEPS] * (1 << (octaves + 31)) / (1 << 31))


@helper
def code_means(
    coder: Coder,
    phases: Phases,
    columns: np.ndarray,
    n_vectors: int,
    step: float,
    options: PassOptions,
    weights: np.ndarray,
    active: np.ndarray,
    design: np.ndarray,
) -> None:
    """Code the pass's taps, and set its values to what they predict."""
    codes = scratch(MAX_TAPS, int64)
    start, n_taps, precision = columns[OWN_START], 0, 0
    if n_vectors >= MIN_FITTED_VECTORS:
        stride, n_active = min(n_vectors // SCANNED_VECTORS, options.thinning // 3) | 1, 0
        if coder.state[ENCODING] and options.n_taps:
            n_active = _list_active(phases, start, n_vectors, stride, step, active)
        if n_active >= MIN_FITTED_VECTORS:
            n_tried = min(columns[N_TAPS], options.n_taps, 2 + n_active)
            n_taps, precision = fit_taps(
                phases, columns, active[:n_active], stride, step, n_tried, options.thinning, weights, codes, design
            )
        if code_bit(coder, HAS_TAPS + (n_vectors > 32), int64(n_taps > 0)):
            n_taps = min(1 + code_raw(coder, n_taps - 1, 5), columns[N_TAPS])
            precision = MIN_PRECISION + code_raw(coder, precision - MIN_PRECISION, 4)
    for index in range(n_taps):
        context = NEAR_TAP if index < 4 else MIDDLE_TAP if index < 12 else FAR_TAP
        weights[index] = code_signed(coder, context, codes[index]) / (1 << min(precision, MAX_PRECISION))
    if not n_taps:
        fill(phases.values, start, start + n_vectors * LANES, 0)
        return
    for at in range(start, start + n_vectors * LANES, LANES):
        mean = linear_mean(phases.values, columns, at, weights, n_taps)
        store(phases.values, at, where(load(phases.valid, at) != 0, nearest(mean) if options.whole else mean, 0))


@helper
def _list_active(phases: Phases, start: int, n_vectors: int, stride: int, step: float, active: np.ndarray) -> int:
    """The vectors with enough energy that predicting some of it would be felt. Taps are fitted to these alone."""
    count = 0
    for at in range(start, start + n_vectors * LANES, stride * LANES):
        target = load_target(phases, at)
        active[count] = at
        count += total(target * target) > ACTIVE_ENERGY * step * step
    return count


@helper
def code_live(
    coder: Coder, phases: Phases, columns: np.ndarray, n_vectors: int, step: float, rounding: bool, live: np.ndarray
) -> tuple[int, float]:
    """List in `live` the vectors that get indices, and zero the others. Return their count and the others' error."""
    start, per_step, encoding = columns[OWN_START], float32(1) / step, coder.state[ENCODING] != 0
    n_live, n_valid, errors = 0, 0, splat(0, float32)
    for vector in range(n_vectors):
        at = start + vector * LANES
        flag = int(count_true(load(phases.valid, at) != 0) > 0) - 1  # -1 marks a vector of padding.
        if flag == 0 and encoding:
            residual = load_target(phases, at) - load(phases.values, at)
            energy = residual * residual * (per_step * per_step)
            if rounding:
                flag = int(count_true(magnitude(residual) > step) > 0)
            else:
                flag = opaque(total(maximum(energy - 1, 0)) > LIVE_ENERGY)
            errors += energy * float32(1 - flag)
        live[vector] = flag
        n_valid, n_live = n_valid + (flag >= 0), n_live + (flag > 0)
    any_live = n_valid > 0 and code_bit(coder, ANY_LIVE + (n_vectors > 8), int64(n_live > 0)) == 1
    all_live = any_live and (n_valid == 1 or code_bit(coder, ALL_LIVE, int64(n_live > MOSTLY_LIVE * n_valid)) == 1)
    if any_live and not all_live:
        for vector in range(n_vectors):  # Apart from the coding, so that neither waits for the other.
            live[vector] |= _activity(phases, columns, start + vector * LANES, per_step) << 1

    n_live = flag = 0
    for vector in range(n_vectors):
        at, known = start + vector * LANES, live[vector]
        if known < 0 or not any_live:
            flag = 0
        else:
            flag = 1 if all_live else code_bit(coder, LIVE + (known & -2) + flag, known & 1)
        live[n_live] = at
        n_live += flag
        if not all_live or known < 0:
            store(phases.residuals, at, splat(0, float32))
    return n_live, 0.0 if all_live else total(errors) * step * step


@inlined
def _activity(phases: Phases, columns: np.ndarray, at: int, per_step: float) -> int:
    """0 to 29: how much the vector's coarse cells hold, and how much its nearest details."""
    details = splat(0, float32)
    for index in range(8):
        details += magnitude(load(phases.residuals, at + columns[SIGNED + index]))
    near, coarse = total(details) * per_step, total(magnitude(load(phases.residuals, at + columns[CENTRE]))) * per_step
    near_class = int64(near > 0) + (near > 6) + (near > 16) + (near > 40) + (near > 100)
    return 5 * near_class + (coarse > 0) + (coarse > 5) + (coarse > 14) + (coarse > 40)


@helper
def code_scales(
    coder: Coder,
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    step: float,
    options: PassOptions,
    predictor: Predictor,
    design: np.ndarray,
) -> bool:
    """Set the pass's scale weights: the defaults, the defaults with a gain, or fitted ones. True unless defaults."""
    scales, fitted, sums = predictor.scales, scratch(N_SCALES, float64), scratch(N_SCALES, float64)
    summed, start = float32(0), GROUPS
    for group in range(N_GROUPS):
        end = columns[GROUP_ENDS + group] if group < N_GROUPS - 1 else start + phases.hints.size
        scales[group] = DEFAULT_SCALES[group] if end > start else 0
        predictor.shares[group] = float32(1) / step / float32(max(end - start, 1) if group < N_GROUPS - 1 else 1)
        summed, start = summed + scales[group], end
    for group in range(N_GROUPS):
        scales[group] /= summed
    scales[N_GROUPS] = MIN_BASE
    if live.size < 2:
        return False

    bits, gain, n_sampled = 0.0, 1.0, count_sampled(live.size, 32, options.thinning)
    if coder.state[ENCODING]:
        bits, gain = sample_scales(phases, columns, live, n_sampled, step, predictor, design)
        if live.size >= 16 and bits > SCALES_BITS:
            fit_scales(design, n_sampled, predictor.scales, gain, fitted, sums)
    if live.size >= 16 and code_bit(coder, HAS_SCALES, int64(bits > SCALES_BITS)):
        wanted_sum = rounded_sum = 1e-9
        for group in range(N_SCALES):
            if scales[group] != 0:
                wanted = _log_code(fitted[group], 2) + ZERO_SCALE_CODE if coder.state[ENCODING] else 0
                code = min(code_unsigned(coder, SCALE + NUMBER_CONTEXTS * group, max(wanted - 3, 0)), 64)
                scales[group] = power_of_two((code + 3 - ZERO_SCALE_CODE) * (OCTAVE_STEPS // 2)) if code else 0
                wanted_sum, rounded_sum = (
                    wanted_sum + fitted[group] * sums[group],
                    rounded_sum + scales[group] * sums[group],
                )
        trim = (
            _log_code(wanted_sum / rounded_sum, TRIMS_PER_OCTAVE) if coder.state[ENCODING] and bits > TRIM_BITS else 0
        )
        factor = power_of_two(code_signed(coder, TRIM, trim) * (OCTAVE_STEPS // TRIMS_PER_OCTAVE))
        for group in range(N_SCALES):
            scales[group] *= factor
        return True
    if not code_bit(coder, HAS_GAIN, int64(bits > GAIN_BITS)):
        return False
    factor = power_of_two(code_signed(coder, GAIN, _log_code(gain, 2)) * (OCTAVE_STEPS // 2))
    for group in range(N_SCALES):
        scales[group] *= factor
    return True


@helper
def _log_code(value: float, per_octave: int) -> int:
    return round(math.log2(min(max(value, 1e-9), 1e9)) * per_octave)
