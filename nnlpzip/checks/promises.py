"""Checks the promises of docs/targets.md on decoded values. It shares no measurement with the encoder's search."""

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.checks.arrays import ArrayPair, Block
from nnlpzip.checks.groups import group_pairs, has_groups
from nnlpzip.codec.encoder.statistics import Summary, even_edges, merged, summarise
from nnlpzip.pipeline.survey import exact_columns_of
from nnlpzip.settings import Target

LINE_SHORTFALL_DB = 20.0  # Allowed to a row, a column or a leading slice.
TOLERANCE = 1 + 1e-9  # For the rounding of our own sums.
LEAST_FLOAT = 2.0**-1073  # Denormal statistics are rounded to this.
RECORDED_TOLERANCE = 1 + 2.0**-11  # A file keeps only the leading bits of its largest error,
LEAST_RECORDED = 2.0**-1034  # and none below this.


@dataclass
class _Sums:
    """Of a set of regions, with the errors of the same cells."""

    signal: Summary
    errors: Summary
    n_cells: int  # In each region, special or not.

    @classmethod
    def of(cls, original: np.ndarray, errors: np.ndarray) -> "_Sums":
        """Both are (region, cell)."""
        edges = even_edges(original.size, len(original))
        signal = summarise(np.ascontiguousarray(original), edges)
        return cls(signal, summarise(np.ascontiguousarray(errors), edges), original.shape[1])

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(merged(self.signal, other.signal), merged(self.errors, other.errors), self.n_cells + other.n_cells)

    def lowest_snr_db(self) -> float:
        rms = self.errors.rms / TOLERANCE - LEAST_FLOAT
        deviations = self.signal.deviations + LEAST_FLOAT
        return float(20 * (np.log10(deviations[rms > 0]) - np.log10(rms[rms > 0])).min(initial=math.inf))


