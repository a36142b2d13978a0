"""Which settings apply to each array of a file, and to each of its channels."""

import math
import re
import sys
from dataclasses import dataclass, field, replace

import numpy as np

from nnlpzip.container.parts import ArraySource, ArraySpec
from nnlpzip.errors import ArgumentError
from nnlpzip.limits import MAX_SLAB_BYTES
from nnlpzip.pipeline.patterns import matches
from nnlpzip.settings import ChannelTarget, Settings, Target
from nnlpzip.system.parallel import ONE_THREAD, Workers

TIME_AXIS = "\0"  # In `matched`, once an array has had the time axis. No command line holds this pattern.
CHUNKS = "\0\0"  # Likewise, once an array has had an axis for each size of the chunks.
# Brackets after a wildcard belong to the pattern, as in `layer*[0-3]`.
_WITH_CHANNELS = re.compile(r"(?P<array>.*[^*?]|)\[(?P<channels>[^\[\]]+)\]", re.DOTALL)


@dataclass(frozen=True)
class Recipe:
    """How to code the arrays of a file."""

    settings: Settings
    overrides: tuple[tuple[str, Target], ...] = ()  # Patterns for arrays and channels; the last that matches wins.
    slab_bytes: int = MAX_SLAB_BYTES
    workers: Workers = ONE_THREAD
    path: str = ""  # Of the member, in an archive.
    remainders: bool = False  # Whether frames get them, for a sidecar.
    matched: set[str] = field(default_factory=set)  # The patterns that have found an array or channels so far.

    @property
    def has_budget(self) -> bool:
        """The published codec has a fixed rate, so its `bits` is no budget."""
        targets = (self.settings.target, *(target for _, target in self.overrides))
        return not self.settings.code and any(target.metric == "bits" for target in targets)

    def target_for(self, name: str, labels: tuple[str, ...] = ()) -> Target:
        """A variable answers to its own name, to that with its groups, and to those after its member's path.

        The target lists the channels that are asked for, whether or not the array has them. If its channels have
        `labels`, wildcards go by those and not by its name.
        """
        names = self._names_of(name)
        signals = [self._names_of(label) for label in labels]
        target = self.settings.target
        for pattern, override in self.overrides:
            numbers = [str(number) for number, signal in enumerate(signals) if _any_matches(signal, pattern)]
            is_whole = (pattern in names or len(numbers) == len(signals)) if signals else _any_matches(names, pattern)
            if is_whole:
                self.matched.add(pattern)
                target = override
                continue
            if numbers:
                target = replace(
                    target, channels=(*target.channels, ChannelTarget(",".join(numbers), override, pattern))
                )
                continue
            parts = _WITH_CHANNELS.fullmatch(pattern)
            array, channels = (parts["array"], parts["channels"]) if parts else ("", pattern)
            if _any_matches(names, array) if array else not name:
                target = replace(target, channels=(*target.channels, ChannelTarget(channels, override, pattern)))
        return target

    def applied_to(self, array: ArraySource) -> tuple[ArraySource, "Recipe"]:
        """The array with its time axis, and a recipe for it alone, whose target names channels by number."""
        if self.chunks_for(array.spec):
            self.matched.add(CHUNKS)
        if self.settings.time_axis is not None:
            array = self._with_time_axis(array, self.settings.time_axis)
        target = self._target_of(array)
        if target.channels:
            target = self._with_channels_found(target, array)
        if target.channels and array.traits.time_axis is None:
            array = replace(array, traits=replace(array.traits, time_axis=0))
        return array, self.with_target(target)

    def chunks_for(self, spec: ArraySpec) -> tuple[int, ...] | None:
        chunks = self.settings.chunks
        return chunks if chunks and len(chunks) == len(spec.shape) else None

    def check_fit(self, array: ArraySource) -> None:
        """Where there is only one array, it must have the axes and the channels that are asked for."""
        chunks = self.settings.chunks
        if chunks and not self.chunks_for(array.spec):
            raise ArgumentError(f"chunks has {len(chunks)} sizes, but the array has {len(array.spec.shape)} axes")
        time_axis = self.settings.time_axis
        if time_axis is not None:
            array = self._with_time_axis(array, time_axis)
            if array.traits.time_axis is None:
                raise ArgumentError(f"time_axis is {time_axis}, but the array has {len(array.spec.shape)} axes")
        for choice in self.settings.target.channels:
            if not _numbered(choice, array):
                raise ArgumentError(f"an array of shape {array.spec.shape} has no channel {choice.channels}")

    def with_target(self, target: Target) -> "Recipe":
        if target is self.settings.target and not self.overrides:
            return self
        code = self.settings.code if target.metric == "bits" else None  # The published codec has no other target.
        return replace(self, settings=replace(self.settings, target=target, code=code), overrides=())

    def promise_for(self, array: ArraySource) -> Target:
        """The target in the user's units, as it is recorded."""
        return _promised(self._target_of(array), array)

    def settings_for(self, array: ArraySource) -> Settings:
        """With the target in the units of the stored values, and less what their way back into the file may add."""
        target = self.promise_for(array).general
        error_scale = array.unit * array.slack
        if error_scale != 1 and target.metric in ("rmse", "max_error"):
            target = replace(target, value=target.value / error_scale)
        elif error_scale != 1 and target.metric == "rel_error":
            share = max(target.value / array.slack - _scaling_rounding(array), 0)
            target = _with_bounds(target, share, target.floor / error_scale)
        elif array.slack != 1 and target.metric in ("snr", "psnr"):
            target = replace(target, value=target.value + 20 * math.log10(array.slack))
        return self.with_target(target).settings

    def _target_of(self, array: ArraySource) -> Target:
        return self.target_for(array.spec.name, array.traits.signal_labels) if self.overrides else self.settings.target

    def _names_of(self, name: str) -> set[str]:
        return {name, name.lstrip("/"), name.rpartition("/")[2], self.path, f"{self.path}/{name.lstrip('/')}"}

    def _with_time_axis(self, array: ArraySource, time_axis: int) -> ArraySource:
        """A recording's file says where time is, so it has no other time axis than its first."""
        n_axes = len(array.spec.shape)
        if not -n_axes <= time_axis < n_axes or (array.traits.is_recording and time_axis % n_axes):
            return array
        self.matched.add(TIME_AXIS)
        return replace(array, traits=replace(array.traits, time_axis=int(time_axis) % n_axes))

    def _with_channels_found(self, target: Target, array: ArraySource) -> Target:
        found = []
        for choice in target.channels:
            numbered = _numbered(choice, array)
            if numbered:
                self.matched.add(choice.pattern)
                found.append(numbered)
        if array.traits.exact:
            return target.general
        if found and len(array.spec.shape) == 1:
            return found[-1].target
        return replace(target, channels=tuple(found))


