"""Normalisation: splits a frame into special cells, which stay exact, and ordinary values for a codec to estimate."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream import domain as domains
from nnlpzip.codec.bitstream.clamp import clamped
from nnlpzip.codec.bitstream.domain import Domain, real_shape, words_of
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.special_cells import SpecialCells
from nnlpzip.codec.encoder.exact.repeat_probes import passages_recur
from nnlpzip.codec.encoder.frame import Census, Findings, Frame, Moments, Quality
from nnlpzip.codec.encoder.specials.census import census_of, census_of_part
from nnlpzip.codec.encoder.specials.ordinary import Judge
from nnlpzip.codec.encoder.specials.tally import Tally
from nnlpzip.codec.encoder.statistics import moments_of


@dataclass(frozen=True)
class Samples:
    header: SamplesHeader
    parts: np.ndarray  # The frame as `parts_of` gives it.
    working: np.ndarray  # The same in the domain's units, with NaN in the special cells. Never written to.
    moments: Moments  # Of `working`.
    spared: Moments = field(default_factory=Moments)  # Of the ordinary values in special cells, in the domain's units.
    stores_specials: bool = False  # They are special cells among special cells, so their values are only stored.
    tallies: tuple[Tally, Tally] | None = None  # Of the frame's finite values, and of its ordinary ones.
    unspared: np.ndarray | None = None  # `working` before any ordinary cells were made special.

    @property
    def ordinary(self) -> np.ndarray:
        """As `working`, with the ordinary values that are kept exact."""
        return self.working if self.unspared is None else self.unspared

    def census(self, frame: Frame) -> Census:
        """Of the array that the frame is a tile of."""
        if frame.findings:
            return frame.findings.census
        finite, ordinary = self.tallies or _tallies(lines_of(frame.values, self.header.planar, frame.traits), frame)
        return census_of_part(ordinary, ordinary) if frame.traits.excerpt else census_of(finite, ordinary)

    @property
    def unscaled(self) -> np.ndarray:
        """`working` in the frame's own units."""
        domain = self.header.domain
        if not domain.exponent and not domain.from_low:
            return self.working
        return np.where(np.isnan(self.working), np.nan, self.parts)

    def by_axis(self, cells: np.ndarray) -> np.ndarray:
        """From the working shape to a contiguous view with the axes of `real_shape`, each at its `place_of`."""
        shape = real_shape(self.header.shape, self.header.dtype)
        return cells.reshape((*shape[1:], shape[0]) if self.header.planar else shape)

    def place_of(self, axis: int) -> int:
        n_axes = len(real_shape(self.header.shape, self.header.dtype))
        return (axis - 1) % n_axes if self.header.planar else axis

    @cached_property
    def values(self) -> np.ndarray:
        """In the frame's `real_shape`, with the mean in the special cells."""
        filled = self.working
        if self.header.specials:
            filled = np.where(self.header.specials.mask, filled.dtype.type(self.moments.mean), filled)
        shape = real_shape(self.header.shape, self.header.dtype)
        return (filled.T if self.header.planar else filled).reshape(shape)

    @cached_property
    def has_passages(self) -> bool:
        """Whether runs of `working` occur in it again."""
        return passages_recur(words_of(self.working).reshape(-1), self.header.dtype.itemsize)

    @property
    def exact_quality(self) -> Quality:
        return Quality(self._signal())

    def errors(self, estimate: np.ndarray) -> np.ndarray:
        """What each cell is short of once the estimate is decoded; NaN in the special cells."""
        domain = self.header.domain
        if domain.holds_estimates:
            return clamped(estimate, domain.bounds, domain.integer, self.working)
        decoded = domain.to_working(domain.to_parts(estimate))
        return np.subtract(self.working, decoded, out=decoded)

    def quality(self, decoded: np.ndarray) -> Quality:
        parts = domains.parts_of(decoded, self.header.planar)
        errors = moments_of(self.working - self.header.domain.to_working(parts))
        return replace(self.quality_of(errors), exact=parts.tobytes() == self.parts.tobytes())

    def false_fills(self, decoded: np.ndarray, traits: ArrayTraits) -> np.ndarray | None:
        """The ordinary cells that have become declared fill values, or None if there are none."""
        cells = declared_cells(domains.parts_of(decoded, self.header.planar), traits.fill_values)
        if cells is not None and self.header.valid is not None:
            cells &= self.header.valid
        return cells if cells is not None and cells.any() else None

    def quality_of(self, errors: Moments) -> Quality:
        """From the moments of `errors`."""
        domain = self.header.domain
        unit = 2.0**domain.exponent
        signal = self._signal()
        rmse = math.hypot(errors.mean, errors.deviation) * math.sqrt(errors.count / max(signal.count, 1))
        return Quality(signal, rmse * unit, errors.peak * unit, exact=domain.integer and not errors.peak)

    def _signal(self) -> Moments:
        """Of all the ordinary values, in the frame's own units."""
        domain = self.header.domain
        unit = 2.0**domain.exponent
        shift = float(domain.low) if domain.from_low else 0.0
        signal = self.moments + self.spared
        mean, low, high = (value * unit + shift for value in (signal.mean, signal.low, signal.high))
        return Moments(signal.count, mean, signal.deviation * unit, low, high)

    def sparing(self, cells: np.ndarray) -> "Samples":
        """With those cells kept exact too. The domain stays as it is."""
        old = self.header.specials
        mask = cells if old is None else cells | old.mask
        header = replace(self.header, specials=SpecialCells(mask, self.parts[mask]))
        working = np.where(mask, np.nan, self.working)
        spared = self.spared + moments_of(self.working[cells])
        return replace(
            self, header=header, working=working, moments=moments_of(working), spared=spared, unspared=self.ordinary
        )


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


