"""The binned payload: as a numbered one, but the numbers are coded by their histogram and by their equal neighbours."""

import numpy as np

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.entropy.bins import Bins, decode_cells
from nnlpzip.codec.bitstream.numbered import read_numbering
from nnlpzip.codec.bitstream.numberings.floats import flat_valid
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.special_cells import NestedDecoder
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


def decode(
    reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None, decode_nested: NestedDecoder
) -> np.ndarray:
    kind = NumberingKind.read(reader)
    copies = bool(reader.varint(1))
    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    numbering = read_numbering(kind, reader, header)
    bins = Bins.read(reader)
    numbers = decode_cells(reader.rest(), bins, copies, header.working_shape, flat_valid(header))
    if kind != NumberingKind.BIT_PATTERNS and not is_within_reach(numbers):
        raise CorruptError("a frame's numbers are too large")
    return header.assemble(numbering.parts(numbers, header))


def is_within_reach(numbers: np.ndarray) -> bool:
    """Whether a stack could have coded them. Numberings rely on that."""
    low, high = int(numbers.min()), int(numbers.max())
    return low >= -MAX_NUMBERS_REACH and high <= MAX_NUMBERS_REACH
