"""Decides how each column of a table is coded, and writes the description that `columns` reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.frame import Moments
from nnlpzip.codec.encoder.promises.bands import MIN_LENGTH
from nnlpzip.codec.encoder.promises.regions import MIN_REGION_VALUES, TILE_SLACK_DB
from nnlpzip.codec.encoder.promises.relative import DEFAULT_SHARE
from nnlpzip.codec.encoder.samples import ordinary_moments
from nnlpzip.container.parts import ArraySource, from_memory
from nnlpzip.filetypes.datasets.conventions import is_coordinate_name
from nnlpzip.filetypes.tables.columns import MAX_DECIMALS, MEASURED, ColumnCoding
from nnlpzip.filetypes.tables.numbers import MAX_STYLES, Numbers, parse_column
from nnlpzip.filetypes.tables.windows import RowSpan
from nnlpzip.settings import Target

_MAX_LEVELS = 16  # A column with so few distinct values holds categories.
_RUN_ROWS = 20  # A column that turns back at most once in so many rows is a time or a position.
_SAFETY = 1.001  # Keeps an error off the bound itself, where the binary value of a decimal could pass it.
_ONE_SIGN_RULE = Target("rel_error", DEFAULT_SHARE)


def write_column(
    out: Writer, name: str, cells: Sequence[bytes], span: RowSpan, target: Target, delimiter: bytes
) -> ArraySource | None:
    """Describe a column's cells, and return the array that holds its numbers, if it has one."""
    array = None
    if numbers := parse_column(cells):
        n_promised = span.most_counts(numbers)
        numbers = numbers.faithful(cells)
        # The first row may be a header made of numbers, and the last may hold totals, which must not set the scale.
        numbers = numbers[(numbers.rows > 0) & (numbers.rows < len(cells) - 1)]
        if len(numbers.rows) and _may_be_lossy(name, numbers, target, delimiter):
            lossy = _guarded(numbers, span, n_promised) if _needs_rows(numbers, span, target) else numbers
            array = _write_lossy(out, name, lossy, span, target) if len(lossy.rows) else None
            numbers = lossy if array else numbers
        if len(numbers.rows) and array is None:
            array = _write_scaled(out, name, numbers)
    if numbers is None or array is None:
        out.append(ColumnCoding.TEXT)
        out.sized(b"\0".join(cells))
        return None
    out.append(numbers.styles.has_comma)
    out.sized(b"\0".join(numbers.styles.formats))
    indices = np.full(len(cells), MAX_STYLES, np.uint8)
    indices[numbers.rows] = numbers.styles.indices
    out.extend(indices.tobytes())
    out.sized(b"\0".join(cells[row] for row in np.flatnonzero(indices == MAX_STYLES).tolist()))
    return array


def _needs_rows(numbers: Numbers, span: RowSpan, target: Target) -> bool:
    """Whether the codec must see the windows. The default keeps so few numbers exact, if they come without gaps."""
    return target.metric == "snr" and not span.has_one_window and (target.named or len(numbers.rows) >= MIN_LENGTH)


def _guarded(numbers: Numbers, span: RowSpan, n_promised: np.ndarray) -> Numbers:
    """Without those of a window that has the promise, but of which the codec would see too little to keep it."""
    is_overlooked = (span.counts(numbers) < MIN_REGION_VALUES) & (n_promised >= MIN_REGION_VALUES)
    return numbers[~is_overlooked[span.windows_of(numbers)]]


def _write_lossy(out: Writer, name: str, numbers: Numbers, span: RowSpan, target: Target) -> ArraySource | None:
    """The coding and its parameters. None, with nothing written, if the target leaves nothing to gain."""
    decimals, scaled = _as_integers(numbers)
    moments = ordinary_moments(numbers.values, MEASURED)
    allowed = np.broadcast_to(_allowed_errors(target, moments, numbers.values), numbers.values.shape)
    least_useful = 0 if scaled is None else 0.75 / 10**decimals  # With less, exact costs no more.
    if not moments.count or not np.median(allowed[numbers.values != 0]) > least_useful:
        return None
    needs_rows = _needs_rows(numbers, span, target)
    out.append(ColumnCoding.BY_ROW if needs_rows else ColumnCoding.ROUNDED)
    out.float64(moments.low)
    out.float64(moments.high)
    slack = _slack(numbers, target, allowed)
    if needs_rows:
        out.varint(span.lead)
        slack = max(slack, _window_slack(numbers, span, target, moments))
    traits = MEASURED
    if not target.named:
        one_percent = _allowed_errors(_ONE_SIGN_RULE, moments, numbers.values)
        traits = replace(traits, relative_slack=_slack(numbers, _ONE_SIGN_RULE, one_percent))
    array = from_memory(span.by_row(numbers) if needs_rows else numbers.values, name, traits)
    at_peak = replace(numbers, values=np.full_like(numbers.values, moments.peak))  # No decoded value is larger.
    return replace(array, slack=slack, rounding=float(_roundings(at_peak).max()))


