"""An offset and a scale that follow the signal, so that the networks always see about unit variance."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

SHORTEST_LOG2 = 4  # Of a span.
LONGEST_LOG2 = 31
GAINS_PER_OCTAVE = 8
MANTISSAS = np.array([256, 279, 304, 332, 362, 395, 431, 470]) / 256  # About 2**(k / 8).
MIN_GAIN = -1076 * GAINS_PER_OCTAVE  # Its scale rounds to zero, which is how silence stays silent.
MAX_GAIN = 1024 * GAINS_PER_OCTAVE - 1
SHIFTS_PER_SCALE = 8
MAX_SHIFT = 2**52
LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class SpanScaling:
    """Samples are read as lanes (one, or one per column), and each lane is cut into spans."""

    by_column: bool
    counts: np.ndarray  # Of each span's samples: a power of two, except at the end of a lane.
    gains: np.ndarray  # The scale is about 2**(gain / 8).
    shifts: np.ndarray  # The offset, in eighths of the scale.

    def normalise(self, values: np.ndarray) -> np.ndarray:
        """One flat sequence, lane after lane."""
        scales, offsets = self._per_sample()
        return np.where(scales > 0, divided(lanes_of(values, self.by_column).ravel(), scales) - offsets, 0)

    def restore(self, samples: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        scales, offsets = self._per_sample()
        with np.errstate(over="ignore"):
            values = ((samples + offsets) * scales).clip(-LARGEST, LARGEST)
        return values.reshape(shape[-1] if self.by_column else 1, -1).T.reshape(shape)

    def _per_sample(self) -> tuple[np.ndarray, np.ndarray]:
        return scales_of(self.gains).repeat(self.counts), (self.shifts / SHIFTS_PER_SCALE).repeat(self.counts)

    def to_bytes(self) -> bytes:
        writer = Writer([self.by_column])
        changes = np.diff(self.gains, prepend=0)
        for count, change, shift in zip(self.counts.tolist(), changes.tolist(), self.shifts.tolist(), strict=True):
            size = max(0, (count - 1).bit_length() - SHORTEST_LOG2)
            writer.varint(2 * size + bool(shift))
            writer.signed(change)
            if shift:
                writer.signed(shift)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "SpanScaling":
        by_column = bool(reader.varint(1 if len(shape) > 1 else 0))
        n_lanes = shape[-1] if by_column else 1
        spans = []
        gain = 0
        for _ in range(n_lanes):
            n_left = math.prod(shape) // n_lanes
            while n_left:
                size, has_shift = divmod(reader.varint(2 * (LONGEST_LOG2 - SHORTEST_LOG2) + 1), 2)
                gain += reader.signed(MAX_GAIN - MIN_GAIN)
                if not MIN_GAIN <= gain <= MAX_GAIN:
                    raise CorruptError("a frame's scale is out of range")
                count = min(n_left, 1 << (size + SHORTEST_LOG2))
                spans.append((count, gain, reader.signed(MAX_SHIFT) if has_shift else 0))
                n_left -= count
        return cls(by_column, *np.array(spans, np.int64).T)


def lanes_of(values: np.ndarray, by_column: bool) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(-1, values.shape[-1] if by_column else 1).T)


def scales_of(gains: np.ndarray) -> np.ndarray:
    return np.ldexp(MANTISSAS[gains % GAINS_PER_OCTAVE], (gains // GAINS_PER_OCTAVE).astype(np.int32))


def divided(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Zero where the scale is."""
    return np.divide(values, scales, out=np.zeros(values.shape), where=scales > 0)
