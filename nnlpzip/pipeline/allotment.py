"""Divides the budget of the `bits` target among the arrays of a file, by their sizes alone.

An error costs the same share of any array's variance, but a bit for each value of a small array costs next to
nothing. So each array gets the same rate, plus one bit for each halving of its size below a knee. That rate minimises
the mean of the squared errors, each over its array's variance, if a value counts `1 + (knee / size) ** 2` times.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from nnlpzip.settings import Target

# Of the mean size of an array. Whatever the sizes, the extra bits then come to under 0.15 for each value of the file.
KNEE_SHARE = 0.25
HEADER_BITS = 8 * 64  # About what an array takes before its first value, which a small one could not afford.


def extra_bits(size: int, mean_size: float) -> float:
    """What each value of an array claims beyond the common rate."""
    knee = KNEE_SHARE * mean_size
    return math.log2(math.hypot(1, knee / size)) + HEADER_BITS / size


class Allotment:
    """Arrays with the same target pool their bits. So one that `--set` gives a rate of its own keeps that rate."""

    def __init__(self, arrays: Iterable[tuple[Target, int]] = ()) -> None:
        """`arrays` are the target and the number of values of each array that is expected to be lossy."""
        sizes: dict[Target, list[int]] = defaultdict(list)
        for target, size in arrays:
            if target.metric == "bits" and size:
                sizes[target].append(size)
        self.n_arrays = sum(map(len, sizes.values()))
        self.credit = sum(target.value * sum(group) for target, group in sizes.items()) / 8
        self._pools = {target: _SharedRate(target.value, group) for target, group in sizes.items() if len(group) > 1}

    def factor(self, target: Target, size: int) -> float:
        """The rate of an array, over that of its target."""
        pool = self._pools.get(target)
        return pool.factor(size) if pool else 1.0


class RunningAllotment:
    """On a pipe, bits that have not been earned yet may never be, so a small array draws only on what was saved."""

    def __init__(self) -> None:
        self._n_arrays = 0
        self._n_values = 0
        self._drawn_bytes = 0.0

    def extra_bytes(self, size: int, saved_bytes: float) -> float:
        """For the next array. `saved_bytes` are all that were ever set aside for this."""
        self._n_arrays += 1
        self._n_values += size
        mean_size = self._n_values / self._n_arrays
        if size >= KNEE_SHARE * mean_size:
            return 0.0
        n_bytes = min(size * extra_bits(size, mean_size) / 8, saved_bytes - self._drawn_bytes)
        self._drawn_bytes += n_bytes
        return n_bytes


class _SharedRate:
    """Claims are scaled to fit, and not cut by a fixed amount, so that no rate falls to nothing in a tight budget."""

    def __init__(self, rate: float, sizes: list[int]) -> None:
        self._rate = rate
        self._mean_size = sum(sizes) / len(sizes)
        self._mean_claim = sum(size * self._claim(size) for size in sizes) / sum(sizes)

    def factor(self, size: int) -> float:
        return self._claim(size) / self._mean_claim

    def _claim(self, size: int) -> float:
        return self._rate + extra_bits(size, self._mean_size)