class PromiseCheck:
    """Give it every block of the pair, and then ask for the faults."""

    def __init__(self, pair: ArrayPair) -> None:
        self._pair = pair
        self._target = pair.terms.target if pair.terms else None
        self._is_exact = True
        self._n_specials_changed = 0
        self._n_strays = 0
        self._total: _Sums | None = None
        self._unfinished: dict[Hashable, _Sums] = {}
        self._lowest_snr_db: dict[str, float] = {}  # By the kind of region.
        self._exact_columns = np.zeros(0, bool)
        self._n_labels_changed = 0
        if pair.terms and not pair.terms.target.named and pair.has_numbers:
            strict = pair.terms.piecemeal  # Early setbacks may have ruled a clock out.
            self._exact_columns = exact_columns_of(pair.layout, pair.original.read, pair.ordinary, strict=strict)

    def add(self, block: Block) -> None:
        self._is_exact &= block.is_exact
        self._n_specials_changed += block.n_specials_changed
        self._n_strays += block.n_strays
        if not self._pair.recorded or not self._pair.has_numbers:
            return
        sums = _Sums.of(block.original.reshape(1, -1), block.errors.reshape(1, -1))
        self._total = self._total + sums if self._total else sums
        if self._exact_columns.any():
            columns = self._exact_columns[self._pair.layout.columns_in(block.region)]
            self._n_labels_changed += int(np.sum(np.abs(block.errors.reshape(-1, columns.size)[:, columns]) > 0))
        if self._target and self._target.metric == "snr":
            for name, place, n_cells, sums in self._regions(block):
                self._add_regions(name, place, n_cells, sums)

    def faults(self) -> list[str]:
        name = self._pair.original.spec.name
        return [f"{name}: {fault}" if name else fault for fault in self._faults()]

    def _faults(self) -> Iterator[str]:
        recorded = self._pair.recorded
        if recorded is None:
            if not self._is_exact:
                yield "it is recorded as exact, but its values differ"
            return
        if self._n_specials_changed:
            yield f"{self._n_specials_changed:,} values changed that are NaN, infinite, fill values or lone extremes"
        if self._n_strays:
            yield f"{self._n_strays:,} values left the range of the original, or became fill values"
        if self._n_labels_changed:
            yield f"{self._n_labels_changed:,} timestamps or labels changed"
        if self._total is None or not self._total.errors.counts[0]:
            return
        largest = max(self._total.errors.highs[0], -self._total.errors.lows[0])
        if self._target:
            yield from self._target_faults(self._target, self._total, largest)
        if largest > recorded.max_error * RECORDED_TOLERANCE + LEAST_RECORDED:
            yield f"its largest error is {largest:.6g}, but the file records {recorded.max_error:.4g}"

    def _target_faults(self, target: Target, total: _Sums, largest: float) -> Iterator[str]:
        broken = f"{target} does not hold"
        rmse = float(total.errors.rms[0])
        if target.metric == "max_error" and largest > target.value * TOLERANCE:
            yield f"{broken}: a value is off by {largest:.6g}"
        if target.metric == "rmse" and rmse > target.value * TOLERANCE + LEAST_FLOAT:
            yield f"{broken}: the error is {rmse:.6g}"
        if target.metric == "psnr":
            half_range = total.signal.highs[0] / 2 - total.signal.lows[0] / 2 + LEAST_FLOAT
            if rmse / 2 > half_range * 10 ** (-target.value / 20) * TOLERANCE + LEAST_FLOAT:
                yield f"{broken}: it is {20 * math.log10(half_range / (rmse / 2)):.2f} dB"
        if target.metric == "snr":
            for name, snr_db in ({"the array": total.lowest_snr_db()} | self._lowest_snr_db).items():
                shortfall_db = LINE_SHORTFALL_DB if name in ("a row", "a column", "a slice") else 0
                if snr_db < target.value - shortfall_db:
                    yield f"{broken}: {name} has {snr_db:.2f} dB"

    def _regions(self, block: Block) -> Iterator[tuple[str, Hashable, int, _Sums]]:
        """The regions that the block touches: their kind, which they are, their full size, and this block's sums."""
        shape, layout = self._pair.shape or (1,), self._pair.layout
        rows = block.region[0] if block.region else slice(0, 1)
        both = [cells.reshape(rows.stop - rows.start, -1) for cells in (block.original, block.errors)]
        columns = layout.columns_in(block.region)
        if layout.kind == Kind.STREAM:
            borders = range(rows.start - rows.start % STRETCH_SAMPLES + STRETCH_SAMPLES, rows.stop, STRETCH_SAMPLES)
            for start, stop in itertools.pairwise([rows.start, *borders, rows.stop]):
                number = start // STRETCH_SAMPLES
                length = min(STRETCH_SAMPLES, shape[0] - number * STRETCH_SAMPLES)
                channels = (cells[start - rows.start : stop - rows.start].T for cells in both)
                yield "a stretch of a channel", (number, columns.start), length, _Sums.of(*channels)
            return
        yield "a row" if layout.kind == Kind.MATRIX else "a slice", rows.start, layout.n_columns, _Sums.of(*both)
        if layout.kind == Kind.MATRIX:
            yield "a column", columns.start, shape[0], _Sums.of(*(cells.T for cells in both))
        if layout.n_parts > 1:
            parts = (cells.reshape(-1, layout.n_parts).T for cells in both)
            yield "the real or imaginary part", 0, math.prod(shape), _Sums.of(*parts)

    def _add_regions(self, name: str, place: Hashable, n_cells: int, sums: _Sums) -> None:
        """Regions are judged and forgotten as soon as they are complete."""
        if (name, place) in self._unfinished:
            sums += self._unfinished.pop((name, place))
        if sums.n_cells < n_cells:
            self._unfinished[name, place] = sums
        else:
            self._lowest_snr_db[name] = min(self._lowest_snr_db.get(name, math.inf), sums.lowest_snr_db())


def faults_of(pair: ArrayPair) -> list[str]:
    if has_groups(pair):
        return [fault for group in group_pairs(pair) for fault in faults_of(group)]
    check = PromiseCheck(pair)
    for block in pair.blocks():
        check.add(block)
    return check.faults()
