"""A scan's linear predictors: one for each kind of border."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.scan.constants import MAX_TAP_CODE, MAX_TAP_PRECISION, N_BORDERS, N_NEIGHBOURS


class ScanTaps(NamedTuple):
    counts: np.ndarray  # For each border, how many neighbours have weights. With none, it is as the border before.
    precisions: np.ndarray  # The fractional bits of each border that has some.
    codes: np.ndarray  # Their weights, end to end, by rank.

    def write(self, stream: EntropyStream) -> None:
        stream.numbers(self.counts, N_BORDERS, 0, N_NEIGHBOURS)
        stream.numbers(self.precisions, self.precisions.size, 0, MAX_TAP_PRECISION, differences=True)
        stream.numbers(self.codes, self.codes.size, -MAX_TAP_CODE, MAX_TAP_CODE)

    @classmethod
    def read(cls, stream: EntropyStream) -> "ScanTaps":
        counts = stream.numbers(None, N_BORDERS, 0, N_NEIGHBOURS)
        precisions = stream.numbers(None, int(np.count_nonzero(counts)), 0, MAX_TAP_PRECISION, differences=True)
        codes = stream.numbers(None, int(counts.sum()), -MAX_TAP_CODE, MAX_TAP_CODE)
        return cls(counts, precisions, codes)

    def weights(self, ranked: np.ndarray) -> np.ndarray:
        """(border, neighbour). `ranked` lists the neighbours by rank."""
        weights = np.zeros((N_BORDERS, N_NEIGHBOURS), float32)
        borders = np.flatnonzero(self.counts)
        lists = np.split(self.codes, np.cumsum(self.counts[borders])[:-1])
        for border, precision, codes in zip(borders, self.precisions, lists, strict=False):
            weights[border:] = 0
            weights[border:, ranked[: codes.size]] = np.ldexp(codes, -precision)
        return weights
