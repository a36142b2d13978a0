"""Row and column scales. Their product tells each cell of a plain plane what magnitude to expect."""

import functools

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.network.model import UNIT
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, power_of_two
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANE_NUMBERS, LANES, convert, load, load_up_to, magnitude, splat, store, total, where

CODES_PER_OCTAVE = 2
MAX_CODE = 40 * CODES_PER_OCTAVE
MIN_LINE_CELLS = 24  # A scale that serves fewer cells cannot pay for itself.
FLOOR = 0.25  # In steps. Differences below it do not matter, as all such cells are zeroed.
_FACTORS = power_of_two(np.arange(-MAX_CODE, MAX_CODE + 1) * (OCTAVE_STEPS // CODES_PER_OCTAVE)).astype(float32)

Profiles = list[np.ndarray | None]  # For each axis, the codes of its scales.


@kernel
def _sum_logs(grid: np.ndarray, step: float, rows: np.ndarray, columns: np.ndarray) -> None:
    width, per_step = grid.shape[1], float32(1 / step)
    for row in range(len(grid)):
        summed = splat(0, float32)
        for x in range(0, width, LANES):
            size = magnitude(load_up_to(grid, row * width + x, width - x)) * per_step + float32(FLOOR)
            logs = where(load(LANE_NUMBERS, 0) < width - x, convert(log2_units(size), float32) * float32(1 / UNIT), 0)
            summed += logs
            store(columns, x, load(columns, x) + logs)
        rows[row] = total(summed)


@kernel
def _pays(profile: np.ndarray, n_cells: int) -> bool:
    """Whether the scales of an axis vary, from one line to the next, by more than they cost."""
    saved = -2.2 * profile.size
    for index in range(1, profile.size):
        jump = abs(profile[index] - profile[index - 1])
        saved += n_cells * 0.25 * np.log2(1 + jump * jump) - np.log2(1 + jump * 2 * CODES_PER_OCTAVE)
    return n_cells >= MIN_LINE_CELLS and profile.size > 2 and saved > 0


def fit_profiles(grid: np.ndarray, step: float) -> Profiles | None:
    if grid.size < 4 * MIN_LINE_CELLS**2 or grid.size == max(grid.shape):
        return None
    rows, columns = np.empty(grid.shape[:-1], float32), np.zeros(-(-grid.shape[-1] // LANES) * LANES, float32)
    _sum_logs(grid.reshape(-1, grid.shape[-1]), step, rows.reshape(-1), columns)
    sums = [rows.sum(1), rows.sum(0)] if rows.ndim == 2 else [rows]
    means = [summed / (grid.size // summed.size) for summed in (*sums, columns[: grid.shape[-1]])]
    profiles = [profile if _pays(profile, grid.size // profile.size) else None for profile in means]
    if not (kept := [profile for profile in profiles if profile is not None]):
        return None
    shift = kept[0].sum() / kept[0].size * (1 - 1 / len(kept))
    return [None if p is None else np.rint((p - shift) * CODES_PER_OCTAVE).clip(-MAX_CODE, MAX_CODE) for p in profiles]


def code_hints(stream: Stream, shape: tuple[int, ...], profiles: Profiles | None, step: float) -> np.ndarray | None:
    """Code the scales, and return their product over the plane; None if there are none."""
    present = sum(1 << axis for axis, profile in enumerate(profiles or ()) if profile is not None)
    present = stream.number(present if stream.encoding else None, 0, (1 << len(shape)) - 1)
    if not present:
        return None
    factors = []
    for axis, length in enumerate(shape):
        codes = np.zeros(length, np.int64)
        if present >> axis & 1:
            codes = stream.numbers(profiles[axis] if profiles else None, length, -MAX_CODE, MAX_CODE, differences=True)
        factors.append(_FACTORS[codes + MAX_CODE])
    factors[0] *= float32(step)
    return functools.reduce(np.multiply.outer, factors)
