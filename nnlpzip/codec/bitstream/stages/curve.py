"""A companding curve: linear, then logarithmic, then linear again. It takes values to *levels* and back.

The logarithm and the exponential are series, so they give the same bits on every machine.
"""

from typing import NamedTuple

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.constants import (
    EXPONENTIAL_SERIES,
    LN_2,
    LOGARITHM_SERIES,
    MAX_CURVE_CODE,
    OCTAVE_STEPS,
    ROOT_2,
)
from nnlpzip.codec.bitstream.transforms.portable import power_of_two
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    load_up_to,
    magnitude,
    maximum,
    minimum,
    nearest,
    reinterpret,
    splat,
    store_up_to,
    where,
)

_MANTISSA_BITS = 52
_MANTISSA_MASK = (1 << _MANTISSA_BITS) - 1
_ONE_BITS = 1023 << _MANTISSA_BITS
_WHOLE_BITS = 0x4330 << 48  # Of 2**52, whose mantissa holds a whole number as it is.
_BIASED_WHOLE = 2.0**_MANTISSA_BITS + 1023

Bends = tuple[float, float, float]  # A curve as kernels take it: the floor, the knee over it, and that ratio's log.


class Curve(NamedTuple):
    """Both codes count in steps of `power_of_two`."""

    floor_code: int  # Smaller magnitudes are linear,
    knee_code: int  # and so are those more than this above the floor.

    def write(self, writer: Writer) -> None:
        writer.signed(self.floor_code)
        writer.varint(self.knee_code)

    @classmethod
    def read(cls, reader: Reader) -> "Curve":
        return cls(reader.signed(MAX_CURVE_CODE), reader.varint(MAX_CURVE_CODE))

    @property
    def bends(self) -> Bends:
        floor = float(power_of_two(self.floor_code))
        return floor, float(power_of_two(self.knee_code)), self.knee_code / OCTAVE_STEPS * LN_2

    def levels(self, values: np.ndarray, real: np.dtype) -> np.ndarray:
        """NaN stays NaN."""
        return self._apply(values, real, inverse=False)

    def values(self, levels: np.ndarray, real: np.dtype) -> np.ndarray:
        return self._apply(levels, real, inverse=True)

    def _apply(self, source: np.ndarray, real: np.dtype, *, inverse: bool) -> np.ndarray:
        result = np.empty(source.shape, real)
        _compand(source.ravel(), self.bends, inverse, result.reshape(-1))
        return result


@inlined
def _series(terms: np.ndarray, argument: Vector) -> Vector:
    result = splat(terms[0], float64)
    for index in range(1, terms.size):
        result = result * argument + terms[index]
    return result


@inlined
def _logarithm(ratio: Vector) -> Vector:
    bits = reinterpret(ratio, int64)
    octaves = reinterpret(bits >> _MANTISSA_BITS | _WHOLE_BITS, float64) - _BIASED_WHOLE
    mantissa = reinterpret(bits & _MANTISSA_MASK | _ONE_BITS, float64)
    tangent = (mantissa - ROOT_2) / (mantissa + ROOT_2)
    return (octaves + 0.5) * LN_2 + tangent * _series(LOGARITHM_SERIES, tangent * tangent)


@inlined
def _exponential(logarithm: Vector) -> Vector:
    octaves = nearest(logarithm * (1 / LN_2))
    power = reinterpret(reinterpret(octaves + _BIASED_WHOLE, int64) << _MANTISSA_BITS, float64)
    return _series(EXPONENTIAL_SERIES, logarithm - octaves * LN_2) * power


@inlined
def level_of(value: Vector, bends: Bends) -> Vector:
    floor, knee, span = bends
    ratio = magnitude(value) * (1 / floor)
    above = ratio * (1 / knee) + span
    level = where(ratio < 1, ratio, where(ratio < knee, _logarithm(ratio) + 1, above))
    return where(value < 0, 0 - level, level)


@inlined
def value_of(level: Vector, bends: Bends) -> Vector:
    floor, knee, span = bends
    size = magnitude(level)
    logarithm = size - 1
    between = _exponential(minimum(maximum(logarithm, 0), span))
    value = where(size < 1, size, where(logarithm < span, between, (size - span) * knee)) * floor
    return where(level < 0, 0 - value, value)


@kernel
def _compand(source: np.ndarray, bends: Bends, inverse: bool, result: np.ndarray) -> None:
    for at in range(0, source.size, LANES):
        cells = convert(load_up_to(source, at, source.size - at), float64)
        cells = value_of(cells, bends) if inverse else level_of(cells, bends)
        store_up_to(result, at, convert(cells, result.dtype), source.size - at)
