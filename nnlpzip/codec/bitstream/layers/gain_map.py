"""A gain that varies from place to place, so that one step leaves each region the error that it may have."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import (
    MAX_GAIN_FRACTION_BITS,
    MAX_GAIN_OCTAVES,
    MAX_OFFSET,
    REGION_OFFSET_FRACTION,
)
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.partition import Partition


class RegionScales(NamedTuple):
    """A gain and an offset for each of some regions."""

    fraction_bits: int
    codes: np.ndarray  # The high bits count octaves down from 1, and the low bits divide the octave evenly.
    offsets: np.ndarray  # In parts of the region's own unit.

    def write(self, stream: EntropyStream) -> None:
        count = self.codes.size
        stream.number(self.fraction_bits, 0, MAX_GAIN_FRACTION_BITS)
        stream.numbers(self.codes, count, 0, MAX_GAIN_OCTAVES << self.fraction_bits, differences=True)
        stream.numbers(self.offsets, count, -MAX_OFFSET, MAX_OFFSET)

    @classmethod
    def read(cls, stream: EntropyStream, count: int) -> "RegionScales":
        fraction_bits = stream.number(None, 0, MAX_GAIN_FRACTION_BITS)
        codes = stream.numbers(None, count, 0, MAX_GAIN_OCTAVES << fraction_bits, differences=True)
        return cls(fraction_bits, codes, stream.numbers(None, count, -MAX_OFFSET, MAX_OFFSET))

    def units(self, unit: float) -> np.ndarray:
        """`unit` times each gain."""
        fractions = self.codes & (1 << self.fraction_bits) - 1
        octaves = (self.codes >> self.fraction_bits).astype(np.int32)
        return np.ldexp(1 - fractions / (2 << self.fraction_bits), -octaves) * unit

    def centres(self, unit: float) -> np.ndarray:
        return self.offsets * self.units(unit) / REGION_OFFSET_FRACTION


class GainMap(NamedTuple):
    """Scales every region of one partition."""

    partition: Partition
    scales: RegionScales

    def write(self, stream: EntropyStream) -> None:
        self.partition.write(stream)
        self.scales.write(stream)

    @classmethod
    def read(cls, stream: EntropyStream, n_cells: int) -> "GainMap":
        partition = Partition.read(stream, n_cells)
        return cls(partition, RegionScales.read(stream, partition.n_regions))

    def apply(self, values: np.ndarray, unit: float, offset: float) -> np.ndarray:
        units, centres = self._by_cell(unit, offset, values.dtype)
        scaled = values.reshape(self.partition.view) - centres
        scaled /= units
        return scaled.astype(np.float32, copy=False).reshape(values.shape)

    def undo(self, scaled: np.ndarray, unit: float, offset: float, real: np.dtype) -> np.ndarray:
        """May overwrite `scaled`."""
        units, centres = self._by_cell(unit, offset, real)
        values = scaled.astype(real, copy=False).reshape(self.partition.view)
        values *= units
        values += centres
        return values.reshape(scaled.shape)

    def _by_cell(self, unit: float, offset: float, real: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        units = self.scales.units(unit).astype(real)
        centres = (offset + self.scales.centres(unit)).astype(real)
        return self.partition.spread(units), self.partition.spread(centres)
