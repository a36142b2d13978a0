"""The parts of a file, held in memory until it is known what they share with those of other files."""

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnlpzip.container.parts import ArraySource, Part, storage_bytes
from nnlpzip.container.shared import SHARED_RECORD_BYTES
from nnlpzip.container.tiling import check_spec
from nnlpzip.pipeline.encode import Work, array_jobs, part_jobs, read_whole
from nnlpzip.pipeline.recipe import Recipe
from nnlpzip.pipeline.writer import CodedDelta, CodedFrame

PART_BYTES = 2 * SHARED_RECORD_BYTES  # What a part counts for beside its contents, so that tiny ones are bounded too.


class CannotHold(Exception):
    """The file must be coded as it is read."""


@dataclass(eq=False)
class HeldBytes:
    data: bytes
    recipe: Recipe
    coded: bytes | CodedDelta | None = None

    @property
    def n_bytes(self) -> int:
        return PART_BYTES + len(self.data)

    def work(self) -> Iterable[Work]:
        return part_jobs([self.data], self.recipe) if self.coded is None else [self.coded]


@dataclass(eq=False)
class HeldArray:
    source: ArraySource
    values: np.ndarray
    recipe: Recipe  # Applied to it.
    n_users: int = 1  # How many parts of the group it stands for.
    coded: list[CodedFrame] | None = None

    @property
    def n_bytes(self) -> int:
        return PART_BYTES + self.values.nbytes

    def work(self) -> Iterable[Work]:
        return array_jobs(self.source, self.recipe) if self.coded is None else self.coded

    @cached_property
    def fingerprint(self) -> Hashable:
        """All that decides its frames, with only a checksum for its values."""
        source = self.source
        scaling = (source.unit, source.slack, source.rounding, source.least_magnitude)
        checksum = zlib.crc32(self.stored_bytes().data)
        return source.spec, self.comparable_traits(), scaling, self.recipe.settings.target, checksum

    def comparable_traits(self) -> Hashable:
        """A fill value may be NaN, which is equal to nothing."""
        traits = self.source.traits
        return replace(traits, fill_values=()), tuple(map(repr, traits.fill_values))

    def stored_bytes(self) -> np.ndarray:
        return np.frombuffer(storage_bytes(self.values, self.source.spec.fortran), np.uint8)


def hold_parts(parts: Iterable[Part], recipe: Recipe, max_bytes: int) -> Iterator[HeldBytes | HeldArray | Work]:
    """Raises `CannotHold` before it reads more than `max_bytes`."""
    n_bytes = 0
    for part in parts:
        n_bytes += PART_BYTES + (len(part) if isinstance(part, bytes) else _n_bytes_of(part))
        if n_bytes > max_bytes:
            raise CannotHold
        if isinstance(part, bytes):
            yield HeldBytes(part, recipe)
        elif part.spec.empty:
            yield from array_jobs(part, recipe)
        else:
            array, applied = recipe.applied_to(part)
            yield HeldArray(*read_whole(array), applied)


def _n_bytes_of(array: ArraySource) -> int:
    spec = array.spec
    check_spec(spec)
    if spec.open_ended:
        raise CannotHold
    return math.prod(size or 0 for size in spec.shape) * spec.dtype.itemsize


class DistinctArrays:
    """The arrays of a group. Those that would be coded to the same frames are held once."""

    def __init__(self) -> None:
        self.arrays: list[HeldArray] = []
        self._by_fingerprint: dict[Hashable, list[HeldArray]] = defaultdict(list)

    def find(self, array: HeldArray) -> HeldArray | None:
        stored = array.stored_bytes()
        candidates = self._by_fingerprint.get(array.fingerprint, ())
        return next((other for other in candidates if np.array_equal(other.stored_bytes(), stored)), None)

    def add(self, array: HeldArray) -> HeldArray:
        """Returns the one that stands for it."""
        twin = self.find(array)
        if twin:
            twin.n_users += 1
            return twin
        self.arrays.append(array)
        self._by_fingerprint[array.fingerprint].append(array)
        return array
