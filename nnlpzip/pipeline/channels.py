"""Parts the channels of an array into groups, each of which is coded and checked as an array with its own target."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.container.parts import ArraySource, ArraySpec, Region, blocks, region_shape
from nnlpzip.settings import Target

BLOCK_VALUES = 1 << 20  # Of all the channels, read at a time to pick those of a group.


@dataclass(frozen=True)
class ChannelGroup:
    """All the channels of a 2-D array that share a target."""

    target: Target
    axis: int  # Along which the channels lie.
    members: np.ndarray  # For each channel of the array, whether it is one of these.

    def spec_in(self, spec: ArraySpec) -> ArraySpec:
        shape = list(spec.shape)
        shape[self.axis] = int(np.count_nonzero(self.members))
        return replace(spec, shape=tuple(shape))

    def region_in(self, region: Region) -> Region:
        """Where the group's share of a region lies in its own array."""
        channels = region[self.axis]
        start = int(np.count_nonzero(self.members[: channels.start]))
        own = slice(start, start + int(np.count_nonzero(self.members[channels])))
        return (region[0], own) if self.axis else (own, region[1])

    def values_in(self, region: Region, values: np.ndarray) -> np.ndarray:
        """The group's share of the values of a region."""
        return values.compress(self.members[region[self.axis]], self.axis)

    def array_in(self, array: ArraySource) -> ArraySource:
        """It can be read if `array` has a known shape, but not in turns with another group's."""
        return replace(array, spec=self.spec_in(array.spec), read=self.reader(array.spec, array.read))

    def reader(self, spec: ArraySpec, read: Callable[[Region], np.ndarray]) -> Callable[[Region], np.ndarray]:
        return _GroupReader(self, spec, read).read


def groups_of(target: Target, kind: Kind, shape: tuple[int | None, ...]) -> list[ChannelGroup]:
    """`target` names its channels by number. No group is empty."""
    axis = 0 if kind == Kind.CHANNELS else 1
    indices = {target.general: 0}
    owners = np.zeros(shape[axis] or 0, np.intp)
    for choice in target.channels:
        index = indices.setdefault(choice.target, len(indices))
        for run in choice.runs() or ():
            owners[run.start : run.stop] = index
    groups = (ChannelGroup(own, axis, owners == index) for own, index in indices.items())
    return [group for group in groups if group.members.any()]


class _GroupReader:
    """An array can only be read front to back, and from the first again. So can this one."""

    def __init__(self, group: ChannelGroup, spec: ArraySpec, read: Callable[[Region], np.ndarray]) -> None:
        self._group = group
        self._spec = spec
        self._read = read
        self._pieces = self._walk()
        self._held = np.empty(0, spec.dtype)

    def read(self, region: Region) -> np.ndarray:
        if not any(axis.start for axis in region):
            self._pieces = self._walk()
            self._held = self._held[:0]
        shape = region_shape(region)
        values = np.empty(math.prod(shape), self._spec.dtype)
        n_done = 0
        while n_done < values.size:
            if not self._held.size:
                self._held = next(self._pieces)
            n_taken = min(values.size - n_done, self._held.size)
            values[n_done : n_done + n_taken] = self._held[:n_taken]
            self._held = self._held[n_taken:]
            n_done += n_taken
        return values.reshape(shape, order="F" if self._spec.fortran else "C")

    def _walk(self) -> Iterator[np.ndarray]:
        for region in blocks(self._spec, BLOCK_VALUES):
            yield self._group.values_in(region, self._read(region)).ravel("F" if self._spec.fortran else "C")