def _write_scaled(out: Writer, name: str, numbers: Numbers) -> ArraySource | None:
    """The exact coding and its parameter. None, with nothing written, if text is best."""
    decimals, scaled = _as_integers(numbers)
    if scaled is None:
        return None
    out.extend((ColumnCoding.SCALED, decimals))
    return replace(from_memory(scaled, name, ArrayTraits(Kind.STREAM, exact=True)), unit=10.0**-decimals)


def _may_be_lossy(name: str, numbers: Numbers, target: Target, delimiter: bytes) -> bool:
    values, styles = numbers.values, numbers.styles
    if target.metric == "lossless" or is_coordinate_name(name):
        return False
    if np.all((values == np.rint(values)) & (~styles.has_exponent | (np.abs(values) < 2**53))):
        return False  # Integers; not 6.02e+23, which is whole only because it is large.
    n_rises, n_falls = np.sum(values[1:] > values[:-1]), np.sum(values[1:] < values[:-1])
    if _RUN_ROWS * min(n_rises, n_falls) <= max(n_rises, n_falls):
        return False  # A time or a position, even if it starts again for each station or trial.
    if not target.by_name and len(np.unique(values)) <= _MAX_LEVELS:
        return False
    # Where 1.234 or 1,234 may be a thousand and more, the column may be one of integers.
    is_marked = styles.decimals > 0
    is_foreign = styles.has_comma or delimiter == b";" or not is_marked.all()
    is_thousands = (styles.decimals == 3) & (np.abs(values) >= 1) & (np.abs(values) < 1000)
    return not (is_foreign and is_thousands[is_marked].all())


def _as_integers(numbers: Numbers) -> tuple[int, np.ndarray | None]:
    """The values times a power of ten, if that gives them back exactly and does not make most of them longer."""
    each = numbers.styles.decimals
    decimals = int(each.max())
    if decimals > min(MAX_DECIMALS, np.median(each) + 3) or np.abs(numbers.values).max() >= 2**53 / 10**decimals:
        return 0, None
    scaled = np.rint(numbers.values * float(10**decimals)).astype("<i8")
    is_exact = (scaled / float(10**decimals)).tobytes() == numbers.values.tobytes()
    return decimals, scaled if is_exact else None


def _allowed_errors(target: Target, moments: Moments, values: np.ndarray) -> np.ndarray | float:
    """One for all the values, or one for each."""
    if target.metric == "rel_error":
        allowed = np.maximum(target.value * np.abs(values), target.floor)
        return np.where(allowed > 0, allowed, np.inf)  # A zero is exact, so rounding adds nothing to it.
    if target.metric in ("snr", "psnr"):
        scale = moments.deviation if target.metric == "snr" else moments.high - moments.low
        return float(scale * 10 ** (-target.value / 20))
    return np.inf if target.metric == "bits" else target.value


def _roundings(numbers: Numbers) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(numbers.styles.steps(numbers.values) / 2 + np.abs(np.spacing(numbers.values)))


def _slack(numbers: Numbers, target: Target, allowed: np.ndarray | float) -> float:
    """By how much rounding to the cells' digits may multiply the error."""
    if target.metric == "bits":  # A budget does not say how small the error will be.
        return _slack_for(numbers, np.inf)
    with np.errstate(all="ignore"):
        shares = _roundings(numbers) / allowed
        added = shares.max() if target.metric in ("max_error", "rel_error") else np.sqrt(np.mean(shares**2))
    return _slack_for(numbers, added)


def _window_slack(numbers: Numbers, span: RowSpan, target: Target, moments: Moments) -> float:
    """The same for the windows, where the quietest may allow far less than the column does."""
    ordinary = numbers[(moments.low <= numbers.values) & (numbers.values <= moments.high)]
    windows = span.windows_of(ordinary)
    counts = np.bincount(windows)
    with np.errstate(all="ignore"):
        values = ordinary.values / moments.peak  # So that no square overflows.
        means = np.bincount(windows, values) / counts
        signals = np.bincount(windows, (values - means[windows]) ** 2)
        roundings = np.bincount(windows, (_roundings(ordinary) / moments.peak) ** 2)
        shares = np.sqrt(roundings / signals) * 10 ** ((target.value - TILE_SLACK_DB) / 20)
    # A constant window is exact, so rounding adds nothing to it.
    varies = np.bincount(windows, ordinary.values != ordinary.values[np.searchsorted(windows, windows)]) > 0
    return _slack_for(numbers, shares[varies & (counts >= MIN_REGION_VALUES)].max(initial=0))


def _slack_for(numbers: Numbers, added: float) -> float:
    """Where half a step is the share `added` of the allowed error.

    Rounding adds half a step at most. And it never more than doubles an error, as the original is one of the values
    that it could have picked.
    """
    if not added < 0.5:
        return 2 * _SAFETY
    styles = numbers.styles
    growth = 1 + 10.0 ** -styles.decimals[styles.has_exponent].min(initial=99) / 2  # The step follows the value.
    return float(min(2, growth / (1 - added)) * _SAFETY)
