"""What the user asks for: a quality target and how to reach it."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from nnlpzip.errors import ArgumentError

Metric = Literal["snr", "psnr", "rmse", "max_error", "bits", "rel_error", "lossless"]
Effort = Literal["fast", "default", "best"]
Device = Literal["auto", "cpu", "cuda"]
DEFAULT_SNR_DB = 50.0


@dataclass(frozen=True)
class Target:
    """One promise about the decoded values. `Target()` is what applies when the user names none."""

    metric: Metric = "snr"
    value: float = DEFAULT_SNR_DB
    named: bool = False  # With no target named we cannot know what matters, so more is protected.
    by_name: bool = False  # `--set` gave it to this very array, so it overrules what a general target would spare.
    floor: float = 0.0  # Under `rel_error`: the `max_error` given with it. The larger allowance applies.

    def __str__(self) -> str:
        """As the keyword that asks for it."""
        return "lossless" if self.metric == "lossless" else f"{self.metric}={self.value:.15g}"

    @classmethod
    def from_keywords(cls, *, lossless: bool = False, **values: float | None) -> "Target":
        """Build the target from `snr=`, `psnr=`, `rmse=`, `max_error=`, `bits=` or `lossless=`: one at most."""
        given = {metric: value for metric, value in values.items() if value is not None}
        if len(given) + bool(lossless) > 1:
            names = [*given, "lossless"] if lossless else given
            raise ArgumentError(f"name one target, not {' and '.join(names)}")
        if not given:
            return LOSSLESS if lossless else cls()
        ((metric, value),) = given.items()
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise ArgumentError(f"{metric} must be a number, not {value!r}") from None
        if number == 0 and metric in ("rmse", "max_error"):
            return LOSSLESS
        if not 0 < number < math.inf:
            raise ArgumentError(f"{metric} must be a finite number above zero, not {value}")
        return cls(metric, number, named=True)  # type: ignore[arg-type]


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

    def __post_init__(self) -> None:
        for name, value, choices in (("effort", self.effort, Effort), ("device", self.device, Device)):
            if value not in get_args(choices):
                raise ArgumentError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
        if self.code and self.bottleneck:
            raise ArgumentError("code and bottleneck select different codecs; name one")
        if self.code and self.target.metric != "bits":
            raise ArgumentError("code selects a codec with a fixed rate, so it needs bits")
        if self.repeatable and self.target.metric not in ("max_error", "lossless"):
            raise ArgumentError("only max_error and lossless hold when data is coded again and again")
