"""Numbers a few distinct values by their rank."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_RANKS
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


@dataclass(frozen=True)
class Ranks:
    """Number k stands for the k-th distinct value."""

    kind: ClassVar[NumberingKind] = NumberingKind.RANKS
    table: np.ndarray

    def write(self, writer: Writer) -> None:
        writer.varint(self.table.size)
        writer.extend(words_of(self.table).astype(f"<i{self.table.itemsize}").tobytes())

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "Ranks":
        part = header.domain.part
        count = reader.varint(max(MAX_RANKS, math.prod(header.working_shape)))
        if not count:
            raise CorruptError("a frame's table of values is empty")
        words = np.frombuffer(reader.take(count * part.itemsize), f"<i{part.itemsize}")
        return cls(words.astype(f"i{part.itemsize}").view(part))

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        return self.table.take(numbers, mode="clip")
