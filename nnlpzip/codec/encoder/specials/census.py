"""What an array's tallies say of its plateaus, and of its usual sign."""

from nnlpzip.codec.encoder.frame import Census
from nnlpzip.codec.encoder.specials.tally import Tally

PLATEAU_PERCENT = 1  # A value this common is a state, such as dry or frozen over, and no measurement.
USUAL_PERCENT = 99  # Of the values that are not zero.
LIKELY_USUAL_PERCENT = 90  # Of a part of an array, whose rest may make up the difference.
NEGLIGIBLE_DEVIATIONS = 0.003  # The other sign is only rounding if it stays this small, like a model's negative rain.


def census_of(finite: Tally, ordinary: Tally) -> Census:
    """For a whole array. A user may count its fills and extremes or not, so either way gives a plateau or sign."""
    counts = {0.0: ordinary.occurrences[0].sum(), **_ends_of(ordinary)}
    for end, count in _ends_of(finite).items():  # It may be a fill in some channels, and ordinary in others.
        counts[end] = max(count, counts.get(end, 0))
    least = max(ordinary.counts.sum() * PLATEAU_PERCENT, 1)
    plateaus = frozenset(value for value, count in counts.items() if 100 * count >= least)
    return Census(plateaus, _sign_of(ordinary, USUAL_PERCENT) or _sign_of(finite, USUAL_PERCENT))


def census_of_part(part: Tally, so_far: Tally) -> Census:
    """For a part of an array whose rest is unknown, and may make a plateau of zero or of either end so far.

    A repeated end of the part counts too, since the values beyond it may yet turn out to be extremes.
    """
    outermost = _ends_of(so_far)
    ends = [value for value, count in _ends_of(part).items() if count > 1 or value in outermost]
    sign = _sign_of(so_far, LIKELY_USUAL_PERCENT) or _sign_of(part, LIKELY_USUAL_PERCENT)
    return Census(frozenset((0.0, *ends)), sign)


def _ends_of(tally: Tally) -> dict[float, float]:
    """The lowest and the highest value of all the lines, with how often each occurs."""
    lows, highs = tally.ends
    _, _, n_lowest, n_highest = tally.occurrences
    low = float(lows.min())
    high = float(highs.max())
    return {low: n_lowest[lows == low].sum(), high: n_highest[highs == high].sum()}


def _sign_of(tally: Tally, percent: int) -> int:
    n_zeros, n_negative, _, _ = tally.occurrences.sum(1).tolist()
    n_signed = float(tally.counts.sum()) - n_zeros
    n_positive = n_signed - n_negative
    if not n_signed:
        return 0
    if 100 * max(n_positive, n_negative) >= percent * n_signed:
        return 1 if n_positive > n_negative else -1
    moments = tally.moments
    if min(-moments.low, moments.high) < NEGLIGIBLE_DEVIATIONS * moments.deviation:
        return 1 if moments.high > -moments.low else -1
    return 0
