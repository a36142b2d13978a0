"""One frame's worth of work for the encoder."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.layers.plan import Plan
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.presets import Preset
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.samples import Samples


@dataclass(frozen=True)
class Task:
    """What to code, to what promise, and by what means. Coding changes none of it."""

    samples: Samples
    promise: Promise
    preset: Preset
    engine: Engine
    pcm: bool = False
    plan: Plan | None = None  # For the first layer; None leaves it to the planner.
    noise_share: float | None = None  # Under a bound: the first layer's rms over the bound, or 0 for no such layer.
    most_noise_share: float = math.inf  # If the planner wants a larger one, there is no such layer.

    @property
    def domain(self) -> Domain:
        return self.samples.header.domain

    @property
    def valid(self) -> np.ndarray | None:
        return self.samples.header.valid

    @property
    def planar(self) -> bool:
        return self.samples.header.planar

    @property
    def has_channel_rows(self) -> bool:
        return self.planar or self.promise.stretches is not None

    @property
    def is_complex(self) -> bool:
        return self.samples.header.dtype.kind == "c"

    def engine_with(self, **changes: object) -> Engine:
        """The engine, with those of its options changed."""
        options = self.engine.options._replace(**changes)  # type: ignore[arg-type]
        return replace(self.engine, options=options)
