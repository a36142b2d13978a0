"""The decoder half of a bottleneck autoencoder, in whole numbers, so that every machine gets the same bits."""

import decimal
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

MAX_HIDDEN = 256
MAX_WEIGHT = 1 << 16
MAX_INPUT = 1 << 24  # Inputs times weights, summed over a layer, are at most 2**48: exact in float64 in any order.
CODE_BITS = 4  # Bottleneck values keep this many bits after the point.
ACTIVATION_BITS = 24
MAX_EXPONENT = 64
MAX_COLUMN_EXPONENT = 1100
OFFSET_BITS = 52
MAX_OFFSET = 1 << OFFSET_BITS
GAIN_EXTRA_BITS = 2  # Beyond those of a weight.
MAX_GAIN = MAX_WEIGHT << GAIN_EXTRA_BITS
TABLE_REACH = 8
TABLE_STEPS = 64  # Per unit. Interpolation is then within 3e-5 of tanh.
LARGEST = np.finfo(np.float64).max


@functools.cache
def _sigmoid_table() -> np.ndarray:
    """round(2**24 tanh(x)). Decimal's exp is correctly rounded, where each libm has its own last bit."""
    with decimal.localcontext(decimal.Context(prec=40)):
        grown = [(decimal.Decimal(2 * step) / TABLE_STEPS).exp() for step in range(TABLE_REACH * TABLE_STEPS + 1)]
        half = np.array([round((value - 1) / (value + 1) * 2**ACTIVATION_BITS) for value in grown], np.float64)
    return np.r_[-half[:0:-1], half, half[-1]]


def sigmoid(sums: np.ndarray) -> np.ndarray:
    """The bipolar sigmoid, tanh, as whole multiples of 2**-24."""
    table = _sigmoid_table()
    position = (sums.clip(-TABLE_REACH, TABLE_REACH) + TABLE_REACH) * TABLE_STEPS
    index = position.astype(np.intp)
    return np.rint(table[index] + (position - index) * np.diff(table)[index])


@dataclass(frozen=True)
class Scaled:
    """Whole numbers that stand for `numbers * 2**exponent`."""

    numbers: np.ndarray
    exponent: int

    @classmethod
    def nearest(cls, values: np.ndarray, n_bits: int) -> "Scaled":
        exponent = int(np.clip(math.frexp(np.abs(values).max())[1] - n_bits, -MAX_EXPONENT, MAX_EXPONENT))
        return cls(np.rint(np.ldexp(values, -exponent)).clip(-MAX_WEIGHT, MAX_WEIGHT), exponent)

    def write(self, writer: Writer) -> None:
        writer.signed(self.exponent)
        _write_numbers(writer, self.numbers)

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "Scaled":
        exponent = reader.signed(MAX_EXPONENT)
        return cls(_read_numbers(reader, math.prod(shape), MAX_WEIGHT).reshape(shape), exponent)


@dataclass(frozen=True)
class DecoderHalf:
    """Sigmoid layers, then for each column `(offset + gain * activation) * 2**exponent`."""

    layers: tuple[tuple[Scaled, Scaled], ...]  # Weights (n_in, n_out) and biases.
    exponents: np.ndarray
    offsets: np.ndarray
    gains: np.ndarray

    @classmethod
    def nearest(
        cls, layers: Sequence[tuple[np.ndarray, np.ndarray]], offsets: np.ndarray, gains: np.ndarray, n_bits: int
    ) -> "DecoderHalf":
        """Round a trained network to weights of `n_bits` and a sign."""
        least_exponents = np.frexp(offsets)[1] - OFFSET_BITS
        exponents = np.maximum(np.frexp(gains)[1] - n_bits - GAIN_EXTRA_BITS, least_exponents)
        exponents = np.where(gains == 0, least_exponents, exponents).clip(-MAX_COLUMN_EXPONENT)
        rounded = tuple((Scaled.nearest(weights, n_bits), Scaled.nearest(bias, n_bits)) for weights, bias in layers)
        return cls(rounded, exponents, np.rint(np.ldexp(offsets, -exponents)), np.rint(np.ldexp(gains, -exponents)))

    def expand(self, codes: np.ndarray) -> np.ndarray:
        """Rows, in float64, from their bottleneck values."""
        rows = np.empty((len(codes), len(self.gains)))
        n_rows = max(16, (1 << 15) // len(self.gains))  # Keeps the temporaries in the cache.
        for start in range(0, len(codes), n_rows):
            values = np.rint(np.ldexp(codes[start : start + n_rows].astype(np.float64), CODE_BITS))
            values = values.clip(-MAX_INPUT, MAX_INPUT)
            n_bits = CODE_BITS
            for weights, bias in self.layers:
                sums = (values @ weights.numbers) * math.ldexp(1, weights.exponent - n_bits)
                values = sigmoid(sums + np.ldexp(bias.numbers, bias.exponent))
                n_bits = ACTIVATION_BITS
            rows[start : start + n_rows] = self.offsets + self.gains * values * math.ldexp(1, -ACTIVATION_BITS)
        with np.errstate(over="ignore"):
            return np.ldexp(rows, self.exponents, out=rows).clip(-LARGEST, LARGEST, out=rows)

    def write(self, writer: Writer) -> None:
        for part in itertools.chain(*self.layers):
            part.write(writer)
        for numbers in (self.exponents, self.offsets, self.gains):
            _write_numbers(writer, numbers)

    @classmethod
    def read(cls, reader: Reader, sizes: Sequence[int]) -> "DecoderHalf":
        """`sizes` runs from the bottleneck to the output."""
        layers = tuple((Scaled.read(reader, pair), Scaled.read(reader, pair[1:])) for pair in itertools.pairwise(sizes))
        exponents = _read_numbers(reader, sizes[-1], MAX_COLUMN_EXPONENT).astype(np.int32)
        offsets = _read_numbers(reader, sizes[-1], MAX_OFFSET)
        return cls(layers, exponents, offsets, _read_numbers(reader, sizes[-1], MAX_GAIN))


def _write_numbers(writer: Writer, numbers: np.ndarray) -> None:
    for number in numbers.astype(np.int64).ravel().tolist():
        writer.signed(number)


def _read_numbers(reader: Reader, count: int, most: int) -> np.ndarray:
    if count > reader.n_left:
        raise CorruptError("a frame's network is cut short")
    return np.array([reader.signed(most) for _ in range(count)], np.float64)
