"""Checks the promises of docs/targets.md on decoded values. It shares no measurement with the encoder's search."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.checks.arrays import ArrayPair, Block
from nnlpzip.checks.cells import PlateauWatch, RelativeWatch, TotalWatch, WholeNumberWatch
from nnlpzip.checks.groups import group_pairs, has_groups
from nnlpzip.checks.regions import LEAST_FLOAT, TOLERANCE, ErrorSums, RegionWatch
from nnlpzip.codec.encoder.specials.columns import needs_a_column, spares_columns
from nnlpzip.container.accuracy import Terms
from nnlpzip.pipeline.survey import exact_columns_of
from nnlpzip.settings import Target

RECORDED_TOLERANCE = 1 + 2.0**-11  # A file keeps only the leading bits of its largest error,
LEAST_RECORDED = 2.0**-1034  # and none below this.
KEEPING_PLATEAUS = ("snr", "max_error", "rel_error")


class RuleWatch(Protocol):
    def add(self, block: Block) -> None: ...

    def faults(self) -> Iterator[str]: ...


class LabelWatch:
    """The channels and columns that hold timestamps or labels."""

    def __init__(self, pair: ArrayPair, terms: Terms) -> None:
        self._layout = pair.layout
        # In pieces, early setbacks may have ruled a clock out.
        self._columns = exact_columns_of(
            pair.layout, pair.original.read, pair.ordinary, strict=terms.piecemeal, named=needs_a_column(terms.target)
        )
        self._n_changed = 0

    def add(self, block: Block) -> None:
        if not self._columns.any():
            return
        columns = self._columns[self._layout.watched_in(block.region)]
        errors = block.errors.swapaxes(0, 1) if self._layout.kind == Kind.CHANNELS else block.errors
        self._n_changed += int(np.sum(np.abs(errors.reshape(-1, columns.size)[:, columns]) > 0))

    def faults(self) -> Iterator[str]:
        if self._n_changed:
            yield f"{self._n_changed:,} timestamps or labels changed"


def _rule_watches(pair: ArrayPair) -> Iterator[RuleWatch]:
    """For what is promised beside the target's own figure."""
    if not pair.terms:
        return
    target = pair.terms.target
    dtype = pair.original.spec.dtype
    if target.metric in KEEPING_PLATEAUS:
        yield PlateauWatch(pair)
    shape = pair.original.spec.shape
    was_no_table = pair.terms.piecemeal and len(shape) > 2 and shape[0] == 1  # More steps might have come.
    is_blurred = pair.layout.scale_of(pair.ordinary) is None  # As floats, such large integers all look like labels.
    # The published codec has a fixed rate and spares nothing, and the terms do not say whether `bits` meant it.
    if spares_columns(target, pair.layout.n_watched) and target.metric != "bits" and not (was_no_table or is_blurred):
        yield LabelWatch(pair, pair.terms)
    if target.named or pair.original.traits.pcm or dtype.kind in "biu":
        return
    yield WholeNumberWatch(pair)
    if dtype.kind != "c":  # Complex values have neither an order nor a sign.
        yield TotalWatch(pair)
        yield RelativeWatch()


class PromiseCheck:
    """Give it every block of the pair, and then ask for the faults."""

    def __init__(self, pair: ArrayPair, *, measuring: bool = False) -> None:
        """If `measuring`, it finds the worst regions even where nothing is promised of them."""
        self._pair = pair
        self._target = pair.terms.target if pair.terms else None
        metric = self._target.metric if self._target else None
        self._is_exact = True
        self._n_specials_changed = 0
        self._n_strays = 0
        self._parts: ErrorSums | None = None  # The whole array, or its real and its imaginary part.
        self._watches = list(_rule_watches(pair)) if pair.has_numbers else []
        self._relative = RelativeWatch(self._target.floor) if self._target and metric == "rel_error" else None
        self.regions = RegionWatch(pair) if pair.has_numbers and (measuring or metric == "snr") else None

    def add(self, block: Block) -> None:
        self._is_exact &= block.is_exact
        self._n_specials_changed += block.n_specials_changed
        self._n_strays += block.n_strays
        if self.regions:
            self.regions.add(block)
        if not self._pair.recorded or not self._pair.has_numbers:
            return
        n_parts = self._pair.layout.n_parts
        sums = ErrorSums.of(block.original.reshape(-1, n_parts).T, block.errors.reshape(-1, n_parts).T)
        self._parts = self._parts + sums if self._parts else sums
        if self._relative:
            self._relative.add(block)
        for watch in self._watches:
            watch.add(block)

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
        for watch in self._watches:
            yield from watch.faults()
        if self._parts is None or not self._parts.errors.counts.any():
            return
        largest = max(self._parts.errors.highs.max(), -self._parts.errors.lows.min())
        if self._target:
            for breach in self._breaches(self._target, self._parts, largest):
                yield f"{self._target} does not hold: {breach}"
        if largest > recorded.max_error * RECORDED_TOLERANCE + LEAST_RECORDED:
            yield f"its largest error is {largest:.6g}, but the file records {recorded.max_error:.4g}"

    def _breaches(self, target: Target, parts: ErrorSums, largest: float) -> Iterator[str]:
        if target.metric == "max_error" and largest > target.value * TOLERANCE:
            yield f"a value is off by {largest:.6g}"
        if self._relative:
            yield from self._relative.breaches_of(target.value)
        if target.metric == "rmse":
            rmse = parts.errors.rms.max()
            if rmse > target.value * TOLERANCE + LEAST_FLOAT:
                yield f"the error is {rmse:.6g}"
        if target.metric in ("snr", "psnr"):
            names = ["the real part", "the imaginary part"] if self._pair.layout.n_parts > 1 else ["the array"]
            figures = parts.snrs_db() if target.metric == "snr" else parts.psnrs_db()
            yield from (f"{name} has {db:.2f} dB" for name, db in zip(names, figures, strict=True) if db < target.value)
        if target.metric == "snr" and self.regions:
            for name, worst in self.regions.worst.items():
                if worst.snr_db < target.value - worst.shortfall_db:
                    yield f"the {name} {worst.index(self._pair.shape)} has {worst.snr_db:.2f} dB"


def faults_of(pair: ArrayPair) -> list[str]:
    if has_groups(pair):
        return [fault for group in group_pairs(pair) for fault in faults_of(group)]
    check = PromiseCheck(pair)
    for block in pair.blocks():
        check.add(block)
    return check.faults()
