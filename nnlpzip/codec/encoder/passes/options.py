"""How the passes of one layer are coded."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.passes.transform import PassMode
from nnlpzip.codec.bitstream.trellis import Code


class PassOptions(NamedTuple):
    """The fields of `PassMode`, which the decoder learns, and then those that concern the encoder alone."""

    code: Code
    network: bool
    whole: bool = False
    n_taps: int = 16
    thinning: int = 18  # Taps are fitted on one vector in this many.
    bit_price: float = 0.33  # The search minimises distortion, in steps squared, plus this times the bits.
    count_bits: bool = False  # Rate control counts bits, not distortion.

    @property
    def mode(self) -> PassMode:
        return PassMode(self.code, self.network, self.whole)
