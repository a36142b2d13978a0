"""Normalisation: splits a frame into special cells, which stay exact, and ordinary values for a codec to estimate."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream import domain as domains
from nnlpzip.codec.bitstream.clamp import clamped
from nnlpzip.codec.bitstream.domain import Domain, real_shape
from nnlpzip.codec.bitstream.special_cells import SpecialCells
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder.frame import Findings, Frame, Moments, Quality
from nnlpzip.codec.encoder.specials.columns import ColumnWatch, has_columns
from nnlpzip.codec.encoder.specials.ordinary import Judge
from nnlpzip.codec.encoder.specials.tally import Tally
from nnlpzip.codec.encoder.specials.zeros import zero_runs
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.errors import CorruptError

__all__ = ["Restorer", "Samples", "normalise", "real_shape"]

PLANAR, HAS_SPECIALS, HAS_SIGNS = 1, 2, 4


@dataclass(frozen=True)
class Restorer:
    """What a decoder needs to turn an estimate into a frame."""

    shape: tuple[int, ...]
    dtype: np.dtype
    planar: bool
    domain: Domain
    specials: SpecialCells | None
    never_negative: np.ndarray | None = None  # For each channel if planar, and otherwise for each of the last axis.

    @property
    def working_shape(self) -> tuple[int, ...]:
        return domains.working_shape(real_shape(self.shape, self.dtype), self.planar)

    @cached_property
    def valid(self) -> np.ndarray | None:
        return self.specials and ~self.specials.mask

    def write(self, writer: Writer) -> None:
        has_signs = self.never_negative is not None
        writer.append(PLANAR * self.planar | HAS_SPECIALS * (self.specials is not None) | HAS_SIGNS * has_signs)
        ends = np.array([self.domain.low, self.domain.high])
        writer.extend(ends.view(f"u{ends.itemsize}").astype(f"<u{ends.itemsize}").tobytes())
        if self.specials:
            writer.extend(self.specials.packed)
        if self.never_negative is not None:
            writer.extend(np.packbits(self.never_negative, bitorder="little").tobytes())

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...], dtype: np.dtype) -> "Restorer":
        if not domains.is_numeric(dtype) or not math.prod(shape):
            raise CorruptError("a frame's codec does not suit its type or shape")
        flags, part = reader.varint(PLANAR | HAS_SPECIALS | HAS_SIGNS), domains.part_type(dtype)
        ends = np.frombuffer(reader.take(2 * part.itemsize), f"<u{part.itemsize}")
        low, high = ends.astype(f"u{part.itemsize}").view(part)
        if not -math.inf < float(low) <= float(high) < math.inf or low > high:
            raise CorruptError("a frame's range is impossible")
        planar, specials = bool(flags & PLANAR), None
        working_shape = domains.working_shape(real_shape(shape, dtype), planar)
        if flags & HAS_SPECIALS:
            specials = SpecialCells.read(reader, working_shape, part)
        never_negative = None
        if flags & HAS_SIGNS:
            n_columns = working_shape[0 if planar else -1]
            packed = np.frombuffer(reader.take(-(-n_columns // 8)), np.uint8)
            never_negative = np.unpackbits(packed, count=n_columns, bitorder="little").view(bool)
        return cls(shape, dtype, planar, Domain(low, high), specials, never_negative)

    def assemble(self, parts: np.ndarray) -> np.ndarray:
        """The frame, from parts in the working shape. Their special cells are overwritten."""
        if self.never_negative is not None:
            columns = self.never_negative[:, None] if self.planar else self.never_negative
            parts[(parts < 0) & columns] = 0
        if self.specials:
            parts[self.specials.mask] = self.specials.values
        return domains.frame_of(parts, self.shape, self.dtype, self.planar)

    def arranged(self, real: np.ndarray) -> np.ndarray:
        """An estimate of `Samples.values` as a stack starts from it."""
        return domains.arrange(real, self.planar).clip(*self.domain.bounds).astype(self.domain.real, order="C")

    def restore(self, real: np.ndarray) -> np.ndarray:
        """The frame, from an estimate of `Samples.values`."""
        return self.assemble(self.domain.to_parts(np.ascontiguousarray(domains.arrange(real, self.planar))))


@dataclass(frozen=True)
class Samples:
    restorer: Restorer
    parts: np.ndarray  # The frame as `parts_of` gives it.
    working: np.ndarray  # The same in the domain's units, with NaN in the special cells. Never written to.
    moments: Moments  # Of `working`.
    spared: Moments = field(
        default_factory=Moments
    )  # Of the special cells that are ordinary values, in the domain's units.

    @cached_property
    def values(self) -> np.ndarray:
        """In the frame's `real_shape`, with the mean in the special cells."""
        filled = self.working
        if self.restorer.specials:
            filled = np.where(self.restorer.specials.mask, filled.dtype.type(self.moments.mean), filled)
        shape = real_shape(self.restorer.shape, self.restorer.dtype)
        return (filled.T if self.restorer.planar else filled).reshape(shape)

    def write(self, writer: Writer) -> None:
        self.restorer.write(writer)

    def errors(self, estimate: np.ndarray) -> np.ndarray:
        """What each cell is short of once the estimate is decoded; NaN in the special cells."""
        domain = self.restorer.domain
        if domain.holds_estimates:
            return clamped(estimate, domain.bounds, domain.integer, self.working)
        decoded = domain.to_working(domain.to_parts(estimate))
        return np.subtract(self.working, decoded, out=decoded)

    def quality(self, decoded: np.ndarray) -> Quality:
        parts = domains.parts_of(decoded, self.restorer.planar)
        errors = moments_of(self.working - self.restorer.domain.to_working(parts))
        return replace(self.quality_of(errors), exact=parts.tobytes() == self.parts.tobytes())

    def false_fills(self, decoded: np.ndarray, traits: ArrayTraits) -> np.ndarray | None:
        """The ordinary cells that have become declared fill values, or None if there are none."""
        cells = declared_cells(domains.parts_of(decoded, self.restorer.planar), traits.fill_values)
        if cells is not None and self.restorer.valid is not None:
            cells &= self.restorer.valid
        return cells if cells is not None and cells.any() else None

    def quality_of(self, errors: Moments) -> Quality:
        """From the moments of `errors`."""
        domain, signal = self.restorer.domain, self.moments + self.spared
        unit, shift = 2.0**domain.exponent, float(domain.low) * domain.from_low
        rmse = math.hypot(errors.mean, errors.deviation) * math.sqrt(errors.count / max(signal.count, 1))
        mean, low, high = (value * unit + shift for value in (signal.mean, signal.low, signal.high))
        signal = Moments(signal.count, mean, signal.deviation * unit, low, high)
        return Quality(signal, rmse * unit, errors.peak * unit, exact=domain.integer and not errors.peak)

    def sparing(self, cells: np.ndarray) -> "Samples":
        """With those cells kept exact too. The domain stays as it is."""
        old = self.restorer.specials
        mask = cells | old.mask if old else cells
        specials = SpecialCells(mask, self.parts[mask], bool(old and old.nested))
        working, spared = np.where(mask, np.nan, self.working), self.spared + moments_of(self.working[cells])
        return Samples(replace(self.restorer, specials=specials), self.parts, working, moments_of(working), spared)


