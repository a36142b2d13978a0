"""Finds the lattice that floats lie on, if they were once integers."""

import math
from dataclasses import replace

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.domain import Domain, words_of
from nnlpzip.codec.bitstream.numberings.lattices import Lattices
from nnlpzip.codec.encoder.exact.glances import glances
from nnlpzip.codec.encoder.exact.numbered import MAX_FITTED_NUMBER, NumberedSamples
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.kernels.jit import helper, kernel

MAX_FIX = 1 << 60  # Within what a packed list holds.
MAX_NARROWEST_STEPS = 3  # The narrowest gap between values may span several steps of the lattice.
MIN_SPACING_ULPS = 3  # A finer lattice cannot be told from the type's own.
FIRST_COUNTED_STEPS = 6.0  # The first guess at the spacing is good for gaps of up to this many steps.
COUNTED_STEPS_GROWTH = 8  # Each refinement is good for gaps this many times wider.
MAX_GAP_MISFIT = 0.3  # In steps, from a whole number of them.
MAX_POINT_MISFIT = 0.2  # In steps, from the fitted lattice.
MAX_MISFIT_ULPS = 2  # For a lattice through zero, which only rounding to the type should disturb.


def fit_lattices(samples: Samples) -> NumberedSamples | None:
    """One lattice for all the cells if that fits, or else one for each row, or for each column."""
    domain = samples.header.domain
    if domain.exponent:
        return None
    precision = float(domain.spacing(1.0))
    for cut, glance in glances(samples.working).items():
        if not spacing_of(glance, domain):
            continue
        lines = cut.of(samples.working)
        origins, spacings = _fit_lines(np.sort(np.ascontiguousarray(lines)), precision)
        if not spacings.all():
            continue
        numbers = np.empty(samples.working.shape, int64)
        cut.of(numbers)[:] = np.nan_to_num(np.rint((lines - origins[:, None]) / spacings[:, None]), copy=False)
        lattices = _with_fixes(Lattices(cut, origins, spacings, np.empty(0, int64)), samples, numbers)
        if lattices is not None:
            return NumberedSamples(samples, lattices, numbers)
    return None


def spacing_of(glance: np.ndarray, domain: Domain) -> float:
    """Of the lattice that the glance lies on, or 0 if there is none."""
    _, (spacing,) = _fit_lines(glance[None], float(domain.spacing(1.0)))
    return float(spacing)


def _with_fixes(lattices: Lattices, samples: Samples, numbers: np.ndarray) -> Lattices | None:
    """With what takes each point to the exact value. None if a fix is too large, or one slot would need two."""
    valid = samples.header.valid
    fixes = words_of(samples.parts) - words_of(lattices.parts(numbers, samples.header))
    fixes = fixes.reshape(-1) if valid is None else fixes[valid]
    if not fixes.any():
        return lattices
    slots, used = lattices.slots(numbers, valid)
    table = np.zeros(used.size, int64)
    table[slots] = fixes
    if np.abs(table.astype(float64)).max() > MAX_FIX or (table[slots] != fixes).any():
        return None
    return replace(lattices, fixes=table[used])


def _fit_lines(lines: np.ndarray, precision: float) -> tuple[np.ndarray, np.ndarray]:
    """The origin and spacing of each sorted line; a spacing of 0 from the first line that has no lattice."""
    origins, spacings = np.zeros((2, len(lines)))
    _fit_sorted(lines, precision, origins, spacings)
    return origins, spacings


@kernel
def _fit_sorted(lines: np.ndarray, precision: float, origins: np.ndarray, spacings: np.ndarray) -> None:
    for row in range(len(lines)):
        line = lines[row]
        count = line.size
        while count and line[count - 1] != line[count - 1]:  # NaN sorts last.
            count -= 1
        narrowest = math.inf
        for index in range(1, count):
            gap = float64(line[index]) - line[index - 1]
            narrowest = gap if 0 < gap < narrowest else narrowest
        if narrowest == math.inf:  # One value, or none.
            origins[row] = line[0] if count else 0.0
            spacings[row] = 1.0
            continue
        peak = max(-float64(line[0]), float64(line[count - 1]))
        least_spacing = max(MIN_SPACING_ULPS * precision, 2 / MAX_FITTED_NUMBER) * peak
        for n_steps in range(1, MAX_NARROWEST_STEPS + 1):
            if spacings[row] == 0 and narrowest / n_steps > least_spacing:
                spacing = _refined(line, count, narrowest / n_steps)
                if spacing > 0:
                    origins[row], spacings[row] = _least_squares(line, count, spacing, precision * peak)
        if not spacings[row]:
            return


@helper
def _refined(line: np.ndarray, count: int, spacing: float) -> float:
    """Narrow gaps fix the spacing well enough to count the steps in wider ones. 0 if a gap fits no count."""
    most_steps = FIRST_COUNTED_STEPS
    skipped = True
    while skipped:
        length = 0.0
        n_steps = 0.0
        skipped = False
        for index in range(1, count):
            gap = (float64(line[index]) - line[index - 1]) / spacing
            if gap > most_steps:
                skipped = True
            elif abs(gap - np.rint(gap)) > MAX_GAP_MISFIT:
                return 0.0
            else:
                length += gap
                n_steps += np.rint(gap)
        if n_steps:
            spacing = spacing * length / n_steps
        most_steps *= COUNTED_STEPS_GROWTH
    return spacing


@helper
def _least_squares(line: np.ndarray, count: int, spacing: float, ulp: float) -> tuple[float, float]:
    """The lattice through zero if that fits, or else through the line's middle; no spacing if neither does."""
    for through_zero in (True, False):
        origin = 0.0 if through_zero else float64(line[count // 2])
        sum_k = sum_kk = sum_r = sum_kr = 0.0  # Of each value's number k, and the rest r that its point leaves.
        for index in range(count):
            k = np.rint((line[index] - origin) / spacing)
            rest = line[index] - origin - k * spacing
            sum_k += k
            sum_kk += k * k
            sum_r += rest
            sum_kr += k * rest
        mean_k = 0.0 if through_zero else sum_k / count
        slope = (sum_kr - mean_k * sum_r) / (sum_kk - mean_k * sum_k)
        fitted = spacing + slope
        allowed = MAX_POINT_MISFIT * fitted
        if through_zero:
            allowed = min(MAX_MISFIT_ULPS * ulp, allowed)
        else:
            origin += sum_r / count - slope * mean_k
        worst = 0.0
        for index in range(count):
            offset = line[index] - origin
            worst = max(worst, abs(offset - np.rint(offset / fitted) * fitted))
        if worst <= allowed:
            return origin, fitted
    return 0.0, 0.0
