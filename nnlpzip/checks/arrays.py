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

    Where the original is special (NaN, an infinity, a fill value, a lone extreme), values and errors are NaN.
    """

    region: Region
    original: np.ndarray  # Integers too large for a float count from the middle of their range.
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

    def blocks(self) -> Iterator[Block]:
        ordinary = self.ordinary if self.has_numbers else None
        for region in blocks(self.layout.spec, BLOCK_VALUES):
            original = self.original.read(region)
            decoded = self.decoded.read(region)
            if original.shape != decoded.shape:
                raise InputError("the original is shorter than what was compressed")
            is_exact = self.original.unit == self.decoded.unit and original.tobytes() == decoded.tobytes()
            if ordinary is None:
                nothing = np.full((*original.shape, 1), np.nan)
                yield Block(region, nothing, nothing, is_exact, int(not is_exact))
                continue
            with np.errstate(all="ignore"):
                block = self._measured(region, _parts(original), _parts(decoded), ordinary)
            yield replace(block, is_exact=is_exact)

    def _measured(self, region: Region, before: np.ndarray, after: np.ndarray, ordinary: Tally) -> Block:
        if self.original.unit != self.decoded.unit:  # By chance, the decoded samples have more padding bits.
            after = after * (self.decoded.unit / self.original.unit)
        values = before.astype(np.float64)
        is_ordinary = self._is_ordinary(region, values, ordinary) & ~self._is_declared(before)
        is_changed = (before != after) & ~(np.isnan(values) & (after != after))
        low = ordinary.ends[0].min()
        high = ordinary.ends[1].max()
        wide = after.astype(np.float64)
        is_stray = ~((low <= wide) & (wide <= high)) | self._is_declared(after)
        if self.terms and self.layout.planar and 0 not in self.original.traits.fill_values:
            lows = ordinary.ends[0, self.layout.lines_in(region)]
            is_stray |= ((wide.reshape(-1, lows.size) < 0) & (lows >= 0)).reshape(wide.shape)
        errors = wide - values
        if before.dtype == after.dtype and before.dtype.kind in "iu" and max(-low, high) > SAFE_INTEGER:
            errors = _difference(after, before)
            middle = min(int(low / 2 + high / 2), np.iinfo(before.dtype).max)
            values = _difference(before, np.array(middle, before.dtype))
        values = np.where(is_ordinary, values * self.original.unit, np.nan)
        errors = np.where(is_ordinary, errors * self.original.unit, np.nan)
        n_specials_changed = np.count_nonzero(is_changed & ~is_ordinary)
        return Block(
            region, values, errors, False, int(n_specials_changed), int(np.count_nonzero(is_stray & is_ordinary))
        )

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
