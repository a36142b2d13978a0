"""Layers of plain rounding, which leave no error above a bound."""

import math

import numpy as np

from nnlpzip.codec.bitstream.layers.plan import Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.layers.scaling import Scaling
from nnlpzip.codec.bitstream.trellis import ROUNDING
from nnlpzip.codec.encoder.layers.preparation import draft_evenly
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted, without_holes
from nnlpzip.codec.encoder.promises.verification import residual_of
from nnlpzip.codec.encoder.task import Task

MAX_WHOLE_BOUND = 1024  # A float16 step holds halves up to here.


def is_whole(task: Task, bound: float) -> bool:
    return task.domain.integer and bound < MAX_WHOLE_BOUND


def round_off(task: Task, stack: Stack, weighted: Weighted, bound: float, plan: Plan, network: bool) -> Stack:
    """The weighted grid has no holes left."""
    whole, wanted = is_whole(task, bound), bound / weighted.scaling.unit
    if not whole:  # Leave room for the rounding of our sums, and of the result.
        spacing = float(task.domain.spacing(max(map(abs, task.domain.bounds))))
        wanted *= 1 - min(0.5 * spacing / bound + weighted.peak * 2.0**-24, 0.25)
    step = float(np.float16(wanted))
    step = step if step <= wanted else float(np.nextafter(np.float16(step), np.float16(0)))
    engine = task.with_options(
        code=ROUNDING,
        whole=whole,
        network=network and task.engine.options.network,
        **({} if network else {"n_taps": 0}),
    )
    return stack.plus(draft_evenly(task, weighted, plan, step).layer, engine, step)


def add_rounding(task: Task, stack: Stack, bound: float, cells: np.ndarray | None = None) -> Stack:
    """Round what the stack leaves, which is noise. Only those `cells` matter, if they are given."""
    assert stack.estimate is not None
    whole = is_whole(task, bound)
    residual = residual_of(task, stack, whole)
    if cells is not None:
        residual[~cells] = 0
    exponent = 0 if whole else math.frexp(bound)[1] - 1
    scaling = Scaling(residual.dtype, exponent, 0)
    weighted = Weighted(scaling, without_holes(task, scaling.apply(residual), smooth=False), 1.0, 1.0)
    axes = (Axis.NOTHING if task.planar else Axis.PYRAMID,) + (Axis.PYRAMID,) * (residual.ndim - 1)
    return round_off(task, stack, weighted, bound, Plan(Pyramid.PLAIN, axes), task.preset.options.code.n_states > 32)
