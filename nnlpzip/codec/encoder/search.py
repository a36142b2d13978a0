"""Finds a stack for one frame's promise: by the planner alone, or at the best effort by real trials as well."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nnlpzip.codec.bitstream.constants import OWN_MODEL
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.separable import skips_holes
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.layers.layer import Engine
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.planning import planner
from nnlpzip.codec.encoder.presets import PRESETS
from nnlpzip.codec.encoder.promises.bands import all_bands_hold
from nnlpzip.codec.encoder.promises.promise import Promise
from nnlpzip.codec.encoder.promises.verification import FinishedStack, finish, measure, verified
from nnlpzip.codec.encoder.rate.aims import Aims
from nnlpzip.codec.encoder.rate.bits import fill_budget
from nnlpzip.codec.encoder.rate.max_error import meet_bound
from nnlpzip.codec.encoder.rate.mean_square import meet_limits
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.task import Task
from nnlpzip.codec.encoder.trials import StackTrial, cheapest
from nnlpzip.settings import Effort
from nnlpzip.system.devices import torch_device

FIRST_NOISE_SHARE = 0.35  # Under a bound, every plan is tried at this share,
OTHER_NOISE_SHARES = (0.24, 0.55, 2.0)  # and the best of them at these too.
MIN_SCANNED_CELLS = 2048  # Fewer cannot pay for a scan's head.
MIN_LAYER_BYTES = 80  # In a smaller budget, no layer is added to an estimate.


def find_stack(
    frame: Frame,
    samples: Samples,
    promise: Promise,
    n_bytes: int | None = None,
    estimate: np.ndarray | None = None,
    most_noise_share: float = math.inf,
) -> FinishedStack | None:
    """None if no stack keeps the promise, or fits in `n_bytes`. The stack adds to `estimate`, if there is one."""
    model_data = frame.settings.model or models.shipped()
    search = _StackSearch(frame, samples, promise, n_bytes, estimate, model_data, most_noise_share)
    if frame.settings.device != "cuda":
        return search.run()
    device = torch_device("cuda", "device cuda")
    from nnlpzip.codec.encoder.passes.offload import Offload

    offload = Offload(model_data, device)
    found = replace(search, attach=offload.attached).run()
    offload.check()
    return found


def find_corrections(
    frame: Frame, samples: Samples, promise: Promise, estimate: np.ndarray, most_offenders: float = math.inf
) -> FinishedStack | None:
    """A stack of no layers on `estimate`. None if there are too many offenders, or corrections do not suffice."""
    return _StackSearch(frame, samples, promise, None, estimate, models.shipped()).correct(most_offenders)


@dataclass(frozen=True)
class _StackSearch:
    frame: Frame
    samples: Samples
    promise: Promise
    n_bytes: int | None
    estimate: np.ndarray | None
    model_data: bytes
    most_noise_share: float = math.inf  # As in `Task`.
    attach: Callable[[Engine], Engine] | None = None  # Hands an engine's work to a GPU.

    def run(self) -> FinishedStack | None:
        domain = self.samples.header.domain
        if not self.samples.moments.count or domain.low == domain.high:
            return verified(self._task_at("fast"), self._stack_on(np.zeros_like(self.samples.working)))
        aims = Aims.first(self.promise)
        if self.estimate is not None:  # It may do as it is.
            task = self._task_at("fast")
            measurement = measure(task, self._stack_on(self.estimate))
            if self.n_bytes is not None and self.n_bytes < MIN_LAYER_BYTES:
                return finish(task, measurement)
            if self.n_bytes is None and not measurement.offenders.size:
                shortfalls = self.promise.band_shortfalls(measurement.errors)
                if all_bands_hold(shortfalls):
                    return finish(task, measurement)
                aims = aims.after_band_shortfalls(shortfalls)
        if self.frame.settings.effort == "best":
            return self._best_of_trials(aims)
        return self._code(self._task_at(self.frame.settings.effort), aims)

    def correct(self, most_offenders: float) -> FinishedStack | None:
        task = self._task_at("fast")
        measurement = measure(task, self._stack_on(self.estimate))
        found = finish(task, measurement) if measurement.offenders.size <= most_offenders else None
        return found if found and all_bands_hold(self.promise.band_shortfalls(measurement.errors)) else None

    def _task_at(self, effort: Effort) -> Task:
        preset = PRESETS[effort]
        engine = Engine.for_model(self.model_data, preset.options)
        if self.attach is not None:
            engine = self.attach(engine)
        task = Task(self.samples, self.promise, preset, engine, self.frame.traits.pcm)
        return replace(task, most_noise_share=self.most_noise_share)

    def _stack_on(self, estimate: np.ndarray | None) -> Stack:
        model_id = models.NEWEST_MODEL if self.frame.settings.model is None else OWN_MODEL
        return Stack(Outline(self.samples.working.ndim, model_id), estimate)

    def _code(self, task: Task, aims: Aims) -> FinishedStack | None:
        base = self._stack_on(self.estimate)
        if self.n_bytes is not None:
            return fill_budget(task, base, self.n_bytes)
        if self.promise.bound is not None:
            return meet_bound(task, base)
        return meet_limits(task, base, aims)

    def _best_of_trials(self, aims: Aims) -> FinishedStack | None:
        """Compare plans at the default effort, and code the winner again at the best. All start from the same aims."""
        task = self._task_at("default")
        trials = [self._try(task, aims)]
        if self.promise.bound is not None:
            trials += self._try_plans_under_bound(task, aims)
        elif self.promise.stretches is None:  # Stretches always take the MDCT.
            plans = planner.all_plans(self.samples.working.shape)
            trials += [self._try(replace(task, plan=plan), aims) for plan in plans]
        if task.engine.options.network and self.samples.moments.count >= MIN_SCANNED_CELLS:
            from nnlpzip.codec.encoder.scan.trials import scan_trials

            trials += scan_trials(self.frame, trials, lambda task: self._try(task, aims))
        winner = cheapest(trials)
        best = self._task_at("best")
        preset = best.preset._replace(split_penalty=winner.task.preset.split_penalty)
        engine = replace(best.engine, changes=winner.task.engine.changes)
        return cheapest([winner, self._try(replace(winner.task, preset=preset, engine=engine), aims)]).found

    def _try_plans_under_bound(self, task: Task, aims: Aims) -> list[StackTrial]:
        plans = planner.all_plans(self.samples.working.shape)
        trials = [self._try(replace(task, plan=plan, noise_share=FIRST_NOISE_SHARE), aims) for plan in plans]
        leader = cheapest(trials).task
        variants = [replace(leader, noise_share=share) for share in OTHER_NOISE_SHARES]
        variants += [replace(task, plan=plan, noise_share=0.0) for plan in plans if skips_holes(plan)]
        return trials + [self._try(variant, aims) for variant in variants]

    def _try(self, task: Task, aims: Aims) -> StackTrial:
        found = self._code(task, aims)
        if found is None:
            return StackTrial(task, None, np.inf)
        if self.n_bytes is None:
            return StackTrial(task, found, found.n_bytes)
        return StackTrial(task, found, np.hypot(found.errors.mean, found.errors.deviation))
