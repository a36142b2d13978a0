"""From a sample's coded neighbours to its mean, scale and table. Encoder and decoder run the very same code."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32, uint64

from nnlpzip.codec.bitstream.constants import (
    BASE_SCALE_INPUT,
    BYTE_UNIT,
    FIRST_WIDE_LOW_BITS,
    GROUP_INPUTS,
    INPUT_ZERO,
    LATTICE_GENTLE_START,
    LATTICE_STEEP_SLOPE,
    LATTICE_STEEP_START,
    LOG_INPUT_FLOOR,
    LOG_INPUT_SHIFT,
    LOWEST_OCTAVE,
    MAX_BASE_SCALE,
    MAX_WIDE_OCTAVES,
    MIN_BASE_SCALE,
    N_FACES,
    N_GROUPS,
    N_PLAIN_SCALES,
    N_SHAPES,
    N_SIGNED_NEIGHBOURS,
    OUTPUT_UNIT,
    RESIDUAL_INPUTS,
    ROUNDING_INPUT,
    SCALE_MAP_GROUP,
    SCALES_PER_OCTAVE,
    SOFT_INPUT_DAMPING,
    SPREAD_MARGIN,
)
from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, EMPTY, LATTICE
from nnlpzip.codec.bitstream.passes.geometry import CENTRE, COARSE_TAPS, FACES, GROUP_ENDS, GROUPS, SIGNED, TAPS
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.quads import pack_quads
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    load,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    where,
)

GROUP_MEANS_SIZE = N_GROUPS * LANES
_MAX_OCTAVES = 32  # Any clip past the last table gives the same bits. This one keeps products within an int16.
_HALF_UNIT_BITS = OUTPUT_UNIT.bit_length() - 2  # A shift by this divides by OUTPUT_UNIT / 2.
_RECIPROCAL_BITS = 10
_PER_OCTAVE = -(-(1 << _RECIPROCAL_BITS) // SCALES_PER_OCTAVE)  # With that shift, it divides by SCALES_PER_OCTAVE.
_FLOAT_BIAS = 127  # Of a float32's exponent.
_ROUNDER = 3 << 22  # Adding it to a float32 leaves the nearest whole number in the low bits,
_ROUNDER_BITS = 0x4B400000  # above these.


class Predictor(NamedTuple):
    """The linear model of one pass's base scale."""

    scales: np.ndarray  # float32 (N_SCALE_WEIGHTS,): the weights of the groups' mean magnitudes, and a constant
    shares: np.ndarray  # float32 (N_GROUPS,): what takes each group's sum to a mean in steps


@inlined
def log2_units(positive: Vector) -> Vector:
    """OUTPUT_UNIT * log2, exact at powers of two and linear between them."""
    return (reinterpret(positive, int32) >> 15) - _FLOAT_BIAS * OUTPUT_UNIT


@inlined
def from_log2_units(units: Vector) -> Vector:
    return reinterpret(units + _FLOAT_BIAS * OUTPUT_UNIT << 15, float32)


@inlined
def tap(values: np.ndarray, columns: np.ndarray, at: int, index: int, centre: Vector) -> Vector:
    value = load(values, at + columns[uint64(TAPS + index)])
    return value - centre if columns[COARSE_TAPS] >> index & 1 else value


@inlined
def linear_mean(values: np.ndarray, columns: np.ndarray, at: int, weights: np.ndarray, n_taps: int) -> Vector:
    centre = load(values, at + columns[CENTRE])
    mean = splat(0, float32)
    for index in range(n_taps):
        weight = weights[uint64(index)]
        if weight != 0:
            mean += tap(values, columns, at, index, centre) * weight
    return mean


@inlined
def base_scale(
    phases: Phases, columns: np.ndarray, at: int, predictor: Predictor, means: np.ndarray, lazy: bool
) -> Vector:
    """Put each group's mean magnitude in `means`, and weigh them. If `lazy`, skip the groups of no weight."""
    scales, shares = predictor
    base = splat(scales[N_GROUPS] + float32(MIN_BASE_SCALE), float32)
    start = GROUPS
    for group in range(SCALE_MAP_GROUP):
        end = columns[uint64(GROUP_ENDS + group)]
        if not lazy or scales[group] != 0:
            summed = splat(0, float32)
            while start < end:  # Every group has an even number of members.
                first = load(phases.residuals, at + columns[uint64(start)])
                second = load(phases.residuals, at + columns[uint64(start + 1)])
                summed += magnitude(first) + magnitude(second)
                start += 2
            summed *= shares[group]
            base += summed * scales[group]
            store(means, group * LANES, summed)
        start = end
    mapped = load(phases.scale_map, at) * shares[SCALE_MAP_GROUP] if phases.scale_map.size else splat(0, float32)
    store(means, SCALE_MAP_GROUP * LANES, mapped)
    return minimum(base + mapped * scales[SCALE_MAP_GROUP], MAX_BASE_SCALE)


@inlined
def signed_input(value: Vector) -> Vector:
    return reinterpret(value + float32(_ROUNDER), int32) - (_ROUNDER_BITS - INPUT_ZERO)


@inlined
def _log_input(value: Vector, origin: Vector) -> Vector:
    return (reinterpret(value + LOG_INPUT_FLOOR, int32) - origin) >> LOG_INPUT_SHIFT


@inlined
def _store_inputs(inputs: np.ndarray, start: int, first_input: int, four: tuple[Vector, ...]) -> None:
    store(inputs, start + (first_input >> 2) * LANES, pack_quads(four[0], four[1], four[2], four[3]))


