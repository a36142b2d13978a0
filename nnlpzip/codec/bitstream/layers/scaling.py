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

LINE_GAIN_CODES_PER_OCTAVE = 2
MAX_LINE_GAIN_CODE = 400 * LINE_GAIN_CODES_PER_OCTAVE  # The least gain of a row or column is 2**-400.


class Lines(NamedTuple):
    """An offset and a gain for each row (the first axis), or for each column (the other axes together)."""

    offsets: np.ndarray  # In sixteenths of the line's own unit.
    codes: np.ndarray  # Code c is the gain 2**(-c / 2).


def gains_of(codes: np.ndarray) -> np.ndarray:
    return power_of_two(codes * -(OCTAVE_STEPS // LINE_GAIN_CODES_PER_OCTAVE))


def _write_lines(stream: Stream, lines: Lines | None) -> None:
    if lines is None:
        stream.number(0, 0, 1)
        return
    count = len(lines.codes)
    stream.number(1, 0, 1)
    stream.numbers(lines.offsets, count, -MAX_OFFSET, MAX_OFFSET)
    stream.numbers(lines.codes, count, 0, MAX_LINE_GAIN_CODE)


def _read_lines(stream: Stream, count: int) -> Lines | None:
    if not stream.number(None, 0, 1):
        return None
    offsets = stream.numbers(None, count, -MAX_OFFSET, MAX_OFFSET)
    codes = stream.numbers(None, count, 0, MAX_LINE_GAIN_CODE)
    return Lines(offsets, codes)


class Scaling:
    """value = scaled * row's unit * column's gain + column's offset + row's offset"""

    def __init__(
        self, real: np.dtype, exponent: int, offset: int, rows: Lines | None = None, columns: Lines | None = None
    ) -> None:
        self.real = real
        self.exponent = exponent
        self.offset = offset
        self.rows = rows
        self.columns = columns
        self.unit = math.ldexp(1, exponent)
        self._by_row = self._row_table()
        self._by_column = self._column_table()

    def _row_table(self) -> np.ndarray:
        """The rows' units, and then their offsets, which include the layer's. One row may stand for all."""
        offset = self.offset * self.unit / OFFSET_FRACTION
        if self.rows is None:
            return np.array([[self.unit], [offset]], self.real)
        units = self.unit * gains_of(self.rows.codes)
        offsets = offset + self.rows.offsets * units / OFFSET_FRACTION
        return np.array([units, offsets], self.real)

    def _column_table(self) -> np.ndarray:
        """The columns' gains, and then their offsets. It is empty if they have none."""
        if self.columns is None:
            return np.empty((2, 0), self.real)
        gains = gains_of(self.columns.codes)
        offsets = self.columns.offsets * (self.unit * gains) / OFFSET_FRACTION
        return np.array([gains, offsets], self.real)

    @property
    def by_lines(self) -> bool:
        return self.rows is not None or self.columns is not None

    def write(self, stream: Stream) -> None:
        if self.by_lines:
            _write_lines(stream, self.rows)
            _write_lines(stream, self.columns)

    @classmethod
    def read(cls, stream: Stream, header: Header, shape: tuple[int, ...], real: np.dtype) -> "Scaling":
        if not header.scaled:
            return cls(real, header.exponent, header.offset)
        rows = _read_lines(stream, shape[0])
        columns = _read_lines(stream, math.prod(shape[1:]))
        return cls(real, header.exponent, header.offset, rows, columns)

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
    n_columns = by_column.shape[1]
    width = n_columns or values.size // by_row.shape[1]
    for row in range(values.size // width):
        line = min(row, by_row.shape[1] - 1)
        gain, offset = by_row[0, line], by_row[1, line]
        for x in range(0, width, LANES):
            at = row * width + x
            left = width - x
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


_LEAST_GAIN = 1e-300  # Encoder only: keeps a logarithm finite, far below the least gain that has a code.


def codes_for(gains: np.ndarray) -> np.ndarray:
    """The codes of the largest gains that are at most these, and at most 1."""
    octaves = np.log2(np.maximum(gains, _LEAST_GAIN))
    return np.ceil(octaves * -LINE_GAIN_CODES_PER_OCTAVE).clip(0, MAX_LINE_GAIN_CODE).astype(np.int64)


def offset_code(mean: np.ndarray | float, unit: np.ndarray | float) -> np.ndarray:
    """The offset that is nearest to `mean`."""
    return np.rint(np.clip(mean / unit * OFFSET_FRACTION, -MAX_OFFSET, MAX_OFFSET)).astype(np.int64)
