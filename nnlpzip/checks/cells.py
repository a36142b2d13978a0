"""Follows the promises about single values: zeros, plateaus, relative errors, whole numbers and totals.

Each watch is given every block of a pair. Only then is it known whether its rule applies.
"""

import io
import math
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from nnlpzip.arrays import is_bfloat16
from nnlpzip.checks.arrays import ArrayPair, Block
from nnlpzip.checks.regions import LEAST_REGION_VALUES, TOLERANCE

# The figures of docs/targets.md.
PLATEAU_SHARE = 0.01
SILENCE_SAMPLES = 64
ONE_SIGN_SHARE = 0.99
ONE_SIGN_ERROR = 0.01
LEAST_TOTAL_LENGTH = 8

BFLOAT16_FRACTION_BITS = 7
MAX_HELD_BYTES = 1 << 25  # Of layers that wait for their next step.


@dataclass
class Plateau:
    """The cells that hold one value."""

    value: float
    n_cells: int = 0
    n_changed: int = 0

    def add(self, block: Block, cells: np.ndarray) -> None:
        self.n_cells += int(np.count_nonzero(cells))
        self.n_changed += int(np.count_nonzero(block.errors[cells]))


class PlateauWatch:
    """Zeros, and the two ends of the range. In audio, only silence is promised."""

    def __init__(self, pair: ArrayPair) -> None:
        self._zeros = Plateau(0.0)
        self._silence = Plateau(0.0) if pair.original.traits.pcm else None
        self._n_values = 0
        self._ends: dict[str, Plateau] = {}
        if not self._silence and not pair.has_huge_integers:
            lows, highs = pair.ordinary.ends * pair.original.unit
            self._ends = {"lowest": Plateau(lows.min()), "highest": Plateau(highs.max())}

    def add(self, block: Block) -> None:
        self._n_values += int(np.count_nonzero(~np.isnan(block.values)))
        for plateau in (self._zeros, *self._ends.values()):
            plateau.add(block, block.values == plateau.value)
        if self._silence:
            self._silence.add(block, _in_long_runs(block.values == 0, block.region[0].start))

    def faults(self) -> Iterator[str]:
        zeros = self._silence or self._zeros
        if self._is_broken(zeros):
            yield f"{zeros.n_changed:,} zeros changed"
        for name, plateau in self._ends.items():
            if plateau.value and self._is_broken(plateau):
                yield f"{plateau.n_changed:,} values left the plateau at the {name} value, {plateau.value:.6g}"

    def _is_broken(self, plateau: Plateau) -> bool:
        return plateau.n_changed > 0 and plateau.n_cells >= max(PLATEAU_SHARE * self._n_values, 2)


def _in_long_runs(cells: np.ndarray, first_row: int) -> np.ndarray:
    """Those that fill an aligned run of `SILENCE_SAMPLES` along the first axis."""
    start = min(-first_row % SILENCE_SAMPLES, len(cells))
    n_runs = (len(cells) - start) // SILENCE_SAMPLES
    rows = slice(start, start + n_runs * SILENCE_SAMPLES)
    is_full = cells[rows].reshape(n_runs, SILENCE_SAMPLES, *cells.shape[1:]).all(1)
    found = np.zeros_like(cells)
    found[rows] = is_full.repeat(SILENCE_SAMPLES, 0)
    return found


class RelativeWatch:
    """The largest error as a share of its own value, for the negative values and for the positive ones."""

    def __init__(self, floor: float = 0.0) -> None:
        """Errors up to `floor` are passed over."""
        self._floor = floor * TOLERANCE
        self._counts = [0, 0]
        self._largest = [0.0, 0.0]
        self.n_zeros_changed = 0

    @property
    def largest(self) -> float:
        """Among the values that are not zero."""
        return max(self._largest)

    def add(self, block: Block) -> None:
        sizes = np.abs(block.errors)
        is_counted = sizes > self._floor
        with np.errstate(all="ignore"):
            shares = sizes / np.abs(block.values)
        for sign, cells in enumerate((block.values < 0, block.values > 0)):
            self._counts[sign] += int(np.count_nonzero(cells))
            largest = np.where(cells & is_counted, shares, 0).max()
            self._largest[sign] = max(self._largest[sign], float(largest))
        self.n_zeros_changed += int(np.count_nonzero(is_counted & (block.values == 0)))

    def breaches_of(self, share: float) -> Iterator[str]:
        """Of `rel_error`."""
        if self.largest > share * TOLERANCE:
            yield f"a value is off by {self.largest:.6g} of itself"
        if self.n_zeros_changed:
            yield f"{self.n_zeros_changed:,} zeros changed"

    def faults(self) -> Iterator[str]:
        """Of the default's rule for values that share a sign."""
        for count, largest in zip(self._counts, self._largest, strict=True):
            if count >= ONE_SIGN_SHARE * sum(self._counts) and largest > ONE_SIGN_ERROR * TOLERANCE:
                yield f"its values share a sign, but one is off by {largest:.2%} of itself"


