"""The exact codec's payload: special cells, a numbering of the other values, and a stack that codes the numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_MIDDLE, MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.numberings.base import Numbering
from nnlpzip.codec.bitstream.numberings.curved import CurvedLattice
from nnlpzip.codec.bitstream.numberings.fixed import FixedLattice, ZerolessLattice
from nnlpzip.codec.bitstream.numberings.floats import SplitFloats
from nnlpzip.codec.bitstream.numberings.geometric import GeometricLattice
from nnlpzip.codec.bitstream.numberings.lattices import Lattices
from nnlpzip.codec.bitstream.numberings.line_ranks import LineRanks
from nnlpzip.codec.bitstream.numberings.multiples import Multiples
from nnlpzip.codec.bitstream.numberings.patterns import BitPatterns
from nnlpzip.codec.bitstream.numberings.ranks import Ranks
from nnlpzip.codec.bitstream.numberings.steps import RankSteps
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.special_cells import NestedDecoder
from nnlpzip.codec.bitstream.wire import Reader, Writer

_CLASSES: tuple[type[Numbering], ...] = (
    Multiples,
    FixedLattice,
    SplitFloats,
    Lattices,
    Ranks,
    ZerolessLattice,
    GeometricLattice,
    RankSteps,
    BitPatterns,
    CurvedLattice,
    LineRanks,
)
_CLASS_OF_KIND = {numbering.kind: numbering for numbering in _CLASSES}


class NumberRange(NamedTuple):
    """The numbers lie within `reach` of `middle`. The stack codes them less `middle`."""

    middle: int
    reach: int

    @property
    def domain(self) -> Domain:
        integer = np.int32 if self.reach < 1 << 31 else np.int64
        return Domain(integer(-self.reach), integer(self.reach))

    def write(self, writer: Writer) -> None:
        writer.signed(self.middle)
        writer.varint(self.reach)

    @classmethod
    def read(cls, reader: Reader) -> "NumberRange":
        middle = reader.signed(MAX_NUMBERS_MIDDLE)
        reach = reader.varint(MAX_NUMBERS_REACH)
        return cls(middle, reach)


def read_numbering(kind: NumberingKind, reader: Reader, header: SamplesHeader) -> Numbering:
    return _CLASS_OF_KIND[kind].read(reader, header)


def decode(
    reader: Reader,
    shape: tuple[int, ...],
    dtype: np.dtype,
    model: bytes | None,
    decode_nested: NestedDecoder,
    guess: Callable[[Numbering, SamplesHeader], np.ndarray] | None = None,
) -> np.ndarray:
    """In a remainder, the stack codes what the numbers of `guess` are short of."""
    kind = NumberingKind.read(reader)
    outline = Outline.read(reader)
    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    numbering = read_numbering(kind, reader, header)
    number_range = NumberRange.read(reader)
    domain = number_range.domain
    estimate = decode_stack(reader, outline, header.working_shape, domain, header.valid, model)
    numbers = np.add(domain.to_parts(estimate), number_range.middle, dtype=np.int64)
    if guess is not None:
        numbers += guess(numbering, header)
    return header.assemble(numbering.parts(numbers, header))
