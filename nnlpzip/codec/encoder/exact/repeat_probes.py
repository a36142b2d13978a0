"""Says, at little cost, whether a frame may hold repeats. Cells come as their bit patterns."""

import numpy as np
from numpy import int64, uint64

from nnlpzip.codec.bitstream.entropy.bins import MIXER
from nnlpzip.codec.encoder.specials.axes import SAMPLE_STRIDE
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, count_true, load, scratch

PROBED_RUNS = 8  # Along a long axis, this many runs
RUN_SLICES = 64  # of so many slices are compared,
PROBED_CELLS = 8  # each by so many of its cells.

N_PASSAGES = 6
MAX_PLACES = 3 * N_PASSAGES  # A place in a plain stretch tells nothing, so another is tried.
MIN_RECURRING = 2  # One may be a local matter.
PASSAGE_BYTES = 64  # Of cells that differ from the one before. Fewer may recur by chance.
MIN_PASSAGE_CELLS = 16
MAX_PASSAGE_CELLS = 1 << 13
MAX_COMPARISONS = 1 << 16  # For one passage, beyond the scan for its first two cells. It bounds the time.


def passage_cells(itemsize: int) -> int:
    return max(PASSAGE_BYTES // itemsize, MIN_PASSAGE_CELLS)


def repeated_share(cells: np.ndarray) -> float:
    """Of some slices along the second of three axes: those that seem equal to another.

    Those that seem to hold one value do not count: masks and silence are cheap where they are.
    """
    keys = np.empty(min(cells.shape[1], PROBED_RUNS * RUN_SLICES), uint64)
    _probe_slices(cells, keys)
    keys.sort()
    return np.count_nonzero(keys[1:] == keys[:-1]) / keys.size


def passages_recur(cells: np.ndarray, itemsize: int) -> bool:
    """Whether some passages of the flat cells occur earlier too."""
    return bool(_count_recurring(cells, passage_cells(itemsize)) >= MIN_RECURRING)


@kernel
def _probe_slices(cells: np.ndarray, keys: np.ndarray) -> None:
    outer, length, inner = cells.shape
    spare = (length - keys.size) // (PROBED_RUNS - 1)
    places = scratch(PROBED_CELLS, int64)
    for probe in range(PROBED_CELLS):
        cell = probe if outer * inner <= PROBED_CELLS else int((probe + 1) * SAMPLE_STRIDE % 1 * outer * inner)
        row, column = divmod(cell % (outer * inner), inner)
        places[probe] = row * length * inner + column
    flat = cells.reshape(-1)
    for index in range(keys.size):
        start = (index + index // RUN_SLICES * spare) * inner
        key = uint64(0)
        is_varied = False
        for place in places:
            word = uint64(flat[uint64(start + place)])
            key = (key ^ word ^ word >> uint64(32)) * MIXER
            is_varied |= flat[uint64(start + place)] != flat[uint64(start + places[0])]
        keys[index] = key if is_varied else uint64(index)


@helper
def _occurs_earlier(cells: np.ndarray, start: int, end: int) -> bool:
    """Its first two cells differ, so plain stretches hold no candidates."""
    n_compared = 0
    for block in range(0, start, LANES):
        at = min(block, cells.size - LANES - 1)
        if not count_true((load(cells, at) ^ cells[start] | load(cells, at + 1) ^ cells[start + 1]) == 0):
            continue
        for candidate in range(block, min(block + LANES, start)):
            length = 0
            while start + length < end and cells[uint64(candidate + length)] == cells[uint64(start + length)]:
                length += 1
            if start + length == end:
                return True
            n_compared += length
        if n_compared > MAX_COMPARISONS:
            break
    return False


@kernel
def _count_recurring(cells: np.ndarray, n_changes: int) -> int:
    """The passages lie in the second half, and each is long enough to hold that many changes."""
    count = n_passages = 0
    for place in range(MAX_PLACES * (cells.size > 2 * LANES)):
        start = int(cells.size * (0.5 + 0.5 * ((place + 0.1) * SAMPLE_STRIDE % 1)))
        limit = min(start + MAX_PASSAGE_CELLS, cells.size)
        while start + 1 < limit and cells[start] == cells[start + 1]:
            start += 1
        end = start + 1
        n_seen = 0
        while end < limit and n_seen < n_changes:
            n_seen += cells[end] != cells[end - 1]
            end += 1
        if n_seen < n_changes:
            continue
        n_passages += 1
        count += _occurs_earlier(cells, start, end)
        if count == MIN_RECURRING or n_passages == N_PASSAGES:
            break
    return count
