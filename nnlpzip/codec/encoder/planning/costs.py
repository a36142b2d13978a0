"""The planner's rough cost of a coefficient: log2(1 + energy) / 2 bits, with the energy in steps squared.

It comes with two logarithms. Handicaps are fitted to one or the other, so costs of the two kinds must not be compared.
"""

import numpy as np
from numpy import float32, int32, uint64

from nnlpzip.codec.bitstream.constants import OUTPUT_UNIT
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import LANES, Vector, convert, load, load_up_to, minimum, reinterpret, splat, total

MAX_ENERGY = 1e30  # Finite in float32.
FLOAT32_ONE = 127 << 23  # Its bits.
MANTISSA_MASK = (1 << 23) - 1
MANTISSA_UNIT = 2.0**-23
BULGE = 0.42  # log2(1 + x) is near x + x (1 - x) (BULGE - BULGE_SLOPE x), for x from 0 to 1.
BULGE_SLOPE = 0.15


@inlined
def _one_plus_energy(coefficients: Vector, per_step: float) -> Vector:
    value = coefficients * per_step
    return minimum(value * value, MAX_ENERGY) + 1


@kernel
def bits_per_cell(coefficients: np.ndarray, step: float) -> float:
    """For grids, whose plans differ little: the logarithm is a cubic within each octave."""
    summed = splat(0, float32)
    per_step = float32(1 / step)
    for at in range(0, coefficients.size, LANES):
        cells = load_up_to(coefficients, at, coefficients.size - at)
        bits = reinterpret(_one_plus_energy(cells, per_step), int32) - FLOAT32_ONE
        within = convert(bits & MANTISSA_MASK, float32) * MANTISSA_UNIT
        summed += convert(bits, float32) * MANTISSA_UNIT + within * (1 - within) * (BULGE - BULGE_SLOPE * within)
    return 0.5 * float(total(summed)) / coefficients.size


@kernel
def block_bits(spectra: np.ndarray, size: int, steps: np.ndarray, bits: np.ndarray) -> None:
    """For streams, in blocks of `size` flat coefficients. For speed, the logarithm is linear within each octave."""
    for block in range(bits.size):
        summed = splat(0, float32)
        per_step = float32(1 / steps[uint64(block)])
        for at in range(block * size, (block + 1) * size, LANES):
            summed += convert(log2_units(_one_plus_energy(load(spectra, at), per_step)), float32)
        bits[uint64(block)] = total(summed) * (0.5 / OUTPUT_UNIT)


def bits_as_one_block(coefficients: np.ndarray, step: float) -> float:
    flat = coefficients.reshape(-1)
    bits = np.zeros(1)
    block_bits(flat, flat.size // LANES * LANES, np.array([step]), bits)
    return float(bits[0])
