"""What rate control aims for under limits on the mean square error, and how each try corrects that."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.encoder.planning.planner import MIN_LAPPED
from nnlpzip.codec.encoder.promises.limits import EXACT_BELOW, Limit
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.promises.verification import Measurement
from nnlpzip.codec.encoder.rate.noise import Noise, layer_rms
from nnlpzip.codec.encoder.rate.regional import regional_noise
from nnlpzip.codec.encoder.task import Task

EXACT_RMS = 0.8  # For integers that a rounded layer will make exact.
MIN_GAIN_CELLS = 16  # In shorter lines, corrections cost less than gains.
LINE_MARGIN = 1.1  # A line aims this far below its limit,
LINE_LUCK = 2  # and further by this over the root of its length, since its error is partly luck.

REGION_LUCK = 0.8  # See `luck_margin`.

# The first aims of the bands.
WIDE_BAND_DB = 11.3
NARROW_BAND_DB = 15.0
NARROW_BAND_CELLS = 256  # In a band with about so few, the error that turns out is a matter of luck.

# After a band has failed.
BAND_MARGIN = 1.25  # Its aim falls by this much more than it missed by.
BAND_MARGIN_GROWTH = 4.0  # With each failure, since a frame that keeps failing is stored exactly.

# How far one try moves the aim of a region.
MAX_HEADROOM = 1e3  # Stands for a region with no error or no limit.
MIN_CHANGE = 0.05
MAX_TOTAL_CHANGE = 1.5
MAX_STRETCH_CHANGE = 1.2
MISS_EXPONENT = 1.05  # A miss is corrected by a little more than itself,
REGION_MARGIN = 0.998  # and every region aims a little low.


def headrooms(limit: Limit, measurement: Measurement) -> np.ndarray:
    """For each region: the allowed rms over that of a try, before its corrections."""
    ratios = limit.allowed / measurement.by_limit[limit].rms
    return np.where(ratios < MAX_HEADROOM, ratios, MAX_HEADROOM)


@dataclass(frozen=True)
class Aims:
    """All that rate control learns from tries. Learning returns new aims, so one trial cannot affect another."""

    promise: Promise
    shares: dict[Limit, np.ndarray]  # For each region, the share of its allowed rms to aim for.
    band_energies: np.ndarray | None  # (channel, band): the error energy to aim for.
    band_margin: float = BAND_MARGIN

    @classmethod
    def first(cls, promise: Promise) -> "Aims":
        shares = {limit: np.ones(limit.allowed.size) for limit in promise.limits}
        bands = promise.bands
        if bands is None:
            return cls(promise, shares, None)
        snr_db = WIDE_BAND_DB + (NARROW_BAND_DB - WIDE_BAND_DB) / np.sqrt(1 + bands.n_cells / NARROW_BAND_CELLS)
        return cls(promise, shares, bands.energies * 10 ** (-snr_db / 10))

    def band_rms(self) -> np.ndarray | None:
        if self.promise.bands is None:
            return None
        return np.sqrt(self.band_energies / self.promise.bands.n_cells)

    def after_try(self, measurement: Measurement, headroom: float, gained: list[Limit]) -> "Aims":
        """Move each region's aim by what it missed or left unused.

        `headroom` is that of the whole frame. The regions of the `gained` limits had a noise of their own.
        """
        promise = self.promise
        shares = dict(self.shares)
        if promise.total is not None:
            change = min(max(headroom, MIN_CHANGE), MAX_TOTAL_CHANGE)
            for limit in (promise.total, *promise.regional):
                if limit not in gained:
                    shares[limit] = shares[limit] * change
        for limit in gained:
            ratios = headrooms(limit, measurement)
            changes = np.where(ratios < 1, ratios**MISS_EXPONENT, ratios) * REGION_MARGIN
            may_rise = promise.bands is None and not promise.is_matrix
            shares[limit] = shares[limit] * np.clip(changes, MIN_CHANGE, MAX_STRETCH_CHANGE if may_rise else 1.0)
        return replace(self, shares=shares)

    def after_band_shortfalls(self, shortfalls: np.ndarray) -> "Aims":
        """Aim lower in the bands that failed. The bands that leak into those follow when the gains are set."""
        assert self.band_energies is not None
        energies = np.where(shortfalls > 1, self.band_energies / (self.band_margin * shortfalls), self.band_energies)
        return replace(self, band_energies=energies, band_margin=self.band_margin * BAND_MARGIN_GROWTH)


def exact_stretches(task: Task, aims: Aims) -> np.ndarray | None:
    """(channel, stretch): where integers may have so little error that none is cheaper. None if nowhere."""
    promise = task.promise
    if promise.stretches is None or not task.domain.integer:
        return None
    allowed = promise.stretches.allowed.reshape(len(task.samples.working), -1)
    band_rms = aims.band_rms()
    if promise.bands is not None and band_rms is not None:
        strictest = np.nanmin(band_rms, axis=1) * promise.bands.units
        allowed = np.minimum(allowed, strictest[:, None])
    return allowed < EXACT_BELOW if allowed.min() < EXACT_BELOW else None


def noise_for(task: Task, aims: Aims) -> Noise:
    """What the next layer should leave."""
    promise = task.promise
    if promise.stretches is not None:
        return _stream_noise(task, aims, promise.stretches)
    assert promise.total is not None
    rms = float(layer_rms(task.domain, promise.total, aims.shares[promise.total])[0])
    if promise.is_matrix:
        rows, columns = promise.regional[:2]
        return Noise(rms, rows=_line_noise(task, aims, rows), columns=_line_noise(task, aims, columns))
    return regional_noise({limit: _wanted_rms(task, aims, limit) for limit in promise.regional}, rms)


def _wanted_rms(task: Task, aims: Aims, limit: Limit) -> np.ndarray:
    return layer_rms(task.domain, limit, aims.shares[limit]) / luck_margin(limit.signal.counts, REGION_LUCK)


def luck_margin(n_cells: np.ndarray, luck: float) -> np.ndarray:
    """How far below its limit a region should aim, since its error is partly luck."""
    return 1 + luck / np.sqrt(np.maximum(n_cells, 1))


def _stream_noise(task: Task, aims: Aims, limit: Limit) -> Noise:
    n_channels, length = task.samples.working.shape
    rms = layer_rms(task.domain, limit, aims.shares[limit]).reshape(n_channels, -1)
    exact = exact_stretches(task, aims)
    if exact is not None:
        rms = np.where(exact, EXACT_RMS, rms)
    if task.promise.time_start % STRETCH_SAMPLES:  # Each stretch of the frame then overlaps two of the array's.
        n_stretches = -(-length // STRETCH_SAMPLES)
        rms = np.minimum(rms, np.roll(rms, -1, axis=1))[:, :n_stretches]
    # A stretch with nothing to code takes the noise of the loudest in its channel, or else in the frame.
    finite = np.where(rms < math.inf, rms, 0)
    loudest = finite.max(1, keepdims=True)
    rms = np.minimum(rms, np.where(loudest > 0, loudest, finite.max()))
    if length < MIN_LAPPED:
        return Noise(float(rms.max()), rows=rms[:, 0])
    return Noise(float(rms.max()), stretches=rms, bands=aims.band_rms())


def _line_noise(task: Task, aims: Aims, limit: Limit) -> np.ndarray | None:
    n_cells = task.samples.working.size // limit.allowed.size
    if n_cells < MIN_GAIN_CELLS:
        return None
    return layer_rms(task.domain, limit, aims.shares[limit]) / (LINE_MARGIN + LINE_LUCK / n_cells**0.5)
