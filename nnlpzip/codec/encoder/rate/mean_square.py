"""Meets limits on the mean square error: `snr`, `psnr` and `rmse`."""

import math
from collections import Counter

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.constants import MAX_LAYERS
from nnlpzip.codec.encoder.layers.rounding import add_rounding
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.promises.bands import all_bands_hold
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.promises.verification import FinishedStack, Measurement, finish, measure
from nnlpzip.codec.encoder.rate.aims import MIN_CHANGE, MIN_GAIN_CELLS, Aims, exact_stretches, headrooms, noise_for
from nnlpzip.codec.encoder.rate.noise import Noise, layer_rms
from nnlpzip.codec.encoder.rate.noise_layers import NoiseLayer, within_reach
from nnlpzip.codec.encoder.rate.patches import add_patch, regions_to_patch
from nnlpzip.codec.encoder.rate.regional import cheapest_factor
from nnlpzip.codec.encoder.task import Task

MAX_TRIES = 4
MAX_PATCHES = 3  # A patch may restart cells that another region needed as they were.
LEAST_MENDED_HEADROOM = 0.75  # A try that is further off is cheaper to code again than to mend,
MANY_CELLS = 1024  # unless it is so small that chance may be the cause.
REPLANNED_HEADROOM = 0.25  # A plan that was chosen for so much more noise may be a poor one.
MANY_PATCHED = 0.25  # Patches on this share of the cells are what sets the size.
MOSTLY_EXACT = 0.85  # With that share of its stretches exact, a frame is smaller if all are.
FEW_OFFENDERS = 64  # So many are always worth correcting,
CELLS_PER_OFFENDER = 16  # and one more for every so many cells.
UNEVEN_HEADROOM = 0.9  # A region this far behind the whole frame needs a new gain.
MAX_NOISE_CHANGE = 2  # From one try to the next.

# Whether a layer is so small that it should be coded at a much finer step.
MAX_REFINEMENTS = 8
FEW_MENDING_BYTES = 16
SPARSE_BITS = 0.02  # For each cell. A larger layer grows too fast with a finer step.
MENDING_BITS = 0.1  # For each cell, at the least, to take away all of an error; and in proportion for a share of it.
MENDING_PER_LAYER = 2  # That must be this many times the layer's bytes.

# Whether to try again.
CORRECTION_BITS = 4.0  # Beside those of its position.
AVOIDABLE_PATCH_BITS = 1.0  # For each patched cell of a region that had a gain of its own.
AVOIDABLE_CORRECTIONS = 0.4  # The share of their bits that new gains are likely to save.
REGIONAL_RECOVERY = 0.1  # Where regions set the noise, a new try saves only this share of what seems wasted.
ESTIMATE_BITS = 2  # For each cell: what an estimate that was given is taken to have cost.
MIN_SAVED_BITS = 100  # Less is never worth another try.
MOST_HEADROOM = 10 ** (0.18 / 20)  # A frame should land within 0.18 dB of its target,
COSTLY_BITS_PER_CELL = 0.4  # unless its error is cheaper than this to remove.


def meet_limits(task: Task, base: Stack, aims: Aims) -> FinishedStack | None:
    """None if no stack was found that keeps the promise."""
    exact = exact_stretches(task, aims)
    if exact is not None and exact.mean() > MOSTLY_EXACT:
        return None
    return _LimitSearch(task, base, aims).run()


