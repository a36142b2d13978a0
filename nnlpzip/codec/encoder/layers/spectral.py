"""Sets up an MDCT layer: its blocks, its rotation and, under `snr`, its gains."""

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers import lapped as lapping
from nnlpzip.codec.bitstream.layers.lapped import (
    BAND_CODE_STEPS,
    N_BANDS,
    STRETCH_CODE_STEPS,
    Gains,
    Lapped,
    band_edges,
)
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS
from nnlpzip.codec.bitstream.transforms.rotation import Rotation
from nnlpzip.codec.encoder.planning.blocks import choose_blocks, probed_channels
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.promises.bands import Bands
from nnlpzip.codec.encoder.rate import forecasts
from nnlpzip.codec.encoder.rate.steps import step_changes
from nnlpzip.codec.encoder.task import Task, before_rounding
from nnlpzip.kernels.simd import LANES

STEP = 2.0  # Of a layer with gains. At high rates it leaves noise of about 1.
TYPICAL_STEP = 3.0  # Per unit of noise, before anything is known.
LEAK = 0.11  # The noise that crosses a border, in cells per cell of half overlap.
MOST_LEAKED = 0.2  # Of a stretch's budget.
ALWAYS_ROTATED = 16  # So few channels are quick to rotate at any effort.
MAX_RAISE = 64.0  # How far above its noise a stretch's step may go, when little of it needs coding.


def _may_rotate(task: Task, n_channels: int) -> bool:
    return 1 < n_channels <= max(task.preset.longest_rotation, ALWAYS_ROTATED)


def _rotation_of(task: Task, spectra: list[np.ndarray], step: float) -> tuple[Rotation | None, float]:
    return choose_rotation(spectra, step) if _may_rotate(task, len(spectra[0])) else (None, 0.0)


def _lapped_for(task: Task, grid: np.ndarray, steps: np.ndarray, size_bits: np.ndarray | None = None) -> Lapped:
    """Complex samples, or two channels that may be I and Q, are tried in quadrature on a short piece."""
    if size_bits is None:
        size_bits = choose_blocks(*probed_channels(task, grid, steps), task.preset.n_block_sizes)[0]
    quadrature = False
    if (len(grid) == 2 and task.preset.n_block_sizes > 2) or task.samples.restorer.dtype.kind == "c":
        first = grid.shape[1] // 2 // STRETCH_SAMPLES
        piece = grid[:2, first * STRETCH_SAMPLES :][:, : 1 << 14]
        bits = min(int(np.median(size_bits)), 11)
        savings = []
        for turned in (False, True):
            trial = Lapped(piece.shape, np.full(-(-piece.shape[1] >> bits), bits), turned)
            savings.append(_pair_cost(trial.spectra(piece)[0] / steps[0, first].astype(np.float32)))
        quadrature = len(grid) % 2 == 0 and savings[1] < 0.98 * savings[0]
    return Lapped(grid.shape, size_bits, quadrature)


def _pair_cost(pair: np.ndarray) -> float:
    """Of two rows as they are, or as their sum and difference."""
    mixed = np.stack([pair[0] + pair[1], pair[0] - pair[1]]) * np.float32(0.5**0.5)
    return min(float(np.log2(1 + rows * rows).sum()) for rows in (pair, mixed))


