"""Writes exact payloads. A samples header holds one for its special cells, so these functions call each other."""

import math
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_MIDDLE, MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.numbered import NumberRange
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.exact import numberings, stored
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.exact.prospects import mostly_repeats, numbering_may_win
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.search import find_stack
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.settings import LOSSLESS, Settings

MIN_NUMBERED_VALUES = 128  # Fewer cannot pay for a stack.
STORED_DOUBT = 1.15  # Storage is tried in full when an excerpt says that it takes under this many times the bytes.
MAX_ACCURACY_BYTES = 16  # What the container adds to a lossy frame: its error, and its target.
WHOLE_NUMBER_BOUND = 0.5  # An estimate this near rounds to the number itself.


def smallest_exact(frame: Frame, samples: Samples, rival: EncodedFrame | None = None) -> bytes | None:
    """The smallest of the exact payloads that are worth trying. None only if none is likely to beat `rival`."""
    values = frame.values
    effort = frame.settings.effort
    payloads = _numbered_payloads(frame, samples, rival)
    least_bytes = min(map(len, payloads), default=math.inf)
    if rival is not None:  # Where the two are close, storage is judged just as for `lossless`.
        least_bytes = min(least_bytes, len(rival.payload) * (STORED_DOUBT if payloads else 1))
    is_sure = effort == "best" or least_bytes + MAX_ACCURACY_BYTES > values.nbytes
    if is_sure or stored.may_beat(values, STORED_DOUBT * least_bytes) or mostly_repeats(samples):
        payloads.append(stored.encode(values, effort))
    return min(payloads, key=len, default=None)


def _numbered_payloads(frame: Frame, samples: Samples, rival: EncodedFrame | None) -> list[bytes]:
    if frame.values.size < MIN_NUMBERED_VALUES:
        return []
    is_error_even = frame.settings.target.metric not in ("snr", "rel_error")
    if rival is not None and not numbering_may_win(samples, rival, is_error_even):
        return []
    if frame.findings:  # `lossless` has no survey, and the cells that one makes special cost more.
        samples = normalise(replace(frame, findings=None))
    trials = (encode_numbered(frame, numbered) for numbered in numberings.numberings(samples))
    return [payload for payload in trials if payload]


def encode_nested(parts: np.ndarray) -> bytes:
    """An exact payload to go inside another. It never needs a user's model."""
    settings = Settings(LOSSLESS, "fast", "cpu")
    if stored.is_constant(parts):
        return stored.encode(parts, settings.effort)
    frame = Frame(parts, Kind.STREAM if parts.ndim == 1 else Kind.GRID, settings, nested=True)
    payload = smallest_exact(frame, normalise(frame))
    assert payload is not None
    return payload


def header_bytes(samples: Samples) -> bytes:
    writer = Writer()
    samples.header.write(writer, _store_nested if samples.stores_specials else encode_nested)
    return bytes(writer)


def _store_nested(parts: np.ndarray) -> bytes:
    return stored.encode(parts, "default")


def encode_numbered(frame: Frame, numbered: NumberedSamples) -> bytes | None:
    """None if the numbers are too large, or no stack codes them."""
    samples, numbering, numbers = numbered
    number_range = _range_of(numbers, samples.header.valid)
    if abs(number_range.middle) > MAX_NUMBERS_MIDDLE or number_range.reach > MAX_NUMBERS_REACH:
        return None
    outcome = find_stack(frame, _as_samples(numbered, number_range), Promise(bound=WHOLE_NUMBER_BOUND))
    if outcome is None:
        return None
    writer = Writer([Codec.NUMBERED, numbering.kind])
    outcome.outline.write(writer)
    writer.extend(header_bytes(samples))
    numbering.write(writer)
    number_range.write(writer)
    return bytes(writer) + outcome.stream


def _range_of(numbers: np.ndarray, valid: np.ndarray | None) -> NumberRange:
    used = numbers if valid is None else numbers[valid]
    if not used.size:
        return NumberRange(0, 0)
    low, high = int(used.min()), int(used.max())
    return NumberRange(middle=(low + high) // 2, reach=(high - low + 1) // 2)


def _as_samples(numbered: NumberedSamples, number_range: NumberRange) -> Samples:
    """The numbers less their middle, as the samples that the stack estimates."""
    samples, _, numbers = numbered
    domain = number_range.domain
    working = np.empty(numbers.shape, domain.real)
    np.subtract(numbers, number_range.middle, working, dtype=np.int64, casting="unsafe")
    if samples.header.valid is not None:
        working[~samples.header.valid] = np.nan
    return Samples(replace(samples.header, domain=domain), samples.parts, working, moments_of(working))