def lines_of(values: np.ndarray, planar: bool, traits: ArrayTraits) -> np.ndarray:
    """(line, cell), as floats, with NaN for declared fill values. A line is a channel if `planar`, or else all."""
    return _as_lines(domains.parts_of(values, planar), planar, traits)


def _as_lines(parts: np.ndarray, planar: bool, traits: ArrayTraits) -> np.ndarray:
    # A read-only array would be a new type to numba.
    real: np.ndarray = parts.astype(domains.natural_real(parts.dtype), copy=not parts.flags.writeable)
    mask = declared_cells(parts, traits.fill_values)
    if mask is not None:
        real = np.where(mask, np.nan, real)
    return real.reshape(len(real) if planar else 1, -1)


def _ordinary(lines: np.ndarray, frame: Frame) -> Tally:
    """By the survey of the array, or else by this frame alone."""
    judge = Judge.of(lines, fills=not frame.traits.pcm and not frame.findings)
    finite = judge.finite(len(lines))
    if frame.findings:
        floors, ceilings = frame.findings.ordinary
        return judge.narrowed(finite, floors, ceilings, True)
    return judge.ordinary(finite, excerpt=frame.traits.excerpt)


def findings_of(frame: Frame) -> Findings:
    """For coding some rows of a frame as the whole frame would be."""
    ordinary = _ordinary(lines_of(frame.values, frame.kind == Kind.STREAM, frame.traits), frame)
    return Findings(ordinary.ends, ordinary.moments, None)


