"""Cuts lanes of samples into spans of steady mean and variance, by pruning a tree of halves. Only encoders need it."""

from typing import NamedTuple

import numpy as np

SHORTEST_LOG2 = 4
LEAST_VARIANCE = 2.0**-128  # Of values scaled to at most 1. It gives silence a finite cost.


class Spans(NamedTuple):
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def sample_bits(self) -> np.ndarray:
        """What a Gaussian model would spend on each span, less a constant per sample."""
        return self.counts * np.log2(self.variances.clip(min=LEAST_VARIANCE)) / 2

    def joined(self) -> "Spans":
        """Neighbours along the last axis, two by two."""
        counts, means, variances = map(_pairs, self)
        totals = counts.sum(0)
        shares = counts / totals
        mean = (shares * means).sum(0)
        return Spans(totals, mean, (shares * (variances + (means - mean) ** 2)).sum(0))


class SpanTree:
    """Every aligned span of (n_lanes, length) samples, and what cutting it in two is worth."""

    def __init__(self, lanes: np.ndarray) -> None:
        self.n_lanes, length = lanes.shape
        starts = np.arange(0, length, 1 << SHORTEST_LOG2)
        counts = np.diff(starts, append=length)
        means = np.add.reduceat(lanes, starts, axis=1) / counts
        variances = np.add.reduceat((lanes - means.repeat(counts, 1)) ** 2, starts, axis=1) / counts
        self._tiers = [Spans(np.broadcast_to(counts, means.shape), means, variances)]
        while self._tiers[-1].counts.shape[1] > 1:
            self._tiers.append(self._tiers[-1].joined())
        lane_variances = self._tiers[-1].variances.clip(min=LEAST_VARIANCE)
        # At a fixed rate the error follows the power, so the bits that a cut saves count for more where it is loud.
        self._worths = [
            (whole.sample_bits() - _pairs(halves.sample_bits()).sum(0)) * (1 + whole.variances / lane_variances)
            for halves, whole in zip(self._tiers, self._tiers[1:], strict=False)
        ]

    def prune(self, price_bits: float) -> Spans:
        """The spans, lane after lane, whose cuts are worth most when each has that price."""
        profits = [np.zeros(self._tiers[0].counts.shape)]
        for worth in self._worths:
            profits.append((worth - price_bits + _pairs(profits[-1]).sum(0)).clip(min=0))
        reached, found = np.ones((self.n_lanes, 1), bool), []
        for height, (tier, profit) in reversed(list(enumerate(zip(self._tiers, profits, strict=True)))):
            reached = reached[:, : profit.shape[1]]
            lanes, places = np.nonzero(reached & (profit == 0))
            found.append((lanes, places << height, *(part[lanes, places] for part in tier)))
            reached = (reached & (profit > 0)).repeat(2, 1)
        lanes, starts, *parts = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((starts, lanes))
        return Spans(*(part[order] for part in parts))


def _pairs(values: np.ndarray) -> np.ndarray:
    """(n_lanes, n) -> (2, n_lanes, ceil(n / 2)). A last value without a partner gets a zero."""
    pairs = np.zeros((2, len(values), -(-values.shape[1] // 2)), values.dtype)
    pairs[0], pairs[1, :, : values.shape[1] // 2] = values[:, ::2], values[:, 1::2]
    return pairs
