"""Gets a weighted residual ready to be coded as a layer: planned and transformed."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan
from nnlpzip.codec.bitstream.layers.scaling import gains_of
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.encoder.layers import spectral, stretch_gains
from nnlpzip.codec.encoder.layers.layer import Layer
from nnlpzip.codec.encoder.layers.weighting import Weighted, without_holes
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget
from nnlpzip.codec.encoder.task import Task


class PreparedLayer(NamedTuple):
    layer: Layer
    plan: Plan
    step: float  # Final if the layer has gains, and otherwise rough.


def choose_plan(task: Task, weighted: Weighted, target: LayerTarget, plan: Plan | None) -> PlanChoice:
    """Fill the holes of the grid in place, and choose a step for it, and a plan unless one is given."""
    choice = planner.choose(task, without_holes(task, weighted.grid, smooth=True), target)
    return choice if plan is None else choice._replace(plan=plan, rounding_plan=plan)


def prepare_evenly(
    task: Task, weighted: Weighted, plan: Plan, step: float, size_bits: np.ndarray | None = None
) -> PreparedLayer:
    """For one step everywhere. The grid has no holes left."""
    grid = weighted.grid
    if plan.lapped:
        lapped, planes = spectral.arrange_evenly(task, grid, step, size_bits)
        return PreparedLayer(_layer_type(plan)(weighted.scaling, lapped, planes, step), plan, step)
    separable = _separable_for(task, grid, plan, step)
    layer = _layer_type(plan)(weighted.scaling, separable, separable.forward(grid), step)
    return PreparedLayer(layer, separable.plan, step)


def _layer_type(plan: Plan) -> type[Layer]:
    if not plan.scanned:
        return Layer
    from nnlpzip.codec.encoder.scan.layer import ScannedLayer

    return ScannedLayer


def _separable_for(task: Task, grid: np.ndarray, plan: Plan, step: float) -> Separable:
    """Fit the plan's rotations, and drop those that do not pay."""
    roles = list(plan.axes)
    rotations = {}
    for axis, role in enumerate(plan.axes):
        if role != Axis.ROTATION:
            continue
        rotation, _ = choose_rotation([np.moveaxis(_rough_details(grid, plan), axis, 0)], step)
        if rotation is None:
            roles[axis] = Axis.NOTHING
        else:
            rotations[axis] = rotation
    return Separable(grid.shape, plan._replace(axes=tuple(roles)), rotations, task.valid)


def _rough_details(grid: np.ndarray, plan: Plan) -> np.ndarray:
    """Differences, which stand in for what the pyramid will leave."""
    for axis, role in enumerate(plan.axes):
        if role == Axis.PYRAMID and grid.shape[axis] > 1:
            grid = np.diff(grid, axis=axis) * np.float32(0.5)
    return grid


def prepare_by_stretch(task: Task, weighted: Weighted, noise: Noise, scanned: bool) -> PreparedLayer:
    """An MDCT layer with a gain for each channel and stretch."""
    assert noise.stretches is not None
    scaling = weighted.scaling
    grid = without_holes(task, weighted.grid, smooth=True)
    channel_gains = np.ones(1) if scaling.rows is None else gains_of(scaling.rows.codes)
    units = scaling.unit * channel_gains
    lapped, planes = stretch_gains.arrange_by_stretch(task, grid, noise.stretches / units[:, None], units, noise.bands)
    plan = MDCT._replace(scanned=scanned)
    return PreparedLayer(_layer_type(plan)(scaling, lapped, planes, stretch_gains.STEP), plan, stretch_gains.STEP)
