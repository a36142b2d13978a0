"""Glances: a few of a line's values, sorted. They show cheaply whether values repeat, and how far apart they lie."""

import numpy as np

from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines

GLANCE_CELLS = 2048
MIN_REPEATED_SHARE = 0.005  # Of a glance's distinct values. Fewer may repeat by chance,
MAX_PLATEAUS = 3  # as may zero and the two ends of the range.
FEW_VALUES_SHARE = 0.25  # But this share is always enough.
MIN_LINE_CELLS = 64  # A shorter line cannot pay for a lattice of its own.


def glances(working: np.ndarray) -> dict[LatticeLines, np.ndarray]:
    """At the middle line, for each way to cut the array into lines that could have a lattice each."""
    found = {}
    for cut in LatticeLines:
        lines = cut.of(working)
        if cut == LatticeLines.ALL or (len(lines) > 1 and lines.shape[1] >= MIN_LINE_CELLS):
            line = lines[len(lines) // 2]
            stride = line.size // GLANCE_CELLS | 1  # Odd, so that it seldom stays in one column.
            found[cut] = np.sort(line[::stride])
    return found


def gaps_of(glance: np.ndarray) -> tuple[np.ndarray, int]:
    """The gaps between its distinct values, and how many of those values come more than once."""
    gaps = glance[1:] - glance[:-1]
    is_repeat = gaps == 0
    n_repeated = np.count_nonzero(is_repeat[1:] > is_repeat[:-1]) + np.count_nonzero(is_repeat[:1])
    return gaps[gaps > 0], int(n_repeated)  # NaN is neither.


def typical_gap(glance: np.ndarray, quantile: float) -> float | None:
    """Of the gaps between distinct values. None unless enough of them repeat: a plateau or two says nothing."""
    if (glance[1:] != glance[:-1]).all():
        return None
    gaps, n_repeated = gaps_of(glance)
    if not gaps.size or n_repeated < min(MAX_PLATEAUS + MIN_REPEATED_SHARE * gaps.size, FEW_VALUES_SHARE * gaps.size):
        return None
    gaps.sort()
    return float(gaps[int(quantile * gaps.size)])
