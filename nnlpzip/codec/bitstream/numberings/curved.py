"""Numbers values by the nearest of even steps along a curve, which rounds them to a share of themselves."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

_WIDE = np.dtype(np.float64)


@dataclass(frozen=True)
class CurvedLattice:
    """Number k stands for the value whose level is k * step."""

    kind: ClassVar[NumberingKind] = NumberingKind.CURVED_LATTICE
    curve: Curve
    step: float

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """As float64, with NaN where the values have it."""
        numbers: np.ndarray = np.rint(self.curve.levels(values, _WIDE) / self.step)
        return numbers

    def points(self, numbers: np.ndarray) -> np.ndarray:
        return self.curve.values(numbers * self.step, _WIDE)

    def write(self, writer: Writer) -> None:
        self.curve.write(writer)
        writer.float64(self.step)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "CurvedLattice":
        curve = Curve.read(reader)
        step = reader.float64()
        if not 0 < step < math.inf:
            raise CorruptError("a frame's step is impossible")
        return cls(curve, step)

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        domain = header.domain
        return domain.to_parts(self.points(numbers).astype(domain.real))
