"""Writes exact payloads. A samples header holds one for its special cells, so these functions call each other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Kind
from nnlpzip.codec.bitstream.codecs import Codec, NumberingKind
from nnlpzip.codec.bitstream.constants import MAX_NUMBERS_MIDDLE, MAX_NUMBERS_REACH
from nnlpzip.codec.bitstream.numbered import NumberRange
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.exact import numberings, stored
from nnlpzip.codec.encoder.exact.binned import encode_binned, is_promising, price_of
from nnlpzip.codec.encoder.exact.numbered import NumberedSamples
from nnlpzip.codec.encoder.exact.patterns import by_bit_patterns
from nnlpzip.codec.encoder.exact.ranks import fit_many_ranks
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.search import find_stack
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.settings import LOSSLESS, Settings

MIN_NUMBERED_VALUES = 128  # Fewer cannot pay for a stack,
MIN_BINNED_VALUES = 32  # and fewer than this not for bins.
STORED_DOUBT = 1.15  # Storage is tried in full when an excerpt says that it takes under this many times the bytes.
MAX_ACCURACY_BYTES = 16  # What the container adds to a lossy frame: its error, and its target.
WHOLE_NUMBER_BOUND = 0.5  # An estimate this near rounds to the number itself.


Numberer = Callable[[Samples], list[NumberedSamples]]


def smallest_exact(frame: Frame, samples: Samples, numberer: Numberer = numberings.numberings) -> bytes:
    """Of the exact payloads that are worth trying."""
    payloads: list[bytes] = []
    if frame.values.size >= MIN_BINNED_VALUES:
        if frame.findings:  # `lossless` has no survey, and the cells that one makes special cost more.
            samples = normalise(replace(frame, findings=None))
        if frame.nested:  # Numberings may make cells special too, and nesting must end.
            samples = replace(samples, stores_specials=True)
        candidates = numberer(samples)
        if frame.values.size >= MIN_NUMBERED_VALUES:
            payloads += filter(None, (encode_stacked(frame, numbered) for numbered in candidates))
        payloads += _binned_payloads(candidates, min(_least_bytes(payloads), frame.values.nbytes))
    payload = quick_exact(frame, samples, _least_bytes(payloads), may_bin=True, found=payloads)
    assert payload is not None
    return payload


def quick_exact(
    frame: Frame, samples: Samples, rival_bytes: float, may_bin: bool, found: Sequence[bytes] = ()
) -> bytes | None:
    """The smallest of those `found`, and of the payloads that need no stack. None if none may beat the rival."""
    values = frame.values
    effort = frame.settings.effort
    payloads = list(found)
    if may_bin and values.size >= MIN_BINNED_VALUES:
        payloads += _binned_payloads(by_bit_patterns(samples, rival_bytes), rival_bytes)
        rival_bytes = min(rival_bytes, _least_bytes(payloads))
        payloads += _binned_payloads(fit_many_ranks(samples, rival_bytes), rival_bytes)
    # What suits bins may hold short repeats, which the excerpts that judge storage cannot show.
    may_repeat = any(payload[0] == Codec.BINNED for payload in payloads)
    is_sure = effort == "best" or may_repeat or rival_bytes + MAX_ACCURACY_BYTES > values.nbytes
    if is_sure or stored.may_beat(values, STORED_DOUBT * rival_bytes):
        payloads.append(stored.encode(values, effort, may_repeat))
    return min(payloads, key=len, default=None)


def _least_bytes(payloads: list[bytes]) -> float:
    return min(map(len, payloads), default=math.inf)


def encode_numbered(frame: Frame, numbered: NumberedSamples) -> bytes | None:
    """By a stack or in bins. None if neither codes the numbers."""
    stacked = encode_stacked(frame, numbered)
    payloads = _binned_payloads([numbered], len(stacked) if stacked else math.inf)
    return min(filter(None, (stacked, *payloads)), key=len, default=None)


def _binned_payloads(candidates: list[NumberedSamples], rival_bytes: float) -> list[bytes]:
    """Of those that promise to beat the rival, and each other."""
    payloads = []
    for numbered in candidates:
        if numbered.numbering.kind == NumberingKind.SPLIT_FLOATS:  # Bit patterns say the same in one piece.
            continue
        prices = price_of(numbered)
        if not is_promising(min(prices), rival_bytes):
            continue
        payload = encode_binned(numbered, header_bytes(numbered.samples), prices)
        if payload:
            payloads.append(payload)
            rival_bytes = min(rival_bytes, len(payload))
    return payloads


def encode_nested(parts: np.ndarray) -> bytes:
    """An exact payload to go inside another. It never needs a user's model."""
    settings = Settings(LOSSLESS, "fast", "cpu")
    if stored.is_constant(parts):
        return stored.encode(parts, settings.effort)
    frame = Frame(parts, Kind.STREAM if parts.ndim == 1 else Kind.GRID, settings, nested=True)
    return smallest_exact(frame, normalise(frame))


def header_bytes(samples: Samples) -> bytes:
    writer = Writer()
    samples.header.write(writer, _store_nested if samples.stores_specials else encode_nested)
    return bytes(writer)


def _store_nested(parts: np.ndarray) -> bytes:
    return stored.encode(parts, "default")


def encode_stacked(frame: Frame, numbered: NumberedSamples) -> bytes | None:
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
