"""Numbers floats by how many quanta they hold. The bits below the quantum are noise, and are stored as they are."""

import math
from dataclasses import dataclass

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy import int64, uint64

from nnlpzip.arrays import is_bfloat16
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.samples import Restorer, Samples
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import inlined, kernel

NUMBER_BITS = 21  # What one layer codes with ease.
COARSE_SHARE = 0.005  # So many of the values may lie further apart than the quantum, which wastes bits on them.
_EVERYWHERE = np.empty(0, bool)


def _fields(part: np.dtype) -> tuple[int, int]:
    """The widths of the mantissa and the exponent."""
    return (7, 8) if is_bfloat16(part) else {2: (10, 5), 4: (23, 8), 8: (52, 11)}[part.itemsize]


@dataclass(frozen=True)
class SplitFloats:
    level: int  # The quantum is the last mantissa bit of a float with this biased exponent.
    zeros: np.ndarray  # For each biased exponent, how many low bits of the mantissa are always zero.
    depths: np.ndarray  # For each value below the quantum, how far its exponent lies below; 0 for the least.
    low_bits: np.ndarray  # uint64, filled from the lowest bit up.

    @classmethod
    def fit(cls, samples: Samples) -> "tuple[SplitFloats, np.ndarray]":
        domain, valid = samples.restorer.domain, samples.restorer.valid
        (n_bits, n_exponent_bits), mask = _fields(domain.part), _EVERYWHERE if valid is None else valid.reshape(-1)
        words = np.require(samples.parts.reshape(-1).view(f"u{domain.part.itemsize}"), requirements="W")
        counts, mantissas = np.zeros((2, 1 << n_exponent_bits), int64)
        _survey(words, mask, n_bits, counts, mantissas)
        mantissas |= 1 << n_bits
        zeros = np.log2(mantissas & -mantissas).astype(int64)
        levels = np.arange(counts.size) + zeros
        counts[0] = 0
        coarser = np.bincount(levels, counts)[::-1].cumsum()[::-1]
        common = int(np.count_nonzero(coarser > COARSE_SHARE * coarser[0])) - 1
        span_bits = math.frexp(domain.bounds[1] - domain.bounds[0])[1] + domain.exponent
        level = max(common, span_bits - NUMBER_BITS + n_bits + counts.size // 2 - 1, 1)
        zeros[:-1][counts[:-1] + (np.arange(counts.size - 1) == 0) == 0] = 0
        numbers, depths, low_bits = (
            np.empty(words.size, int64),
            np.empty(words.size, int64),
            np.empty(words.size + 1, uint64),
        )
        n_depths, n_words = _split(words, mask, n_bits, level, zeros, numbers, depths, low_bits)
        return cls(level, zeros, depths[:n_depths], low_bits[:n_words]), numbers.reshape(samples.parts.shape)

    def write(self, writer: Writer) -> None:
        exponents = np.flatnonzero(self.zeros[:-1])
        for number in (self.level, exponents.size, self.depths.size):
            writer.varint(number)
        writer.sized(
            pack_numbers(np.diff(exponents, prepend=0), np.diff(self.zeros[exponents], prepend=0), self.depths)
        )
        writer.sized(self.low_bits.astype("<u8", copy=False).tobytes())

    @classmethod
    def read(cls, reader: Reader, restorer: Restorer) -> "SplitFloats":
        if restorer.domain.integer:
            raise CorruptError("a frame's numbering does not suit its type")
        n_bits, n_exponent_bits = _fields(restorer.domain.part)
        zeros = np.zeros(1 << n_exponent_bits, int64)
        level, n_exponents = reader.varint(zeros.size + 64), reader.varint(zeros.size)
        n_depths = reader.varint(math.prod(restorer.working_shape))
        gaps, changes, depths = unpack_numbers(reader.sized(), n_exponents, n_exponents, n_depths)
        zeros[gaps.cumsum().clip(0, zeros.size - 1)] = changes.cumsum().clip(0, n_bits)
        data = reader.sized()
        if len(data) % 8 or not level:
            raise CorruptError("a frame's low bits are incomplete")
        return cls(level, zeros, depths, np.frombuffer(data, "<u8").astype(uint64))

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray:
        part, mask = restorer.domain.part, _EVERYWHERE if restorer.valid is None else restorer.valid.reshape(-1)
        words, low_bits = np.zeros(numbers.size, f"u{part.itemsize}"), np.append(self.low_bits, np.zeros(2, uint64))
        used = _join(words, mask, _fields(part)[0], self.level, self.zeros, numbers.reshape(-1), self.depths, low_bits)
        if used != (self.depths.size, self.low_bits.size):
            raise CorruptError("a frame's low bits do not match its values")
        return words.view(part).reshape(numbers.shape)


@kernel
def _survey(words: np.ndarray, valid: np.ndarray, n_bits: int, counts: np.ndarray, mantissas: np.ndarray) -> None:
    for cell in range(words.size):
        if not valid.size or valid[cell]:
            word = int64(words[cell])
            exponent = uint64(word >> n_bits & (counts.size - 1))
            counts[exponent] += 1
            mantissas[exponent] |= word & ((1 << n_bits) - 1)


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
    """A negative value of m quanta gets the number -1 - m, so that zero keeps its sign."""
    n_depths, position, pending = 0, 0, uint64(0)
    for cell in range(words.size):
        numbers[cell] = 0
        if valid.size and not valid[cell]:
            continue
        word = int64(words[cell])
        exponent = word >> n_bits & (zeros.size - 1)
        significand, n_zeros = word & ((1 << n_bits) - 1) | int64(exponent > 0) << n_bits, zeros[uint64(exponent)]
        shift, count = _kept_bits(n_bits, level, exponent, n_zeros)
        quanta = significand >> min(shift, 63) if shift >= 0 else significand << -shift
        numbers[cell] = quanta ^ -(word >> (8 * words.itemsize - 1) & 1)
        if not quanta:
            depths[n_depths] = (level - n_bits - exponent) * (exponent > 0)
            n_depths += 1
        bits, used = uint64(significand >> n_zeros & ((1 << count) - 1)), position & 63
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
    n_depths, position = 0, 0
    for cell in range(words.size):
        if valid.size and not valid[cell]:
            continue
        sign = numbers[cell] >> 63
        quanta = numbers[cell] ^ sign
        exponent = level + 63 - n_bits - leading_zeros(quanta)  # type: ignore[call-arg]
        if not quanta:
            depth = depths[n_depths] if n_depths < depths.size else 0
            exponent, n_depths = (level - n_bits - depth) * (depth > 0), n_depths + 1
        exponent = min(max(exponent, 0), zeros.size - 2)
        n_zeros = zeros[uint64(exponent)]
        shift, count = _kept_bits(n_bits, level, exponent, n_zeros)
        at, used = min(position >> 6, low_bits.size - 2), uint64(position & 63)
        bits = int64(low_bits[uint64(at)] >> used | low_bits[uint64(at + 1)] << uint64(1) << (uint64(63) - used))
        significand = quanta << min(shift, 63) if shift >= 0 else quanta >> min(-shift, 63)
        significand |= (bits & ((1 << count) - 1)) << n_zeros
        words[cell] = significand & ((1 << n_bits) - 1) | exponent << n_bits | sign << (8 * words.itemsize - 1)
        position += count
    return n_depths, (position + 63) >> 6