def _tallies(lines: np.ndarray, frame: Frame) -> tuple[Tally, Tally]:
    """Of the finite values, and of the ordinary ones: by the survey of the array, or else by this frame alone."""
    judge = Judge.of(lines, fills=not frame.traits.pcm and not frame.findings)
    finite = judge.finite(len(lines))
    if frame.findings:
        floors, ceilings = frame.findings.ordinary
        return finite, judge.narrowed(finite, floors, ceilings, True)
    return finite, judge.ordinary(finite, excerpt=frame.traits.excerpt)


def findings_of(frame: Frame) -> Findings:
    """For coding some rows of a frame as the whole frame would be."""
    finite, ordinary = _tallies(lines_of(frame.values, frame.kind == Kind.STREAM, frame.traits), frame)
    return Findings(ordinary.ends, ordinary.moments, None, census_of(finite, ordinary))


def normalise(frame: Frame) -> Samples:
    """Take out NaN, infinities, fill values and lone extremes."""
    planar = frame.kind == Kind.STREAM
    parts = domains.parts_of(frame.values, planar)
    lines = _as_lines(parts, planar, frame.traits)
    finite, ordinary = _tallies(lines, frame)
    counts, means, deviations, lows, highs = ordinary.summary_table.tolist()
    count = int(sum(counts))
    specials = _outside(ordinary, lines, parts) if count < parts.size else None
    domain = _domain_of(parts, specials, min(lows), max(highs)) if count else Domain(*np.zeros(2, parts.dtype))

    working = domain.to_working(parts if domain.from_low else lines.reshape(parts.shape))
    if specials:
        working = np.where(specials.mask, np.nan, working)
    if domain.exponent or domain.from_low or len(lines) > 1:
        moments = moments_of(working)
    else:  # The tally has them already.
        moments = Moments(count, means[0], deviations[0], lows[0], highs[0])
    header = SamplesHeader(frame.values.shape, frame.values.dtype, planar, domain, specials)
    stores_specials = frame.nested and specials is not None
    return Samples(header, parts, working, moments, stores_specials=stores_specials, tallies=(finite, ordinary))


def _outside(ordinary: Tally, lines: np.ndarray, parts: np.ndarray) -> SpecialCells:
    floors, ceilings = ordinary.ends[..., None].astype(lines.dtype)
    inside = (lines >= floors) & (lines <= ceilings)
    mask = ~inside.reshape(parts.shape)
    return SpecialCells(mask, parts[mask])


def _domain_of(parts: np.ndarray, specials: SpecialCells | None, low: float, high: float) -> Domain:
    """From the range of the ordinary values as floats, which may have rounded large integers."""
    if parts.dtype.kind in "iu" and max(-low, high) > constants.SAFE_INTEGER:
        integers = parts if specials is None else parts[~specials.mask]
        return Domain(integers.min(), integers.max())
    return Domain(*np.array([low, high]).astype(parts.dtype))


def declared_cells(parts: np.ndarray, fill_values: tuple[float, ...]) -> np.ndarray | None:
    """The cells that hold a declared fill value, or None if there are none."""
    fills = representable(fill_values, parts.dtype)
    if not fills:
        return None
    mask = parts == fills[0]
    for fill in fills[1:]:
        mask |= parts == fill
    return mask if mask.any() else None


def representable(fill_values: tuple[float, ...], part: np.dtype) -> list[np.generic]:
    """The finite fill values as that type holds them."""
    fills = [fill for fill in fill_values if math.isfinite(fill)]
    if part.kind in "iu":
        fills = [int(fill) for fill in fills if fill == int(fill) and np.iinfo(part).min <= fill <= np.iinfo(part).max]
    return [part.type(fill) for fill in fills]


def ordinary_moments(values: np.ndarray, traits: ArrayTraits) -> Moments:
    """The statistics of the ordinary values of an array that is one frame."""
    if not domains.is_numeric(values.dtype) or not values.size:
        return Moments()
    with np.errstate(all="ignore"):
        return normalise(Frame(values, Kind.GRID, traits=traits)).exact_quality.signal
