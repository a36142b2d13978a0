"""Writes a lossy payload: a samples header, and a stack of layers that keeps the frame's promise."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.complex_parts import keeping_part_ranges
from nnlpzip.codec.encoder.exact.payloads import WHOLE_NUMBER_BOUND, header_bytes
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.promises.limits import EXACT_BELOW, LEAST_ERROR
from nnlpzip.codec.encoder.promises.promise import Promise, promise_for
from nnlpzip.codec.encoder.promises.relative import RelativeBound, relative_bound_for, with_plainest_target
from nnlpzip.codec.encoder.promises.verification import FinishedStack
from nnlpzip.codec.encoder.protection import keeping_signs, needs_zeroing, protect, with_zeroing
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.search import find_stack
from nnlpzip.codec.encoder.stages.sequence import FinishedStages, find_stages

EXACT_FLOAT64_SPAN = 2**53  # A float64 estimate cannot hold every integer of a wider range.


class LayeredFrame(NamedTuple):
    encoded: EncodedFrame
    header: SamplesHeader
    is_empty: bool  # The estimate that was given needed no layer and no correction.


class FrameTerms(NamedTuple):
    """What any lossy payload of a frame must keep."""

    frame: Frame  # With its plainest target.
    samples: Samples  # With the cells that must stay exact among the special ones,
    signed: Samples  # and with the signs and ranges that the decoder is to restore.
    promise: Promise
    relative: RelativeBound | None
    zeroing: bool  # Zeros must stay exact too, but are not special cells.


def terms_for(frame: Frame, samples: Samples, may_zero: bool = True) -> FrameTerms | None:
    """None if the frame is better off exact."""
    frame = with_plainest_target(frame, samples.header.domain)
    if frame.settings.target.metric == "lossless":
        return None
    zeroing = may_zero and needs_zeroing(samples, frame)
    samples = protect(samples, frame, zeros=not zeroing)
    samples, relative = relative_bound_for(samples, frame)
    samples, promise = promise_for(samples, frame)
    if _leaves_no_error(frame, samples, promise):
        return None
    return FrameTerms(frame, samples, keeping_part_ranges(keeping_signs(samples, frame)), promise, relative, zeroing)


def encode_layers(
    terms: FrameTerms, first_byte: int, estimate: np.ndarray | None = None, staged_byte: int = Codec.STAGED
) -> LayeredFrame | None:
    """None if no stack serves. `estimate` is of `Samples.values`, and the stack adds to it.

    Where a relative bound needs more than one stack, the payload is a staged one, and starts with `staged_byte`.
    """
    frame, samples, signed, promise, relative, zeroing = terms
    header = header_bytes(signed)
    stack_bytes = None if frame.budget_bytes is None else frame.budget_bytes - 1 - len(header)
    if estimate is not None:
        # No budget is too small here: an estimate that serves as it is may need no payload, not even the header.
        estimate = signed.header.arranged(estimate)
    elif stack_bytes is not None and stack_bytes < 1:
        return None
    outcome: FinishedStack | FinishedStages | None
    if relative is None:
        outcome = find_stack(frame, samples, promise, stack_bytes, estimate)
    else:
        outcome = find_stages(frame, samples, promise, relative, estimate)
    if isinstance(outcome, FinishedStages):
        staged = EncodedFrame(outcome.payload(staged_byte, header), signed.quality_of(outcome.errors), outcome.rule)
        return LayeredFrame(staged, signed.header, is_empty=False)
    if outcome is None:
        return None
    quality = signed.quality_of(outcome.errors)
    if zeroing:
        assert outcome.estimate is not None and promise.bound is not None
        parts = signed.header.domain.to_parts(outcome.estimate)
        signed = with_zeroing(signed, parts, promise.bound)
        header = header_bytes(signed)
        quality = signed.quality(signed.header.assemble(parts))
    writer = Writer([first_byte])
    outcome.outline.write(writer)
    rule = outcome.rule
    if promise.bands and promise.bands.set_the_size(frame.settings.target.value, outcome.n_bytes):
        rule = Rule.BANDS
    encoded = EncodedFrame(b"".join((writer, header, outcome.stream)), quality, rule)
    return LayeredFrame(encoded, signed.header, is_empty=not outcome.stream)


def _leaves_no_error(frame: Frame, samples: Samples, promise: Promise) -> bool:
    """Whether the promise allows so little error that none is cheaper, or layers cannot keep it."""
    domain = samples.header.domain
    moments = samples.moments
    if not moments.count or promise.bound == 0:
        return True
    if domain.integer and promise.bound == WHOLE_NUMBER_BOUND:
        return True
    if domain.from_low and domain.bounds[1] >= EXACT_FLOAT64_SPAN and frame.budget_bytes is None:
        return True
    allowed = promise.bound
    if allowed is None:
        allowed = promise.total.allowed[0] if promise.total else math.inf
    typical_spacing = float(domain.spacing(np.hypot(moments.mean, moments.deviation)))
    return allowed < max(EXACT_BELOW * typical_spacing, LEAST_ERROR)
