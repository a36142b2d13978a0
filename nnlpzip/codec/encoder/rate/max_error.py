"""Meets a bound on the largest error, which for integers may be none at all."""

import numpy as np

from nnlpzip.codec.encoder.layers import preparation
from nnlpzip.codec.encoder.layers.rounding import add_rounding, is_whole, round_off
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.promises.verification import Outcome, finish, verify
from nnlpzip.codec.encoder.rate.mean_square import MAX_PEAK, within_reach
from nnlpzip.codec.encoder.rate.water_filling import Aim
from nnlpzip.codec.encoder.task import Noise, Task

MAX_WHOLE_PEAK = 2.0**25
MOST_CORRECTED = 0.015  # Past this share of the cells, a rounded layer costs less.


def meet_bound(task: Task, base: Stack) -> Outcome | None:
    """Round a prediction; or code a transform by RMD and then mend the cells that it leaves outside the bound."""
    bound = task.promise.bound
    assert bound is not None
    whole = is_whole(task, bound)
    if not (found := within_reach(task, base, Noise(bound), whole, MAX_WHOLE_PEAK if whole else MAX_PEAK)):
        return None
    stack, weighted = found
    choice = preparation.survey(task, weighted, Aim(bound=weighted.rms), task.plan)
    share = choice.noise_share if task.noise_share is None else task.noise_share
    if not share:
        stack = round_off(task, stack, weighted, bound, choice.rounded or choice.plan, network=True)
        return finish(task, verify(task, stack))

    rms = weighted.rms * max(share, weighted.peak / MAX_PEAK / 8)
    draft = preparation.draft_evenly(task, weighted, choice.plan, max(choice.step, 2 * rms), choice.size_bits)
    step = draft.layer.solve(rms * rms * weighted.grid.size, False, draft.step)[0]
    stack = stack.plus(draft.layer, task.engine, step)
    assert stack.estimate is not None
    stride = stack.estimate.size // 4096 | 1
    sampled = task.samples.working.reshape(-1)[::stride] - stack.estimate.reshape(-1)[::stride]
    if np.count_nonzero(np.abs(sampled) > bound) > MOST_CORRECTED * sampled.size:
        stack = add_rounding(task, stack, bound)
    return finish(task, verify(task, stack))
