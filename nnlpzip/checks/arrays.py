"""Reads an array beside its decoded copy, block by block, and tells its ordinary values from its special ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.constants import SAFE_INTEGER
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.codec.encoder.samples import declared_cells
from nnlpzip.codec.encoder.specials.tally import Tally
from nnlpzip.container.accuracy import Accuracy, Terms
from nnlpzip.container.parts import ArraySource, Region, blocks
from nnlpzip.errors import InputError
from nnlpzip.pipeline.survey import ColumnLayout, judge_of

BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Block:
    """One region as float64, in the user's units, with a last axis for real and imaginary parts.

    Where the original is special (NaN, an infinity, a fill value, a lone extreme), every array holds NaN.
    """

    region: Region
    values: np.ndarray
    decoded: np.ndarray
    original: np.ndarray  # As `values`, but integers too large for a float count from the middle of their range.
    errors: np.ndarray  # Decoded less original.
    is_exact: bool
    n_specials_changed: int = 0
    n_strays: int = 0  # Ordinary values that have left the range of the others, or become fill values.


@dataclass(frozen=True)
class ArrayPair:
    original: ArraySource  # It can be read again.
    decoded: ArraySource
    recorded: Accuracy | None  # What the compressed file says of it. None: exact.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.decoded.spec.shape)

    @property
    def terms(self) -> Terms | None:
        return self.recorded.terms if self.recorded else None

    @property
    def has_numbers(self) -> bool:
        return is_numeric(self.original.spec.dtype) and 0 not in self.shape

    @property
    def long_axes(self) -> list[int]:
        """The promises ignore axes of length 1."""
        return [axis for axis, size in enumerate(self.shape) if size > 1]

    @property
    def time_axis(self) -> int | None:
        """None unless the promises for streams apply."""
        if self.terms and self.terms.time_axis is not None:
            return self.terms.time_axis
        return {Kind.STREAM: 0, Kind.CHANNELS: 1}.get(self.layout.kind)

    @property
    def has_huge_integers(self) -> bool:
        """Too large for a float to hold."""
        lows, highs = self.ordinary.ends
        return self.original.spec.dtype.kind in "iu" and bool(max(-lows.min(), highs.max()) > SAFE_INTEGER)

    @cached_property
    def layout(self) -> ColumnLayout:
        spec = replace(self.original.spec, shape=self.shape)
        kind = self.terms.kind if self.terms else self.original.traits.kind
        if kind is None and self.has_numbers:
            kind = classify(self.shape, self.original.read(next(blocks(spec, BLOCK_VALUES))))
        return ColumnLayout(spec, Kind.GRID if kind is None or not self.shape else kind, self.original.traits)

    @cached_property
    def ordinary(self) -> Tally:
        """Judged as the encoder promises to, from the original alone."""
        judge = judge_of(self.layout, self.original.read)
        finite = judge.finite(self.layout.n_lines)
        if self.terms and not self.terms.piecemeal:
            return judge.ordinary(finite)
        if self.terms and self.terms.target.metric == "bits":
            return finite
        return judge.possibly_ordinary(finite)

    @cached_property
    def _part_ranges(self) -> np.ndarray:
        """The lows and the highs that decoded values must stay within: one for each part."""
        n_parts = self.layout.n_parts
        lows, highs = self.ordinary.ends
        # Format 1 has one range for both parts, and so has the published codec, which `bits` may have meant.
        if n_parts == 1 or not self.terms or self.terms.target.metric == "bits":
            return np.array([[lows.min()], [highs.max()]])
        ranges = np.array([[np.inf], [-np.inf]]).repeat(n_parts, 1)
        for region in blocks(self.layout.spec, BLOCK_VALUES):
            values = _parts(self.original.read(region)).astype(np.float64)
            cells = np.where(self._is_ordinary(region, values, self.ordinary), values, np.nan).reshape(-1, n_parts)
            ranges[0] = np.fmin(ranges[0], np.fmin.reduce(cells))
            ranges[1] = np.fmax(ranges[1], np.fmax.reduce(cells))
        return ranges

    def blocks(self) -> Iterator[Block]:
        return map(self._block, blocks(self.layout.spec, BLOCK_VALUES))

    def _block(self, region: Region) -> Block:
        ordinary = self.ordinary if self.has_numbers else None
        original = self.original.read(region)
        decoded = self.decoded.read(region)
        if original.shape != decoded.shape:
            raise InputError("the original is shorter than what was compressed")
        is_exact = self.original.unit == self.decoded.unit and original.tobytes() == decoded.tobytes()
        if ordinary is None:
            nothing = np.full((*original.shape, 1), np.nan)
            return Block(region, nothing, nothing, nothing, nothing, is_exact, int(not is_exact))
        with np.errstate(all="ignore"):
            block = self._measured(region, _parts(original), _parts(decoded), ordinary)
        return replace(block, is_exact=is_exact)

    def _measured(self, region: Region, before: np.ndarray, after: np.ndarray, ordinary: Tally) -> Block:
        if self.original.unit != self.decoded.unit:  # By chance, the decoded samples have more padding bits.
            after = after * (self.decoded.unit / self.original.unit)
        values = before.astype(np.float64)
        is_ordinary = self._is_ordinary(region, values, ordinary) & ~self._is_declared(before)
        is_changed = (before != after) & ~(np.isnan(values) & (after != after))
        low, high = self._part_ranges
        wide = after.astype(np.float64)
        is_stray = ~((low <= wide) & (wide <= high)) | self._is_declared(after)
        if self.terms and self.layout.planar and 0 not in self.original.traits.fill_values:
            lows = ordinary.ends[0, self.layout.lines_in(region)]
            is_stray |= ((wide.reshape(-1, lows.size) < 0) & (lows >= 0)).reshape(wide.shape)

        def in_units(cells: np.ndarray) -> np.ndarray:
            return np.where(is_ordinary, cells * self.original.unit, np.nan)

        errors = wide - values
        original = values = in_units(values)
        if before.dtype == after.dtype and self.has_huge_integers:
            errors = _difference(after, before)
            middle = min(int(low[0] / 2 + high[0] / 2), np.iinfo(before.dtype).max)
            original = in_units(_difference(before, np.array(middle, before.dtype)))
        n_specials_changed = int(np.count_nonzero(is_changed & ~is_ordinary))
        n_strays = int(np.count_nonzero(is_stray & is_ordinary))
        return Block(region, values, in_units(wide), original, in_units(errors), False, n_specials_changed, n_strays)

    def _is_ordinary(self, region: Region, values: np.ndarray, ordinary: Tally) -> np.ndarray:
        lows, highs = ordinary.ends[:, self.layout.lines_in(region)]
        cells = values.reshape(-1, lows.size)
        return np.asarray((lows <= cells) & (cells <= highs)).reshape(values.shape)

    def _is_declared(self, parts: np.ndarray) -> np.ndarray:
        cells = declared_cells(parts, self.original.traits.fill_values)
        return np.zeros(parts.shape, bool) if cells is None else cells


def _parts(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        return np.stack([values.real, values.imag], axis=-1)
    return values.astype(np.uint8 if values.dtype.kind == "b" else values.dtype.newbyteorder("="))[..., None]


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of 64-bit integers, rounded only after the subtraction."""
    size = np.maximum(first, second).view(np.uint64) - np.minimum(first, second).view(np.uint64)
    return np.where(first < second, -1.0, 1.0) * size
