"""Cheap models of what the passes will leave and spend, which let one encode land on its target."""

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.constants import OCTAVE_STEPS, OUTPUT_UNIT
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.codec.bitstream.passes.geometry import OWN_START, Levels, layout_of
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    load,
    load_first,
    magnitude,
    maximum,
    minimum,
    splat,
    total,
    where,
)

# A forecast has three columns, for three steps.
FINER = 0
MIDDLE = 1
COARSER = 2
FORECAST_SPACING = 16  # The step codes between them,
SPREAD = 2 ** (FORECAST_SPACING / OCTAVE_STEPS)  # and their ratio.
TINY = 1e-9  # Keeps ratios and logarithms of forecasts finite.

SAMPLED_VECTORS = 48  # A larger pass is sampled in strides,
MOST_THINNING = 3  # of at most this.
WINDOW = 7  # Each cell is judged with the next three of its coset.

# The models' constants are fitted to the training data. Sizes are in steps.
OWN_WEIGHT = 0.7  # A cell's bits follow its own size,
NEIGHBOUR_WEIGHT = 0.1  # and that of each of the three others.
FREE_SIZE = 0.38  # Below this, a cell takes no bits.
ODDS_PER_ENERGY = 11.3  # Above it, half the log2 of about this times its square.
NOISE = 0.256  # RMD's distortion at high rates, in steps squared.
MAX_COUNTED_SIZE = 1.9  # One large cell says little about whether the others are zeroed.
ZEROED_ERROR_GAIN = 1.2  # Where all is zeroed, the error is this times the energy.
TRANSITION_ERROR = 0.78  # From there it falls to NOISE along a line, which starts here
TRANSITION_SLOPE = 0.8  # and falls by this for each unit of energy.


@inlined
def _cost(sizes: tuple[Vector, ...], per_step: float, bits: bool) -> Vector:
    """Where all is small it is zeroed, so the error is the energy; where not, it is the quantizer's noise."""
    if bits:
        others = sizes[1] + sizes[2] + sizes[3]
        size = (others * float32(NEIGHBOUR_WEIGHT) + sizes[0] * float32(OWN_WEIGHT)) * per_step
        odds = size * maximum(size - float32(FREE_SIZE), 0) * float32(ODDS_PER_ENERGY) + 1
        return convert(log2_units(odds), float32) * float32(0.5 / OUTPUT_UNIT)
    energy = splat(0, float32)
    cap = float32(MAX_COUNTED_SIZE) / per_step
    for size in sizes:
        energy += minimum(size, cap) * minimum(size, cap)
    energy *= per_step * per_step * float32(1 / len(sizes))
    coded_error = maximum(float32(TRANSITION_ERROR) - energy * float32(TRANSITION_SLOPE), NOISE)
    error = minimum(energy * float32(ZEROED_ERROR_GAIN), coded_error)
    return error * (float32(1) / (per_step * per_step))


@inlined
def _add_costs(sums: tuple[Vector, ...], cells: tuple[Vector, ...], per_step: float, bits: bool) -> tuple[Vector, ...]:
    """At three steps. Each cell is judged with the three after it; a zero is padding."""
    sizes = (magnitude(cells[0]), magnitude(cells[1]), magnitude(cells[2]), magnitude(cells[3]))
    real = cells[0] != 0
    return (
        where(real, sums[FINER] + _cost(sizes, per_step * float32(SPREAD), bits), sums[FINER]),
        where(real, sums[MIDDLE] + _cost(sizes, per_step, bits), sums[MIDDLE]),
        where(real, sums[COARSER] + _cost(sizes, per_step / float32(SPREAD), bits), sums[COARSER]),
    )


@kernel
def expect_rows(rows: np.ndarray, groups: np.ndarray, steps: np.ndarray, bits: bool, results: np.ndarray) -> None:
    """Add each row's squared error, or its bits, to `results[group]`, at three steps around the group's."""
    width = rows.shape[1]
    zero = splat(0, float32)
    sums = zero, zero, zero
    for row, group in enumerate(groups):
        per_step = float32(1 / steps[uint64(group)])
        for x in range(0, width, LANES):
            at = row * width + x
            if x + LANES + WINDOW <= width:
                a, b, c, d = load(rows, at), load(rows, at + 2), load(rows, at + 4), load(rows, at + 6)
            else:
                a = load_first(rows, at, width - x)
                b = load_first(rows, at + 2, width - x - 2) if x + 2 < width else a
                b = where(b != 0, b, a)
                c, d = a, b
            sums = _add_costs(sums, (a, b, c, d), per_step, bits)
        if row + 1 == groups.size or groups[row + 1] != group:
            for column in range(3):
                results[uint64(group), column] += total(sums[column])
            sums = zero, zero, zero


@kernel
def expect_passes(phases: np.ndarray, levels: Levels, step: float, bits: bool, results: np.ndarray) -> None:
    """Likewise, a row for each pass. The first pass of a coset stands for both, and a large one is only sampled."""
    zero = splat(0, float32)
    for depth in range(len(levels.layouts)):
        layout = layout_of(levels, depth)
        per_step = float32(1 / (step * levels.step_factors[depth]))
        stride = min(layout.n_vectors // SAMPLED_VECTORS, MOST_THINNING) | 1
        for index in range(layout.first_pass, layout.first_pass + layout.n_passes, 2):
            sums = (zero, zero, zero)
            count = 0
            for vector in range(stride // 2, layout.n_vectors, stride):
                at = layout.start + levels.passes[index, OWN_START] + vector * LANES
                other = at + layout.phase_size
                cells = load(phases, at), load(phases, other), load(phases, at + 1), load(phases, other + 1)
                sums = _add_costs(sums, cells, per_step, bits)
                count = count + 1
            for column in range(3):
                results[index, column] = results[index + 1, column] = total(sums[column]) * layout.n_vectors / count
