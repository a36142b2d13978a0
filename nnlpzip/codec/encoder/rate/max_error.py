"""Meets a bound on the largest error, which for integers may be none at all."""

import math

import numpy as np

from nnlpzip.codec.encoder.layers.preparation import choose_plan, prepare_evenly
from nnlpzip.codec.encoder.layers.rounding import add_rounding, is_whole, round_off
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import Weighted
from nnlpzip.codec.encoder.planning.choice import PlanChoice
from nnlpzip.codec.encoder.promises.verification import FinishedStack, verified
from nnlpzip.codec.encoder.rate.noise import Noise
from nnlpzip.codec.encoder.rate.noise_layers import MAX_PEAK, within_reach
from nnlpzip.codec.encoder.rate.steps import MIN_STEP, storable
from nnlpzip.codec.encoder.rate.water_filling import LayerTarget
from nnlpzip.codec.encoder.task import Task

MAX_WHOLE_PEAK = 2.0**25  # Over a bound of one half: float32 holds every whole number up to here.
MAX_TRANSFORM_PEAK = 8 * MAX_PEAK  # Over the noise. A transform may be a little off, since its errors are mended.
MOST_CORRECTED = 0.015  # Past this share of the cells, a rounded layer costs less than corrections.
SAMPLED_CELLS = 4096  # To estimate that share.

# When a transform is coded again at a finer step.
MAX_TRIES = 6
SMOOTH_BITS = 0.25  # For each cell. Only if it takes fewer,
FEW_LAYER_BYTES = 64  # beside these;
MOST_MENDED_EXCESS = 3.0  # and if it left this many times the noise that it aimed for,
MOST_GROWTH = 1.6  # or mending grew it by this factor
FEW_MENDING_BYTES = 24  # and these bytes.
LEAST_REFINEMENT = 2.0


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
    return _transform_and_mend(task, stack, weighted, choice, noise_share)


def _transform_and_mend(
    task: Task, base: Stack, weighted: Weighted, choice: PlanChoice, noise_share: float
) -> FinishedStack | None:
    """The error of very smooth data is smooth too, and dear to mend. A finer step then takes it away for less."""
    bound = task.promise.bound
    assert bound is not None
    least_share = weighted.peak / MAX_TRANSFORM_PEAK
    rms = weighted.rms * max(noise_share, least_share)
    prepared = prepare_evenly(task, weighted, choice.plan, max(choice.step, 2 * rms), choice.size_bits)
    step, _ = prepared.layer.solver.solve(rms * rms * weighted.grid.size, False, prepared.step)
    least_step = max(2 * weighted.rms * least_share, MIN_STEP)
    most_bytes = FEW_LAYER_BYTES + SMOOTH_BITS * task.samples.moments.count / 8
    best = None
    for n_left in reversed(range(MAX_TRIES)):
        stack = base.plus(prepared.layer, task.engine, step)
        errors = _sampled_errors(task, stack, bound)
        layer_bytes = stack.n_bytes
        if best is not None and layer_bytes >= best.n_bytes:
            break
        excess = math.sqrt(np.square(errors).mean()) / noise_share
        may_refine = n_left and layer_bytes < most_bytes and step > least_step
        if not may_refine or excess < MOST_MENDED_EXCESS:
            has_many_offenders = np.count_nonzero(errors > 1) > MOST_CORRECTED * errors.size
            found = verified(task, add_rounding(task, stack, bound) if has_many_offenders else stack)
            best = min(filter(None, (best, found)), key=lambda each: each.n_bytes, default=None)
            if not may_refine or best is None or best.n_bytes < layer_bytes * MOST_GROWTH + FEW_MENDING_BYTES:
                break
        step = storable(step / max(excess, LEAST_REFINEMENT), least_step)
    return best


def _sampled_errors(task: Task, stack: Stack, bound: float) -> np.ndarray:
    """Their sizes over the bound; zero in the holes."""
    assert stack.estimate is not None
    stride = stack.estimate.size // SAMPLED_CELLS | 1
    errors = task.samples.working.reshape(-1)[::stride] - stack.estimate.reshape(-1)[::stride]
    sizes: np.ndarray = np.fmax(np.abs(errors, dtype=np.float64) / bound, 0)
    return sizes
