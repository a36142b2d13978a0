"""Chooses how to meet a relative bound, from a few short runs of cells along each axis."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_CURVE_CODE, OCTAVE_STEPS
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.encoder.promises.relative import RelativeBound
from nnlpzip.codec.encoder.samples import Samples

N_GLIMPSED = 1024
GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples fall evenly, and follow no axis.
PLACES = np.sort(np.arange(1, N_GLIMPSED + 1) * GOLDEN_RATIO % 1)
STENCIL = np.array([1, -4, 6, -4, 1]) / 6  # What a cubic through its neighbours misses of a cell.
SMALL_QUANTILE = 0.05  # Of the magnitudes. Rounding to the type may take smaller ones out of their bound.
HALF_SPACING = 2 / 3  # Of the typical spacing: the most that rounding to the type adds.
NOISE_PER_ALLOWANCE = 0.5  # The rms of a linear stage, over the geometric mean of the allowances.


class Glimpse:
    def __init__(self, samples: Samples, relative: RelativeBound) -> None:
        self._working = samples.working
        self._places = (PLACES * samples.working.size).astype(np.int64)
        self._peak = samples.moments.peak
        cells = samples.working.reshape(-1)[self._places].astype(np.float64)
        cells = cells[~np.isnan(cells)]
        self.sizes = np.sort(np.abs(cells)) if cells.size else np.array([self._peak])
        domain = samples.header.domain
        allowed = math.floor(relative.floor) + 0.5 if domain.integer else relative.floor
        least = min(max(relative.least * (not relative.binds_zeros), allowed / relative.share), self._peak)
        small = max(self.sizes[int(SMALL_QUANTILE * self.sizes.size)], least)
        rounding = HALF_SPACING * float(domain.spacing(small)) / small
        self.bound = math.log1p(max(relative.share - rounding, relative.share / 2))
        self.floor = least
        self.is_floored = relative.floor > 0 and self.sizes[int(SMALL_QUANTILE * self.sizes.size)] < least
        self.sizes = np.maximum(self.sizes, least)

    @property
    def noise(self) -> float:
        return NOISE_PER_ALLOWANCE * self.bound * math.exp(np.log(self.sizes).mean())

    def curve(self, rms: float = math.inf) -> Curve:
        knee = self.knee(rms)
        floor_code = max(math.floor(math.log2(min(self.floor, knee)) * OCTAVE_STEPS), -MAX_CURVE_CODE)
        return Curve(floor_code, min(max(math.floor(math.log2(knee) * OCTAVE_STEPS) - floor_code,0), MAX_CURVE_CODE))

    def knee(self, rms: float) -> float:
        squares = np.square(self.sizes / self._peak)
        wanted = 3 * (rms / self._peak / self.bound) ** 2
        means = (squares.cumsum() + squares * np.arange(squares.size)[::-1]) / squares.size
        if wanted >= means[-1]:
            return self._peak
        return self._peak * math.sqrt(np.interp(wanted, np.append(0, means), np.append(0, squares)))

    def runs(self):
        w = self._working
        out = []
        for axis, side in enumerate(w.shape):
            if side >= 9:
                stride = math.prod(w.shape[axis + 1 :])
                within = self._places // stride % side
                first = self._places + (np.minimum(within, side - 9) - within) * stride
                out.append(w.reshape(-1)[first + stride * np.arange(9)[:, None]])
        return np.array(out, np.float64)
