"""Meets a bound on the largest error, which for integers may be none at all."""

import numpy as np

from nnlpzip.codec.encoder.layers.preparation import choose_plan, prepare_evenly
from nnlpzip.codec.encoder.layers.rounding import add_rounding, is_whole, round_off
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.promises.verification import FinishedStack, verified
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.rate.noise_layers import MAX_PEAK, within_reach
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget
from nnlpzip.codec.encoder.task import Task

MAX_WHOLE_PEAK = 2.0**25  # Over a bound of one half: float32 holds every whole number up to here.
MAX_TRANSFORM_PEAK = 8 * MAX_PEAK  # Over the noise. A transform may be a little off, since its errors are mended.
MOST_CORRECTED = 0.015  # Past this share of the cells, a rounded layer costs less than corrections.
SAMPLED_CELLS = 4096  # To estimate that share.


def meet_bound(task: Task, base: Stack) -> FinishedStack | None:
    """Round a prediction; or code a transform by RMD and then mend the cells that it leaves outside the bound."""
    bound = task.promise.bound
    assert bound is not None
    whole = is_whole(task, bound)
    reached = within_reach(task, base, Noise(bound), whole, MAX_WHOLE_PEAK if whole else MAX_PEAK)
    if reached is None:
        return None
    stack, weighted = reached
    choice = choose_plan(task, weighted, LayerTarget(bound=weighted.rms), task.plan)
    noise_share = choice.noise_share if task.noise_share is None else task.noise_share
    if not noise_share or (task.noise_share is None and noise_share > task.most_noise_share):
        return verified(task, round_off(task, stack, weighted, bound, choice.rounding_plan, predict=True))
    stack = _add_transform(task, stack, weighted, choice, noise_share)
    if _has_many_offenders(task, stack, bound):
        stack = add_rounding(task, stack, bound)
    return verified(task, stack)


def _add_transform(task: Task, stack: Stack, weighted: Weighted, choice: PlanChoice, noise_share: float) -> Stack:
    rms = weighted.rms * max(noise_share, weighted.peak / MAX_TRANSFORM_PEAK)
    prepared = prepare_evenly(task, weighted, choice.plan, max(choice.step, 2 * rms), choice.size_bits)
    step, _ = prepared.layer.solver.solve(rms * rms * weighted.grid.size, False, prepared.step)
    return stack.plus(prepared.layer, task.engine, step)


def _has_many_offenders(task: Task, stack: Stack, bound: float) -> bool:
    assert stack.estimate is not None
    stride = stack.estimate.size // SAMPLED_CELLS | 1
    errors = task.samples.working.reshape(-1)[::stride] - stack.estimate.reshape(-1)[::stride]
    return bool(np.count_nonzero(np.abs(errors) > bound) > MOST_CORRECTED * errors.size)
