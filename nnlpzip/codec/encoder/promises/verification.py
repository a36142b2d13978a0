"""Verifies a stack on the values that it decodes to, and corrects those that break the promise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nnlpzip.arrays import Rule
from nnlpzip.codec.bitstream.constants import CORRECTION_CODES_PER_OCTAVE, MAX_CORRECTION_CODE, MAX_CORRECTION_ROUNDS
from nnlpzip.codec.bitstream.layers.corrections import Corrections
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.frame import Moments
from nnlpzip.codec.encoder.layers.stack import Stack
from nnlpzip.codec.encoder.promises.limits import Limit
from nnlpzip.codec.encoder.statistics import Summary, moments_of
from nnlpzip.codec.encoder.task import Task


class FinishedStack(NamedTuple):
    """A stack that keeps its promise, with its corrections, in bytes."""

    outline: Outline
    stream: bytes
    errors: Moments
    n_corrections: int = 0
    rule: Rule = Rule.TARGET
    estimate: np.ndarray | None = None  # With the corrections.

    @property
    def n_bytes(self) -> int:
        writer = Writer()
        self.outline.write(writer)
        return len(writer) + len(self.stream)


@dataclass(frozen=True)
class Measurement:
    """The errors that a stack decodes to, before any corrections."""

    task: Task
    stack: Stack
    errors: np.ndarray
    overall: Moments
    by_limit: dict[Limit, Summary]

    @cached_property
    def offenders(self) -> np.ndarray:
        """The flat positions of the cells to correct."""
        return self.task.promise.offenders(self.task.samples, self.errors, self.overall, self.by_limit)


def measure(task: Task, stack: Stack) -> Measurement:
    assert stack.estimate is not None
    errors = task.samples.errors(stack.estimate)
    overall = moments_of(errors)
    return Measurement(task, stack, errors, overall, task.promise.summaries(errors, overall))


def finish(task: Task, measurement: Measurement, cells: np.ndarray | None = None) -> FinishedStack | None:
    """Correct those cells or else the offenders; None if that does not suffice. Changes `measurement.errors`."""
    stack = measurement.stack
    errors = measurement.errors
    overall = measurement.overall
    if overall.count != task.samples.moments.count:  # The estimate overflowed, and its errors are not numbers.
        return None
    assert stack.estimate is not None
    offenders = measurement.offenders if cells is None else cells
    promise = task.promise
    domain = task.domain
    flat_working = task.samples.working.reshape(-1)
    flat_errors = errors.reshape(-1)
    rounds: list[Corrections] = []
    corrected = stack.estimate.copy() if offenders.size else stack.estimate
    while offenders.size:
        if len(rounds) == MAX_CORRECTION_ROUNDS:
            return None
        wanted = flat_errors[offenders]
        if promise.bound is not None and not promise.forbidden:
            wanted = _of_one_size(wanted, promise.bound, is_first_round=not rounds)
        corrections = _corrections_towards(offenders, wanted)
        rounds.append(corrections)
        decoded = domain.to_parts(corrections.apply(corrected, domain))
        flat_errors[offenders] = flat_working[offenders] - domain.to_working(decoded)
        overall = moments_of(errors)
        offenders = promise.offenders(task.samples, errors, overall, promise.summaries(errors, overall))
    outline, stream = stack.finish(rounds)
    n_corrections = sum(corrections.positions.size for corrections in rounds)
    return FinishedStack(outline, stream, overall, n_corrections, estimate=corrected)


def verified(task: Task, stack: Stack) -> FinishedStack | None:
    return finish(task, measure(task, stack))


def _of_one_size(errors: np.ndarray, bound: float, is_first_round: bool) -> np.ndarray:
    """Corrections of one size are cheaper, and bring most errors within a bound. Later rounds take those left."""
    size = 2 ** (np.floor(2 * np.log2(2 * bound)) / 2)  # Twice the bound, rounded down to half an octave.
    will_do = (np.abs(errors) < size + bound) & is_first_round
    return np.where(will_do, np.sign(errors) * size, errors)


def _corrections_towards(positions: np.ndarray, errors: np.ndarray) -> Corrections:
    """The corrections nearest to `errors`, none of which is zero."""
    octaves = np.log2(np.abs(errors, dtype=np.float64))
    codes = np.rint(octaves * CORRECTION_CODES_PER_OCTAVE).clip(-MAX_CORRECTION_CODE, MAX_CORRECTION_CODE)
    return Corrections(positions, codes.astype(np.int64), errors < 0)
