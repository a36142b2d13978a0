"""Fits the profiles of a plain plane's scale map: one scale for each index along each axis where that pays."""

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.constants import MAX_PROFILE_CODE, OUTPUT_UNIT, PROFILE_CODES_PER_OCTAVE
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.codec.bitstream.passes.scale_map import Profiles
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANE_NUMBERS, LANES, convert, load, load_up_to, magnitude, splat, store, total, where

MIN_LINE_CELLS = 24  # A scale that serves fewer cells cannot pay for itself.
FLOOR = 0.25  # In steps. Differences below it do not matter, as all such cells are zeroed.
BITS_PER_SCALE = 2.2  # What a scale costs even if it equals the one before.
SAVING_PER_CELL = 0.25  # In bits, times log2(1 + jump**2), where neighbouring scales differ by `jump` octaves.


def fit_profiles(grid: np.ndarray, step: float) -> Profiles | None:
    if grid.size < 4 * MIN_LINE_CELLS**2 or grid.size == max(grid.shape):
        return None
    means = _mean_logs(grid, step)
    kept = [axis for axis, profile in enumerate(means) if _pays(profile, grid.size // profile.size)]
    if not kept:
        return None
    first = means[kept[0]]
    shift = first.sum() / first.size * (1 - 1 / len(kept))  # Their product must hold the plane's mean only once.
    profiles: Profiles = [None] * len(means)
    for axis in kept:
        codes = np.rint((means[axis] - shift) * PROFILE_CODES_PER_OCTAVE)
        profiles[axis] = codes.clip(-MAX_PROFILE_CODE, MAX_PROFILE_CODE)
    return profiles


def _mean_logs(grid: np.ndarray, step: float) -> list[np.ndarray]:
    """For each index along each axis, the mean log2 of the magnitudes in steps."""
    width = grid.shape[-1]
    rows = np.empty(grid.shape[:-1], float32)
    columns = np.zeros(-(-width // LANES) * LANES, float32)
    _sum_logs(grid.reshape(-1, width), step, rows.reshape(-1), columns)
    sums = [rows.sum(1), rows.sum(0)] if rows.ndim == 2 else [rows]
    return [summed / (grid.size // summed.size) for summed in (*sums, columns[:width])]


@kernel
def _sum_logs(grid: np.ndarray, step: float, rows: np.ndarray, columns: np.ndarray) -> None:
    width = grid.shape[1]
    per_step = float32(1 / step)
    for row in range(len(grid)):
        summed = splat(0, float32)
        for x in range(0, width, LANES):
            size = magnitude(load_up_to(grid, row * width + x, width - x)) * per_step + float32(FLOOR)
            logs = where(
                load(LANE_NUMBERS, 0) < width - x, convert(log2_units(size), float32) * float32(1 / OUTPUT_UNIT), 0
            )
            summed += logs
            store(columns, x, load(columns, x) + logs)
        rows[row] = total(summed)


@kernel
def _pays(profile: np.ndarray, n_cells: int) -> bool:
    """Whether the scales of an axis vary, from one line to the next, by more than they cost."""
    saved = -BITS_PER_SCALE * profile.size
    for index in range(1, profile.size):
        jump = abs(profile[index] - profile[index - 1])
        cost = np.log2(1 + jump * 2 * PROFILE_CODES_PER_OCTAVE)
        saved += n_cells * SAVING_PER_CELL * np.log2(1 + jump * jump) - cost
    return n_cells >= MIN_LINE_CELLS and profile.size > 2 and saved > 0
