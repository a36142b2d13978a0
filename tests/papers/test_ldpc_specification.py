"""A second decoder of NN-LP-LDPC, in whole numbers, that follows docs/format-published.md line by line."""

import math
from fractions import Fraction
from importlib import resources

import numpy as np
import pytest
import zstandard

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.payload import decode_nested
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.container import payloads
from nnlpzip.pipeline import coders
from nnlpzip.settings import Settings, Target


def read_fixed(reader, *shape):
    return np.frombuffer(reader.take(2 * math.prod(shape)), "<i2").reshape(shape).astype(np.int64)


def read_bits(reader, count):
    return np.unpackbits(np.frombuffer(reader.take(-(-count // 8)), np.uint8))[:count].astype(np.int64)


def read_perceptron(reader, a, b):
    """A function from multiples of 2**-10 to multiples of 2**-30."""
    h = reader.varint()
    skip, w, c, v, d = (read_fixed(reader, *shape) for shape in ((a,), (a, h), (h,), (h, b), (b,)))
    return lambda x: np.maximum(x @ w + (c << 10), 0) @ v + ((x * skip if b > 1 else x @ skip) << 10) + (d << 20)


def read_systems(data):
    reader, levels, systems = Reader(zstandard.decompress(data.removeprefix(b"NLZP"))), [], {}
    reader.varint(), reader.varint()
    for _ in range(reader.varint()):
        depth, checks, variables = (reader.varint() for _ in range(3))
        matrix, width = read_bits(reader, checks * variables).reshape(checks, variables), checks + variables
        read_fixed(reader, 2, width)
        read_perceptron(reader, *((depth + 1, 1) if depth else (width, width)))
        levels.append((matrix, checks, width, read_perceptron(reader, width, width)))
    for _ in range(reader.varint()):
        chosen = [levels[index] for index in reader.sized()]
        rate = sum(Fraction(checks, width) for _, checks, width, _ in chosen)
        systems.setdefault(rate, (chosen, read_perceptron(reader, len(chosen), 1)))
    return systems


def read_scaling(reader, n_lanes, length):
    """The scale and the shift of each sample."""
    found, gain = [], 0
    for lane in range(n_lanes):
        while n_left := (lane + 1) * length - len(found):
            size = reader.varint()
            gain += reader.signed()
            scale = math.ldexp((256, 279, 304, 332, 362, 395, 431, 470)[gain % 8] / 256, gain // 8)
            found += [(scale, reader.signed() if size % 2 else 0)] * min(16 << size // 2, n_left)
    return found


def decode(payload, shape, dtype):
    reader, n = Reader(payload), math.prod(shape)
    assert reader.byte() == 1
    name = f"published-{reader.varint()}-{('ar3a', 'ar4ja', 'ara')[reader.varint()]}-{reader.varint()}.bin"
    systems = read_systems((resources.files("nnlpzip.papers.ldpc") / "weights" / name).read_bytes())
    levels, decoder = systems[Fraction(reader.varint(), reader.varint())]
    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    n_lanes = shape[-1] if reader.varint() else 1
    scaling = read_scaling(reader, n_lanes, n // n_lanes)
    bits, channels = read_bits(reader, 8 * reader.n_left), []
    for matrix, checks, _, feedback in levels:
        channel = []
        while len(channel) < n:
            q_c, bits = bits[:checks], bits[checks:]
            outputs = feedback(1024 * (2 * np.r_[q_c @ matrix % 2, q_c] - 1))
            channel += [max(-32768, min(32767, round(Fraction(int(y), 2**20)))) for y in outputs]
        channels.append(channel[:n])
    assert len(bits) < 8
    samples = [int(decoder(np.array(row))[0]) / 2**30 for row in zip(*channels, strict=True)]
    values = [(z + shift / 8) * scale for z, (scale, shift) in zip(samples, scaling, strict=True)]
    return header.restore(np.reshape(values, (n_lanes, -1)).T.reshape(shape))


@pytest.mark.parametrize(("code", "lift", "bits"), [("ar3a", 5, 0.375), ("ar4ja", 20, 2.625), ("ara", 5, 4)])
def test_the_specification_gives_the_same_bits(code, lift, bits):
    values = np.random.default_rng(0).standard_normal((2001, 2)) * np.geomspace([1, 50], [30, 900], 2001) + [99, 0]
    frame = Frame(values, Kind.STREAM, Settings(Target("bits", bits, True), code=code, lift=lift))
    payload = coders.encode_frame(frame).payload
    expected = payloads.decode_frame(payload, values.shape, values.dtype)
    assert decode(payload, values.shape, values.dtype).tobytes() == expected.tobytes()
