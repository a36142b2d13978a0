"""Chooses the plan of a stream: the MDCT, a wavelet along time, or its samples as they are."""

import numpy as np

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.encoder.planning.blocks import choose_blocks, probed_channels, uniform_steps
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.planning.costs import bits_as_one_block
from nnlpzip.codec.encoder.planning.probes import wavelet_of
from nnlpzip.codec.encoder.planning.spectra import even_spectra
from nnlpzip.codec.encoder.rate.water_filling import NOISE_SHARES, LayerTarget, WaterFilling
from nnlpzip.codec.encoder.task import Task

PIECE_SAMPLES = 2048
MIN_PIECES = 8
BLOCKS_PER_PIECE = 8
CHANNEL_SWEEPS = 7  # The pieces cross the channels this often on their way along time.
WAVELET_LEVELS = 10
FEW_CHANNELS = 4  # More are worth the MDCT plan for its rotation alone.
MOSTLY_LIVE = 0.8  # Below it, PCM audio is sure to want the MDCT.

# Fitted to the training data.
SEARCH_LUCK = 0.03  # Bits for each live cell that the search for blocks seems to save even on noise.
MDCT_HANDICAP = 1.02  # What the MDCT takes beyond its rough cost, against the wavelet: a factor,
MDCT_SIDE_BITS = 500  # and side information.
PLAIN_ALLOWANCE = 1.005  # Samples stay as they are unless a transform beats this factor.
PREDICTION_GAIN = 0.9  # Rounding takes a prediction if the wavelet cuts the cost by this factor.
SPARSE_WAVELET_LIVE = 0.3  # Under a bound, only a sparser wavelet is worth a layer before the rounding.
NEARLY_FREE_BITS = 0.1  # For each cell. So is a wavelet this cheap: short spectra overstate what is live in a trend.

_ALONG_TIME = (Axis.NOTHING, Axis.PYRAMID)
_PLAIN = Plan(Pyramid.PLAIN, _ALONG_TIME)
_PREDICTION = Plan(Pyramid.PREDICTION, _ALONG_TIME)
_WAVELET = Plan(Pyramid.WAVELET, _ALONG_TIME)


def choose_for_stream(task: Task, grid: np.ndarray, target: LayerTarget, n_cells: int) -> PlanChoice:
    """A few pieces give the step. Bursts can lie anywhere, so the plans are compared on whole channels."""
    step, live, noise_share = WaterFilling(_sampled_spectra(grid, n_cells)).choose(target)
    probed, steps = probed_channels(task, grid, uniform_steps(grid, step))
    size_bits, mdct_bits = choose_blocks(probed, steps, task.preset)
    if len(grid) > FEW_CHANNELS or task.is_complex or (task.pcm and live < MOSTLY_LIVE):
        return PlanChoice(MDCT, _PREDICTION, step, noise_share, size_bits)

    wavelet_bits = bits_as_one_block(wavelet_of(probed, WAVELET_LEVELS), step)
    plain_bits = bits_as_one_block(probed, step)
    rounding_plan = _PREDICTION if wavelet_bits < PREDICTION_GAIN * plain_bits else _PLAIN
    transformed_bits = min(mdct_bits + SEARCH_LUCK * probed.size * live, wavelet_bits)
    if len(grid) == 1 and plain_bits < transformed_bits * PLAIN_ALLOWANCE:
        return PlanChoice(_PLAIN, rounding_plan, step, 0.0, size_bits)
    if wavelet_bits < mdct_bits * MDCT_HANDICAP + MDCT_SIDE_BITS:
        wavelet_share = noise_share if live < SPARSE_WAVELET_LIVE else 0.0
        if wavelet_bits < NEARLY_FREE_BITS * probed.size:
            wavelet_share = float(NOISE_SHARES[0])
        return PlanChoice(_WAVELET, rounding_plan, step, wavelet_share, size_bits)
    return PlanChoice(MDCT, rounding_plan, step, noise_share, size_bits)


def _sampled_spectra(grid: np.ndarray, n_cells: int) -> np.ndarray:
    """Of pieces that are spread over the channels and over time, less the blocks at their ends."""
    n_channels, n_samples = grid.shape
    length = min(1 << (n_samples.bit_length() - 1), PIECE_SAMPLES)
    n_pieces = min(max(n_cells // length, MIN_PIECES), grid.size // length)
    places = (np.arange(n_pieces) + 0.5) / n_pieces
    channels = (places * CHANNEL_SWEEPS % 1 * n_channels).astype(int)
    starts = (places * (n_samples - length)).astype(int)
    pieces = np.array([grid[channel, start : start + length] for channel, start in zip(channels, starts, strict=True)])
    block_size = max(length // BLOCKS_PER_PIECE, 1 << constants.MIN_BLOCK_BITS)
    return even_spectra(pieces, block_size)[:, 1:-1]
