"""Sets up an MDCT layer under `snr`, where gains give each stretch and band the noise that it may have."""

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import (
    BAND_CODE_STEPS,
    MAX_BAND_CODE,
    MAX_STRETCH_CODE,
    N_BANDS,
    OCTAVE_STEPS,
    STRETCH_CODE_STEPS,
)
from nnlpzip.codec.bitstream.layers.lapped import Gains, Lapped, band_edges
from nnlpzip.codec.encoder.layers.leakage import harmless_noise
from nnlpzip.codec.encoder.layers.padding import padded_spectra
from nnlpzip.codec.encoder.layers.spectral import lapped_for, may_rotate
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.rate import forecasts
from nnlpzip.codec.encoder.rate.noise import NEGLIGIBLE_SPACINGS, before_rounding
from nnlpzip.codec.encoder.rate.steps import step_changes
from nnlpzip.codec.encoder.rate.water_filling import STEP_PER_RMS
from nnlpzip.codec.encoder.task import Task
from nnlpzip.kernels.simd import LANES

STEP = 2.0  # Of a layer with gains. At high rates it leaves noise of about 1.
TYPICAL_STEP = 3.0  # Per unit of noise, before anything is known.
FIRST_RAISE = TYPICAL_STEP / 1.8  # From the least step to about the typical one.
MAX_RAISE = 64.0  # How far above the least a stretch's step may go, when little of it needs coding.
SOLVER_ROUNDS = 3

# Overlapping blocks carry noise from a loud stretch into a quiet one.
LEAK = 0.11  # The noise that crosses a border, in cells per cell of half overlap.
MOST_LEAKED = 0.2  # Of a stretch's budget.
LEAK_CREDIT = 0.5  # The share of what a loud stretch loses that it may make up for.
LEAST_JUMP = 1e-3  # Keeps the widest overlap finite between equal stretches.

TIED_GAINS_COST = 0.7  # The share of the most that tied gains can cost, which a rotation must save.
ROTATED_ROUNDS = 2
MAX_ROTATED_CHANGE = 4  # Of a step, either way, once the channels are rotated.

MIN_FORECAST_BINS = 8  # A narrower band shares too much with its neighbours to be forecast alone.
LEAST_BAND_WEIGHT = 1e-9  # Keeps a channel with no bands from dividing by zero.

_Planes = list[tuple[np.ndarray, np.ndarray]]  # Each plane's coefficients, and the stretch of each of its blocks.


def arrange_by_stretch(
    task: Task, grid: np.ndarray, noise: np.ndarray, units: np.ndarray, band_noise: np.ndarray | None
) -> tuple[Lapped, list[np.ndarray]]:
    """For that rms in each channel and stretch, at `STEP`. `units` take each channel of `grid` to working units."""
    if band_noise is not None:
        band_noise = _band_noise(task, band_noise, units)
    lapped = lapped_for(task, grid, _typical_noise(noise, band_noise) * TYPICAL_STEP)
    length = grid.shape[1]
    n_cells = np.minimum(length - np.arange(0, length, STRETCH_SAMPLES), STRETCH_SAMPLES)
    no_caps = np.zeros((len(grid), N_BANDS), np.int64)
    lapped.gains = Gains(np.zeros(noise.shape, np.int64), no_caps, _overlap_bits(noise, n_cells))
    spectra = padded_spectra(lapped, grid)

    budgets = _budgets_after_leaks(lapped, noise, n_cells)
    steps = _solve_steps(_with_stretches(lapped, spectra), budgets, np.sqrt(budgets / n_cells))
    lapped.gains.stretches = _stretch_codes(steps)
    if may_rotate(task, len(grid)):
        _rotate_if_it_pays(lapped, spectra, steps, budgets)
    if band_noise is not None:
        lapped.gains.bands = _band_codes(lapped, spectra, band_noise)
    return lapped, lapped.weighted(spectra)


