"""What a scan's kernels hand to each other."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, int64, uint8

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.scan.constants import BLOCK_CELLS, N_NEAR, N_TRAITS
from nnlpzip.kernels.simd import LANES

NEIGHBOUR_BYTES = 2 * N_NEAR  # The inputs of one cell that come from single neighbours.
N_TRAIT_QUADS = N_TRAITS // 4

# Where each fact starts in `Chunk.facts`. It has an item for each cell, in steps where that makes sense.
N_FACTS = 14
(
    REFERENCE,  # The value of the closest known neighbour.
    BORDER,
    KNOWN_CLOSENESS,  # Summed over the near neighbours.
    BASE,  # Their mean size of residual, by closeness.
    SLOPE,  # The same for their distances from the linear mean, plus the base.
    SIZE_SUM,  # Of their residuals, unweighted.
    REMEMBERED,
    REMEMBERED_AROUND,
    GUESS,  # Of the adaptive filter,
    MERIT,  # and its success so far.
    LINEAR_MEAN,
    Z_INDEX,
    Y_INDEX,
    X_INDEX,
) = range(0, N_FACTS * LANES, LANES)


class Coded(NamedTuple):
    """What is known of the plane so far, at the positions of its layout."""

    values: np.ndarray  # NaN where nothing is.
    residuals: np.ndarray  # What the taps missed, in steps.
    remembered: np.ndarray  # A slow mean of their size. 0 where nothing is known.
    surprises: np.ndarray  # What the final means missed, over the variance that was expected.

    @classmethod
    def blank(cls, size: int) -> "Coded":
        return cls(np.full(size, np.nan, float32), *np.zeros((3, size), float32))


class Setting(NamedTuple):
    """What holds for all cells of a scan."""

    step: float32
    per_step: float32
    relative: bool  # The values are samples, and not coefficients around zero.
    whole: bool
    origin: float32  # The value from which levels are counted.
    spread: float32  # The usual size of a level, in steps.
    nz: int
    ny: int
    nx: int


class Chunk(NamedTuple):
    """Up to 32 cells on their way through the network."""

    facts: np.ndarray
    near_values: np.ndarray  # (cell, neighbour), less the linear mean once that is known.
    closeness: np.ndarray  # (cell, neighbour); 0 where that is unknown.
    operands: np.ndarray  # (cell, neighbour): first the residuals, and then what each gate multiplies.
    neighbour_inputs: np.ndarray  # uint8 (cell, input)
    trait_inputs: np.ndarray  # int32 (quad, cell)

    @classmethod
    def blank(cls) -> "Chunk":
        by_neighbour = (aligned(LANES * N_NEAR) for _ in range(3))
        inputs = aligned(LANES * NEIGHBOUR_BYTES, uint8), aligned(N_TRAIT_QUADS * LANES, int32)
        return cls(np.zeros(N_FACTS * LANES, float32), *by_neighbour, *inputs)  # type: ignore[call-arg]


class FrontBlock(NamedTuple):
    """Some cells of one front. Each array has an item for each of them."""

    lines: np.ndarray
    positions: np.ndarray
    linear_means: np.ndarray
    means: np.ndarray
    remembered: np.ndarray
    scales: np.ndarray

    @classmethod
    def blank(cls) -> "FrontBlock":
        return cls(*np.zeros((2, BLOCK_CELLS), int64), *np.zeros((4, BLOCK_CELLS), float32))
