"""Chooses the quantum at which floats are split into a number and noise."""

import math

import numpy as np
from numpy import int64, uint64

from nnlpzip.codec.bitstream.domain import Domain, float_fields, words_of
from nnlpzip.codec.bitstream.numberings.floats import SplitFloats, flat_valid
from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines
from nnlpzip.codec.encoder.exact.glances import glances
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.kernels.jit import kernel

NUMBER_BITS = 21  # What one layer codes with ease.
COARSE_SHARE = 0.005  # So many of the values may lie further apart than the quantum, which wastes bits on them.
MIN_DISTINCT = 64  # Values in a glance. Fewer say too little about their types.
FINER_SHARE = 0.5  # Of those. So many may be finer than the rest,
MIN_SPARE_BITS = 8  # if the rest end in this many zeros,
TYPE_SLACK_BITS = 1  # which the median overstates by up to so many.


def fit_split_floats(samples: Samples) -> NumberedSamples:
    header = samples.header
    n_bits, n_exponent_bits = float_fields(header.domain.part)
    words = samples.parts.reshape(-1).view(f"u{header.domain.part.itemsize}")
    words = np.require(words, requirements="W")  # A read-only array would be a new type to numba.
    counts, mantissas = np.zeros((2, 1 << n_exponent_bits), int64)
    _count_by_exponent(words, flat_valid(header), n_bits, counts, mantissas)
    mantissas |= 1 << n_bits
    zeros = np.log2(mantissas & -mantissas).astype(int64)
    level = max(_common_level(counts, zeros), _level_for_range(header.domain), 1)
    zeros[1:-1][counts[1:-1] == 0] = 0  # Exponents that do not occur then cost nothing.
    numbering, numbers = SplitFloats.split(words, header, level, zeros)
    return NumberedSamples(samples, numbering, numbers.reshape(samples.parts.shape))


def sparing_finer(samples: Samples) -> Samples:
    """Where most values came from a narrower type, the others become special, so that those need no low bits."""
    glance = glances(samples.working)[LatticeLines.ALL]
    distinct = glance[1:][glance[1:] > glance[:-1]].astype(samples.parts.dtype)
    words = words_of(distinct[distinct != 0])
    if samples.header.domain.exponent or words.size < MIN_DISTINCT:
        return samples
    lowest_bits = np.sort((words & -words).view(f"u{words.itemsize}"))
    least_bit = int(lowest_bits[int(FINER_SHARE * words.size)])
    least_bit = int(lowest_bits[lowest_bits >= least_bit >> TYPE_SLACK_BITS][0])
    if least_bit < 1 << MIN_SPARE_BITS or lowest_bits[0] == least_bit:
        return samples
    is_finer = words_of(samples.parts) & (least_bit - 1) != 0
    return samples.sparing(is_finer if samples.header.valid is None else is_finer & samples.header.valid)


def _common_level(counts: np.ndarray, zeros: np.ndarray) -> int:
    """The highest level that more than `COARSE_SHARE` of the normal values have, or exceed, in their last used bit."""
    levels = np.arange(counts.size) + zeros
    as_coarse = np.bincount(levels[1:], counts[1:])[::-1].cumsum()[::-1]
    return int(np.count_nonzero(as_coarse > COARSE_SHARE * as_coarse[0])) - 1


def _level_for_range(domain: Domain) -> int:
    """The level at which the range spans `NUMBER_BITS`."""
    n_bits, n_exponent_bits = float_fields(domain.part)
    bias = (1 << (n_exponent_bits - 1)) - 1
    span_bits = math.frexp(domain.bounds[1] - domain.bounds[0])[1] + domain.exponent
    return span_bits - NUMBER_BITS + n_bits + bias


@kernel
def _count_by_exponent(
    words: np.ndarray, valid: np.ndarray, n_bits: int, counts: np.ndarray, mantissas: np.ndarray
) -> None:
    """For each biased exponent: how many values have it, and the OR of their mantissas."""
    for cell in range(words.size):
        if not valid.size or valid[cell]:
            word = int64(words[cell])
            exponent = uint64(word >> n_bits & (counts.size - 1))
            counts[exponent] += 1
            mantissas[exponent] |= word & ((1 << n_bits) - 1)
