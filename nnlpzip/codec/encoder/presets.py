"""What each effort spends its time on."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.layers.header import FEW_STATES, MANY_STATES, SOME_STATES
from nnlpzip.codec.bitstream.trellis import CODES
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.settings import Effort


class Preset(NamedTuple):
    options: PassOptions
    tolerance: float  # The share of a frame's size that is not worth coding it again for.
    n_block_sizes: int
    channels_per_probe: int  # Block sizes are chosen on one channel in this many.
    longest_cosine: int  # The longest axis that may take a cosine transform,
    longest_rotation: int  # and a rotation.
    speed_penalty: float  # What a slower plan must save, in bits for each cell at high rates.
    planning_share: float  # Of the frame, for each axis.


PRESETS: dict[Effort, Preset] = {
    "fast": Preset(PassOptions(CODES[FEW_STATES], False, n_taps=6, thinning=64), 0.08, 1, 64, 256, 128, 0.2, 1 / 128),
    "default": Preset(PassOptions(CODES[SOME_STATES], True), 0.015, 4, 8, 1024, 1024, 0, 1 / 24),
    "best": Preset(PassOptions(CODES[MANY_STATES], True, n_taps=32, thinning=3), 0.0005, 11, 1, 1024, 1024, 0, 1 / 4),
}
