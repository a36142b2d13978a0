"""The few bytes that say how a layer is coded. Reading them does not import numba."""

import math
import struct
from typing import NamedTuple

from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

ROUNDING, FEW_STATES, SOME_STATES, MANY_STATES = range(4)  # Indices into `quantize.coupled.CODES`.
OFFSET_FRACTION = 16  # Offsets count this many to the unit.
MAX_EXPONENT = 1000
MAX_OFFSET = 1 << 60
_LAPPED = 3


class Header(NamedTuple):
    plan: Plan
    code: int
    network: bool
    whole: bool
    scaled: bool  # Rows or columns have offsets and gains of their own.
    exponent: int  # The layer counts in units of 2**exponent.
    step: float  # In those units; a float16.
    offset: int

    def write(self, writer: Writer) -> None:
        kind = _LAPPED if self.plan.lapped else self.plan.pyramid
        writer.append(kind | self.code << 2 | self.network << 4 | self.whole << 5 | self.scaled << 6)
        if not self.plan.lapped:
            writer.append(sum(axis << 2 * index for index, axis in enumerate(self.plan.axes)))
        writer.signed(self.exponent)
        writer.extend(struct.pack("<e", self.step))
        writer.signed(self.offset)

    @classmethod
    def read(cls, reader: Reader, n_axes: int) -> "Header":
        flags, plan = reader.varint(0x7F), MDCT
        if flags & 3 != _LAPPED:
            packed = reader.byte()
            plan = Plan(Pyramid(flags & 3), tuple(Axis(packed >> 2 * index & 3) for index in range(n_axes)))
        exponent, (step,) = reader.signed(MAX_EXPONENT), struct.unpack("<e", reader.take(2))
        if not 0 < step < math.inf:
            raise CorruptError("a layer's step is invalid")
        switches = (bool(flags >> bit & 1) for bit in (4, 5, 6))
        return cls(plan, flags >> 2 & 3, *switches, exponent, step, reader.signed(MAX_OFFSET))  # type: ignore[call-arg]

    def __str__(self) -> str:
        return f"{self.plan}{', rounded' if self.code == ROUNDING else ''}"
