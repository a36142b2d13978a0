"""Numbers floats that were once integers, by their place on a lattice."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.codecs import NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_LATTICE_SLOTS_PER_CELL
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.numberings.base import check_part_type
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


class LatticeLines(IntEnum):
    """What shares a lattice."""

    ALL = 0
    ROWS = 1  # Each index of the first axis.
    COLUMNS = 2  # Each index of the last.

    def count_in(self, shape: tuple[int, ...]) -> int:
        return (1, shape[0], shape[-1])[self]

    def of(self, array: np.ndarray) -> np.ndarray:
        """A view, (line, cell)."""
        if self == LatticeLines.COLUMNS:
            return array.reshape(-1, array.shape[-1]).T
        return array.reshape(len(array) if self == LatticeLines.ROWS else 1, -1)


@dataclass(frozen=True)
class Lattices:
    """Number k stands for origin + k * spacing, rounded to the type. A fix is then added to its bit pattern."""

    kind: ClassVar[NumberingKind] = NumberingKind.FITTED_LATTICE
    lines: LatticeLines
    origins: np.ndarray
    spacings: np.ndarray
    fixes: np.ndarray  # None at all, or one for each slot in use.

    def slots(self, numbers: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each valid cell's slot, and which slots are in use. Equal values share one, unless the lattice is sparse."""
        most_slots = MAX_LATTICE_SLOTS_PER_CELL * numbers.size
        lines = self.lines.of(numbers if valid is None else numbers * valid)
        lows = lines.min(1)
        spans = np.minimum(lines.max(1) - lows, most_slots) + 1
        if spans.sum() > most_slots:
            count = numbers.size if valid is None else np.count_nonzero(valid)
            return np.arange(count), np.ones(count, bool)
        first_slots = spans.cumsum() - spans
        slots = np.empty_like(numbers)
        self.lines.of(slots)[:] = lines + (first_slots - lows)[:, None]
        slots = slots.reshape(-1) if valid is None else slots[valid]
        used = np.zeros(spans.sum(), bool)
        used[slots] = True
        return slots, used

    def write(self, writer: Writer) -> None:
        pairs, choices = np.unique(np.stack([self.origins, self.spacings], axis=1), axis=0, return_inverse=True)
        n_choices = choices.size if len(pairs) > 1 else 0
        writer.varint(self.lines)
        writer.varint(len(pairs))
        writer.varint(self.fixes.size)
        writer.extend(pairs.astype("<f8").tobytes())
        writer.sized(pack_numbers(choices.ravel()[:n_choices], self.fixes))

    @classmethod
    def read(cls, reader: Reader, header: SamplesHeader) -> "Lattices":
        check_part_type(header, integer=False)
        shape = header.working_shape
        lines = LatticeLines(reader.varint(max(LatticeLines)))
        n_lines = lines.count_in(shape)
        n_pairs = reader.varint(n_lines)
        n_fixes = reader.varint(math.prod(shape))
        if not n_pairs:
            raise CorruptError("a frame's table of lattices is empty")
        pairs = np.frombuffer(reader.take(16 * n_pairs), "<f8").reshape(-1, 2)
        n_choices = n_lines if n_pairs > 1 else 0
        choices, fixes = unpack_numbers(reader.sized(), n_choices, n_fixes)
        choices = choices.clip(0, n_pairs - 1) if n_choices else np.zeros(n_lines, int64)
        origins, spacings = pairs[choices].T
        return cls(lines, origins, spacings, fixes)

    def parts(self, numbers: np.ndarray, header: SamplesHeader) -> np.ndarray:
        part = header.domain.part
        points = np.empty(numbers.shape, np.float32 if part.itemsize < 8 else float64)
        self.lines.of(points)[:] = self.lines.of(numbers) * self.spacings[:, None] + self.origins[:, None]
        parts = points.astype(part, copy=False)
        if self.fixes.size:
            self._add_fixes(words_of(parts), numbers, header.valid)
        return parts

    def _add_fixes(self, words: np.ndarray, numbers: np.ndarray, valid: np.ndarray | None) -> None:
        slots, used = self.slots(numbers, valid)
        if np.count_nonzero(used) != self.fixes.size:
            raise CorruptError("a frame's fixes do not match its values")
        table = np.zeros(used.size, words.dtype)
        table[used] = self.fixes
        cells = ... if valid is None else valid.reshape(-1)
        words.reshape(-1)[cells] += table[slots]
