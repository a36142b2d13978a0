"""What each effort spends its time on."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.constants import FEW_STATES, MANY_STATES, SOME_STATES
from nnlpzip.codec.bitstream.trellis import TRELLIS_CODES
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.settings import Effort


class Preset(NamedTuple):
    options: PassOptions
    tolerance: float  # The share of a frame's size that is not worth coding it again for.
    n_block_sizes: int  # The most that one MDCT layer uses.
    channels_per_probe: int  # Block sizes are chosen on one channel in this many.
    longest_cosine: int  # The longest axis that may take a cosine transform.
    longest_rotation: int  # The longest axis that may take a rotation.
    speed_penalty: float  # What a slower plan must save, in bits for each cell at high rates.
    planning_share: float  # The share of the frame that the probe of each axis holds.
    split_penalty: float = 1.02  # Halving a block shortens its neighbours' overlaps, which the search does not see.


PRESETS: dict[Effort, Preset] = {
    "fast": Preset(
        options=PassOptions(TRELLIS_CODES[FEW_STATES], network=False, n_taps=6, thinning=64),
        tolerance=0.08,
        n_block_sizes=1,
        channels_per_probe=64,
        longest_cosine=256,
        longest_rotation=128,
        speed_penalty=0.2,
        planning_share=1 / 128,
    ),
    "default": Preset(
        options=PassOptions(TRELLIS_CODES[SOME_STATES], network=True),
        tolerance=0.015,
        n_block_sizes=4,
        channels_per_probe=8,
        longest_cosine=1024,
        longest_rotation=1024,
        speed_penalty=0,
        planning_share=1 / 24,
    ),
    "best": Preset(
        options=PassOptions(TRELLIS_CODES[MANY_STATES], network=True, n_taps=32, thinning=3),
        tolerance=0.0005,
        n_block_sizes=11,
        channels_per_probe=1,
        longest_cosine=1024,
        longest_rotation=1024,
        speed_penalty=0,
        planning_share=1 / 4,
    ),
}
