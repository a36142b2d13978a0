"""Decodes the payloads of the default codec. Importing it does not import numba."""

import numpy as np

from nnlpzip.codec.bitstream import layered, numbered, stored
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError

MAX_DEPTH = 3  # Of payloads within payloads.
_DECODERS = {Codec.STORED: stored.decode, Codec.LAYERED: layered.decode, Codec.NUMBERED: numbered.decode}


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    """`reader` holds one whole payload."""
    codec = Codec(reader.varint(max(Codec)))
    if codec not in _DECODERS:
        raise CorruptError("a frame holds a frame that it may not")
    with np.errstate(all="ignore"):
        values = _DECODERS[codec](reader, shape, dtype, model)
    if reader.n_left:
        raise CorruptError("a frame has bytes left over")
    return values


def decode_nested(payload: memoryview, shape: tuple[int, ...], dtype: np.dtype, depth: int) -> np.ndarray:
    if depth > MAX_DEPTH or not payload or payload[0] not in (Codec.STORED, Codec.NUMBERED):
        raise CorruptError("a frame holds a frame that it may not")
    return decode(Reader(payload, depth), shape, dtype, None)
