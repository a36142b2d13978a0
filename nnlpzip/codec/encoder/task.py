"""One frame's worth of work for the encoder, and the noise that a layer may leave in it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.layers.plan import Plan
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.presets import Preset
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.samples import Samples

# Normal noise of these deviations has these rms values once it is rounded to whole numbers.
_DEVIATIONS = np.linspace(0.12, 0.6, 25)
_ROUNDED = (
    np.array([sum((2 * k - 1) * math.erfc((k - 0.5) / s / 2**0.5) for k in (1, 2, 3)) for s in _DEVIATIONS]) ** 0.5
)


@dataclass(frozen=True)
class Task:
    samples: Samples
    promise: Promise
    preset: Preset
    engine: Engine
    model_id: int
    start: int = 0  # As in `Frame`.
    pcm: bool = False
    plan: Plan | None = None  # For the first layer; None leaves it to the planner.
    noise_share: float | None = None  # Under a bound: the first layer's rms over the bound, or 0 for no such layer.

    @property
    def domain(self) -> Domain:
        return self.samples.restorer.domain

    @property
    def valid(self) -> np.ndarray | None:
        return self.samples.restorer.valid

    @property
    def planar(self) -> bool:
        return self.samples.restorer.planar

    def with_options(self, **changes: object) -> Engine:
        return replace(self.engine, options=self.engine.options._replace(**changes))  # type: ignore[arg-type]

    def aims(self, limit: Limit) -> np.ndarray:
        """The rms that a layer should leave in each region, so that the limit holds after rounding to the type."""
        wanted, spacing = limit.allowed * limit.caution, self.domain.spacing(limit.signal.rms)
        if (wanted > 100 * spacing).all():
            return wanted
        return np.where(wanted > 100 * spacing, wanted, before_rounding(wanted / spacing) * spacing)


def before_rounding(rms: np.ndarray) -> np.ndarray:
    return np.where(rms > _ROUNDED[-1], np.sqrt(rms * rms - 1 / 12), np.interp(rms, _ROUNDED, _DEVIATIONS))


@dataclass(frozen=True)
class Noise:
    """Root-mean-square errors in working units."""

    rms: float
    stretches: np.ndarray | None = None  # (channel, stretch), aligned with the frame.
    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    banded: bool = False  # The promise's bands apply.

    def times(self, factor: float) -> "Noise":
        lines = (None if rms is None else rms * factor for rms in (self.stretches, self.rows, self.columns))
        return Noise(self.rms * factor, *lines)  # type: ignore[arg-type]
