"""Finds channels that each use only some points of the frame's lattice, as when each has its own gain and offset."""

import numpy as np

from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines
from nnlpzip.codec.bitstream.numberings.line_ranks import LineRanks
from nnlpzip.codec.encoder.exact.glances import gaps_of, glances
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples

MAX_POINTS_PER_CELL = 64  # Bounds the memory for marking the points in use, at a byte each.
MIN_REPEATED_PER_NEIGHBOUR = 4  # Where a line uses all points, its values lie side by side more often than they repeat.
ENTRY_BITS = 2.0  # What an entry costs beyond the logarithm of its gap.
LEAST_SAVED_BITS = 0.3  # For each cell. Ranks bend the values a little, which a smaller saving may not make up for.


def fit_line_ranks(even: NumberedSamples) -> NumberedSamples | None:
    """`even` numbers integers, or floats on a fitted lattice."""
    for cut, glance in glances(even.numbers).items():
        if cut == LatticeLines.ALL:
            continue
        gaps, n_repeated = gaps_of(glance.astype(np.float64))
        skips_points = n_repeated > MIN_REPEATED_PER_NEIGHBOUR * (np.count_nonzero(gaps == 1) + 1)
        ranked = _ranked(even, cut) if skips_points else None
        if ranked:
            return ranked
    return None


def _ranked(even: NumberedSamples, cut: LatticeLines) -> NumberedSamples | None:
    samples, base, numbers = even
    lines = cut.of(numbers).astype(np.int64)
    valid = samples.header.valid
    if valid is not None:  # A special cell needs no entry of its own.
        is_valid = cut.of(valid)
        lines = np.where(is_valid, lines, np.take_along_axis(lines, is_valid.argmax(1, keepdims=True), 1))
    lows = lines.min(1)
    spans = lines.max(1) - lows + 1
    if spans.sum(dtype=np.float64) > MAX_POINTS_PER_CELL * numbers.size:
        return None
    firsts = spans.cumsum() - spans
    lines += (firsts - lows)[:, None]
    used = np.zeros(spans.sum(), bool)
    used[lines] = True
    points = np.flatnonzero(used)
    ranks = points.searchsorted(lines)
    if _saved_bits(points, np.bincount(ranks.reshape(-1))) < LEAST_SAVED_BITS * numbers.size:
        return None
    starts = points.searchsorted(firsts)
    sizes = np.diff(starts, append=points.size)
    centres = np.rint(ranks.mean(1)).astype(np.int64)
    ranked = np.empty(numbers.shape, np.int64)
    cut.of(ranked)[:] = ranks - centres[:, None]
    entries = points - (firsts - lows).repeat(sizes)
    return NumberedSamples(samples, LineRanks(base, cut, sizes, centres - starts, entries), ranked)


def _saved_bits(points: np.ndarray, counts: np.ndarray) -> float:
    """Each use of a point but the first skips the gap below it."""
    return float(np.log2(np.diff(points)) @ (counts[1:] - 1) - ENTRY_BITS * points.size)
