"""The default encoder: it picks, for each frame, the smallest of lossy layers, exact layers and plain storage."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream import stored
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.bitstream.numberings.fixed import fit_fixed
from nnlpzip.codec.bitstream.numberings.kinds import encode_numbered, numberings
from nnlpzip.codec.bitstream.numberings.lattices import probes
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, Moments, Quality
from nnlpzip.codec.encoder.promises.bands import MIN_LENGTH
from nnlpzip.codec.encoder.promises.promise import EXACT_BELOW, LEAST_ERROR, Promise, promise_for
from nnlpzip.codec.encoder.samples import Restorer, Samples, keeping_signs, normalise, protect, representable
from nnlpzip.codec.encoder.search import find_stack
from nnlpzip.settings import LOSSLESS, Settings

MIN_CODED_BYTES = 48  # A frame this small is stored: layers would take more.
MIN_NUMBERED_VALUES = 128
STORED_DOUBT = 1.15  # Storage is tried in full when a sample says that it takes under this many times the bytes.
GAP_PER_RMS = 2.8  # Values further apart than this, against the error, may be cheaper to code exactly.
FINE_RMS = 2e-5  # Of the deviation. Below it, a sample cannot show whether values lie on a lattice.


def encode(frame: Frame) -> EncodedFrame:
    values, settings = frame.values, frame.settings
    if not is_numeric(values.dtype) or not values.size:
        return EncodedFrame(stored.encode(values, settings.effort), Quality())
    if stored.is_constant(values):
        # Beside other frames, its value counts towards the SNR that is reported.
        signal = normalise(frame).quality_of(Moments()).signal if frame.findings else Moments()
        return EncodedFrame(stored.encode(values, settings.effort), Quality(signal))
    samples = normalise(frame)
    lossy = (
        None if wants_exact(frame) else _repeatable(frame, samples) if settings.repeatable else _lossy(frame, samples)
    )
    payloads = []
    if values.size >= MIN_NUMBERED_VALUES and (lossy is None or _exact_may_win(samples, lossy.quality)):
        trials = (encode_numbered(frame, *numbering) for numbering in numberings(samples))
        payloads = [payload for payload in trials if payload]
    smallest = min((len(payload) for payload in (*payloads, *([lossy.payload] if lossy else []))), default=np.inf)
    if settings.effort == "best" or smallest > values.nbytes or stored.may_beat(values, STORED_DOUBT * smallest):
        payloads.append(stored.encode(values, settings.effort))
    if lossy is not None and all(len(payload) > (frame.budget_bytes or len(lossy.payload)) for payload in payloads):
        return lossy
    return EncodedFrame(min(payloads, key=len), replace(samples.quality_of(Moments()), exact=True))


def wants_exact(frame: Frame) -> bool:
    too_short_for_bands = frame.kind == Kind.STREAM and len(np.atleast_1d(frame.values)) < MIN_LENGTH
    return frame.must_be_exact or (too_short_for_bands and not frame.settings.target.named)


def _promised(frame: Frame, samples: Samples) -> tuple[Samples, Promise] | None:
    """None if the target leaves so little error that none is cheaper."""
    samples, promise = promise_for(samples if frame.settings.target.named else protect(samples, frame), frame)
    domain, moments = samples.restorer.domain, samples.moments
    allowed = promise.bound or (promise.total.allowed[0] if promise.total else np.inf)
    least = max(EXACT_BELOW * float(domain.spacing(np.hypot(moments.mean, moments.deviation))), LEAST_ERROR)
    inexact = domain.from_low and domain.bounds[1] >= 2**53 and frame.budget_bytes is None
    if not moments.count or allowed < least or promise.bound == 0 or inexact:
        return None
    return None if domain.integer and promise.bound == 0.5 else (samples, promise)


class Layered(NamedTuple):
    encoded: EncodedFrame
    restorer: Restorer
    is_empty: bool  # The estimate that was given needed no layer and no correction.


def encode_layers(
    frame: Frame, samples: Samples, first_byte: int, estimate: np.ndarray | None = None
) -> Layered | None:
    """None if no stack serves. `estimate` is of `Samples.values`, and the stack adds to it."""
    if not (found := _promised(frame, samples)):
        return None
    samples, restorer = keeping_signs(found[0], frame), Writer()
    samples.write(restorer)
    n_bytes = None if frame.budget_bytes is None else frame.budget_bytes - 1 - len(restorer)
    start = None if estimate is None else samples.restorer.arranged(estimate)
    if (start is None and n_bytes is not None and n_bytes < 1) or not (
        outcome := find_stack(frame, *found, n_bytes, start)
    ):
        return None
    writer = Writer([first_byte])
    outcome.outline.write(writer)
    encoded = EncodedFrame(b"".join((writer, restorer, outcome.stream)), samples.quality_of(outcome.errors))
    return Layered(encoded, samples.restorer, not outcome.stream)


def _lossy(frame: Frame, samples: Samples) -> EncodedFrame | None:
    layered = encode_layers(frame, samples, Codec.LAYERED) if frame.values.nbytes > MIN_CODED_BYTES else None
    return layered.encoded if layered else None


def _repeatable(frame: Frame, samples: Samples) -> EncodedFrame | None:
    fills = representable(frame.traits.fill_values, samples.parts.dtype)
    found = fit_fixed(samples, frame.settings.target.value, fills)
    if not found:
        return None
    lattice, numbers, stray = found
    samples = samples.sparing(stray) if stray.any() else samples
    if (payload := encode_numbered(frame, samples, lattice, numbers)) is None:
        return None
    return EncodedFrame(payload, samples.quality(samples.restorer.assemble(lattice.parts(numbers, samples.restorer))))


def _exact_may_win(samples: Samples, quality: Quality) -> bool:
    domain = samples.restorer.domain
    rms = quality.rmse / 2.0**domain.exponent
    if rms <= FINE_RMS * samples.moments.deviation:
        return True
    for probe in probes(samples.working).values():
        gaps = probe[1:] - probe[:-1]
        if gaps.all():
            continue
        gaps.sort()
        n_repeats, n_gaps = gaps.searchsorted(np.array([0, np.inf], gaps.dtype), "right").tolist()
        if 0.005 * n_gaps < n_repeats < n_gaps:
            gap = gaps[(3 * n_repeats + n_gaps) // 4]
            if gap > GAP_PER_RMS * rms * (1.6 if domain.integer and gap == 1 else 1):
                return True
    return False


def encode_exactly(values: np.ndarray, *, only_stored: bool) -> bytes:
    """A payload to go inside another. It never needs a user's model."""
    if only_stored:
        return stored.encode(values, "default")
    kind = Kind.STREAM if values.ndim == 1 else Kind.GRID
    return encode(Frame(values, kind, Settings(LOSSLESS, "fast", "cpu"), nested=True)).payload
