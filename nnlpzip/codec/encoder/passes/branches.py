"""The encoder's choice of points: it prices each sample's nearest point in every subset, and RMD picks among them."""

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, LATTICE
from nnlpzip.codec.bitstream.network.model import COST_UNITS_PER_BIT, COSTS_PER_CONTEXT, POINT_UNIT
from nnlpzip.codec.bitstream.passes.work import RUN_SEARCH, Work
from nnlpzip.codec.bitstream.trellis import Code, count_lanes
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.rmd import MAX_BRANCH_COST, search
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    call_back,
    convert,
    gather_words,
    load,
    magnitude,
    maximum,
    minimum,
    nearest,
    splat,
    store,
    where,
)

COST_UNITS_PER_SQUARED_STEP = 256
ERROR_UNIT = 4 * POINT_UNIT  # The upper half of such an error's square is its cost.


@inlined
def _cost(error: Vector, rate: Vector, price: int) -> Vector:
    wide = convert(error, int32)
    return minimum(convert(wide * wide >> 16, int16) + ((rate & 0xFF) * price >> 4), MAX_BRANCH_COST)


@inlined
def _price_branches(n_vectors: int, bit_price: float, table_costs: np.ndarray, work: Work) -> None:
    """For each sample and subset, the distortion plus the price of the bits of the nearest point.

    The candidates are the four magnitudes from one below the target's whole part. On a lattice, -1 is the point on
    the other side of zero; elsewhere it stands for the zero that has q_v = 1.
    """
    price = round(16 * bit_price * COST_UNITS_PER_SQUARED_STEP / COST_UNITS_PER_BIT)
    pitch = work.costs.shape[1]
    for sample in range(0, n_vectors * LANES, LANES):  # In a loop of their own, the gathers overlap.
        whole = minimum(convert(magnitude(load(work.targets, sample)), int32), COSTS_PER_CONTEXT - 4)
        rows = (load(work.tables, sample) >> CONTEXT_SHIFT) * COSTS_PER_CONTEXT
        store(work.points, sample, gather_words(table_costs, rows + convert(whole, int16)))
    for sample in range(0, n_vectors * LANES, LANES):
        target, table, rates = load(work.targets, sample), load(work.tables, sample), load(work.points, sample)
        size, lattice = magnitude(target), table & LATTICE != 0
        whole = convert(size, int32)
        low_rates, high_rates = convert(rates, int16), convert(rates >> 16, int16)
        part = convert(convert((size - convert(whole, float32)) * ERROR_UNIT, int32), int16)
        near = convert(where(whole < 4, whole, whole & 3 | 4), int16)
        one, two = load(work.ones, sample) * 4, load(work.twos, sample) * 4
        pull_one, pull_two, zero = one - ERROR_UNIT, two - 2 * ERROR_UNIT, splat(0, int16)

        below = where(near == 0, where(lattice, one, zero), ERROR_UNIT - where(near == 2, pull_one, zero))
        a = _cost(part + below - where(near == 3, pull_two, zero), low_rates, price)
        b = _cost(part - where(near == 1, pull_one, where(near == 2, pull_two, zero)), low_rates >> 8, price)
        c = _cost(part - where(near == 0, one, ERROR_UNIT + where(near == 1, pull_two, zero)), high_rates, price)
        d = _cost(part - where(near == 0, two, 2 * ERROR_UNIT), high_rates >> 8, price)
        odd, upper, mirrored = near & 1 != 0, near & 2 != 0, lattice & (target < 0)
        a, b, c, d = where(odd, a, b), where(odd, b, c), where(odd, c, d), where(odd, d, a)
        a, b, c, d = where(upper, c, a), where(upper, d, b), where(upper, a, c), where(upper, b, d)
        store(work.costs, sample, a)  # They are now in the order of their magnitudes modulo 4.
        store(work.costs, pitch + sample, where(mirrored, b, d))
        store(work.costs, 2 * pitch + sample, c)
        store(work.costs, 3 * pitch + sample, where(mirrored, d, b))


@kernel
def search_batch(code: Code, work: Work, n_vectors: int) -> None:
    """What the CPU does for RUN_SEARCH, for Python to call."""
    for first in range(0, n_vectors, code.block_steps):
        count = min(code.block_steps, n_vectors - first)
        search(code, work.costs, work.subsets, work.memory, count_lanes(count), first * LANES, (first + count) * LANES)


@helper
def choose_points(n_vectors: int, options: PassOptions, table_costs: np.ndarray, work: Work) -> None:
    """Choose `work.points`, and set the low bit of `work.subsets` to their q_v."""
    code, n_samples = options.code, n_vectors * LANES
    if code.n_states == 1:
        for sample in range(0, n_samples, LANES):
            store(work.points, sample, 2 * convert(nearest(load(work.targets, sample) * 0.5), int32))
            store(work.subsets, sample, splat(0, int16))
        return
    _price_branches(n_vectors, options.bit_price, table_costs, work)
    if work.hook:
        call_back(work.hook, RUN_SEARCH, n_vectors)
    else:
        search(code, work.costs, work.subsets, work.memory, count_lanes(n_vectors), 0, n_samples)
    for sample in range(0, n_samples, LANES):
        target, lattice = load(work.targets, sample), load(work.tables, sample) & LATTICE != 0
        lowest, subset = convert(magnitude(target), int32) - 1, convert(load(work.subsets, sample), int32)
        size = lowest + ((where(lattice & (target < 0), subset, 0 - subset) - lowest) & 3)
        size = where(lattice, size, maximum(size, 0))
        store(work.points, sample, where(target < 0, 0 - size, size))
