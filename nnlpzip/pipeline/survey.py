"""Judges an array once, for all its frames: its ordinary values, their scale, and what to keep exact."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream.constants import SAFE_INTEGER
from nnlpzip.codec.bitstream.domain import natural_real, part_type
from nnlpzip.codec.encoder.frame import Findings, Moments
from nnlpzip.codec.encoder.samples import lines_of
from nnlpzip.codec.encoder.specials.axes import TotalAxesWatch
from nnlpzip.codec.encoder.specials.census import census_of, census_of_part
from nnlpzip.codec.encoder.specials.columns import (
    ColumnWatch,
    channels_of,
    has_columns,
    needs_a_column,
    spares_columns,
    table_axes,
)
from nnlpzip.codec.encoder.specials.ordinary import HORIZON_VALUES, MAX_EXTREME_SHARE, Judge, lone_allowance
from nnlpzip.codec.encoder.specials.tally import Cuts, Tally, tally_of
from nnlpzip.container.parts import ArraySpec, Region, blocks, cut, region_shape
from nnlpzip.settings import Target
from nnlpzip.system.parallel import ONE_THREAD, Job, Workers, run_in_order

BLOCK_VALUES = 1 << 20
LEAD_VALUES = 1024  # Until a line of a pipe has brought this many, any of them might turn out to be extremes.

Block = tuple[Region, Callable[[], np.ndarray]]  # Where it lies, and what gives its lines.


@dataclass(frozen=True)
class ColumnLayout:
    """How an array's values make lines and columns. Each part of a complex column is a column."""

    spec: ArraySpec
    kind: Kind
    traits: ArrayTraits

    @property
    def planar(self) -> bool:
        return self.kind == Kind.STREAM

    @property
    def n_parts(self) -> int:
        return 2 if self.spec.dtype.kind == "c" else 1

    @property
    def _row_axis(self) -> int:
        axes = table_axes(self.spec.shape)
        return axes[0] if len(axes) == 2 else 0

    @property
    def n_columns(self) -> int:
        return math.prod(size or 1 for size in self.spec.shape[self._row_axis + 1 :]) * self.n_parts

    @property
    def n_lines(self) -> int:
        return self.n_columns if self.planar else 1

    def columns_in(self, region: Region) -> slice:
        axes = table_axes(self.spec.shape)
        columns = region[axes[1]] if len(axes) == 2 else slice(0, 1)
        return slice(columns.start * self.n_parts, columns.stop * self.n_parts)

    @property
    def n_watched(self) -> int:
        """How many may be timestamps or labels: the columns, or the channels if those are rows."""
        return (self.spec.shape[0] or 1) * self.n_parts if self.kind == Kind.CHANNELS else self.n_columns

    def watched_in(self, region: Region) -> slice:
        return self.columns_in(region[::-1] if self.kind == Kind.CHANNELS else region)

    def lines_in(self, region: Region) -> slice:
        return self.columns_in(region) if self.planar else slice(0, 1)

    def findings_in(self, region: Region, findings: Findings) -> Findings:
        """The share of one tile."""
        columns = findings.exact_columns
        if columns is not None and columns.size:
            columns = columns[self.watched_in(region)]
        return replace(findings, ordinary=findings.ordinary[:, self.lines_in(region)], exact_columns=columns)

    def blocks(self, shape: tuple[int | None, ...], read: Callable[[Region], np.ndarray]) -> Iterator[Block]:
        for region in blocks(ArraySpec(self.spec.dtype, shape, fortran=self.spec.fortran), BLOCK_VALUES):
            yield region, partial(lines_of, read(region), self.planar, self.traits)

    def tally(self, blocks: Iterable[Block], workers: Workers, cuts: Cuts) -> Tally:
        def tally_block(region: Region, lines: Callable[[], np.ndarray]) -> tuple[slice, Tally]:
            chosen = self.lines_in(region)
            return chosen, tally_of(lines(), cuts.of_lines(chosen))

        total = Tally.empty(*cuts.floors.shape)
        jobs = (Job(partial(tally_block, *block), BLOCK_VALUES) for block in blocks)
        for chosen, tally in run_in_order(jobs, workers):
            total.table[..., chosen] = (Tally(total.table[..., chosen]) + tally).table
        return total

    def new_watch(self, n_rows: int | None, *, strict: bool = False) -> ColumnWatch | None:
        if not has_columns(self.spec.shape, self.kind):
            return None
        if self.kind == Kind.CHANNELS:
            n_rows = self.spec.shape[1]
        elif self._row_axis:
            n_rows = self.spec.shape[self._row_axis]
        return ColumnWatch(self.n_watched, natural_real(part_type(self.spec.dtype)), n_rows, strict=strict)

    def follow(self, watch: ColumnWatch, blocks: Iterable[Block], ordinary: Tally) -> None:
        """Stops reading once no column is left to follow, which is mostly after the first block."""
        for region, lines in blocks:
            if watch.is_done:
                return
            ends = ordinary.ends[:, self.lines_in(region)]
            has_rows = self.kind == Kind.CHANNELS
            cells = channels_of(lines(), region_shape(region)[0], self.n_parts) if has_rows else lines()
            watch.add(cells, self.watched_in(region), planar=self.planar or has_rows, ordinary=ends)

    def new_total_watch(self, target: Target) -> TotalAxesWatch:
        """It has no axis to follow unless totals are kept."""
        return TotalAxesWatch(() if target.named or self.n_parts > 1 else self.spec.shape)

    def total_axes(self, watch: TotalAxesWatch, blocks: Iterable[Block], ordinary: Tally) -> tuple[int, ...]:
        """Stops reading once no axis is left, which is mostly after the first block."""
        lows, highs = ordinary.ends
        for region, lines in () if watch.is_done else blocks:
            cells = np.ascontiguousarray(lines().T).reshape(region_shape(region))
            watch.add(cells, tuple(axis.start for axis in region), lows.min(), highs.max())
            if watch.is_done:
                break
        return watch.axes

    def scale_of(self, ordinary: Tally) -> Moments | None:
        """None for integers too large for a float. Each frame then goes by its own scale, which is safe."""
        moments = ordinary.moments
        return None if self.spec.dtype.kind in "iu" and moments.peak > SAFE_INTEGER else moments


