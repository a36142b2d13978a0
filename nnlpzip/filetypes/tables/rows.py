"""Finds the table in a text file, and cuts it into rows and cells that join again to the same bytes.

Text is never decoded, so any encoding that extends ASCII works. (The `csv` module would lose the quoting.)
"""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from nnlpzip.filetypes.detect import UnknownFormatError
from nnlpzip.filetypes.tables.numbers import NUMBER
from nnlpzip.system.streams import Source

DELIMITERS = b"\t;|,"  # The comma is tried last, since it may be the decimal mark.
MAX_ROW_BYTES = 1 << 22
MAX_COLUMNS = 1 << 16
_SAMPLE_BYTES = 1 << 19
_SAMPLE_ROWS = 500
_MAX_TITLE_ROWS = 200
_MISSING = re.compile(rb'[ "]*(|NA|N/A|#N/A|-?nan|-?inf|null|none|-)[ "\r\n]*', re.IGNORECASE)


class Dialect:
    def __init__(self, delimiter: bytes) -> None:
        self.delimiter = delimiter
        cell = rb'(?: *+"(?:[^"]++|"")*+"?)?[^\r\n%s]*+' % delimiter
        self._row = re.compile(rb"(?!\Z)%s(?:[%s]%s)*+\r?\n?" % (cell, delimiter, cell))
        self._cell = re.compile(rb"[%s](%s\r?\n?)" % (delimiter, cell))

    def rows(self, source: Source) -> Iterator[bytes]:
        """Each row, with its line ending, and an empty one whenever a slow pipe has no more for now.

        Stops, without reading it, at a row that is too long.
        """
        n_left = 0
        while n_left < MAX_ROW_BYTES and (text := source.peek_live(MAX_ROW_BYTES, more_than=n_left)):
            rows = self._row.findall(text) if b'"' in text else text.splitlines(keepends=True)
            is_last = len(text) < MAX_ROW_BYTES and source.ended
            is_whole = is_last or (rows[-1].endswith(b"\n") and not rows[-1].count(b'"') % 2)
            n_left = 0 if is_whole else len(rows.pop())
            source.read(len(text) - n_left)
            yield from rows
            if len(text) < MAX_ROW_BYTES and not is_last:
                yield b""

    def cells(self, row: bytes) -> list[bytes]:
        """The last cell keeps the line ending."""
        return self._cell.findall(self.delimiter + row) if b'"' in row else row.split(self.delimiter)


@dataclass(frozen=True)
class Table:
    dialect: Dialect
    names: list[str]
    n_title_rows: int  # Those above the first row of data: titles, the header, units.


def find_table(source: Source) -> Table:
    """Strict, since other text (source code, JSON, prose) must never have its numbers changed."""
    sample = source.peek_live(_SAMPLE_BYTES)
    while len(sample) < _SAMPLE_BYTES and not source.ended:  # A slow pipe's first rows must do, if they can.
        if table := _table_in(sample, is_whole=sample.endswith(b"\n")):
            return table
        sample = source.peek_live(_SAMPLE_BYTES, more_than=len(sample) + len(sample) // 4)
    if sample.count(b"\n") + sample.count(b"\r") < 8:
        sample = source.peek(MAX_ROW_BYTES - 1)
    if table := _table_in(sample, is_whole=len(source.peek(len(sample) + 1)) == len(sample)):
        return table
    raise UnknownFormatError("it is text, but holds no table of numbers")


def _table_in(sample: bytes, *, is_whole: bool) -> Table | None:
    for delimiter in DELIMITERS:
        if delimiter not in sample and delimiter != DELIMITERS[-1]:
            continue
        dialect = Dialect(bytes([delimiter]))
        rows = list(itertools.islice(dialect.rows(Source(io.BytesIO(sample))), _SAMPLE_ROWS))
        if table := _as_table(dialect, list(map(dialect.cells, rows if is_whole else rows[:-1]))):
            return table
    return None


def _as_table(dialect: Dialect, rows: list[list[bytes]]) -> Table | None:
    widths = Counter(len(row) for row in rows if any(map(NUMBER.fullmatch, row)))
    if not widths:
        return None
    ((width, n_regular),) = widths.most_common(1)
    first = next(index for index, row in enumerate(rows) if len(row) == width and any(map(NUMBER.fullmatch, row)))
    body = [row for row in rows[first:] if not all(map(_MISSING.fullmatch, row)) and not row[0].startswith(b"#")]
    opens_code = any(re.search(rb"([\[{(]|^\s*<.*>)\s*$", row[-1][-200:]) for row in rows[:first])
    is_regular = sum(len(row) == width for row in body) >= 0.9 * len(body) - 1 and 2 * n_regular > len(body)
    if opens_code or not is_regular or n_regular < 2 or first > _MAX_TITLE_ROWS or width > MAX_COLUMNS:
        return None
    if width == 1 and dialect.delimiter != b",":
        return None
    if any(re.match(rb"\s*[\[{(]", row[0]) and re.search(rb"[\]})]\s*$", b"".join(row[-2:])) for row in body[:3]):
        return None  # JSON lines, or nested lists.
    n_title_rows = first
    while (
        n_title_rows and len(rows[n_title_rows - 1]) == width and all(map(_MISSING.fullmatch, rows[n_title_rows - 1]))
    ):
        n_title_rows -= 1  # A row of missing values is data, and counts towards the windows.
    return Table(dialect, _names(rows[: first + 2], first, width), n_title_rows)


def _names(rows: list[list[bytes]], first: int, width: int) -> list[str]:
    """From the fullest of the rows just above the numbers. R's header lacks the first column."""
    titles: list[list[bytes]] = []
    for row in reversed(rows[:first]):
        if len(row) in (width, width - 1) and any(cell.strip() for cell in row):
            titles.insert(0, row)
        elif titles:
            break
    pairs = zip(rows[first], rows[-1], strict=False)
    if not titles and any(not NUMBER.fullmatch(above) and NUMBER.fullmatch(below) for above, below in pairs):
        titles = [rows[first]]  # A header with numbers in it, such as wavelengths.
    header = max(titles, key=lambda row: sum(bool(cell.strip()) for cell in row), default=[])
    texts = [cell[:256].decode("utf-8", "replace").strip('\ufeff#" \r\n') for cell in header]
    return [text or f"column {index + 1}" for index, text in enumerate([""] * (width - len(texts)) + texts)]
