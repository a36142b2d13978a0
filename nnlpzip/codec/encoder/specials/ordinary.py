"""Finds the range of each line's ordinary values: all but its fill values and lone extremes.

A line is a channel of a stream, or else the whole array. The rules see it only through tallies, so they give the
same answer whether it is one frame or a file that is read in blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nnlpzip.codec.encoder.specials.tally import Cuts, Tally, everything, tally_of

MAX_FILL_GROUPS = 4  # At each end.
CUSTOMARY_FILLS = np.array([999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535, 2**31])
CUSTOMARY_ABOVE = 9e19  # 1e20, netCDF's 9.97e36, and the like.
CUSTOMARY_TOLERANCE = 1e-6  # Covers a marker's rounding to float32.
CUSTOMARY_GAP = 1 / 8  # Of the width of the rest.

EXTREME_DEVIATIONS = 100  # No natural tail reaches so far from the core.
FEW_VALUES = 8  # Any line may have this many lone extremes.
VALUES_PER_EXTREME = 1000  # It may have one more for each of these.
MAX_EXTREME_SHARE = 1 / 4  # This limits them in a short line.
HORIZON_VALUES = 1 << 25  # What may yet follow on a pipe, and would add to the extremes allowed.
# A share p of extremes lies at least 1 / sqrt(p) deviations out. This leaves room for the spread of the others.
SUSPECT_REACH = 0.6
HALVINGS = 0.5 ** np.arange(4)[:, None]  # The cuts of one pass, since a pass over a file is slow.
MAX_PASSES = 32  # Of any one search, so that hostile values cannot keep it going.

Population = Callable[[Cuts], Tally]  # One pass over all the values.


@dataclass(frozen=True)
class Judge:
    population: Population
    fills: bool  # PCM audio has none.

    @classmethod
    def of(cls, lines: np.ndarray, *, fills: bool) -> "Judge":
        return cls(partial(tally_of, lines), fills)

    def finite(self, n_lines: int) -> Tally:
        return self.population(everything(n_lines, fills=self.fills)).cut(0)

    def ordinary(self, kept: Tally, *, excerpt: bool = False) -> Tally:
        """What is left of `kept`, which tallies a whole array, or an excerpt from one."""
        if excerpt:
            return self.surely_ordinary(kept)
        return self._in_turn(kept, self._without_extremes, repeated=True)

    def surely_ordinary(
        self, kept: Tally, n_earlier: np.ndarray | float = 0, n_spared: np.ndarray | float = 0
    ) -> Tally:
        """For a part of an array whose rest is unknown: also leaves out what the rest could make special.

        Earlier parts held `n_earlier` values that are not in `kept`, and `n_spared` extremes.
        """
        kept = self._in_turn(kept, self._without_extremes, repeated=False)
        n_allowed = lone_allowance(kept.counts + n_earlier + HORIZON_VALUES) - n_spared
        return self._in_turn(kept, partial(self._without_isolated, n_allowed=n_allowed), repeated=False)

    def possibly_ordinary(self, kept: Tally) -> Tally:
        """For a whole array that was coded in parts: leaves out only what `surely_ordinary` found in each."""
        isolated = partial(self._without_isolated, n_allowed=lone_allowance(kept.counts))
        return self._in_turn(kept, isolated, repeated=True)

    def narrowed(self, kept: Tally, floors: np.ndarray, ceilings: np.ndarray, chosen: np.ndarray | bool) -> Tally:
        """Cuts the chosen lines to that range. It takes no pass if none is affected."""
        lows, highs = kept.ends
        affected = chosen & ((floors > lows) | (ceilings < highs))
        if not affected.any():
            return kept
        return self._tally(kept, floors[None], ceilings[None], affected, self.fills).cut(0).where(affected, kept)

    def _tally(
        self,
        kept: Tally,
        floors: np.ndarray,
        ceilings: np.ndarray,
        chosen: np.ndarray,
        fills: bool,
        most_lost: np.ndarray | None = None,
    ) -> Tally:
        lows, highs = kept.ends
        floors = np.where(chosen, np.maximum(floors, lows), np.nan)
        return self.population(Cuts(floors, np.minimum(ceilings, highs), fills, most_lost))

    def _in_turn(self, kept: Tally, without_extremes: Callable[[Tally], Tally], *, repeated: bool) -> Tally:
        """Twice, since either kind can hide the other."""
        with np.errstate(all="ignore"):
            for _ in range(2):
                before = kept
                if self.fills:
                    kept = self._without_fills(kept, repeated)
                kept = without_extremes(kept)
                if kept is before:
                    break
        return kept

    def _without_fills(self, kept: Tally, repeated: bool) -> Tally:
        """Unless they must be `repeated`, later values may repeat them."""
        active = kept.ends[0] < kept.ends[1]
        for _ in range(MAX_FILL_GROUPS):
            n_markers, is_customary = _markers(kept, repeated)
            active &= n_markers.any(0)
            if not active.any():
                break
            floors, ceilings = np.take_along_axis(kept.distinct_ends, n_markers[None], 0)[0]
            rest = self.narrowed(kept, floors, ceilings, active)
            if repeated:
                is_repeated = kept.counts - rest.counts > n_markers.sum(0)
                active &= (rest.counts > 0) & (is_repeated | is_customary)
            if not active.any():
                break
            kept = rest.where(active, kept)
        return kept

    def _without_extremes(self, kept: Tally) -> Tally:
        """Values are extreme if they lie far from the core, in its own deviations."""
        core = self._core(kept, lone_allowance(kept.counts))
        if core is kept:
            return kept
        _, means, deviations, lows, highs = core.summary
        reach = EXTREME_DEVIATIONS * deviations
        return self.narrowed(kept, np.minimum(means - reach, lows), np.maximum(means + reach, highs), True)

    def _without_isolated(self, kept: Tally, n_allowed: np.ndarray) -> Tally:
        """Only the extremes that an empty gap of that many deviations parts from all the others."""
        core = self._core(kept, n_allowed)
        if core is kept:
            return kept
        for _ in range(MAX_PASSES):
            _, _, deviations, lows, highs = core.summary
            gap = EXTREME_DEVIATIONS * deviations
            wider = self.narrowed(kept, lows - gap, highs + gap, gap > 0)
            is_stable = wider.counts == core.counts
            core = wider
            if is_stable.all() or core is kept:
                break
        isolated = is_stable & (core.counts < kept.counts)
        return core.where(isolated, kept) if isolated.any() else kept

    def _core(self, kept: Tally, n_allowed: np.ndarray) -> Tally:
        """Trims the furthest values, as long as no more than `n_allowed` go."""
        few = np.floor(np.minimum(n_allowed, MAX_EXTREME_SHARE * kept.counts))
        rarity = np.sqrt(kept.counts / few)  # By Chebyshev, no more than few lie this many deviations out.
        active = (few >= 1) & (_half_reach(kept) > SUSPECT_REACH / 2 * rarity * kept.summary.deviations)
        core = kept
        for _ in range(MAX_PASSES):
            if not active.any():
                break
            _, centres, deviations, _, _ = core.summary
            radii = np.minimum(_half_reach(core), rarity * deviations) * HALVINGS
            trimmed = self._tally(core, centres - radii, centres + radii, active, False, few)
            fits = active & (kept.counts - trimmed.counts <= few)
            for number, fitting in enumerate(fits):
                core = trimmed.cut(number).where(fitting, core)
            # A cut may have failed only because the extremes had pulled its centre away from the rest.
            _, means, deviations, lows, highs = core.summary
            was_off_centre = np.abs(means - centres) > deviations / 2
            active = (fits[-1] | (fits[0] & was_off_centre)) & (lows < highs)
        return core


def lone_allowance(counts: np.ndarray) -> np.ndarray:
    return FEW_VALUES + counts // VALUES_PER_EXTREME


def _markers(kept: Tally, repeated: bool) -> tuple[np.ndarray, np.ndarray | bool]:
    """How many distinct values at each end of each line may mark missing data, and whether any is customary.

    Such a group lies further from the rest than the rest is wide. With a customary value, it need only stand apart.
    """
    halves = kept.distinct_ends / 2  # So that their differences cannot overflow.
    gaps = np.abs(halves[1:] - halves[:-1])  # (size of the group, end, line)
    widths = (halves[1:, 1] - halves[1:, 0])[:, None]
    # With as many values gone from its other end too, the rest may be one value or none.
    has_rest = widths > 0
    apart = (gaps > CUSTOMARY_GAP * widths) & (gaps < np.inf)
    if not apart.any():
        return np.zeros(kept.ends.shape, int), False
    customary = apart & np.logical_or.accumulate(_is_customary(kept.distinct_ends[:-1]))
    is_close_knit = np.abs(halves[:-1] - halves[0]) <= gaps  # Or 1e20 would take the last real values with it.
    customary[1:] &= has_rest[1:] & is_close_knit[1:]
    far = customary | (apart & (gaps > widths) & (has_rest | (not repeated)))
    sizes = np.arange(1, len(far) + 1)[:, None, None]
    return (far * sizes).max(0), customary.any((0, 1))


def _half_reach(tally: Tally) -> np.ndarray:
    """Of the furthest value from the mean. The whole could overflow."""
    return np.abs(tally.ends / 2 - tally.means / 2).max(0)


def _is_customary(values: np.ndarray) -> np.ndarray:
    """Whether programs commonly mark missing data so."""
    sizes = np.abs(values)
    is_listed = np.abs(sizes[..., None] - CUSTOMARY_FILLS) < CUSTOMARY_TOLERANCE * CUSTOMARY_FILLS
    return is_listed.any(-1) | (sizes > CUSTOMARY_ABOVE)
