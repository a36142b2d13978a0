"""Rounds to points that depend on the bound alone, so that errors do not add up when decoded values are coded again.

Stores hold values that earlier versions rounded, and the bound must hold when those are rewritten. So, unlike the
rest of the encoder, the points for a bound can never change.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nnlpzip.codec.bitstream.constants import GEOMETRIC_KNEE_LEVEL, SAFE_INTEGER
from nnlpzip.codec.bitstream.domain import Domain, float_fields
from nnlpzip.codec.bitstream.numberings.fixed import FixedLattice, ZerolessLattice
from nnlpzip.codec.bitstream.numberings.geometric import GeometricLattice, tabulated
from nnlpzip.codec.encoder.exact.numbered import MAX_FITTED_NUMBER, NumberedSamples
from nnlpzip.codec.encoder.exact.payloads import encode_numbered
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.samples import Samples, representable
from nnlpzip.settings import Target

# These fix the points.
SPACING_BITS = 8  # So few, that a spacing times a number is nearly always exact.
SLACK = 2.0**-17  # Of the bound. Half the spacing of floats falls short of the bound by at least this.
MAX_INTEGER_BOUND = 2.0**50  # Keeps the spacing a whole number that a float64 holds.
MAX_FLOAT_BOUND = 1e300  # Keeps the spacing finite.
STEEPEST_SLOPE = 0.7072  # Of the geometric lattice: how fast the logarithm of a point can grow with its level.
LEVEL_ROUNDING = 2.0**-38  # Of a value. It covers the rounding of levels, which run into the thousands.
LEAST_KNEE = 2.0**-1074

ROUNDING_MARGIN = 1e-9  # Of the bound. It covers the rounding of a float's measured error.
BLOCK_VALUES = 1 << 14  # So many stay in the cache.


def encode_repeatably(frame: Frame, samples: Samples) -> EncodedFrame | None:
    """None if the values are too large for the bound's lattice."""
    fills = representable(frame.traits.fill_values, samples.parts.dtype)
    numbered = _on_lattice(samples, frame.settings.target, fills)
    if numbered is None:
        return None
    payload = encode_numbered(frame, numbered)
    if payload is None:
        return None
    samples, lattice, numbers = numbered
    decoded = samples.header.assemble(lattice.parts(numbers, samples.header))
    return EncodedFrame(payload, samples.quality(decoded))


def _on_lattice(samples: Samples, target: Target, fills: list[np.generic]) -> NumberedSamples | None:
    if target.metric == "max_error":
        return _on_fixed_lattice(samples, target.value, fills)
    domain = samples.header.domain
    lattice = _geometric(target, domain, zero_is_fill=not all(fills))
    if lattice is None:
        return _on_fixed_lattice(samples, target.floor, fills) if target.floor else None
    return None if domain.from_low else _on_geometric_lattice(samples, lattice, target, fills)


def _on_fixed_lattice(samples: Samples, bound: float, fills: list[np.generic]) -> NumberedSamples | None:
    """Cells that cannot go to their point stay as they are, as special cells."""
    domain = samples.header.domain
    spacing = _spacing(bound, domain)
    if domain.from_low or domain.exponent or not domain.peak < spacing * MAX_FITTED_NUMBER:
        return None
    values = samples.working.astype(np.float64)
    lattice = FixedLattice(spacing)
    numbers = lattice.numbers(values)
    zero_is_fill = not all(fills)
    if zero_is_fill and (numbers == 0).any():
        lattice = _zeroless(spacing, bound, domain)
        numbers = lattice.numbers(values)
    points = lattice.points(numbers)
    allowed = bound
    if not domain.integer:
        points = points.astype(domain.part).astype(np.float64)
        allowed *= 1 - ROUNDING_MARGIN
    stray = np.abs(points - values) > allowed
    stray |= lattice.numbers(points) != numbers
    for fill in fills:
        stray |= points == float(fill)  # type: ignore[arg-type]
    stray &= ~np.isnan(values)
    if stray.any():
        samples = samples.sparing(stray)
    return NumberedSamples(samples, lattice, np.nan_to_num(numbers).astype(np.int64))


def _spacing(bound: float, domain: Domain) -> float:
    if domain.integer:
        return 2.0 * math.floor(min(bound, MAX_INTEGER_BOUND)) + 1
    fraction, exponent = math.frexp(min(bound, MAX_FLOAT_BOUND) * 2 * (1 - SLACK))
    return math.ldexp(math.floor(fraction * 2**SPACING_BITS), exponent - SPACING_BITS)


