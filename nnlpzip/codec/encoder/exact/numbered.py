"""What fitting a numbering gives."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.numberings.base import Numbering
from nnlpzip.codec.encoder.samples import Samples

MAX_FITTED_NUMBER = 1 << 50  # Fits stay below it, which keeps them within the reach that the format allows.


class NumberedSamples(NamedTuple):
    samples: Samples  # With any cells that the numbering cannot take among the special ones.
    numbering: Numbering
    numbers: np.ndarray  # In the working shape.
