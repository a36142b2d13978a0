"""Numbers the floats of a total by how many places each rises in a table of their distinct values."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.numberings.base import check_part_type
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


@dataclass(frozen=True)
class RankSteps:
    """The sum of a line's numbers so far is an index into the table."""

    kind: ClassVar[NumberingKind] = NumberingKind.RANK_STEPS
    length: int  # Of a line.
    stride: int  # From one of its cells to the next, in the flat working array.
    shift: int
    keys: np.ndarray  # The table: the bits of each magnitude without `shift` low zeros, negated if it is negative.

    def write(self, writer: Writer) -> None:
        for number in (self.length, self.stride, self.shift, self.keys.size):
            writer.varint(number)
        writer.sized(pack_numbers(np.diff(self.keys, prepend=0)))

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "RankSteps":
        check_part_type(header, integer=False)
        n_cells = math.prod(header.working_shape)
        length = reader.varint(n_cells)
        stride = reader.varint(n_cells)
        shift = reader.varint(8 * header.domain.part.itemsize - 1)
        count = reader.varint(n_cells)
        if not length * stride * count or n_cells % (length * stride):
            raise CorruptError("a frame's steps do not fit its shape")
        (gaps,) = unpack_numbers(reader.sized(), count)
        return cls(length, stride, shift, gaps.cumsum())

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        part = header.domain.part
        sign_bits = (self.keys < 0).astype(np.int64) << (8 * part.itemsize - 1)
        table = (np.abs(self.keys) << self.shift | sign_bits).astype(f"i{part.itemsize}").view(part)
        steps = numbers if header.valid is None else numbers * header.valid
        ranks = steps.reshape(-1, self.length, self.stride).cumsum(1)
        return table.take(ranks.reshape(numbers.shape), mode="clip")
