"""Says, from a few of a frame's values, whether an exact payload may be smaller than a lossy one, or is sure to be."""

import math
from functools import cached_property

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.numberings.lattices import LatticeLines
from nnlpzip.codec.encoder.exact.glances import glances, typical_gap
from nnlpzip.codec.encoder.exact.lattices import spacing_of
from nnlpzip.codec.encoder.exact.repeats import Repeats
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, Moments
from nnlpzip.codec.encoder.samples import Samples

FINE_RMS = 2e-5  # Of the deviation. Below it, a glance cannot show whether values lie on a lattice.
NEAR_QUANTILE = 1 / 4  # Of the gaps between distinct values: what counts as their distance.
GAP_PER_RMS = 2.8  # Values further apart than this, against the error, may be cheaper to code exactly,
SURE_GAP_PER_RMS = 5.0  # and from here on they are,
SURE_BITS = 2.0  # if they take this many bits each. With fewer, the allowed error may swallow all that happens.
UNIT_GAP_HANDICAP = 1.35  # Lossy layers round to whole numbers too, so a gap of one must be wider still.
LEAST_CORE_SHARE = 0.5  # Of its raw bytes: what a core of repeats takes at least, if it is on no lattice.
REPEATED_SHARE = 0.02  # Of a glance. With fewer repeats, bins know no more of the values than layers do.
MUCH_SPARED = 0.25  # Of the cells.
SIDE_BITS = 256  # What lossy layers may spend on gains and corrections. In a short frame, it decides.
FEW_FLOATS = 128  # Among so few values headers decide, which no price foresees, and exact coding is quick.
FEW_INTEGERS = 4096  # Integers are often so regular that the same holds for more of them.

# A rough price of exact coding.
N_RUNS = 32
RUN_CELLS = 64
N_DIFFERENCES = 4  # So many leave nothing of a cubic.
SPAN_PER_MEAN_SIZE = 5.2  # Noise takes as many bits as even odds over this many times its mean magnitude.
ROUNDING_SIZE = 0.05  # Of the gap. A smaller miss is only the rounding of floats.
UNEVEN_SHARE = 0.9  # What real prediction may bring the rough price down to,
LOW_RATE_SHARE = 0.2  # and where that is under `SURE_BITS`: such misses are mostly steps that come in a pattern.
FULL_SHARE = 1.1  # An exact payload that takes more has not had that gap everywhere.


