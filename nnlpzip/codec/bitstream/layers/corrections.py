"""Corrections move single decoded values, where a few cells stand between a frame and its promise."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import (
    CORRECTION_CODES_PER_OCTAVE,
    MAX_CORRECTION_CODE,
    MAX_CORRECTION_ROUNDS,
    OCTAVE_STEPS,
)
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.transforms.portable import power_of_two


class Corrections(NamedTuple):
    """One round."""

    positions: np.ndarray  # Flat and rising.
    codes: np.ndarray  # A correction is 2**(code / 2) in size.
    negative: np.ndarray

    def write(self, stream: EntropyStream, n_cells: int) -> None:
        count = self.positions.size
        skips = np.diff(self.positions, prepend=-1) - 1
        stream.number(count, 1, n_cells)
        stream.numbers(skips, count, 0, n_cells)
        stream.numbers(self.codes, count, -MAX_CORRECTION_CODE, MAX_CORRECTION_CODE, differences=True)
        stream.numbers(self.negative, count, 0, 1)

    @classmethod
    def read(cls, stream: EntropyStream, n_cells: int) -> "Corrections":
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


def write_corrections(stream: EntropyStream, n_cells: int, rounds: list[Corrections]) -> None:
    stream.number(len(rounds), 1, MAX_CORRECTION_ROUNDS)
    for corrections in rounds:
        corrections.write(stream, n_cells)


def read_corrections(stream: EntropyStream, n_cells: int) -> list[Corrections]:
    n_rounds = stream.number(None, 1, MAX_CORRECTION_ROUNDS)
    return [Corrections.read(stream, n_cells) for _ in range(n_rounds)]
