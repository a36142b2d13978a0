"""Sets up an MDCT layer: its blocks, its quadrature and its rotation."""

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.encoder.layers.padding import padded_spectra
from nnlpzip.codec.encoder.planning.blocks import choose_blocks, probed_channels, uniform_steps
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.task import Task

ALWAYS_ROTATED = 16  # So few channels are quick to rotate at any effort.
QUADRATURE_SAMPLES = 1 << 14  # The piece on which quadrature is tried,
QUADRATURE_BLOCK_BITS = 11  # and its largest block.
QUADRATURE_GAIN = 0.98  # The factor by which quadrature must cut the cost.


def may_rotate(task: Task, n_channels: int) -> bool:
    return 1 < n_channels <= max(task.preset.longest_rotation, ALWAYS_ROTATED)


def lapped_for(task: Task, grid: np.ndarray, steps: np.ndarray, size_bits: np.ndarray | None = None) -> Lapped:
    """`steps` has one item for each channel and stretch. The blocks are chosen here unless `size_bits` gives them."""
    if size_bits is None:
        probed, probed_steps = probed_channels(task, grid, steps)
        size_bits, _ = choose_blocks(probed, probed_steps, task.preset)
    may_be_iq = len(grid) == 2 and task.preset.n_block_sizes > 2  # The fast effort does not look.
    has_pairs = may_be_iq or (task.is_complex and len(grid) % 2 == 0)
    return Lapped(grid.shape, size_bits, has_pairs and _quadrature_pays(grid, steps, size_bits))


def _quadrature_pays(grid: np.ndarray, steps: np.ndarray, size_bits: np.ndarray) -> bool:
    """Judged on a short piece from the middle of the first two channels."""
    stretch = grid.shape[1] // 2 // STRETCH_SAMPLES
    piece = grid[:2, stretch * STRETCH_SAMPLES :][:, :QUADRATURE_SAMPLES]
    step = steps[0, stretch].astype(np.float32)
    bits = min(int(np.median(size_bits)), QUADRATURE_BLOCK_BITS)
    n_blocks = -(-piece.shape[1] >> bits)

    def cost(quadrature: bool) -> float:
        lapped = Lapped(piece.shape, np.full(n_blocks, bits), quadrature)
        return _pair_cost(padded_spectra(lapped, piece)[0] / step)

    return cost(quadrature=True) < QUADRATURE_GAIN * cost(quadrature=False)


def _pair_cost(pair: np.ndarray) -> float:
    """Of two rows as they are, or as their sum and difference."""
    mixed = np.stack([pair[0] + pair[1], pair[0] - pair[1]]) * np.float32(0.5**0.5)
    return min(float(np.log2(1 + rows * rows).sum()) for rows in (pair, mixed))


def arrange_evenly(
    task: Task, grid: np.ndarray, step: float, size_bits: np.ndarray | None
) -> tuple[Lapped, list[np.ndarray]]:
    """For one step everywhere."""
    lapped = lapped_for(task, grid, uniform_steps(grid, step), size_bits)
    spectra = padded_spectra(lapped, grid)
    if may_rotate(task, len(grid)):
        lapped.rotation, _ = choose_rotation(spectra, step)
    return lapped, lapped.weighted(spectra)
