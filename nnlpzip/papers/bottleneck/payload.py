"""The bottleneck autoencoder's payload: the decoder half, the bottleneck values and a correction layer."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import real_shape
from nnlpzip.codec.bitstream.payload import decode_payload
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.papers.bottleneck.autoencoder import DecoderHalf

CODE_TYPES = (np.dtype("<f4"), np.dtype("<i4"))

# The flags of the head.
CODE_TYPE_FLAG = 1  # An index into `CODE_TYPES`.
ROUNDED_FLAG = 2


@dataclass(frozen=True)
class BottleneckHead:
    sizes: shapes.Sizes
    n_correction_bytes: int
    code_type: np.dtype
    rounded: bool  # The rows are whole numbers, even if their type is a float.

    def to_bytes(self) -> bytes:
        flags = CODE_TYPES.index(self.code_type)
        if self.rounded:
            flags |= ROUNDED_FLAG
        writer = Writer([Codec.BOTTLENECK, len(self.sizes)])
        for number in (*self.sizes, self.n_correction_bytes, flags):
            writer.varint(number)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader) -> "BottleneckHead":
        sizes = tuple(reader.varint(shapes.MAX_WIDTH) for _ in range(reader.varint(shapes.MAX_SIZES)))
        if fault := shapes.fault_in(sizes):
            raise CorruptError(f"a frame's bottleneck is impossible: {fault}")
        n_correction_bytes = reader.varint()
        flags = reader.varint(CODE_TYPE_FLAG | ROUNDED_FLAG)
        return cls(sizes, n_correction_bytes, CODE_TYPES[flags & CODE_TYPE_FLAG], bool(flags & ROUNDED_FLAG))


def estimate_from(network: DecoderHalf, codes: np.ndarray, shape: tuple[int, ...], rounded: bool) -> np.ndarray:
    """The last row of an array of one axis may be short."""
    estimate = network.expand(codes).ravel()[: math.prod(shape)].reshape(shape)
    return np.rint(estimate) + 0.0 if rounded else estimate  # Adding zero turns -0 into 0.


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    # These need numba, which `info` does without.
    from nnlpzip.codec.bitstream.samples_header import check_has_samples
    from nnlpzip.papers.bottleneck.correction import decode_correction

    check_has_samples(shape, dtype)
    head = BottleneckHead.read(reader)
    network = DecoderHalf.read(reader, shapes.decoder_sizes(head.sizes))
    payload = reader.sized()
    if reader.n_left != head.n_correction_bytes or not payload:
        raise CorruptError("a bottleneck frame's parts do not fit together")
    real = real_shape(shape, dtype)
    n_rows = -(-math.prod(real) // head.sizes[0])
    codes = decode_payload(Reader(payload), (n_rows, min(head.sizes)), head.code_type)
    if not np.isfinite(codes).all():
        raise CorruptError("a frame's bottleneck values are not finite")
    estimate = estimate_from(network, codes, real, head.rounded)
    return decode_correction(reader, estimate, dtype).reshape(shape)


def describe(reader: Reader) -> str:
    head = BottleneckHead.read(reader)
    correction = f"{head.n_correction_bytes:,} bytes of" if head.n_correction_bytes else "no"
    return f"bottleneck {shapes.name_of(head.sizes)} with {correction} correction"
