"""Sorts the arrays of a group into runs: one variable in the order of its steps, while they resemble each other."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.pipeline.encode import with_kind
from nnlpzip.pipeline.sharing.held import HeldArray

MIN_RUN_ARRAYS = 2
MIN_STEP_VALUES = 8  # Fewer take no more room than a link.
TINY_VALUES = 1 << 9  # Such arrays gain by sharing a frame's fixed costs, even if their values are unrelated.
N_SLOPES = 1 << 12  # Chance then moves the agreement by about 0.02.
LEAST_AGREEMENT = 0.08
_NUMBER = re.compile(r"([0-9]{1,18})")


def runs_of(arrays: Iterable[HeldArray]) -> Iterator[list[HeldArray]]:
    alike: dict[Hashable, list[HeldArray]] = defaultdict(list)
    for array in arrays:
        if _may_be_a_step(array):
            settings = array.recipe.settings_for(array.source)
            alike[array.source.spec, array.comparable_traits(), settings.target].append(array)
    for candidates in alike.values():
        if len(candidates) >= MIN_RUN_ARRAYS:
            candidates.sort(key=_pattern_and_numbers)
            yield from _like_runs(candidates)


def kind_of(array: HeldArray) -> Kind:
    return with_kind(array.source, array.recipe)[1]


def _may_be_a_step(array: HeldArray) -> bool:
    """Recordings and the blocks of a table go on in time by themselves, and groups of channels are coded apart."""
    traits = array.source.traits
    if traits.is_recording or traits.pcm or traits.excerpt or array.recipe.settings.target.channels:
        return False
    return is_numeric(array.values.dtype) and array.values.size >= MIN_STEP_VALUES


def _pattern_and_numbers(array: HeldArray) -> tuple[list[str], list[int]]:
    """Of its file's path. So `t9` comes before `t10`, and `1.t` and `2.t` before `1.u`."""
    words = _NUMBER.split(array.recipe.path)
    return words[0::2], [int(word) for word in words[1::2]]


def _like_runs(arrays: list[HeldArray]) -> Iterator[list[HeldArray]]:
    """Files that are numbered alike are judged together, since one pair may agree or differ by chance."""
    agreements = [_agreement(*pair) for pair in pairwise(_slopes(array.values) for array in arrays)]
    patterns = [_pattern_and_numbers(array)[0] for array in arrays]
    cuts = [
        number
        for number, agreement in enumerate(agreements, 1)
        if agreement < LEAST_AGREEMENT and patterns[number] != patterns[number - 1]
    ]
    is_tiny = arrays[0].values.size <= TINY_VALUES
    for start, stop in pairwise([0, *cuts, len(arrays)]):
        if stop - start >= MIN_RUN_ARRAYS and (is_tiny or np.mean(agreements[start : stop - 1]) >= LEAST_AGREEMENT):
            yield arrays[start:stop]


def _slopes(values: np.ndarray) -> np.ndarray:
    """At some cells: 0 if the next is lower, 2 if it is higher, and 1 if it is neither, as in a mask."""
    flat = values.ravel("K")
    stride = max(flat.size // N_SLOPES, 1)
    while math.gcd(stride, flat.size) > 1:  # Or it might stay in a few columns.
        stride += 1
    here = flat[:-1:stride].real
    there = flat[1::stride].real
    with np.errstate(invalid="ignore"):
        return np.asarray(1 + (there > here).astype(np.int8) - (there < here))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's kappa, from 0 by chance to 1. Slopes show the fine detail, which is where the bytes are."""
    by_chance = np.bincount(first, minlength=3) @ np.bincount(second, minlength=3) / first.size**2
    if by_chance == 1:
        return 1.0
    return float((np.count_nonzero(first == second) / first.size - by_chance) / (1 - by_chance))
