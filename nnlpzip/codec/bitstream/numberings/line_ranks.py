"""Numbers the cells of each channel by their rank among the points of a lattice that this channel uses."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.numberings.base import Numbering
from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines, Lattices
from nnlpzip.codec.bitstream.numberings.multiples import Multiples
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


@dataclass(frozen=True)
class LineRanks:
    """Number k stands for the entry that lies k places from the centre of its line's table."""

    kind: ClassVar[NumberingKind] = NumberingKind.RANKS_BY_LINE
    base: Numbering  # Takes entries to parts.
    lines: LatticeLines
    sizes: np.ndarray  # Of the tables.
    centres: np.ndarray
    entries: np.ndarray  # All the tables, one after the other.

    def write(self, writer: Writer) -> None:
        gaps = np.diff(self.entries, prepend=0)
        usual_gap = max(int(np.median(gaps)), 0)
        self.base.write(writer)
        for number in (self.lines, self.entries.size, usual_gap):
            writer.varint(number)
        writer.sized(pack_numbers(self.sizes, self.centres - self.sizes // 2, gaps - usual_gap))

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "LineRanks":
        base = (Multiples if header.domain.integer else Lattices).read(reader, header)
        shape = header.working_shape
        lines = LatticeLines(reader.varint(max(LatticeLines)))
        count = reader.varint(math.prod(shape))
        usual_gap = reader.varint(MAX_NUMBERS_REACH)
        n_lines = lines.count_in(shape)
        sizes, shifts, gaps = unpack_numbers(reader.sized(), n_lines, n_lines, count)
        if sizes.min() < 1 or sizes.max() > count or sizes.sum() != count:
            raise CorruptError("a frame's tables do not match their sizes")
        entries = (gaps + usual_gap).cumsum().clip(-MAX_NUMBERS_REACH, MAX_NUMBERS_REACH)
        return cls(base, lines, sizes, sizes // 2 + shifts, entries)

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        ranks = (self.lines.of(numbers) + self.centres[:, None]).clip(0, self.sizes[:, None] - 1)
        ranks += (self.sizes.cumsum() - self.sizes)[:, None]
        entries = np.empty_like(numbers)
        self.lines.of(entries)[:] = self.entries[ranks]
        return self.base.parts(entries, header)
