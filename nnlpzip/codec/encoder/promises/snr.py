"""The limits of an `snr` target: each region may have an error in proportion to its own deviation."""

import math

import numpy as np

from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.bitstream.layers.partition import Partition
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.layers.holes import bridge_holes
from nnlpzip.codec.encoder.promises.bands import MIN_LENGTH, OctaveBands
from nnlpzip.codec.encoder.promises.limits import EXACT_BELOW, LEAST_ERROR, MARGIN, Limit
from nnlpzip.codec.encoder.promises.region_sums import summarise_regions
from nnlpzip.codec.encoder.promises.regions import FrameRegions, RegionRule
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.statistics import Summary, even_edges, summarise

STRETCH_RANGE = 2.0**-44  # The gains of a channel's stretches span no more.
REGION_RANGE = 2.0**-100  # Nor those of any regions, against the largest value.


class SnrLimits:
    """A region that may have next to no error leaves `samples`, as special cells."""

    def __init__(self, samples: Samples, frame: Frame, parts: Partition | None) -> None:
        self.samples = samples
        self.ratio = 10 ** (-frame.settings.target.value / 20) * MARGIN  # Of the error to the deviation.
        self._frame = frame
        regions = FrameRegions(frame)
        stretches = regions.stretches()
        self.time_start = regions.time_start
        # Channels that are rows of the working array take the MDCT, with a gain for each stretch.
        self._has_channel_rows = frame.kind == Kind.STREAM or (
            frame.kind == Kind.CHANNELS and samples.working.ndim == 2 and frame.values.dtype.kind != "c"
        )
        rules = regions.others()
        if self._has_channel_rows:
            stretches = stretches or RegionRule(
                Rule.TARGET, Partition.runs(samples.working.size, len(samples.working)), 0
            )
        elif parts is not None:
            rules.append(RegionRule(Rule.TARGET, parts, 0))
        if stretches is not None:
            rules.append(stretches)
        limits = self._limits(rules)
        self.stretches = limits.pop() if self._has_channel_rows else None
        self.parts = None
        if parts is not None and not self._has_channel_rows:
            self.parts = limits.pop(-2 if stretches is not None else -1)
        self.regional = limits

    def bands(self) -> OctaveBands | None:
        working = self.samples.working
        if self._frame.settings.target.named or not self._has_channel_rows:
            return None
        if not self.samples.moments.count or working.shape[1] < MIN_LENGTH:
            return None
        valid = self.samples.header.valid
        filled = working if valid is None else bridge_holes(working.copy(), valid)
        return OctaveBands.of(working, filled, summarise(working, even_edges(working.size, len(working))))

    def _limits(self, rules: list[RegionRule]) -> list[Limit]:
        """Cells that are exact count towards a region's deviation, and leave their share of its error to the rest."""
        ordinary = self.samples.ordinary
        centre = self.samples.moments.mean
        signals = [summarise_regions(ordinary, rule.partition, centre) for rule in rules]
        allowances = [self._allowed(rule, signal) for rule, signal in zip(rules, signals, strict=True)]
        self._spare_hopeless(rules, signals, allowances)
        limits = []
        for rule, signal, allowed in zip(rules, signals, allowances, strict=True):
            coded = signal
            if self.samples.working is not ordinary:
                coded = summarise_regions(self.samples.working, rule.partition, centre)
                allowed = allowed * np.sqrt(signal.counts / np.maximum(coded.counts, 1))
            limits.append(Limit.of(rule.partition, coded, allowed, rule.rule))
        return limits

    def _allowed(self, rule: RegionRule, signal: Summary) -> np.ndarray:
        allowed = signal.deviations * (self.ratio * 10 ** (rule.slack_db / 20))
        is_small = signal.counts < np.maximum(rule.least_values, 1)
        if rule.small_slack_db == math.inf:
            return np.where(is_small, math.inf, allowed)
        return np.where(is_small, signal.deviations * (self.ratio * 10 ** (rule.small_slack_db / 20)), allowed)

    def _spare_hopeless(self, rules: list[RegionRule], signals: list[Summary], allowances: list[np.ndarray]) -> None:
        shape = self.samples.working.shape
        cells = None
        for rule, signal, allowed in zip(rules, signals, allowances, strict=True):
            exact = (allowed < self._least(rule, signal, allowed)) & (signal.counts > 0)
            if exact.any():
                mask = rule.partition.mask_of(exact, shape)
                cells = mask if cells is None else cells | mask
        if cells is None:
            return
        valid = self.samples.header.valid
        if valid is None or (cells & valid).any():
            self.samples = self.samples.sparing(cells)

    def _least(self, rule: RegionRule, signal: Summary, allowed: np.ndarray) -> np.ndarray | float:
        """The least error that is cheaper than none, in each region."""
        domain = self.samples.header.domain
        least: np.ndarray | float = max(LEAST_ERROR, REGION_RANGE * self.samples.moments.peak)
        if not domain.integer:
            least = np.maximum(least, EXACT_BELOW * domain.spacing(signal.rms))
        elif rule.rule in (Rule.TILES, Rule.WINDOWS):  # Larger regions of integers get there by layers.
            least = EXACT_BELOW
        if rule.rule == Rule.TARGET and self._has_channel_rows:
            by_channel = np.where(allowed < math.inf, allowed, 0).reshape(len(self.samples.working), -1)
            least = np.maximum(least, by_channel.max(1).repeat(by_channel.shape[1]) * STRETCH_RANGE)
        return least
