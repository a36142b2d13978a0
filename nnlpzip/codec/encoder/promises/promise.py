"""What a target promises about one frame, in working units, and whether decoded values keep it."""

import math
from dataclasses import dataclass, field

import numpy as np

from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.encoder.frame import Frame, Moments, StepRegions
from nnlpzip.codec.encoder.promises.bands import OctaveBands
from nnlpzip.codec.encoder.promises.limits import EXACT_BELOW, LEAST_ERROR, MARGIN, Limit
from nnlpzip.codec.encoder.promises.region_sums import summarise_regions
from nnlpzip.codec.encoder.promises.relative import RelativeBound
from nnlpzip.codec.encoder.promises.snr import SnrLimits
from nnlpzip.codec.encoder.samples import Samples, representable
from nnlpzip.codec.encoder.statistics import Summary

MAX_INTEGER_BOUND = 2.0**63  # Keeps a bound on integers finite.


@dataclass
class Promise:
    total: Limit | None = None
    stretches: Limit | None = None  # Channel by channel.
    time_start: int = 0  # Where the stretches' first sample lies in the array.
    regional: list[Limit] = field(default_factory=list)  # Maps, slices, tiles, windows and the parts of complex values.
    is_matrix: bool = False  # Its first two regional limits are on rows and columns, and both may have gains.
    bands: OctaveBands | None = None
    bound: float | None = None
    relative: RelativeBound | None = None  # Only corrections heed it; `stages` meets it.
    forbidden: list[float] = field(default_factory=list)  # Fill values that lie within the ordinary range.

    @property
    def limits(self) -> list[Limit]:
        return [limit for limit in (self.total, self.stretches, *self.regional) if limit]

    @property
    def local_limits(self) -> list[Limit]:
        """Those whose regions can have gains of their own."""
        return [limit for limit in (self.stretches, *self.regional) if limit]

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
            limit: _as_summary(overall) if limit is self.total else summarise_regions(errors, limit.partition)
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
        samples, promise = _snr_promise(samples, frame)
    elif target.metric in ("bits", "rel_error"):
        promise = Promise()
    else:
        promise = Promise(total=_total(samples, _allowed_rms(frame, domain) * MARGIN))
    if frame.values.dtype.kind == "c" and promise.total and target.metric != "snr":
        samples, parts = _limit_parts(samples, frame, promise.total)
        promise.regional.append(parts)
    if frame.steps:
        promise.regional += (_limit_steps(samples, *needs) for needs in frame.steps.allowed_rms.items())
    for fill in representable(frame.traits.fill_values, domain.part):
        if domain.low < fill < domain.high:
            promise.forbidden.append(float(domain.to_working(np.array([fill]))[0]))
    return samples, promise


def _snr_promise(samples: Samples, frame: Frame) -> tuple[Samples, Promise]:
    limits = SnrLimits(samples, frame, _parts(samples) if frame.values.dtype.kind == "c" else None)
    samples = limits.samples
    promise = Promise(
        stretches=limits.stretches,
        time_start=limits.time_start,
        regional=limits.regional,
        is_matrix=frame.kind == Kind.MATRIX
        and frame.values.dtype.kind != "c"
        and [limit.rule for limit in limits.regional[:2]] == [Rule.SLICES] * 2,
        bands=limits.bands(),
    )
    if limits.stretches is None:  # Otherwise the stretches see to it.
        whole = _whole_moments(frame)
        # Exact cells do not count here: timestamps would swamp the deviation of the columns beside them.
        deviation = (
            samples.moments.deviation if whole is None else whole.deviation / 2.0**samples.header.domain.exponent
        )
        promise.total = _total(samples, deviation * limits.ratio)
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
    return Limit.of(Partition.runs(samples.working.size, 1), _as_summary(samples.moments), allowed)


def _limit_steps(samples: Samples, regions: StepRegions, allowed_rms: np.ndarray) -> Limit:
    partition = Partition(regions.view, regions.sides, regions.lead)
    signal = summarise_regions(samples.working, partition, samples.moments.mean)
    return Limit.of(partition, signal, allowed_rms / 2.0**samples.header.domain.exponent, regions.rule)


def _parts(samples: Samples) -> Partition:
    """In a planar frame the parts are alternate rows, which is stricter than need be."""
    working = samples.working
    if samples.header.planar:
        return Partition.runs(working.size, len(working))
    return Partition.columns(working.size, 2)


def _limit_parts(samples: Samples, frame: Frame, total: Limit) -> tuple[Samples, Limit]:
    """Under `rmse` or `psnr`. A part's range in this frame is no wider than in the array, so it is a safe scale."""
    target = frame.settings.target
    partition = _parts(samples)
    signal = summarise_regions(samples.working, partition)
    if target.metric != "psnr":
        return samples, Limit.of(partition, signal, total.allowed[0])
    working = samples.working
    parts = (working[0::2], working[1::2]) if samples.header.planar else (working[..., 0], working[..., 1])
    spans = np.array([np.fmax.reduce(part, None) - float(np.fmin.reduce(part, None)) for part in parts])
    allowed = np.resize(spans, signal.counts.size) * (10 ** (-target.value / 20) * MARGIN)
    allowed[np.resize(~(spans > 0), allowed.size)] = math.inf  # Clipping to its range restores a constant part.
    least = np.maximum(EXACT_BELOW * samples.header.domain.spacing(signal.rms), LEAST_ERROR)
    exact = (signal.counts > 0) & (allowed < least)
    if exact.any():
        samples = samples.sparing(partition.mask_of(exact, working.shape))
        signal = signal._replace(counts=np.where(exact, 0, signal.counts))
    return samples, Limit.of(partition, signal, allowed)
