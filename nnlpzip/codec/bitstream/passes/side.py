"""A pass's side information: its step, its linear models, and which of its vectors hold anything."""

import numpy as np
from numpy import float32, int64

from nnlpzip.codec.bitstream.constants import (
    ALL_LIVE_CONTEXT,
    ANY_LIVE_CONTEXT,
    COARSE_ACTIVITY_EDGES,
    DEFAULT_SCALE_WEIGHTS,
    DETAIL_ACTIVITY_EDGES,
    FAR_TAP_CONTEXT,
    FIRST_FAR_TAP,
    FIRST_MIDDLE_TAP,
    HAS_GAIN_CONTEXT,
    HAS_SCALE_WEIGHTS_CONTEXT,
    HAS_TAPS_CONTEXT,
    LIVE_FLAG_CONTEXT,
    MAX_POWER_OCTAVES,
    MAX_SCALE_WEIGHT_CODE,
    MAX_STEP_CODE,
    MAX_TAPS,
    MIDDLE_TAP_CONTEXT,
    MIN_BASE_SCALE,
    MIN_SCALE_GAIN_VECTORS,
    MIN_SCALE_WEIGHTS_VECTORS,
    MIN_TAP_PRECISION,
    MIN_TAPS_VECTORS,
    N_ACTIVITY_NEIGHBOURS,
    N_GROUPS,
    N_SCALE_WEIGHTS,
    NEAR_TAP_CONTEXT,
    NUMBER_CONTEXTS,
    OCTAVE_STEPS,
    SCALE_GAIN_CONTEXT,
    SCALE_MAP_GROUP,
    SCALE_WEIGHT_CODES_PER_OCTAVE,
    SCALE_WEIGHT_CONTEXT,
    SMALL_LIVE_PASS_VECTORS,
    SMALL_TAPS_PASS_VECTORS,
    STEP_CHANGE_CONTEXT,
    TAP_COUNT_BITS,
    TAP_PRECISION_BITS,
    TRIM_CODES_PER_OCTAVE,
    TRIM_CONTEXT,
    UNIT_SCALE_WEIGHT_CODE,
)
from nnlpzip.codec.bitstream.entropy.rans import Coder, code_bit, code_raw, code_signed, code_unsigned
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.context import Predictor, linear_mean
from nnlpzip.codec.bitstream.passes.geometry import CENTRE, GROUP_ENDS, GROUPS, N_TAPS, OWN_START, SIGNED
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.transforms.portable import POWERS
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import LANES, count_true, fill, load, magnitude, nearest, scratch, splat, store, total, where

SIDE_RECORDS = 8192  # Memory only: room for all that a pass records beside its flags and indices.
PADDING = -1  # Stands for the flag of a vector that has no valid cell.
_DEFAULT_WEIGHTS = np.array(DEFAULT_SCALE_WEIGHTS, float32)


