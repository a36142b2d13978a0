"""Finds the stages that keep a relative bound together with the rest of a promise.

Data of a wide range starts with a *curved* stage, which rounds logarithms. Smooth data starts with a *linear* stack,
and a *refinement* then moves the small values that it leaves too far off. Corrections mend what is left.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.constants import MAX_LEVEL_OCTAVES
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
MOST_NOISE_SHARE = 0.6  # As in `Task`. Where the planner wants more, rounding the levels at once takes less.
SAFE_DEVIATIONS = 2  # If the least allowance is this many times the allowed rms, a refinement has little to do.
TELLING_SHARE = 0.1  # Of a frame's bytes. If the default's relative rule takes more, it has set the size.


class CodedStage(NamedTuple):
    head: StageHead
    body: bytes


class FinishedStages(NamedTuple):
    stages: list[CodedStage]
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
        self._promise = replace(promise, relative=relative)  # What is still to be verified.
        self._relative = relative
        overall = promise.total or promise.stretches
        self._rms = math.inf if overall is None else float(overall.allowed.min())
        self._has_limits = overall is not None
        self._estimate = estimate
        self._stages: list[CodedStage] = []
        self._linear_rule = Rule.TARGET

    def run(self) -> FinishedStack | FinishedStages | None:
        if self._estimate is None and self._favours_curve():
            found = self._from_curved()
            if found is not None:
                return found
            self._estimate = None
            self._stages = []
        return self._from_linear()

    @cached_property
    def _glimpse(self) -> Glimpse:
        return Glimpse(self._samples, self._relative)

    def _favours_curve(self) -> bool:
        if not self._has_limits:
            return self._glimpse.favours_curve()
        if self._relative.surely_holds(SAFE_DEVIATIONS * self._rms):
            return False
        return self._glimpse.favours_curve_within(self._limits.limits, self._rms)

    def _from_curved(self) -> FinishedStack | FinishedStages | None:
        if not self._add_curved():
            return None
        if not self._has_limits:
            return self._finish()
        return self._finish(CORRECTED_SHARE * self._samples.moments.count) or self._from_linear()

    def _from_linear(self) -> FinishedStack | FinishedStages | None:
        samples = self._samples
        found = find_stack(self._frame, samples, self._linear_promise(), estimate=self._estimate)
        if found is None:
            return None
        assert found.estimate is not None
        may_be_plain = self._has_limits and not self._stages
        if may_be_plain and self._relative.surely_holds(found.errors.peak):
            return found
        errors = samples.errors(found.estimate)
        n_offenders = self._relative.offenders(samples.working, errors, found.errors).size
        if may_be_plain and not n_offenders:
            return found
        self._add_linear(found)
        self._linear_rule = found.rule
        # From here on cells only move nearer to their values, so the limits stay met. The bands might not.
        self._promise = Promise(bands=self._limits.bands, relative=self._relative, forbidden=self._limits.forbidden)
        if n_offenders <= FEW_OFFENDERS + samples.moments.count // CELLS_PER_OFFENDER:
            finished = self._finish()
            if finished is not None:
                return finished
        self._add_refinement(errors)
        return self._finish()

    def _linear_promise(self) -> Promise:
        if self._has_limits:
            return self._limits
        rmse = self._glimpse.noise * 2.0**self._samples.header.domain.exponent
        settings = replace(self._frame.settings, target=Target("rmse", rmse, named=True))
        return promise_for(self._samples, replace(self._frame, settings=settings))[1]

    def _add_linear(self, found: FinishedStack) -> None:
        self._stages.append(CodedStage(StageHead(StageKind.LINEAR, found.outline), found.stream))
        self._estimate = found.estimate

    def _add_curved(self) -> bool:
        """Whether a stack was found."""
        samples = self._samples
        glimpse = self._glimpse
        curve = glimpse.curve(self._rms)
        masks_signs = samples.moments.low < 0 < samples.moments.high and not glimpse.is_often_floored
        top = float(curve.levels(np.array([samples.moments.peak]), np.dtype(np.float64))[0])
        n_octaves = math.frexp(top + 1)[1]  # With room for the errors.
        if not top < 2.0**MAX_LEVEL_OCTAVES - 1:
            return False
        negative = samples.working < 0 if masks_signs else None
        header = LevelsHeader(curve, n_octaves, top > FLOAT32_LEVELS * glimpse.bound, negative)
        levels = curve.levels(samples.working, header.domain.real)
        if masks_signs:
            np.abs(levels, out=levels)
        of_levels = Samples(replace(samples.header, domain=header.domain), samples.parts, levels, moments_of(levels))
        promise = Promise(bound=glimpse.bound - top * float(np.finfo(levels.dtype).eps) / 2)
        may_transform = not self._has_limits and samples.header.valid is None and glimpse.favours_transform()
        found = find_stack(self._frame, of_levels, promise, most_noise_share=MOST_NOISE_SHARE if may_transform else 0)
        if found is None:
            return False
        assert found.estimate is not None
        writer = Writer()
        header.write(writer)
        self._stages.append(CodedStage(StageHead(StageKind.CURVED, found.outline), b"".join((writer, found.stream))))
        self._estimate = header.estimate(found.estimate, samples.header.domain)
        return True

    def _add_refinement(self, errors: np.ndarray) -> None:
        assert self._estimate is not None
        samples = self._samples
        estimate = self._estimate.clip(*samples.header.domain.bounds)
        curve = self._glimpse.curve()
        refinement = refinement_for(samples.working, estimate, errors, self._relative, curve, self._glimpse.bound)
        writer = Writer()
        refinement.write(writer, estimate, samples.header.valid)
        refinement.apply(estimate, samples.header.domain)
        self._stages.append(CodedStage(StageHead(StageKind.REFINEMENT, None), bytes(writer)))
        self._estimate = estimate

    def _finish(self, most_offenders: float = math.inf) -> FinishedStages | None:
        """Verify the promise, with a last stage of corrections if it needs them."""
        assert self._estimate is not None
        found = find_corrections(self._frame, self._samples, self._promise, self._estimate, most_offenders)
        if found is None:
            return None
        if found.n_corrections:
            self._add_linear(found)
        return FinishedStages(self._stages, found.errors, self._rule())

    def _rule(self) -> Rule:
        if not self._has_limits:
            return Rule.TARGET
        first = self._stages[0]
        n_bytes = sum(len(stage.body) for stage in self._stages)
        n_linear_bytes = len(first.body) if first.head.kind == StageKind.LINEAR else 0
        return Rule.RELATIVE if n_bytes - n_linear_bytes > TELLING_SHARE * n_bytes else self._linear_rule
