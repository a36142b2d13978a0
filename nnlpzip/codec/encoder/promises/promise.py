"""What a target promises about one frame, in working units, and whether decoded values keep it."""

import math
from dataclasses import dataclass, field

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.encoder.frame import Frame, Moments
from nnlpzip.codec.encoder.layers.holes import bridge_holes
from nnlpzip.codec.encoder.promises.bands import OctaveBands
from nnlpzip.codec.encoder.promises.limits import Limit, Regions
from nnlpzip.codec.encoder.promises.relative import RelativeBound
from nnlpzip.codec.encoder.samples import Samples, representable
from nnlpzip.codec.encoder.statistics import Summary, even_edges, summarise

MARGIN = 1 - 1e-6  # Covers the rounding in our measurement and in the user's.
LINE_SLACK = 10.0  # A row, column or slice may fall 20 dB short.
MIN_SLICE_CELLS = 64  # Smaller rows of the working array get no limit of their own.
EXACT_BELOW = 0.2  # Of the type's spacing. An rms error that small takes as many bits as none.
LEAST_ERROR = 2.0**-900  # In working units. A smaller one is too near the underflow of float64.
STRETCH_RANGE = 2.0**-44  # The gains of a channel's stretches span no more.
MAX_INTEGER_BOUND = 2.0**63  # Keeps a bound on integers finite.


@dataclass
class Promise:
    total: Limit | None = None
    stretches: Limit | None = None  # Channel by channel.
    rows: Limit | None = None
    columns: Limit | None = None
    parts: Limit | None = None  # Real and imaginary.
    bands: OctaveBands | None = None
    bound: float | None = None
    relative: RelativeBound | None = None  # Only corrections heed it; `stages` meets it.
    forbidden: list[float] = field(default_factory=list)  # Fill values that lie within the ordinary range.

    @property
    def limits(self) -> list[Limit]:
        return [limit for limit in (self.total, self.stretches, self.rows, self.columns, self.parts) if limit]

    @property
    def overall_limits(self) -> list[Limit]:
        """Those that the step alone can meet."""
        return [limit for limit in (self.total, self.parts) if limit]

    @property
    def local_limits(self) -> list[Limit]:
        """Those whose regions can have gains of their own."""
        return [limit for limit in (self.stretches, self.rows, self.columns) if limit]

    def offenders(
        self, samples: Samples, errors: np.ndarray, overall: Moments, by_limit: dict[Limit, Summary]
    ) -> np.ndarray:
        """Cells to correct, for all but the bands; none if the promise holds. `overall` summarises `errors`."""
        found = [limit.offenders(errors, by_limit[limit]) for limit in self.limits]
        if self.bound is not None and overall.peak > self.bound:
            found.append(np.flatnonzero(np.abs(errors) > np.nextafter(errors.dtype.type(self.bound), 0)))
        if self.relative is not None:
            found.append(self.relative.offenders(samples.working, errors, overall))
        found += [np.flatnonzero((errors == samples.working - fill) & (errors != 0)) for fill in self.forbidden]
        found = [cells for cells in found if cells.size]
        if not found:
            return np.empty(0, np.int64)
        cells = np.sort(np.concatenate(found))
        return cells if len(found) == 1 else cells[np.diff(cells, prepend=-1) > 0]

    def summaries(self, errors: np.ndarray, overall: Moments) -> dict[Limit, Summary]:
        """Of the errors in the regions of each limit."""
        return {
            limit: _as_summary(overall) if limit is self.total else limit.regions.summarise(errors)
            for limit in self.limits
        }

    def band_shortfalls(self, errors: np.ndarray) -> np.ndarray:
        """As `OctaveBands.shortfalls`. Empty if no bands are promised."""
        return np.empty(0) if self.bands is None else self.bands.shortfalls(errors)


def _as_summary(moments: Moments) -> Summary:
    return Summary(*np.array([[moments.count, moments.mean, moments.deviation, moments.low, moments.high]]).T)


def promise_for(samples: Samples, frame: Frame) -> tuple[Samples, Promise]:
    """Regions that may have next to no error become special cells, so the samples may change."""
    target = frame.settings.target
    domain = samples.header.domain
    if target.metric == "max_error":
        promise = Promise(bound=_working_bound(target.value, domain))
    elif target.metric == "snr":
        limiter = _SnrLimiter(samples, frame)
        promise = limiter.limit_stream() if samples.header.planar else limiter.limit_grid()
        samples = limiter.samples
    elif target.metric in ("bits", "rel_error"):
        promise = Promise()
    else:
        promise = Promise(total=_total(samples, _allowed_rms(frame, domain) * MARGIN))
    if frame.values.dtype.kind == "c" and promise.total and not promise.parts:
        regions = _parts(samples)
        promise.parts = Limit.of(regions, regions.summarise(samples.working), promise.total.allowed[0])
    for fill in representable(frame.traits.fill_values, domain.part):
        if domain.low < fill < domain.high:
            promise.forbidden.append(float(domain.to_working(np.array([fill]))[0]))
    return samples, promise


