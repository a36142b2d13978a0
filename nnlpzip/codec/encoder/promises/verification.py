"""Verifies a stack on the values that it decodes to, and corrects those that break the promise."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.layers.corrections import MAX_ROUNDS, Corrections
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.frame import Moments
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.statistics import Summary, moments_of
from nnlpzip.codec.encoder.task import Task


class Outcome(NamedTuple):
    """A stack that keeps its promise."""

    outline: Outline
    stream: bytes
    errors: Moments
    n_corrections: int = 0

    @property
    def n_bytes(self) -> int:
        writer = Writer()
        self.outline.write(writer)
        return len(writer) + len(self.stream)


class Verdict(NamedTuple):
    stack: Stack
    errors: np.ndarray
    overall: Moments
    measured: dict[int, Summary]  # By the id of each limit.
    offenders: np.ndarray


def residual_of(task: Task, stack: Stack, whole: bool = False) -> np.ndarray:
    """What the next layer is to code. A `whole` one starts from the nearest whole numbers."""
    if stack.estimate is None:
        return task.samples.working
    return task.samples.working - (np.rint(stack.estimate) if whole else stack.estimate)


def verify(task: Task, stack: Stack) -> Verdict:
    assert stack.estimate is not None
    errors = task.samples.errors(stack.estimate)
    overall = moments_of(errors)
    measured = task.promise.measure(errors, overall)
    return Verdict(stack, errors, overall, measured, task.promise.offenders(task.samples, errors, overall, measured))


def finish(task: Task, verdict: Verdict) -> Outcome | None:
    """None if corrections do not suffice. The verdict's errors become those of the corrected values."""
    stack, errors, overall, _, offenders = verdict
    if overall.count != task.samples.moments.count:  # The estimate overflowed, and its errors are not numbers.
        return None
    assert stack.estimate is not None
    domain, working, flat = task.domain, task.samples.working.reshape(-1), errors.reshape(-1)
    rounds: list[Corrections] = []
    corrected = stack.estimate.copy() if offenders.size else stack.estimate
    while offenders.size:
        if len(rounds) == MAX_ROUNDS:
            return None
        wanted = flat[offenders]
        if task.promise.bound is not None and not task.promise.forbidden:  # One size for all is cheaper, and will do.
            size = 2 ** (np.floor(2 * np.log2(2 * task.promise.bound)) / 2)
            wanted = np.where(
                (np.abs(wanted) < size + task.promise.bound) & (not rounds), np.sign(wanted) * size, wanted
            )
        rounds.append(Corrections.towards(offenders, wanted))
        flat[offenders] = working[offenders] - domain.to_working(domain.to_parts(rounds[-1].apply(corrected, domain)))
        overall = moments_of(errors)
        offenders = task.promise.offenders(task.samples, errors, overall, task.promise.measure(errors, overall))
    return Outcome(*stack.finish(rounds), overall, sum(corrections.positions.size for corrections in rounds))
