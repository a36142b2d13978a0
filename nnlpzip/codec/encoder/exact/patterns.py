"""Numbers a frame by its bits, or by their differences, for bins. NaN and fill values are numbers like any other."""

from dataclasses import replace

import numpy as np

from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.patterns import MAX_ORDER, BitPatterns
from nnlpzip.codec.encoder.exact.histograms import sampled_cells
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.samples import Samples

N_PROBES = 128
DIFFERENCE_BITS = 1.0  # What a difference takes beyond the logarithm of its size, at least.


def by_bit_patterns(samples: Samples, rival_bytes: float) -> list[NumberedSamples]:
    """Differences suit very smooth floats, whose low bits other numberings take for noise."""
    words = words_of(samples.parts)
    cells = sampled_cells(words.shape)[0]
    shift = _low_zeros(words.take(cells)) and _low_zeros(words)
    words = words >> shift if shift else words
    plain = replace(samples, header=replace(samples.header, specials=None))
    found = [NumberedSamples(plain, BitPatterns(shift, 0), words)]
    order, bits = _best_order(words, cells[:: cells.size // N_PROBES + 1])
    if order and bits * words.size < 8 * rival_bytes:
        found.append(NumberedSamples(plain, BitPatterns(shift, order), _differences(words, order)))
    return found


def _low_zeros(words: np.ndarray) -> int:
    used = int(np.bitwise_or.reduce(words, None)) or 1
    return (used & -used).bit_length() - 1


def _best_order(words: np.ndarray, cells: np.ndarray) -> tuple[int, float]:
    """With about the bits that it leaves in each cell."""
    runs = words.take(cells + np.arange(MAX_ORDER + 1)[:, None], mode="clip")
    firsts = [runs[0]]
    for _ in range(MAX_ORDER):
        runs = runs[1:] - runs[:-1]
        firsts.append(runs[0])
    bits = np.log2(1 + np.abs(np.array(firsts, np.float64))).mean(1)
    return int(bits.argmin()), float(bits.min()) + DIFFERENCE_BITS * min(float(bits.min()), 1)


def _differences(words: np.ndarray, order: int) -> np.ndarray:
    padded = np.append(np.zeros(order, words.dtype), words)
    return np.diff(padded, order).reshape(words.shape)
