"""How a frame's values map to the real array that layers code, and back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nnlpzip.arrays import is_bfloat16
from nnlpzip.codec.bitstream.constants import (
    MAX_AXES,
    RESCALING_OCTAVES,
    SAFE_FLOAT32,
    SAFE_FLOAT32_INTEGER,
    SAFE_FLOAT64,
    SAFE_INTEGER,
    WIDE_SPAN_CLEARED_BITS,
)

MAX_STACKED_CHANNELS = 8  # Speed only: NumPy transposes so few long rows more slowly than it stacks them.


def is_numeric(dtype: np.dtype) -> bool:
    """Whether the codecs can compute with this type. Extended precision differs between machines."""
    most_bytes = 16 if dtype.kind == "c" else 8
    return is_bfloat16(dtype) or (dtype.kind in "biufc" and dtype.itemsize <= most_bytes)


def part_type(dtype: np.dtype) -> np.dtype:
    """The native type of one real part of a value."""
    if dtype.kind == "c":
        return np.dtype(f"f{dtype.itemsize // 2}")
    if dtype.kind == "b":
        return np.dtype("u1")
    return _native(dtype)


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder()


def float_fields(part: np.dtype) -> tuple[int, int]:
    """The widths of a float's mantissa and exponent."""
    if is_bfloat16(part):
        return 7, 8
    return {2: (10, 5), 4: (23, 8), 8: (52, 11)}[part.itemsize]


def real_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """A complex frame has its two parts as one more axis."""
    if dtype.kind == "c":
        return (*shape, 2)
    return shape or (1,)


def working_shape(shape: tuple[int, ...], planar: bool) -> tuple[int, ...]:
    """Two to four axes, from a `real_shape`. If `planar`, the first axis comes last and the others are merged."""
    if planar:
        return math.prod(shape[1:]), shape[0]
    sizes = [size for size in shape if size != 1]
    sizes = [1] * (2 - len(sizes)) + sizes
    n_merged = max(len(sizes) - MAX_AXES, 0) + 1
    return math.prod(sizes[:n_merged]), *sizes[n_merged:]


def arrange(real: np.ndarray, planar: bool) -> np.ndarray:
    """From `real_shape` to `working_shape`; a view if that can be."""
    shape = working_shape(real.shape, planar)
    return real.reshape(shape[::-1]).T if planar else real.reshape(shape)


def parts_of(values: np.ndarray, planar: bool) -> np.ndarray:
    """The values in their `part_type` and `working_shape`, contiguous, with every bit kept."""
    native = np.ascontiguousarray(values, _native(values.dtype))
    parts = native.view(part_type(values.dtype)).reshape(real_shape(values.shape, values.dtype))
    parts = arrange(parts, planar)
    return parts if parts.flags.c_contiguous and parts.flags.aligned else parts.copy()


def frame_of(parts: np.ndarray, shape: tuple[int, ...], dtype: np.dtype, planar: bool) -> np.ndarray:
    """Undo `parts_of`."""
    if planar and 1 < len(parts) <= MAX_STACKED_CHANNELS:
        parts = np.stack(list(parts), axis=1)
    elif planar:
        parts = np.ascontiguousarray(parts.T)
    return parts.reshape(-1).view(_native(dtype)).reshape(shape).astype(dtype, copy=False)


def words_of(parts: np.ndarray) -> np.ndarray:
    """A view of their bit patterns, as signed integers."""
    return parts.view(f"i{parts.itemsize}")


def natural_real(part: np.dtype) -> type:
    """The float type that holds every value of this type, or nearly."""
    most_bytes = 2 if part.kind in "iu" else 4
    return np.float32 if part.itemsize <= most_bytes else np.float64


@dataclass(frozen=True)
class Domain:
    """The range of the ordinary values, as scalars of their `part_type`. All else follows from it."""

    low: Any
    high: Any

    @cached_property
    def part(self) -> np.dtype:
        return np.dtype(self.low.dtype)

    @cached_property
    def integer(self) -> bool:
        return self.part.kind in "iu"

    @cached_property
    def peak(self) -> float:
        return max(abs(float(self.low)), abs(float(self.high)))

    @cached_property
    def real(self) -> np.dtype:
        """The type of an estimate."""
        if self.integer:
            return np.dtype(np.float32 if self.peak <= SAFE_FLOAT32_INTEGER else np.float64)
        return np.dtype(natural_real(self.part) if 1 / SAFE_FLOAT32 < self.peak < SAFE_FLOAT32 else np.float64)

    @cached_property
    def exponent(self) -> int:
        """Working values count in units of 2**exponent."""
        if self.peak > SAFE_FLOAT64:
            return RESCALING_OCTAVES
        if 0 < self.peak < 1 / SAFE_FLOAT64:
            return -RESCALING_OCTAVES
        return 0

    @cached_property
    def from_low(self) -> bool:
        """Integers too large for a float count from the least."""
        return self.integer and self.peak > SAFE_INTEGER

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """In working units."""
        if self.from_low:
            span = int(self.high) - int(self.low)
            if span >= 2 * SAFE_INTEGER:
                span = span >> WIDE_SPAN_CLEARED_BITS << WIDE_SPAN_CLEARED_BITS
            return 0.0, float(span)
        return math.ldexp(float(self.low), -self.exponent), math.ldexp(float(self.high), -self.exponent)

    @property
    def holds_estimates(self) -> bool:
        """Whether `to_parts` only clips and rounds, so that `to_working` has nothing to undo."""
        return not self.exponent and not self.from_low and (self.integer or self.part == self.real)

    def spacing(self, magnitudes: Any) -> Any:
        """The typical distance between values of the type, at these working magnitudes."""
        if self.integer:
            return np.ones_like(magnitudes)
        n_bits, n_exponent_bits = float_fields(self.part)
        least_exponent = 2 - (1 << (n_exponent_bits - 1)) - n_bits  # Of the least number above zero.
        relative = 3 / 4 * 2.0**-n_bits  # Halfway between its values at the two ends of an octave.
        return np.maximum(relative * magnitudes, math.ldexp(1, least_exponent - self.exponent))

    def to_working(self, parts: np.ndarray) -> np.ndarray:
        """May return `parts` itself."""
        if self.from_low:
            parts = (parts - self.low).view(np.uint64)
        real = parts.astype(self.real, copy=False)
        return real * 2.0**-self.exponent if self.exponent else real

    def to_parts(self, estimate: np.ndarray) -> np.ndarray:
        """The nearest values of the type within the range, as a new array."""
        from nnlpzip.codec.bitstream.clamp import clamped  # It needs numba, which `info` does without.

        real = clamped(estimate, self.bounds, self.integer, None)
        if self.exponent:
            real *= 2.0**self.exponent
        if self.from_low:
            return real.astype(np.uint64).view(self.part) + self.low
        if is_bfloat16(self.part):
            real = real.astype(np.float32, copy=False)
        if self.exponent or is_bfloat16(self.part):
            real += 0  # What has just become too small is no negative zero either.
        return real.astype(self.part, copy=False)
