"""Fills a budget of bytes: the `bits` target."""

import math
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_LAYERS
from nnlpzip.codec.encoder.layers.preparation import PreparedLayer, choose_plan, prepare_evenly
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import weigh
from nnlpzip.codec.encoder.promises.verification import FinishedStack, finish, measure, verified
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.rate.noise_layers import MAX_PEAK
from nnlpzip.codec.encoder.rate.steps import MAX_STEP, MIN_STEP, storable
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.codec.encoder.task import Task

# Shares of the budget.
AIMED_USE = 0.99
GOOD_USE = 0.975  # No further try is made.
NEARLY_FULL = 0.96  # Bisection stops, and corrections take the rest.

SIDE_BYTES = 24  # What a layer takes beside its passes.
UNUSABLE_BYTES = 3  # Too few for another correction.
MOST_CORRECTIONS_PER_BYTE = 2
UNITS_PER_DEVIATION = 256  # Puts every step from the finest to the coarsest within a float16's range.
MEAN_WEIGHT = 1e-3  # Gives a scale to a residual that is all offset.

CONTROLLED_TRIES = 3  # With rate control between the passes.
BISECTION_TRIES = 11
MOST_BUDGET_CUT = 8  # From one controlled try to the next.
FIRST_STRIDE = 1.05  # Squared with each try, until the budget is bracketed.
NARROWEST_BRACKET = 1.002  # About two steps of a float16.
NEARLY_LEAST = 1.01  # A step this close to the least is as fine as it gets.


def fill_budget(task: Task, stack: Stack, n_bytes: int) -> FinishedStack | None:
    """The best stack found within `n_bytes`. If one layer cannot spend them all, others follow."""
    best: FinishedStack | None = None
    while stack.n_layers < MAX_LAYERS:
        residual = stack.residual(task.samples.working)
        if stack.estimate is None:
            moments = task.samples.moments
            deviation = moments.deviation
        else:
            moments = moments_of(residual)
            deviation = math.hypot(moments.deviation, moments.mean * MEAN_WEIGHT)
        if not deviation:
            break
        weighted = weigh(task, residual, Noise(deviation / UNITS_PER_DEVIATION))
        n_spent = best.n_bytes if best else 0
        bits = 8.0 * max((n_bytes - n_spent) * AIMED_USE - SIDE_BYTES, 1)
        choice = choose_plan(task, weighted, LayerTarget(bits=bits / moments.count), None if best else task.plan)
        least_step = max(2 * weighted.peak * weighted.rms / MAX_PEAK, MIN_STEP)
        first_step = min(max(choice.step, least_step), MAX_STEP)
        prepared = prepare_evenly(task, weighted, choice.plan, first_step, choice.size_bits)
        found, finest = _BudgetSearch(task, stack, prepared, n_bytes, least_step).run(bits)
        best = found or best
        if finest is None or best is None or not best.errors.peak:
            break
        stack = finest
    return best


class _FittedLayer(NamedTuple):
    found: FinishedStack | None
    finest: Stack | None = None  # Set if even the least step leaves bytes over, for another layer to refine.


class _FittingTry(NamedTuple):
    """A try within the budget, and how to code it again."""

    found: FinishedStack
    step: float
    rate_control: tuple[float, np.ndarray] | None


class _BudgetSearch:
    """Finds the step at which one more layer just fills the budget."""

    def __init__(self, task: Task, base: Stack, prepared: PreparedLayer, n_bytes: int, least_step: float) -> None:
        self._task = task
        self._engine = task.engine_with(count_bits=True)
        self._base = base
        self._layer = prepared.layer
        self._n_bytes = n_bytes
        self._least_step = least_step
        self._step = prepared.step
        self._fullest: _FittingTry | None = None
        self._final: _FittedLayer | None = None  # Set by a try that cannot be bettered.

    def run(self, bits: float) -> _FittedLayer:
        """`bits` is the first guess at what the layer's passes may take."""
        self._try_rate_control(bits)
        if self._final is None:
            self._bisect()
        if self._final is not None:
            return self._final
        if self._fullest is None:
            return _FittedLayer(None)
        found, step, rate_control = self._fullest
        stack = self._base.plus(self._layer, self._engine, step, rate_control)
        return _FittedLayer(_topped_up(self._task, stack, found, self._n_bytes))

    def _try_rate_control(self, bits: float) -> None:
        layer = self._layer
        for _ in range(CONTROLLED_TRIES):
            self._step, forecast = layer.solver.solve(bits, True, self._step, self._least_step)
            size = self._try((bits, forecast))
            if self._final is not None:
                return
            layer.solver.calibrate()
            spent = layer.solver.spent
            bits = max(spent + 8 * (self._n_bytes * AIMED_USE - size), spent / MOST_BUDGET_CUT, 1)

    def _bisect(self) -> None:
        """A small frame's size jumps about as the step changes, which defeats the forecasts."""
        too_fine, too_coarse = 0.0, math.inf
        for attempt in range(BISECTION_TRIES):
            size = self._try(None)
            if self._final is not None or NEARLY_FULL * self._n_bytes < size <= self._n_bytes:
                return
            if size > self._n_bytes:
                too_fine = self._step
            else:
                too_coarse = self._step
            if too_fine >= MAX_STEP or too_coarse < NARROWEST_BRACKET * too_fine:
                return
            step = _between(too_fine, too_coarse, stride=FIRST_STRIDE ** (2**attempt))
            self._step = storable(step, self._least_step)

    def _try(self, rate_control: tuple[float, np.ndarray] | None) -> int:
        """Code the layer at the present step, and keep it if it is the best so far. Return its size in bytes."""
        stack = self._base.plus(self._layer, self._engine, self._step, rate_control)
        found = verified(self._task, stack)
        if found is None:  # Counts as far too large.
            return 2 * self._n_bytes
        size = found.n_bytes
        if size > self._n_bytes:
            return size
        if _fills(found, self._n_bytes):
            self._final = _FittedLayer(found)
        elif self._step < NEARLY_LEAST * self._least_step:
            self._final = _FittedLayer(found, finest=stack)
        elif self._fullest is None or size > self._fullest.found.n_bytes:
            self._fullest = _FittingTry(found, self._step, rate_control)
        return size


def _between(too_fine: float, too_coarse: float, stride: float) -> float:
    if too_coarse == math.inf:
        return stride * too_fine
    if not too_fine:
        return too_coarse / stride
    return math.sqrt(too_fine * too_coarse)


def _fills(found: FinishedStack, n_bytes: int) -> bool:
    if not found.errors.peak:  # More bytes would buy nothing.
        return True
    return found.n_bytes >= min(GOOD_USE * n_bytes + SIDE_BYTES, AIMED_USE * n_bytes, n_bytes - UNUSABLE_BYTES)


def _topped_up(task: Task, stack: Stack, best: FinishedStack, n_bytes: int) -> FinishedStack:
    """Spend what is left on correcting the largest errors."""
    sizes = np.nan_to_num(np.abs(measure(task, stack).errors.reshape(-1)))
    fitting = 0
    too_many = min(int(np.count_nonzero(sizes)), MOST_CORRECTIONS_PER_BYTE * (n_bytes - best.n_bytes)) + 1
    largest = np.argsort(-sizes, kind="stable")[:too_many]
    while too_many - fitting > 1 and not _fills(best, n_bytes):
        count = (fitting + too_many) // 2
        measurement = measure(task, stack)  # Afresh, since `finish` corrects its errors.
        found = finish(task, measurement, np.sort(largest[:count]))
        if found and found.n_bytes <= n_bytes:
            best = found
            fitting = count
        else:
            too_many = count
    return best
