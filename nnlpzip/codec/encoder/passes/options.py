"""How the passes of one layer are coded."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.trellis import Code


class PassOptions(NamedTuple):
    code: Code
    network: bool
    whole: bool = False  # Values and means are whole numbers, so that exact coding is possible.
    # The rest concern the encoder alone.
    n_taps: int = 16
    thinning: int = 18  # Taps are fitted on one vector in this many.
    bit_price: float = 0.33  # The search minimises distortion, in steps squared, plus this times the bits.
    count_bits: bool = False  # Steer the step by bits spent, not by distortion.
