"""The default encoder: it picks, for each frame, the smallest of lossy layers, exact layers and plain storage."""

import numpy as np

from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.exact import stored
from nnlpzip.codec.encoder.exact.payloads import MAX_ACCURACY_BYTES, smallest_exact
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, Quality
from nnlpzip.codec.encoder.layered import encode_layers
from nnlpzip.codec.encoder.promises.bands import MIN_LENGTH
from nnlpzip.codec.encoder.protection import is_all_whole, protect
from nnlpzip.codec.encoder.repeatable import encode_repeatably
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.totals import encode_rounded, has_flat_steps, keeps_order

MAX_STORED_OUTRIGHT_BYTES = 48  # Layers would save nothing on so few values.


def encode(frame: Frame) -> EncodedFrame:
    values = frame.values
    if not is_numeric(values.dtype) or not values.size:
        return EncodedFrame(stored.encode(values, frame.settings.effort), Quality())
    if stored.is_constant(values):
        return _constant(frame)
    samples = normalise(frame)
    lossy, rule = _lossy_candidate(frame, samples)
    exact = smallest_exact(frame, samples, rival=lossy)
    if lossy is not None:
        # Under a budget, any exact payload that fits is the better one, even if it is larger.
        most_bytes = frame.budget_bytes or len(lossy.payload) + MAX_ACCURACY_BYTES
        if exact is None or len(exact) > most_bytes:
            return lossy
    assert exact is not None
    return EncodedFrame(exact, samples.exact_quality, rule)


def wants_exact(frame: Frame) -> bool:
    too_short_for_bands = frame.kind == Kind.STREAM and len(np.atleast_1d(frame.values)) < MIN_LENGTH
    return frame.must_be_exact or (too_short_for_bands and not frame.settings.target.named)


def rule_for_exactness(frame: Frame, samples: Samples) -> Rule | None:
    """None if the frame may be lossy."""
    if wants_exact(frame):
        return Rule.TARGET if frame.must_be_exact else Rule.SHORT_STREAMS
    return Rule.WHOLE_NUMBERS if is_all_whole(samples, frame) else None


def _constant(frame: Frame) -> EncodedFrame:
    # Beside other frames, its value counts towards the SNR that is reported.
    quality = normalise(frame).exact_quality if frame.findings else Quality()
    return EncodedFrame(stored.encode(frame.values, frame.settings.effort), quality)


def _lossy_candidate(frame: Frame, samples: Samples) -> tuple[EncodedFrame | None, Rule]:
    """With the rule to record should the frame end up exact."""
    rule = rule_for_exactness(frame, samples)
    if rule is not None:
        return None, rule
    if frame.settings.repeatable:  # Zarr recodes chunks, so values must not move twice.
        protected = protect(samples, frame, zeros=False)  # Zero is one of its points.
        return encode_repeatably(frame, protected), Rule.TARGET
    n_coded_bytes = frame.values.nbytes if frame.budget_bytes else samples.moments.count * samples.parts.itemsize
    if n_coded_bytes <= MAX_STORED_OUTRIGHT_BYTES:
        return None, Rule.TARGET
    if not has_flat_steps(frame, samples):
        lossy = _layered_candidate(frame, samples)
        if lossy is None or keeps_order(frame, samples, lossy.payload):
            return lossy, Rule.TARGET
    return encode_rounded(frame, samples), Rule.TOTALS


def _layered_candidate(frame: Frame, samples: Samples) -> EncodedFrame | None:
    layered = encode_layers(frame, samples, Codec.LAYERED)
    return None if layered is None else layered.encoded
