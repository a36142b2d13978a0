"""Finds the stages that keep a relative bound together with the rest of a promise.

Data of a wide range starts with a *curved* stage, which rounds logarithms. Smooth data starts with a *linear* stack,
and a *refinement* then moves the small values that it leaves too far off. Corrections mend what is left.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.bitstream.stages.curved import LevelsHeader
from nnlpzip.codec.bitstream.stages.heads import StageHead, StageKind, write_heads
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.frame import Frame, Moments
from nnlpzip.codec.encoder.promises.promise import Promise, promise_for
from nnlpzip.codec.encoder.promises.relative import RelativeBound
from nnlpzip.codec.encoder.promises.verification import FinishedStack
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.search import find_corrections, find_stack
from nnlpzip.codec.encoder.stages.glimpse import Glimpse
from nnlpzip.codec.encoder.stages.refining import refinement_for
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.settings import Target

FEW_OFFENDERS = 16  # Corrections of so many cost less than a refinement,
CELLS_PER_OFFENDER = 1000  # and so does one more for every so many cells.
CORRECTED_SHARE = 1 / 32  # Of the cells. With more offenders against the limits, a layer costs less.
FLOAT32_LEVELS = 2.0**16  # Over the bound. The rounding of larger levels would take much of it.
LEVEL_MARGIN = 1 - 2.0**-7
TELLING_SHARE = 0.1  # Of a frame's bytes. If the default's relative rule takes more, it has set the size.
X = dict(recipe=None, most=0.6, knee=1.0)


class Stage(NamedTuple):
    head: StageHead
    body: bytes


class FinishedStages(NamedTuple):
    stages: list[Stage]
    errors: Moments
    rule: Rule

    def payload(self, first_byte: int, samples_header: bytes) -> bytes:
        writer = Writer([first_byte])
        write_heads(writer, [stage.head for stage in self.stages])
        writer.extend(samples_header)
        for stage in self.stages[:-1]:
            writer.sized(stage.body)
        return b"".join((writer, self.stages[-1].body))


def find_stages(
    frame: Frame, samples: Samples, promise: Promise, relative: RelativeBound, estimate: np.ndarray | None
) -> FinishedStack | FinishedStages | None:
    """A plain stack if that keeps the bound too. None if nothing does. The stages start from `estimate`, if given."""
    return _StageSearch(frame, samples, promise, relative, estimate).run()


class _StageSearch:
    def __init__(
        self, frame: Frame, samples: Samples, promise: Promise, relative: RelativeBound, estimate: np.ndarray | None
    ) -> None:
        self._frame = frame
        self._samples = samples
        self._limits = promise  # All but the relative bound.
        self._promise = replace(promise, relative=relative)
        self._relative = relative
        self._is_named = frame.settings.target.named  # Then there are no limits.
        self._estimate = estimate
        self._stages: list[Stage] = []
        self._glimpse = Glimpse(samples, relative)

    def run(self) -> FinishedStack | FinishedStages | None:
        X["s"] = self
        if self._estimate is None and X["recipe"] == "A":
            return self._from_curved()
        return self._from_linear()

    @property
    def _allowed_rms(self) -> float:
        if self._is_named:
            return math.inf
        limit = self._limits.total or self._limits.stretches
        return float(limit.allowed.min()) * X["knee"]

    def _from_curved(self) -> FinishedStack | FinishedStages | None:
        if not self._add_curved(self._glimpse.curve(self._allowed_rms)):
            return None
        finished = self._finish(math.inf if self._is_named else CORRECTED_SHARE * self._samples.moments.count)
        return finished or self._from_linear()

    def _from_linear(self) -> FinishedStack | FinishedStages | None:
        samples = self._samples
        found = find_stack(self._frame, samples, self._linear_promise(), estimate=self._estimate)
        if found is None:
            return None
        self._add_linear(found)
        assert found.estimate is not None
        if not self._is_named and len(self._stages) == 1 and self._relative.surely_holds(found.errors.peak):
            return found
        errors = samples.errors(found.estimate)
        n_offenders = self._relative.offenders(samples.working, errors, found.errors).size
        if not self._is_named and len(self._stages) == 1 and not n_offenders:
            return found
        if n_offenders <= FEW_OFFENDERS + samples.moments.count // CELLS_PER_OFFENDER and (finished := self._finish()):
            return finished
        self._add_refinement(errors)
        return self._finish()

    def _linear_promise(self) -> Promise:
        if not self._is_named:
            return self._limits
        rmse = self._glimpse.noise * 2.0**self._samples.header.domain.exponent
        settings = replace(self._frame.settings, target=Target("rmse", rmse, named=True))
        return promise_for(self._samples, replace(self._frame, settings=settings))[1]

    def _add_linear(self, found: FinishedStack) -> None:
        self._stages.append(Stage(StageHead(StageKind.LINEAR, found.outline), found.stream))
        self._estimate = found.estimate

    def _add_curved(self, curve: Curve) -> bool:
        samples = self._samples
        bound = self._glimpse.bound
        values = samples.working
        negative = None
        if samples.moments.low < 0 < samples.moments.high and not self._glimpse.is_floored:
            negative = values < 0
            values = np.abs(values)
        top = float(curve.levels(np.array([samples.moments.peak]), np.dtype(np.float64))[0])
        n_octaves = max(math.frexp(top + 1)[1], 0)
        header = LevelsHeader(curve, n_octaves, top > FLOAT32_LEVELS * bound, negative)
        levels = curve.levels(values, header.domain.real)
        moments = moments_of(levels)
        of_levels = Samples(replace(samples.header, domain=header.domain), samples.parts, levels, moments)
        most = X["most"] if samples.header.valid is None and moments.deviation < X.get("dev", .3) else 0
        promise = Promise(bound=bound - top * np.finfo(levels.dtype).eps / 2)
        found = find_stack(self._frame, of_levels, promise, most_noise_share=most)
        if found is None:
            return False
        assert found.estimate is not None
        writer = Writer()
        header.write(writer)
        self._stages.append(Stage(StageHead(StageKind.CURVED, found.outline), b"".join((writer, found.stream))))
        self._estimate = header.estimate(found.estimate, samples.header.domain)
        return True

    def _add_refinement(self, errors: np.ndarray) -> None:
        assert self._estimate is not None
        header = self._samples.header
        estimate = self._estimate.clip(*header.domain.bounds)
        glimpse = self._glimpse
        refinement = refinement_for(self._samples.working, estimate, errors, self._relative, glimpse.curve(), glimpse.bound)
        writer = Writer()
        refinement.write(writer, estimate, header.valid)
        refinement.apply(estimate, header.domain)
        self._stages.append(Stage(StageHead(StageKind.REFINEMENT, None), bytes(writer)))
        self._estimate = estimate

    def _finish(self, most_offenders: float = math.inf) -> FinishedStages | None:
        """Verify the whole promise, with a last stage of corrections if it needs them."""
        assert self._estimate is not None
        found = find_corrections(self._frame, self._samples, self._promise, self._estimate, most_offenders)
        if found is None:
            return None
        if found.n_corrections:
            self._add_linear(found)
        return FinishedStages(self._stages, found.errors, self._rule())

    def _rule(self) -> Rule:
        n_bytes = sum(len(stage.body) for stage in self._stages)
        first = self._stages[0]
        n_plain_bytes = len(first.body) if first.head.kind == StageKind.LINEAR else 0
        is_telling = n_bytes - n_plain_bytes > TELLING_SHARE * n_bytes
        return Rule.RELATIVE if is_telling and not self._is_named else Rule.TARGET
