"""Writes binned payloads, where a few of the cells say that they may be the smallest."""

import math

import numpy as np

from nnlpzip.codec.bitstream.binned import is_within_reach
from nnlpzip.codec.bitstream.codecs import Codec, NumberingKind
from nnlpzip.codec.bitstream.entropy.bins import encode_cells, source_distances
from nnlpzip.codec.bitstream.numberings.floats import flat_valid
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.exact.histograms import BinnedPrice, fit_bins, price, valid_sampled_cells
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples

WORTHWHILE_SHARE = 0.995  # Of a rival's bytes. Bins decode more slowly, so they must promise a saving.
LEAST_BYTES = 30  # The headers and the two streams take no fewer.
COPIES_DOUBT = 1.6  # The price with copies may be off by this factor, either way.


def price_of(numbered: NumberedSamples) -> BinnedPrice:
    """Without the headers."""
    samples, _, numbers = numbered
    valid = samples.header.valid
    n_cells = numbers.size if valid is None else np.count_nonzero(valid)
    return price(numbers.take(valid_sampled_cells(numbers.shape, valid)), int(n_cells))


def is_promising(n_bytes: float, rival_bytes: float) -> bool:
    return n_bytes + LEAST_BYTES < WORTHWHILE_SHARE * rival_bytes


def encode_binned(numbered: NumberedSamples, header: bytes, prices: BinnedPrice) -> bytes | None:
    """`header` is the samples header. None if the numbers are too large."""
    samples, numbering, numbers = numbered
    valid = samples.header.valid
    numbers = np.array(numbers if valid is None else numbers * valid, np.int64, order="C")
    if numbering.kind != NumberingKind.BIT_PATTERNS and not is_within_reach(numbers):
        return None
    payloads = []
    for copies in _modes(prices):
        is_coded = _is_new(numbers) if copies else np.ones(numbers.shape, bool)
        bins = fit_bins(numbers[is_coded if valid is None else is_coded & valid])
        writer = Writer([Codec.BINNED, numbering.kind, copies])
        writer.extend(header)
        numbering.write(writer)
        bins.write(writer)
        payloads.append(bytes(writer) + encode_cells(bins, copies, numbers, flat_valid(samples.header)))
    return min(payloads, key=len)


def _modes(prices: BinnedPrice) -> tuple[bool, ...]:
    """Without copies or with them."""
    if prices.with_copies == math.inf or prices.with_copies > COPIES_DOUBT * prices.plain:
        return (False,)
    return (True,) if prices.plain > COPIES_DOUBT * prices.with_copies else (False, True)


def _is_new(numbers: np.ndarray) -> np.ndarray:
    """Whether each cell differs from all the neighbours that it could copy."""
    flat = numbers.reshape(-1)
    is_new = np.ones(flat.size, bool)
    is_new[0] = flat[0] != 0
    for distance in source_distances(numbers.shape):
        is_new[distance:] &= flat[distance:] != flat[:-distance]
    return is_new.reshape(numbers.shape)