def arrange_evenly(
    task: Task, grid: np.ndarray, step: float, size_bits: np.ndarray | None
) -> tuple[Lapped, list[np.ndarray]]:
    """For one step everywhere."""
    lapped = _lapped_for(task, grid, np.full((len(grid), -(-grid.shape[1] // STRETCH_SAMPLES)), step), size_bits)
    spectra = lapped.spectra(grid)
    lapped.rotation = _rotation_of(task, spectra, step)[0]
    return lapped, lapped.weighted(spectra)


def _expected(planes: list[tuple[np.ndarray, np.ndarray]], steps: np.ndarray, bits: bool = False) -> np.ndarray:
    """(channel, stretch, 3). Each plane comes with the stretch of each of its blocks."""
    results = np.zeros((steps.size, 3))
    for grid, stretches in planes:
        groups = (np.arange(len(grid))[:, None] * steps.shape[1] + stretches).ravel()
        forecasts.expect_rows(grid.reshape(-1, grid.shape[-1]), groups, steps.ravel(), bits, results)
    return results.reshape(*steps.shape, 3)


def _solved(
    planes: list[tuple[np.ndarray, np.ndarray]], budgets: np.ndarray, least: np.ndarray, n_rounds: int
) -> np.ndarray:
    """For each channel and stretch, the step that should use up its budget of squared error."""
    steps = least * (TYPICAL_STEP / 1.8)
    for _ in range(n_rounds):
        steps = np.clip(steps * step_changes(_expected(planes, steps), budgets), least, MAX_RAISE * least)
    return steps


def arrange_by_stretch(
    task: Task, grid: np.ndarray, noise: np.ndarray, units: np.ndarray, bands: Bands | None
) -> tuple[Lapped, list[np.ndarray]]:
    """For that rms in each channel and stretch, at `STEP`. `units` take each channel of `grid` to working units."""
    lapped = _lapped_for(task, grid, noise * TYPICAL_STEP)
    jumps = np.maximum(noise[:, 1:] / noise[:, :-1], noise[:, :-1] / noise[:, 1:]).max(0) ** 2
    n_cells = np.minimum(grid.shape[1] - np.arange(0, grid.shape[1], STRETCH_SAMPLES), STRETCH_SAMPLES)
    widest = MOST_LEAKED / LEAK * n_cells[1:] / np.maximum(jumps - 1, 1e-3)
    overlaps = np.log2(2 * widest).clip(0, mdct.MAX_BLOCK_BITS).astype(np.int64)
    no_caps = np.zeros((len(grid), N_BANDS), np.int64)
    lapped.gains = Gains(np.zeros(noise.shape, np.int64), no_caps, overlaps)
    spectra = lapped.spectra(grid)

    borders, halves = lapped.overlaps()
    flows = np.diff(noise * noise, axis=1) * (LEAK * halves[borders % STRETCH_SAMPLES == 0])
    budgets = noise * noise * n_cells
    budgets[:, :-1] -= np.maximum(flows, 0.5 * flows)
    budgets[:, 1:] += np.minimum(flows, 0.5 * flows)
    stretches = [starts // STRETCH_SAMPLES for starts in lapped.starts.values()]
    least = 1.7 * np.sqrt(budgets / n_cells)
    steps = _solved(list(zip(spectra, stretches, strict=True)), budgets, least, 3)
    lapped.gains.stretches = _stretch_codes(steps)
    if _may_rotate(task, len(grid)):
        _try_rotation(task, lapped, spectra, steps, budgets)
    if bands is not None:
        lapped.gains.bands = _band_codes(task, lapped, bands, bands.units / units)
    return lapped, lapped.weighted(spectra)


def _stretch_codes(steps: np.ndarray) -> np.ndarray:
    codes = np.rint(np.log2(steps / STEP) * (OCTAVE_STEPS / STRETCH_CODE_STEPS))
    return codes.clip(-lapping.MAX_STRETCH_CODE, lapping.MAX_STRETCH_CODE).astype(np.int64)


def _try_rotation(
    task: Task, lapped: Lapped, spectra: list[np.ndarray], steps: np.ndarray, budgets: np.ndarray
) -> None:
    """A rotation needs the channels' gains in a fixed ratio, so all but one channel get finer steps than they need."""
    gains = lapped.gains
    assert gains is not None
    free = gains.stretches
    by_channel = np.rint(np.median(free - free.mean(0), axis=1)).astype(np.int64)[:, None]
    tied = by_channel + (free - by_channel).min(0)
    gains.stretches = tied
    weighted = lapped.weighted(spectra)
    rotation, saved = _rotation_of(task, weighted, STEP)
    n_live = budgets / (forecasts.NOISE * steps * steps)  # At most
    if rotation is None or saved < 0.7 * (n_live * (free - tied)).sum() * STRETCH_CODE_STEPS / OCTAVE_STEPS:
        gains.stretches = free
        return
    lapped.rotation = rotation
    stretches = [starts // STRETCH_SAMPLES for starts in lapped.starts.values()]
    planes = [(lapped.rotated(grid), where) for grid, where in zip(weighted, stretches, strict=True)]
    shares, factors = np.square(rotation.matrices[1], dtype=np.float64), np.ones(steps.shape)
    scaled_budgets = budgets / np.exp2(tied * (2 * STRETCH_CODE_STEPS / OCTAVE_STEPS))
    for _ in range(2):
        expected = np.einsum("ck,ksi->csi", shares, _expected(planes, STEP * factors))
        factors = (factors * step_changes(expected, scaled_budgets).min(0)).clip(0.25, 4)
    gains.stretches = (tied + _stretch_codes(STEP * factors)).clip(-lapping.MAX_STRETCH_CODE, lapping.MAX_STRETCH_CODE)


def _band_codes(task: Task, lapped: Lapped, bands: Bands, scales: np.ndarray) -> np.ndarray:
    """`scales` take the bands' units to the layer's."""
    assert lapped.gains is not None
    noise = np.sqrt(bands.aims / bands.n_cells)
    if task.domain.integer:
        noise = np.where(noise < np.inf, before_rounding(noise * bands.units[:, None]) / bands.units[:, None], noise)
    largest = STEP * np.exp2(lapped.gains.stretches.max(1) * (STRETCH_CODE_STEPS / OCTAVE_STEPS)) / scales
    caps, edges = noise * forecasts.NOISE**-0.5, band_edges(bands.spectra.shape[-1])
    for band in range(N_BANDS):
        if edges[band + 1] >= LANES and (caps[:, band] < largest).any():
            plane = np.ascontiguousarray(bands.spectra[..., edges[band + 1] : edges[band]])
            finite = np.minimum(noise[:, band], largest)[:, None]
            budgets = finite * finite * bands.n_cells[band]
            caps[:, band] = _solved([(plane, np.zeros(plane.shape[1], np.int64))], budgets, 1.7 * finite, 3)[:, 0]
    codes = np.ceil(np.nan_to_num(np.log2(largest[:, None] / caps)) * (OCTAVE_STEPS / BAND_CODE_STEPS))
    codes = codes.clip(0, lapping.MAX_BAND_CODE).astype(np.int64)
    return codes if lapped.rotation is None else np.tile(codes.max(0), (len(codes), 1))
