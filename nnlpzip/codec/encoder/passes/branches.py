"""The encoder's choice of points: it prices each sample's nearest point in every subset, and RMD picks among them."""

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.codec.bitstream.constants import MAX_INDEX, POINT_UNIT
from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, LATTICE
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.trellis import Code, count_lanes
from nnlpzip.codec.encoder.passes.costs import COST_UNITS_PER_BIT, COSTS_PER_CONTEXT
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.rmd import MAX_BRANCH_COST, search
from nnlpzip.codec.encoder.passes.work import RUN_SEARCH, Work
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


@helper
def set_targets(phases: Phases, live: np.ndarray, step: float, targets: np.ndarray) -> None:
    """What the quantizer sees of the `live` vectors, whose values are their means."""
    for index, at in enumerate(live):
        residual = load(phases.targets, at) - load(phases.values, at)
        target = where(load(phases.valid, at) != 0, residual / step, 0)
        store(targets, index * LANES, minimum(maximum(target, -MAX_INDEX), MAX_INDEX))


@inlined
def _cost(error: Vector, rate: Vector, price: int) -> Vector:
    wide = convert(error, int32)
    return minimum(convert(wide * wide >> 16, int16) + ((rate & 0xFF) * price >> 4), MAX_BRANCH_COST)


@inlined
def _candidate_costs(size: Vector, lattice: Vector, work: Work, sample: int, price: int) -> tuple[Vector, ...]:
    """The costs of the four magnitudes from one below the target's whole part. The batch's points hold their rates.

    On a lattice, -1 is the point on the other side of zero; elsewhere it stands for the zero that has q_v = 1.
    """
    rates = load(work.batch.points, sample)
    low_rates, high_rates = convert(rates, int16), convert(rates >> 16, int16)
    whole = convert(size, int32)
    part = convert(convert((size - convert(whole, float32)) * ERROR_UNIT, int32), int16)
    near = convert(where(whole < 4, whole, whole & 3 | 4), int16)  # Only magnitudes 1 and 2 have centroid shifts.
    one = load(work.batch.ones, sample) * (ERROR_UNIT // POINT_UNIT)
    two = load(work.batch.twos, sample) * (ERROR_UNIT // POINT_UNIT)
    one_shift = one - ERROR_UNIT
    two_shift = two - 2 * ERROR_UNIT
    zero = splat(0, int16)

    below = where(near == 0, where(lattice, one, zero), ERROR_UNIT - where(near == 2, one_shift, zero))
    a = _cost(part + below - where(near == 3, two_shift, zero), low_rates, price)
    b = _cost(part - where(near == 1, one_shift, where(near == 2, two_shift, zero)), low_rates >> 8, price)
    c = _cost(part - where(near == 0, one, ERROR_UNIT + where(near == 1, two_shift, zero)), high_rates, price)
    d = _cost(part - where(near == 0, two, 2 * ERROR_UNIT), high_rates >> 8, price)

    odd = near & 1 != 0  # Put them in the order of their magnitudes modulo 4.
    a, b, c, d = where(odd, a, b), where(odd, b, c), where(odd, c, d), where(odd, d, a)
    upper = near & 2 != 0
    return where(upper, c, a), where(upper, d, b), where(upper, a, c), where(upper, b, d)


@inlined
def _price_branches(n_vectors: int, bit_price: float, table_costs: np.ndarray, work: Work) -> None:
    """For each sample and subset, the distortion plus the price of the bits of the nearest point."""
    price = round(16 * bit_price * COST_UNITS_PER_SQUARED_STEP / COST_UNITS_PER_BIT)
    pitch = work.costs.shape[1]
    for sample in range(0, n_vectors * LANES, LANES):  # In a loop of their own, the gathers overlap.
        whole = minimum(convert(magnitude(load(work.targets, sample)), int32), COSTS_PER_CONTEXT - 4)
        rows = (load(work.batch.tables, sample) >> CONTEXT_SHIFT) * COSTS_PER_CONTEXT
        store(work.batch.points, sample, gather_words(table_costs, rows + convert(whole, int16)))
    for sample in range(0, n_vectors * LANES, LANES):
        target = load(work.targets, sample)
        lattice = load(work.batch.tables, sample) & LATTICE != 0
        a, b, c, d = _candidate_costs(magnitude(target), lattice, work, sample, price)
        mirrored = lattice & (target < 0)
        store(work.costs, sample, a)
        store(work.costs, pitch + sample, where(mirrored, b, d))
        store(work.costs, 2 * pitch + sample, c)
        store(work.costs, 3 * pitch + sample, where(mirrored, d, b))


@kernel
def search_batch(code: Code, work: Work, n_vectors: int) -> None:
    """What the CPU does for RUN_SEARCH, for Python to call."""
    for first in range(0, n_vectors, code.block_vectors):
        count = min(code.block_vectors, n_vectors - first)
        search(code, work.costs, work.subsets, work.memory, count_lanes(count), first * LANES, (first + count) * LANES)


@helper
def choose_points(n_samples: int, n_lanes: int, options: PassOptions, table_costs: np.ndarray, work: Work) -> None:
    """Choose the batch's points, and set the low bit of `work.subsets` to their q_v."""
    code = options.code
    n_vectors = (n_samples + LANES - 1) // LANES
    if code.n_states == 1:
        for sample in range(0, n_samples, LANES):
            store(work.batch.points, sample, 2 * convert(nearest(load(work.targets, sample) * 0.5), int32))
            store(work.subsets, sample, splat(0, int16))
        return
    _price_branches(n_vectors, options.bit_price, table_costs, work)
    if work.hook:
        call_back(work.hook, RUN_SEARCH, n_vectors)
    else:
        search(code, work.costs, work.subsets, work.memory, n_lanes, 0, n_samples)
    for sample in range(0, n_samples, LANES):
        target = load(work.targets, sample)
        lattice = load(work.batch.tables, sample) & LATTICE != 0
        lowest = convert(magnitude(target), int32) - 1
        subset = convert(load(work.subsets, sample), int32)
        size = lowest + ((where(lattice & (target < 0), subset, 0 - subset) - lowest) & 3)
        size = where(lattice, size, maximum(size, 0))
        store(work.batch.points, sample, where(target < 0, 0 - size, size))
