"""Rounds to points that depend on the bound alone, so that errors do not add up when decoded values are coded again.

Stores hold values that earlier versions rounded, and the bound must hold when those are rewritten. So the spacing for
a bound can never change.
"""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.numberings.multiples import MAX_NUMBER
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.samples import Restorer, Samples

SPACING_BITS = 8  # So few, that a spacing times a number is nearly always exact.
SLACK = 2.0**-17  # Of the bound. Half the spacing of floats falls short of the bound by at least this.


@dataclass(frozen=True)
class FixedLattice:
    """Multiples of the spacing.

    A decoded value lies between the original and its lattice point, so coding it again leads to the same point.
    """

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
    def read(cls, reader: Reader, restorer: Restorer) -> "FixedLattice":
        return cls(reader.float64())

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray:
        domain = restorer.domain
        return domain.to_parts(self.points(numbers).astype(domain.real))


@dataclass(frozen=True)
class ZerolessLattice(FixedLattice):
    """For when zero is a fill value: what would round to it goes to a stand-in just above."""

    stand_in: float
    mirrored: bool  # The stand-in is too far for the values below zero, so its negative is one more point.

    @classmethod
    def fit(cls, spacing: float, bound: float, domain: Domain) -> "ZerolessLattice":
        if domain.integer:
            return cls(spacing, 1.0, mirrored=True)
        least = float(np.ones(1, f"u{domain.part.itemsize}").view(domain.part)[0])
        stand_in = max(float(domain.part.type(spacing * SLACK / 4)), least)
        return cls(spacing, stand_in, mirrored=spacing / 2 + stand_in >= bound)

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
    def read(cls, reader: Reader, restorer: Restorer) -> "ZerolessLattice":
        spacing = reader.float64()
        stand_in = reader.float64()
        return cls(spacing, stand_in, mirrored=bool(reader.varint(1)))


def fit_fixed(
    samples: Samples, bound: float, fills: list[np.generic]
) -> tuple[FixedLattice, np.ndarray, np.ndarray] | None:
    """A lattice, the numbers, and the cells that cannot go to their point, and so must stay as they are."""
    domain = samples.restorer.domain
    spacing = _spacing(bound, domain)
    if domain.from_low or domain.exponent or not domain.peak < spacing * MAX_NUMBER:
        return None
    values = samples.working.astype(np.float64)
    lattice = FixedLattice(spacing)
    numbers = lattice.numbers(values)
    if not all(fills) and (numbers == 0).any():
        lattice = ZerolessLattice.fit(spacing, bound, domain)
        numbers = lattice.numbers(values)
    points = lattice.points(numbers)
    if not domain.integer:
        points = points.astype(domain.part).astype(np.float64)
    stray = np.abs(points - values) > bound * (1 - 1e-9 * (not domain.integer))
    stray |= lattice.numbers(points) != numbers
    for fill in fills:
        stray |= points == float(fill)  # type: ignore[arg-type]
    return lattice, np.nan_to_num(numbers).astype(np.int64), stray & (values == values)


def _spacing(bound: float, domain: Domain) -> float:
    if domain.integer:
        return 2.0 * math.floor(min(bound, 2.0**50)) + 1
    fraction, exponent = math.frexp(min(bound, 1e300) * 2 * (1 - SLACK))
    return math.ldexp(math.floor(fraction * 2**SPACING_BITS), exponent - SPACING_BITS)
