"""Tries the scan against the best plan for the passes, with a network fitted to the array if it comes close."""

import math
from collections.abc import Callable
from dataclasses import replace

from nnlpzip.codec.bitstream.layers.plan import MDCT, Axis, Plan, Pyramid
from nnlpzip.codec.bitstream.scan.weights import WeightChanges
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.presets import PRESETS
from nnlpzip.codec.encoder.scan.examples import MOST_EXAMPLES, ScanExamples
from nnlpzip.codec.encoder.scan.fit import FitSize, fit_network
from nnlpzip.codec.encoder.task import Task
from nnlpzip.codec.encoder.trials import StackTrial, cheapest
from nnlpzip.system.devices import has_torch

MIN_FITTED_BYTES = 4000  # Fewer could not pay for changes to the weights.
USUAL_SAMPLE_GAIN = 1.09  # What fitting tends to bring on samples,
USUAL_MDCT_GAIN = 1.03  # on a stream's spectra,
USUAL_COEFFICIENT_GAIN = 1.07  # and on other coefficients.
MOST_GAIN_POWER = 3  # It seldom brings more than this power of that.
SPLIT_PENALTIES = (1.02, 1.06, 1.15)  # A scan follows the energy within a block, so longer ones may suit it.
UNKNOWN_FRAMES = 4  # Those that are expected of an array whose length is not known yet.


def scan_trials(frame: Frame, earlier: list[StackTrial], run: Callable[[Task], StackTrial]) -> list[StackTrial]:
    """`earlier` are the trials of plans for the passes."""
    trials = [run(task) for task in _scanning_tasks(earlier)]
    closest = min(trials, key=lambda trial: trial.cost / _usual_gain(trial))
    if closest.found is None or closest.found.n_bytes < MIN_FITTED_BYTES:
        return trials
    if closest.cost > _usual_gain(closest) ** MOST_GAIN_POWER * cheapest([*earlier, *trials]).cost:
        return trials
    relative = _is_relative(closest)
    if relative not in frame.networks:
        if not has_torch():
            return trials
        frame.networks[relative] = _fitted(frame, closest, run)
    return [*trials, run(_with_engine(closest.task, changes=frame.networks[relative]))]


def _scanning_tasks(earlier: list[StackTrial]) -> list[Task]:
    """A scan of the samples themselves, and one of the coefficients of the best transform that has no pyramid."""
    task = cheapest(earlier).task
    if task.promise.stretches is not None:  # Stretches always take the MDCT.
        return _mdct_tasks(task)
    roles = tuple(Axis.PYRAMID if side > 1 else Axis.NOTHING for side in task.samples.working.shape)
    tasks = [replace(task, plan=Plan(Pyramid.PREDICTION, roles, scanned=True), noise_share=0.0)]
    plain = [trial for trial in earlier if trial.task.plan and trial.task.plan.pyramid == Pyramid.PLAIN]
    if plain:
        task = cheapest(plain).task
        assert task.plan is not None
        tasks += _mdct_tasks(task) if task.plan.lapped else [replace(task, plan=task.plan._replace(scanned=True))]
    return tasks


def _mdct_tasks(task: Task) -> list[Task]:
    """With the blocks of the best effort, so that the network is fitted to those that it will meet."""
    preset = PRESETS["best"]._replace(options=task.preset.options, tolerance=task.preset.tolerance)
    plan = MDCT._replace(scanned=True)
    return [replace(task, plan=plan, preset=preset._replace(split_penalty=penalty)) for penalty in SPLIT_PENALTIES]


def _is_relative(trial: StackTrial) -> bool:
    assert trial.task.plan is not None
    return trial.task.plan.pyramid == Pyramid.PREDICTION


def _usual_gain(trial: StackTrial) -> float:
    if _is_relative(trial):
        return USUAL_SAMPLE_GAIN
    return USUAL_MDCT_GAIN if trial.task.plan and trial.task.plan.lapped else USUAL_COEFFICIENT_GAIN


def _with_engine(task: Task, changes: WeightChanges | None = None, examples: ScanExamples | None = None) -> Task:
    return replace(task, engine=replace(task.engine, changes=changes, examples=examples))


def _fitted(frame: Frame, trial: StackTrial, run: Callable[[Task], StackTrial]) -> WeightChanges:
    assert trial.found is not None
    examples = ScanExamples.with_room(min(trial.task.samples.working.size, MOST_EXAMPLES))

    def rescan(changes: WeightChanges) -> float:
        return run(_with_engine(trial.task, changes, examples)).cost

    rescan(WeightChanges())
    if not len(examples.kept().inputs):  # The stack had no need of the scan.
        return WeightChanges()
    size = FitSize(trial.found.n_bytes, _count_frames(frame))
    return fit_network(examples, rescan, _is_relative(trial), size, frame.settings.device)


def _count_frames(frame: Frame) -> float:
    shape = frame.array_shape or frame.values.shape
    if None in shape:
        return UNKNOWN_FRAMES
    return math.prod(side or 0 for side in shape) / frame.values.size
