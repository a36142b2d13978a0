"""Says, from a few of a frame's values, whether an exact payload might be smaller than a lossy one."""

import numpy as np

from nnlpzip.codec.encoder.exact.glances import glances
from nnlpzip.codec.encoder.frame import EncodedFrame
from nnlpzip.codec.encoder.samples import Samples

FINE_RMS = 2e-5  # Of the deviation. Below it, a glance cannot show whether values lie on a lattice.
MIN_REPEATED_SHARE = 0.005  # Of a glance. Fewer repeats may be chance.
GAP_PER_RMS = 2.8  # Values further apart than this, against the error, may be cheaper to code exactly.
UNIT_GAP_HANDICAP = 1.6  # Lossy layers round to whole numbers too, so a gap of one must be wider still.
SIDE_BITS = 256  # What lossy layers may spend on gains and corrections. In a short frame, it decides.

# A rough price of exact coding.
N_RUNS = 32
RUN_CELLS = 64
SPAN_PER_MEAN_SIZE = 5.2  # Noise takes as many bits as even odds over this many times its mean magnitude.
ROUGH_SHARE = 0.9  # What real prediction may bring the rough price down to.

# The search for passages that occur twice.
PASSAGE_PLACES = (0.53, 0.71, 0.97)  # In the frame. Storage can only win if most of it repeats.
PASSAGE_CELLS = 16
REACH_CELLS = 1 << 19  # Zstandard looks back about so far.
MAX_MATCHES = 1 << 12  # Of a passage's first cell. Only the nearest are followed, which bounds the time.


def numbering_may_win(samples: Samples, lossy: EncodedFrame, is_error_even: bool) -> bool:
    """If the error varies from place to place, its rms speaks only for the loudest, so the sizes are compared too."""
    domain = samples.header.domain
    rms = lossy.quality.rmse / 2.0**domain.exponent
    if rms <= FINE_RMS * samples.moments.deviation:
        return True
    gaps = [_typical_gap(glance) for glance in glances(samples.working).values()]
    gap = max((gap for gap in gaps if gap is not None), default=None)
    if gap is None:
        return False
    handicap = UNIT_GAP_HANDICAP if domain.integer and gap == 1 else 1
    leeway = 2 ** min(SIDE_BITS / samples.moments.count, 1)
    if gap * leeway > GAP_PER_RMS * handicap * rms:
        return True
    return not is_error_even and len(lossy.payload) > ROUGH_SHARE * _rough_exact_bytes(samples, gap)


def _typical_gap(glance: np.ndarray) -> float | None:
    """The lower quartile of the gaps between distinct values. None unless some values repeat, and some differ."""
    gaps = glance[1:] - glance[:-1]
    if gaps.all():
        return None
    gaps.sort()
    n_repeats, n_gaps = gaps.searchsorted(np.array([0, np.inf], gaps.dtype), "right").tolist()  # NaN is neither.
    if not MIN_REPEATED_SHARE * n_gaps < n_repeats < n_gaps:
        return None
    return float(gaps[(3 * n_repeats + n_gaps) // 4])


def _rough_exact_bytes(samples: Samples, gap: float) -> float:
    """If each of a few runs were predicted by its mean, by the cell before, or by the two before."""
    cells = samples.working.reshape(-1)
    runs = cells[: cells.size // RUN_CELLS * RUN_CELLS].reshape(-1, RUN_CELLS)
    runs = runs[:: max(len(runs) // N_RUNS, 1)]
    slopes = runs[:, 1:] - runs[:, :-1]
    misses = (runs - runs.mean(1, keepdims=True), slopes, slopes[:, 1:] - slopes[:, :-1])
    sizes = np.min([np.abs(miss).mean(1) for miss in misses], axis=0)
    sizes = sizes[sizes >= 0]  # Runs with holes are left out. If all have some, the price is nothing.
    bits = np.log2(1 + sizes * (SPAN_PER_MEAN_SIZE / gap)).sum() / max(sizes.size, 1)
    return float(bits) * samples.moments.count / 8


def mostly_repeats(samples: Samples) -> bool:
    """Whether most passages occur earlier too. Storage gains by that at distances which its excerpts cannot show."""
    cells = samples.working.reshape(-1)
    first, second, third = (int(place * (cells.size - PASSAGE_CELLS)) for place in PASSAGE_PLACES)
    if first <= 0:
        return False
    verdict = _occurs_earlier(cells, first)
    return verdict if verdict == _occurs_earlier(cells, second) else _occurs_earlier(cells, third)


def _occurs_earlier(cells: np.ndarray, start: int) -> bool:
    passage = cells[start : start + PASSAGE_CELLS]
    if not passage.any():  # Lossy payloads hold zeros as cheaply.
        return False
    earliest = max(start - REACH_CELLS, 0)
    matches = earliest + (cells[earliest:start] == passage[0]).nonzero()[0][-MAX_MATCHES:]
    for offset in range(1, PASSAGE_CELLS):
        if not matches.size:
            break
        matches = matches[cells[matches + offset] == passage[offset]]
    return bool(matches.size)
