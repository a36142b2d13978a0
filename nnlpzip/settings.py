"""What the user asks for: a quality target and how to reach it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, get_args

from nnlpzip.errors import ArgumentError

Metric = Literal["snr", "psnr", "rmse", "max_error", "bits", "rel_error", "lossless"]
Effort = Literal["fast", "default", "best"]
Device = Literal["auto", "cpu", "cuda"]
DEFAULT_SNR_DB = 50.0  # Frozen: a file records only that no target was named.
WHOLE_AXIS = -1
_CHANNEL_RUN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


@dataclass(frozen=True)
class Target:
    """One promise about the decoded values. `Target()` is what applies when the user names none."""

    metric: Metric = "snr"
    value: float = DEFAULT_SNR_DB
    named: bool = False  # With no target named we cannot know what matters, so more is protected.
    by_name: bool = False  # `--set` gave it to this very array, so it overrules what a general target would spare.
    floor: float = 0.0  # Under `rel_error`: the `max_error` given with it. The larger allowance applies.
    beside_others: bool = False  # It is for those channels of an array that were given no target of their own.
    channels: tuple["ChannelTarget", ...] = ()  # Other targets for some channels; the last that names one wins.

    def __str__(self) -> str:
        """As the keywords that ask for it."""
        figures = ", ".join(f"{name}={value:.15g}" for name, value in self.keywords.items())
        general = "lossless" if self.metric == "lossless" else figures
        return general + "".join(f" [{choice.channels}: {choice.target}]" for choice in self.channels)

    @property
    def general(self) -> "Target":
        """For the channels that have none of their own."""
        return replace(self, channels=()) if self.channels else self

    @property
    def all_targets(self) -> tuple["Target", ...]:
        return (self.general, *(choice.target for choice in self.channels))

    @property
    def keywords(self) -> dict[str, float]:
        """What `from_keywords` builds it from."""
        if self.metric == "lossless":
            return {"lossless": True}
        return {self.metric: self.value, "max_error": self.floor} if self.floor else {self.metric: self.value}

    @classmethod
    def from_keywords(cls, *, lossless: bool = False, **values: float | str | None) -> "Target":
        """Build the target from the keywords of `compress`: one at most, or else `rel_error` with `max_error`."""
        given = {metric: value for metric, value in values.items() if value is not None}
        names = [*given, "lossless"] if lossless else list(given)
        if len(names) > 1 and set(names) != {"rel_error", "max_error"}:
            hint = "; only max_error goes with rel_error" if "rel_error" in names else ""
            raise ArgumentError(f"name one target, not {' and '.join(names)}{hint}")
        if not names:
            return cls()
        figures = {metric: _figure(metric, value) for metric, value in given.items()}
        if figures.get("rel_error"):
            return cls("rel_error", figures["rel_error"], named=True, floor=figures.get("max_error", 0.0))
        for metric, figure in figures.items():
            if figure:
                return cls(metric, figure, named=True)  # type: ignore[arg-type]
        return LOSSLESS


@dataclass(frozen=True)
class ChannelTarget:
    channels: str  # Numbers from 0, ranges and names, such as "0-3,96,LFE".
    target: Target
    pattern: str = ""  # That of `--set` which names them.

    def runs(self, names: Sequence[str] = ()) -> list[range] | None:
        """`names` are those of an array's first channels. None if a word is no channel."""
        runs = []
        for word in map(str.strip, self.channels.split(",")):
            ends = _CHANNEL_RUN.fullmatch(str(names.index(word.upper())) if word.upper() in names else word)
            runs.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0))
        return runs if all(runs) else None


def _figure(metric: str, value: float | str) -> float:
    """An error of zero is allowed, and asks for exact values."""
    is_share = metric == "rel_error"
    try:
        if is_share and isinstance(value, str) and value.endswith("%"):
            number = float(f"{value[:-1].strip()}e-2")  # Dividing by 100 would round twice.
        else:
            number = float(value)
    except (TypeError, ValueError):
        example = ", such as 0.01 or 1%" if is_share else ""
        raise ArgumentError(f"{metric} must be a number{example}, not {value!r}") from None
    if is_share and not 0 <= number < 1:
        raise ArgumentError(f"rel_error is a share of each value, from 0 to below 1 (0.01 is 1%), not {value}")
    if not 0 < number < math.inf and not (number == 0 and metric in ("rmse", "max_error", "rel_error")):
        raise ArgumentError(f"{metric} must be a finite number above zero, not {value}")
    return number


LOSSLESS = Target("lossless", 0.0, named=True)


@dataclass(frozen=True)
class Settings:
    """Everything that decides the bytes of a frame."""

    target: Target = Target()
    effort: Effort = "default"
    device: Device = "auto"
    model: bytes | None = None  # The contents of a user's model file; it travels in the compressed file.
    code: str | None = None  # Selects NN-LP-LDPC as published, with `lift`.
    lift: int = 5
    bottleneck: str | None = None  # Selects the bottleneck autoencoder.
    repeatable: bool = False  # Round to a fixed lattice, so that coding decoded values again adds no error.
    time_axis: int | None = None  # Of each array that has this axis. A negative one counts from the end.
    chunks: tuple[int, ...] | None = None  # The frames' shape in each array with so many axes. `WHOLE_AXIS` or sizes.

    def __post_init__(self) -> None:
        for name, value, choices in (("effort", self.effort, Effort), ("device", self.device, Device)):
            if value not in get_args(choices):
                raise ArgumentError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
        if self.time_axis is not None and not isinstance(self.time_axis, Integral):
            raise ArgumentError(f"time_axis must be a whole number, not {self.time_axis!r}")
        if self.chunks and self.bottleneck:
            raise ArgumentError("bottleneck codes whole rows, so it takes no chunks")
        if self.code and self.bottleneck:
            raise ArgumentError("code and bottleneck select different codecs; name one")
        if self.code and self.target.metric != "bits":
            raise ArgumentError("code selects a codec with a fixed rate, so it needs bits")
        if self.repeatable and self.target.metric not in ("max_error", "rel_error", "lossless"):
            raise ArgumentError("only max_error, rel_error and lossless hold when data is coded again and again")
