"""Rebuilds a column of a table from its description and its numbers."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container.parts import DecodedPart, is_lost
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes.plain import next_array
from nnlpzip.filetypes.tables.numbers import MAX_STYLES, STYLE, Styles, rounded_cells
from nnlpzip.filetypes.tables.windows import WINDOW_ROWS

MEASURED = ArrayTraits(Kind.STREAM, excerpt=True)  # Of a column that may be lossy.
MAX_DECIMALS = 22  # Up to here, a power of ten is exact in float64.


class ColumnCoding(IntEnum):
    TEXT = 0
    SCALED = 1  # Exact: integers, to be divided by a power of ten.
    ROUNDED = 2  # Lossy: floats, to be rounded to the digits of their cells.
    BY_ROW = 3  # The same, with a value for every row, so that the codec's windows are the table's.


def read_column(reader: Reader, n_rows: int, parts: Iterator[DecodedPart]) -> list[bytes]:
    coding = reader.varint(max(ColumnCoding))
    if coding == ColumnCoding.TEXT:
        return _texts(reader, n_rows)
    decimals = reader.varint(MAX_DECIMALS) if coding == ColumnCoding.SCALED else 0
    low, high = (reader.float64(), reader.float64()) if coding != ColumnCoding.SCALED else (0, 0)
    lead = reader.varint(WINDOW_ROWS - 1) if coding == ColumnCoding.BY_ROW else 0
    has_comma, formats = bool(reader.varint(1)), bytes(reader.sized()).split(b"\0", MAX_STYLES)
    indices = np.frombuffer(reader.take(n_rows), np.uint8)
    is_number = indices < MAX_STYLES
    styles = Styles(formats, has_comma, indices[is_number])
    array = next_array(parts)
    n_values = lead + n_rows if coding == ColumnCoding.BY_ROW else len(styles.indices)
    expected = ("<i8" if coding == ColumnCoding.SCALED else "<f8", (n_values,))
    is_valid = all(map(STYLE.fullmatch, formats)) and is_number.any() and styles.indices.max() < len(formats)
    if not is_valid or ((array.spec.dtype.str, array.spec.shape) != expected and not is_lost(array)):
        raise CorruptError("a column does not match its description")
    cells = np.empty(n_rows, object)
    cells[~is_number] = _texts(reader, n_rows - len(styles.indices))
    if is_lost(array):
        cells[is_number] = styles.blanks()
        return list(cells)
    values = np.concatenate([slab for _, slab in array.slabs])
    if coding == ColumnCoding.BY_ROW:
        values = values[lead:][is_number]
    if coding == ColumnCoding.SCALED:
        cells[is_number] = styles.cells(values / float(10**decimals))
    else:
        cells[is_number] = rounded_cells(values, styles, low, high)
    return list(cells)


def _texts(reader: Reader, n_cells: int) -> list[bytes]:
    cells = bytes(reader.sized()).split(b"\0", n_cells)
    if len(cells) != max(n_cells, 1):
        raise CorruptError("a column has the wrong number of cells")
    return cells[:n_cells]
