"""What the best effort compares."""

from typing import NamedTuple

from nnlpzip.codec.encoder.promises.verification import FinishedStack
from nnlpzip.codec.encoder.task import Task


class StackTrial(NamedTuple):
    task: Task
    found: FinishedStack | None
    cost: float  # Bytes, or under a budget the rms error.


def cheapest(trials: list[StackTrial]) -> StackTrial:
    return min(trials, key=lambda trial: trial.cost)
