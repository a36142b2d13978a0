"""The payload of NN-LP-LDPC as published, and the settings that it can meet. See docs/format-published.md."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from bitarray import bitarray

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import real_shape
from nnlpzip.codec.bitstream.payload import decode_nested
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.papers.ldpc.lifting import CODES, MAX_LIFT, check_code
from nnlpzip.papers.ldpc.model import SHIPPED_LIFTS, LdpcModel, System, parse_model, shipped_model
from nnlpzip.papers.ldpc.scaling import SpanScaling
from nnlpzip.settings import Settings
from nnlpzip.system.devices import torch_device

MIN_RATE = 3 / 8
MAX_RATE = 4
RATE_SLACK = 0.005  # So that 0.83 and 0.833 name the rate 5/6.
OWN_WEIGHTS = 0  # In place of a weights id: the model that travels in the file.
MAX_WEIGHTS_ID = 255


class LdpcHead(NamedTuple):
    weights_id: int
    code: str
    lift: int
    rate: Fraction

    def to_bytes(self) -> bytes:
        writer = Writer([Codec.PUBLISHED])
        for number in (self.weights_id, CODES.index(self.code), self.lift, *self.rate.as_integer_ratio()):
            writer.varint(number)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader) -> "LdpcHead":
        weights_id = reader.varint(MAX_WEIGHTS_ID)
        code = CODES[reader.varint(len(CODES) - 1)]
        lift = reader.varint(MAX_LIFT)
        numerator = reader.varint()
        denominator = reader.varint()
        if not denominator:
            raise CorruptError("a frame's rate is impossible")
        return cls(weights_id, code, lift, Fraction(numerator, denominator))


def check_rate(bits: float) -> None:
    if not MIN_RATE <= bits <= MAX_RATE:
        raise ArgumentError(f"with code, bits must be from {MIN_RATE} to {MAX_RATE}, not {bits:g}")


def choose_system(settings: Settings) -> tuple[LdpcModel, System]:
    """The model that the settings name, and its highest rate within `bits`."""
    code = str(settings.code)
    lift = settings.lift
    bits = settings.target.value
    check_code(code, lift)
    check_rate(bits)
    training = f"nnlpzip train --code {code} --lift {lift} --bits {bits:g} -o MODEL"
    if settings.model is None and lift not in SHIPPED_LIFTS:
        raise ArgumentError(f"weights are shipped for lifts 5 and 20; for lift {lift}, make a model with: {training}")
    model = shipped_model(code, lift) if settings.model is None else parse_model(settings.model)
    if (model.code, model.lift) != (code, lift):
        raise ArgumentError(f"the model is for code {model.code} and lift {model.lift}, not {code} and {lift}")
    fitting = [system for system in model.systems if system.rate <= bits + RATE_SLACK]
    if not fitting:
        raise ArgumentError(f"the model has no rate as low as {bits:g} bits; make one with: {training}")
    return model, max(fitting, key=lambda system: system.rate)


def check(settings: Settings) -> None:
    """Refuse bad settings before any input is read."""
    choose_system(settings)
    torch_device(settings.device, "code")


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    return decode_body(reader, shape, dtype, _system_named(LdpcHead.read(reader), model))


def describe(reader: Reader) -> str:
    head = LdpcHead.read(reader)
    return f"NN-LP-LDPC, {head.code} lifted {head.lift}, {float(head.rate):.4g} bits"


def _system_named(head: LdpcHead, own_model: bytes | None) -> System:
    if head.weights_id != OWN_WEIGHTS:
        model = shipped_model(head.code, head.lift, head.weights_id)
    elif own_model is not None:
        model = parse_model(bytes(own_model))
    else:
        raise CorruptError("a frame needs a model that the file does not hold")
    system = next((system for system in model.systems if system.rate == head.rate), None)
    if system is None or (model.code, model.lift) != (head.code, head.lift):
        raise CorruptError("a frame names a code or a rate that its model lacks")
    return system


def decode_body(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, system: System) -> np.ndarray:
    """What follows the head."""
    from nnlpzip.codec.bitstream.samples_header import SamplesHeader  # It needs numba, which `info` does without.

    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    shape = real_shape(shape, dtype)
    n_samples = math.prod(shape)
    scaling = SpanScaling.read(reader, shape)
    check_bits = unpack_bits(reader, [(level.n_blocks(n_samples), level.n_checks) for level in system.levels])
    samples = system.decode(check_bits, n_samples)
    return header.restore(scaling.restore(samples, shape))


def pack_bits(levels: list[np.ndarray]) -> bytes:
    """Each level's q_c, one after the other, with no gaps."""
    bits = bitarray(endian="big")
    for level in levels:
        bits.pack(level.astype(np.uint8, copy=False).tobytes())
    return bits.tobytes()


def unpack_bits(reader: Reader, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    bits = bitarray(buffer=reader.take(-(-int(ends[-1]) // 8)), endian="big")
    levels = np.split(np.frombuffer(bits.unpack(), np.uint8), ends)[:-1]
    return [level.reshape(shape) for level, shape in zip(levels, shapes, strict=True)]
