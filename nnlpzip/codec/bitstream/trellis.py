"""Exact RMD on a spatially coupled 1x2 protograph, h0(D) q_v + h1(D) q_c = 0, by dynamic programming.

The band of H is narrow, so its partial syndromes form a small trellis. Each of up to 32 lanes is one code block
that starts in state 0 and ends anywhere. A sample's subset is 2 q_c + q_v.
"""

from typing import NamedTuple

from nnlpzip.codec.bitstream.constants import LONG_TRELLIS_BLOCK_VECTORS, TRELLIS_BLOCK_VECTORS
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.simd import LANES, Vector


class Code(NamedTuple):
    n_states: int
    h0: int  # The parity-check polynomial of q_v, lowest power in the lowest bit.
    h1: int  # That of q_c.
    block_vectors: int  # The vectors in a block. Every lane starts afresh in each, so this defines the bits.


ROUNDING = Code(1, 0, 0, TRELLIS_BLOCK_VECTORS)  # No code: q_v is always 0, which leaves the even points.
TRELLIS_CODES = (  # By the index in a layer's header.
    ROUNDING,
    Code(8, 0o13, 0o4, TRELLIS_BLOCK_VECTORS),
    Code(32, 0o45, 0o10, TRELLIS_BLOCK_VECTORS),
    Code(512, 0o1033, 0o342, LONG_TRELLIS_BLOCK_VECTORS),
)


@inlined
def next_states(code: Code, states: Vector, q_c: Vector) -> Vector:
    q_v = states & 1  # 0 - bit is a mask of all zeros or all ones.
    return (states ^ (code.h0 & 0 - q_v) ^ (code.h1 & 0 - q_c)) >> 1


@inlined
def count_lanes(n_vectors: int) -> int:
    """A short block gets fewer lanes, so that each is still long enough for the code to gain. Defines the bits."""
    n_lanes = LANES
    while n_lanes > 1 and 2 * n_lanes > n_vectors:
        n_lanes //= 2
    return n_lanes
