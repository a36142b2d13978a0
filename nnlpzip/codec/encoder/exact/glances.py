"""Glances: a few of a line's values, sorted. They show cheaply whether values repeat, and how far apart they lie."""

import numpy as np

from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines

GLANCE_CELLS = 2048
MIN_REPEATED_SHARE = 0.005  # Of a glance. Fewer repeats may be chance.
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


def typical_gap(glance: np.ndarray, quantile: float) -> float | None:
    """Of the gaps between distinct values. None unless some values repeat, and some differ."""
    gaps = glance[1:] - glance[:-1]
    if gaps.all():
        return None
    gaps.sort()
    n_repeats, n_gaps = gaps.searchsorted(np.array([0, np.inf], gaps.dtype), "right").tolist()  # NaN is neither.
    if not MIN_REPEATED_SHARE * n_gaps < n_repeats < n_gaps:
        return None
    return float(gaps[n_repeats + int(quantile * (n_gaps - n_repeats))])
