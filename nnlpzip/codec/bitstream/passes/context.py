"""From a sample's coded neighbours to its mean, scale and table. Encoder and decoder run the very same code."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32, uint64

from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, EMPTY, LATTICE, MAX_SHIFT
from nnlpzip.codec.bitstream.network.model import (
    BYTE_UNIT,
    INPUT_ZERO,
    LOWEST_OCTAVE,
    N_PLAIN_SCALES,
    N_SHAPES,
    SCALES_PER_OCTAVE,
    UNIT,
)
from nnlpzip.codec.bitstream.passes.geometry import (
    CENTRE,
    COARSE_TAPS,
    FACES,
    GROUP_ENDS,
    GROUPS,
    N_GROUPS,
    SIGNED,
    TAPS,
)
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

MIN_BASE = 0.0625  # In steps, as are all magnitudes here.
LOG_FLOOR = 0.125
MAX_BASE = float(1 << 24)
LOG_SHIFT = 18  # Leaves BYTE_UNIT of a float's bits to the octave.
ROUNDER, ROUNDER_BITS = 3 << 22, 0x4B400000  # Adding it to a float leaves the nearest whole number in the low bits.
SIGNED_INPUTS = [15, *range(17, 32)]  # The inputs that change sign with the data.
SHAPE_BITS = 8  # The shape output spans one table in 2**SHAPE_BITS.


class Predictor(NamedTuple):
    """The linear models that the encoder fitted for one pass."""

    taps: np.ndarray  # float32 (MAX_TAPS,): the mean, from neighbouring values
    scales: np.ndarray  # float32 (N_GROUPS + 1,): the base scale, from each group's mean magnitude and a constant
    shares: np.ndarray  # float32 (N_GROUPS,): what takes each group's sum to a mean in steps


@inlined
def log2_units(positive: Vector) -> Vector:
    """UNIT * log2, exact at powers of two and linear between them."""
    return (reinterpret(positive, int32) >> 15) - 127 * UNIT


@inlined
def tap(values: np.ndarray, columns: np.ndarray, at: int, index: int, centre: Vector) -> Vector:
    value = load(values, at + columns[uint64(TAPS + index)])
    return value - centre if columns[COARSE_TAPS] >> index & 1 else value


@inlined
def linear_mean(values: np.ndarray, columns: np.ndarray, at: int, weights: np.ndarray, n_taps: int) -> Vector:
    centre, mean = load(values, at + columns[CENTRE]), splat(0, float32)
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
    _, scales, shares = predictor
    base, start = splat(scales[N_GROUPS] + float32(MIN_BASE), float32), GROUPS
    for group in range(N_GROUPS - 1):
        end, summed = columns[uint64(GROUP_ENDS + group)], splat(0, float32)
        if not lazy or scales[group] != 0:
            while start < end:  # Every group has an even number of members.
                summed += magnitude(load(phases.residuals, at + columns[uint64(start)])) + magnitude(
                    load(phases.residuals, at + columns[uint64(start + 1)])
                )
                start += 2
            summed *= shares[group]
            base += summed * scales[group]
            store(means, group * LANES, summed)
        start = end
    hint = load(phases.hints, at) * shares[N_GROUPS - 1] if phases.hints.size else splat(0, float32)
    store(means, (N_GROUPS - 1) * LANES, hint)
    return minimum(base + hint * scales[N_GROUPS - 1], MAX_BASE)


@inlined
def _signed_input(value: Vector) -> Vector:
    return reinterpret(value + float32(ROUNDER), int32) - (ROUNDER_BITS - INPUT_ZERO)


@inlined
def _log_input(value: Vector, origin: Vector) -> Vector:
    return (reinterpret(value + LOG_FLOOR, int32) - origin) >> LOG_SHIFT


@inlined
def gather_inputs(
    phases: Phases,
    columns: np.ndarray,
    at: int,
    step: float,
    predictor: Predictor,
    flags: tuple[bool, bool],
    means: np.ndarray,
    inputs: np.ndarray,
    start: int,
) -> Vector:
    """Write the network's inputs for the 32 cells from `at` on, and return their base scale."""
    fitted, rounding = flags
    base = base_scale(phases, columns, at, predictor, means, False)
    origin = reinterpret(base + LOG_FLOOR, int32) - (INPUT_ZERO << LOG_SHIFT)
    for quad in range(3):
        first = 4 * quad * LANES
        a, b = _log_input(load(means, first), origin), _log_input(load(means, first + LANES), origin)
        c, d = _log_input(load(means, first + 2 * LANES), origin), _log_input(load(means, first + 3 * LANES), origin)
        store(inputs, start + quad * LANES, pack_quads(a, b, c, d))

    level = (origin >> LOG_SHIFT + 1) - 127 * BYTE_UNIT // 2 + 3 * INPUT_ZERO // 2
    constant = (_log_input(splat(predictor.scales[N_GROUPS], float32), origin) >> 1) + INPUT_ZERO // 2
    constant = constant if fitted else splat(INPUT_ZERO + BYTE_UNIT, int32)
    n_valid = load(phases.valid, at + columns[FACES])
    for face in range(1, 6):
        n_valid += load(phases.valid, at + columns[FACES + face])
    spread, mean = (base + float32(0.5)) * step, load(phases.values, at)
    soft_mean = _signed_input(mean * float32(BYTE_UNIT) / (spread + magnitude(mean) * float32(0.25)))
    n_missing = INPUT_ZERO + (6 - convert(n_valid, int32)) * BYTE_UNIT
    store(inputs, start + 3 * LANES, pack_quads(level, constant, n_missing, soft_mean))

    centre = load(phases.values, at + columns[CENTRE])
    a, b = tap(phases.values, columns, at, 0, centre), tap(phases.values, columns, at, 1, centre)
    c = tap(phases.values, columns, at, 2, centre)
    per_size = float32(BYTE_UNIT) / (spread + (magnitude(a) + magnitude(b) + magnitude(c)) * float32(0.25))
    a, b, c = _signed_input(a * per_size), _signed_input(b * per_size), _signed_input(c * per_size)
    store(inputs, start + 4 * LANES, pack_quads(splat(INPUT_ZERO + BYTE_UNIT * rounding, int32), a, b, c))

    per_spread = float32(BYTE_UNIT) / spread
    for quad in range(3):
        first = SIGNED + 4 * quad
        a = _signed_input(load(phases.residuals, at + columns[first]) * per_spread)
        b = _signed_input(load(phases.residuals, at + columns[first + 1]) * per_spread)
        c = _signed_input(load(phases.residuals, at + columns[first + 2]) * per_spread)
        d = _signed_input(load(phases.residuals, at + columns[first + 3]) * per_spread)
        store(inputs, start + (5 + quad) * LANES, pack_quads(a, b, c, d))
    return base


@inlined
def choose_table(log_scale: Vector, shape: Vector, valid: Vector) -> Vector:
    """The `table` of entropy/indices.py. Cells that are not valid get the narrowest, where a zero is nearly free."""
    above_lowest = convert(minimum(maximum(log_scale - LOWEST_OCTAVE * UNIT, 0), 32 * UNIT), int16)
    scale = above_lowest * (SCALES_PER_OCTAVE // 2) >> 7
    past = minimum(scale - N_PLAIN_SCALES, MAX_SHIFT * SCALES_PER_OCTAVE - 1)
    octaves = past * 171 >> 10  # Divides by SCALES_PER_OCTAVE.
    scale = where(past >= 0, N_PLAIN_SCALES + past - octaves * SCALES_PER_OCTAVE, scale)
    lattice = where(scale >= minimum(14 + 3 * shape, 18 + shape), splat(LATTICE, int16), 0)  # LATTICE_SCALES
    return where(valid, scale * N_SHAPES + shape << CONTEXT_SHIFT | lattice | where(past >= 0, octaves + 2, 0), EMPTY)
