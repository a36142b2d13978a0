"""What rate control aims for under limits on the mean square error, and how each try corrects that."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES, Rule
from nnlpzip.codec.bitstream.constants import N_BANDS
from nnlpzip.codec.encoder.planning.planner import MIN_LAPPED
from nnlpzip.codec.encoder.promises.limits import EXACT_BELOW, Limit
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.promises.verification import Measurement
from nnlpzip.codec.encoder.rate.noise import Noise, layer_rms
from nnlpzip.codec.encoder.task import Task

EXACT_RMS = 0.8  # For integers that a rounded layer will make exact.
MIN_GAIN_CELLS = 16  # In shorter lines, corrections cost less than gains.
LINE_MARGIN = 1.1  # A line aims this far below its limit,
LINE_LUCK = 2  # and further by this over the root of its length, since its error is partly luck.

# Tiles and windows are too small for gains of their own in a transform, so they are only ever patched.
MAPPED_RULES = (Rule.TARGET, Rule.MAPS, Rule.SLICES)
REGION_LUCK = 0.8  # See `luck_margin`.
LIVE_SHARE = 0.5  # What a cell of a usual field pays for each halving of the noise, in bits. A patch pays 1.
CORRECTED_SHARE = 0.25  # Of the regions: where all nearly hold, so many are left to corrections.
SAMPLED_REGIONS = 256  # About this many regions tell what a noise costs,
N_CANDIDATES = 24  # and this many noises are tried.
LEAST_RATIO = 2.0**-1000  # Keeps logarithms finite.
CORRECTED_HEADROOM = 0.88  # Corrections are cheaper than a patch for a smaller miss.
PATCH_EXCESS_BITS = 0.5  # For each cell: what a patch costs beyond a gain in the first layer.
REGION_SCALE_BITS = 28  # A region's gain and offset.
LEAST_MAP_SAVING = 0.15  # In bits for each cell. Gains make a field a little harder to predict.
NAMED_SHORTFALL = 0.8  # A rule is said to set the size if it asks for less than this share of the noise.
MAX_NOISE_RAISE = 64  # Of a loud region's noise over the rms of all.

# The first aims of the bands.
WIDE_BAND_DB = 11.3
NARROW_BAND_DB = 15.0
NARROW_BAND_CELLS = 256  # In a band with about so few, the error that turns out is a matter of luck.

# After a band has failed.
BAND_MARGIN = 1.25  # Its aim falls by this much more than it missed by.
LEAKING_SHORTFALL = 1.5  # A larger miss may be noise from other bands,
LEAK_FALL_PER_BAND = 16.0  # whose power falls by this with each band that it crosses.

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
        """Aim lower in the bands that failed, and beside them in case the noise leaked from there."""
        assert self.promise.bands is not None and self.band_energies is not None
        n_cells = self.promise.bands.n_cells
        energies = np.where(shortfalls > 1, self.band_energies / (BAND_MARGIN * shortfalls), self.band_energies)
        densities = np.where(shortfalls > LEAKING_SHORTFALL, energies / n_cells, np.inf)
        for distance in range(1, N_BANDS):
            lower, higher = slice(distance, None), slice(None, -distance)
            for failed, beside in ((lower, higher), (higher, lower)):
                harmless = densities[:, failed] * n_cells[beside] * LEAK_FALL_PER_BAND**distance
                energies[:, beside] = np.fmin(energies[:, beside], harmless)
        return replace(self, band_energies=energies)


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
    rms = min(float(layer_rms(task.domain, limit, aims.shares[limit]).min()) for limit in promise.overall_limits)
    if promise.is_matrix:
        rows, columns = promise.regional[:2]
        return Noise(rms, rows=_line_noise(task, aims, rows), columns=_line_noise(task, aims, columns))
    return _regional_noise(task, aims, rms)


def _regional_noise(task: Task, aims: Aims, rms: float) -> Noise:
    """The noise for all at which layer and patches cost least, or a gain map on the limit where that saves most."""
    wanted = {limit: _wanted_rms(task, aims, limit) for limit in task.promise.regional}
    even = {limit: rms * cheapest_factor(limit, wanted[limit], rms, most=1.0) for limit in wanted}
    even_rms = min(even.values(), default=rms)
    strictest = min(even, key=even.__getitem__, default=None)
    best = Noise(even_rms, rule=strictest.rule if strictest and even_rms < NAMED_SHORTFALL * rms else Rule.TARGET)
    best_saving = LEAST_MAP_SAVING
    for limit in wanted:
        if limit.rule not in MAPPED_RULES or (wanted[limit].min() > even_rms and even[limit] > even_rms):
            continue
        counts = limit.signal.counts
        others = min((even[other] for other in even if other is not limit), default=rms)
        by_region = _filled_up_to(wanted[limit], counts, others)
        octaves = np.log2(by_region / even_rms)
        bits = np.where(octaves < math.log2(CORRECTED_HEADROOM), PATCH_EXCESS_BITS, octaves)
        saving = (np.dot(bits, counts) - REGION_SCALE_BITS * counts.size) / counts.sum()
        if saving > best_saving:
            typical = even_rms * 2 ** (np.dot(octaves, counts) / counts.sum())
            rule = limit.rule if typical < NAMED_SHORTFALL * rms else Rule.TARGET
            best = Noise(float(by_region.max()), leader=limit, by_region=by_region, rule=rule)
            best_saving = saving
    return best


def _wanted_rms(task: Task, aims: Aims, limit: Limit) -> np.ndarray:
    return layer_rms(task.domain, limit, aims.shares[limit]) / luck_margin(limit.signal.counts, REGION_LUCK)


def luck_margin(n_cells: np.ndarray, luck: float) -> np.ndarray:
    """How far below its limit a region should aim, since its error is partly luck."""
    return 1 + luck / np.sqrt(np.maximum(n_cells, 1))


def cheapest_factor(limit: Limit, allowed: np.ndarray, errors: np.ndarray | float, most: float) -> float:
    """The factor on the regions' errors at which a layer and the patches that it needs take the fewest bits."""
    ratios = np.fmin(allowed / errors, most)
    least = float(ratios.min())
    if least >= CORRECTED_HEADROOM * most:
        return max(float(np.sort(ratios)[int(CORRECTED_SHARE * ratios.size)]), least)
    sampled = slice(None, None, ratios.size // SAMPLED_REGIONS | 1)
    octaves = np.log2(np.maximum(ratios[sampled], LEAST_RATIO))
    candidates = np.append(np.sort(octaves)[:: octaves.size // N_CANDIDATES + 1], math.log2(most))[:, None]
    above_noise = np.log2(np.fmax((limit.signal.deviations / errors)[sampled], LEAST_RATIO)) - candidates
    misses = np.maximum(candidates - octaves, 0)
    patch_bits = np.maximum(misses + np.minimum(above_noise, 0), 0) + np.minimum(misses, PATCH_EXCESS_BITS)
    bits = LIVE_SHARE * np.maximum(above_noise, 0) + patch_bits
    return float(2 ** candidates[(bits @ limit.signal.counts[sampled]).argmin(), 0])


def _filled_up_to(wanted: np.ndarray, counts: np.ndarray, rms: float) -> np.ndarray:
    """Reverse water-filling: each region's noise, up to the level at which all together have that rms."""
    finite = wanted[wanted < math.inf]
    order = np.argsort(wanted)
    energies = np.square(np.minimum(wanted[order], MAX_NOISE_RAISE * rms) / rms)
    cells = counts[order]
    below = np.cumsum(energies * cells) - energies * cells
    above = np.cumsum(cells[::-1])[::-1]
    levels = (counts.sum() - below) / np.maximum(above, 1)
    capped = (levels < energies) & (above > 0)
    level = (
        rms * math.sqrt(levels[capped.argmax()])
        if capped.any()
        else min(finite.max(initial=0) or rms, MAX_NOISE_RAISE * rms)
    )
    return np.minimum(wanted, level)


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
