"""What goes into a frame coder, and what comes out."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind, Rule
from nnlpzip.errors import ArgumentError
from nnlpzip.settings import Settings

if TYPE_CHECKING:
    from nnlpzip.codec.bitstream.scan.weights import WeightChanges


class OverBudget(ArgumentError):
    """A frame does not fit in its `budget_bytes`. It may fit in more."""


@dataclass(frozen=True)
class Moments:
    """Statistics of ordinary values: those that are not NaN, infinite, fill values or lone extremes."""

    count: int = 0
    mean: float = 0.0
    deviation: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(self.high, -self.low, 0.0)

    def __add__(self, other: "Moments") -> "Moments":
        """`statistics.merged` is this for arrays. The two round differently, and steps are derived from both."""
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        mine = self.count / count
        theirs = other.count / count
        between = (self.mean / 2 - other.mean / 2) * (2 * math.sqrt(mine * theirs))  # Halved, so as not to overflow.
        deviation = math.hypot(self.deviation * math.sqrt(mine), other.deviation * math.sqrt(theirs), between)
        mean = self.mean * mine + other.mean * theirs
        return Moments(count, mean, deviation, min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Quality:
    """The error measured on decoded values. Adding two gives the quality of both frames together."""

    signal: Moments = Moments()
    rmse: float = 0.0
    max_error: float = 0.0
    exact: bool = True

    def __add__(self, other: "Quality") -> "Quality":
        signal = self.signal + other.signal
        shares = (part.rmse * math.sqrt(part.signal.count / max(signal.count, 1)) for part in (self, other))
        return Quality(signal, math.hypot(*shares), max(self.max_error, other.max_error), self.exact and other.exact)

    @property
    def snr_db(self) -> float:
        if not self.rmse:
            return math.inf
        if not self.signal.deviation:
            return -math.inf
        return 20 * (math.log10(self.signal.deviation) - math.log10(self.rmse))


@dataclass(frozen=True)
class Census:
    """Which values are common in an array, or on a pipe may turn out to be."""

    plateaus: frozenset[float] = frozenset()  # Of zero and the ends of the range, those that many cells hold.
    sign: int = 0  # That of nearly all the values that are not zero; 0 if they have none in common.


@dataclass(frozen=True)
class Findings:
    """What a survey of the whole array tells one of its frames."""

    ordinary: np.ndarray  # The lows and the highs of the ordinary values: for each channel of a stream, or for all.
    whole: Moments | None  # The scale for `snr` and `psnr`. None leaves the frame to its own.
    exact_columns: np.ndarray | None  # Or channels, if those are rows. Empty if it has neither; None if not judged.
    census: Census = Census()
    total_axes: tuple[int, ...] | None = None  # Those along which it may be a total. None if not judged.


class StepRegions(NamedTuple):
    """The fields of a `Partition` of a series, which needs numba, and the rule that each step has for its regions."""

    view: tuple[int, ...]
    sides: tuple[int, ...]
    lead: tuple[int, ...]
    rule: Rule


@dataclass(frozen=True)
class StepNeeds:
    """What the files of a series ask of their steps, which lie one after another in a frame that is not planar."""

    exact: np.ndarray | None  # A flag for each part of each value, in C order.
    allowed_rms: dict[StepRegions, np.ndarray]  # For each region, in the frame's own units.


@dataclass(frozen=True)
class Frame:
    """One tile of an array, and what is asked of it."""

    values: np.ndarray  # Any layout and byte order; never written to.
    kind: Kind
    settings: Settings = field(default_factory=Settings)
    traits: ArrayTraits = field(default_factory=ArrayTraits)
    origin: tuple[int, ...] = ()  # Where its first cell lies in the array. Empty if the frame is all there is.
    findings: Findings | None = None  # None if this frame is all there is.
    budget_bytes: int | None = None  # For `bits`: the most that the payload may take.
    nested: bool = False  # Its payload goes inside another.
    array_shape: tuple[int | None, ...] | None = None  # Its first size is None while unknown. None: as `values`.
    steps: StepNeeds | None = None  # If it is a series.
    # The scan's networks that are fitted so far, for samples (True) and coefficients. Coding the frame may add one.
    networks: "dict[bool, WeightChanges]" = field(default_factory=dict)

    @property
    def start(self) -> int:
        """The index of its first row in the array, which aligns the stretches of a stream."""
        return self.origin[0] if self.origin else 0

    @property
    def must_be_exact(self) -> bool:
        """With no target named, integers that are not audio may be labels or counts."""
        target = self.settings.target
        kind = self.values.dtype.kind
        unnamed_integers = kind in "iu" and not target.named and not self.traits.pcm
        return target.metric == "lossless" or self.traits.exact or kind == "b" or unnamed_integers

    def fits(self, payload: bytes) -> bool:
        return self.budget_bytes is None or len(payload) <= self.budget_bytes


@dataclass(frozen=True)
class EncodedFrame:
    payload: bytes  # Its first byte names the codec.
    quality: Quality
    rule: Rule = Rule.TARGET
