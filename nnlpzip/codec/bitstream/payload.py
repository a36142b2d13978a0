"""Decodes and describes the payloads of the default codec. Only decoding layers imports numba."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nnlpzip.codec.bitstream import stored
from nnlpzip.codec.bitstream.codecs import Codec, NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_PAYLOAD_DEPTH
from nnlpzip.codec.bitstream.layers.outline import describe_layers
from nnlpzip.codec.bitstream.stages.heads import describe_stages
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError

# Takes what follows a payload's first byte, the frame's shape and type, and the file's own model.
PayloadDecoder = Callable[[Reader, tuple[int, ...], np.dtype, bytes | None], np.ndarray]


def default_decoder(codec: Codec) -> PayloadDecoder:
    """All but stored payloads hold nested ones, so their decoders are handed the way back here."""
    if codec == Codec.STORED:
        return stored.decode
    if codec == Codec.LAYERED:
        from nnlpzip.codec.bitstream import layered

        return partial(layered.decode, decode_nested=decode_nested)
    if codec == Codec.NUMBERED:
        from nnlpzip.codec.bitstream import numbered

        return partial(numbered.decode, decode_nested=decode_nested)
    if codec == Codec.STAGED:
        from nnlpzip.codec.bitstream import staged

        return partial(staged.decode, decode_nested=decode_nested)
    raise CorruptError("a frame holds a payload that it may not")


def decode_payload(
    reader: Reader,
    shape: tuple[int, ...],
    dtype: np.dtype,
    model: bytes | None = None,
    decoder_of: Callable[[Codec], PayloadDecoder] = default_decoder,
) -> np.ndarray:
    """`reader` holds one whole payload."""
    decode = decoder_of(Codec.read(reader))
    with np.errstate(all="ignore"):
        values = decode(reader, shape, dtype, model)
    if reader.n_left:
        raise CorruptError("a frame has bytes left over")
    return values


def decode_nested(payload: memoryview, shape: tuple[int, ...], dtype: np.dtype, depth: int) -> np.ndarray:
    """An exact payload that lies inside `depth` others."""
    if depth > MAX_PAYLOAD_DEPTH or not payload or payload[0] not in (Codec.STORED, Codec.NUMBERED):
        raise CorruptError("a frame holds a payload that it may not")
    return decode_payload(Reader(payload, depth), shape, dtype)


def describe(codec: Codec, reader: Reader) -> str:
    """From what follows the first byte of a stored, layered, staged or numbered payload."""
    if codec == Codec.STORED:
        return stored.describe(reader)
    if codec == Codec.LAYERED:
        return describe_layers(reader)
    if codec == Codec.STAGED:
        return describe_stages(reader)
    numbering = NumberingKind.read(reader).name.lower().replace("_", " ")
    return f"{numbering}: {describe_layers(reader)}"
