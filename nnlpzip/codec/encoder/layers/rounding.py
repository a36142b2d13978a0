"""Layers of plain rounding, which leave no error above a bound."""

import math

import numpy as np

from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling
from nnlpzip.codec.bitstream.trellis import ROUNDING
from nnlpzip.codec.encoder.layers.preparation import prepare_evenly
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted, without_holes
from nnlpzip.codec.encoder.task import Task

MAX_WHOLE_BOUND = 1024  # A float16 step holds halves up to here.
FLOAT32_ROUNDING = 2.0**-24  # Relative to a value.
MOST_ROUNDING_ROOM = 0.25  # Of the bound. Corrections mend what that does not cover.
QUICK_CODE_STATES = 32  # Only a preset with a larger code spends the network's time on noise.


def is_whole(task: Task, bound: float) -> bool:
    return task.domain.integer and bound < MAX_WHOLE_BOUND


def _step_within(task: Task, weighted: Weighted, bound: float) -> float:
    """The largest step that a header can hold and that keeps the bound."""
    wanted = bound / weighted.scaling.unit
    if not is_whole(task, bound):  # Leave room for the rounding of our sums, and of the result.
        spacing = float(task.domain.spacing(max(map(abs, task.domain.bounds))))
        wanted *= 1 - min(0.5 * spacing / bound + weighted.peak * FLOAT32_ROUNDING, MOST_ROUNDING_ROOM)
    nearest = np.float16(wanted)
    if float(nearest) <= wanted:
        return float(nearest)
    return float(np.nextafter(nearest, np.float16(0)))


def round_off(task: Task, stack: Stack, weighted: Weighted, bound: float, plan: Plan, predict: bool) -> Stack:
    """The weighted grid has no holes left. Without `predict`, the passes use neither taps nor the network."""
    step = _step_within(task, weighted, bound)
    whole = is_whole(task, bound)
    if predict:
        engine = task.engine_with(code=ROUNDING, whole=whole)
    else:
        engine = task.engine_with(code=ROUNDING, whole=whole, network=False, n_taps=0)
    return stack.plus(prepare_evenly(task, weighted, plan, step).layer, engine, step)


def add_rounding(task: Task, stack: Stack, bound: float, cells: np.ndarray | None = None) -> Stack:
    """Round what the stack leaves, which is noise. Only those `cells` matter, if they are given."""
    assert stack.estimate is not None
    whole = is_whole(task, bound)
    residual = stack.residual(task.samples.working, whole)
    if cells is not None:
        residual[~cells] = 0
    exponent = 0 if whole else math.frexp(bound)[1] - 1
    scaling = LayerScaling(residual.dtype, exponent, 0)
    grid = without_holes(task, scaling.apply(residual), smooth=False)
    weighted = Weighted(scaling, grid, rms=1.0, peak=1.0)
    first_axis = Axis.NOTHING if task.planar else Axis.PYRAMID
    plan = Plan(Pyramid.PLAIN, (first_axis,) + (Axis.PYRAMID,) * (residual.ndim - 1))
    predict = task.preset.options.code.n_states > QUICK_CODE_STATES
    return round_off(task, stack, weighted, bound, plan, predict)
