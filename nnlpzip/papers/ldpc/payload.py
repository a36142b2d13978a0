"""NN-LP-LDPC as published, as a frame coder with a fixed rate. docs/paper.md says how it reads the paper."""

import math
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from bitarray import bitarray

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import real_shape
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.papers.ldpc.lifting import CODES, MAX_LIFT, check_code
from nnlpzip.papers.ldpc.model import SHIPPED_ID, SHIPPED_LIFTS, Model, System, parse_model, shipped_model
from nnlpzip.papers.ldpc.scaling import Scaling
from nnlpzip.settings import Settings
from nnlpzip.system.devices import one_torch_thread, torch_device

if TYPE_CHECKING:
    from nnlpzip.codec.encoder.samples import Samples

MIN_RATE = 3 / 8
MAX_RATE = 4
RATE_SLACK = 0.005  # So that 0.83 and 0.833 name the rate 5/6.
SCALING_SHARE = 0.015  # What the scales may add to the rate.
OWN_MODEL = 0  # In place of a weights id: the model that travels in the file.


def check_rate(bits: float) -> None:
    if not MIN_RATE <= bits <= MAX_RATE:
        raise ArgumentError(f"with code, bits must be from {MIN_RATE} to {MAX_RATE}, not {bits:g}")


def choose_system(settings: Settings) -> tuple[Model, System]:
    """The model that the settings name, and its highest rate within `bits`."""
    code, lift, bits = str(settings.code), settings.lift, settings.target.value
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


def encode(frame: Frame) -> EncodedFrame:
    model, system = choose_system(frame.settings)
    device = torch_device(frame.settings.device, "code")
    from nnlpzip.codec.encoder.samples import keeping_signs, normalise
    from nnlpzip.papers.ldpc.encoder import encode_samples

    samples = keeping_signs(normalise(frame), frame)
    values = samples.values.astype(np.float64, copy=False)
    scaling = Scaling.fit(values, SCALING_SHARE * float(system.rate) * values.size / 8)
    with one_torch_thread():
        check_bits = encode_samples(system, scaling.normalise(values), device)
    writer = Writer([Codec.PUBLISHED])
    weights_id = SHIPPED_ID if frame.settings.model is None else OWN_MODEL
    for number in (weights_id, CODES.index(model.code), model.lift, *system.rate.as_integer_ratio()):
        writer.varint(number)
    coded = scaling.to_bytes() + pack_bits(check_bits)
    body, decoded = _body_of(samples, coded, system)
    if (false_fills := samples.false_fills(decoded, frame.traits)) is not None:
        samples = samples.sparing(false_fills)
        body, decoded = _body_of(samples, coded, system)
    return EncodedFrame(bytes(writer) + body, samples.quality(decoded))


def _body_of(samples: "Samples", coded: bytes, system: System) -> tuple[bytes, np.ndarray]:
    """The payload after its head, and what it decodes to."""
    writer = Writer()
    samples.write(writer)
    body = bytes(writer) + coded
    return body, _decode_body(Reader(body), samples.restorer.shape, samples.restorer.dtype, system)


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    weights_id, code, lift, rate = _read_head(reader)
    if weights_id == OWN_MODEL and model is None:
        raise CorruptError("a frame needs a model that the file does not hold")
    found = parse_model(bytes(model or b"")) if weights_id == OWN_MODEL else shipped_model(code, lift, weights_id)
    system = next((system for system in found.systems if system.rate == rate), None)
    if system is None or (found.code, found.lift) != (code, lift):
        raise CorruptError("a frame names a code or a rate that its model lacks")
    return _decode_body(reader, shape, dtype, system)


def describe(reader: Reader, shape: tuple[int, ...]) -> str:
    _, code, lift, rate = _read_head(reader)
    return f"NN-LP-LDPC, {code} lifted {lift}, {float(rate):.4g} bits"


def _read_head(reader: Reader) -> tuple[int, str, int, Fraction]:
    weights_id, code, lift = reader.varint(255), CODES[reader.varint(len(CODES) - 1)], reader.varint(MAX_LIFT)
    numerator, denominator = reader.varint(), reader.varint()
    if not denominator:
        raise CorruptError("a frame's rate is impossible")
    return weights_id, code, lift, Fraction(numerator, denominator)


def _decode_body(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, system: System) -> np.ndarray:
    from nnlpzip.codec.encoder.samples import Restorer

    restorer = Restorer.read(reader, shape, dtype)
    shape = real_shape(shape, dtype)
    n_samples = math.prod(shape)
    scaling = Scaling.read(reader, shape)
    check_bits = unpack_bits(reader, [(level.n_blocks(n_samples), level.n_checks) for level in system.levels])
    return restorer.restore(scaling.restore(system.decode(check_bits, n_samples), shape))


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
