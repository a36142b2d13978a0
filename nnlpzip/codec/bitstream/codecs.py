"""The codecs and the numberings that a payload can name."""

from enum import IntEnum

from nnlpzip.codec.bitstream.wire import Reader


class Codec(IntEnum):
    """The first byte of a payload."""

    STORED = 0
    PUBLISHED = 1
    BOTTLENECK = 2
    LAYERED = 3
    NUMBERED = 4
    GROUPED = 5
    STAGED = 6

    @classmethod
    def read(cls, reader: Reader) -> "Codec":
        return cls(reader.varint(max(cls)))


class NumberingKind(IntEnum):
    """The second byte of a numbered payload. `info` prints these names."""

    INTEGERS = 0
    FIXED_LATTICE = 1
    SPLIT_FLOATS = 2
    FITTED_LATTICE = 3
    RANKS = 4
    ZEROLESS_LATTICE = 5
    GEOMETRIC_LATTICE = 6
    RANK_STEPS = 7

    @classmethod
    def read(cls, reader: Reader) -> "NumberingKind":
        return cls(reader.varint(max(cls)))
