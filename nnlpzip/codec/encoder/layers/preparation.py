"""Gets a residual ready to be coded as a layer: scaled, planned and transformed."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan
from nnlpzip.codec.bitstream.layers.scaling import gains_of
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.encoder.layers import spectral
from nnlpzip.codec.encoder.layers.layer import Layer
from nnlpzip.codec.encoder.layers.weighting import Weighted, without_holes
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.planning.planner import Choice
from nnlpzip.codec.encoder.planning.rotations import choose_rotation
from nnlpzip.codec.encoder.rate.water_filling import Aim
from nnlpzip.codec.encoder.task import Noise, Task


class Draft(NamedTuple):
    layer: Layer
    plan: Plan
    step: float  # Final if the layer has gains, and otherwise rough.


def survey(task: Task, weighted: Weighted, aim: Aim, plan: Plan | None) -> Choice:
    """Fill the holes of the grid, and choose its plan unless one is given."""
    choice = planner.choose(task, without_holes(task, weighted.grid, smooth=True), aim)
    return choice if plan is None else choice._replace(plan=plan, rounded=plan)


def draft_evenly(task: Task, weighted: Weighted, plan: Plan, step: float, size_bits: np.ndarray | None = None) -> Draft:
    """For one step everywhere. The grid has no holes left."""
    scaling, grid = weighted.scaling, weighted.grid
    if plan.lapped:
        return Draft(Layer(scaling, *spectral.arrange_evenly(task, grid, step, size_bits), step), plan, step)
    roles, rotations = list(plan.axes), {}
    for axis in (axis for axis, role in enumerate(plan.axes) if role == Axis.ROTATION):
        lines = grid
        for other in (other for other, role in enumerate(plan.axes) if role == Axis.PYRAMID and grid.shape[other] > 1):
            lines = np.diff(lines, axis=other) * np.float32(0.5)
        rotation, _ = choose_rotation([np.moveaxis(lines, axis, 0)], step)
        if rotation is None:
            roles[axis] = Axis.NOTHING
        else:
            rotations[axis] = rotation
    arrangement = Separable(grid.shape, Plan(plan.pyramid, tuple(roles)), rotations, task.valid)
    return Draft(Layer(scaling, arrangement, arrangement.forward(grid), step), arrangement.plan, step)


def draft_by_stretch(task: Task, weighted: Weighted, noise: Noise) -> Draft:
    assert noise.stretches is not None
    scaling, grid = weighted.scaling, without_holes(task, weighted.grid, smooth=True)
    units = scaling.unit * (np.ones(1) if scaling.rows is None else gains_of(scaling.rows.codes))
    bands = task.promise.bands if noise.banded else None
    arranged = spectral.arrange_by_stretch(task, grid, noise.stretches / units[:, None], units, bands)
    return Draft(Layer(scaling, *arranged, spectral.STEP), MDCT, spectral.STEP)
