"""Finds a stack for one frame's promise: by the planner alone, or at the best effort by real trials as well."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnlpzip.codec.bitstream.layers.outline import OWN_MODEL, Outline
from nnlpzip.codec.bitstream.layers.separable import skips_holes
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.presets import PRESETS
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.promises.verification import Outcome, finish, verify
from nnlpzip.codec.encoder.rate.bits import fill_budget
from nnlpzip.codec.encoder.rate.max_error import meet_bound
from nnlpzip.codec.encoder.rate.mean_square import afresh, meet_limits
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.task import Task
from nnlpzip.settings import Effort
from nnlpzip.system.devices import torch_device

TRIED_SHARES = (0.24, 0.35, 0.55, 2.0)
MIN_LAYER_BYTES = 80


def find_stack(
    frame: Frame, samples: Samples, promise: Promise, n_bytes: int | None = None, estimate: np.ndarray | None = None
) -> Outcome | None:
    """None if no stack keeps the promise, or fits in `n_bytes`. The stack adds to `estimate`, if there is one."""
    data = frame.settings.model or models.shipped()
    if frame.settings.device != "cuda":
        return _search(frame, samples, promise, n_bytes, estimate, lambda options: Engine(models.load(data), options))
    device = torch_device("cuda", "device cuda")
    from nnlpzip.codec.encoder.passes.offload import Offload

    offload = Offload(data, device)
    outcome = _search(
        frame, samples, promise, n_bytes, estimate, lambda options: offload.attached(Engine(models.load(data), options))
    )
    offload.check()
    return outcome


def _search(
    frame: Frame,
    samples: Samples,
    promise: Promise,
    n_bytes: int | None,
    estimate: np.ndarray | None,
    engine_for: Callable[[PassOptions], Engine],
) -> Outcome | None:
    settings = frame.settings
    model_id = models.NEWEST if settings.model is None else OWN_MODEL

    def task_at(effort: Effort) -> Task:
        preset = PRESETS[effort]
        return Task(samples, promise, preset, engine_for(preset.options), model_id, frame.start, frame.traits.pcm)

    def run(task: Task) -> Outcome | None:
        stack = Stack(Outline(samples.working.ndim, model_id), estimate)
        if n_bytes is not None:
            return fill_budget(task, stack, n_bytes)
        if promise.bound is not None:
            return meet_bound(task, stack)
        return meet_limits(afresh(task) if settings.effort == "best" else task, stack)

    def rank(outcome: Outcome | None) -> float:
        if outcome is None:
            return np.inf
        return outcome.n_bytes if n_bytes is None else np.hypot(outcome.errors.mean, outcome.errors.deviation)

    if not samples.moments.count or samples.restorer.domain.low == samples.restorer.domain.high:
        empty = Stack(Outline(samples.working.ndim, model_id), np.zeros_like(samples.working))
        return finish(task_at("fast"), verify(task_at("fast"), empty))
    if estimate is not None:  # It may do as it is.
        task = task_at("fast")
        verdict = verify(task, Stack(Outline(samples.working.ndim, model_id), estimate))
        if n_bytes is not None and n_bytes < MIN_LAYER_BYTES:
            return finish(task, verdict)
        if n_bytes is None and not verdict.offenders.size and (not promise.bands or promise.bands.hold(verdict.errors)):
            return finish(task, verdict)
    if settings.effort != "best":
        return run(task_at(settings.effort))

    task = task_at("default")
    trials = [(run(task), task)]
    if promise.stretches is None:
        plans = planner.all_plans(samples.working.shape)
        first_share = None if promise.bound is None else TRIED_SHARES[1]
        variants = [replace(task, plan=plan, noise_share=first_share) for plan in plans]
        trials += [(run(variant), variant) for variant in variants]
        if promise.bound is not None:
            leader = min(trials[1:], key=lambda trial: rank(trial[0]))[1]
            variants = [replace(leader, noise_share=share) for share in TRIED_SHARES if share != leader.noise_share]
            variants += [replace(task, plan=plan, noise_share=0.0) for plan in plans if skips_holes(plan)]
            trials += [(run(variant), variant) for variant in variants]
    outcome, winner = min(trials, key=lambda trial: rank(trial[0]))
    return min(outcome, run(replace(task_at("best"), plan=winner.plan, noise_share=winner.noise_share)), key=rank)
