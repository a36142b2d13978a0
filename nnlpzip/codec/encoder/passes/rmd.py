"""Exact RMD over the trellis of a code, by dynamic programming."""

import numpy as np
from numpy import int16

from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import LANES, Vector, add_saturating, load, minimum, splat, store, store_first, where

# Path costs are int16 that start from the bottom of their range. The best path is moved back there every
# RENORMALISE_STEPS, and any state is at most 9 branches from it, so a reachable state never saturates.
MAX_BRANCH_COST = 3400
RENORMALISE_STEPS = 8
FLOOR = -32768
UNREACHABLE = 32767
N_SUBSETS = 4
WORD_STATES = 16  # A decision word holds one bit for each of this many states.


def search_memory(code: Code) -> int:
    """How many int16 `search` needs."""
    return LANES * (2 * code.n_states + code.block_vectors * -(-code.n_states // WORD_STATES))


@helper
def search(
    code: Code, costs: np.ndarray, subsets: np.ndarray, memory: np.ndarray, n_lanes: int, start: int, end: int
) -> None:
    """Give samples `start` to `end` the subsets of least total cost that satisfy H c = 0.

    `costs` has one row for each subset. A tie goes to q_c = 0, and at the end to the lowest state.
    """
    n_steps = (end - start) // n_lanes
    paths, decisions = _extend_paths(code, costs, memory, n_lanes, start, n_steps)
    states = _best_states(memory, paths, code.n_states)
    n_words = (code.n_states + WORD_STATES - 1) // WORD_STATES
    for step in range(n_steps - 1, -1, -1):
        decisions -= n_words * LANES
        word = load(memory, decisions)
        for index in range(1, n_words):
            word = where(states >> 4 == index, load(memory, decisions + index * LANES), word)
        q_c = word >> (states & WORD_STATES - 1) & 1
        q_v = states >= code.n_states // 2
        store_first(subsets, start + step * n_lanes, where(q_v, 2 * q_c + 1, 2 * q_c), n_lanes)
        states = 2 * states ^ q_c * code.h1
        states = where(q_v, states ^ code.h0, states)


@inlined
def _extend_paths(
    code: Code, costs: np.ndarray, memory: np.ndarray, n_lanes: int, start: int, n_steps: int
) -> tuple[int, int]:
    """The forward sweep. Return where in `memory` the final path costs start, and where the decisions end."""
    n_states = code.n_states
    word_states = min(n_states, WORD_STATES)
    old = 0
    new = n_states * LANES
    decisions = 2 * n_states * LANES
    flip = code.h1 * LANES
    pitch = costs.shape[1]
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
            _renormalise(memory, old, n_states)
    return old, decisions


@inlined
def _renormalise(memory: np.ndarray, paths: int, n_states: int) -> None:
    least = load(memory, paths)
    for state in range(1, n_states):
        least = minimum(least, load(memory, paths + state * LANES))
    for state in range(n_states):
        store(memory, paths + state * LANES, load(memory, paths + state * LANES) - least + FLOOR)


@inlined
def _best_states(memory: np.ndarray, paths: int, n_states: int) -> Vector:
    least = load(memory, paths)
    states = splat(0, int16)
    for state in range(1, n_states):
        cost = load(memory, paths + state * LANES)
        states = where(cost < least, splat(state, int16), states)
        least = minimum(cost, least)
    return states
