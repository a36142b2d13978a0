"""CSV and TSV, in blocks of rows. Columns of measurements become arrays, and all other text is kept as it is."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.parts import ArraySource, DecodedPart, Part, from_memory, is_lost
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes.base import Intake, Outlet
from nnlpzip.filetypes.plain import concatenate, next_bytes
from nnlpzip.filetypes.tables.columns import MEASURED, read_column
from nnlpzip.filetypes.tables.numbers import parse_column
from nnlpzip.filetypes.tables.rows import MAX_COLUMNS, Table, find_table
from nnlpzip.filetypes.tables.windows import RowSpan
from nnlpzip.limits import MAX_PART_BYTES
from nnlpzip.system.streams import Sink, Source

_NO_DATA = re.compile(rb'#|[ ",;|\t]*(grand |sub)?(totals?|sum|mean|average)[ ":]*[,;|\t]', re.IGNORECASE)
_MAX_CELLS = 1 << 21  # Frozen, as is the next: restoring refuses a larger block.
_MAX_TEXT_BYTES = 1 << 26
_MAX_DESCRIPTION_BYTES = 1 << 28


@dataclass(frozen=True)
class _Block:
    span: RowSpan  # Of the rows that have a cell for each column.
    columns: list[tuple[bytes, ...]]
    others: list[tuple[int, bytes]]  # Titles, comments, totals and ragged rows, each with the number of rows before it.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    from nnlpzip.filetypes.tables.column_writer import write_column  # Restoring must not import the encoder.

    table = find_table(source)
    delimiter = table.dialect.delimiter
    for block in _blocks(source, table):
        out = Writer(delimiter)
        for count in (block.span.n_rows, len(block.columns), len(block.others)):
            out.varint(count)
        for position, text in block.others:
            out.varint(position)
            out.sized(text)
        columns = zip(table.names, block.columns, strict=False)
        arrays = [
            write_column(out, name, cells, block.span, intake.target_for(name), delimiter) for name, cells in columns
        ]
        yield from (bytes(out[start : start + MAX_PART_BYTES]) for start in range(0, len(out) + 1, MAX_PART_BYTES))
        yield from filter(None, arrays)
    if source.peek(1):
        yield b""
        yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    follows_gap = False
    for part in parts:
        follows_gap = not isinstance(part, bytes) and (follows_gap or is_lost(part))
        if follows_gap:  # The numbers of a block whose description is lost.
            continue
        if not isinstance(part, bytes):
            raise CorruptError("a table holds a stray array")
        if not part:
            break
        description = bytearray(part)
        while len(part) == MAX_PART_BYTES and len(description) <= _MAX_DESCRIPTION_BYTES:
            description += (part := next_bytes(parts))
        _restore_block(Reader(description), _with_lasting_loss(parts), sink)
    concatenate(parts, sink)


def _with_lasting_loss(parts: Iterator[DecodedPart]) -> Iterator[DecodedPart]:
    """A file that is cut short ends in one lost part, which stands for all that a block still needs."""
    for part in parts:
        yield part
        if is_lost(part):
            yield from (next(parts, part) for _ in itertools.count())


def numeric_columns(source: Source) -> Iterator[ArraySource]:
    """The numbers of each block's columns, row by row, however `split` would code them."""
    table = find_table(source)
    for block in _blocks(source, table):
        for name, cells in zip(table.names, block.columns, strict=False):
            if numbers := parse_column(cells):
                yield from_memory(block.span.by_row(numbers), name, MEASURED)


def _blocks(source: Source, table: Table) -> Iterator[_Block]:
    """No block crosses the border between two stretches, so a promise that holds in each holds in the stretch."""
    width = len(table.names)
    most_rows = min(STRETCH_SAMPLES, 1 << (_MAX_CELLS // width).bit_length() - 1)
    rows = table.dialect.rows(source)
    others = [(0, row) for row in itertools.islice(filter(None, rows), table.n_title_rows)]
    regular: list[list[bytes]] = []
    n_done, n_bytes = 0, 0
    for row in rows:
        cells = table.dialect.cells(row)
        if row and len(cells) == width and b"\0" not in row and not _NO_DATA.match(row):
            regular.append(cells)
            n_done += 1
        elif row:
            others.append((len(regular), row))
        n_bytes += len(row)
        is_full = (regular and n_done % most_rows == 0) or n_bytes > _MAX_TEXT_BYTES or len(others) >= _MAX_CELLS
        if is_full or (not row and (regular or others)):
            yield _block(regular, others, n_done, is_last=False)
            regular, others, n_bytes = [], [], 0
    if regular or others:
        yield _block(regular, others, n_done, is_last=True)


def _block(regular: list[list[bytes]], others: list[tuple[int, bytes]], n_done: int, *, is_last: bool) -> _Block:
    span = RowSpan(n_done - len(regular), len(regular), is_last)
    return _Block(span, list(zip(*regular, strict=True)), others)


def _restore_block(reader: Reader, parts: Iterator[DecodedPart], sink: Sink) -> None:
    delimiter, n_rows = bytes(reader.take(1)), reader.varint(STRETCH_SAMPLES)
    n_columns = reader.varint(min(MAX_COLUMNS, _MAX_CELLS // max(n_rows, 1)))
    others = [(reader.varint(n_rows), bytes(reader.sized())) for _ in range(reader.varint(_MAX_CELLS))]
    columns = [read_column(reader, n_rows, parts) for _ in range(n_columns)]
    if reader.n_left:
        raise CorruptError("the description of a table has bytes left over")
    rows = map(delimiter.join, zip(*columns, strict=True))
    n_written = 0
    for position, text in others:
        sink.write(b"".join(itertools.islice(rows, max(position - n_written, 0))) + text)
        n_written = position
    sink.write(b"".join(rows))
