"""Takes apart an array whose channels have different targets, since each group is promised its own as an array."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.checks.arrays import ArrayPair
from nnlpzip.container.parts import ArraySource
from nnlpzip.errors import CorruptError
from nnlpzip.pipeline.channels import ChannelGroup, groups_of


def has_groups(pair: ArrayPair) -> bool:
    return bool(pair.terms and pair.terms.target.channels)


def group_pairs(pair: ArrayPair) -> Iterator[ArrayPair]:
    """Each is valid until the next is asked for."""
    assert pair.recorded and pair.terms
    if len(pair.shape) != 2:
        raise CorruptError("it records targets for channels, but has none")
    for group in groups_of(pair.terms.target, pair.terms.kind, pair.shape):
        recorded = replace(pair.recorded, terms=replace(pair.terms, target=group.target))
        original, decoded = (_share(group, array, pair.shape) for array in (pair.original, pair.decoded))
        yield ArrayPair(original, decoded, None if group.target.metric == "lossless" else recorded)


def _share(group: ChannelGroup, array: ArraySource, shape: tuple[int, ...]) -> ArraySource:
    """Named so that a fault says which channels it is in."""
    name = f"{array.spec.name} (the group of channel {np.argmax(group.members)})".lstrip()
    return group.array_in(replace(array, spec=replace(array.spec, shape=shape, name=name)))
