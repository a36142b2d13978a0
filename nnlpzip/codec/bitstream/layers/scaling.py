"""Takes a layer's samples to float32 in units near its step, and back."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.header import MAX_OFFSET, OFFSET_FRACTION, Header
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, power_of_two
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, convert, load_up_to, store_up_to

GAIN_CODES_PER_OCTAVE = 2
MAX_GAIN_CODE = 400 * GAIN_CODES_PER_OCTAVE


class Lines(NamedTuple):
    """An offset and a gain for each row (the first axis), or for each column (the other axes together)."""

    offsets: np.ndarray  # In sixteenths of the line's own unit.
    codes: np.ndarray  # Code c is the gain 2**(-c / 2).


def gains_of(codes: np.ndarray) -> np.ndarray:
    return power_of_two(codes * -(OCTAVE_STEPS // GAIN_CODES_PER_OCTAVE))


def codes_for(gains: np.ndarray) -> np.ndarray:
    """The codes of the largest gains that are at most these, and at most 1."""
    return np.ceil(np.log2(np.maximum(gains, 1e-300)) * -GAIN_CODES_PER_OCTAVE).clip(0, MAX_GAIN_CODE).astype(np.int64)


def offset_code(mean: np.ndarray | float, unit: np.ndarray | float) -> np.ndarray:
    return np.rint(np.clip(mean / unit * OFFSET_FRACTION, -MAX_OFFSET, MAX_OFFSET)).astype(np.int64)


def code_lines(stream: Stream, count: int, lines: Lines | None) -> Lines | None:
    if not stream.number(int(lines is not None) if stream.encoding else None, 0, 1):
        return None
    offsets = stream.numbers(lines and lines.offsets, count, -MAX_OFFSET, MAX_OFFSET)
    return Lines(offsets, stream.numbers(lines and lines.codes, count, 0, MAX_GAIN_CODE))


class Scaling:
    def __init__(
        self, real: np.dtype, exponent: int, offset: int, rows: Lines | None = None, columns: Lines | None = None
    ) -> None:
        self.real, self.exponent, self.offset, self.rows, self.columns = real, exponent, offset, rows, columns
        self.unit = math.ldexp(1, exponent)
        units, offsets = np.array([[self.unit], [offset * self.unit / OFFSET_FRACTION]])
        if rows is not None:
            units = self.unit * gains_of(rows.codes)
            offsets = offsets + rows.offsets * units / OFFSET_FRACTION
        gains = np.empty(0) if columns is None else gains_of(columns.codes)
        column_offsets = gains if columns is None else columns.offsets * (self.unit * gains) / OFFSET_FRACTION
        self._by_row, self._by_column = np.array([units, offsets], real), np.array([gains, column_offsets], real)

    @property
    def by_lines(self) -> bool:
        return self.rows is not None or self.columns is not None

    def write(self, stream: Stream) -> None:
        for lines in (self.rows, self.columns) if self.by_lines else ():
            code_lines(stream, 0 if lines is None else len(lines.codes), lines)

    @classmethod
    def read(cls, stream: Stream, header: Header, shape: tuple[int, ...], real: np.dtype) -> "Scaling":
        lines = [code_lines(stream, count, None) for count in (shape[0], math.prod(shape[1:])) if header.scaled]
        return cls(real, header.exponent, header.offset, *lines)

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = np.empty(values.shape, float32)
        _rescale(values.reshape(-1), scaled.reshape(-1), self._by_row, self._by_column, False)
        return scaled

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """May overwrite `scaled`."""
        values = scaled if self.real == scaled.dtype else np.empty(scaled.shape, self.real)
        _rescale(values.reshape(-1), scaled.reshape(-1), self._by_row, self._by_column, True)
        return values


@kernel
def _rescale(values: np.ndarray, scaled: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, undo: bool) -> None:
    """Both tables hold gains and then offsets. One row stands for all, and there may be no columns."""
    n_columns = by_column.shape[1]
    width = n_columns or values.size // by_row.shape[1]
    for row in range(values.size // width):
        line = min(row, by_row.shape[1] - 1)
        gain, offset = by_row[0, line], by_row[1, line]
        for x in range(0, width, LANES):
            at, left = row * width + x, width - x
            if undo:
                cells = convert(load_up_to(scaled, at, left), values.dtype) * gain
                if n_columns:
                    cells = cells * load_up_to(by_column, x, left) + load_up_to(by_column, n_columns + x, left)
                store_up_to(values, at, cells + offset, left)
            else:
                cells = load_up_to(values, at, left) - offset
                if n_columns:
                    cells = (cells - load_up_to(by_column, n_columns + x, left)) / load_up_to(by_column, x, left)
                store_up_to(scaled, at, convert(cells / gain, float32), left)