def _whole_moments(frame: Frame) -> Moments | None:
    """Of the whole array, if they are known and set the scale."""
    whole = frame.findings.whole if frame.findings else None
    return whole if whole and whole.count else None


def _working_bound(max_error: float, domain: Domain) -> float:
    bound = max_error / 2.0**domain.exponent
    if domain.integer:  # Rounding to whole numbers takes the last half away.
        return math.floor(min(bound, MAX_INTEGER_BOUND)) + 0.5
    return bound * MARGIN


def _allowed_rms(frame: Frame, domain: Domain) -> float:
    """Under `rmse` or `psnr`."""
    target = frame.settings.target
    unit = 2.0**domain.exponent
    if target.metric == "rmse":
        return target.value / unit
    whole = _whole_moments(frame)
    if whole and not domain.from_low:
        low, high = whole.low / unit, whole.high / unit
    else:
        low, high = domain.bounds
    return (high - low) * 10 ** (-target.value / 20)


def _total(samples: Samples, allowed: float) -> Limit:
    return Limit.of(Regions(np.array([0, samples.working.size])), _as_summary(samples.moments), allowed)


def _parts(samples: Samples) -> Regions:
    """In a planar frame the parts are alternate rows, which is stricter than need be."""
    working = samples.working
    if samples.header.planar:
        return Regions(even_edges(working.size, len(working)))
    return Regions(even_edges(working.size, 2), 2)


def stretch_starts(length: int, start: int) -> np.ndarray:
    """Where stretches begin in a frame that begins at `start`."""
    return np.maximum(np.arange(-(start % STRETCH_SAMPLES), length, STRETCH_SAMPLES), 0)


class _SnrLimiter:
    """Sets the limits of an `snr` target. A region that may have next to no error leaves `samples`, as special cells.

    A part never has more squared deviation than what it is part of, so leaving special cells out is safe.
    """

    def __init__(self, samples: Samples, frame: Frame) -> None:
        self.samples = samples
        self._frame = frame
        self._domain = samples.header.domain
        self._ratio = 10 ** (-frame.settings.target.value / 20) * MARGIN  # Of the error to the deviation.

    def limit_stream(self) -> Promise:
        n_channels, length = self.samples.working.shape
        size = n_channels * length
        starts = np.arange(0, size, length)[:, None] + stretch_starts(length, self._frame.start)
        promise = Promise(stretches=self._limit(Regions(np.append(starts, size)), n_channels=n_channels))
        if not self._frame.settings.target.named and self.samples.moments.count:
            working = self.samples.working
            valid = self.samples.header.valid
            filled = working if valid is None else bridge_holes(working.copy(), valid)
            promise.bands = OctaveBands.of(working, filled, summarise(working, even_edges(size, n_channels)))
        return promise

    def limit_grid(self) -> Promise:
        size = self.samples.working.size
        n_working_rows = len(self.samples.working)
        n_slices = math.prod(self._frame.values.shape[:1])
        n_rows = max(n_working_rows, n_slices) if size // n_working_rows >= MIN_SLICE_CELLS else n_slices
        promise = Promise(rows=self._limit(Regions(even_edges(size, n_rows)), LINE_SLACK))
        if self._frame.kind == Kind.MATRIX:
            width = size // n_slices
            promise.columns = self._limit(Regions(even_edges(size, width), width), LINE_SLACK)
        if self._frame.values.dtype.kind == "c":
            promise.parts = self._limit(_parts(self.samples))
        whole = _whole_moments(self._frame)
        deviation = self.samples.moments.deviation if whole is None else whole.deviation / 2.0**self._domain.exponent
        promise.total = _total(self.samples, deviation * self._ratio)
        return promise

    def _limit(self, regions: Regions, slack: float = 1.0, n_channels: int | None = None) -> Limit:
        """`n_channels` is given if the regions are stretches."""
        signal = regions.summarise(self.samples.working)
        allowed = signal.deviations * (self._ratio * slack)
        least = np.full(allowed.size, LEAST_ERROR)
        if not self._domain.integer:
            least = np.maximum(least, EXACT_BELOW * self._domain.spacing(signal.rms))
        if n_channels is not None:
            loudest = allowed.reshape(n_channels, -1).max(1)
            least = np.maximum(least, np.repeat(loudest, allowed.size // n_channels) * STRETCH_RANGE)
        exact = (signal.counts > 0) & (allowed < least)
        if exact.any():
            self.samples = self.samples.sparing(regions.cells_of(exact, self.samples.working.shape))
            signal = signal._replace(counts=np.where(exact, 0, signal.counts))
        return Limit.of(regions, signal, allowed)