@inlined
def clipped_power_of_two(code: int) -> float32:
    """Q(code) in the format: `portable.power_of_two` as a float32, which no code of a damaged stream can overflow."""
    octaves = min(max(code // OCTAVE_STEPS, -MAX_POWER_OCTAVES), MAX_POWER_OCTAVES)
    return float32(POWERS[code % OCTAVE_STEPS] * (1 << (octaves + MAX_POWER_OCTAVES)) / (1 << MAX_POWER_OCTAVES))


@inlined
def code_step(coder: Coder, step_code: int, wanted: int) -> int:
    """The pass's step code, given that of the one before."""
    change = code_signed(coder, STEP_CHANGE_CONTEXT, wanted - step_code)
    return min(max(step_code + change, -MAX_STEP_CODE), MAX_STEP_CODE)


@inlined
def code_means(
    coder: Coder,
    phases: Phases,
    columns: np.ndarray,
    spare: np.ndarray,
    step: float,
    whole: bool,
    encoder: PassChoices | None,
) -> None:
    """Code the pass's taps, and set its values to what they predict. `spare` has an item for each vector."""
    codes = scratch(MAX_TAPS, int64)
    weights = scratch(MAX_TAPS, float32)
    n_taps = precision = 0
    if spare.size >= MIN_TAPS_VECTORS:
        fill(codes, 0, MAX_TAPS, 0)
        if encoder is not None:
            n_taps, precision = encoder.choose_taps(phases, columns, spare, step, codes)
        n_taps = _code_taps(coder, columns, spare.size, n_taps, precision, codes, weights)
    _set_means(phases, columns, spare.size, weights, n_taps, whole)


@helper
def _code_taps(
    coder: Coder,
    columns: np.ndarray,
    n_vectors: int,
    n_taps: int,
    precision: int,
    codes: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Set `weights`, and return their count."""
    if not code_bit(coder, HAS_TAPS_CONTEXT + (n_vectors > SMALL_TAPS_PASS_VECTORS), int64(n_taps > 0)):
        return 0
    n_taps = min(1 + code_raw(coder, n_taps - 1, TAP_COUNT_BITS), columns[N_TAPS])
    precision = MIN_TAP_PRECISION + code_raw(coder, precision - MIN_TAP_PRECISION, TAP_PRECISION_BITS)
    for index in range(n_taps):
        if index < FIRST_MIDDLE_TAP:
            context = NEAR_TAP_CONTEXT
        elif index < FIRST_FAR_TAP:
            context = MIDDLE_TAP_CONTEXT
        else:
            context = FAR_TAP_CONTEXT
        weights[index] = code_signed(coder, context, codes[index]) / (1 << precision)
    return n_taps


@helper
def _set_means(
    phases: Phases, columns: np.ndarray, n_vectors: int, weights: np.ndarray, n_taps: int, whole: bool
) -> None:
    start = columns[OWN_START]
    end = start + n_vectors * LANES
    if not n_taps:
        fill(phases.values, start, end, 0)
        return
    for at in range(start, end, LANES):
        mean = linear_mean(phases.values, columns, at, weights, n_taps)
        store(phases.values, at, where(load(phases.valid, at) != 0, nearest(mean) if whole else mean, 0))


@inlined
def code_live(
    coder: Coder, phases: Phases, columns: np.ndarray, live: np.ndarray, step: float, encoder: PassChoices | None
) -> int:
    """List in `live` where the vectors that get indices start, and zero the others. Return their count."""
    n_candidates = 0
    for vector in range(live.size):
        is_candidate = count_true(load(phases.valid, columns[OWN_START] + vector * LANES) != 0) > 0
        live[vector] = 0 if is_candidate else PADDING
        n_candidates += is_candidate

    any_live = all_live = False
    if encoder is not None:
        any_live, all_live = encoder.choose_live(phases, columns, step, live)
    context = ANY_LIVE_CONTEXT + (live.size > SMALL_LIVE_PASS_VECTORS)
    any_live = n_candidates > 0 and code_bit(coder, context, int64(any_live)) == 1
    all_live = any_live and (n_candidates == 1 or code_bit(coder, ALL_LIVE_CONTEXT, int64(all_live)) == 1)
    return _code_flags(coder, phases, columns, live, step, any_live, all_live)


@helper
def _code_flags(
    coder: Coder, phases: Phases, columns: np.ndarray, live: np.ndarray, step: float, any_live: bool, all_live: bool
) -> int:
    """`live` comes with each vector's flag, and is overwritten by the list."""
    start = columns[OWN_START]
    per_step = float32(1) / step
    if any_live and not all_live:
        for vector in range(live.size):  # Apart from the coding, so that neither waits for the other.
            live[vector] |= _activity(phases, columns, start + vector * LANES, per_step) << 1

    n_live = flag = 0
    for vector in range(live.size):
        at = start + vector * LANES
        known = live[vector]
        if known == PADDING or not any_live:
            flag = 0
        elif all_live:
            flag = 1
        else:
            flag = code_bit(coder, LIVE_FLAG_CONTEXT + (known & -2) + flag, known & 1)
        live[n_live] = at
        n_live += flag
        if not all_live or known == PADDING:
            store(phases.residuals, at, splat(0, float32))
    return n_live


@inlined
def _activity(phases: Phases, columns: np.ndarray, at: int, per_step: float) -> int:
    """0 to 29: how much the vector's nearest details hold, and how much its coarse cells."""
    details = splat(0, float32)
    for index in range(N_ACTIVITY_NEIGHBOURS):
        details += magnitude(load(phases.residuals, at + columns[SIGNED + index]))
    detail_total = total(details) * per_step
    coarse_total = total(magnitude(load(phases.residuals, at + columns[CENTRE]))) * per_step
    activity = 0
    for edge in DETAIL_ACTIVITY_EDGES:
        activity += detail_total > edge
    activity *= len(COARSE_ACTIVITY_EDGES) + 1
    for edge in COARSE_ACTIVITY_EDGES:
        activity += coarse_total > edge
    return activity


@inlined
def code_scales(
    coder: Coder,
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    step: float,
    predictor: Predictor,
    encoder: PassChoices | None,
) -> bool:
    """Set the pass's scale weights: the defaults, the defaults with a gain, or its own. True unless defaults."""
    _set_default_scales(columns, phases.scale_map.size > 0, step, predictor)
    if live.size < MIN_SCALE_GAIN_VECTORS:
        return False
    codes = scratch(N_SCALE_WEIGHTS, int64)
    for group in range(N_SCALE_WEIGHTS):
        codes[group] = 0
    has_weights = has_gain = False
    factor_code = 0
    if encoder is not None:
        has_weights, has_gain, factor_code = encoder.choose_scales(phases, columns, live, step, predictor, codes)
    return _code_scale_weights(coder, live.size, has_weights, has_gain, factor_code, codes, predictor.scales)


@helper
def _set_default_scales(columns: np.ndarray, has_scale_map: bool, step: float, predictor: Predictor) -> None:
    scales, shares = predictor
    summed = float32(0)
    start = GROUPS
    for group in range(N_GROUPS):
        n_members = int(has_scale_map) if group == SCALE_MAP_GROUP else columns[GROUP_ENDS + group] - start
        scales[group] = _DEFAULT_WEIGHTS[group] if n_members else 0
        shares[group] = float32(1) / step / float32(max(n_members, 1))
        summed += scales[group]
        start += n_members
    for group in range(N_GROUPS):
        scales[group] /= summed
    scales[N_GROUPS] = MIN_BASE_SCALE


@helper
def _code_scale_weights(
    coder: Coder,
    n_live: int,
    has_weights: bool,
    has_gain: bool,
    factor_code: int,
    codes: np.ndarray,
    scales: np.ndarray,
) -> bool:
    """`scales` comes with the defaults. Return whether they were changed."""
    if n_live >= MIN_SCALE_WEIGHTS_VECTORS and code_bit(coder, HAS_SCALE_WEIGHTS_CONTEXT, int64(has_weights)):
        for group in range(N_SCALE_WEIGHTS):
            if scales[group] != 0:
                code = code_unsigned(coder, SCALE_WEIGHT_CONTEXT + NUMBER_CONTEXTS * group, codes[group])
                scales[group] = scale_weight(code)
        exponent = code_signed(coder, TRIM_CONTEXT, factor_code) * (OCTAVE_STEPS // TRIM_CODES_PER_OCTAVE)
    elif code_bit(coder, HAS_GAIN_CONTEXT, int64(has_gain)):
        exponent = code_signed(coder, SCALE_GAIN_CONTEXT, factor_code) * (OCTAVE_STEPS // SCALE_WEIGHT_CODES_PER_OCTAVE)
    else:
        return False
    factor = clipped_power_of_two(exponent)
    for group in range(N_SCALE_WEIGHTS):
        scales[group] *= factor
    return True


@inlined
def scale_weight(code: int) -> float32:
    if not code:
        return float32(0)
    above_unit = min(code, MAX_SCALE_WEIGHT_CODE) - UNIT_SCALE_WEIGHT_CODE
    return clipped_power_of_two(above_unit * (OCTAVE_STEPS // SCALE_WEIGHT_CODES_PER_OCTAVE))
