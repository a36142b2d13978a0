"""Numbers floats that were once integers, by their place on a lattice; and few distinct values, by their rank."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.numberings.multiples import MAX_NUMBER
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.samples import Restorer, Samples
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import helper, kernel

PROBE_CELLS = 2048
MIN_LINE_CELLS = 64
MAX_RANKS = 4096
MAX_SLOTS_PER_CELL = 4
MAX_FIX = 1 << 60


class Lines(IntEnum):
    """What shares a lattice."""

    ALL = 0
    ROWS = 1  # Each index of the first axis.
    COLUMNS = 2  # Each index of the last.

    def of(self, array: np.ndarray) -> np.ndarray:
        """A view, (line, cell)."""
        if self == Lines.COLUMNS:
            return array.reshape(-1, array.shape[-1]).T
        return array.reshape(len(array) if self == Lines.ROWS else 1, -1)


def probes(working: np.ndarray) -> dict[Lines, np.ndarray]:
    """For each kind of line, a sorted sample of one."""
    found = {}
    for kind in Lines:
        lines = kind.of(working)
        if kind == Lines.ALL or (len(lines) > 1 and lines.shape[1] >= MIN_LINE_CELLS):
            line = lines[len(lines) // 2]
            found[kind] = np.sort(line[:: line.size // PROBE_CELLS | 1])
    return found


@dataclass(frozen=True)
class Lattices:
    """Number k stands for origin + k * spacing, rounded to the type. A fix is then added to its bit pattern."""

    lines: Lines
    origins: np.ndarray
    spacings: np.ndarray
    fixes: np.ndarray  # None at all, or one for each slot in use.

    @classmethod
    def fit(cls, samples: Samples) -> "tuple[Lattices, np.ndarray] | None":
        restorer, working = samples.restorer, samples.working
        precision = float(restorer.domain.spacing(1.0))
        for kind, probe in probes(working).items() if not restorer.domain.exponent else ():
            if not _fit_lines(probe[None], precision)[1].all():
                continue
            origins, spacings = _fit_lines(np.sort(np.ascontiguousarray(kind.of(working))), precision)
            if not spacings.all():
                continue
            numbers = np.empty(working.shape, int64)
            kind.of(numbers)[:] = np.nan_to_num(
                np.rint((kind.of(working) - origins[:, None]) / spacings[:, None]), copy=False
            )
            lattices = cls(kind, origins, spacings, np.empty(0, int64))
            fixes = words_of(samples.parts) - words_of(lattices.parts(numbers, restorer))
            fixes = fixes.reshape(-1) if restorer.valid is None else fixes[restorer.valid]
            if fixes.any():
                slots, used = lattices._slots(numbers, restorer)
                table = np.zeros(used.size, int64)
                table[slots] = fixes
                if np.abs(table.astype(float64)).max() > MAX_FIX or (table[slots] != fixes).any():
                    continue
                lattices = cls(kind, origins, spacings, table[used])
            return lattices, numbers
        return None

    def _slots(self, numbers: np.ndarray, restorer: Restorer) -> tuple[np.ndarray, np.ndarray]:
        """Each valid cell's slot, and which slots are in use. Equal values share one, unless the lattice is sparse."""
        valid, lines = restorer.valid, self.lines.of(numbers if restorer.valid is None else numbers * restorer.valid)
        lows = lines.min(1)
        spans = np.minimum(lines.max(1) - lows, MAX_SLOTS_PER_CELL * numbers.size) + 1
        if spans.sum() > MAX_SLOTS_PER_CELL * numbers.size:
            count = numbers.size if valid is None else np.count_nonzero(valid)
            return np.arange(count), np.ones(count, bool)
        slots, used = np.empty_like(numbers), np.zeros(spans.sum(), bool)
        self.lines.of(slots)[:] = lines + (spans.cumsum() - spans - lows)[:, None]
        slots = slots.reshape(-1) if valid is None else slots[valid]
        used[slots] = True
        return slots, used

    def write(self, writer: Writer) -> None:
        pairs, index = np.unique(np.stack([self.origins, self.spacings], axis=1), axis=0, return_inverse=True)
        for number in (self.lines, len(pairs), self.fixes.size):
            writer.varint(number)
        writer.extend(pairs.astype("<f8").tobytes())
        writer.sized(pack_numbers(index.ravel()[: index.size * (len(pairs) > 1)], self.fixes))

    @classmethod
    def read(cls, reader: Reader, restorer: Restorer) -> "Lattices":
        shape, lines = restorer.working_shape, Lines(reader.varint(max(Lines)))
        n_lines = (1, shape[0], shape[-1])[lines]
        n_pairs, n_fixes = reader.varint(n_lines), reader.varint(math.prod(shape))
        if restorer.domain.integer or not n_pairs:
            raise CorruptError("a frame's numbering does not suit its type")
        pairs = np.frombuffer(reader.take(16 * n_pairs), "<f8").reshape(-1, 2)
        index, fixes = unpack_numbers(reader.sized(), n_lines * (n_pairs > 1), n_fixes)
        origins, spacings = pairs[index.clip(0, n_pairs - 1) if n_pairs > 1 else np.zeros(n_lines, int64)].T
        return cls(lines, origins, spacings, fixes)

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray:
        part = restorer.domain.part
        points = np.empty(numbers.shape, np.float32 if part.itemsize < 8 else float64)
        self.lines.of(points)[:] = self.lines.of(numbers) * self.spacings[:, None] + self.origins[:, None]
        parts = points.astype(part, copy=False)
        if self.fixes.size:
            slots, used = self._slots(numbers, restorer)
            if np.count_nonzero(used) != self.fixes.size:
                raise CorruptError("a frame's fixes do not match its values")
            table = np.zeros(used.size, words_of(parts).dtype)
            table[used] = self.fixes
            words_of(parts).reshape(-1)[... if restorer.valid is None else restorer.valid.reshape(-1)] += table[slots]
        return parts


