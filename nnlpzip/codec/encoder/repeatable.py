"""Rounds to points that depend on the bound alone, so that errors do not add up when decoded values are coded again.

Stores hold values that earlier versions rounded, and the bound must hold when those are rewritten. So, unlike the
rest of the encoder, the points for a bound can never change.
"""

import math

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.numberings.fixed import FixedLattice, ZerolessLattice
from nnlpzip.codec.encoder.exact.numbered import MAX_FITTED_NUMBER, NumberedSamples
from nnlpzip.codec.encoder.exact.payloads import encode_numbered
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.samples import Samples, representable

# These fix the points.
SPACING_BITS = 8  # So few, that a spacing times a number is nearly always exact.
SLACK = 2.0**-17  # Of the bound. Half the spacing of floats falls short of the bound by at least this.
MAX_INTEGER_BOUND = 2.0**50  # Keeps the spacing a whole number that a float64 holds.
MAX_FLOAT_BOUND = 1e300  # Keeps the spacing finite.

ROUNDING_MARGIN = 1e-9  # Of the bound. It covers the rounding of a float's measured error.


def encode_repeatably(frame: Frame, samples: Samples) -> EncodedFrame | None:
    """None if the values are too large for the bound's lattice."""
    fills = representable(frame.traits.fill_values, samples.parts.dtype)
    numbered = _on_fixed_lattice(samples, frame.settings.target.value, fills)
    if numbered is None:
        return None
    payload = encode_numbered(frame, numbered)
    if payload is None:
        return None
    samples, lattice, numbers = numbered
    decoded = samples.header.assemble(lattice.parts(numbers, samples.header))
    return EncodedFrame(payload, samples.quality(decoded))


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
    least_positive = float(np.ones(1, f"u{domain.part.itemsize}").view(domain.part)[0])
    stand_in = max(float(domain.part.type(spacing * SLACK / 4)), least_positive)  # The slack covers it.
    return ZerolessLattice(spacing, stand_in, mirrored=spacing / 2 + stand_in >= bound)
