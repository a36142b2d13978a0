"""Cheap models of what the passes will leave and spend, which let one encode land on its target."""

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.network.model import UNIT
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.codec.bitstream.passes.geometry import OWN_START, Levels, layout_of
from nnlpzip.codec.bitstream.passes.level import FORECAST_SPACING
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS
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

SPREAD = 2 ** (FORECAST_SPACING / OCTAVE_STEPS)  # Between the three steps of a forecast.
NOISE = 0.256  # RMD's distortion at high rates, in steps squared.
SAMPLED_VECTORS, MOST_THINNING = 48, 3
WINDOW = 7  # Each cell is judged with the next three of its coset.


@inlined
def _cost(sizes: tuple[Vector, ...], per_step: float, bits: bool) -> Vector:
    """Where all is small it is zeroed, so the error is the energy; where not, it is the quantizer's noise.

    The constants are fitted to the training data.
    """
    if bits:
        size = ((sizes[1] + sizes[2] + sizes[3]) * float32(0.1) + sizes[0] * float32(0.7)) * per_step
        odds = size * maximum(size - float32(0.38), 0) * float32(11.3) + 1
        return convert(log2_units(odds), float32) * float32(0.5 / UNIT)
    energy, cap = splat(0, float32), float32(1.9) / per_step
    for size in sizes:
        energy += minimum(size, cap) * minimum(size, cap)
    energy *= per_step * per_step * float32(0.25)
    error = minimum(energy * float32(1.2), maximum(float32(0.78) - energy * float32(0.8), NOISE))
    return error * (float32(1) / (per_step * per_step))


@inlined
def _add_costs(sums: tuple[Vector, ...], cells: tuple[Vector, ...], per_step: float, bits: bool) -> tuple[Vector, ...]:
    """At three steps. Each cell is judged with the three after it; a zero is padding."""
    sizes, real = (magnitude(cells[0]), magnitude(cells[1]), magnitude(cells[2]), magnitude(cells[3])), cells[0] != 0
    return (
        where(real, sums[0] + _cost(sizes, per_step * float32(SPREAD), bits), sums[0]),
        where(real, sums[1] + _cost(sizes, per_step, bits), sums[1]),
        where(real, sums[2] + _cost(sizes, per_step / float32(SPREAD), bits), sums[2]),
    )


@kernel
def expect_rows(rows: np.ndarray, groups: np.ndarray, steps: np.ndarray, bits: bool, results: np.ndarray) -> None:
    """Add each row's squared error, or its bits, to `results[group]`, at three steps around the group's."""
    width, zero = rows.shape[1], splat(0, float32)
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
        layout, per_step = layout_of(levels, depth), float32(1 / (step * levels.step_factors[depth]))
        stride = min(layout.n_vectors // SAMPLED_VECTORS, MOST_THINNING) | 1
        for index in range(layout.first_pass, layout.first_pass + layout.n_passes, 2):
            sums, count = (zero, zero, zero), 0
            for vector in range(stride // 2, layout.n_vectors, stride):
                at = layout.start + levels.passes[index, OWN_START] + vector * LANES
                other = at + layout.phase_size
                cells = load(phases, at), load(phases, other), load(phases, at + 1), load(phases, other + 1)
                sums, count = _add_costs(sums, cells, per_step, bits), count + 1
            for column in range(3):
                results[index, column] = results[index + 1, column] = total(sums[column]) * layout.n_vectors / count
