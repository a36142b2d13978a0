"""From a cell's coded neighbours to the network's inputs. Here a vector holds 32 neighbours of one cell."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, int64, uint8, uint64

from nnlpzip.codec.bitstream.constants import BYTE_UNIT, INPUT_ZERO, MAX_BYTE
from nnlpzip.codec.bitstream.passes.context import log2_units, signed_input
from nnlpzip.codec.bitstream.scan.constants import (
    BASE_GATE,
    FILTER_GATE,
    LEARNING_RATE,
    MAX_SCALE,
    MERIT_RATE,
    N_GATES,
    N_NEAR,
    N_NEIGHBOURS,
    N_RUNS,
    N_TRAITS,
    SCALE_FLOOR,
    SLOPE_GATE,
    SOFT_KNEE,
)
from nnlpzip.codec.bitstream.scan.layout import Stencil
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.quads import pack_quads
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    Vector,
    convert,
    count_true,
    largest,
    load,
    load_runs,
    magnitude,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)

NEIGHBOUR_BYTES = 2 * N_NEAR  # The inputs of one cell that come from single neighbours.
N_TRAIT_QUADS = N_TRAITS // 4

# The rows of `Chunk.facts`.
BASE, SLOPE, LEVEL, BORDER, MEAN_SIZE, REMEMBERED, REMEMBERED_AROUND, GUESS, MERIT = range(9)
REFERENCE, Z_SHARE, Y_SHARE, X_SHARE = range(9, 13)
N_FACTS = 13

# A line's adaptive filter: its weights, and then these.
LAST_GUESS, LAST_ENERGY, FILTER_MERIT = range(LANES, LANES + 3)
FILTER_SIZE = LANES + 8


class Coded(NamedTuple):
    """What is known of the plane so far, at the positions of its layout."""

    values: np.ndarray  # NaN where nothing is.
    residuals: np.ndarray  # What the taps missed, in steps.
    remembered: np.ndarray  # A slow mean of their size. 0 where nothing is known.


class Setting(NamedTuple):
    """What holds for all cells of a scan."""

    step: float32
    per_step: float32
    relative: bool  # The values are samples, and not coefficients around zero.
    whole: bool
    origin: float32  # The value from which levels are counted.
    spread: float32  # The usual size of a level, in steps.
    nz: int
    ny: int
    nx: int


class Chunk(NamedTuple):
    """Up to 32 cells on their way through the network."""

    facts: np.ndarray  # float32 (fact, cell)
    neighbour_inputs: np.ndarray  # uint8 (cell, input)
    trait_inputs: np.ndarray  # int32 (quad, cell)
    operands: np.ndarray  # float32 (cell, gate): what each gate multiplies, in steps.


@inlined
def _soft(value: Vector, scale: Vector | float) -> Vector:
    """As an input: in proportion while `value` is small, and never past the ends."""
    return signed_input(value * float32(INPUT_ZERO) / (magnitude(value) + scale * float32(SOFT_KNEE)))


@inlined
def _octaves(value: Vector) -> Vector:
    """In sixteenths."""
    return log2_units(value) >> 4


@inlined
def as_bytes(inputs: Vector) -> Vector:
    return convert(minimum(maximum(inputs, 0), MAX_BYTE), uint8)


@helper
def _closest_known(values: np.ndarray, at: int, by_rank: np.ndarray) -> float:
    for rank in range(N_NEIGHBOURS):
        value = values[uint64(at + by_rank[rank])]
        if value == value:
            return value  # type: ignore[no-any-return]
    return float32(0)  # type: ignore[return-value]


@inlined
def _filter_guess(residuals: np.ndarray, at: int, filters: np.ndarray, start: int) -> float:
    """Normalised least mean squares along a line. It first learns from the cell before."""
    last = residuals[uint64(at - 1)]
    miss = last - filters[uint64(start + LAST_GUESS)]
    squared_miss = miss * miss
    gain = float32(LEARNING_RATE) * miss / (filters[uint64(start + LAST_ENERGY)] + squared_miss + squared_miss)
    weights = load(filters, start) + load(residuals, at - 1 - LANES) * gain
    store(filters, start, weights)
    success = (last * last - squared_miss) / (last * last + squared_miss + float32(1))
    merit = filters[uint64(start + FILTER_MERIT)]
    filters[uint64(start + FILTER_MERIT)] = merit + (success - merit) * float32(MERIT_RATE)

    before = load(residuals, at - LANES)
    guess = total(weights * before)
    filters[uint64(start + LAST_GUESS)] = guess
    filters[uint64(start + LAST_ENERGY)] = total(before * before) + float32(4)
    return guess  # type: ignore[no-any-return]


@inlined
def look_around(
    coded: Coded,
    at: int,
    stencil: Stencil,
    taps: np.ndarray,
    setting: Setting,
    filters: np.ndarray,
    filter_start: int,
    chunk: Chunk,
    cell: int,
) -> float:
    """Fill in the chunk for one cell, but for its traits. Return its linear mean."""
    near = load_runs(coded.values, at, stencil.run_offsets, 0)
    far = load_runs(coded.values, at, stencil.run_offsets, N_RUNS // 2)
    residuals = load_runs(coded.residuals, at, stencil.run_offsets, 0)
    closeness = load(stencil.closeness, 0)
    near_known = near == near
    border = N_NEIGHBOURS
    reference = coded.values[uint64(at + stencil.by_rank[0])] if setting.relative else float32(0)
    if count_true(near + far == near + far) < LANES:
        near_gaps = where(near_known, 0, load(stencil.nearness, 0))
        far_gaps = where(far == far, 0, load(stencil.nearness, N_NEAR))
        border -= int64(largest(maximum(near_gaps, far_gaps)))
        if reference != reference:
            reference = _closest_known(coded.values, at, stencil.by_rank)
        closeness = where(near_known, closeness, 0)
        near = where(near_known, near, reference)
        far = where(far == far, far, reference)

    row = border * N_NEIGHBOURS
    mean = reference + total((near - reference) * load(taps, row) + (far - reference) * load(taps, row + N_NEAR))
    slopes = (near - mean) * setting.per_step
    sizes = magnitude(residuals)
    weight = total(closeness)
    base = slope = setting.spread
    if weight > 0:
        share = float32(1) / weight
        base = min(total(sizes * closeness) * share + float32(SCALE_FLOOR), float32(MAX_SCALE))
        slope = total(magnitude(slopes) * closeness) * share + base

    start = cell * NEIGHBOUR_BYTES
    store(chunk.neighbour_inputs, start, as_bytes(_soft(residuals, base)))
    if setting.relative:
        store(chunk.neighbour_inputs, start + N_NEAR, as_bytes(_soft(slopes, slope)))
    else:
        octaves = _octaves(sizes * (float32(1) / base) + float32(0.25))
        store(chunk.neighbour_inputs, start + N_NEAR, as_bytes(octaves + INPUT_ZERO))

    guess = _filter_guess(coded.residuals, at, filters, filter_start)
    lanes = load(LANE_NUMBERS, 0)
    operands = where(lanes < N_GATES, residuals, 0)
    operands = where(lanes == BASE_GATE, base * float32(2), operands)
    operands = where(lanes == SLOPE_GATE, slope * float32(0.5), operands)
    store(chunk.operands, cell * LANES, where(lanes == FILTER_GATE, guess * float32(4), operands))

    facts = chunk.facts
    memory = uint64(at + stencil.memory_offset)
    remembered = coded.remembered
    left = remembered[memory - uint64(2)] + remembered[memory - uint64(1)]
    right = remembered[memory + uint64(1)] + remembered[memory + uint64(2)]
    facts[uint64(REFERENCE * LANES + cell)] = reference
    facts[uint64(BASE * LANES + cell)] = base
    facts[uint64(SLOPE * LANES + cell)] = slope
    facts[uint64(LEVEL * LANES + cell)] = (mean - setting.origin) * setting.per_step
    facts[uint64(BORDER * LANES + cell)] = border
    facts[uint64(MEAN_SIZE * LANES + cell)] = total(sizes)
    facts[uint64(REMEMBERED * LANES + cell)] = remembered[memory] if remembered[memory] > 0 else base
    facts[uint64(REMEMBERED_AROUND * LANES + cell)] = left + right
    facts[uint64(GUESS * LANES + cell)] = guess
    facts[uint64(MERIT * LANES + cell)] = filters[uint64(filter_start + FILTER_MERIT)]
    return mean  # type: ignore[no-any-return]


@inlined
def _ratio_input(value: Vector, base: Vector) -> Vector:
    return ((log2_units(value) - log2_units(base)) >> 3) + INPUT_ZERO


@inlined
def _share_input(facts: np.ndarray, row: int) -> Vector:
    return signed_input(load(facts, row * LANES) * float32(2 * BYTE_UNIT)) - BYTE_UNIT


@helper
def set_traits(chunk: Chunk, setting: Setting, rounding: bool) -> None:
    """The inputs that sum up a cell's surroundings, for all the chunk's cells at once."""
    facts = chunk.facts
    base = load(facts, BASE * LANES)
    base_octaves = _octaves(base)
    level = load(facts, LEVEL * LANES)
    level_octaves = _octaves(magnitude(level) + base) - base_octaves
    quad = pack_quads(
        (base_octaves >> 1) + INPUT_ZERO,
        _octaves(load(facts, SLOPE * LANES)) - base_octaves + INPUT_ZERO,
        (where(level < 0, 0 - level_octaves, level_octaves) >> 1) + INPUT_ZERO,
        _soft(level, setting.spread),
    )
    store(chunk.trait_inputs, 0, quad)

    mean_size = load(facts, MEAN_SIZE * LANES) * float32(1 / N_NEAR) + float32(SCALE_FLOOR)
    around = load(facts, REMEMBERED_AROUND * LANES) * float32(0.25) + base * float32(0.125)
    quad = pack_quads(
        _ratio_input(mean_size, base),
        _ratio_input(load(facts, REMEMBERED * LANES), base),
        _ratio_input(around, base),
        _octaves(load(facts, BORDER * LANES) + float32(1)) + BYTE_UNIT,
    )
    store(chunk.trait_inputs, LANES, quad)

    x_octaves = _octaves(load(facts, X_SHARE * LANES))
    quad = pack_quads(
        _share_input(facts, Z_SHARE),
        _share_input(facts, Y_SHARE),
        _share_input(facts, X_SHARE),
        (x_octaves >> 1) + INPUT_ZERO,
    )
    store(chunk.trait_inputs, 2 * LANES, quad)

    quad = pack_quads(
        _soft(load(facts, GUESS * LANES) * float32(2), base),
        signed_input(load(facts, MERIT * LANES) * float32(8 * BYTE_UNIT)),
        (_octaves(splat(setting.nx, float32)) >> 1) + INPUT_ZERO // 2,
        splat(INPUT_ZERO + BYTE_UNIT * rounding, int32),
    )
    store(chunk.trait_inputs, 3 * LANES, quad)
