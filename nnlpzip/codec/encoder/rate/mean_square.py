"""Meets limits on the mean square error: `snr`, `psnr` and `rmse`."""

import math
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.layers.outline import MAX_LAYERS
from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.encoder.layers import preparation
from nnlpzip.codec.encoder.layers.rounding import add_rounding
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted, weigh
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.promises.promise import EXACT_BELOW
from nnlpzip.codec.encoder.promises.verification import Outcome, Verdict, finish, residual_of, verify
from nnlpzip.codec.encoder.rate.forecasts import SPREAD
from nnlpzip.codec.encoder.rate.steps import refined
from nnlpzip.codec.encoder.rate.water_filling import Aim
from nnlpzip.codec.encoder.task import Noise, Task

MAX_PEAK = 2.0**19  # Over the noise. One layer's float32 arithmetic resolves no more.
MAX_TRIES = 4
EXACT_RMS = 0.8  # For integers that a rounded layer will make exact.
MOSTLY_EXACT = 0.85  # With that share of its stretches exact, a frame is smaller if all are.
MIN_GAIN_CELLS = 16  # In shorter lines, corrections cost less than gains.
CORRECTION_BITS = 4.0  # Beside those of its position.
MIN_SAVED_BITS = 100  # Less is never worth another try.
MOST_ROOM = 10 ** (0.18 / 20)  # Between the error reached and that allowed.
ZEROED_EXCESS, EDGE_EXCESS = 0.24, 0.3  # Fitted to the training data.


def _exact_stretches(task: Task) -> np.ndarray | None:
    """(channel, stretch): where integers may have so little error that none is cheaper."""
    limit, bands = task.promise.stretches, task.promise.bands
    if limit is None or not task.domain.integer:
        return None
    allowed = limit.allowed.reshape(len(task.samples.working), -1)
    if bands is not None:
        allowed = np.minimum(allowed, (np.sqrt(np.nanmin(bands.aims / bands.n_cells, axis=1)) * bands.units)[:, None])
    return allowed < EXACT_BELOW if allowed.min() < EXACT_BELOW else None


