"""Gives a coded frame its remainder, in the job that coded it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.container import payloads
from nnlpzip.container.parts import ArraySource
from nnlpzip.pipeline.writer import CodedFrame
from nnlpzip.settings import Settings
from nnlpzip.system.forks import delaying_forks


def with_remainder(
    code: Callable[[], CodedFrame], values: np.ndarray, array: ArraySource, kind: Kind, settings: Settings
) -> CodedFrame:
    """It is taken from what the payload decodes to, so it suits any codec."""
    coded = code()
    is_exact = coded.quality.exact and coded.payload[0] in (Codec.STORED, Codec.NUMBERED)
    if not is_numeric(values.dtype) or (is_exact and array.read_hidden is None):
        return coded
    original = array.read_hidden(coded.place.region) if array.read_hidden else values
    with delaying_forks():
        lossy = payloads.decode_frame(coded.payload, values.shape, values.dtype, settings.model)
        return replace(coded, remainder=remainder_of(Frame(original, kind, settings, array.traits), lossy))


def remainder_of(frame: Frame, lossy: np.ndarray) -> bytes:
    from nnlpzip.codec.encoder.remainder import encode_remainder

    return encode_remainder(frame.values, lossy, frame.kind, frame.settings, frame.traits)
