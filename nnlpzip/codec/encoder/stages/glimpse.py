"""Chooses how to meet a relative bound, from a glimpse of a frame's cells."""

import math
from functools import cached_property

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_CURVE_CODE, OCTAVE_STEPS
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.promises.relative import RelativeBound
from nnlpzip.codec.encoder.samples import Samples

GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples fall evenly, and follow no axis.
PLACES = np.arange(1, 1025) * GOLDEN_RATIO % 1  # Of the glimpsed cells, as shares of the frame.
MIN_STENCILS = 128  # Along each axis,
CELLS_PER_STENCIL = 256  # or one for so many cells.
# What a polynomial through eight neighbours misses of a cell. So long a stencil shows a spectrum that ends early,
# which a transform exploits and a logarithm spoils.
STENCIL = np.array([1.0, -8, 28, -56, 70, -56, 28, -8, 1])
SMALL_QUANTILE = 0.05  # Of the magnitudes. So few values need not be served well.
HALF_SPACING = 2 / 3  # Of the typical spacing: the most that rounding to the type adds.
UNIFORM_RMS = 3**-0.5  # Of a rounding's errors, over their bound.
KNEE_MARGIN = 0.97  # Of the allowed rms. A glimpse is not exact.

# Fitted to measured sizes. Bits are for each cell.
NOISE_PER_ALLOWANCE = 0.5  # The rms of a linear stage, over the geometric mean of the allowances.
STENCIL_GAIN = 0.25
NARROW_SPREAD = 0.3  # With logarithms of a smaller deviation, the curve is as good as straight.
LINE_ADVANTAGE = 0.45  # The bits of a refinement that its linear stage wins back, by RMD and its transform;
GRID_ADVANTAGE = 0.58  # where it transforms several axes;
LIMITED_ADVANTAGE = 0.3  # under limits;
MASKED_ADVANTAGE = 0.15  # and under limits with special cells, which a transform has to fill.
TRANSFORM_BITS = 3.0  # Rougher logarithms are rounded on a prediction, with no transform before it.
SHORTFALL_WEIGHT = 1.5  # What a layer on top of a curved stage takes, over the bits that are missing.


