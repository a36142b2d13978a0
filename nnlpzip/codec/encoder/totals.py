"""In a total, whose steps along an axis nearly all go one way, keeps steps from turning, and flat steps flat.

Layers do so only where all steps are large. Otherwise the values are rounded by one rising map, and coded exactly.
"""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.payload import decode_payload
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder.exact.choice import encode_exactly
from nnlpzip.codec.encoder.exact.payloads import encode_numbered
from nnlpzip.codec.encoder.exact.repeats import Repeats
from nnlpzip.codec.encoder.exact.steps import fit_steps
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.layered import encode_layers, terms_for
from nnlpzip.codec.encoder.promises.bands import all_bands_hold
from nnlpzip.codec.encoder.promises.promise import Promise, promise_for
from nnlpzip.codec.encoder.protection import protect, total_axes, usual_sign
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.specials.axes import along, count_steps
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.kernels.jit import kernel

SIGNIFICANT_BITS = 7  # The fewest that keep a value within 1% of itself.
COARSEST_SPACING = 2.0**-5  # Of the deviation. Rounding to it just misses the default's 50 dB.
N_SPACINGS = 31  # Each is half the one before.
RAISE_DB = 15  # Layers that turn a step are tried again with this much more SNR,
MAX_RAISES = 4  # until they near the precision of float32,
LEAST_RAISE_COST = 1.6  # or until this factor on their bytes would make rounding the smaller.


def has_flat_steps(frame: Frame, samples: Samples) -> bool:
    """Whether it is a total with equal neighbours that layers would code, and so would set apart."""
    places = [samples.place_of(axis) for axis in total_axes(samples, frame)]
    if not places:
        return False
    cells = samples.by_axis(protect(samples, frame).working)
    return any((np.diff(cells, axis=place) == 0).any() for place in places)


def keeps_order(frame: Frame, samples: Samples, payload: bytes) -> bool:
    """Whether the values that the payload decodes to are still a total, if the frame is one."""
    axes = total_axes(samples, frame)
    if not axes:
        return True
    values = frame.values
    decoded = decode_payload(Reader(payload), values.shape, values.dtype, frame.settings.model)
    return _is_in_order(values, decoded, axes)


def _is_in_order(values: np.ndarray, decoded: np.ndarray, axes: list[int]) -> bool:
    before = np.ascontiguousarray(values, np.float64)
    after = np.ascontiguousarray(decoded, np.float64)
    return not any(_breaks_order(along(before, axis), along(after, axis)) for axis in axes)


def encode_finer(frame: Frame, samples: Samples, failed_bytes: int, most_bytes: int) -> EncodedFrame | None:
    """By layers of so high an SNR that they keep the order. A smooth gradient has that for few bytes."""
    target = frame.settings.target
    n_bytes = failed_bytes
    for n_raises in range(1, MAX_RAISES + 1):
        if n_bytes * LEAST_RAISE_COST > most_bytes:
            break
        finer = replace(frame.settings, target=replace(target, value=target.value + RAISE_DB * n_raises))
        terms = terms_for(replace(frame, settings=finer), samples)
        layered = terms and encode_layers(terms, Codec.LAYERED)
        if not layered:
            break
        n_bytes = len(layered.encoded.payload)
        if n_bytes < most_bytes and keeps_order(frame, samples, layered.encoded.payload):
            return replace(layered.encoded, rule=Rule.TOTALS)
    return None


def encode_rounded(frame: Frame, samples: Samples, repeats: Repeats | None) -> EncodedFrame | None:
    """On the coarsest lattice that keeps the frame's promise. None if there is none."""
    protected, promise = promise_for(protect(samples, frame), frame)
    if not protected.moments.count or samples.header.domain.exponent:
        return None
    has_sign = bool(usual_sign(samples, frame))
    octave = math.frexp(samples.moments.deviation * COARSEST_SPACING)[1]
    spacings = [math.ldexp(1, octave - n_halvings) for n_halvings in range(N_SPACINGS)]

    def holds(spacing: float) -> bool:
        return _holds(protected, promise, _points(protected.working, spacing, has_sign))

    chosen = bisect_left(spacings, True, key=holds)
    if chosen == N_SPACINGS:
        return None
    axes = total_axes(samples, frame)
    rounded = _rounded(samples, protected, _points(samples.working, spacings[chosen], has_sign), axes)
    decoded = rounded.header.assemble(rounded.parts.copy())
    if not _is_in_order(frame.values, decoded, axes):
        return None
    payload = _exact_payload(replace(frame, values=decoded), rounded, axes, repeats and repeats.of(decoded))
    return EncodedFrame(payload, samples.quality(decoded), Rule.TOTALS)


