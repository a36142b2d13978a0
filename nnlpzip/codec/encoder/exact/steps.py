"""Numbers a rounded total by its steps."""

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_PACKED_NUMBER
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.steps import RankSteps
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.specials.axes import along


def fit_steps(samples: Samples, axis: int) -> NumberedSamples | None:
    """Along that axis of the frame. No float may be -0. None if there are none, or they use too many bits."""
    valid = ~np.isnan(samples.working)
    words = words_of(samples.parts)[valid]
    if not words.size:
        return None
    magnitudes = (words & np.iinfo(words.dtype).max).astype(np.int64)
    used_bits = int(np.bitwise_or.reduce(magnitudes)) or 1
    shift = (used_bits & -used_bits).bit_length() - 1
    if 2 * (used_bits >> shift) > MAX_PACKED_NUMBER:
        return None
    magnitudes >>= shift
    cell_keys = np.where(words < 0, -magnitudes, magnitudes)
    keys = np.unique(cell_keys)
    ranks = np.zeros(valid.shape, np.int64)
    ranks[valid] = keys.searchsorted(cell_keys)
    lines, is_valid = (along(samples.by_axis(cells), samples.place_of(axis)) for cells in (ranks, valid))
    _, length, stride = lines.shape
    if samples.header.valid is not None:  # A special cell takes no step.
        latest = np.maximum.accumulate(is_valid * np.arange(length)[:, None], 1)
        lines = np.take_along_axis(lines, latest, 1)
    steps = np.diff(lines, axis=1, prepend=0)
    return NumberedSamples(samples, RankSteps(length, stride, shift, keys), steps.reshape(valid.shape))