def _fit_lines(lines: np.ndarray, precision: float) -> tuple[np.ndarray, np.ndarray]:
    """The origin and spacing of each sorted line; a spacing of 0 where there is no lattice."""
    results = np.zeros((2, len(lines)))
    _fit_sorted(lines, precision, results)
    return results[0], results[1]


@helper
def _refined(line: np.ndarray, count: int, spacing: float) -> float:
    """Narrow gaps fix the spacing well enough to count the steps in wider ones. 0 if a gap fits no count."""
    most_steps, skipped = 1.5, True
    while skipped:
        length, n_steps, skipped = 0.0, 0.0, False
        for index in range(1, count):
            gap = (float64(line[index]) - line[index - 1]) / spacing
            if gap > 4 * most_steps:
                skipped = True
            elif abs(gap - np.rint(gap)) > 0.3:
                return 0.0
            else:
                length, n_steps = length + gap, n_steps + np.rint(gap)
        spacing, most_steps = spacing * length / n_steps if n_steps else spacing, most_steps * 8
    return spacing


@helper
def _least_squares(line: np.ndarray, count: int, spacing: float, tolerance: float) -> tuple[float, float]:
    """The lattice through zero if that fits, or else through the line's middle; no spacing if neither does."""
    for through_zero in (True, False):
        origin = 0.0 if through_zero else float64(line[count // 2])
        sum_k = sum_kk = sum_r = sum_kr = worst = 0.0
        for index in range(count):
            k = np.rint((line[index] - origin) / spacing)
            rest = line[index] - origin - k * spacing
            sum_k, sum_kk, sum_r, sum_kr = sum_k + k, sum_kk + k * k, sum_r + rest, sum_kr + k * rest
        mean_k = 0.0 if through_zero else sum_k / count
        slope = (sum_kr - mean_k * sum_r) / (sum_kk - mean_k * sum_k)
        origin, fitted = origin + (0.0 if through_zero else sum_r / count - slope * mean_k), spacing + slope
        for index in range(count):
            worst = max(worst, abs(line[index] - origin - np.rint((line[index] - origin) / fitted) * fitted))
        if worst <= (min(2 * tolerance, 0.2 * fitted) if through_zero else 0.2 * fitted):
            return origin, fitted
    return 0.0, 0.0


@kernel
def _fit_sorted(lines: np.ndarray, precision: float, results: np.ndarray) -> None:
    for row in range(len(lines)):
        line, count, narrowest = lines[row], lines.shape[1], math.inf
        while count and line[count - 1] != line[count - 1]:
            count -= 1
        for index in range(1, count):
            gap = float64(line[index]) - line[index - 1]
            narrowest = gap if 0 < gap < narrowest else narrowest
        if narrowest == math.inf:
            results[0, row], results[1, row] = line[0] if count else 0.0, 1.0
            continue
        peak = max(-float64(line[0]), float64(line[count - 1]))
        for n_steps in range(1, 4):  # The narrowest gap may span several steps.
            if results[1, row] == 0 and narrowest / n_steps > max(3 * precision, 2 / MAX_NUMBER) * peak:
                spacing = _refined(line, count, narrowest / n_steps)
                if spacing > 0:
                    results[0, row], results[1, row] = _least_squares(line, count, spacing, precision * peak)
        if not results[1, row]:
            return


@dataclass(frozen=True)
class Ranks:
    """Number k stands for the k-th distinct value."""

    table: np.ndarray

    @classmethod
    def fit(cls, samples: Samples) -> "tuple[Ranks, np.ndarray] | None":
        parts, valid, probe = samples.parts, samples.restorer.valid, probes(samples.working)[Lines.ALL]
        if np.count_nonzero(probe[1:] > probe[:-1]) > probe.size // 4:
            return None
        keys = _ordered(words_of(parts)) if not samples.restorer.domain.integer else parts
        distinct = np.unique(keys if valid is None else keys[valid])
        if not 0 < distinct.size <= min(MAX_RANKS, parts.size // 32):
            return None
        table = distinct if keys is parts else _ordered(distinct).view(parts.dtype)
        return cls(table), np.minimum(np.searchsorted(distinct, keys), distinct.size - 1)

    def write(self, writer: Writer) -> None:
        writer.varint(self.table.size)
        writer.extend(words_of(self.table).astype(f"<i{self.table.itemsize}").tobytes())

    @classmethod
    def read(cls, reader: Reader, restorer: Restorer) -> "Ranks":
        part = restorer.domain.part
        if not (data := reader.take(reader.varint(MAX_RANKS) * part.itemsize)):
            raise CorruptError("a frame's table of values is empty")
        return cls(np.frombuffer(data, f"<i{part.itemsize}").astype(f"i{part.itemsize}").view(part))

    def parts(self, numbers: np.ndarray, restorer: Restorer) -> np.ndarray:
        return self.table.take(numbers, mode="clip")


def _ordered(words: np.ndarray) -> np.ndarray:
    """Bit patterns of floats as integers in the same order. It is its own inverse."""
    return words ^ (words >> (8 * words.itemsize - 1) & np.iinfo(words.dtype).max)
