"""The encoder's choice of MDCT blocks."""

import numpy as np
from numpy import float32

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.encoder.layers.padding import extended
from nnlpzip.codec.encoder.planning.costs import block_bits
from nnlpzip.codec.encoder.planning.spectra import even_spectra
from nnlpzip.codec.encoder.presets import Preset
from nnlpzip.codec.encoder.task import Task

N_PROBES = 4  # Stretches that say which block sizes are worth a full search.
MAX_UNPROBED = 6 * STRETCH_SAMPLES  # A shorter stream is searched in full.
LOUDNESS_SAMPLES = 256  # Of each channel, to rank the channels.
SLOPE_STRIDE = 64  # One slope in this many shows where the bits will go.
SILENT_WEIGHT = 1.001  # Just above 1, so that the probes of a silent channel still spread out.
ALL_SIZES = constants.MAX_BLOCK_BITS - constants.MIN_BLOCK_BITS + 1
SPLIT_BITS = 8  # The side information of a split.
PLANE_BITS = 800  # What one more block size costs in side information and lost context,
PLANE_GAIN = 0.998  # and the factor by which it must cut the cost besides.


def uniform_steps(grid: np.ndarray, step: float) -> np.ndarray:
    """The same step for each channel and stretch."""
    n_channels, length = grid.shape
    return np.full((n_channels, -(-length // STRETCH_SAMPLES)), step)


def probed_channels(task: Task, grid: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels that blocks are chosen on, from the louder half, and their steps."""
    n_probed = -(-len(grid) // task.preset.channels_per_probe)
    if n_probed == len(grid):
        return grid, steps
    stride = 1 + grid.shape[1] // LOUDNESS_SAMPLES
    loudness = np.abs(grid[:, ::stride]).sum(1) / steps.mean(1)
    louder_half = np.argsort(-loudness, kind="stable")[: len(grid) // 2]
    picked = louder_half[:: max(len(louder_half) // n_probed, 1)]
    return grid[picked], steps[picked]


def _costs(signal: np.ndarray, size_bits: int, steps: np.ndarray) -> np.ndarray:
    """The cost of each block if all had this size."""
    size = 1 << size_bits
    spectra = even_spectra(signal, size)
    stretches = np.minimum(np.arange(0, signal.shape[1], size) // STRETCH_SAMPLES, steps.shape[1] - 1)
    bits = np.empty(spectra.shape[:2])
    block_bits(spectra.reshape(-1), size, steps[:, stretches].ravel(), bits.reshape(-1))
    return bits.sum(0)


def _probed_stretches(row: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A few inner stretches, picked where the bits will go."""
    stretches = row[: row.size // STRETCH_SAMPLES * STRETCH_SAMPLES].reshape(-1, STRETCH_SAMPLES)
    inner = stretches[1:-1]
    slopes = (inner[:, 1::SLOPE_STRIDE] - inner[:, ::SLOPE_STRIDE]) / steps[1 : len(stretches) - 1, None]
    weights = np.log2(SILENT_WEIGHT + slopes * slopes).sum(1).cumsum()
    quantiles = (np.arange(N_PROBES) + 0.5) * (weights[-1] / N_PROBES)
    return 1 + np.searchsorted(weights[:-1], quantiles)


def _probe_costs(row: np.ndarray, size_bits: int, steps: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """`_costs` for those stretches alone."""
    size = 1 << size_bits
    half = size // 2
    pieces = np.array([row[start - half : start + STRETCH_SAMPLES + half] for start in stretches * STRETCH_SAMPLES])
    borders = np.arange(half, pieces.shape[1], size)
    mdct.fold(pieces, pieces, borders, np.full(borders.size, half), inverse=False)
    starts = (np.arange(0, pieces.size, pieces.shape[1])[:, None] + borders[:-1]).ravel()
    spectra = np.empty(starts.size * size, float32)
    mdct.dct4(pieces.reshape(-1), starts, spectra, np.arange(0, spectra.size, size), size)
    bits = np.empty(starts.size)
    block_bits(spectra, size, np.repeat(steps[stretches], STRETCH_SAMPLES // size), bits)
    return bits


def _partition(costs: dict[int, np.ndarray], split_penalty: float) -> tuple[np.ndarray, float]:
    """The cheapest tiling by aligned blocks of the given sizes: each block's size in bits, and the total cost."""
    sizes = sorted(costs)
    best = costs[sizes[0]]
    chosen = np.full(best.size, sizes[0])
    for bits in sizes[1:]:
        split = best.reshape(costs[bits].size, -1).sum(1)
        keep_whole = costs[bits] <= split * split_penalty + SPLIT_BITS
        best = np.where(keep_whole, costs[bits], split)
        chosen.reshape(keep_whole.size, -1)[keep_whole] = bits
    starts = np.arange(chosen.size) << sizes[0]
    firsts = (starts & ((1 << chosen) - 1)) == 0
    return chosen[firsts], float(best.sum())


def choose_blocks(signal: np.ndarray, steps: np.ndarray, preset: Preset) -> tuple[np.ndarray, float]:
    """Block sizes, in bits, for rows that share them. Also return their rough cost.

    `steps` has one item for each row and stretch.
    """
    length = signal.shape[1]
    n_sizes = preset.n_block_sizes
    largest = constants.MAX_BLOCK_BITS
    if n_sizes < ALL_SIZES:  # The largest is slow to try, and seldom the best.
        largest -= 1
    top = min(max(length.bit_length() - 3, constants.MIN_BLOCK_BITS), largest)
    sizes = list(range(constants.MIN_BLOCK_BITS, top + 1))
    if length > MAX_UNPROBED and n_sizes < len(sizes):
        stretches = _probed_stretches(signal[0], steps[0])
        probed = {bits: _probe_costs(signal[0], bits, steps[0], stretches) for bits in sizes}
        sizes = sorted(_useful_sizes(probed, preset, price=0))
    signal = extended(signal, -(-length >> sizes[-1]) << sizes[-1])
    costs = {bits: _costs(signal, bits, steps) for bits in sizes}
    size_bits, cost = _partition(_useful_sizes(costs, preset, PLANE_BITS), preset.split_penalty)
    n_blocks = np.searchsorted(np.cumsum(1 << size_bits), length) + 1
    return size_bits[:n_blocks], cost


def _useful_sizes(costs: dict[int, np.ndarray], preset: Preset, price: float) -> dict[int, np.ndarray]:
    """Start from the best single size, and add the size that saves most while that is more than its price."""
    first = min(costs, key=lambda bits: costs[bits].sum())
    kept = {first: costs[first]}
    cost = costs[first].sum()
    while len(kept) < min(preset.n_block_sizes, len(costs)):
        others = (bits for bits in costs if bits not in kept)
        trials = {bits: _partition(kept | {bits: costs[bits]}, preset.split_penalty)[1] for bits in others}
        best = min(trials, key=trials.__getitem__)
        if price and trials[best] > cost * PLANE_GAIN - price:
            break
        kept[best] = costs[best]
        cost = trials[best]
    return kept
