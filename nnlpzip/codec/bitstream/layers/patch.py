"""A patch is a layer on the cells of a few regions alone: those that may have less error than the rest."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_LAYER_EXPONENT, MAX_PATCH_PARTITIONS
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.gain_map import RegionScales
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.errors import CorruptError


class PatchedRegions(NamedTuple):
    """Some regions of one partition."""

    partition: Partition
    regions: np.ndarray  # Rising.
    restarts: np.ndarray  # Such a region starts from its offset, since the estimate so far is worse than that.
    exponent: int  # The unit is 2**exponent.
    scales: RegionScales

    def write(self, stream: EntropyStream) -> None:
        count = self.regions.size
        self.partition.write(stream)
        stream.number(count, 1, self.partition.n_regions)
        stream.numbers(np.diff(self.regions, prepend=-1) - 1, count, 0, self.partition.n_regions)
        stream.numbers(self.restarts, count, 0, 1)
        stream.numbers(np.array([self.exponent]), 1, -MAX_LAYER_EXPONENT, MAX_LAYER_EXPONENT)
        self.scales.write(stream)

    @classmethod
    def read(cls, stream: EntropyStream, n_cells: int) -> "PatchedRegions":
        partition = Partition.read(stream, n_cells)
        count = stream.number(None, 1, partition.n_regions)
        regions = (stream.numbers(None, count, 0, partition.n_regions) + 1).cumsum() - 1
        if regions[-1] >= partition.n_regions:
            raise CorruptError("a patch lies outside its frame")
        restarts = stream.numbers(None, count, 0, 1) > 0
        (exponent,) = stream.numbers(None, 1, -MAX_LAYER_EXPONENT, MAX_LAYER_EXPONENT).tolist()
        return cls(partition, regions, restarts, exponent, RegionScales.read(stream, count))


class Patch:
    """Its layer has one value for each of `positions`. A cell in several regions takes the least of their units."""

    def __init__(self, groups: list[PatchedRegions], estimate: np.ndarray, valid: np.ndarray | None) -> None:
        """Restarts its regions in `estimate`, which `add` goes on to change."""
        self._groups = groups
        self._cells = estimate.reshape(-1)
        least_units = np.empty(estimate.size, estimate.dtype)
        is_new = np.ones(estimate.size, bool) if valid is None else valid.flatten()
        listed = []
        for group in groups:
            positions, edges = group.partition.cells_in(group.regions)
            sizes = np.diff(edges)
            unit = math.ldexp(1, group.exponent)
            centres = group.scales.centres(unit)[group.restarts].astype(estimate.dtype)
            self._cells[positions[group.restarts.repeat(sizes)]] = centres.repeat(sizes[group.restarts])
            units = group.scales.units(unit).astype(estimate.dtype).repeat(sizes)
            new = is_new[positions]
            least_units[positions] = np.where(new, units, np.minimum(units, least_units[positions]))
            is_new[positions] = False
            listed.append(positions[new])
        self.positions = np.concatenate(listed)
        if not self.positions.size:
            raise CorruptError("a patch has no cells")
        self.units = least_units[self.positions]
        self.shape = (1,) * (estimate.ndim - 1) + (self.positions.size,)

    def write(self, stream: EntropyStream) -> None:
        stream.number(len(self._groups), 1, MAX_PATCH_PARTITIONS)
        for group in self._groups:
            group.write(stream)

    @classmethod
    def read(cls, stream: EntropyStream, estimate: np.ndarray, valid: np.ndarray | None) -> "Patch":
        n_groups = stream.number(None, 1, MAX_PATCH_PARTITIONS)
        return cls([PatchedRegions.read(stream, estimate.size) for _ in range(n_groups)], estimate, valid)

    def residual(self, working: np.ndarray) -> np.ndarray:
        """What the layer would ideally hold."""
        missing = working.reshape(-1)[self.positions] - self._cells[self.positions]
        return (missing / self.units).reshape(self.shape)

    def add(self, layer: np.ndarray) -> None:
        self._cells[self.positions] += layer.reshape(-1) * self.units
