"""Finds out whether a frame has so few distinct values that a table of them pays."""

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_RANKS
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines
from nnlpzip.codec.bitstream.numberings.ranks import Ranks
from nnlpzip.codec.encoder.exact.glances import glances
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.samples import Samples

MIN_GLANCED_CELLS_PER_RANK = 4  # If a glance shows fewer repeats, the whole frame is not worth sorting.
MIN_CELLS_PER_RANK = 32  # With fewer, the table takes too much of the payload.


def fit_ranks(samples: Samples) -> NumberedSamples | None:
    glance = glances(samples.working)[LatticeLines.ALL]
    if np.count_nonzero(glance[1:] > glance[:-1]) > glance.size // MIN_GLANCED_CELLS_PER_RANK:
        return None
    parts = samples.parts
    valid = samples.header.valid
    integer = samples.header.domain.integer
    keys = parts if integer else _ordered(words_of(parts))
    distinct = np.unique(keys if valid is None else keys[valid])
    if not 0 < distinct.size <= min(MAX_RANKS, parts.size // MIN_CELLS_PER_RANK):
        return None
    table = distinct if integer else _ordered(distinct).view(parts.dtype)
    numbers = np.minimum(np.searchsorted(distinct, keys), distinct.size - 1)
    return NumberedSamples(samples, Ranks(table), numbers)


def _ordered(words: np.ndarray) -> np.ndarray:
    """Bit patterns of floats as integers in the same order. It is its own inverse."""
    signs = words >> (8 * words.itemsize - 1)
    return words ^ (signs & np.iinfo(words.dtype).max)