def _overlap_bits(noise: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """For each border between stretches, the widest overlap that leaks little enough."""
    jumps = np.maximum(noise[:, 1:] / noise[:, :-1], noise[:, :-1] / noise[:, 1:]).max(0) ** 2
    widest_halves = MOST_LEAKED / LEAK * n_cells[1:] / np.maximum(jumps - 1, LEAST_JUMP)
    return np.log2(2 * widest_halves).clip(0, constants.MAX_BLOCK_BITS).astype(np.int64)


def _budgets_after_leaks(lapped: Lapped, noise: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """The squared error that the blocks of each channel and stretch may have."""
    borders, halves = lapped.overlaps()
    backward_flows = np.diff(noise * noise, axis=1) * (LEAK * halves[borders % STRETCH_SAMPLES == 0])
    budgets = noise * noise * n_cells
    budgets[:, :-1] -= np.maximum(backward_flows, LEAK_CREDIT * backward_flows)
    budgets[:, 1:] += np.minimum(backward_flows, LEAK_CREDIT * backward_flows)
    return budgets


def _with_stretches(lapped: Lapped, spectra: list[np.ndarray]) -> _Planes:
    stretches = [starts // STRETCH_SAMPLES for starts in lapped.starts.values()]
    return list(zip(spectra, stretches, strict=True))


def _forecast(planes: _Planes, steps: np.ndarray) -> np.ndarray:
    """(channel, stretch, 3): the squared error at three steps around each of `steps`."""
    results = np.zeros((steps.size, 3))
    for grid, stretches in planes:
        groups = (np.arange(len(grid))[:, None] * steps.shape[1] + stretches).ravel()
        forecasts.expect_rows(grid.reshape(-1, grid.shape[-1]), groups, steps.ravel(), False, results)
    return results.reshape(*steps.shape, 3)


def _solve_steps(planes: _Planes, budgets: np.ndarray, rms: np.ndarray) -> np.ndarray:
    """For each channel and stretch, the step that should use up its budget of squared error, which has that rms."""
    least = STEP_PER_RMS * rms
    steps = least * FIRST_RAISE
    for _ in range(SOLVER_ROUNDS):
        steps = np.clip(steps * step_changes(_forecast(planes, steps), budgets), least, MAX_RAISE * least)
    return steps


def _stretch_codes(steps: np.ndarray) -> np.ndarray:
    codes = np.rint(np.log2(steps / STEP) * (OCTAVE_STEPS / STRETCH_CODE_STEPS))
    return codes.clip(-MAX_STRETCH_CODE, MAX_STRETCH_CODE).astype(np.int64)


def _rotate_if_it_pays(lapped: Lapped, spectra: list[np.ndarray], steps: np.ndarray, budgets: np.ndarray) -> None:
    """A rotation needs the channels' gains in a fixed ratio, so all but one channel get finer steps than they need."""
    gains = lapped.gains
    assert gains is not None
    free = gains.stretches
    by_channel = np.rint(np.median(free - free.mean(0), axis=1)).astype(np.int64)[:, None]
    tied = by_channel + (free - by_channel).min(0)
    gains.stretches = tied
    weighted = lapped.weighted(spectra)
    rotation, saved_bits = choose_rotation(weighted, STEP)
    most_live = budgets / (forecasts.NOISE * steps * steps)
    lost_bits = TIED_GAINS_COST * (most_live * (free - tied)).sum() * STRETCH_CODE_STEPS / OCTAVE_STEPS
    if rotation is None or saved_bits < lost_bits:
        gains.stretches = free
        return

    lapped.rotation = rotation
    planes = _with_stretches(lapped, [lapped.rotated(grid) for grid in weighted])
    shares = np.square(rotation.matrices[1], dtype=np.float64)  # Of each component's error, in each channel.
    scaled_budgets = budgets / np.exp2(tied * (2 * STRETCH_CODE_STEPS / OCTAVE_STEPS))
    factors = np.ones(steps.shape)
    for _ in range(ROTATED_ROUNDS):
        forecast = np.einsum("ck,ksi->csi", shares, _forecast(planes, STEP * factors))
        factors = factors * step_changes(forecast, scaled_budgets).min(0)
        factors = factors.clip(1 / MAX_ROTATED_CHANGE, MAX_ROTATED_CHANGE)
    gains.stretches = (tied + _stretch_codes(STEP * factors)).clip(-MAX_STRETCH_CODE, MAX_STRETCH_CODE)


def _band_noise(task: Task, noise: np.ndarray, units: np.ndarray) -> np.ndarray:
    """From the rms of decoded values in the bands' units, to that of the layer in the grid's."""
    bands = task.promise.bands
    assert bands is not None
    spacings = bands.spacings[:, None]
    is_rounded = noise < NEGLIGIBLE_SPACINGS * spacings
    noise = np.where(is_rounded, before_rounding(noise / spacings) * spacings, noise)
    return noise * (bands.units / units)[:, None]


def _typical_noise(noise: np.ndarray, band_noise: np.ndarray | None) -> np.ndarray:
    """What blocks are chosen for. A band that is coded finely pays for all that short blocks leak into it."""
    if band_noise is None:
        return noise
    shares = -np.diff(band_edges(1 << N_BANDS)) / (1 << N_BANDS)
    least = np.minimum(noise[..., None], band_noise[:, None])
    weights = shares * (band_noise[:, None] < np.inf) + LEAST_BAND_WEIGHT
    return np.exp((np.log(least) * weights).sum(2) / weights.sum(2))


def _band_codes(lapped: Lapped, spectra: list[np.ndarray], noise: np.ndarray) -> np.ndarray:
    """(channel, band): how far each band's step is capped below the largest."""
    assert lapped.gains is not None
    largest_steps = STEP * np.exp2(lapped.gains.stretches.max(1) * (STRETCH_CODE_STEPS / OCTAVE_STEPS))
    step_per_rms = forecasts.NOISE**-0.5  # As at high rates.
    caps = noise * step_per_rms
    is_capped = (caps < largest_steps[:, None]).any(0)
    if not is_capped.any():
        return np.zeros(noise.shape, np.int64)
    for band in np.flatnonzero(is_capped).tolist():
        if max(lapped.starts) >> band + 1 >= MIN_FORECAST_BINS:
            caps[:, band] = _band_steps(spectra, band, np.minimum(noise[:, band], largest_steps))
    caps = np.minimum(caps, harmless_noise(lapped, noise) * step_per_rms)
    octaves = np.nan_to_num(np.log2(largest_steps[:, None] / caps))
    codes = np.ceil(octaves * (OCTAVE_STEPS / BAND_CODE_STEPS)).clip(0, MAX_BAND_CODE).astype(np.int64)
    if lapped.rotation is None:
        return codes
    return np.tile(codes.max(0), (len(codes), 1))  # A rotation mixes the channels, so all take the strictest.


def _band_steps(spectra: list[np.ndarray], band: int, rms: np.ndarray) -> np.ndarray:
    """For each channel, the step that should leave that rms in the band."""
    pieces = []
    for grid in spectra:
        high, low = band_edges(grid.shape[-1])[band : band + 2]
        pieces.append(grid[..., low:high].reshape(len(grid), -1))
    n_cells = sum(piece.shape[1] for piece in pieces)
    padding = np.zeros((len(rms), -n_cells % LANES), np.float32)
    plane = np.concatenate([*pieces, padding], axis=1)[:, None]
    rms = rms[:, None]
    return _solve_steps([(plane, np.zeros(1, np.int64))], rms * rms * n_cells, rms)[:, 0]