def _zeroless(spacing: float, bound: float, domain: Domain) -> ZerolessLattice:
    if domain.integer:
        return ZerolessLattice(spacing, stand_in=1.0, mirrored=True)
    stand_in = _stand_in(spacing, domain.part)
    return ZerolessLattice(spacing, stand_in, mirrored=spacing / 2 + stand_in >= bound)


def _stand_in(spacing: float, part: np.dtype) -> float:
    """A float so small that the slack covers it."""
    least_positive = float(np.ones(1, f"u{part.itemsize}").view(part)[0])
    return max(float(part.type(spacing * SLACK / 4)), least_positive)


def _geometric(target: Target, domain: Domain, *, zero_is_fill: bool) -> GeometricLattice | None:
    """It depends on the domain's type alone. None if that is too coarse for the share to save anything."""
    if domain.integer:  # Rounding a point to a whole number at most doubles an error.
        rounding = LEVEL_ROUNDING
        share = target.value / 2 * (1 - SLACK) - rounding
    else:
        n_bits, _ = float_fields(domain.part)
        rounding = math.ldexp(1, -n_bits - 1) + LEVEL_ROUNDING
        share = target.value * (1 - SLACK) - rounding * (1 + target.value)
    if share < rounding:
        return None
    logarithm = 2 * share / (2 + share)  # Just below that of 1 + share, and the same on every machine.
    step = 2 * logarithm / STEEPEST_SLOPE
    if domain.integer:
        spacing = _spacing(target.floor, domain)
        stand_in = 1.0
    else:
        spacing = 2 * min(target.floor, MAX_FLOAT_BOUND) * (share / target.value)
        stand_in = _stand_in(spacing, domain.part)
    knee = min(max(spacing * GEOMETRIC_KNEE_LEVEL / step, LEAST_KNEE), MAX_FLOAT_BOUND)
    return GeometricLattice(step, knee, min(stand_in, knee) if zero_is_fill else 0.0)


def _on_geometric_lattice(
    samples: Samples, lattice: GeometricLattice, target: Target, fills: list[np.generic]
) -> NumberedSamples:
    """As `_on_fixed_lattice`. It goes by the parts, since working values may have lost the smallest."""
    domain = samples.header.domain
    valid = ~np.isnan(samples.working)
    parts = np.where(valid, samples.parts, domain.high).reshape(-1)
    usable_points = partial(_usable_points, lattice, _whole_range(domain), fills)
    numbers = np.empty(parts.size, np.int64)
    stray = np.empty(parts.size, bool)
    for start in range(0, parts.size, BLOCK_VALUES):
        block = slice(start, start + BLOCK_VALUES)
        values = parts[block].astype(np.float64)
        numbers[block] = lattice.numbers(values)
        points = tabulated(usable_points, numbers[block])
        stray[block] = ~_is_close(points, values, target, integer=domain.integer)
    stray = stray.reshape(valid.shape) & valid
    if stray.any():
        samples = samples.sparing(stray)
    n_skipped = int(np.abs(numbers).min(where=numbers != 0, initial=MAX_FITTED_NUMBER)) - 1
    numbers -= np.sign(numbers) * n_skipped
    return NumberedSamples(samples, replace(lattice, n_skipped=n_skipped), numbers.reshape(valid.shape))


def _usable_points(
    lattice: GeometricLattice, domain: Domain, fills: list[np.generic], numbers: np.ndarray
) -> np.ndarray:
    """As float64. NaN for one that is a fill value, or that rounding to the type has moved to another number."""
    points = lattice.points(numbers, domain).astype(np.float64)
    is_usable = (lattice.numbers(points) == numbers) & ~np.isin(points, np.array(fills, np.float64))
    return np.where(is_usable, points, np.nan)


def _is_close(points: np.ndarray, values: np.ndarray, target: Target, *, integer: bool) -> np.ndarray:
    errors = np.abs(points - values)
    allowed = np.maximum(np.abs(values) * target.value, target.floor)
    if integer:
        return np.asarray(errors <= allowed)
    is_within = errors < allowed * (1 - ROUNDING_MARGIN)  # Strictly, since a denormal allowance may have rounded up.
    is_same = points.view(np.int64) == values.view(np.int64)  # Which a negative zero is not.
    return np.asarray(is_within | is_same)


def _whole_range(domain: Domain) -> Domain:
    """Of its type, as far as floats count exactly. Whether a cell strays must not depend on its frame's range."""
    part = domain.part
    if domain.integer:
        limits = np.iinfo(part)
        ends = np.array([max(limits.min, -2 * SAFE_INTEGER), min(limits.max, 2 * SAFE_INTEGER)], part)
        return Domain(*ends)
    infinities = np.array([-np.inf, np.inf]).astype(part)
    return Domain(*(infinities.view(f"u{part.itemsize}") - 1).view(part))
