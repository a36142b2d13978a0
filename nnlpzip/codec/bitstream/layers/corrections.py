"""Corrections move single decoded values, where a few cells stand between a frame and its promise."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, power_of_two

MAX_ROUNDS = 8  # Of corrections in one stack.
CORRECTION_CODES_PER_OCTAVE = 2
MAX_CORRECTION_CODE = 1070 * CORRECTION_CODES_PER_OCTAVE  # Reaches float64's denormals.


class Corrections(NamedTuple):
    """One round."""

    positions: np.ndarray  # Flat and rising.
    codes: np.ndarray  # A correction is 2**(code / 2) in size.
    negative: np.ndarray

    @classmethod
    def towards(cls, positions: np.ndarray, errors: np.ndarray) -> "Corrections":
        """The corrections nearest to `errors`, none of which is zero."""
        octaves = np.log2(np.abs(errors, dtype=np.float64))
        codes = np.rint(octaves * CORRECTION_CODES_PER_OCTAVE).clip(-MAX_CORRECTION_CODE, MAX_CORRECTION_CODE)
        return cls(positions, codes.astype(np.int64), errors < 0)

    def write(self, stream: Stream, n_cells: int) -> None:
        count = self.positions.size
        skips = np.diff(self.positions, prepend=-1) - 1
        stream.number(count, 1, n_cells)
        stream.numbers(skips, count, 0, n_cells)
        stream.numbers(self.codes, count, -MAX_CORRECTION_CODE, MAX_CORRECTION_CODE, differences=True)
        stream.numbers(self.negative, count, 0, 1)

    @classmethod
    def read(cls, stream: Stream, n_cells: int) -> "Corrections":
        count = stream.number(None, 1, n_cells)
        skips = stream.numbers(None, count, 0, n_cells)
        codes = stream.numbers(None, count, -MAX_CORRECTION_CODE, MAX_CORRECTION_CODE, differences=True)
        negative = stream.numbers(None, count, 0, 1) > 0
        positions = np.minimum((skips + 1).cumsum() - 1, n_cells - 1)
        return cls(positions, codes, negative)

    def apply(self, estimate: np.ndarray, domain: Domain) -> np.ndarray:
        """In place. A correction starts from what the cell would decode to. Return the cells' new estimates."""
        sizes = power_of_two(self.codes * (OCTAVE_STEPS // CORRECTION_CODES_PER_OCTAVE)).astype(estimate.dtype)
        cells = estimate.reshape(-1)
        decoded = domain.to_working(domain.to_parts(cells[self.positions]))
        corrected = decoded + np.where(self.negative, -sizes, sizes)
        cells[self.positions] = corrected
        return corrected


def code_corrections(stream: Stream, n_cells: int, rounds: list[Corrections]) -> None:
    stream.number(len(rounds), 1, MAX_ROUNDS)
    for corrections in rounds:
        corrections.write(stream, n_cells)


def read_corrections(stream: Stream, n_cells: int) -> list[Corrections]:
    n_rounds = stream.number(None, 1, MAX_ROUNDS)
    return [Corrections.read(stream, n_cells) for _ in range(n_rounds)]