def _exact_payload(frame: Frame, rounded: Samples, axes: list[int], repeats: Repeats | None) -> bytes:
    """By its steps, unless it is constant along the axis: that is a repeat."""
    cells = rounded.by_axis(rounded.working)
    counts = {axis: count_steps(cells, rounded.place_of(axis)) for axis in axes}
    moving = [axis for axis in axes if counts[axis].n_rises or counts[axis].n_falls]
    numbered = fit_steps(rounded, moving[0]) if moving and not rounded.header.domain.integer else None
    payloads = [numbered and encode_numbered(frame, numbered)]
    if repeats or not payloads[0]:
        payloads.append(encode_exactly(frame, rounded, repeats))
    return min(filter(None, payloads), key=len)


def _points(values: np.ndarray, spacing: float, has_sign: bool) -> np.ndarray:
    """The nearest multiples of a power of two, which shrinks near zero if the array has a usual sign."""
    spacings = np.float64(spacing)
    if has_sign:
        octaves = np.minimum(np.frexp(values)[1] - SIGNIFICANT_BITS, round(math.log2(spacing)))
        spacings = np.ldexp(1.0, octaves)
    points = np.rint(values / spacings) * spacings + 0  # No zero is negative.
    return np.where(np.isfinite(points), points, values).astype(values.dtype)


def _holds(samples: Samples, promise: Promise, points: np.ndarray) -> bool:
    errors = samples.errors(points)
    overall = moments_of(errors)
    if promise.offenders(samples, errors, overall, promise.summaries(errors, overall)).size:
        return False
    return all_bands_hold(promise.band_shortfalls(errors))


def _rounded(samples: Samples, protected: Samples, points: np.ndarray, axes: list[int]) -> Samples:
    """The samples at their points. A cell that shares its point with an exact one in its line is exact too."""
    domain = samples.header.domain
    parts = domain.to_parts(np.nan_to_num(points))
    exact = np.isnan(protected.working)
    lines = [
        (along(samples.by_axis(points), axis), along(samples.by_axis(exact), axis))
        for axis in map(samples.place_of, axes)
    ]
    while sum(_spread(*line) for line in lines):
        pass
    parts[exact] = samples.parts[exact]
    working = domain.to_working(parts)
    off_lattice = exact | (working != points)  # The range has clipped some.
    moved = replace(samples, parts=parts, working=working, moments=moments_of(working))
    return moved.sparing(off_lattice) if off_lattice.any() else moved


@kernel
def _spread(points: np.ndarray, exact: np.ndarray) -> int:
    """Marks the rest of each run of equal points that holds an exact cell. Returns how many cells that adds."""
    length = points.shape[1]
    n_added = 0
    for outer in range(points.shape[0]):
        for inner in range(points.shape[2]):
            held = math.nan
            for step in range(2 * length):  # There and back.
                index = min(step, 2 * length - 1 - step)
                point = points[outer, index, inner]
                if point != point:
                    continue
                if exact[outer, index, inner]:
                    held = point
                elif point == held:
                    exact[outer, index, inner] = True
                    n_added += 1
    return n_added


@kernel
def _breaks_order(before: np.ndarray, after: np.ndarray) -> bool:
    for outer in range(before.shape[0]):
        for index in range(1, before.shape[1]):
            for inner in range(before.shape[2]):
                step = before[outer, index, inner] - before[outer, index - 1, inner]
                new_step = after[outer, index, inner] - after[outer, index - 1, inner]
                if (step > 0 > new_step) or (step < 0 < new_step) or (step == 0 and new_step != 0):
                    return True
    return False