def judge_of(layout: ColumnLayout, read: Callable[[Region], np.ndarray], workers: Workers = ONE_THREAD) -> Judge:
    """For an array of known shape that can be read again and again."""
    return Judge(
        lambda cuts: layout.tally(layout.blocks(layout.spec.shape, read), workers, cuts), not layout.traits.pcm
    )


def survey_whole(
    layout: ColumnLayout, read: Callable[[Region], np.ndarray], workers: Workers, target: Target
) -> Findings:
    """Most arrays take one pass. Fill values and heavy tails take another or two."""
    judge = judge_of(layout, read, workers)
    finite = judge.finite(layout.n_lines)
    ordinary = judge.ordinary(finite, excerpt=layout.traits.excerpt)
    exact_columns = np.zeros(0, bool)
    if spares_columns(target, layout.n_watched):
        exact_columns = exact_columns_of(layout, read, ordinary, named=needs_a_column(target))
    census = census_of_part(ordinary, ordinary) if layout.traits.excerpt else census_of(finite, ordinary)
    total_axes = layout.total_axes(layout.new_total_watch(target), layout.blocks(layout.spec.shape, read), ordinary)
    return Findings(ordinary.ends, layout.scale_of(ordinary), exact_columns, census, total_axes)


def exact_columns_of(
    layout: ColumnLayout,
    read: Callable[[Region], np.ndarray],
    ordinary: Tally,
    *,
    strict: bool = False,
    named: bool = False,
) -> np.ndarray:
    watch = layout.new_watch(layout.spec.shape[0] if layout.spec.shape else 1, strict=strict)
    if watch is None:
        return np.zeros(0, bool)
    layout.follow(watch, layout.blocks(layout.spec.shape, read), ordinary)
    return watch.verdict(layout.kind, named=named)


class RunningSurvey:
    """For a pipe or a writer, whose later slabs are unknown. Whatever they could make special is kept exact.

    Each slab goes by its own scale. Slabs that each meet `snr` or `psnr` also meet it together.
    """

    def __init__(self, layout: ColumnLayout, target: Target) -> None:
        self._layout = layout
        self._watch = layout.new_watch(None) if spares_columns(target, layout.n_watched) else None
        self._totals = layout.new_total_watch(target)
        has_budget = target.metric == "bits"
        self._needs_a_column = has_budget and needs_a_column(target)
        self._lead_values = 0 if has_budget else LEAD_VALUES
        self._earlier = Tally.empty(layout.n_lines)  # The ordinary values of the earlier slabs.
        self._n_spared = np.zeros(layout.n_lines)

    def add(self, region: Region, slab: np.ndarray) -> Findings:
        layout = self._layout
        held = [
            (_shifted(inner, region), _holding(lines()))
            for inner, lines in layout.blocks(slab.shape, partial(cut, slab))
        ]
        judge = Judge(partial(layout.tally, held, ONE_THREAD), not layout.traits.pcm)
        finite = judge.finite(layout.n_lines)
        ordinary = self._beside_earlier(judge, judge.surely_ordinary(finite, self._earlier.counts))
        self._earlier += ordinary
        exact_columns = np.zeros(0, bool)
        if self._watch:
            layout.follow(self._watch, held, ordinary)
            exact_columns = self._watch.verdict(Kind.STREAM, named=self._needs_a_column)
        census = census_of_part(ordinary, self._earlier)
        total_axes = layout.total_axes(self._totals, held, self._earlier)
        ordinary = ordinary.where(self._earlier.counts >= self._lead_values, Tally.empty(1))
        return Findings(ordinary.ends, layout.scale_of(ordinary), exact_columns, census, total_axes)

    def _beside_earlier(self, judge: Judge, ordinary: Tally) -> Tally:
        """Extremes may be most of a short slab, and stand out only against the earlier ones."""
        earlier = self._earlier
        n_allowed = lone_allowance(earlier.counts + HORIZON_VALUES) - self._n_spared
        is_short = (earlier.counts > 0) & (MAX_EXTREME_SHARE * ordinary.counts < n_allowed)
        if not is_short.any():
            return ordinary
        joint = Judge(lambda cuts: judge.population(cuts) + earlier.within(cuts), judge.fills)
        floors, ceilings = joint.surely_ordinary(ordinary + earlier, n_spared=self._n_spared).ends
        kept = judge.narrowed(ordinary, floors, ceilings, is_short)
        # Counted, or a lasting change of level would stay exact for ever. A slab of fill is no such change.
        lows, highs = ordinary.ends
        self._n_spared += (ordinary.counts - kept.counts) * (lows < highs)
        return kept


def _shifted(inner: Region, outer: Region) -> Region:
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(origin.start + axis.start, origin.start + axis.stop) for axis, origin in pairs)


def _holding(lines: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: lines
