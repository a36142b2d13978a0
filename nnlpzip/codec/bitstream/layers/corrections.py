"""Corrections move single decoded values, where a few cells stand between a frame and its promise."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, power_of_two

MAX_ROUNDS = 8
CODES_PER_OCTAVE = 2
MAX_CODE = 1070 * CODES_PER_OCTAVE


class Corrections(NamedTuple):
    positions: np.ndarray  # Flat and rising.
    codes: np.ndarray  # A correction is 2**(code / 2) in size.
    negative: np.ndarray

    @classmethod
    def towards(cls, positions: np.ndarray, errors: np.ndarray) -> "Corrections":
        codes = np.rint(np.log2(np.abs(errors, dtype=np.float64)) * CODES_PER_OCTAVE).clip(-MAX_CODE, MAX_CODE)
        return cls(positions, codes.astype(np.int64), errors < 0)

    def apply(self, estimate: np.ndarray, domain: Domain) -> np.ndarray:
        """In place. A correction starts from what the cell would decode to. Return the cells' new estimates."""
        sizes = power_of_two(self.codes * (OCTAVE_STEPS // CODES_PER_OCTAVE)).astype(estimate.dtype)
        cells = estimate.reshape(-1)
        moved = domain.to_working(domain.to_parts(cells[self.positions])) + np.where(self.negative, -sizes, sizes)
        cells[self.positions] = moved
        return moved


def code_corrections(stream: Stream, n_cells: int, rounds: list[Corrections] | None) -> list[Corrections]:
    coded = []
    for index in range(stream.number(rounds and len(rounds), 1, MAX_ROUNDS)):  # type: ignore[arg-type]
        given = rounds[index] if rounds else None
        count = stream.number(given and given.positions.size, 1, n_cells)
        skips = stream.numbers(given and np.diff(given.positions, prepend=-1) - 1, count, 0, n_cells)
        codes = stream.numbers(given and given.codes, count, -MAX_CODE, MAX_CODE, differences=True)
        negative = stream.numbers(given and given.negative, count, 0, 1) > 0
        coded.append(Corrections(np.minimum((skips + 1).cumsum() - 1, n_cells - 1), codes, negative))
    return coded
