"""The bottleneck autoencoder as a frame coder: the decoder half, the bottleneck values and a correction layer."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import is_numeric, real_shape
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.container import payloads
from nnlpzip.errors import CorruptError
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.papers.bottleneck.autoencoder import DecoderHalf
from nnlpzip.settings import Settings
from nnlpzip.system.devices import torch_device

CODE_TYPES = (np.dtype("<f4"), np.dtype("<i4"))
NOT_NESTED = (Codec.PUBLISHED, Codec.BOTTLENECK)


@dataclass(frozen=True)
class Head:
    sizes: shapes.Sizes
    n_correction_bytes: int
    code_type: np.dtype
    rounded: bool  # The rows are whole numbers, even if their type is a float.

    def to_bytes(self) -> bytes:
        writer = Writer([Codec.BOTTLENECK, len(self.sizes)])
        for number in (*self.sizes, self.n_correction_bytes, CODE_TYPES.index(self.code_type) + 2 * self.rounded):
            writer.varint(number)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader) -> "Head":
        sizes = tuple(reader.varint(shapes.MAX_WIDTH) for _ in range(reader.varint(shapes.MAX_SIZES)))
        if fault := shapes.fault_in(sizes):
            raise CorruptError(f"a frame's bottleneck is impossible: {fault}")
        n_correction_bytes, flags = reader.varint(), reader.varint(3)
        return cls(sizes, n_correction_bytes, CODE_TYPES[flags & 1], bool(flags & 2))


def check(settings: Settings) -> None:
    """Refuse bad settings before any input is read."""
    shapes.parse(str(settings.bottleneck))  # A mistyped shape is refused before torch's slow import.
    torch_device(settings.device, "bottleneck")


def encode(frame: Frame) -> EncodedFrame:
    check(frame.settings)
    from nnlpzip.papers.bottleneck.search import encode_smallest

    return encode_smallest(frame, torch_device(frame.settings.device))


def estimate_from(network: DecoderHalf, codes: np.ndarray, shape: tuple[int, ...], rounded: bool) -> np.ndarray:
    """The last row of an array of one axis may be short."""
    estimate = network.expand(codes).ravel()[: math.prod(shape)].reshape(shape)
    return np.rint(estimate) + 0.0 if rounded else estimate  # Adding zero turns -0 into 0.


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    from nnlpzip.papers.bottleneck.correction import decode_correction

    if not is_numeric(dtype) or not math.prod(shape):
        raise CorruptError("a frame's codec does not suit its type or shape")
    head = Head.read(reader)
    network = DecoderHalf.read(reader, shapes.decoder_sizes(head.sizes))
    payload, real = reader.sized(), real_shape(shape, dtype)
    if reader.n_left != head.n_correction_bytes or not payload or payload[0] in NOT_NESTED:
        raise CorruptError("a bottleneck frame's parts do not fit together")
    codes = payloads.decode_frame(payload, (-(-math.prod(real) // head.sizes[0]), min(head.sizes)), head.code_type)
    if not np.isfinite(codes).all():
        raise CorruptError("a frame's bottleneck values are not finite")
    return decode_correction(reader, estimate_from(network, codes, real, head.rounded), dtype).reshape(shape)


def describe(reader: Reader, shape: tuple[int, ...]) -> str:
    head = Head.read(reader)
    correction = f"{head.n_correction_bytes:,} bytes of" if head.n_correction_bytes else "no"
    return f"bottleneck {shapes.name_of(head.sizes)} with {correction} correction"
