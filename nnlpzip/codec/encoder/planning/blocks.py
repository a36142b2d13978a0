"""The encoder's choice of MDCT blocks."""

import numpy as np
from numpy import float32, uint64

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers.lapped import extended
from nnlpzip.codec.bitstream.network.model import UNIT
from nnlpzip.codec.bitstream.passes.context import log2_units
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.encoder.task import Task
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, convert, load, minimum, splat, total

N_PROBES = 4  # Stretches that say which block sizes are worth a full search.
MAX_UNPROBED = 6 * STRETCH_SAMPLES
ALL_SIZES = mdct.MAX_BLOCK_BITS - mdct.MIN_BLOCK_BITS + 1  # The largest is slow to try, and seldom the best.
SPLIT_PENALTY = 1.02  # Halving a block shortens its neighbours' overlaps, which the search does not see.
PLANE_BITS = 800  # What one more block size costs in side information and lost context.


@kernel
def block_bits(spectra: np.ndarray, size: int, steps: np.ndarray, bits: np.ndarray) -> None:
    """A rough cost for each block of `size` flat coefficients."""
    for block in range(bits.size):
        summed, per_step = splat(0, float32), float32(1 / steps[uint64(block)])
        for at in range(block * size, (block + 1) * size, LANES):
            value = load(spectra, at) * per_step
            summed += convert(log2_units(minimum(value * value, 1e30) + 1), float32)
        bits[uint64(block)] = total(summed) * (0.5 / UNIT)


def rough_bits(coefficients: np.ndarray, step: float) -> float:
    """On the same scale as the cost of blocks."""
    flat, bits = coefficients.reshape(-1), np.zeros(1)
    block_bits(flat, flat.size // LANES * LANES, np.array([step]), bits)
    return float(bits[0])


def probed_channels(task: Task, grid: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels that blocks are chosen on, from the louder half, and their steps."""
    n_probed = -(-len(grid) // task.preset.channels_per_probe)
    if n_probed == len(grid):
        return grid, steps
    loudest = np.argsort(-np.abs(grid[:, :: 1 + grid.shape[1] // 256]).sum(1) / steps.mean(1), kind="stable")
    picked = loudest[: len(grid) // 2 : max(len(grid) // 2 // n_probed, 1)]
    return grid[picked], steps[picked]


def _costs(signal: np.ndarray, size_bits: int, steps: np.ndarray) -> np.ndarray:
    """The cost of each block if all had this size."""
    size = 1 << size_bits
    spectra = mdct.even_spectra(signal, size)
    stretches = np.minimum(np.arange(0, signal.shape[1], size) // STRETCH_SAMPLES, steps.shape[1] - 1)
    bits = np.empty(spectra.shape[:2])
    block_bits(spectra.reshape(-1), size, steps[:, stretches].ravel(), bits.reshape(-1))
    return bits.sum(0)


def _probe_costs(row: np.ndarray, steps: np.ndarray, sizes: list[int]) -> dict[int, np.ndarray]:
    """`_costs` for a few inner stretches, picked where the bits will go."""
    stretches = row[: row.size // STRETCH_SAMPLES * STRETCH_SAMPLES].reshape(-1, STRETCH_SAMPLES)
    slopes = (stretches[1:-1, 1::64] - stretches[1:-1, ::64]) / steps[1 : len(stretches) - 1, None]
    weights = np.log2(1.001 + slopes * slopes).sum(1).cumsum()
    picked = 1 + np.searchsorted(weights[:-1], (np.arange(N_PROBES) + 0.5) * (weights[-1] / N_PROBES))
    costs = {}
    for size_bits in sizes:
        size, half = 1 << size_bits, 1 << size_bits - 1
        pieces = np.array([row[start - half : start + STRETCH_SAMPLES + half] for start in picked * STRETCH_SAMPLES])
        borders, flat = np.arange(half, pieces.shape[1], size), pieces.reshape(-1)
        mdct.fold(pieces, pieces, borders, np.full(borders.size, half), inverse=False)
        starts = (np.arange(0, flat.size, pieces.shape[1])[:, None] + borders[:-1]).ravel()
        spectra, costs[size_bits] = np.empty(starts.size * size, float32), np.empty(starts.size)
        mdct.dct4(flat, starts, spectra, np.arange(0, spectra.size, size), size)
        block_bits(spectra, size, np.repeat(steps[picked], STRETCH_SAMPLES // size), costs[size_bits])
    return costs


def _partition(costs: dict[int, np.ndarray]) -> tuple[np.ndarray, float]:
    """The cheapest tiling by aligned blocks of the given sizes: each block's size in bits, and the total cost."""
    sizes = sorted(costs)
    best, chosen = costs[sizes[0]], np.full(costs[sizes[0]].size, sizes[0])
    for bits in sizes[1:]:
        split = best.reshape(costs[bits].size, -1).sum(1)
        keep_whole = costs[bits] <= split * SPLIT_PENALTY + 8
        best = np.where(keep_whole, costs[bits], split)
        chosen.reshape(keep_whole.size, -1)[keep_whole] = bits
    firsts = np.arange(chosen.size) << sizes[0] & ((1 << chosen) - 1) == 0
    return chosen[firsts], float(best.sum())


def choose_blocks(signal: np.ndarray, steps: np.ndarray, n_sizes: int) -> tuple[np.ndarray, float]:
    """Block sizes, in bits, for rows that share them, from at most `n_sizes` sizes. Also return their rough cost.

    `steps` has one item for each row and stretch.
    """
    length = signal.shape[1]
    top = min(max(length.bit_length() - 3, mdct.MIN_BLOCK_BITS), mdct.MAX_BLOCK_BITS - (n_sizes < ALL_SIZES))
    sizes = list(range(mdct.MIN_BLOCK_BITS, top + 1))
    if length > MAX_UNPROBED and n_sizes < len(sizes):
        sizes = sorted(_useful_sizes(_probe_costs(signal[0], steps[0], sizes), n_sizes, 0))
    signal = extended(signal, -(-length >> sizes[-1]) << sizes[-1])
    costs = {bits: _costs(signal, bits, steps) for bits in sizes}
    size_bits, cost = _partition(_useful_sizes(costs, n_sizes, PLANE_BITS))
    return size_bits[: np.searchsorted(np.cumsum(1 << size_bits), length) + 1], cost


def _useful_sizes(costs: dict[int, np.ndarray], most: int, price: float) -> dict[int, np.ndarray]:
    """Start from the best single size, and add the size that saves most while that is more than its price."""
    first = min(costs, key=lambda bits: costs[bits].sum())
    kept, cost = {first: costs[first]}, costs[first].sum()
    while len(kept) < min(most, len(costs)):
        trials = {bits: _partition(kept | {bits: costs[bits]})[1] for bits in costs if bits not in kept}
        best = min(trials, key=trials.__getitem__)
        if price and trials[best] > cost * 0.998 - price:
            break
        kept[best], cost = costs[best], trials[best]
    return kept
