"""Numbers integers by counting from the least, in multiples of their common factor."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.numberings.base import check_part_type
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer


@dataclass(frozen=True)
class Multiples:
    """Number k stands for low + k * factor."""

    kind: ClassVar[NumberingKind] = NumberingKind.INTEGERS
    factor: int

    def write(self, writer: Writer) -> None:
        writer.varint(self.factor)

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "Multiples":
        check_part_type(header, integer=True)
        n_bits = 8 * header.domain.part.itemsize
        return cls(reader.varint((1 << n_bits) - 1))

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        part = header.domain.part
        counts = numbers.astype(f"u{part.itemsize}")
        counts *= counts.dtype.type(self.factor)
        parts = counts.view(part) + header.domain.low
        return np.minimum(parts, 1) if header.dtype.kind == "b" else parts
