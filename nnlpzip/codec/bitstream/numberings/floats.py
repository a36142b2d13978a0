"""Numbers floats by how many quanta they hold. The bits below the quantum are noise, and are stored as they are."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy import int64, uint64

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import SPLIT_LEVEL_HEADROOM
from nnlpzip.codec.bitstream.domain import float_fields
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.numberings.base import check_part_type
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.intrinsics import leading_zeros
from nnlpzip.kernels.jit import inlined, kernel


def flat_valid(header: SamplesHeader) -> np.ndarray:
    """As kernels take it: empty if all cells are valid."""
    return np.empty(0, bool) if header.valid is None else header.valid.reshape(-1)


@dataclass(frozen=True)
class SplitFloats:
    """A value of m quanta has the number m, or -1 - m if it is negative, so that zero keeps its sign."""

    kind: ClassVar[NumberingKind] = NumberingKind.SPLIT_FLOATS
    level: int  # The quantum is the last mantissa bit of a float with this biased exponent.
    zeros: np.ndarray  # For each biased exponent, how many low bits of the mantissa are always zero.
    depths: np.ndarray  # For each value below the quantum, how far its exponent lies below; 0 for the least.
    low_bits: np.ndarray  # uint64, filled from the lowest bit up.

    @classmethod
    def split(
        cls, words: np.ndarray, header: SamplesHeader, level: int, zeros: np.ndarray
    ) -> "tuple[SplitFloats, np.ndarray]":
        """Undo `parts`. `words` are the parts' unsigned bit patterns. They and their numbers are flat."""
        n_bits, _ = float_fields(header.domain.part)
        numbers = np.empty(words.size, int64)
        depths = np.empty(words.size, int64)
        low_bits = np.empty(words.size + 1, uint64)
        n_depths, n_words = _split(words, flat_valid(header), n_bits, level, zeros, numbers, depths, low_bits)
        return cls(level, zeros, depths[:n_depths], low_bits[:n_words]), numbers

    def write(self, writer: Writer) -> None:
        exponents = np.flatnonzero(self.zeros[:-1])
        gaps = np.diff(exponents, prepend=0)
        changes = np.diff(self.zeros[exponents], prepend=0)
        writer.varint(self.level)
        writer.varint(exponents.size)
        writer.varint(self.depths.size)
        writer.sized(pack_numbers(gaps, changes, self.depths))
        writer.sized(self.low_bits.astype("<u8", copy=False).tobytes())

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "SplitFloats":
        check_part_type(header, integer=False)
        n_bits, n_exponent_bits = float_fields(header.domain.part)
        zeros = np.zeros(1 << n_exponent_bits, int64)
        level = reader.varint(zeros.size + SPLIT_LEVEL_HEADROOM)
        n_exponents = reader.varint(zeros.size)
        n_depths = reader.varint(math.prod(header.working_shape))
        gaps, changes, depths = unpack_numbers(reader.sized(), n_exponents, n_exponents, n_depths)
        zeros[gaps.cumsum().clip(0, zeros.size - 1)] = changes.cumsum().clip(0, n_bits)
        data = reader.sized()
        if len(data) % 8 or not level:
            raise CorruptError("a frame's low bits are incomplete")
        return cls(level, zeros, depths, np.frombuffer(data, "<u8").astype(uint64))

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        part = header.domain.part
        n_bits, _ = float_fields(part)
        valid = flat_valid(header)
        words = np.zeros(numbers.size, f"u{part.itemsize}")
        low_bits = np.append(self.low_bits, np.zeros(2, uint64))
        used = _join(words, valid, n_bits, self.level, self.zeros, numbers.reshape(-1), self.depths, low_bits)
        if used != (self.depths.size, self.low_bits.size):
            raise CorruptError("a frame's low bits do not match its values")
        return words.view(part).reshape(numbers.shape)


@inlined
def _kept_bits(n_bits: int, level: int, exponent: int, n_zeros: int) -> tuple[int, int]:
    """How far a significand is shifted down to count quanta, and how many of the bits lost must be stored."""
    shift = level - max(exponent, 1)
    return shift, max(min(shift, n_bits) - n_zeros, 0)


@kernel
def _split(
    words: np.ndarray,
    valid: np.ndarray,
    n_bits: int,
    level: int,
    zeros: np.ndarray,
    numbers: np.ndarray,
    depths: np.ndarray,
    low_bits: np.ndarray,
) -> tuple[int, int]:
    """Fills the last three. Returns how many depths, and how many words of low bits, there are."""
    n_depths = 0
    position = 0  # In the low bits.
    pending = uint64(0)  # Their last word so far.
    for cell in range(words.size):
        numbers[cell] = 0
        if valid.size and not valid[cell]:
            continue
        word = int64(words[cell])
        exponent = word >> n_bits & (zeros.size - 1)
        significand = word & ((1 << n_bits) - 1) | int64(exponent > 0) << n_bits
        n_zeros = zeros[uint64(exponent)]
        shift, count = _kept_bits(n_bits, level, exponent, n_zeros)
        quanta = significand >> min(shift, 63) if shift >= 0 else significand << -shift
        sign = -(word >> (8 * words.itemsize - 1) & 1)
        numbers[cell] = quanta ^ sign
        if not quanta:
            depths[n_depths] = (level - n_bits - exponent) * (exponent > 0)
            n_depths += 1
        bits = uint64(significand >> n_zeros & ((1 << count) - 1))
        used = position & 63
        pending |= bits << uint64(used)
        low_bits[uint64(position >> 6)] = pending
        pending = bits >> uint64(1) >> uint64(63 - used) if used + count >= 64 else pending
        position += count
    low_bits[position >> 6] = pending
    return n_depths, (position + 63) >> 6


@kernel
def _join(
    words: np.ndarray,
    valid: np.ndarray,
    n_bits: int,
    level: int,
    zeros: np.ndarray,
    numbers: np.ndarray,
    depths: np.ndarray,
    low_bits: np.ndarray,
) -> tuple[int, int]:
    """Undo `_split`. `low_bits` ends in two spare words."""
    n_depths = 0
    position = 0
    for cell in range(words.size):
        if valid.size and not valid[cell]:
            continue
        sign = numbers[cell] >> 63
        quanta = numbers[cell] ^ sign
        exponent = level + 63 - n_bits - leading_zeros(quanta)
        if not quanta:
            depth = depths[n_depths] if n_depths < depths.size else 0
            exponent = (level - n_bits - depth) * (depth > 0)
            n_depths += 1
        exponent = min(max(exponent, 0), zeros.size - 2)
        n_zeros = zeros[uint64(exponent)]
        shift, count = _kept_bits(n_bits, level, exponent, n_zeros)
        at = min(position >> 6, low_bits.size - 2)
        used = uint64(position & 63)
        bits = int64(low_bits[uint64(at)] >> used | low_bits[uint64(at + 1)] << uint64(1) << (uint64(63) - used))
        significand = quanta << min(shift, 63) if shift >= 0 else quanta >> min(-shift, 63)
        significand |= (bits & ((1 << count) - 1)) << n_zeros
        words[cell] = significand & ((1 << n_bits) - 1) | exponent << n_bits | sign << (8 * words.itemsize - 1)
        position += count
    return n_depths, (position + 63) >> 6
