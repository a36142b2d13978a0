"""Fills a budget of bytes: the `bits` target."""

import math

import numpy as np

from nnlpzip.codec.bitstream.layers.outline import MAX_LAYERS
from nnlpzip.codec.encoder.layers import preparation
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.layers.weighting import weigh
from nnlpzip.codec.encoder.promises.verification import Outcome, finish, residual_of, verify
from nnlpzip.codec.encoder.rate.mean_square import MAX_PEAK
from nnlpzip.codec.encoder.rate.steps import MAX_STEP, MIN_STEP, storable
from nnlpzip.codec.encoder.rate.water_filling import Aim
from nnlpzip.codec.encoder.statistics import moments_of
from nnlpzip.codec.encoder.task import Noise, Task

NEARLY_FULL, GOOD_USE, AIMED_USE = 0.96, 0.975, 0.99
STEERED_TRIES, MAX_TRIES = 3, 14
UNITS_PER_DEVIATION = 256  # Puts every step from the finest to the coarsest within a float16's range.
SIDE_BYTES = 24


def fill_budget(task: Task, stack: Stack, n_bytes: int) -> Outcome | None:
    """The best stack found within `n_bytes`. If one layer cannot spend them all, others follow."""
    best: Outcome | None = None
    while len(stack.outline.headers) < MAX_LAYERS:
        residual = residual_of(task, stack)
        moments = task.samples.moments if stack.estimate is None else moments_of(residual)
        if not (deviation := math.hypot(moments.deviation, moments.mean * 1e-3 * (stack.estimate is not None))):
            break
        weighted = weigh(task, residual, Noise(deviation / UNITS_PER_DEVIATION))
        n_spent = best.n_bytes if best else 0
        bits = 8.0 * max((n_bytes - n_spent) * AIMED_USE - SIDE_BYTES, 1)
        choice = preparation.survey(task, weighted, Aim(bits=bits / moments.count), None if best else task.plan)
        least = max(2 * weighted.peak * weighted.rms / MAX_PEAK, MIN_STEP)
        draft = preparation.draft_evenly(
            task, weighted, choice.plan, min(max(choice.step, least), MAX_STEP), choice.size_bits
        )
        outcome, finest = _fit_layer(task, stack, draft, bits, n_bytes, least)
        best = outcome or best
        if finest is None or best is None or not best.errors.peak:
            break
        stack = finest
    return best


def _fit_layer(
    task: Task, base: Stack, draft: preparation.Draft, bits: float, n_bytes: int, least: float
) -> tuple[Outcome | None, Stack | None]:
    """Also return the stack if even the `least` step leaves bytes over."""
    engine = task.with_options(count_bits=True)
    layer, step, too_fine, too_coarse = draft.layer, draft.step, 0.0, math.inf
    best, best_recipe = None, None
    for attempt in range(MAX_TRIES):
        if steered := attempt < STEERED_TRIES:
            step, expected = layer.solve(bits, True, step, least)
        recipe = step, (bits, expected) if steered else None
        stack = base.plus(layer, engine, *recipe)
        outcome = finish(task, verify(task, stack))
        size = outcome.n_bytes if outcome else 2 * n_bytes
        if size <= n_bytes and outcome:
            if _fills(outcome, n_bytes):
                return outcome, None
            if step < 1.01 * least:
                return outcome, stack
            if best is None or size > best.n_bytes:
                best, best_recipe = outcome, recipe
            if not steered and size > NEARLY_FULL * n_bytes:
                break
        if steered:
            layer.calibrate()
            bits = max(layer.spent + 8 * (n_bytes * AIMED_USE - size), layer.spent / 8, 1)
            continue
        # A small frame's size jumps about as the step changes, which leaves bisection.
        too_fine, too_coarse = (step, too_coarse) if size > n_bytes else (too_fine, step)
        if too_fine >= MAX_STEP or too_coarse < 1.002 * too_fine:
            break
        step = _between(too_fine, too_coarse, least, 1.05 ** (2 ** (attempt - STEERED_TRIES)))
    if best is None or best_recipe is None:
        return None, None
    return _topped_up(task, base.plus(layer, engine, *best_recipe), best, n_bytes), None


def _fills(outcome: Outcome, n_bytes: int) -> bool:
    size, is_exact = outcome.n_bytes, not outcome.errors.peak
    return is_exact or size >= min(GOOD_USE * n_bytes + SIDE_BYTES, AIMED_USE * n_bytes, n_bytes - 3)


def _topped_up(task: Task, stack: Stack, best: Outcome, n_bytes: int) -> Outcome:
    """Spend what is left on correcting the largest errors."""
    sizes = np.nan_to_num(np.abs(verify(task, stack).errors.reshape(-1)))
    fitting, too_many = 0, min(int(np.count_nonzero(sizes)), 2 * (n_bytes - best.n_bytes)) + 1
    largest = np.argsort(-sizes, kind="stable")[:too_many]
    while too_many - fitting > 1 and not _fills(best, n_bytes):
        count = (fitting + too_many) // 2
        outcome = finish(task, verify(task, stack)._replace(offenders=np.sort(largest[:count])))
        if outcome and outcome.n_bytes <= n_bytes:
            best, fitting = outcome, count
        else:
            too_many = count
    return best


def _between(too_fine: float, too_coarse: float, least: float, stride: float) -> float:
    step = stride * too_fine if too_coarse == math.inf else math.sqrt(too_fine * too_coarse) or too_coarse / stride
    return storable(step, least)
