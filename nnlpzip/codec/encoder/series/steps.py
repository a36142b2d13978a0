"""One step of a series: what its own frame is promised, and the mends that make decoded values keep that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.domain import Domain, parts_of, words_of
from nnlpzip.codec.bitstream.mends import Mends, folded
from nnlpzip.codec.encoder.default import MAX_STORED_OUTRIGHT_BYTES, rule_for_exactness
from nnlpzip.codec.encoder.exact.stored import is_constant
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, StepRegions
from nnlpzip.codec.encoder.layered import terms_for
from nnlpzip.codec.encoder.promises.bands import all_bands_hold
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.protection import needs_zeroing, total_axes, usual_sign
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.codec.encoder.statistics import moments_of

MAX_MENDING_ROUNDS = 4  # An exact cell offends no more, so one round mostly suffices.


class Nature(NamedTuple):
    """What a codec finds out from a whole frame. Only steps that agree in it can share a series."""

    is_exact: bool
    sign: int = 0  # That of the values which the default's relative bound holds for.
    needs_zeroing: bool = False


@dataclass(frozen=True)
class SeriesStep:
    frame: Frame
    samples: Samples  # All that must stay exact is among their special cells.
    nature: Nature
    promise: Promise | None = None  # None if it is exact.
    rule: Rule = Rule.TARGET  # Why it is exact.

    @classmethod
    def of(cls, frame: Frame) -> "SeriesStep | None":
        """None for a frame that is better coded alone."""
        if frame.values.nbytes <= MAX_STORED_OUTRIGHT_BYTES or is_constant(frame.values):
            return None
        samples = normalise(frame)
        rule = rule_for_exactness(frame, samples)
        if rule is not None:
            return cls(frame, samples, Nature(is_exact=True), rule=rule)
        if total_axes(samples, frame):  # Mends could not keep its order.
            return None
        terms = terms_for(frame, samples, may_zero=False)
        if terms is None:
            return cls(frame, samples, Nature(is_exact=True))
        nature = Nature(False, usual_sign(samples, terms.frame), needs_zeroing(samples, terms.frame))
        return cls(frame, terms.signed, nature, replace(terms.promise, relative=terms.relative))

    def exact_cells(self) -> np.ndarray:
        """Flat, in C order. Scattered zeros are left out, since the series keeps those more cheaply than by a mask."""
        header = self.samples.header
        if header.specials is None:
            return np.zeros(self.samples.parts.size, bool)
        cells = header.specials.mask
        if self.nature.needs_zeroing:
            cells = cells & (self.samples.parts != 0)
        return (cells.T if header.planar else cells).reshape(-1)

    def allowed_rms(self) -> Iterator[tuple[StepRegions, np.ndarray]]:
        """Its limits, in its own units, on regions of its values in C order."""
        header = self.samples.header
        for limit in self.promise.limits if self.promise else ():
            partition = limit.partition
            allowed = limit.allowed * 2.0**header.domain.exponent
            if not header.planar or partition.n_regions == 1:
                yield StepRegions(*partition, limit.rule), allowed
            elif partition.view == (1, *header.working_shape):  # Mends see to any other.
                view, sides, lead = ((first, last, middle) for first, middle, last in partition)
                yield StepRegions(view, sides, lead, limit.rule), allowed.reshape(partition.grid[1:]).T.reshape(-1)

    def mend(self, decoded: np.ndarray, rule: Rule) -> EncodedFrame | None:
        """With the mends as its payload. None if they cannot keep the promise."""
        kept = self._keeping_promise(decoded)
        if kept is None:
            return None
        found = parts_of(decoded, planar=False).reshape(-1)
        wanted = parts_of(kept, planar=False).reshape(-1)
        folds = _folds(found, wanted, self.samples.header.domain)
        positions = np.flatnonzero(words_of(folded(found, folds)) != words_of(wanted))
        return EncodedFrame(Mends(folds, positions, wanted[positions]).pack(), self.samples.quality(kept), rule)

    def _keeping_promise(self, decoded: np.ndarray) -> np.ndarray | None:
        """The values within the frame's own range, with its special cells and any offenders made exact."""
        assert self.promise is not None
        samples = self.samples
        header = samples.header
        domain = header.domain
        parts = parts_of(decoded, header.planar).copy()
        parts[parts < domain.low] = domain.low
        parts[parts > domain.high] = domain.high
        for _ in range(MAX_MENDING_ROUNDS):
            kept = header.assemble(parts)  # That changes `parts` too.
            errors = samples.working - domain.to_working(parts)
            overall = moments_of(errors)
            if overall.count != samples.moments.count:
                return None
            offenders = self.promise.offenders(samples, errors, overall, self.promise.summaries(errors, overall))
            if not offenders.size:
                return kept if all_bands_hold(self.promise.band_shortfalls(errors)) else None
            parts.reshape(-1)[offenders] = samples.parts.reshape(-1)[offenders]
        return None


def _folds(found: np.ndarray, wanted: np.ndarray, domain: Domain) -> np.ndarray:
    """For each end of the range that several values have passed. A single one is cheaper to set."""
    folds = []
    below = found[(found < domain.low) & (wanted == domain.low)]
    if below.size > 1:
        folds.append((below.min(), domain.low))
    above = found[(found > domain.high) & (wanted == domain.high)]
    if above.size > 1:
        folds.append((above.max(), domain.high))
    return np.array(folds, found.dtype).reshape(-1, 2)
