"""Finds the refinement that takes an estimate within a relative bound."""

import functools

import numpy as np
from numpy import float32, float64, int32, int64, uint64

from nnlpzip.codec.bitstream.constants import (
    ESCAPE,
    ESCAPE_LENGTH_BITS,
    MAX_INDEX,
    N_REFINEMENT_CLASSES,
    N_REFINEMENT_SCALES,
    N_SHAPES,
    PLAIN_ROUNDING_TABLE,
    PROB_BITS,
    REFINEMENT_MODEL,
    REFINEMENT_RUN_CELLS,
    TABLES_PER_CONTEXT,
)
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.bitstream.stages.curve import Bends, Curve, level_of
from nnlpzip.codec.bitstream.stages.refinement import Refinement, classes_of, count_runs, half_octaves, tables_of
from nnlpzip.codec.encoder.promises.relative import RelativeBound, offends
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    count_true,
    largest,
    load_up_to,
    magnitude,
    maximum,
    minimum,
    nearest,
    reinterpret,
    scratch,
    splat,
    store,
    total,
    where,
)

MOST_STEPS = MAX_INDEX // 4  # Every table can code so many. Corrections take a cell further.
TRIED_SCALES = np.arange(0, N_REFINEMENT_SCALES, 2)  # Those between them save too little.

# Moves are counted in buckets, by the quarter octave of one more than their size.
BUCKET_SHIFT = 21
FIRST_BUCKET = 127 << 2  # Of the float32 one.
N_BUCKETS = 4 * MOST_STEPS.bit_length()


def refinement_for(
    working: np.ndarray, estimate: np.ndarray, errors: np.ndarray, relative: RelativeBound, curve: Curve, bound: float
) -> Refinement:
    """Only offenders move, so no error grows. `estimate` lies within its bounds, and `bound` is in levels."""
    n_runs = count_runs(working.size)
    runs, noises = np.empty((2, n_runs), int64)
    points = np.empty((n_runs, REFINEMENT_RUN_CELLS), int32)
    counts = np.zeros((N_REFINEMENT_CLASSES, N_BUCKETS), int32)
    cells = working.reshape(-1), estimate.reshape(-1), errors.reshape(-1)
    n_moving = _find_moves(*cells, relative, curve.bends, bound, runs, noises, points, counts.reshape(-1))
    scales, shapes = _cheapest_tables(counts)
    return Refinement(curve, bound, runs[:n_moving], noises[:n_moving], scales, shapes, points[:n_moving])


def _cheapest_tables(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the shape for each class, up to the last that moves."""
    n_classes = np.flatnonzero(counts[:, 1:].any(1)).max(initial=-1) + 1
    used = np.flatnonzero(counts.any(0))
    bits = np.einsum("cb,bt->ct", counts[:n_classes, used].astype(float32), _bucket_bits()[used])
    scales, shapes = np.divmod(bits.argmin(1), N_SHAPES)
    return TRIED_SCALES[scales], shapes


@functools.cache
def _bucket_bits() -> np.ndarray:
    """(bucket, scale and shape): what a move takes."""
    edges = ((np.arange(N_BUCKETS + 1, dtype=int32) + FIRST_BUCKET) << BUCKET_SHIFT).view(float32)
    sizes = np.ceil((edges[:-1] + edges[1:] - 1) / 2).astype(int64)[:, None] - 1
    contexts, n_low_bits = tables_of(TRIED_SCALES.repeat(N_SHAPES), np.tile(np.arange(N_SHAPES), TRIED_SCALES.size))
    symbols = np.where(n_low_bits > 0, 2 * sizes >> n_low_bits, sizes)
    frequencies = models.parse(models.shipped(REFINEMENT_MODEL))[1].frequencies
    rows = contexts * TABLES_PER_CONTEXT + PLAIN_ROUNDING_TABLE
    bits = PROB_BITS - np.log2(frequencies[rows, np.minimum(symbols, ESCAPE)]) + np.maximum(n_low_bits, symbols > 0)
    excess_bits = ESCAPE_LENGTH_BITS + np.log2(np.maximum(symbols - ESCAPE + 1, 1))
    return np.asarray(bits + np.where(symbols >= ESCAPE, excess_bits, 0), float32)


@inlined
def _wide(array: np.ndarray, at: int, end: int) -> Vector:
    return convert(load_up_to(array, at, end - at), float64)


@kernel
def _find_moves(
    working: np.ndarray,
    estimate: np.ndarray,
    errors: np.ndarray,
    relative: RelativeBound,
    bends: Bends,
    bound: float,
    runs: np.ndarray,
    noises: np.ndarray,
    points: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Fill the last four, and return how many runs have offenders."""
    slots = scratch(LANES, int32)
    n_moving = 0
    for start in range(0, working.size, REFINEMENT_RUN_CELLS):
        end = min(start + REFINEMENT_RUN_CELLS, working.size)
        n_offenders = n_errors = 0
        sizes = splat(0, float64)
        for at in range(start, end, LANES):
            error = _wide(errors, at, end)
            n_offenders += count_true(offends(_wide(working, at, end), error, relative))
            n_errors += count_true(magnitude(error) > 0)
            sizes += maximum(magnitude(error), 0)  # NaN becomes 0.
        if not n_offenders:
            continue
        noise = int64(largest(convert(half_octaves(splat(total(sizes) / n_errors, float64)), float32)))
        runs[n_moving] = start // REFINEMENT_RUN_CELLS
        noises[n_moving] = noise
        for at in range(start, end, LANES):
            values = _wide(working, at, end)
            estimates = _wide(estimate, at, end)
            moves = offends(values, _wide(errors, at, end), relative)
            steps = splat(0, float64)
            if count_true(moves):
                steps = nearest((level_of(values, bends) - level_of(estimates, bends)) * (0.5 / bound))
                steps = where(moves, minimum(maximum(steps, -MOST_STEPS), MOST_STEPS), 0)
            store(points, n_moving * REFINEMENT_RUN_CELLS + at - start, 2 * convert(steps, int32))
            buckets = (reinterpret(convert(magnitude(steps) + 1, float32), int32) >> BUCKET_SHIFT) - FIRST_BUCKET
            store(slots, 0, convert(classes_of(estimates, noise), int32) * N_BUCKETS + buckets)
            for lane in range(min(end - at, LANES)):
                counts[uint64(slots[lane])] += not np.isnan(working[uint64(at + lane)])
        n_moving += 1
    return n_moving
