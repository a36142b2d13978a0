"""The default encoder: it picks, for each frame, the smallest of lossy layers, rounding and exact coding."""

import math
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.exact import stored
from nnlpzip.codec.encoder.exact.choice import encode_exactly, packed_channels
from nnlpzip.codec.encoder.exact.payloads import MAX_ACCURACY_BYTES, quick_exact
from nnlpzip.codec.encoder.exact.prospects import Prospects
from nnlpzip.codec.encoder.exact.repeats import Repeats, find_repeats
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, Quality
from nnlpzip.codec.encoder.layered import FrameTerms, encode_layers, terms_for
from nnlpzip.codec.encoder.promises.bands import MIN_LENGTH
from nnlpzip.codec.encoder.protection import is_all_whole, protect
from nnlpzip.codec.encoder.repeatable import encode_repeatably
from nnlpzip.codec.encoder.rounded import encode_by_rounding, has_scattered_values
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.totals import encode_finer, encode_rounded, has_flat_steps, keeps_order

MAX_STORED_OUTRIGHT_BYTES = 48  # Layers would save nothing on so few values.


def encode(frame: Frame) -> EncodedFrame:
    encoded = _encode(frame)
    if frame.settings.effort != "best" or frame.budget_bytes is not None:
        return encoded
    # More effort can lose by chance, as Zstandard's higher levels do on a few bytes. The default's costs little more.
    usual = _encode(replace(frame, settings=replace(frame.settings, effort="default")))
    return min(encoded, usual, key=lambda each: len(each.payload) + (0 if each.quality.exact else MAX_ACCURACY_BYTES))


def _encode(frame: Frame) -> EncodedFrame:
    values = frame.values
    if not is_numeric(values.dtype) or not values.size:
        return EncodedFrame(stored.encode(values, frame.settings.effort), Quality())
    if stored.is_constant(values):
        return _constant(frame)
    samples = normalise(frame)
    repeats = find_repeats(values, samples)
    rule = rule_for_exactness(frame, samples)
    if rule is not None:
        return _exact(samples, encode_exactly(frame, samples, repeats), rule)
    prospects = Prospects(frame, samples)
    exact = encode_exactly(frame, samples, repeats) if prospects.favour_exact() else None
    if exact is not None and prospects.rule_out_lossy(exact):
        return _exact(samples, exact, Rule.TARGET)
    lossy, rule = _lossy_candidate(frame, samples, repeats, prospects, len(exact) if exact else math.inf)
    if lossy is None:
        return _exact(samples, exact or encode_exactly(frame, samples, repeats), rule)
    if exact is None and prospects.may_beat(lossy, repeats):
        exact = encode_exactly(frame, samples, repeats)
    if exact is None:
        packed = packed_channels(frame, samples, repeats)
        exact = quick_exact(frame, samples, len(lossy.payload), may_bin=prospects.has_repeated_values, found=packed)
    # Under a budget, any exact payload that fits is the better one, even if it is larger.
    most_bytes = frame.budget_bytes or len(lossy.payload) + MAX_ACCURACY_BYTES
    return lossy if exact is None or len(exact) > most_bytes else _exact(samples, exact, rule)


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


def _exact(samples: Samples, payload: bytes, rule: Rule) -> EncodedFrame:
    return EncodedFrame(payload, samples.exact_quality, rule)


def _lossy_candidate(
    frame: Frame, samples: Samples, repeats: Repeats | None, prospects: Prospects, exact_bytes: float
) -> tuple[EncodedFrame | None, Rule]:
    """With the rule to record should the frame end up exact."""
    if frame.settings.repeatable:  # Zarr recodes chunks, so values must not move twice.
        protected = protect(samples, frame, zeros=False)  # Zero is one of its points.
        return encode_repeatably(frame, protected), Rule.TARGET
    n_coded_bytes = frame.values.nbytes if frame.budget_bytes else samples.moments.count * samples.parts.itemsize
    if n_coded_bytes <= MAX_STORED_OUTRIGHT_BYTES:
        return None, Rule.TARGET
    if has_flat_steps(frame, samples):
        return encode_rounded(frame, samples, repeats), Rule.TOTALS
    terms = terms_for(frame, samples)
    if terms is None:
        return None, Rule.TARGET
    prospects.note_spared(terms.samples.spared)
    lossy = _layered_or_rounded(terms, repeats, exact_bytes)
    if lossy is None or keeps_order(frame, samples, lossy.payload):
        return lossy, Rule.TARGET
    rounded = encode_rounded(frame, samples, repeats)
    most_bytes = len(rounded.payload) if rounded else frame.values.nbytes
    return encode_finer(frame, samples, len(lossy.payload), most_bytes) or rounded, Rule.TOTALS


def _layered_or_rounded(terms: FrameTerms, repeats: Repeats | None, exact_bytes: float) -> EncodedFrame | None:
    if has_scattered_values(terms) and (rounded := encode_by_rounding(terms, repeats, math.inf)):
        return rounded
    layered = encode_layers(terms, Codec.LAYERED)
    rival_bytes = min(len(layered.encoded.payload), exact_bytes) if layered else exact_bytes
    return encode_by_rounding(terms, repeats, rival_bytes) or (layered.encoded if layered else None)