class Glimpse:
    def __init__(self, samples: Samples, relative: RelativeBound) -> None:
        self._working = samples.working
        self._peak = samples.moments.peak
        self._has_holes = samples.header.specials is not None
        self._places = (PLACES * samples.working.size).astype(np.int64)
        cells = samples.working.reshape(-1)[self._places].astype(np.float64)
        cells = cells[~np.isnan(cells)]
        sizes = np.sort(np.abs(cells)) if cells.size else np.array([self._peak])
        domain = samples.header.domain
        allowed = math.floor(relative.floor) + 0.5 if domain.integer else relative.floor
        least = 0 if relative.binds_zeros else relative.least
        self._floor = min(max(least, allowed / relative.share), self._peak)
        self._sizes = np.maximum(sizes, self._floor)
        small = float(self._sizes[int(SMALL_QUANTILE * sizes.size)])
        rounding = HALF_SPACING * float(domain.spacing(small)) / small
        self.bound = math.log1p(max(relative.share - rounding, relative.share / 2))  # In levels.
        self.is_often_floored = small == self._floor > least  # Then signs are better left among the levels.

    @cached_property
    def noise(self) -> float:
        """The rms for a linear stage that has no limits to meet."""
        return NOISE_PER_ALLOWANCE * self.bound * math.exp(np.log(self._sizes).mean())

    def curve(self, rms: float = math.inf) -> Curve:
        """One on which rounding keeps the bound, and leaves at most that rms."""
        knee = self._knee(rms)
        floor_code = max(math.floor(math.log2(min(self._floor, knee)) * OCTAVE_STEPS), -MAX_CURVE_CODE)
        knee_code = math.floor(math.log2(knee) * OCTAVE_STEPS) - floor_code
        return Curve(floor_code, min(max(knee_code, 0), MAX_CURVE_CODE))

    def favours_curve(self) -> bool:
        """With no limits: whether a curved stage takes less than a linear one and its refinement."""
        if self._is_narrow:
            return True
        linear_bits = _least_bits(self._stencils, self.noise) + self._refinement_bits(self.noise)
        advantage = GRID_ADVANTAGE if len(self._stencils) > 1 else LINE_ADVANTAGE
        return not linear_bits - advantage < self._curved_bits  # True if neither can be judged.

    def favours_curve_within(self, limits: list[Limit], rms: float) -> bool:
        """The same under limits, of which a curve can heed only the overall `rms`."""
        spare_bits = self._refinement_bits(rms) - (MASKED_ADVANTAGE if self._has_holes else LIMITED_ADVANTAGE)
        if spare_bits <= 0:
            return False
        knee = self._knee(rms)
        return all(SHORTFALL_WEIGHT * self._missing_bits(limit, knee) < spare_bits for limit in limits)

    def favours_transform(self) -> bool:
        """Whether the levels may be worth a transform before their rounding."""
        return self._is_narrow and self._curved_bits < TRANSFORM_BITS

    @cached_property
    def _is_narrow(self) -> bool:
        return bool(np.log(self._sizes).std() < NARROW_SPREAD)

    @cached_property
    def _curved_bits(self) -> float:
        return _least_bits(np.log(np.maximum(np.abs(self._stencils), self._floor)), self.bound / 2)

    def _refinement_bits(self, rms: float) -> float:
        return float(_bits_of(2 * rms / self.bound / self._sizes).mean())

    def _missing_bits(self, limit: Limit, knee: float) -> float:
        """How far a curved stage is likely to fall short of the limit."""
        errors = UNIFORM_RMS * self.bound * np.minimum(limit.signal.rms, knee)
        counts = limit.signal.counts
        return float((np.log2(np.fmax(errors / limit.allowed, 1)) * counts).sum() / max(counts.sum(), 1))

    def _knee(self, rms: float) -> float:
        """The magnitude from which the step must stop growing."""
        squares = np.square(self._sizes / self._peak)
        capped_means = (squares.cumsum() + squares * np.arange(squares.size)[::-1]) / squares.size
        allowed = KNEE_MARGIN * rms / (UNIFORM_RMS * self.bound * self._peak)
        if allowed >= 1:
            return self._peak
        if allowed * allowed >= capped_means[-1]:  # Only cells that were not glimpsed can matter.
            return self._peak * max(math.sqrt(squares[-1]), allowed)
        return self._peak * max(math.sqrt(np.interp(allowed * allowed, capped_means, squares, left=0)), allowed)

    @cached_property
    def _stencils(self) -> np.ndarray:
        """(axis, cell of the stencil, place), for the axes that are long enough."""
        working = self._working
        places = self._places[: max(working.size // CELLS_PER_STENCIL, MIN_STENCILS)]
        found = []
        for axis, side in enumerate(working.shape):
            if side >= STENCIL.size:
                stride = math.prod(working.shape[axis + 1 :])
                overhangs = np.maximum(places // stride % side - (side - STENCIL.size), 0)
                found.append(working.reshape(-1)[places + (np.arange(STENCIL.size)[:, None] - overhangs) * stride])
        return np.array(found, np.float64).reshape(-1, STENCIL.size, places.size)


def _bits_of(ratios: np.ndarray) -> np.ndarray:
    """Of residuals, over their noise."""
    bits: np.ndarray = np.log2(np.hypot(1, ratios))
    return bits


def _least_bits(stencils: np.ndarray, noise: float) -> float:
    """Along the smoothest axis. Infinite if no stencil is free of special cells."""
    bits = _bits_of(np.einsum("k,akn->an", STENCIL, stencils) * (STENCIL_GAIN / noise))
    is_known = ~np.isnan(bits)
    counts = is_known.sum(1)
    return float((bits.sum(1, where=is_known)[counts > 0] / counts[counts > 0]).min(initial=math.inf))
