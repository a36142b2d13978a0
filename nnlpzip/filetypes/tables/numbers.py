"""A column's cells as numbers and back. Each cell keeps its *style*: its decimal places, quotes and spaces."""

import decimal
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NUMBER = re.compile(
    rb'([ "]{0,32})([-+]?)([0-9]{1,40})(?:([.,])([0-9]{1,30}))?(?:([eE])[-+]?[0-9]{1,3})?([ "]{0,32}\r?\n?)'
)
STYLE = re.compile(rb'[ "]{0,32}%\+?\.([0-9]|[12][0-9]|30)([feE])[ "]{0,32}\r?\n?')  # A format for `%`.
MAX_STYLES = 255
_MIN_NUMBERS = 32  # Fewer are cheaper as text.
_MAX_WORDS = 16  # Spellings of "missing". A column with more kinds of text than this is text.
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


@dataclass(frozen=True)
class Styles:
    formats: list[bytes]
    has_comma: bool  # As the decimal mark.
    indices: np.ndarray  # uint8, one for each number.

    @property
    def decimals(self) -> np.ndarray:
        return np.array([int(STYLE.findall(style)[0][0]) for style in self.formats])[self.indices]

    @property
    def has_exponent(self) -> np.ndarray:
        return np.array([b"f" not in style for style in self.formats])[self.indices]

    def steps(self, values: np.ndarray) -> np.ndarray:
        """No less than the value of each number's last digit."""
        return np.asarray(10.0**-self.decimals * np.where(self.has_exponent, np.abs(values), 1))

    def cells(self, values: np.ndarray) -> list[bytes]:
        formats = self.formats
        cells = [formats[index] % value for index, value in zip(self.indices.tolist(), values.tolist(), strict=True)]
        return [cell.replace(b".", b",") for cell in cells] if self.has_comma else cells

    def blanks(self) -> list[bytes]:
        """The cells without their numbers."""
        blanks = [re.sub(rb"%.*[feE]", b"", style) for style in self.formats]
        return [blanks[index] for index in self.indices.tolist()]

    def __getitem__(self, kept: np.ndarray) -> "Styles":
        return Styles(self.formats, self.has_comma, self.indices[kept])


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # float64
    rows: np.ndarray  # The cell that each came from.
    styles: Styles

    def __getitem__(self, kept: np.ndarray) -> "Numbers":
        return Numbers(self.values[kept], self.rows[kept], self.styles[kept])

    def faithful(self, cells: Sequence[bytes]) -> "Numbers":
        """Those whose style gives their cell back: not 007, 1e-5, or more digits than a float64 holds."""
        pairs = zip(self.styles.cells(self.values), self.rows.tolist(), strict=True)
        return self[np.array([text == cells[row] for text, row in pairs], bool)]


def parse_column(cells: Sequence[bytes]) -> Numbers | None:
    """None for a column of text."""
    patterns = list(map(bytes.translate, cells, itertools.repeat(_DIGITS_TO_ZERO)))
    matches = {pattern: NUMBER.fullmatch(pattern) for pattern in dict.fromkeys(patterns)}
    marks = {match[4] for match in matches.values() if match} - {None}
    if sum(match is None for match in matches.values()) > _MAX_WORDS or len(marks) > 1:
        return None
    style_of = {pattern: _style(match) for pattern, match in matches.items() if match}
    formats = list(dict.fromkeys(style_of.values()))[:MAX_STYLES]
    index_of = {style: index for index, style in enumerate(formats)}
    by_pattern = {pattern: index_of.get(style_of.get(pattern, b""), MAX_STYLES) for pattern in matches}
    indices = np.array([by_pattern[pattern] for pattern in patterns], np.uint8)
    rows = np.flatnonzero(indices < MAX_STYLES)
    if len(rows) < _MIN_NUMBERS:
        return None
    values = _values([cells[row] for row in rows.tolist()])
    return Numbers(values, rows, Styles(formats, b"," in marks, indices[rows]))[np.isfinite(values)]


def rounded_cells(values: np.ndarray, styles: Styles, low: float, high: float) -> list[bytes]:
    """Each value in its style. One that rounding would take out of `low` to `high` is rounded the other way."""
    cells = styles.cells(values)
    with np.errstate(all="ignore"):
        steps = styles.steps(values)
        is_near = (low <= values) & (values <= high) & ((values - steps < low) | (values + steps > high))
    near = np.flatnonzero(is_near)
    shown = _values([cells[index] for index in near.tolist()])
    outside = near[(shown < low) | (shown > high)]
    some = styles[outside]
    inward = [
        _rounded_away(value, int(decimals), has_exponent, up=text_value < low)
        for value, decimals, has_exponent, text_value in zip(
            values[outside], some.decimals, some.has_exponent, shown[(shown < low) | (shown > high)], strict=True
        )
    ]
    for index, cell in zip(outside.tolist(), some.cells(np.array(inward)), strict=True):
        cells[index] = cell
    return cells


def _rounded_away(value: float, decimals: int, has_exponent: bool, *, up: bool) -> float:
    exact = decimal.Decimal(value)
    step = decimal.Decimal(1).scaleb((exact.adjusted() if has_exponent else 0) - decimals)
    return float(exact.quantize(step, decimal.ROUND_CEILING if up else decimal.ROUND_FLOOR, decimal.Context(prec=400)))


def _style(number: re.Match[bytes]) -> bytes:
    before, sign, _, _, fraction, exponent, after = number.groups()
    return b"%s%%%s.%d%s%s" % (before, sign.strip(b"-"), len(fraction or b""), exponent or b"f", after)


def _values(cells: list[bytes]) -> np.ndarray:
    return np.array(list(map(float, b" ".join(cells).replace(b",", b".").replace(b'"', b" ").split())), np.float64)
