"""Hands a frame's payload to the codec that it names. Importing it does not import numba."""

from functools import partial
from types import ModuleType

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.payload import PayloadDecoder, decode_payload, default_decoder, describe
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container import channel_groups


def decode_frame(
    payload: bytes | memoryview, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None = None
) -> np.ndarray:
    """Rebuild a frame as a new C-ordered array of that shape and type."""
    return decode_payload(Reader(payload), shape, dtype, model, _frame_decoder_of)


def describe_frame(payload: bytes | memoryview) -> str:
    """Name a frame's codec and plan, for `info`. The first 64 bytes of the payload are enough."""
    reader = Reader(payload)
    codec = Codec.read(reader)
    if codec == Codec.GROUPED:
        return channel_groups.describe(reader)
    paper = _paper_of(codec)
    return paper.describe(reader) if paper else describe(codec, reader)


def _frame_decoder_of(codec: Codec) -> PayloadDecoder:
    """Only a frame's own payload may be grouped."""
    if codec == Codec.GROUPED:
        return partial(channel_groups.decode, decode_group=partial(decode_payload, decoder_of=_decoder_of))
    return _decoder_of(codec)


def _decoder_of(codec: Codec) -> PayloadDecoder:
    paper = _paper_of(codec)
    return paper.decode if paper else default_decoder(codec)


def _paper_of(codec: Codec) -> ModuleType | None:
    """Few files need the papers' systems, so they are imported only then."""
    if codec == Codec.PUBLISHED:
        from nnlpzip.papers.ldpc import payload as ldpc

        return ldpc
    if codec == Codec.BOTTLENECK:
        from nnlpzip.papers.bottleneck import payload as bottleneck

        return bottleneck
    return None