def _any_matches(names: set[str], pattern: str) -> bool:
    return any(matches(name, pattern) for name in names)


def _numbered(choice: ChannelTarget, array: ArraySource) -> ChannelTarget | None:
    """With numbers in the place of names. None unless the array has all those channels."""
    runs = choice.runs(array.traits.channel_names)
    if runs is None or max(run.stop for run in runs) > _n_channels(array):
        return None
    if choice.target.metric == "bits":
        raise ArgumentError(f"bits is a budget for whole arrays; give channel {choice.channels} another target")
    numbers = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return ChannelTarget(",".join(numbers), choice.target)


def _n_channels(array: ArraySource) -> int:
    shape = array.spec.shape
    traits = array.traits
    if len(shape) != 2:
        return 1 if traits.is_recording else 0
    if traits.time_axis == 1:
        return shape[0] or 0
    n_rows = math.inf if shape[0] is None else shape[0]
    n_columns = shape[1] or 0
    if traits.time_axis is None and not traits.is_recording and not traits.exact and 0 < n_rows < n_columns:
        name = array.spec.name or "the array"
        raise ArgumentError(f"the channels of {name} could be its {n_rows} rows or its columns; state the time axis")
    return n_columns


def _scaling_rounding(array: ArraySource) -> float:
    """The share by which a reader's scaling may part two floats further. For integers, the slack covers it."""
    dtype = array.spec.dtype
    return 2 * float(np.finfo(dtype).eps) if array.unit != 1 and dtype.kind in "fc" else 0.0


def _promised(target: Target, array: ArraySource) -> Target:
    """Where a stored zero means another value, a share of what is stored means nothing. A plain bound serves there."""
    if target.channels:
        channels = tuple(replace(choice, target=_promised(choice.target, array)) for choice in target.channels)
        return replace(_promised(target.general, array), channels=channels)
    if target.metric != "rel_error":
        return target
    is_unsigned_pcm = array.traits.pcm and array.spec.dtype.kind == "u"  # Its silence lies in the middle.
    least = 0.0 if is_unsigned_pcm else array.least_magnitude
    if least is None:
        return target
    return _with_bounds(target, 0.0, max(target.floor, target.value * least))


def _with_bounds(target: Target, share: float, floor: float) -> Target:
    """Either may be zero, and the metric then changes."""
    plain = Target.from_keywords(rel_error=share, max_error=min(floor, sys.float_info.max))
    return replace(target, metric=plain.metric, value=plain.value, floor=plain.floor)