class Prospects:
    def __init__(self, frame: Frame, samples: Samples) -> None:
        self._frame = frame
        self._samples = samples
        self._is_much_spared = False

    def note_spared(self, spared: Moments) -> None:
        """A lossy payload codes its exact cells in one line, for more than they would take in their places."""
        self._is_much_spared = spared.low < spared.high and spared.count >= MUCH_SPARED * self._samples.moments.count

    @property
    def has_repeated_values(self) -> bool:
        glance = self._glances[LatticeLines.ALL]
        return bool(np.count_nonzero(glance[1:] == glance[:-1]) > REPEATED_SHARE * glance.size)

    def favour_exact(self) -> bool:
        """Whether the values lie so far apart, against the allowed error, that exact coding should go first."""
        least_gap = SURE_GAP_PER_RMS * self._most_rms()
        return (self._gap or 0) >= least_gap and (self._gap_at(0) or 0) >= least_gap > 0

    def rule_out_lossy(self, exact: bytes) -> bool:
        """Given that they `favour_exact`."""
        assert self._gap is not None
        return SURE_BITS * self._samples.moments.count / 8 <= len(exact) <= FULL_SHARE * self._rough_bytes(self._gap)

    def may_beat(self, lossy: EncodedFrame, repeats: Repeats | None) -> bool:
        """Whether all that `lossless` tries is worth the time."""
        if self._has_no_price:
            return True
        if repeats and LEAST_CORE_SHARE * repeats.core.nbytes < len(lossy.payload):
            return True
        if lossy.payload[0] == Codec.BINNED and self._frame.values.dtype.kind == "c":  # Bins see each part alone.
            return True
        samples = self._samples
        domain = samples.header.domain
        rms = lossy.quality.rmse / 2.0**domain.exponent
        if self._is_much_spared or rms <= FINE_RMS * samples.moments.deviation:
            return True
        gap = self._gap or self._lattice_gap()
        if not gap:
            return False
        handicap = UNIT_GAP_HANDICAP if domain.integer and gap == 1 else 1
        leeway = 2 ** min(SIDE_BITS / samples.moments.count, 1)
        if gap * leeway > GAP_PER_RMS * handicap * rms:
            return True
        # If the error varies from place to place, its rms speaks only for the loudest.
        share = UNEVEN_SHARE if self._frame.settings.target.metric in ("snr", "rel_error") else 1.0
        rough_bytes = self._rough_bytes(gap)
        if rough_bytes < SURE_BITS * samples.moments.count / 8:
            share = LOW_RATE_SHARE
        if repeats:
            share *= repeats.core.size / self._frame.values.size
        return len(lossy.payload) > share * rough_bytes

    @property
    def _has_no_price(self) -> bool:
        """A relative bound leaves small integers exact and large ones far off, so its error says nothing."""
        if not self._samples.header.domain.integer:
            return self._frame.values.size < FEW_FLOATS
        return self._frame.values.size <= FEW_INTEGERS or self._frame.settings.target.metric == "rel_error"

    @cached_property
    def _glances(self) -> dict[LatticeLines, np.ndarray]:
        return glances(self._samples.working)

    @cached_property
    def _gap(self) -> float | None:
        return self._gap_at(NEAR_QUANTILE)

    def _gap_at(self, quantile: float) -> float | None:
        return max(filter(None, (typical_gap(glance, quantile) for glance in self._glances.values())), default=None)

    def _lattice_gap(self) -> float:
        """A ramp lies on a lattice, though no value repeats."""
        domain = self._samples.header.domain
        return 1.0 if domain.integer else max(spacing_of(glance, domain) for glance in self._glances.values())

    def _most_rms(self) -> float:
        """About the most error that the target allows, in working units."""
        target = self._frame.settings.target
        moments = self._samples.moments
        unit = 2.0**self._samples.header.domain.exponent
        if target.metric in ("rmse", "max_error"):
            return target.value / unit / (1 if target.metric == "rmse" else math.sqrt(3))
        if target.metric not in ("snr", "psnr"):
            return math.inf
        whole = self._frame.findings.whole if self._frame.findings else None
        if whole and whole.count:
            moments = whole
        else:
            unit = 1.0
        scale = moments.deviation if target.metric == "snr" else moments.high - moments.low
        return float(scale / unit * 10 ** (-target.value / 20))

    def _rough_bytes(self, gap: float) -> float:
        """If each of a few runs were predicted by its mean, or by a polynomial through the cells before."""
        working = self._samples.working
        width = working.shape[-1]
        length = min(width, RUN_CELLS) if width > 2 * N_DIFFERENCES else min(working.size, RUN_CELLS)
        starts = np.arange(N_RUNS) * (working.size - length) // N_RUNS
        starts -= np.maximum(starts % width + length - width, 0) * (length <= width)  # Each stays within its row.
        misses = working.take(starts[:, None] + np.arange(length))
        sizes = np.abs(misses - misses.mean(1, keepdims=True)).mean(1)
        for _ in range(min(N_DIFFERENCES, length - 1)):
            misses = misses[:, 1:] - misses[:, :-1]
            sizes = np.minimum(sizes, np.abs(misses).mean(1))
        sizes = sizes[sizes >= 0] / gap  # Runs with holes are left out. If all have some, the price is nothing.
        bits = np.log2(1 + sizes * (sizes > ROUNDING_SIZE) * SPAN_PER_MEAN_SIZE).sum() / max(sizes.size, 1)
        return float(bits) * self._samples.moments.count / 8
