"""Chooses a layer's plan from samples of its grid, or lists the plans that are worth a real trial."""

import itertools

import numpy as np

from nnlpzip.codec.bitstream.constants import MAX_MATRIX_SIDE
from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid, uniform_plan
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.planning.grids import choose_for_grid, wavelet_plan
from nnlpzip.codec.encoder.planning.streams import choose_for_stream
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget, WaterFilling
from nnlpzip.codec.encoder.task import Task

MIN_PROBE_CELLS = 1 << 12
MAX_PROBE_CELLS = 1 << 15
MIN_PLANNED = 256  # Fewer cells are not worth a probe.
MIN_LAPPED = 256  # A shorter row has too few blocks for the MDCT.
STREAM_ASPECT = 128  # Columns over rows. So wide a grid is planned as a stream.


def choose(task: Task, grid: np.ndarray, target: LayerTarget) -> PlanChoice:
    if grid.size < MIN_PLANNED:
        return _choose_for_few_cells(grid, target)
    n_cells = int(min(max(grid.size * task.preset.planning_share, MIN_PROBE_CELLS), MAX_PROBE_CELLS))
    if _may_be_lapped(grid.shape) and (task.planar or grid.shape[1] >= STREAM_ASPECT * len(grid)):
        return choose_for_stream(task, grid, target, n_cells)
    return choose_for_grid(task, grid, target, n_cells)


def _may_be_lapped(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[1] >= MIN_LAPPED


def _choose_for_few_cells(grid: np.ndarray, target: LayerTarget) -> PlanChoice:
    flat = grid.reshape(-1)
    is_smooth = np.square(flat[1:] - flat[:-1]).sum() < np.square(flat).sum()
    plan = uniform_plan(Pyramid.PREDICTION if is_smooth else Pyramid.PLAIN, grid.ndim)
    if target.bits:
        return PlanChoice(plan, plan, WaterFilling(grid).choose(target).step)
    return PlanChoice(plan, plan, step=2 * (target.rms or target.bound))


def all_plans(shape: tuple[int, ...]) -> list[Plan]:
    """Every plan worth a real trial."""
    usual_roles = [_usual_roles(side) for side in shape]
    plans = [wavelet_plan(roles) for roles in itertools.product(*usual_roles)]
    full_pyramid = tuple(roles[0] for roles in usual_roles)
    plans.append(Plan(Pyramid.PREDICTION, full_pyramid))
    plans.append(uniform_plan(Pyramid.PLAIN, len(shape)))
    for axis, side in enumerate(shape):
        if side > 1:
            plans += _plans_with_axis_apart(full_pyramid, axis, side)
    if _may_be_lapped(shape):
        plans.append(MDCT)
    return list(dict.fromkeys(plans))


def _usual_roles(side: int) -> tuple[Axis, ...]:
    if side == 1:
        return (Axis.NOTHING,)
    if side > MAX_MATRIX_SIDE:
        return (Axis.PYRAMID,)
    return Axis.PYRAMID, Axis.COSINE


def _plans_with_axis_apart(full_pyramid: tuple[Axis, ...], axis: int, side: int) -> list[Plan]:
    """Those that take one axis out of the pyramid."""
    fits_matrix = side <= MAX_MATRIX_SIDE
    other_roles = (Axis.NOTHING, Axis.COSINE, Axis.ROTATION) if fits_matrix else (Axis.NOTHING,)
    plans = []
    for role in other_roles:
        roles = (*full_pyramid[:axis], role, *full_pyramid[axis + 1 :])
        if Axis.PYRAMID in roles:
            plans += [Plan(Pyramid.WAVELET, roles), Plan(Pyramid.PREDICTION, roles)]
    if len(full_pyramid) == 2 and fits_matrix:
        rotation_alone = (Axis.NOTHING, Axis.ROTATION) if axis else (Axis.ROTATION, Axis.NOTHING)
        plans.append(Plan(Pyramid.PLAIN, rotation_alone))
    return plans
