"""Hands a frame's payload to the codec that it names. Importing it does not import numba."""

from types import ModuleType

import numpy as np

from nnlpzip.codec.bitstream import layered, numbered, stored
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


def _codec_of(reader: Reader) -> ModuleType:
    codec = Codec(reader.varint(max(Codec)))
    if codec == Codec.PUBLISHED:
        from nnlpzip.papers.ldpc import payload as ldpc

        return ldpc
    if codec == Codec.BOTTLENECK:
        from nnlpzip.papers.bottleneck import payload as bottleneck

        return bottleneck
    return {Codec.STORED: stored, Codec.LAYERED: layered, Codec.NUMBERED: numbered}[codec]


def decode_frame(
    payload: bytes | memoryview, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None = None
) -> np.ndarray:
    """Rebuild a frame as a new C-ordered array of that shape and type."""
    reader = Reader(payload)
    with np.errstate(all="ignore"):
        values: np.ndarray = _codec_of(reader).decode(reader, shape, dtype, model)
    if reader.n_left:
        raise CorruptError("a frame has bytes left over")
    return values


def describe_frame(payload: bytes | memoryview, shape: tuple[int, ...]) -> str:
    """Name a frame's codec and plan, for `info`. The first 64 bytes of the payload are enough."""
    reader = Reader(payload)
    return str(_codec_of(reader).describe(reader, shape))
