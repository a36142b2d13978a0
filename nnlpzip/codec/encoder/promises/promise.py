"""What a target promises about one frame, in working units, and whether decoded values keep it."""

import math
from dataclasses import dataclass, field

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.codec.bitstream.transforms.holes import bridge_holes
from nnlpzip.codec.encoder.frame import Frame, Moments
from nnlpzip.codec.encoder.promises.bands import Bands
from nnlpzip.codec.encoder.promises.limits import Limit, Regions
from nnlpzip.codec.encoder.samples import Samples, representable
from nnlpzip.codec.encoder.statistics import Summary, even_edges, summarise

MARGIN = 1 - 1e-6  # Covers the rounding in our measurement and in the user's.
LINE_SLACK = 10.0  # A row, column or slice may fall 20 dB short.
MIN_SLICE_CELLS = 64
EXACT_BELOW = 0.2  # Of the type's spacing. An rms error that small takes as many bits as none.
LEAST_ERROR = 2.0**-900
STRETCH_RANGE = 2.0**-44  # The gains of a channel's stretches span no more.


@dataclass
class Promise:
    total: Limit | None = None
    stretches: Limit | None = None  # Channel by channel.
    rows: Limit | None = None
    columns: Limit | None = None
    parts: Limit | None = None  # Real and imaginary.
    bands: Bands | None = None
    bound: float | None = None
    forbidden: list[float] = field(default_factory=list)  # Fill values that lie within the ordinary range.

    @property
    def limits(self) -> list[Limit]:
        return [limit for limit in (self.total, self.stretches, self.rows, self.columns, self.parts) if limit]

    def offenders(
        self, samples: Samples, errors: np.ndarray, overall: Moments, measured: dict[int, Summary]
    ) -> np.ndarray:
        """Cells to correct, for all but the bands; none if the promise holds. `overall` summarises `errors`."""
        found = [limit.offenders(errors, measured[id(limit)]) for limit in self.limits]
        if self.bound is not None and overall.peak > self.bound:
            found.append(np.flatnonzero(np.abs(errors) > np.nextafter(errors.dtype.type(self.bound), 0)))
        found += [np.flatnonzero((errors == samples.working - fill) & (errors != 0)) for fill in self.forbidden]
        if not (found := [cells for cells in found if cells.size]):
            return np.empty(0, np.int64)
        cells = np.sort(np.concatenate(found))
        return cells if len(found) == 1 else cells[np.diff(cells, prepend=-1) > 0]

    def measure(self, errors: np.ndarray, overall: Moments) -> dict[int, Summary]:
        return {
            id(limit): _as_summary(overall) if limit is self.total else limit.regions.summarise(errors)
            for limit in self.limits
        }


def _as_summary(moments: Moments) -> Summary:
    return Summary(*np.array([[moments.count, moments.mean, moments.deviation, moments.low, moments.high]]).T)


def promise_for(samples: Samples, frame: Frame) -> tuple[Samples, Promise]:
    """Regions that may have next to no error become special cells, so the samples may change."""
    target, domain = frame.settings.target, samples.restorer.domain
    unit, promise = 2.0**domain.exponent, Promise()
    whole = frame.findings.whole if frame.findings else None
    if whole and not whole.count:
        whole = None
    if target.metric == "max_error":
        bound = target.value / unit
        promise.bound = math.floor(min(bound, 2.0**63)) + 0.5 if domain.integer else bound * MARGIN
    elif target.metric == "snr":
        samples = _limit_regions(promise, samples, frame, 10 ** (-target.value / 20) * MARGIN, whole)
    elif target.metric != "bits":
        low, high = (whole.low / unit, whole.high / unit) if whole and not domain.from_low else domain.bounds
        allowed = target.value / unit if target.metric == "rmse" else (high - low) * 10 ** (-target.value / 20)
        promise.total = _total(samples, allowed * MARGIN)
    if frame.values.dtype.kind == "c" and promise.total and not promise.parts:
        regions = _parts(samples)
        promise.parts = Limit.of(regions, regions.summarise(samples.working), promise.total.allowed[0])
    fills = representable(frame.traits.fill_values, domain.part)
    promise.forbidden = [
        float(domain.to_working(np.array([fill]))[0]) for fill in fills if domain.low < fill < domain.high
    ]
    return samples, promise


def _total(samples: Samples, allowed: float) -> Limit:
    return Limit.of(Regions(np.array([0, samples.working.size])), _as_summary(samples.moments), allowed)


def _parts(samples: Samples) -> Regions:
    """In a planar frame the parts are alternate rows, which is stricter than need be."""
    working = samples.working
    if samples.restorer.planar:
        return Regions(even_edges(working.size, len(working)))
    return Regions(even_edges(working.size, 2), 2)


def stretch_starts(length: int, start: int) -> np.ndarray:
    """Where stretches begin in a frame that begins at `start`."""
    return np.maximum(np.arange(-(start % STRETCH_SAMPLES), length, STRETCH_SAMPLES), 0)


def _snr_regions(samples: Samples, frame: Frame) -> dict[str, tuple[Regions, float]]:
    """The fields of `Promise` that apply, each with its slack."""
    working, n_slices = samples.working, math.prod(frame.values.shape[:1])
    if samples.restorer.planar:
        starts = np.arange(0, working.size, working.shape[1])[:, None] + stretch_starts(working.shape[1], frame.start)
        return {"stretches": (Regions(np.append(starts, working.size)), 1.0)}
    n_rows = len(working) if working[0].size >= MIN_SLICE_CELLS and len(working) > n_slices else n_slices
    found = {"rows": (Regions(even_edges(working.size, n_rows)), LINE_SLACK)}
    if frame.kind == Kind.MATRIX:
        width = working.size // n_slices
        found["columns"] = Regions(even_edges(working.size, width), width), LINE_SLACK
    if frame.values.dtype.kind == "c":
        found["parts"] = _parts(samples), 1.0
    return found


def _limit_regions(promise: Promise, samples: Samples, frame: Frame, ratio: float, whole: Moments | None) -> Samples:
    """A part never has more squared deviation than what it is part of, so leaving special cells out is safe."""
    domain, shape = samples.restorer.domain, samples.working.shape
    for name, (regions, slack) in _snr_regions(samples, frame).items():
        signal = regions.summarise(samples.working)
        allowed = signal.deviations * (ratio * slack)
        least = np.maximum(EXACT_BELOW * domain.spacing(signal.rms) * (not domain.integer), LEAST_ERROR)
        if name == "stretches":
            loudest = allowed.reshape(shape[0], -1).max(1)
            least = np.maximum(least, np.repeat(loudest, allowed.size // shape[0]) * STRETCH_RANGE)
        hopeless = (signal.counts > 0) & (allowed < least)
        if hopeless.any():
            samples = samples.sparing(regions.cells_of(hopeless, shape))
            signal = signal._replace(counts=signal.counts * ~hopeless)
        setattr(promise, name, Limit.of(regions, signal, allowed))
    if not samples.restorer.planar:
        deviation = samples.moments.deviation if whole is None else whole.deviation / 2.0**domain.exponent
        promise.total = _total(samples, deviation * ratio)
    elif not frame.settings.target.named and samples.moments.count:
        working, valid = samples.working, samples.restorer.valid
        filled = working if valid is None else bridge_holes(working.copy(), valid)
        promise.bands = Bands.of(working, filled, summarise(working, even_edges(working.size, len(working))))
    return samples
