"""Finds the region of each sort with the lowest SNR against its own deviation: map, slice, tile, stretch, window."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.checks.arrays import ArrayPair, Block
from nnlpzip.codec.encoder.statistics import Summary, even_edges, merged, summarise
from nnlpzip.container.parts import Region

# The figures of docs/targets.md. They are stated again here, so that a slip in the encoder's is found.
LEAST_REGION_VALUES = 64
LEAST_MAP_VALUES = 256
TILE_SIDE = 16
WINDOW_SAMPLES = 512
SLICE_SHORTFALL_DB = 10.0
LINE_SHORTFALL_DB = 20.0  # For the rows and columns of a 2-D array.
PATCH_SHORTFALL_DB = 30.0  # For tiles and windows.

TOLERANCE = 1 + 1e-9  # For the rounding of our own sums.
LEAST_FLOAT = 2.0**-1073  # Denormal statistics are rounded to this.


@dataclass(frozen=True)
class ErrorSums:
    """Of a set of regions, with the errors of the same cells."""

    signal: Summary
    errors: Summary
    n_cells: int  # In each region, special or not.

    @classmethod
    def of(cls, original: np.ndarray, errors: np.ndarray) -> "ErrorSums":
        """Both are (region, cell)."""
        edges = even_edges(original.size, len(original))
        signal = summarise(np.ascontiguousarray(original), edges)
        return cls(signal, summarise(np.ascontiguousarray(errors), edges), original.shape[1])

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        signal = merged(self.signal, other.signal)
        return ErrorSums(signal, merged(self.errors, other.errors), self.n_cells + other.n_cells)

    def snrs_db(self) -> np.ndarray:
        """Infinite where there is no error, and minus infinity where a constant region has one."""
        return self._db_below(self.signal.deviations)

    def psnrs_db(self) -> np.ndarray:
        half_ranges = self.signal.highs / 2 - self.signal.lows / 2  # The whole could overflow.
        return self._db_below(half_ranges) + 20 * math.log10(2)

    def _db_below(self, scales: np.ndarray) -> np.ndarray:
        rms = self.errors.rms / TOLERANCE - LEAST_FLOAT
        scales = np.where(self.signal.lows < self.signal.highs, scales + LEAST_FLOAT, 0)
        with np.errstate(all="ignore"):
            return np.where(rms > 0, 20 * (np.log10(scales) - np.log10(rms)), math.inf)


@dataclass(frozen=True)
class Covering:
    """Equal boxes that cover an array from its first cell. Those at the far edges are cut to fit."""

    name: str
    sides: tuple[int, ...]
    shortfall_db: float  # How far below `snr` each box may lie.
    least_values: int = LEAST_REGION_VALUES  # A box with fewer ordinary values is promised nothing.


@dataclass(frozen=True)
class WorstRegion:
    snr_db: float
    region: Region
    shortfall_db: float

    def index(self, shape: tuple[int, ...]) -> str:
        """As NumPy writes it, such as `[3, :, 16:32]`."""
        axes = zip(self.region, shape, strict=True)
        return f"[{', '.join(_index_along(axis, size) for axis, size in axes)}]"


def _index_along(axis: slice, size: int) -> str:
    if axis.stop - axis.start == 1:
        return str(axis.start)
    return ":" if axis.stop - axis.start == size else f"{axis.start}:{axis.stop}"


def coverings_of(pair: ArrayPair) -> Iterator[Covering]:
    shape = pair.shape
    axes = pair.long_axes

    def box(sides: dict[int, int]) -> tuple[int, ...]:
        return tuple(min(sides.get(axis, 1), size) for axis, size in enumerate(shape))

    def across(chosen: list[int]) -> tuple[int, ...]:
        return box({axis: shape[axis] for axis in chosen})

    time = pair.time_axis
    if time is not None and time in axes:
        yield Covering("stretch", box({time: STRETCH_SAMPLES}), 0, least_values=1)
        yield Covering("window", box({time: WINDOW_SAMPLES}), PATCH_SHORTFALL_DB)
    if len(axes) < 2 or pair.original.traits.is_recording:
        return
    if len(axes) > 2:  # The only map of a 2-D array is the whole.
        yield Covering("map", across(axes[-2:]), 0, LEAST_MAP_VALUES)
    shortfall_db = SLICE_SHORTFALL_DB if len(axes) > 2 else LINE_SHORTFALL_DB
    for fixed in axes:
        yield Covering("slice", across([axis for axis in axes if axis != fixed]), shortfall_db)
    yield Covering("tile", box(dict.fromkeys(axes[-2:], TILE_SIDE)), PATCH_SHORTFALL_DB)


@dataclass(frozen=True)
class _Span:
    """Along one axis of a block: some whole boxes, or a part of one."""

    cells: slice  # Counted in the block.
    start: int  # Of the first box, counted in the array.
    n_boxes: int
    side: int  # Of each box, when it is complete.


def _spans(axis: slice, side: int, size: int) -> Iterator[_Span]:
    first_border = min(axis.start + -axis.start % side, axis.stop)
    last_border = max(axis.stop - axis.stop % side, first_border)
    for start, stop in itertools.pairwise((axis.start, first_border, last_border, axis.stop)):
        if start < stop:
            corner = start - start % side
            cells = slice(start - axis.start, stop - axis.start)
            yield _Span(cells, corner, -(-(stop - start) // side), min(side, size - corner))


def _by_box(cells: np.ndarray, spans: tuple[_Span, ...]) -> np.ndarray:
    """(box, cell). The two parts of a complex value are two cells."""
    cells = cells[tuple(span.cells for span in spans)]
    pairs = [(span.n_boxes, size // span.n_boxes) for span, size in zip(spans, cells.shape, strict=False)]
    sizes = [*itertools.chain(*pairs), cells.shape[-1]]
    kept = [axis for axis, size in enumerate(sizes) if size > 1]  # NumPy has too few axes for all of them.
    is_inner = [axis % 2 == 1 or axis == len(sizes) - 1 for axis in kept]
    split = cells.reshape([sizes[axis] for axis in kept])
    return split.transpose(np.argsort(is_inner, kind="stable")).reshape(math.prod(n for n, _ in pairs), -1)


class RegionWatch:
    """Give it every block of the pair. Regions are judged and forgotten as soon as they are complete."""

    def __init__(self, pair: ArrayPair) -> None:
        self.worst: dict[str, WorstRegion] = {}  # By the covering's name. One that has no error is absent.
        self._shape = pair.shape
        self._n_parts = pair.layout.n_parts
        self._coverings = [each for each in coverings_of(pair) if math.prod(each.sides) >= each.least_values]
        self._unfinished: dict[tuple[int, ...], ErrorSums] = {}

    def add(self, block: Block) -> None:
        for number, covering in enumerate(self._coverings):
            by_axis = map(_spans, block.region, covering.sides, self._shape)
            for spans in itertools.product(*by_axis):
                sums = ErrorSums.of(_by_box(block.original, spans), _by_box(block.errors, spans))
                key = (number, *(span.start for span in spans))
                if key in self._unfinished:
                    sums += self._unfinished.pop(key)
                if sums.n_cells < math.prod(span.side for span in spans) * self._n_parts:
                    self._unfinished[key] = sums
                else:
                    self._judge(covering, spans, sums)

    def _judge(self, covering: Covering, spans: tuple[_Span, ...], sums: ErrorSums) -> None:
        is_promised = sums.signal.counts >= covering.least_values * self._n_parts
        snrs_db = np.where(is_promised, sums.snrs_db(), math.inf)
        lowest = int(snrs_db.argmin())
        earlier = self.worst.get(covering.name)
        if snrs_db[lowest] >= (earlier.snr_db if earlier else math.inf):
            return
        numbers = np.unravel_index(lowest, [span.n_boxes for span in spans])
        starts = [span.start + int(number) * span.side for span, number in zip(spans, numbers, strict=True)]
        region = tuple(slice(start, start + span.side) for start, span in zip(starts, spans, strict=True))
        self.worst[covering.name] = WorstRegion(float(snrs_db[lowest]), region, covering.shortfall_db)
