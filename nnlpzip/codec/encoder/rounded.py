"""Rounds a frame's values to a lattice, and codes the result exactly.

Layers smear what rounding keeps: repeats, spikes such as scattered zeros, and the gaps between a few values.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_CURVE_CODE, OCTAVE_STEPS
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.numberings.curved import CurvedLattice
from nnlpzip.codec.bitstream.numberings.fixed import FixedLattice
from nnlpzip.codec.bitstream.stages.curve import Curve
from nnlpzip.codec.encoder.exact.binned import encode_binned, is_promising, price_of
from nnlpzip.codec.encoder.exact.choice import encode_folded
from nnlpzip.codec.encoder.exact.histograms import price, sampled_cells, valid_sampled_cells
from nnlpzip.codec.encoder.exact.numbered import MAX_FITTED_NUMBER, NumberedSamples
from nnlpzip.codec.encoder.exact.payloads import header_bytes
from nnlpzip.codec.encoder.exact.repeats import Repeats
from nnlpzip.codec.encoder.frame import EncodedFrame
from nnlpzip.codec.encoder.layered import FrameTerms
from nnlpzip.codec.encoder.promises.bands import all_bands_hold
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.statistics import moments_of

SPACING_PER_RMS = math.sqrt(12)  # Of the error of rounding.
STRICT_SHARE = 1 / 32  # Of a limit's regions. The spacing need not suit so few: their offenders are kept exact.
MIN_SPIKE_SHARE = 0.25  # A value this common is put on the lattice, where it takes none of the allowed error.
MAX_TRIES = 6
MAX_GROWTH = 2.0  # Of the spacing, from one try to the next.
AIMED_HEADROOM = 1.004
MOST_HEADROOM = 1.02  # A frame should land within 0.2 dB of its target.
BAND_RETREAT = 0.8  # Beyond what a failed band asks for.
FEW_OFFENDERS = 16  # So many may always be kept exact,
CELLS_PER_OFFENDER = 64  # and one more for every so many cells.
N_MENDINGS = 3
MIN_SCATTERED = 16  # Sampled values. Fewer do not show how they lie.
MOST_SCATTERED_SHARE = 0.2  # Of the cells.
MOST_JOINED_SHARE = 0.3  # Of those. So many may have a neighbour by chance.
SURE_KEPT_SHARE = 0.5  # Where repeats leave no more, rounding is tried whatever the histogram says.

Lattice = FixedLattice | CurvedLattice


def has_scattered_values(terms: FrameTerms) -> bool:
    """Whether nearly all the cells to code are zero, and the others stand alone. No transform gains on those."""
    working = terms.samples.working
    own, *neighbours = working.take(sampled_cells(working.shape)) != 0
    n_values = np.count_nonzero(own)
    if not MIN_SCATTERED <= n_values <= MOST_SCATTERED_SHARE * own.size:
        return False
    return all(np.count_nonzero(own & beside) <= MOST_JOINED_SHARE * n_values for beside in neighbours)


def encode_by_rounding(terms: FrameTerms, repeats: Repeats | None, rival_bytes: float) -> EncodedFrame | None:
    """None if it cannot beat the rival."""
    frame = terms.frame
    samples = terms.signed
    promise = replace(terms.promise, relative=terms.relative)
    domain = samples.header.domain
    if domain.exponent or domain.from_low or frame.budget_bytes is not None:
        return None
    kept_share = repeats.core.size / frame.values.size if repeats else 1.0
    search = _LatticeSearch(samples, promise, math.inf if kept_share <= SURE_KEPT_SHARE else rival_bytes / kept_share)
    found = search.run()
    if found is None:
        return None
    lattice, parts = found
    decoded = samples.header.assemble(parts)
    folded = repeats.of(decoded) if repeats else None
    payload: bytes | None
    if folded:
        payload = encode_folded(frame, folded, partial(_numbered, lattice))
    else:
        (numbered,) = _numbered(lattice, normalise(replace(frame, values=decoded, findings=None)))
        payload = encode_binned(numbered, header_bytes(numbered.samples), price_of(numbered))
    return EncodedFrame(payload, samples.quality(decoded)) if payload and len(payload) < rival_bytes else None


def _numbered(lattice: Lattice, samples: Samples) -> list[NumberedSamples]:
    """Of rounded values. Clamping reaches the two ends of the range; any other cell off the lattice becomes special."""
    header = samples.header
    values = np.nan_to_num(samples.working.astype(np.float64))
    numbers = lattice.numbers(values).clip(-MAX_FITTED_NUMBER, MAX_FITTED_NUMBER).astype(np.int64)
    for end, outwards in zip(header.domain.bounds, (-1, 1), strict=True):
        number = lattice.numbers(np.array([end]))
        if outwards * (end - lattice.points(number).astype(header.domain.real)[0]) > 0:
            numbers[values == end] += outwards
    stray = words_of(lattice.parts(numbers, header)) != words_of(samples.parts)
    if header.valid is not None:
        stray &= header.valid
    return [NumberedSamples(samples.sparing(stray) if stray.any() else samples, lattice, numbers)]


class _LatticeSearch:
    """Finds the coarsest lattice that keeps a promise, for as long as a few cells say that it may be worth it."""

    def __init__(self, samples: Samples, promise: Promise, rival_bytes: float) -> None:
        self._samples = samples
        self._promise = promise
        self._rival_bytes = rival_bytes
        # Exact zeros are on every lattice, so they count like any other value.
        is_counted = samples.header.valid if samples.unspared is None else None
        sampled = samples.ordinary.take(valid_sampled_cells(samples.working.shape, is_counted))
        self._sampled = np.nan_to_num(sampled[:, sampled[0] == sampled[0]].astype(np.float64))

    def run(self) -> tuple[Lattice, np.ndarray] | None:
        """With the parts that it leaves."""
        if not self._sampled.size:
            return None
        spike, spike_share = self._spike()
        spacing = self._first_spacing(spike_share)
        best = None
        best_spacing = 0.0
        failed_spacing = math.inf
        for _ in range(MAX_TRIES):
            if abs(spike) > spacing > 0:
                spacing = abs(spike) / math.ceil(abs(spike) / spacing)
            lattice = self._lattice(spacing) if best_spacing < spacing < failed_spacing else None
            if lattice is None or not self._may_win(lattice):
                break
            parts, headroom = self._try(lattice)
            if parts is None:
                failed_spacing = spacing
            else:
                best, best_spacing = (lattice, parts), spacing
            if not self._promise.limits or (parts is not None and headroom < MOST_HEADROOM):
                break
            spacing *= min(headroom / AIMED_HEADROOM, MAX_GROWTH)
            if best and not best_spacing < spacing < failed_spacing:
                spacing = math.sqrt(best_spacing * failed_spacing)
        return best

    def _spike(self) -> tuple[float, float]:
        """A common value whose exactness leaves more error to the others, and its share. Zeros if there is none."""
        if not self._promise.limits or self._promise.relative or self._samples.unspared is not None:
            return 0.0, 0.0
        ordered = np.sort(self._sampled[0])
        reach = int(MIN_SPIKE_SHARE * ordered.size) + 1
        common = ordered[reach:][ordered[reach:] == ordered[:-reach]]
        if not common.size:
            return 0.0, 0.0
        spike = common[common.size // 2]
        return float(spike), np.count_nonzero(ordered == spike) / (ordered.size + 1)

    def _first_spacing(self, spike_share: float) -> float:
        promise = self._promise
        domain = self._samples.header.domain
        if promise.bound is not None:
            return 2 * (promise.bound - (0 if domain.integer else float(domain.spacing(domain.peak))))
        rms = min((_strict(limit.allowed) for limit in promise.limits), default=math.inf)
        return min(SPACING_PER_RMS * rms / math.sqrt(1 - spike_share), MAX_GROWTH * domain.peak)

    def _lattice(self, spacing: float) -> Lattice | None:
        """Points no further apart than that, nor than a relative bound allows. None if they are too close."""
        domain = self._samples.header.domain
        if not spacing > float(domain.spacing(domain.peak)):
            return None
        relative = self._promise.relative
        if relative is None or relative.surely_holds(spacing / 2):
            return FixedLattice(spacing) if domain.peak < spacing * MAX_FITTED_NUMBER else None
        share = relative.share - (0 if domain.integer else float(domain.spacing(1.0)))
        if share <= 0:
            return None
        step = 2 * math.log1p(share)
        floor = max(relative.least, relative.floor / relative.share)
        knee = spacing / step if self._promise.limits else domain.peak
        floor_code, knee_code = (math.floor(OCTAVE_STEPS * math.log2(min(size, knee))) for size in (floor, knee))
        if max(abs(floor_code), knee_code - floor_code) > MAX_CURVE_CODE:
            return None
        return CurvedLattice(Curve(floor_code, knee_code - floor_code), step)

    def _may_win(self, lattice: Lattice) -> bool:
        if self._rival_bytes == math.inf:
            return True
        samples = self._samples
        numbers = lattice.numbers(self._sampled).clip(-MAX_FITTED_NUMBER, MAX_FITTED_NUMBER)
        return is_promising(min(price(numbers, samples.moments.count + samples.spared.count)), self._rival_bytes)

    def _try(self, lattice: Lattice) -> tuple[np.ndarray | None, float]:
        """The parts, unless they break the promise; and the factor by which the errors may grow."""
        samples = self._samples
        promise = self._promise
        domain = samples.header.domain
        points = lattice.points(lattice.numbers(np.nan_to_num(samples.working).astype(np.float64))).astype(domain.real)
        errors = samples.errors(points)
        overall = moments_of(errors)
        if overall.count != samples.moments.count:
            return None, 1 / MAX_GROWTH
        by_limit = promise.summaries(errors, overall)
        headroom = min((_strict(limit.allowed / by_limit[limit].rms) for limit in promise.limits), default=1.0)
        if headroom < 1:
            return None, headroom
        parts = domain.to_parts(points)
        n_spare = FEW_OFFENDERS + overall.count // CELLS_PER_OFFENDER
        for _ in range(N_MENDINGS):
            offenders = promise.offenders(samples, errors, overall, by_limit)
            n_spare -= offenders.size
            if not offenders.size or n_spare < 0:
                break
            errors.reshape(-1)[offenders] = 0
            parts.reshape(-1)[offenders] = samples.parts.reshape(-1)[offenders]
            overall = moments_of(errors)
            by_limit = promise.summaries(errors, overall)
        if offenders.size:
            return None, 1 / MAX_GROWTH
        shortfalls = promise.band_shortfalls(errors)
        if not all_bands_hold(shortfalls):
            return None, BAND_RETREAT / math.sqrt(shortfalls.max())
        return parts, headroom


def _strict(figures: np.ndarray) -> float:
    """The least of the regions' figures, but for a few. NaN counts as the greatest."""
    place = int(STRICT_SHARE * figures.size)
    return float(np.fmin(np.partition(figures, place)[place], math.inf))
