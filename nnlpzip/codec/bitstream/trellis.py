"""Exact RMD on a spatially coupled 1x2 protograph, h0(D) q_v + h1(D) q_c = 0, by dynamic programming.

The band of H is narrow, so its partial syndromes form a small trellis. Each of up to 32 lanes is one code block
that starts in state 0 and ends anywhere. A sample's subset is 2 q_c + q_v.
"""

from typing import NamedTuple

from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.simd import LANES, Vector


class Code(NamedTuple):
    n_states: int
    h0: int
    h1: int
    block_steps: int  # Longer blocks lose less at their ends; shorter ones keep the search in cache.


ROUNDING = Code(1, 0, 0, 512)  # No code: q_v is always 0, which leaves the even points.
CODES = (ROUNDING, Code(8, 0o13, 0o4, 512), Code(32, 0o45, 0o10, 512), Code(512, 0o1033, 0o342, 2048))


@inlined
def next_states(code: Code, states: Vector, q_c: Vector) -> Vector:
    return (states ^ (code.h0 & 0 - (states & 1)) ^ (code.h1 & 0 - q_c)) >> 1


@inlined
def count_lanes(n_vectors: int) -> int:
    """A short block gets fewer lanes, so that each is still long enough for the code to gain."""
    n_lanes = LANES
    while n_lanes > 1 and 2 * n_lanes > n_vectors:
        n_lanes //= 2
    return n_lanes