class WholeNumberWatch:
    """Floats that are all whole numbers: the array, or a slice along any axis."""

    def __init__(self, pair: ArrayPair) -> None:
        dtype = pair.original.spec.dtype
        n_fraction_bits = BFLOAT16_FRACTION_BITS if is_bfloat16(dtype) else np.finfo(dtype).nmant
        self._too_coarse = 2.0 ** (n_fraction_bits - 1)  # From here on, a float is whole by chance half of the time.
        self._least_cells = LEAST_REGION_VALUES * pair.layout.n_parts
        self._is_whole = True
        self._n_changed = 0
        # For each slice: whether it is whole so far, and how many of its values are ordinary, and have changed.
        self._slices = {
            axis: (np.ones(size, bool), np.zeros(size, np.int64), np.zeros(size, np.int64))
            for axis, size in enumerate(pair.shape)
            if size > 1 and math.prod(pair.shape) >= LEAST_REGION_VALUES * size
        }

    def add(self, block: Block) -> None:
        values = block.values
        is_special = np.isnan(values)
        is_whole = is_special | ((values == np.rint(values)) & (np.abs(values) < self._too_coarse))
        is_changed = np.abs(block.errors) > 0
        self._is_whole &= bool(is_whole.all())
        self._n_changed += int(np.count_nonzero(is_changed))
        for axis, (are_whole, n_ordinary, n_changed) in self._slices.items():
            across = tuple(other for other in range(values.ndim) if other != axis)
            here = block.region[axis]
            are_whole[here] &= is_whole.all(across)
            if are_whole[here].any():
                n_ordinary[here] += np.count_nonzero(~is_special, across)
                n_changed[here] += np.count_nonzero(is_changed, across)

    def faults(self) -> Iterator[str]:
        if self._is_whole and self._n_changed:
            yield f"it holds whole numbers, but {self._n_changed:,} changed"
            return
        for axis, (are_whole, n_ordinary, n_changed) in self._slices.items():
            broken = np.flatnonzero(are_whole & (n_ordinary >= self._least_cells) & (n_changed > 0))
            if broken.size:
                yield f"slice {broken[0]} of axis {axis} holds whole numbers, but {n_changed[broken[0]]:,} changed"


class _Layers:
    """The last layer of each block, until the next block along that axis comes. Many wait on disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_HELD_BYTES)  # noqa: SIM115
        self._offsets: dict[Hashable, int] = {}
        weakref.finalize(self, self._file.close)

    def put(self, key: Hashable, layer: np.ndarray) -> None:
        self._file.seek(self._offsets.setdefault(key, self._file.seek(0, io.SEEK_END)))
        self._file.write(layer.tobytes())

    def get(self, key: Hashable, like: np.ndarray) -> np.ndarray:
        self._file.seek(self._offsets[key])
        return np.frombuffer(self._file.read(like.nbytes), like.dtype).reshape(like.shape)


class TotalWatch:
    """An array that never falls along an axis still never falls, and its flat steps stay flat."""

    def __init__(self, pair: ArrayPair) -> None:
        self._shape = pair.shape
        self._layers = _Layers()
        # For each axis along which nothing has fallen so far. Most arrays lose them all in their first block.
        self._n_spoilt_steps = {axis: 0 for axis, size in enumerate(pair.shape) if size >= LEAST_TOTAL_LENGTH}

    def add(self, block: Block) -> None:
        for axis in list(self._n_spoilt_steps):
            before, after = self._with_earlier_layer(block, axis)
            if (before[1:] < before[:-1]).any():
                del self._n_spoilt_steps[axis]
                continue
            is_spoilt = (after[1:] < after[:-1]) | ((before[1:] == before[:-1]) & (after[1:] > after[:-1]))
            self._n_spoilt_steps[axis] += int(np.count_nonzero(is_spoilt))

    def _with_earlier_layer(self, block: Block, axis: int) -> np.ndarray:
        """The original values and the decoded ones, with that axis first, from one step before the block."""
        both = np.moveaxis(np.stack([block.values, block.decoded]), axis + 1, 1)
        key = (axis, *(other.start for number, other in enumerate(block.region) if number != axis))
        last = both[:, -1:]
        if block.region[axis].start:
            both = np.concatenate([self._layers.get(key, like=last), both], 1)
        if block.region[axis].stop < self._shape[axis]:
            self._layers.put(key, last)
        return both

    def faults(self) -> Iterator[str]:
        for axis, n_steps in self._n_spoilt_steps.items():
            if n_steps:
                yield f"it is a total along axis {axis}, but {n_steps:,} steps fall or are no longer flat"
