"""The codecs that a payload can name."""

from enum import IntEnum


class Codec(IntEnum):
    """The first byte of a payload."""

    STORED = 0
    PUBLISHED = 1
    BOTTLENECK = 2
    LAYERED = 3
    NUMBERED = 4
