"""Looks along each axis of an array: for slices of whole numbers, and for totals, whose steps nearly all go one way.

Cells come as a contiguous float array with NaN for those that count for nothing. Each search ends at the first cell
or sample that settles it, so it costs most arrays next to nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.kernels.jit import helper, kernel

MIN_TOTAL_LENGTH = 8  # A shorter axis may rise by chance.
STRAY_SHARE = 0.001  # Of the steps forward. So few setbacks leave any array a total.
SLIP_SHARE = 0.05  # As do so many, if it often stands still, which a mere gradient does not.
MIN_HELD_SHARE = 0.1  # Of all steps: what counts as often.
RESET_SHARE = 0.1  # Of all steps. So many setbacks may be resets,
MIN_RESET_SIZE = 1.5  # if their mean is this many steps forward. Those of a gradient are small.
MIN_SUNK_SHARE = 0.9  # Of the falls. A negative total falls below zero, where few gradients do.
MIN_SAMPLE = 1024  # Steps.
CELLS_PER_SAMPLED_STEP = 256
TELLING_SETBACKS = 128  # In a sample. Fewer say too little about their size.
TELLING_EVEN_SETBACKS = 16  # These will do if the steps go both ways about evenly,
EVEN_SHARE = 0.7  # which is from this many setbacks for each step forward.
SAMPLE_STRIDE = (math.sqrt(5) - 1) / 2  # Of the array. The golden ratio falls in with no period.
SETTLING_LENGTH = 48  # Two days of hours. By then a line has shown its resets for what they are.
SETTLING_SETBACKS = 256  # Fewer may be a local flaw.

_Counts = tuple[int, int, int, int, int, float, float]  # The fields of `StepCounts`.


def along(cells: np.ndarray, axis: int) -> np.ndarray:
    """A view with three axes, of which that one is the second."""
    return cells.reshape(math.prod(cells.shape[:axis]), cells.shape[axis], -1)


def whole_slices(cells: np.ndarray, axis: int, limit: float) -> np.ndarray:
    """For each index of the axis: whether its slice has values, and all are whole numbers less than `limit` in size."""
    found = np.empty(cells.shape[axis], bool)
    _mark_whole(along(cells, axis), limit, found)
    return found


@dataclass(frozen=True)
class StepCounts:
    """Of the steps along one axis. A setback is one against the way that a total would go."""

    n_steps: float = 0
    n_held: float = 0  # Flat, and not at zero, where any sparse field is flat.
    n_rises: float = 0
    n_falls: float = 0
    n_sunk: float = 0  # Falls that end below zero.
    risen: float = 0
    fallen: float = 0

    def __add__(self, other: "StepCounts") -> "StepCounts":
        return StepCounts(*(count + vars(other)[name] for name, count in vars(self).items()))

    @property
    def _stands_still(self) -> bool:
        return self.n_held >= MIN_HELD_SHARE * self.n_steps

    @property
    def _goes_down(self) -> bool:
        return self.n_falls > self.n_rises and (self._stands_still or self.n_sunk >= MIN_SUNK_SHARE * self.n_falls)

    @property
    def n_setbacks(self) -> float:
        return self.n_rises if self._goes_down else self.n_falls

    @property
    def n_forward(self) -> float:
        return self.n_falls if self._goes_down else self.n_rises

    @property
    def is_total(self) -> bool:
        if self.n_setbacks <= (SLIP_SHARE if self._stands_still else STRAY_SHARE) * self.n_forward:
            return True
        if self.n_setbacks > min(RESET_SHARE * self.n_steps, EVEN_SHARE * self.n_forward):
            return False
        lost, gained = (self.risen, self.fallen) if self._goes_down else (self.fallen, self.risen)
        return lost / self.n_setbacks >= MIN_RESET_SIZE * gained / self.n_forward

    @property
    def is_telling(self) -> bool:
        """Whether, as a sample, it can stand for all the steps."""
        is_even = self.n_setbacks > EVEN_SHARE * self.n_forward
        return self.n_setbacks >= (TELLING_EVEN_SETBACKS if is_even else TELLING_SETBACKS)

    def rules_out_total(self, length: int) -> bool:
        """Whether lines of that length cannot be pieces of a total, even with a reset in each."""
        n_resets = self.n_steps / (length - 1) if length > 2 else 0
        return min(self.n_rises, self.n_falls) > RESET_SHARE * self.n_steps + n_resets


def count_steps(cells: np.ndarray, axis: int, low: float = -math.inf, high: float = math.inf) -> StepCounts:
    """Estimated, if a sample holds enough setbacks. Cells outside that range are passed over."""
    lines = along(cells, axis)
    n_sampled = max(MIN_SAMPLE, cells.size // CELLS_PER_SAMPLED_STEP)
    if cells.size > n_sampled:
        sampled = _count_sampled(lines, low, high, n_sampled)
        if StepCounts(*sampled).is_telling:
            return StepCounts(*(count * cells.size / n_sampled for count in sampled))
    return StepCounts(*_count_all(lines, low, high))


def long_axes(shape: tuple[int | None, ...]) -> list[int]:
    """Those along which an array may be a total."""
    return [axis for axis, size in enumerate(shape) if size is None or size >= MIN_TOTAL_LENGTH]


class TotalAxesWatch:
    """Follows an array block by block, and drops each axis along which it is clearly no total.

    Of the steps from one block to the next it sees only those of the first corner, so it may keep an axis too many.
    """

    def __init__(self, shape: tuple[int | None, ...]) -> None:
        self._shape = shape
        self._counts = dict.fromkeys(long_axes(shape), StepCounts())
        self._edges: dict[int, np.ndarray] = {}  # For each axis, the last slice so far.

    @property
    def is_done(self) -> bool:
        return not self._counts

    @property
    def axes(self) -> tuple[int, ...]:
        """Those along which it is a total so far."""
        return tuple(axis for axis, counts in self._counts.items() if counts.is_total)

    def add(self, cells: np.ndarray, origin: tuple[int, ...], low: float, high: float) -> None:
        for axis in list(self._counts):
            self._counts[axis] += count_steps(cells, axis, low, high)
            self._counts[axis] += self._border_steps(cells, axis, origin, low, high)
            if self._is_lost(axis, origin[axis] + cells.shape[axis]):
                del self._counts[axis]

    def _is_lost(self, axis: int, length: int) -> bool:
        counts = self._counts[axis]
        if counts.is_total or counts.n_setbacks < SETTLING_SETBACKS:
            return False
        return length == self._shape[axis] or length >= SETTLING_LENGTH or counts.rules_out_total(length)

    def _border_steps(
        self, cells: np.ndarray, axis: int, origin: tuple[int, ...], low: float, high: float
    ) -> StepCounts:
        if sum(origin) > origin[axis]:
            return StepCounts()
        before = self._edges.get(axis)
        first = cells.take([0], axis)
        self._edges[axis] = cells.take([-1], axis)
        if before is None or before.shape != first.shape:
            return StepCounts()
        return count_steps(np.concatenate([before, first], axis), axis, low, high)


@helper
def _is_whole(cells: np.ndarray, index: int, limit: float) -> bool:
    has_values = False
    for outer in range(cells.shape[0]):
        for inner in range(cells.shape[2]):
            value = cells[outer, index, inner]
            if value == value:
                if value != np.rint(value) or abs(value) >= limit:
                    return False
                has_values = True
    return has_values


@kernel
def _mark_whole(cells: np.ndarray, limit: float, found: np.ndarray) -> None:
    for index in range(found.size):
        found[index] = _is_whole(cells, index, limit)


@helper
def _with_step(counts: _Counts, before: float, value: float, low: float, high: float) -> _Counts:
    if not (low <= before <= high and low <= value <= high):
        return counts
    n_steps, n_held, n_rises, n_falls, n_sunk, risen, fallen = counts
    step = value - before
    return (
        n_steps + 1,
        n_held + ((step == 0) & (value != 0)),
        n_rises + (step > 0),
        n_falls + (step < 0),
        n_sunk + ((step < 0) & (value < 0)),
        risen + max(step, 0.0),
        fallen + max(-step, 0.0),
    )


@kernel
def _count_all(cells: np.ndarray, low: float, high: float) -> _Counts:
    counts = (0, 0, 0, 0, 0, 0.0, 0.0)
    for outer in range(cells.shape[0]):
        for index in range(1, cells.shape[1]):
            for inner in range(cells.shape[2]):
                counts = _with_step(counts, cells[outer, index - 1, inner], cells[outer, index, inner], low, high)
    return counts


@kernel
def _count_sampled(cells: np.ndarray, low: float, high: float, n_sampled: int) -> _Counts:
    counts = (0, 0, 0, 0, 0, 0.0, 0.0)
    _, length, stride = cells.shape
    flat = cells.reshape(-1)
    for number in range(n_sampled):
        turns = number * SAMPLE_STRIDE
        at = int((turns - int(turns)) * flat.size)
        if at % (length * stride) >= stride:
            counts = _with_step(counts, flat[at - stride], flat[at], low, high)
    return counts
