"""Finds the facts about each cell of a chunk. Here a vector mostly holds 32 neighbours of one cell.

Each loop does little, so that the CPU can work on several cells at once.
"""

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.scan.chunk import (
    BASE,
    BORDER,
    GUESS,
    KNOWN_CLOSENESS,
    LINEAR_MEAN,
    MERIT,
    REFERENCE,
    REMEMBERED,
    REMEMBERED_AROUND,
    SIZE_SUM,
    SLOPE,
    Chunk,
    Coded,
    Setting,
)
from nnlpzip.codec.bitstream.scan.constants import (
    ENERGY_FLOOR,
    LEARNING_RATE,
    MAX_SCALE,
    MERIT_RATE,
    N_NEAR,
    N_NEIGHBOURS,
    N_RUNS,
    SCALE_FLOOR,
)
from nnlpzip.codec.bitstream.scan.layout import Stencil
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    count_true,
    fill,
    largest,
    load,
    load_runs,
    magnitude,
    maximum,
    minimum,
    store,
    total,
    where,
)

# A line's adaptive filter: its weights, and then these.
_LAST_GUESS, _LAST_ENERGY, _MERIT = range(LANES, LANES + 3)
FILTER_SIZE = LANES + 8


@helper
def gather_values(
    values: np.ndarray, positions: np.ndarray, stencil: Stencil, taps: np.ndarray, relative: bool, chunk: Chunk
) -> None:
    """Find each cell's border, and its linear mean."""
    facts = chunk.facts
    for cell in range(positions.size):
        at = positions[uint64(cell)]
        near = load_runs(values, at, stencil.run_offsets, 0)
        far = load_runs(values, at, stencil.run_offsets, N_RUNS // 2)
        closeness = load(stencil.closeness, 0)
        border = N_NEIGHBOURS
        reference = values[uint64(at + stencil.by_rank[0])]
        if count_true(near + far == near + far) < LANES:
            near_gaps = where(near == near, 0, load(stencil.nearness, 0))
            far_gaps = where(far == far, 0, load(stencil.nearness, N_NEAR))
            border -= int(largest(maximum(near_gaps, far_gaps)))
            if relative and reference != reference:
                reference = _closest_known(values, at, stencil.by_rank)
            closeness = where(near == near, closeness, 0)
            near = where(near == near, near, reference)
            far = where(far == far, far, reference)
        store(chunk.closeness, cell * N_NEAR, closeness)
        facts[uint64(BORDER + cell)] = border
        if relative:
            row = border * N_NEIGHBOURS
            products = (near - reference) * load(taps, row) + (far - reference) * load(taps, row + N_NEAR)
            store(chunk.near_values, cell * N_NEAR, near)
            facts[uint64(REFERENCE + cell)] = reference
            facts[uint64(LINEAR_MEAN + cell)] = reference + total(products)


@helper
def _closest_known(values: np.ndarray, at: int, by_rank: np.ndarray) -> float32:
    for offset in by_rank:
        value: float32 = values[uint64(at + offset)]
        if value == value:
            return value
    return float32(0)


@helper
def gather_scales(coded: Coded, positions: np.ndarray, stencil: Stencil, setting: Setting, chunk: Chunk) -> None:
    facts = chunk.facts
    for cell in range(positions.size):
        residuals = load_runs(coded.residuals, positions[uint64(cell)], stencil.run_offsets, 0)
        closeness = load(chunk.closeness, cell * N_NEAR)
        store(chunk.operands, cell * N_NEAR, residuals)
        facts[uint64(KNOWN_CLOSENESS + cell)] = total(closeness)
        facts[uint64(BASE + cell)] = total(magnitude(residuals) * closeness)
        facts[uint64(SIZE_SUM + cell)] = total(magnitude(residuals))
    for cell in range(positions.size if setting.relative else 0):
        slopes = (load(chunk.near_values, cell * N_NEAR) - facts[uint64(LINEAR_MEAN + cell)]) * setting.per_step
        store(chunk.near_values, cell * N_NEAR, slopes)
        facts[uint64(SLOPE + cell)] = total(magnitude(slopes) * load(chunk.closeness, cell * N_NEAR))
    remembered = coded.remembered
    for cell in range(positions.size):
        at = positions[uint64(cell)] + stencil.memory_offset
        left = remembered[uint64(at - 2)] + remembered[uint64(at - 1)]
        right = remembered[uint64(at + 1)] + remembered[uint64(at + 2)]
        facts[uint64(REMEMBERED + cell)] = remembered[uint64(at)]
        facts[uint64(REMEMBERED_AROUND + cell)] = left + right

    known = load(facts, KNOWN_CLOSENESS)
    base = where(known > 0, minimum(load(facts, BASE) / known + float32(SCALE_FLOOR), MAX_SCALE), setting.spread)
    slope = where(known > 0, load(facts, SLOPE) / known + base, base) if setting.relative else base
    store(facts, BASE, base)
    store(facts, SLOPE, slope)
    store(facts, REMEMBERED, where(load(facts, REMEMBERED) > 0, load(facts, REMEMBERED), base))


@inlined
def _filter_of(filters: np.ndarray, line: int) -> uint64:
    """Lines take turns. There are enough filters for those that run at once, in a number that is a power of two."""
    return uint64(line & len(filters) - 1)


@inlined
def restart_filter(filters: np.ndarray, line: int) -> None:
    state = filters[_filter_of(filters, line)]
    fill(state, 0, FILTER_SIZE, 0)
    state[_LAST_ENERGY] = ENERGY_FLOOR


@helper
def run_filters(
    residuals: np.ndarray, positions: np.ndarray, lines: np.ndarray, filters: np.ndarray, facts: np.ndarray
) -> None:
    """Normalised least mean squares along each line. In a spectrum it finds where in its block the energy lies."""
    for cell in range(positions.size):  # First learn from the cell before.
        at = positions[uint64(cell)]
        state = filters[_filter_of(filters, lines[uint64(cell)])]
        last = residuals[uint64(at - 1)]
        miss = last - state[_LAST_GUESS]
        squared_miss = miss * miss
        gain = float32(LEARNING_RATE) * miss / (state[_LAST_ENERGY] + squared_miss + squared_miss)
        store(state, 0, load(state, 0) + load(residuals, at - 1 - LANES) * gain)
        success = (last * last - squared_miss) / (last * last + squared_miss + float32(1))
        state[_MERIT] += (success - state[_MERIT]) * float32(MERIT_RATE)
        facts[uint64(MERIT + cell)] = state[_MERIT]
    for cell in range(positions.size):
        state = filters[_filter_of(filters, lines[uint64(cell)])]
        before = load(residuals, positions[uint64(cell)] - LANES)
        state[_LAST_GUESS] = facts[uint64(GUESS + cell)] = total(load(state, 0) * before)
        state[_LAST_ENERGY] = total(before * before) + float32(ENERGY_FLOOR)
