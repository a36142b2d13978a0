"""Chooses a scaling: cuts lanes of samples into spans of steady mean and variance, by pruning a tree of halves."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.papers.ldpc.scaling import (
    GAINS_PER_OCTAVE,
    MAX_GAIN,
    MAX_SHIFT,
    MIN_GAIN,
    SHIFTS_PER_SCALE,
    SHORTEST_LOG2,
    SpanScaling,
    divided,
    lanes_of,
    scales_of,
)

SCALING_SHARE = 0.015  # What the scales may add to the rate.
LEAST_SPAN_BYTES = 2
LEAST_PRICE_BITS = 48.0  # Of a cut. Chance alone seldom saves that much.
PRICE_GROWTH = 1.2
NOTABLE_MEAN = 4  # In standard errors. A smaller mean is not worth its byte.
LEAST_SCALE_PER_MEAN = 2.0**-48  # Keeps the shift within its limit.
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
        reached = np.ones((self.n_lanes, 1), bool)
        found = []
        for height, (tier, profit) in reversed(list(enumerate(zip(self._tiers, profits, strict=True)))):
            reached = reached[:, : profit.shape[1]]
            lanes, places = np.nonzero(reached & (profit == 0))
            found.append((lanes, places << height, *(part[lanes, places] for part in tier)))
            reached = (reached & (profit > 0)).repeat(2, 1)
        lanes, starts, *parts = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((starts, lanes))
        return Spans(*(part[order] for part in parts))


def fit_scaling(values: np.ndarray, allowance_bytes: float) -> SpanScaling:
    """The scaling that describes the values in the fewest bits, of those that take at most the allowance.

    One scale per column may exceed the allowance if it is worth a bit a sample: a quiet column would be lost.
    """
    exponent = math.frexp(np.abs(values).max())[1]
    unit_values = np.ldexp(values, -exponent)  # Squares can now neither overflow nor all underflow.
    has_columns = values.ndim > 1 and 1 < values.shape[-1] <= values.size >> SHORTEST_LOG2
    candidates = []
    for by_column in (False, True) if has_columns else (False,):
        spans, scaling = _finest_within(unit_values, exponent, by_column, allowance_bytes)
        n_bytes = len(scaling.to_bytes())
        penalty = values.size if n_bytes > allowance_bytes else 0
        candidates.append((spans.sample_bits().sum() + 8 * n_bytes + penalty, scaling))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _finest_within(
    unit_values: np.ndarray, exponent: int, by_column: bool, allowance_bytes: float
) -> tuple[Spans, SpanScaling]:
    """Raises the price of a cut until the scaling fits, or each lane is one span."""
    tree = SpanTree(lanes_of(unit_values, by_column))
    price_bits = LEAST_PRICE_BITS
    while True:
        spans = tree.prune(price_bits)
        is_coarsest = len(spans.counts) == tree.n_lanes
        if is_coarsest or LEAST_SPAN_BYTES * len(spans.counts) <= allowance_bytes:
            scaling = _scaling_of(spans, exponent, by_column)
            if is_coarsest or len(scaling.to_bytes()) <= allowance_bytes:
                return spans, scaling
        price_bits *= PRICE_GROWTH


def _scaling_of(spans: Spans, exponent: int, by_column: bool) -> SpanScaling:
    """The spans are of values in units of 2**exponent."""
    means = np.where(spans.counts * spans.means**2 > NOTABLE_MEAN**2 * spans.variances, spans.means, 0)
    deviations = np.sqrt(spans.variances + (spans.means - means) ** 2)
    deviations = np.maximum(deviations, np.abs(means) * LEAST_SCALE_PER_MEAN)
    with np.errstate(divide="ignore"):
        octaves = np.log2(deviations) + exponent
    gains = np.rint(octaves * GAINS_PER_OCTAVE).clip(MIN_GAIN, MAX_GAIN).astype(np.int64)
    shifts = np.rint(divided(means, scales_of(gains - exponent * GAINS_PER_OCTAVE)) * SHIFTS_PER_SCALE)
    return SpanScaling(by_column, spans.counts, gains, shifts.clip(-MAX_SHIFT, MAX_SHIFT).astype(np.int64))


def _pairs(values: np.ndarray) -> np.ndarray:
    """(n_lanes, n) -> (2, n_lanes, ceil(n / 2)). A last value without a partner gets a zero."""
    pairs = np.zeros((2, len(values), -(-values.shape[1] // 2)), values.dtype)
    pairs[0] = values[:, ::2]
    pairs[1, :, : values.shape[1] // 2] = values[:, 1::2]
    return pairs
