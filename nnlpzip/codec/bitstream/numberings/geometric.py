"""Numbers values on a fixed lattice whose spacing grows with their size. Like those of `fixed`, it loses something."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from nnlpzip.arrays import is_bfloat16
from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import GEOMETRIC_KNEE_LEVEL, MAX_GEOMETRIC_OCTAVES, MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


@dataclass(frozen=True)
class GeometricLattice:
    """The points are evenly spaced in *level*, which rises in a line up to the knee, and then by one in each octave.

    Within an octave, the parabola 1 + f (2 + f) / 3 stands for 2**f. It needs no libm, and its slope is continuous.
    A decoded value lies between the original and its point, so coding it again leads to the same point.
    """

    kind: ClassVar[NumberingKind] = NumberingKind.GEOMETRIC_LATTICE
    step: float  # Between the levels of two points.
    knee: float
    stand_in: float = 0.0  # The point for number 0, which is not zero if that is a fill value.
    n_skipped: int = 0  # So many points on each side of zero are unused, and get no number.

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Of finite float64 values."""
        magnitudes = np.abs(values)
        fractions, exponents = np.frexp(magnitudes)  # Dividing by the knee in one go might overflow.
        knee_fraction, knee_exponent = math.frexp(self.knee)
        halves, carries = np.frexp(fractions / knee_fraction)
        octaves = exponents + carries - (knee_exponent + 1)
        curved = np.sqrt(np.maximum(6 * halves - 2, 1)) + (GEOMETRIC_KNEE_LEVEL - 1) + octaves
        levels = np.where(magnitudes < self.knee, magnitudes / self.knee * GEOMETRIC_KNEE_LEVEL, curved)
        counts = np.maximum(np.rint(levels / self.step) - self.n_skipped, 0)
        numbers: np.ndarray = np.copysign(counts, values).astype(np.int64)
        return numbers

    def points(self, numbers: np.ndarray, domain: Domain) -> np.ndarray:
        """The nearest values of the domain's type within its range."""
        signed = np.where(numbers == 0, self.stand_in, np.copysign(self._magnitudes(numbers), numbers))
        real = signed.clip(float(domain.low), float(domain.high))
        if domain.integer:
            real = np.rint(real)
        elif is_bfloat16(domain.part):
            real = real.astype(np.float32)
        return np.asarray(real.astype(domain.part))

    def _magnitudes(self, numbers: np.ndarray) -> np.ndarray:
        levels = (np.abs(numbers) + self.n_skipped) * self.step
        above = (levels - GEOMETRIC_KNEE_LEVEL).clip(0, MAX_GEOMETRIC_OCTAVES)
        octaves = np.floor(above)
        fractions = above - octaves
        knee_fraction, knee_exponent = math.frexp(self.knee)
        mantissas = (fractions * (2 + fractions) / 3 + 1) * knee_fraction
        curved = np.ldexp(mantissas, octaves.astype(np.int32) + knee_exponent)
        return np.where(levels < GEOMETRIC_KNEE_LEVEL, levels / GEOMETRIC_KNEE_LEVEL * self.knee, curved)

    def write(self, writer: Writer) -> None:
        writer.float64(self.step)
        writer.float64(self.knee)
        writer.float64(self.stand_in)
        writer.varint(self.n_skipped)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "GeometricLattice":
        step = reader.float64()
        knee = reader.float64()
        stand_in = reader.float64()
        n_skipped = reader.varint(MAX_NUMBERS_REACH)
        if not (0 < step < math.inf and 0 < knee < math.inf and math.isfinite(stand_in)) or header.domain.from_low:
            raise CorruptError("a frame's lattice is impossible")
        return cls(step, knee, stand_in, n_skipped)

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        return tabulated(partial(self.points, domain=header.domain), numbers)


def tabulated(function: Callable[[np.ndarray], np.ndarray], numbers: np.ndarray) -> np.ndarray:
    """`function(numbers)`, computed once for each number if they repeat."""
    least, most = int(numbers.min()), int(numbers.max())
    if most - least >= numbers.size:
        return function(numbers)
    return function(np.arange(least, most + 1)).take(numbers - least)
