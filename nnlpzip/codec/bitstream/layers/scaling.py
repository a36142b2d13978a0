"""Takes a layer's samples to float32 in units near its step, and back."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.constants import (
    LINE_GAIN_CODES_PER_OCTAVE,
    MAX_LINE_GAIN_CODE,
    MAX_OFFSET,
    OCTAVE_STEPS,
    OFFSET_FRACTION,
)
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.gain_map import GainMap
from nnlpzip.codec.bitstream.layers.header import LayerHeader
from nnlpzip.codec.bitstream.transforms.portable import power_of_two
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, convert, load_up_to, store_up_to


class LineScales(NamedTuple):
    """An offset and a gain for each row (the first axis), or for each column (the other axes together)."""

    offsets: np.ndarray  # In sixteenths of the line's own unit.
    codes: np.ndarray  # Code c is the gain 2**(-c / 2).


def gains_of(codes: np.ndarray) -> np.ndarray:
    return power_of_two(codes * -(OCTAVE_STEPS // LINE_GAIN_CODES_PER_OCTAVE))


def _write_lines(stream: EntropyStream, lines: LineScales | None) -> None:
    if lines is None:
        stream.number(0, 0, 1)
        return
    count = len(lines.codes)
    stream.number(1, 0, 1)
    stream.numbers(lines.offsets, count, -MAX_OFFSET, MAX_OFFSET)
    stream.numbers(lines.codes, count, 0, MAX_LINE_GAIN_CODE)


def _read_lines(stream: EntropyStream, count: int) -> LineScales | None:
    if not stream.number(None, 0, 1):
        return None
    offsets = stream.numbers(None, count, -MAX_OFFSET, MAX_OFFSET)
    codes = stream.numbers(None, count, 0, MAX_LINE_GAIN_CODE)
    return LineScales(offsets, codes)


class LayerScaling:
    """value = scaled * row's unit * column's gain + column's offset + row's offset, or else by a gain map."""

    def __init__(
        self,
        real: np.dtype,
        exponent: int,
        offset: int,
        rows: LineScales | None = None,
        columns: LineScales | None = None,
        gain_map: GainMap | None = None,
    ) -> None:
        self.real = real
        self.exponent = exponent
        self.offset = offset
        self.rows = rows
        self.columns = columns
        self.gain_map = gain_map
        self.unit = math.ldexp(1, exponent)
        self._centre = offset * self.unit / OFFSET_FRACTION
        self._by_row = self._row_table()
        self._by_column = self._column_table()

    def _row_table(self) -> np.ndarray:
        """The rows' units, and then their offsets, which include the layer's. One row may stand for all."""
        if self.rows is None:
            return np.array([[self.unit], [self._centre]], self.real)
        units = self.unit * gains_of(self.rows.codes)
        offsets = self._centre + self.rows.offsets * units / OFFSET_FRACTION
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

    def write(self, stream: EntropyStream) -> None:
        if self.gain_map is not None:
            self.gain_map.write(stream)
        elif self.by_lines:
            _write_lines(stream, self.rows)
            _write_lines(stream, self.columns)

    @classmethod
    def read(cls, stream: EntropyStream, header: LayerHeader, shape: tuple[int, ...], real: np.dtype) -> "LayerScaling":
        if header.mapped:
            return cls(real, header.exponent, header.offset, gain_map=GainMap.read(stream, math.prod(shape)))
        if not header.scaled:
            return cls(real, header.exponent, header.offset)
        rows = _read_lines(stream, shape[0])
        columns = _read_lines(stream, math.prod(shape[1:]))
        return cls(real, header.exponent, header.offset, rows, columns)

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.gain_map is not None:
            return self.gain_map.apply(values, self.unit, self._centre)
        scaled = np.empty(values.shape, float32)
        _rescale(values.reshape(-1), scaled.reshape(-1), self._by_row, self._by_column, False)
        return scaled

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """May overwrite `scaled`."""
        if self.gain_map is not None:
            return self.gain_map.undo(scaled, self.unit, self._centre, self.real)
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
