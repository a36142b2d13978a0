"""A bound on each value's error as a share of that value: `rel_error`, and the 1% rule with no target named."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import float64

from nnlpzip.codec.bitstream.constants import MAX_CURVE_CODE, OCTAVE_STEPS
from nnlpzip.codec.bitstream.domain import Domain, float_fields
from nnlpzip.codec.encoder.frame import Frame, Moments
from nnlpzip.codec.encoder.protection import usual_sign
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.kernels.jit import inlined, kernel
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    count_true,
    largest,
    load_up_to,
    magnitude,
    maximum,
    minimum,
    splat,
    store_up_to,
    where,
)
from nnlpzip.settings import LOSSLESS, Target

DEFAULT_SHARE = 0.01  # What the weather community recommends for humidity, cloud and ozone.
MOST_SHARE = 0.5  # A larger one is taken as this, which keeps signs and leaves differences exact.
LEAST_SHARE = 1e-11  # The curve's own rounding would take most of a smaller one.
ALLOWANCE_MARGIN = 1 - 1e-6  # Covers the rounding in our measurement and in the user's.
CURVE_OCTAVES = MAX_CURVE_CODE // OCTAVE_STEPS - 2  # What a curve can span, less room for rounding its ends.


class RelativeBound(NamedTuple):
    """No error exceeds the larger of `share` times its value and `floor`, in working units."""

    share: float
    floor: float
    sign: float  # Only values of this sign are bound; or all, if it is 0.
    least: float  # The least magnitude of a bound value that is not zero.
    binds_zeros: bool

    def surely_holds(self, peak_error: float) -> bool:
        return peak_error <= max(0 if self.binds_zeros else self.share * self.least, self.floor)

    def offenders(self, working: np.ndarray, errors: np.ndarray, overall: Moments) -> np.ndarray:
        """Their flat positions. `overall` summarises `errors`."""
        if self.surely_holds(overall.peak):
            return np.empty(0, np.int64)
        marks = np.empty(working.size, np.int8)
        _mark_offenders(working.reshape(-1), errors.reshape(-1), self, marks)
        return np.flatnonzero(marks.view(bool))


def with_plainest_target(frame: Frame, domain: Domain) -> Frame:
    """Where the share of a `rel_error` allows no more than its floor does, only the floor is left: maybe none."""
    target = frame.settings.target
    if target.metric != "rel_error":
        return frame
    share = min(target.value, MOST_SHARE)
    least_share = 1 / max(domain.peak, 1) if domain.integer else 2.0 ** -(float_fields(domain.part)[0] + 1)
    if share >= max(least_share, LEAST_SHARE) and share * domain.peak > target.floor and not domain.from_low:
        return frame
    plain = Target("max_error", target.floor, named=True) if target.floor else LOSSLESS
    return replace(frame, settings=replace(frame.settings, target=plain))


def relative_bound_for(samples: Samples, frame: Frame) -> tuple[Samples, RelativeBound | None]:
    """Zeros that must be exact become special cells, and so do values too small for a curve."""
    target = frame.settings.target
    domain = samples.header.domain
    if target.metric == "rel_error":
        share, floor, sign = min(target.value, MOST_SHARE), target.floor / 2.0**domain.exponent, 0
    else:
        share = DEFAULT_SHARE / frame.traits.relative_slack
        floor, sign = 0.0, 0 if target.named else usual_sign(samples, frame)
        if not sign:
            return samples, None
    tiny = math.ldexp(max(*map(abs, domain.bounds), 1), -CURVE_OCTAVES)
    least, has_zeros = _least_magnitude(samples, sign)
    if floor < tiny and not domain.integer:  # An integer's zero needs only an error under one half.
        floor = 0.0
        if least < tiny or (has_zeros and (not sign or domain.exponent > 0)):
            samples = _sparing_below(samples, tiny, zeros=not sign)
            least, has_zeros = _least_magnitude(samples, sign)
    if least == math.inf and sign:
        return samples, None
    binds_zeros = has_zeros and not sign
    return samples, RelativeBound(share * ALLOWANCE_MARGIN, floor * ALLOWANCE_MARGIN, float(sign), least, binds_zeros)


def _sparing_below(samples: Samples, tiny: float, zeros: bool) -> Samples:
    cells = np.abs(samples.working) < np.float64(tiny) if samples.working.dtype == float64 else samples.working == 0
    if not zeros:  # Rescaling may have taken a value to zero.
        cells &= samples.parts != 0
    return samples.sparing(cells) if cells.any() else samples


def _least_magnitude(samples: Samples, sign: int) -> tuple[float, bool]:
    """Of the values of that sign, or of both if it is 0. And whether any value is zero."""
    moments = samples.moments
    if (moments.low > 0 and sign >= 0) or (moments.high < 0 and sign <= 0):
        return max(moments.low, -moments.high), False
    least, n_zeros = _sweep_for_least(samples.working.reshape(-1), float(sign))
    return least, n_zeros > 0


@kernel
def _sweep_for_least(working: np.ndarray, sign: float) -> tuple[float, int]:
    least = splat(math.inf, working.dtype)
    n_zeros = -(-working.size % LANES)  # The lanes past the end are read as zeros.
    for at in range(0, working.size, LANES):
        cells = load_up_to(working, at, working.size - at)
        sizes = cells * sign if sign else magnitude(cells)
        least = where(sizes > 0, minimum(sizes, least), least)
        n_zeros += count_true(cells == 0)
    return -float64(largest(0 - least)), n_zeros


@inlined
def offends(values: Vector, errors: Vector, bound: RelativeBound) -> Vector:
    """Both are float64. NaN never offends."""
    allowed = maximum(magnitude(values) * bound.share, bound.floor)
    if bound.sign:
        allowed = where(values * bound.sign > 0, allowed, math.inf)
    return magnitude(errors) > allowed


@kernel
def _mark_offenders(working: np.ndarray, errors: np.ndarray, bound: RelativeBound, marks: np.ndarray) -> None:
    for at in range(0, working.size, LANES):
        left = working.size - at
        values = convert(load_up_to(working, at, left), float64)
        found = offends(values, convert(load_up_to(errors, at, left), float64), bound)
        store_up_to(marks, at, convert(found, np.int8), left)