class _LimitSearch:
    """Codes a layer, measures it and aims again, until another try would save too little."""

    def __init__(self, task: Task, base: Stack, aims: Aims) -> None:
        self._task = task
        self._base = base  # Gains coarse layers if one layer cannot resolve the noise.
        self._earlier_bits = 0 if base.estimate is None else ESTIMATE_BITS * task.samples.moments.count
        self._aims = aims
        self._plan = task.plan  # Chosen once, by the first try.
        self._gained: list[Limit] = []  # The limits whose regions have their own noise in the layer.
        self._noise = Noise(math.inf)  # Of the layer.
        self._patched_cells: Counter[Limit] = Counter()  # In the last try.
        self._best: FinishedStack | None = None

    def run(self) -> FinishedStack | None:
        layer = None
        for attempt in range(MAX_TRIES):
            layer = layer or self._new_layer()
            if layer is None:
                break
            measurement, headroom = self._code(layer)
            found = self._finish(measurement, headroom, is_last=attempt == MAX_TRIES - 1)
            if found is not None:
                if self._best is None or found.n_bytes < self._best.n_bytes:
                    self._best = found
                if not self._is_worth_another_try(found, layer, measurement, headroom, attempt):
                    break
            self._aims = self._aims.after_try(measurement, headroom, self._gained)
            if headroom < REPLANNED_HEADROOM:
                self._plan = self._task.plan
                layer = None
            elif self._needs_new_gains(measurement, headroom):
                layer = None
            else:
                layer.scale_noise(self._noise_change(headroom))
        return self._best

    def _code(self, layer: NoiseLayer) -> tuple[Measurement, float]:
        """With its headroom. A layer of a few coefficients misses by leaps, and more are cheaper than any mending."""
        for n_left in reversed(range(MAX_REFINEMENTS + 1)):
            measurement = measure(self._task, self._with_exact_stretches(layer.code()))
            headroom = self._headroom(measurement)
            mending_bytes = self._mending_bytes(measurement)
            # What an earlier stage has left is noise, where a small layer says nothing of smoothness.
            if not n_left or self._earlier_bits or mending_bytes < FEW_MENDING_BYTES:
                break
            most_bytes = min(mending_bytes / MENDING_PER_LAYER, SPARSE_BITS * self._task.samples.moments.count / 8)
            if measurement.stack.n_bytes > most_bytes or not layer.refine(headroom):
                break
        return measurement, headroom

    def _mending_bytes(self, measurement: Measurement) -> float:
        """A low estimate, from the limit whose regions miss by most."""
        limits = self._task.promise.limits
        missed = (np.maximum(1 - headrooms(limit, measurement), 0) @ limit.signal.counts for limit in limits)
        return MENDING_BITS * float(max(missed, default=0)) / 8

    def _new_layer(self) -> NoiseLayer | None:
        noise = self._noise = noise_for(self._task, self._aims)
        reached = within_reach(self._task, self._base, noise)
        if reached is None:
            return None
        self._base, weighted = reached
        layer = NoiseLayer(self._task, self._base, weighted, noise, self._plan)
        self._plan = layer.plan
        promise = self._task.promise
        self._gained = promise.regional[:2] if promise.is_matrix else []
        self._gained += [limit for limit in (promise.stretches, noise.leader) if limit is not None]
        return layer

    def _with_exact_stretches(self, stack: Stack) -> Stack:
        task = self._task
        exact = exact_stretches(task, self._aims)
        if exact is None or task.promise.stretches is None:
            return stack
        cells = task.promise.stretches.partition.mask_of(exact.ravel(), task.samples.working.shape)
        return add_rounding(task, stack, bound=0.5, cells=cells)

    def _headroom(self, measurement: Measurement) -> float:
        """The factor by which the noise of the whole frame may rise."""
        promise = self._task.promise
        if promise.total is None:
            return 1.0
        most = float(headrooms(promise.total, measurement)[0])
        regional = (
            cheapest_factor(limit, limit.allowed, measurement.by_limit[limit].rms, most) for limit in promise.regional
        )
        return min(regional, default=most)

    def _patched(self, measurement: Measurement) -> Measurement:
        self._patched_cells.clear()
        for _ in range(MAX_PATCHES):
            chosen = regions_to_patch(self._task, measurement)
            if not chosen or measurement.stack.n_layers == MAX_LAYERS:
                break
            stack = add_patch(self._task, measurement.stack, chosen)
            if stack is None:
                break
            measurement = measure(self._task, stack)
            for limit, regions in chosen.items():
                self._patched_cells[limit] += int(limit.signal.counts[regions].sum())
        return measurement

    def _rule(self) -> Rule:
        """What set the size of the last try."""
        for limit, n_cells in self._patched_cells.most_common(1):
            if n_cells > MANY_PATCHED * self._task.samples.moments.count:
                return limit.rule
        return self._noise.rule

    def _finish(self, measurement: Measurement, headroom: float, is_last: bool) -> FinishedStack | None:
        """Patch and correct the try, if that is worth it. Neither mends a band, so one that fails lowers the aims."""
        is_far_off = headroom < LEAST_MENDED_HEADROOM and measurement.overall.count > MANY_CELLS
        if is_far_off and self._task.promise.regional and not is_last:
            return None
        measurement = self._patched(measurement)
        most_offenders = FEW_OFFENDERS + measurement.overall.count // CELLS_PER_OFFENDER
        if measurement.offenders.size > most_offenders and not is_last:
            return None
        found = finish(self._task, measurement)
        if found is None:
            return None
        shortfalls = self._task.promise.band_shortfalls(measurement.errors)
        if all_bands_hold(shortfalls):
            return found._replace(rule=self._rule())
        self._aims = self._aims.after_band_shortfalls(shortfalls)
        return None

    def _is_worth_another_try(
        self, found: FinishedStack, layer: NoiseLayer, measurement: Measurement, headroom: float, attempt: int
    ) -> bool:
        task = self._task
        n_cells = task.samples.moments.count
        position_bits = math.log2(n_cells / max(found.n_corrections, 1))
        correction_bits = found.n_corrections * (position_bits + CORRECTION_BITS)
        correction_bits += AVOIDABLE_PATCH_BITS * sum(self._patched_cells[limit] for limit in self._gained)
        bits_per_share = layer.bits_per_share
        if bits_per_share:
            wasted_bits = correction_bits + (1 - headroom**-2) * bits_per_share
        else:
            wasted_bits = AVOIDABLE_CORRECTIONS * correction_bits
        if wasted_bits < MIN_SAVED_BITS:
            return False
        if headroom > MOST_HEADROOM and bits_per_share > COSTLY_BITS_PER_CELL * n_cells and task.valid is None:
            return True
        if self._noise.rule != Rule.TARGET or self._has_regional_misses(measurement):
            wasted_bits *= REGIONAL_RECOVERY
        return wasted_bits > (8 * found.n_bytes + self._earlier_bits) * task.preset.tolerance * (1 + attempt)

    def _has_regional_misses(self, measurement: Measurement) -> bool:
        return any(headrooms(limit, measurement).min() < 1 for limit in self._task.promise.regional)

    def _needs_new_gains(self, measurement: Measurement, headroom: float) -> bool:
        """Whether a change of step alone will not do."""
        promise = self._task.promise
        if promise.stretches is not None:
            return True
        least = UNEVEN_HEADROOM * min(headroom, 1)
        return any(
            (headrooms(limit, measurement) < least).any() and limit.signal.counts.max() >= MIN_GAIN_CELLS
            for limit in self._gained
        )

    def _noise_change(self, headroom: float) -> float:
        """What headroom in the decoded values means for the layer, whose noise is not all of their error."""
        limit = self._task.promise.total
        assert limit is not None
        headroom = min(max(headroom, MIN_CHANGE), MAX_NOISE_CHANGE)
        wanted = layer_rms(self._task.domain, limit, 1.0)
        reached = layer_rms(self._task.domain, limit, 1 / headroom)
        return float(wanted[0] / reached[0])
