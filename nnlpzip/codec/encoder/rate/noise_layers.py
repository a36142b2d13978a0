"""Layers that are coded to leave a given noise."""

import math

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_LAYERS
from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.encoder.layers.preparation import choose_plan, prepare_by_stretch, prepare_evenly
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted, weigh
from nnlpzip.codec.encoder.rate.forecasts import SPREAD
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.rate.steps import MIN_STEP, refined, storable
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget
from nnlpzip.codec.encoder.task import Task

MAX_PEAK = 2.0**19  # Over the noise. One layer's float32 arithmetic resolves no more.
HOPELESS_PEAK = MAX_PEAK**4  # Exact coding is smaller than so many layers.
RESERVED_LAYERS = 3  # Coarse layers leave room for those that meet the target.
AIMED_BUDGET = 0.999  # Just under the budget, since a miss costs corrections.
# Very smooth data has its error in a few coarse cells, where forecasts fail. A try then tells more than they do.
STEP_EXPONENT = 1.25  # The step goes as this power of the error.
MOST_DISAGREEMENT = 2.0  # A forecast whose step is further than this factor from that one is not believed.
LEAST_FORECAST = 1e-9  # Keeps a ratio of forecasts finite.

# The wavelet is not quite orthogonal: errors add up where details are zeroed together, and at edges.
# These give its squared error over that of its coefficients. They are fitted to the training data.
WAVELET_EXCESS = 1.004
ZEROED_EXCESS = 0.24
MOST_ZEROED = 0.3
EDGE_EXCESS = 0.3
MOST_EDGE_EXCESS = 0.05


class NoiseLayer:
    """A layer that can be coded again and again, each time closer to the noise that is wanted."""

    def __init__(self, task: Task, base: Stack, weighted: Weighted, noise: Noise, plan: Plan | None) -> None:
        self._task = task
        self._base = base
        self._has_gains = noise.stretches is not None  # They set the noise, and the step is fixed.
        if self._has_gains:
            prepared = prepare_by_stretch(task, weighted, noise, scanned=plan is not None and plan.scanned)
        else:
            choice = choose_plan(task, weighted, LayerTarget(rms=weighted.rms), plan)
            prepared = prepare_evenly(task, weighted, choice.plan, choice.step, choice.size_bits)
        self._layer, self.plan, self._step = prepared
        self._budget = weighted.rms**2 * task.samples.moments.count  # Of squared error.
        self._plain_step: float | None = None  # After a try: what its step and its miss alone suggest.
        self._trusts_forecasts = True

    @property
    def bits_per_share(self) -> float:
        """What it costs to remove a share of the squared error. Zero if the step is fixed."""
        if self._has_gains:
            return 0.0
        return self._budget / (self._task.engine.options.bit_price * self._step**2)

    def code(self) -> Stack:
        engine = self._task.engine
        if self._has_gains:
            return self._base.plus(self._layer, engine, self._step)
        step, forecast = self._layer.solver.approach(self._budget, False, self._step)
        if self._plain_step is not None and not self._is_plausible(step):
            self._trusts_forecasts = False
        if not self._trusts_forecasts:
            assert self._plain_step is not None
            self._step = storable(self._plain_step)
            return self._base.plus(self._layer, engine, self._step)
        if self._plain_step is None and self.plan.pyramid == Pyramid.WAVELET:
            self._budget /= self._wavelet_excess(forecast)
        self._step, forecast = refined(step, forecast, self._budget)
        return self._base.plus(self._layer, engine, self._step, (AIMED_BUDGET * self._budget, forecast))

    def scale_noise(self, factor: float) -> None:
        """Aim for the rms of the last try times `factor`."""
        self._plain_step = self._step * factor**STEP_EXPONENT
        if self._trusts_forecasts:
            self._layer.solver.calibrate()
            self._budget = self._layer.solver.spent * factor * factor

    def refine(self, factor: float) -> bool:
        """At least halve the step, whatever the forecasts say. False if the step is fixed."""
        if self._has_gains or self._step <= MIN_STEP:
            return False
        self._plain_step = self._step * min(factor**STEP_EXPONENT, 1 / 2)
        self._trusts_forecasts = False
        return True

    def _is_plausible(self, step: float) -> bool:
        assert self._plain_step is not None
        return 1 / MOST_DISAGREEMENT < step / self._plain_step < MOST_DISAGREEMENT

    def _wavelet_excess(self, forecast: np.ndarray) -> float:
        finer, _, coarser = (forecast.sum(0) + LEAST_FORECAST).tolist()
        # Where nothing is zeroed, the error goes as the square of the step: by SPREAD**4 across a forecast.
        zeroed = 1 - math.log(coarser / finer, SPREAD) / 4
        zeroed = min(max(zeroed, 0), MOST_ZEROED)
        sides = zip(self._task.samples.working.shape, self.plan.axes, strict=True)
        edge_share = sum(1 / side for side, role in sides if role == Axis.PYRAMID and side > 1)
        return WAVELET_EXCESS + ZEROED_EXCESS * zeroed + min(EDGE_EXCESS * edge_share, MOST_EDGE_EXCESS)


def within_reach(
    task: Task, stack: Stack, noise: Noise, whole: bool = False, reach: float = MAX_PEAK
) -> tuple[Stack, Weighted] | None:
    """Add coarse layers until one more can resolve `noise`. Return the stack, and what it leaves, weighted."""
    working = task.samples.working
    while True:
        weighted = weigh(task, stack.residual(working, whole), noise, whole)
        if weighted.peak <= reach:
            return stack, weighted
        if stack.n_layers >= MAX_LAYERS - RESERVED_LAYERS or not weighted.peak < HOPELESS_PEAK:
            return None
        coarse = noise.coarser(weighted.peak / MAX_PEAK * 2)
        weighted = weigh(task, stack.residual(working), coarse)
        stack = NoiseLayer(task, stack, weighted, coarse, plan=None).code()
