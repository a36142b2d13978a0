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
    if codec == Codec.BINNED:
        from nnlpzip.codec.bitstream import binned

        return partial(binned.decode, decode_nested=decode_nested)
    if codec == Codec.REPEATED:
        from nnlpzip.codec.bitstream import repeated

        return partial(repeated.decode, decode_core=partial(decode_payload, decoder_of=_inner_decoder))
    raise CorruptError("a frame holds a payload that it may not")


def _inner_decoder(codec: Codec) -> PayloadDecoder:
    _check_inner(codec)
    return default_decoder(codec)


def _check_inner(codec: Codec) -> None:
    """For a payload inside another."""
    if codec not in (Codec.STORED, Codec.NUMBERED, Codec.BINNED):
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
    if depth > MAX_PAYLOAD_DEPTH:
        raise CorruptError("a frame holds a payload that it may not")
    return decode_payload(Reader(payload, depth), shape, dtype, decoder_of=_inner_decoder)


def describe(codec: Codec, reader: Reader) -> str:
    """From what follows the first byte of a payload of the default codec."""
    if codec == Codec.STORED:
        return stored.describe(reader)
    if codec == Codec.LAYERED:
        return describe_layers(reader)
    if codec == Codec.STAGED:
        return describe_stages(reader)
    if codec == Codec.REPEATED:
        reader.varint()
        core = Codec.read(reader)
        _check_inner(core)
        return f"repeats of {describe(core, reader)}"
    numbering = NumberingKind.read(reader).name.lower().replace("_", " ")
    if codec == Codec.BINNED:
        return f"{numbering}: {'copies and ' * reader.varint(1)}bins"
    return f"{numbering}: {describe_layers(reader)}"