def noise_for(task: Task) -> Noise:
    promise, working = task.promise, task.samples.working
    if promise.stretches is not None:
        rms = task.aims(promise.stretches).reshape(len(working), -1)
        if (exact := _exact_stretches(task)) is not None:
            rms = np.where(exact, EXACT_RMS, rms)
        if task.start % STRETCH_SAMPLES:  # Each stretch of the frame then overlaps two of the array's.
            rms = np.minimum(rms, np.roll(rms, -1, axis=1))[:, : -(-working.shape[1] // STRETCH_SAMPLES)]
        finite = np.where(rms < math.inf, rms, 0)
        loudest = finite.max(1, keepdims=True)
        rms = np.minimum(rms, np.where(loudest > 0, loudest, finite.max()))
        if working.shape[1] < planner.MIN_LAPPED:
            return Noise(float(rms.max()), rows=rms[:, 0])
        return Noise(float(rms.max()), rms, banded=promise.bands is not None)
    overall = min(float(task.aims(limit).min()) for limit in (promise.total, promise.parts) if limit)
    return Noise(overall, rows=_line_noise(task, promise.rows), columns=_line_noise(task, promise.columns))


def _line_noise(task: Task, limit: Limit | None) -> np.ndarray | None:
    """A short line's error is partly luck, so it gets more room."""
    n_cells = task.samples.working.size // limit.allowed.size if limit else 0
    return task.aims(limit) / (1.1 + 2 / n_cells**0.5) if limit and n_cells >= MIN_GAIN_CELLS else None


class Fitting:
    """A layer that can be coded again and again, each time closer to the noise that is wanted."""

    def __init__(self, task: Task, base: Stack, weighted: Weighted, noise: Noise, plan: Plan | None) -> None:
        self._task, self._base, self._by_stretch = task, base, noise.stretches is not None
        if self._by_stretch:
            self.draft = preparation.draft_by_stretch(task, weighted, noise)
        else:
            choice = preparation.survey(task, weighted, Aim(rms=weighted.rms), plan)
            self.draft = preparation.draft_evenly(task, weighted, choice.plan, choice.step, choice.size_bits)
        self._step, self._budget = self.draft.step, weighted.rms**2 * task.samples.moments.count
        self._is_first = True

    @property
    def bits_per_share(self) -> float:
        """What it costs to remove a share of the squared error."""
        return 0.0 if self._by_stretch else self._budget / (self._task.engine.options.bit_price * self._step**2)

    def code(self) -> Stack:
        layer, engine = self.draft.layer, self._task.engine
        if self._by_stretch:
            return self._base.plus(layer, engine, self._step)
        self._step, expected = layer.approach(self._budget, False, self._step)
        if self._is_first and self.draft.plan.pyramid == Pyramid.WAVELET:
            # The wavelet is not quite orthogonal: errors add up where details are zeroed together, and at edges.
            finer, _, coarser = (expected.sum(0) + 1e-9).tolist()
            zeroed = min(max(1 - math.log(coarser / finer, SPREAD) / 4, 0), 0.3)
            edges = sum(
                1 / side
                for side, role in zip(self._task.samples.working.shape, self.draft.plan.axes, strict=True)
                if role == Axis.PYRAMID and side > 1
            )
            self._budget /= 1.004 + ZEROED_EXCESS * zeroed + min(EDGE_EXCESS * edges, 0.05)
        self._step, expected = refined(self._step, expected, self._budget)
        return self._base.plus(layer, engine, self._step, (0.999 * self._budget, expected))

    def adjust(self, factor: float) -> None:
        """Aim for the rms of the last try times that."""
        self.draft.layer.calibrate()
        self._budget, self._is_first = self.draft.layer.spent * factor * factor, False


def within_reach(
    task: Task, stack: Stack, noise: Noise, whole: bool = False, reach: float = MAX_PEAK
) -> tuple[Stack, Weighted] | None:
    """Add coarse layers until one more can resolve `noise`. Return the stack, and what it leaves, weighted."""
    while True:
        residual = residual_of(task, stack, whole)
        weighted = weigh(task, residual, noise, whole)
        if weighted.peak <= reach:
            return stack, weighted
        if len(stack.outline.headers) >= MAX_LAYERS - 3 or not weighted.peak < MAX_PEAK**4:
            return None
        coarse = noise.times(weighted.peak / MAX_PEAK * 2)
        stack = Fitting(task, stack, weigh(task, residual_of(task, stack), coarse), coarse, None).code()


def meet_limits(task: Task, base: Stack) -> Outcome | None:
    """None if no stack was found that keeps the promise."""
    if (exact := _exact_stretches(task)) is not None and exact.mean() > MOSTLY_EXACT:
        return None
    best, plan, fitting, promise = None, task.plan, None, task.promise
    for attempt in range(MAX_TRIES):
        if fitting is None:
            noise = noise_for(task)
            if not (found := within_reach(task, base, noise)):
                break
            base, fitting = found[0], Fitting(task, *found, noise, plan)
            del found  # Its grid is large, and spent.
        stack, plan, bits_per_share = fitting.code(), fitting.draft.plan, fitting.bits_per_share
        if (exact := _exact_stretches(task)) is not None and promise.stretches:
            stack = add_rounding(
                task, stack, 0.5, promise.stretches.regions.cells_of(exact.ravel(), task.samples.working.shape)
            )
        verdict = verify(task, stack)
        n_cells, n_offenders, room = verdict.overall.count, verdict.offenders.size, _room(task, verdict)
        outcome = finish(task, verdict) if n_offenders <= 64 + n_cells // 16 or attempt == MAX_TRIES - 1 else None
        if outcome is not None and (not promise.bands or promise.bands.hold(verdict.errors)):
            best = outcome if best is None or outcome.n_bytes < best.n_bytes else best
            correction_bits = outcome.n_corrections * (
                math.log2(n_cells / max(outcome.n_corrections, 1)) + CORRECTION_BITS
            )
            wasted = correction_bits + (1 - room**-2) * bits_per_share if bits_per_share else 0.4 * correction_bits
            far_off = room > MOST_ROOM and bits_per_share > 0.4 * n_cells and task.valid is None
            if wasted < MIN_SAVED_BITS or not (
                far_off or wasted > 8 * outcome.n_bytes * task.preset.tolerance * (1 + attempt)
            ):
                break
        if not _learn(task, verdict, room) and promise.stretches is None:
            fitting.adjust(_before_rounding(task, room))
        else:
            fitting = None
    return best


def _ratios(limit: Limit, verdict: Verdict) -> np.ndarray:
    """The allowed rms over that of the last try, before its corrections."""
    ratios = limit.allowed / verdict.measured[id(limit)].rms
    return np.where(ratios < 1e3, ratios, 1e3)


def _room(task: Task, verdict: Verdict) -> float:
    promise = task.promise
    return min((float(_ratios(limit, verdict).min()) for limit in (promise.total, promise.parts) if limit), default=1.0)


def _before_rounding(task: Task, room: float) -> float:
    """What `room` in the decoded values means for the layer, whose noise is not all of their error."""
    limit, room = task.promise.total, min(max(room, 0.05), 2)
    assert limit is not None
    return float(
        task.aims(replace(limit, caution=np.ones(1)))[0] / task.aims(replace(limit, caution=np.ones(1) / room))[0]
    )


def _learn(task: Task, verdict: Verdict, room: float) -> bool:
    """Adjust the caution of each limit. True if a change of step alone will not do."""
    promise, uneven = task.promise, False
    if promise.total:
        promise.total.caution *= min(max(room, 0.05), 1.5)
    for limit in (promise.stretches, promise.rows, promise.columns):
        if limit is not None:
            ratios, may_rise = _ratios(limit, verdict), limit is promise.stretches and promise.bands is None
            uneven |= bool((ratios < 0.9 * min(room, 1)).any()) and limit.signal.counts.max() >= MIN_GAIN_CELLS
            limit.caution *= np.clip(np.where(ratios < 1, ratios**1.05, ratios) * 0.998, 0.05, 1.2 if may_rise else 1.0)
    return uneven


def afresh(task: Task) -> Task:
    """A copy that has learnt nothing from earlier tries, and teaches them nothing."""
    promise = task.promise
    names = [name for name in ("total", "stretches", "rows", "columns", "parts") if getattr(promise, name)]
    limits = {name: replace(getattr(promise, name), caution=getattr(promise, name).caution.copy()) for name in names}
    return replace(task, promise=replace(promise, **limits, bands=promise.bands and replace(promise.bands)))
