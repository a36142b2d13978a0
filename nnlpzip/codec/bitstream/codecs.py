"""The codecs and the numberings that a payload can name."""

from enum import IntEnum

from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


class Codec(IntEnum):
    """The first byte of a payload."""

    STORED = 0
    PUBLISHED = 1
    BOTTLENECK = 2
    LAYERED = 3
    NUMBERED = 4
    GROUPED = 5
    STAGED = 6
    BINNED = 8
    REPEATED = 9

    @classmethod
    def read(cls, reader: Reader) -> "Codec":
        number = reader.varint(max(cls))
        if number not in cls._value2member_map_:
            raise CorruptError(f"a frame's codec, {number}, is unknown")
        return cls(number)


class NumberingKind(IntEnum):
    """The second byte of a numbered or binned payload. `info` prints these names."""

    INTEGERS = 0
    FIXED_LATTICE = 1
    SPLIT_FLOATS = 2
    FITTED_LATTICE = 3
    RANKS = 4
    ZEROLESS_LATTICE = 5
    GEOMETRIC_LATTICE = 6
    RANK_STEPS = 7
    BIT_PATTERNS = 8
    CURVED_LATTICE = 9
    RANKS_BY_LINE = 10

    @classmethod
    def read(cls, reader: Reader) -> "NumberingKind":
        return cls(reader.varint(max(cls)))
