"""Glances: a few of a line's values, sorted. They show cheaply whether values repeat, and how far apart they lie."""

import numpy as np

from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines

GLANCE_CELLS = 2048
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
