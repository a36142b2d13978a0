"""The default codec's network: three dense layers on bytes, exact on every machine."""

import numpy as np
from numpy import int32, uint64

from nnlpzip.codec.bitstream.constants import HIDDEN_SHIFT, N_INPUTS, N_OUTPUTS, NETWORK_WIDTHS, OUTPUT_SHIFT
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.quads import add_products, pack_quads
from nnlpzip.kernels.simd import LANES, Vector, load, scratch, splat, store

# The int32 words that one vector of cells takes. Inputs and activations are packed four to a word.
INPUT_WORDS = N_INPUTS // 4 * LANES
OUTPUT_WORDS = N_OUTPUTS * LANES
_FIRST_WIDTH = NETWORK_WIDTHS[1]
_SECOND_WIDTH = NETWORK_WIDTHS[2]
_FIRST_WORDS = _FIRST_WIDTH // 4 * LANES
_SECOND_WORDS = _SECOND_WIDTH // 4 * LANES


@inlined
def _four_sums(
    weights: np.ndarray, at: int, inputs: np.ndarray, start: int, n_inputs: int, shift: int
) -> tuple[Vector, ...]:
    """Four neurons, whose biases and then weights, quad by quad, lie from `at` on."""
    a = splat(weights[uint64(at)], int32)
    b = splat(weights[uint64(at + 1)], int32)
    c = splat(weights[uint64(at + 2)], int32)
    d = splat(weights[uint64(at + 3)], int32)
    for index in range(n_inputs // 4):
        at += 4
        quads = load(inputs, start + index * LANES)
        a = add_products(a, quads, weights[uint64(at)])
        b = add_products(b, quads, weights[uint64(at + 1)])
        c = add_products(c, quads, weights[uint64(at + 2)])
        d = add_products(d, quads, weights[uint64(at + 3)])
    return a >> shift, b >> shift, c >> shift, d >> shift


@inlined
def _hidden_layer(
    weights: np.ndarray, at: int, inputs: np.ndarray, start: int, n_inputs: int, outputs: np.ndarray, width: int
) -> int:
    for quad in range(width // 4):
        a, b, c, d = _four_sums(weights, at, inputs, start, n_inputs, HIDDEN_SHIFT)
        store(outputs, quad * LANES, pack_quads(a, b, c, d))
        at += 4 + n_inputs
    return at


@helper
def run_network(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, n_vectors: int) -> None:
    """Map each vector's INPUT_WORDS to its OUTPUT_WORDS. `weights` is one row of `ContextModel.packed`."""
    first = scratch(_FIRST_WORDS, int32)
    second = scratch(_SECOND_WORDS, int32)
    for vector in range(n_vectors):
        at = _hidden_layer(weights, 0, inputs, vector * INPUT_WORDS, N_INPUTS, first, _FIRST_WIDTH)
        at = _hidden_layer(weights, at, first, 0, _FIRST_WIDTH, second, _SECOND_WIDTH)
        sums = _four_sums(weights, at, second, 0, _SECOND_WIDTH, OUTPUT_SHIFT)
        for index in range(N_OUTPUTS):
            store(outputs, vector * OUTPUT_WORDS + index * LANES, sums[index])


@kernel
def evaluate(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, n_vectors: int) -> None:
    """`run_network`, for Python to call."""
    run_network(weights, inputs, outputs, n_vectors)
