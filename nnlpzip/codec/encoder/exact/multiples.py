"""Finds the common factor of integers."""

import numpy as np

from nnlpzip.codec.bitstream.numberings.multiples import Multiples
from nnlpzip.codec.encoder.exact.numbered import MAX_FITTED_NUMBER, NumberedSamples
from nnlpzip.codec.encoder.samples import Samples

FIRST_LOOK_CELLS = 256  # So few nearly always show that there is no factor.


def fit_multiples(samples: Samples) -> NumberedSamples | None:
    domain = samples.header.domain
    counts = (samples.parts - domain.low).view(f"u{domain.part.itemsize}")
    if samples.header.valid is not None:
        counts *= samples.header.valid
    factor = _common_factor(counts.reshape(-1))
    if (int(domain.high) - int(domain.low)) // factor > MAX_FITTED_NUMBER:
        return None
    numbers = counts // counts.dtype.type(factor) if factor > 1 else counts
    return NumberedSamples(samples, Multiples(factor), numbers)


def _common_factor(counts: np.ndarray) -> int:
    stride = counts.size // FIRST_LOOK_CELLS | 1
    if np.gcd.reduce(counts[::stride]) == 1:
        return 1
    return int(np.gcd.reduce(counts)) or 1