def normalise(frame: Frame) -> Samples:
    """Take out NaN, infinities, fill values and lone extremes."""
    values, planar = frame.values, frame.kind == Kind.STREAM
    parts = domains.parts_of(values, planar)
    rows = _as_lines(parts, planar, frame.traits)
    real = rows.reshape(parts.shape)
    kept = _ordinary(rows, frame)
    counts, means, deviations, lows, highs = kept.table[:5].tolist()
    specials, count = None, int(sum(counts))
    if count < real.size:
        floors, ceilings = kept.ends[..., None].astype(rows.dtype)
        ordinary = (rows >= floors) & (rows <= ceilings)
        mask = ~ordinary.reshape(real.shape)
        specials = SpecialCells(mask, parts[mask], frame.nested)

    ends = np.array([min(lows), max(highs)] if count else [0, 0])
    if count and parts.dtype.kind in "iu" and abs(ends).max() > domains.SAFE_INTEGER:
        integers = parts if specials is None else parts[~specials.mask]
        ends = np.array([integers.min(), integers.max()])
    domain = Domain(*ends.astype(parts.dtype))
    rescaled = domain.exponent or domain.from_low
    working = domain.to_working(parts if domain.from_low else real)
    if specials:
        working = np.where(specials.mask, np.nan, working)
    if rescaled or len(rows) > 1:
        moments = moments_of(working)
    else:
        moments = Moments(count, means[0], deviations[0], lows[0], highs[0])
    return Samples(Restorer(values.shape, values.dtype, planar, domain, specials), parts, working, moments)


def declared_cells(parts: np.ndarray, fill_values: tuple[float, ...]) -> np.ndarray | None:
    mask = None
    for fill in representable(fill_values, parts.dtype):
        mask = parts == fill if mask is None else mask | (parts == fill)
    return mask if mask is not None and mask.any() else None


def representable(fill_values: tuple[float, ...], part: np.dtype) -> list[np.generic]:
    """The finite fill values as that type holds them."""
    fills = [fill for fill in fill_values if math.isfinite(fill)]
    if part.kind in "iu":
        fills = [int(fill) for fill in fills if fill == int(fill) and np.iinfo(part).min <= fill <= np.iinfo(part).max]
    return [part.type(fill) for fill in fills]


def keeping_signs(samples: Samples, frame: Frame) -> Samples:
    """A channel or column that is never negative stays so, though others are. That only ever lessens an error."""
    restorer, working = samples.restorer, samples.working
    is_table = frame.kind == Kind.STREAM or (frame.kind == Kind.MATRIX and working.ndim == 2)
    if not is_table or not restorer.domain.low < 0 or 0 in frame.traits.fill_values:
        return samples
    cells = samples.parts if restorer.domain.from_low else working
    never_negative = np.fmin.reduce(cells, axis=int(restorer.planar)) >= 0
    if not never_negative.any():
        return samples
    return replace(samples, restorer=replace(restorer, never_negative=never_negative))


def protect(samples: Samples, frame: Frame) -> Samples:
    """With no target named: also keep timestamps, labels and long runs of zeros exact."""
    working = samples.working
    cells = zero_runs(working)
    found = _exact_columns(samples, frame)
    if found.any():
        spread = np.repeat if samples.restorer.planar else np.tile
        columns = spread(found, working.size // found.size).reshape(working.shape)
        cells = columns if cells is None else cells | columns
    return samples if cells is None else samples.sparing(cells)


def _exact_columns(samples: Samples, frame: Frame) -> np.ndarray:
    """For each column, or one for all the cells."""
    working, planar = samples.working, samples.restorer.planar
    if not planar:
        # An array of labels, or one that only rises, is so in each frame too.
        watch = ColumnWatch(1, working.dtype.type, working.size, strict=True)
        watch.add(working, slice(None), planar=True)
        if watch.found.any():
            return watch.found
    if frame.findings and frame.findings.exact_columns is not None:
        return frame.findings.exact_columns
    if not has_columns(frame.values.shape, frame.kind):
        return np.zeros(0, bool)
    n_rows = working.shape[1] if planar else len(frame.values)
    watch = ColumnWatch(working.size // n_rows, working.dtype.type, n_rows)
    watch.add(working, slice(None), planar=planar)
    return watch.verdict(frame.kind)


def ordinary_moments(values: np.ndarray, traits: ArrayTraits) -> Moments:
    """The statistics of the ordinary values of an array that is one frame."""
    if not domains.is_numeric(values.dtype) or not values.size:
        return Moments()
    with np.errstate(all="ignore"):
        return normalise(Frame(values, Kind.GRID, traits=traits)).quality_of(Moments()).signal
