"""Finds out whether a frame has so few distinct values that a table of them pays."""

import math

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_RANKS
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines
from nnlpzip.codec.bitstream.numberings.ranks import Ranks
from nnlpzip.codec.encoder.exact.glances import glances
from nnlpzip.codec.encoder.exact.histograms import sampled_cells
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.samples import Samples

MIN_GLANCED_CELLS_PER_RANK = 4  # If a glance shows fewer repeats, the whole frame is not worth sorting.
MIN_CELLS_PER_RANK = 32  # With fewer, the table takes too much of the payload.
LEAST_RIVAL_BITS = 12  # For each cell. A long list takes more.
MIN_REPEATED = 3  # Values of a sample. Fewer say nothing of the list's length.
HOPEFUL_SHARE = 0.85  # Of the rival's bytes. The estimate takes all values as equally common, and is low if not.


def fit_ranks(samples: Samples) -> NumberedSamples | None:
    glance = glances(samples.working)[LatticeLines.ALL]
    if np.count_nonzero(glance[1:] > glance[:-1]) > glance.size // MIN_GLANCED_CELLS_PER_RANK:
        return None
    return _ranked(samples, min(MAX_RANKS, samples.parts.size // MIN_CELLS_PER_RANK))


def fit_many_ranks(samples: Samples, rival_bytes: float) -> list[NumberedSamples]:
    """For values that are drawn from a long list. How many a sample holds once and twice tells its length."""
    parts = samples.parts
    if 8 * rival_bytes < LEAST_RIVAL_BITS * parts.size:
        return []
    drawn = np.sort(words_of(parts).take(sampled_cells(parts.shape)[0]))
    is_repeat = drawn[1:] == drawn[:-1]
    n_repeated = np.count_nonzero(is_repeat[1:] > is_repeat[:-1])
    if n_repeated < MIN_REPEATED:
        return []
    n_distinct = drawn.size - np.count_nonzero(is_repeat)
    count = n_distinct + (n_distinct - n_repeated) ** 2 / (2 * n_repeated)
    if parts.size * math.log2(count) / 8 + count * parts.itemsize > HOPEFUL_SHARE * rival_bytes:
        return []
    ranked = _ranked(samples, int(rival_bytes) // parts.itemsize)
    return [ranked] if ranked else []


def _ranked(samples: Samples, most_ranks: int) -> NumberedSamples | None:
    parts = samples.parts
    valid = samples.header.valid
    integer = samples.header.domain.integer
    keys = parts if integer else _ordered(words_of(parts))
    distinct = np.unique(keys if valid is None else keys[valid])
    if not 0 < distinct.size <= most_ranks:
        return None
    table = distinct if integer else _ordered(distinct).view(parts.dtype)
    numbers = np.minimum(np.searchsorted(distinct, keys), distinct.size - 1)
    return NumberedSamples(samples, Ranks(table), numbers)


def _ordered(words: np.ndarray) -> np.ndarray:
    """Bit patterns of floats as integers in the same order. It is its own inverse."""
    signs = words >> (8 * words.itemsize - 1)
    return words ^ (signs & np.iinfo(words.dtype).max)
