"""Numbers values by the nearest multiple of one spacing. Only these, `geometric` and `curved` lose anything."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer


@dataclass(frozen=True)
class FixedLattice:
    """Number k stands for k * spacing.

    A decoded value lies between the original and its lattice point, so coding it again leads to the same point.
    """

    kind: ClassVar[NumberingKind] = NumberingKind.FIXED_LATTICE
    spacing: float

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """As float64, with NaN where the values have it."""
        numbers: np.ndarray = np.rint(values / self.spacing)
        return numbers

    def points(self, numbers: np.ndarray) -> np.ndarray:
        return numbers * self.spacing

    def write(self, writer: Writer) -> None:
        writer.float64(self.spacing)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "FixedLattice":
        return cls(reader.float64())

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        domain = header.domain
        return domain.to_parts(self.points(numbers).astype(domain.real))


@dataclass(frozen=True)
class ZerolessLattice(FixedLattice):
    """For when zero is a fill value: what would round to it goes to a stand-in just above."""

    kind: ClassVar[NumberingKind] = NumberingKind.ZEROLESS_LATTICE
    stand_in: float
    mirrored: bool  # The stand-in is too far for the values below zero, so its negative is one more point.

    def numbers(self, values: np.ndarray) -> np.ndarray:
        numbers = super().numbers(values)
        return numbers - (values < 0) if self.mirrored else numbers

    def points(self, numbers: np.ndarray) -> np.ndarray:
        below = (numbers < 0) & self.mirrored
        points = super().points(numbers + below)
        return np.where(points == 0, np.where(below, -self.stand_in, self.stand_in), points)

    def write(self, writer: Writer) -> None:
        super().write(writer)
        writer.float64(self.stand_in)
        writer.varint(self.mirrored)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "ZerolessLattice":
        spacing = reader.float64()
        stand_in = reader.float64()
        return cls(spacing, stand_in, mirrored=bool(reader.varint(1)))
