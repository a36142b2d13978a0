"""Exact RMD over the trellis of a code, by dynamic programming."""

import numpy as np
from numpy import int16

from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.kernels.jit import helper
from nnlpzip.kernels.simd import LANES, add_saturating, load, minimum, splat, store, store_first, where

# Path costs are int16 that start from the bottom of their range. The best path is moved back there every
# RENORMALISE_STEPS, and any state is at most 9 branches from it, so a reachable state never saturates.
MAX_BRANCH_COST = 3400
RENORMALISE_STEPS = 8
FLOOR, UNREACHABLE = -32768, 32767
WORD_STATES = 16  # A decision word holds one bit for each of this many states.


def search_memory(code: Code) -> int:
    """How many int16 `search` needs."""
    return LANES * (2 * code.n_states + code.block_steps * -(-code.n_states // WORD_STATES))


@helper
def search(
    code: Code, costs: np.ndarray, subsets: np.ndarray, memory: np.ndarray, n_lanes: int, start: int, end: int
) -> None:
    """Give samples `start` to `end` the subsets of least total cost that satisfy H c = 0.

    `costs` has one row for each subset. A tie goes to q_c = 0, and at the end to the lowest state.
    """
    n_states, n_steps = code.n_states, (end - start) // n_lanes
    n_words, word_states = (n_states + WORD_STATES - 1) // WORD_STATES, min(n_states, WORD_STATES)
    old, new, decisions = 0, n_states * LANES, 2 * n_states * LANES
    flip, pitch = code.h1 * LANES, costs.shape[1]
    for state in range(n_states):
        store(memory, state * LANES, splat(UNREACHABLE if state else FLOOR, int16))

    for step in range(n_steps):
        sample = start + step * n_lanes
        word, bit = splat(0, int16), splat(1, int16)
        for parity in range(2):  # Both branches into a state carry the same q_v: the state's top bit.
            stay_cost, flip_cost = load(costs, parity * pitch + sample), load(costs, (parity + 2) * pitch + sample)
            syndrome = parity * code.h0 * LANES
            for state in range(parity * n_states // 2, (parity + 1) * n_states // 2):
                source = 2 * LANES * state ^ syndrome
                stayed = add_saturating(load(memory, old + source), stay_cost)
                flipped = add_saturating(load(memory, old + (source ^ flip)), flip_cost)
                store(memory, new + state * LANES, minimum(flipped, stayed))
                word = where(flipped < stayed, word | bit, word)
                bit += bit
                if (state + 1) & (word_states - 1) == 0:
                    store(memory, decisions, word)
                    decisions += LANES
                    word, bit = splat(0, int16), splat(1, int16)
        old, new = new, old
        if step % RENORMALISE_STEPS == RENORMALISE_STEPS - 1:
            least = load(memory, old)
            for state in range(1, n_states):
                least = minimum(least, load(memory, old + state * LANES))
            for state in range(n_states):
                store(memory, old + state * LANES, load(memory, old + state * LANES) - least + FLOOR)

    least, states = load(memory, old), splat(0, int16)
    for state in range(1, n_states):
        cost = load(memory, old + state * LANES)
        states = where(cost < least, splat(state, int16), states)
        least = minimum(cost, least)
    for step in range(n_steps - 1, -1, -1):
        decisions -= n_words * LANES
        word = load(memory, decisions)
        for index in range(1, n_words):
            word = where(states >> 4 == index, load(memory, decisions + index * LANES), word)
        q_c, q_v = word >> (states & 15) & 1, states >= n_states // 2
        store_first(subsets, start + step * n_lanes, where(q_v, 2 * q_c + 1, 2 * q_c), n_lanes)
        states = 2 * states ^ q_c * code.h1
        states = where(q_v, states ^ code.h0, states)