@inlined
def gather_inputs(
    phases: Phases,
    columns: np.ndarray,
    at: int,
    step: float,
    predictor: Predictor,
    fitted: bool,
    rounding: bool,
    means: np.ndarray,
    inputs: np.ndarray,
    start: int,
) -> Vector:
    """Write the network's inputs for the 32 cells from `at` on, and return their base scale."""
    base = base_scale(phases, columns, at, predictor, means, False)
    origin = reinterpret(base + LOG_INPUT_FLOOR, int32) - (INPUT_ZERO << LOG_INPUT_SHIFT)
    spread = (base + float32(SPREAD_MARGIN)) * step

    for quad in range(N_GROUPS // 4):
        _store_inputs(inputs, start, GROUP_INPUTS + 4 * quad, _group_inputs(means, 4 * quad, origin))

    log_base = (origin >> (LOG_INPUT_SHIFT + 1)) - _FLOAT_BIAS * BYTE_UNIT // 2 + 3 * INPUT_ZERO // 2
    log_constant = (_log_input(splat(predictor.scales[N_GROUPS], float32), origin) >> 1) + INPUT_ZERO // 2
    constant_weight = log_constant if fitted else splat(INPUT_ZERO + BYTE_UNIT, int32)
    n_valid = load(phases.valid, at + columns[FACES])
    for face in range(1, N_FACES):
        n_valid += load(phases.valid, at + columns[FACES + face])
    missing_faces = INPUT_ZERO + (N_FACES - convert(n_valid, int32)) * BYTE_UNIT
    mean = load(phases.values, at)
    soft_mean = signed_input(mean * float32(BYTE_UNIT) / (spread + magnitude(mean) * float32(SOFT_INPUT_DAMPING)))
    _store_inputs(inputs, start, BASE_SCALE_INPUT, (log_base, constant_weight, missing_faces, soft_mean))

    is_rounding = splat(INPUT_ZERO + BYTE_UNIT * rounding, int32)
    first_tap, second_tap, third_tap = _tap_inputs(phases.values, columns, at, spread)
    _store_inputs(inputs, start, ROUNDING_INPUT, (is_rounding, first_tap, second_tap, third_tap))

    per_spread = float32(BYTE_UNIT) / spread
    for quad in range(N_SIGNED_NEIGHBOURS // 4):
        residuals = _residual_inputs(phases.residuals, columns, at, SIGNED + 4 * quad, per_spread)
        _store_inputs(inputs, start, RESIDUAL_INPUTS + 4 * quad, residuals)
    return base


@inlined
def _group_inputs(means: np.ndarray, first: int, origin: Vector) -> tuple[Vector, ...]:
    return (
        _log_input(load(means, first * LANES), origin),
        _log_input(load(means, (first + 1) * LANES), origin),
        _log_input(load(means, (first + 2) * LANES), origin),
        _log_input(load(means, (first + 3) * LANES), origin),
    )


@inlined
def _tap_inputs(values: np.ndarray, columns: np.ndarray, at: int, spread: Vector) -> tuple[Vector, ...]:
    centre = load(values, at + columns[CENTRE])
    first = tap(values, columns, at, 0, centre)
    second = tap(values, columns, at, 1, centre)
    third = tap(values, columns, at, 2, centre)
    size = magnitude(first) + magnitude(second) + magnitude(third)
    per_size = float32(BYTE_UNIT) / (spread + size * float32(SOFT_INPUT_DAMPING))
    return signed_input(first * per_size), signed_input(second * per_size), signed_input(third * per_size)


@inlined
def _residual_inputs(
    residuals: np.ndarray, columns: np.ndarray, at: int, first: int, per_spread: Vector
) -> tuple[Vector, ...]:
    return (
        signed_input(load(residuals, at + columns[first]) * per_spread),
        signed_input(load(residuals, at + columns[first + 1]) * per_spread),
        signed_input(load(residuals, at + columns[first + 2]) * per_spread),
        signed_input(load(residuals, at + columns[first + 3]) * per_spread),
    )


@inlined
def choose_table(log_scale: Vector, shape: Vector, valid: Vector) -> Vector:
    """The `table` of entropy/indices.py. Cells that are not valid get the narrowest, where a zero is nearly free."""
    above_lowest = convert(
        minimum(maximum(log_scale - LOWEST_OCTAVE * OUTPUT_UNIT, 0), _MAX_OCTAVES * OUTPUT_UNIT), int16
    )
    scale = above_lowest * (SCALES_PER_OCTAVE // 2) >> _HALF_UNIT_BITS
    past = minimum(scale - N_PLAIN_SCALES, MAX_WIDE_OCTAVES * SCALES_PER_OCTAVE - 1)
    octaves = (past * _PER_OCTAVE) >> _RECIPROCAL_BITS
    scale = where(past >= 0, N_PLAIN_SCALES + past - octaves * SCALES_PER_OCTAVE, scale)
    lattice_scale = minimum(LATTICE_STEEP_START + LATTICE_STEEP_SLOPE * shape, LATTICE_GENTLE_START + shape)
    lattice = where(scale >= lattice_scale, splat(LATTICE, int16), 0)
    n_low_bits = where(past >= 0, octaves + FIRST_WIDE_LOW_BITS, 0)
    context = scale * N_SHAPES + shape
    return where(valid, context << CONTEXT_SHIFT | lattice | n_low_bits, EMPTY)
