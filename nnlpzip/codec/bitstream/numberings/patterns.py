"""Numbers any part by its bits. It needs no special cells, and suits bins alone."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer

MAX_ORDER = 4  # Frozen. So many differences leave nothing of a cubic.


@dataclass(frozen=True)
class BitPatterns:
    """The numbers are differences, of some order, of the parts' bits without their low zeros."""

    kind: ClassVar[NumberingKind] = NumberingKind.BIT_PATTERNS
    shift: int
    order: int

    def write(self, writer: Writer) -> None:
        writer.varint(self.shift)
        writer.varint(self.order)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "BitPatterns":
        return cls(reader.varint(8 * header.domain.part.itemsize - 1), reader.varint(MAX_ORDER))

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        part = header.domain.part
        words = numbers.astype(f"i{part.itemsize}")
        for _ in range(self.order):
            words = words.cumsum(dtype=words.dtype).reshape(words.shape)
        words <<= self.shift
        parts = words.view(part)
        return np.minimum(parts, 1) if header.dtype.kind == "b" else parts
