"""An offset and a scale that follow the signal, so that the networks always see about unit variance."""

import math
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.papers.ldpc.spans import SHORTEST_LOG2, Spans, SpanTree

LONGEST_LOG2 = 31
GAINS_PER_OCTAVE = 8
MANTISSAS = np.array([256, 279, 304, 332, 362, 395, 431, 470]) / 256  # About 2**(k / 8).
MIN_GAIN = -1076 * GAINS_PER_OCTAVE  # Its scale rounds to zero, which is how silence stays silent.
MAX_GAIN = 1024 * GAINS_PER_OCTAVE - 1
SHIFTS_PER_SCALE = 8
MAX_SHIFT = 2**52
LEAST_SPAN_BYTES = 2
LEAST_PRICE_BITS = 48.0  # Of a cut. Chance alone seldom saves that much.
PRICE_GROWTH = 1.2
NOTABLE_MEAN = 4  # In standard errors. A smaller mean is not worth its byte.
LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Scaling:
    """Samples are read as lanes (one, or one per column), and each lane is cut into spans."""

    by_column: bool
    counts: np.ndarray  # Of each span's samples: a power of two, except at the end of a lane.
    gains: np.ndarray  # The scale is about 2**(gain / 8).
    shifts: np.ndarray  # The offset, in eighths of the scale.

    @classmethod
    def fit(cls, values: np.ndarray, allowance_bytes: float) -> "Scaling":
        """The scaling that describes the values in the fewest bits, of those that take at most the allowance.

        One scale per column may exceed the allowance if it is worth a bit a sample: a quiet column would be lost.
        """
        exponent = math.frexp(np.abs(values).max())[1]
        unit_values = np.ldexp(values, -exponent)  # Squares can now neither overflow nor all underflow.
        has_columns = values.ndim > 1 and 1 < values.shape[-1] <= values.size >> SHORTEST_LOG2
        candidates = []
        for by_column in (False, True)[: 1 + has_columns]:
            tree, price = SpanTree(_lanes(unit_values, by_column)), LEAST_PRICE_BITS
            while True:
                spans = tree.prune(price)
                is_coarsest = len(spans.counts) == tree.n_lanes
                if is_coarsest or LEAST_SPAN_BYTES * len(spans.counts) <= allowance_bytes:
                    scaling = cls._of_spans(spans, exponent, by_column)
                    if (n_bytes := len(scaling.to_bytes())) <= allowance_bytes or is_coarsest:
                        break
                price *= PRICE_GROWTH
            penalty = values.size if n_bytes > allowance_bytes else 0
            candidates.append((spans.sample_bits().sum() + 8 * n_bytes + penalty, scaling))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    @classmethod
    def _of_spans(cls, spans: Spans, exponent: int, by_column: bool) -> "Scaling":
        means = np.where(spans.counts * spans.means**2 > NOTABLE_MEAN**2 * spans.variances, spans.means, 0)
        deviations = np.sqrt(spans.variances + (spans.means - means) ** 2)
        deviations = np.maximum(deviations, np.abs(means) * 2.0**-48)  # Keeps the shift within its limit.
        with np.errstate(divide="ignore"):
            octaves = np.log2(deviations) + exponent
        gains = np.rint(octaves * GAINS_PER_OCTAVE).clip(MIN_GAIN, MAX_GAIN).astype(np.int64)
        shifts = np.rint(_over(means, _scales(gains - exponent * GAINS_PER_OCTAVE)) * SHIFTS_PER_SCALE)
        return cls(by_column, spans.counts, gains, shifts.clip(-MAX_SHIFT, MAX_SHIFT).astype(np.int64))

    def normalise(self, values: np.ndarray) -> np.ndarray:
        """One flat sequence, lane after lane."""
        scales, offsets = self._per_sample()
        return np.where(scales > 0, _over(_lanes(values, self.by_column).ravel(), scales) - offsets, 0)

    def restore(self, samples: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        scales, offsets = self._per_sample()
        with np.errstate(over="ignore"):
            values = ((samples + offsets) * scales).clip(-LARGEST, LARGEST)
        return values.reshape(shape[-1] if self.by_column else 1, -1).T.reshape(shape)

    def _per_sample(self) -> tuple[np.ndarray, np.ndarray]:
        return _scales(self.gains).repeat(self.counts), (self.shifts / SHIFTS_PER_SCALE).repeat(self.counts)

    def to_bytes(self) -> bytes:
        writer = Writer([self.by_column])
        columns = self.counts.tolist(), np.diff(self.gains, prepend=0).tolist(), self.shifts.tolist()
        for count, change, shift in zip(*columns, strict=True):
            writer.varint(2 * max(0, (count - 1).bit_length() - SHORTEST_LOG2) + bool(shift))
            writer.signed(change)
            if shift:
                writer.signed(shift)
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "Scaling":
        by_column = bool(reader.varint(1 if len(shape) > 1 else 0))
        n_lanes = shape[-1] if by_column else 1
        spans, gain = [], 0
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


def _lanes(values: np.ndarray, by_column: bool) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(-1, values.shape[-1] if by_column else 1).T)


def _scales(gains: np.ndarray) -> np.ndarray:
    return np.ldexp(MANTISSAS[gains % GAINS_PER_OCTAVE], (gains // GAINS_PER_OCTAVE).astype(np.int32))


def _over(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.divide(values, scales, out=np.zeros(values.shape), where=scales > 0)
