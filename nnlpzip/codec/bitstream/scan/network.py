"""The scan's network: three dense layers on bytes. A vector holds 32 neurons, for one cell."""

import numpy as np
from numpy import float32, int32, uint8, uint64

from nnlpzip.codec.bitstream.constants import HIDDEN_SHIFT
from nnlpzip.codec.bitstream.scan.chunk import N_TRAIT_QUADS, NEIGHBOUR_BYTES, Chunk
from nnlpzip.codec.bitstream.scan.constants import (
    GATE_GAIN,
    LAYER_WIDTH,
    MAX_FIRST_WIDTH,
    N_SCAN_INPUTS,
    SCAN_SCALE_OUTPUT,
    SCAN_SHAPE_OUTPUT,
    SUM_UNIT,
)
from nnlpzip.codec.bitstream.scan.inputs import as_bytes
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.quads import add_half_products
from nnlpzip.kernels.simd import LANES, Vector, convert, load, scratch, store, total, word_at

_FIRST_WORDS = (N_SCAN_INPUTS // 4 + 1) * LANES  # Of `weights`, for 32 neurons of the first layer.
_FIRST_BYTES = LANES * MAX_FIRST_WIDTH
_CHUNK_NEURONS = LANES * LAYER_WIDTH


@inlined
def _two_sums(
    weights: np.ndarray, at: int, inputs: np.ndarray, cell: int, pitch: int, n_inputs: int
) -> tuple[Vector, Vector]:
    """For a cell and the next, which share the loads of the weights. Each cell's inputs take `pitch` bytes."""
    one = other = load(weights, at)
    for quad in range(n_inputs // 4):
        quads = load(weights, at + (quad + 1) * LANES)
        one = add_half_products(one, word_at(inputs, cell * pitch + 4 * quad), quads)
        other = add_half_products(other, word_at(inputs, (cell + 1) * pitch + 4 * quad), quads)
    return one, other


@inlined
def _joined(sums: Vector) -> Vector:
    """The two halves of each sum together, wrapped to 16 bits. A fitted network seldom needs more."""
    return sums + (sums >> 16) << 16 >> 16


@inlined
def _neurons(sums: Vector) -> Vector:
    return as_bytes(_joined(sums) >> HIDDEN_SHIFT)


@helper
def run_scan_network(
    weights: np.ndarray,
    first_width: int,
    chunk: Chunk,
    n_cells: int,
    moves: np.ndarray,
    scales: np.ndarray,
    shapes: np.ndarray,
) -> None:
    """For each cell: how far its mean moves, in steps, and the sums for its scale and shape."""
    first = scratch(_FIRST_BYTES, uint8)
    second = scratch(_CHUNK_NEURONS, uint8)
    outputs = scratch(_CHUNK_NEURONS, int32)
    at = 0
    for neuron in range(0, first_width, LANES):
        traits_at = at + (NEIGHBOUR_BYTES // 4 + 1) * LANES
        for cell in range(0, n_cells, 2):
            one, other = _two_sums(weights, at, chunk.neighbour_inputs, cell, NEIGHBOUR_BYTES, NEIGHBOUR_BYTES)
            for quad in range(N_TRAIT_QUADS):
                quads = load(weights, traits_at + quad * LANES)
                one = add_half_products(one, word_at(chunk.trait_inputs, quad * LANES + cell), quads)
                other = add_half_products(other, word_at(chunk.trait_inputs, quad * LANES + cell + 1), quads)
            store(first, cell * MAX_FIRST_WIDTH + neuron, _neurons(one))
            store(first, (cell + 1) * MAX_FIRST_WIDTH + neuron, _neurons(other))
        at += _FIRST_WORDS

    for cell in range(0, n_cells, 2):
        one, other = _two_sums(weights, at, first, cell, MAX_FIRST_WIDTH, first_width)
        store(second, cell * LAYER_WIDTH, _neurons(one))
        store(second, (cell + 1) * LAYER_WIDTH, _neurons(other))
    at += (first_width // 4 + 1) * LANES

    for cell in range(0, n_cells, 2):
        one, other = _two_sums(weights, at, second, cell, LAYER_WIDTH, LAYER_WIDTH)
        store(outputs, cell * LAYER_WIDTH, _joined(one))
        store(outputs, (cell + 1) * LAYER_WIDTH, _joined(other))

    for cell in range(n_cells):
        start = cell * LAYER_WIDTH
        gated = total(convert(load(outputs, start), float32) * load(chunk.operands, start))
        moves[uint64(cell)] = gated * float32(GATE_GAIN / SUM_UNIT)
        scales[uint64(cell)] = outputs[uint64(start + SCAN_SCALE_OUTPUT)]
        shapes[uint64(cell)] = outputs[uint64(start + SCAN_SHAPE_OUTPUT)]
