"""Turns the facts about a chunk's cells into the network's inputs, and into the operands of its gates."""

from numpy import float32, int32, uint8, uint64

from nnlpzip.codec.bitstream.constants import BYTE_UNIT, INPUT_ZERO, MAX_BYTE
from nnlpzip.codec.bitstream.passes.context import log2_units, signed_input
from nnlpzip.codec.bitstream.scan.chunk import (
    BASE,
    BORDER,
    GUESS,
    LINEAR_MEAN,
    MERIT,
    NEIGHBOUR_BYTES,
    REMEMBERED,
    REMEMBERED_AROUND,
    SIZE_SUM,
    SLOPE,
    X_INDEX,
    Y_INDEX,
    Z_INDEX,
    Chunk,
    Setting,
)
from nnlpzip.codec.bitstream.scan.constants import (
    BASE_GATE,
    FILTER_GATE,
    N_NEAR,
    SCALE_FLOOR,
    SCAN_SCALE_OUTPUT,
    SCAN_SHAPE_OUTPUT,
    SLOPE_GATE,
    SOFT_KNEE,
)
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.quads import pack_quads
from nnlpzip.kernels.simd import LANES, Vector, convert, load, magnitude, maximum, minimum, splat, store, where


@inlined
def as_bytes(inputs: Vector) -> Vector:
    return convert(minimum(maximum(inputs, 0), MAX_BYTE), uint8)


@inlined
def _soft(value: Vector, scale: Vector | float32) -> Vector:
    """As an input: in proportion while `value` is small, and never past the ends."""
    return signed_input(value * float32(INPUT_ZERO) / (magnitude(value) + scale * float32(SOFT_KNEE)))


@inlined
def _sixteenths(value: Vector) -> Vector:
    """Of an octave."""
    return log2_units(value) >> 4


@inlined
def _ratio(value: Vector, base: Vector) -> Vector:
    return ((log2_units(value) - log2_units(base)) >> 3) + INPUT_ZERO


@inlined
def _place(share: Vector) -> Vector:
    return signed_input(share * float32(2 * BYTE_UNIT)) - BYTE_UNIT


@helper
def set_neighbour_inputs(chunk: Chunk, n_cells: int, relative: bool) -> None:
    facts = chunk.facts
    operands = chunk.operands
    for cell in range(n_cells):
        base = facts[uint64(BASE + cell)]
        slope = facts[uint64(SLOPE + cell)]
        first = cell * N_NEAR
        residuals = load(operands, first)
        if relative:
            second_inputs = _soft(load(chunk.near_values, first), slope)
        else:
            second_inputs = _sixteenths(magnitude(residuals) * (float32(1) / base) + float32(0.25)) + INPUT_ZERO
        store(chunk.neighbour_inputs, cell * NEIGHBOUR_BYTES, as_bytes(_soft(residuals, base)))
        store(chunk.neighbour_inputs, cell * NEIGHBOUR_BYTES + N_NEAR, as_bytes(second_inputs))
        operands[uint64(first + BASE_GATE)] = base * float32(2)
        operands[uint64(first + SLOPE_GATE)] = slope * float32(0.5)
        operands[uint64(first + FILTER_GATE)] = facts[uint64(GUESS + cell)] * float32(4)
        operands[uint64(first + SCAN_SCALE_OUTPUT)] = 0
        operands[uint64(first + SCAN_SHAPE_OUTPUT)] = 0


@helper
def set_traits(chunk: Chunk, setting: Setting, rounding: bool) -> None:
    """The inputs that sum up a cell's surroundings, for all the chunk's cells at once."""
    facts = chunk.facts
    base = load(facts, BASE)
    log_base = _sixteenths(base)
    level = (load(facts, LINEAR_MEAN) - setting.origin) * setting.per_step
    log_level = _sixteenths(magnitude(level) + base) - log_base
    quad = pack_quads(
        (log_base >> 1) + INPUT_ZERO,
        _sixteenths(load(facts, SLOPE)) - log_base + INPUT_ZERO,
        (where(level < 0, 0 - log_level, log_level) >> 1) + INPUT_ZERO,
        _soft(level, setting.spread),
    )
    store(chunk.trait_inputs, 0, quad)

    quad = pack_quads(
        _ratio(load(facts, SIZE_SUM) * float32(1 / N_NEAR) + float32(SCALE_FLOOR), base),
        _ratio(load(facts, REMEMBERED), base),
        _ratio(load(facts, REMEMBERED_AROUND) * float32(0.25) + base * float32(0.125), base),
        _sixteenths(load(facts, BORDER) + float32(1)) + BYTE_UNIT,
    )
    store(chunk.trait_inputs, LANES, quad)

    z_share = (load(facts, Z_INDEX) + float32(0.5)) / float32(setting.nz)
    y_share = (load(facts, Y_INDEX) + float32(0.5)) / float32(setting.ny)
    x_share = (load(facts, X_INDEX) + float32(0.5)) / float32(setting.nx)
    quad = pack_quads(_place(z_share), _place(y_share), _place(x_share), (_sixteenths(x_share) >> 1) + INPUT_ZERO)
    store(chunk.trait_inputs, 2 * LANES, quad)

    quad = pack_quads(
        _soft(load(facts, GUESS) * float32(2), base),
        signed_input(load(facts, MERIT) * float32(8 * BYTE_UNIT)),
        (_sixteenths(splat(setting.nx, float32)) >> 1) + INPUT_ZERO // 2,
        splat(INPUT_ZERO + BYTE_UNIT * rounding, int32),
    )
    store(chunk.trait_inputs, 3 * LANES, quad)
