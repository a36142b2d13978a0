"""Tells the user which arrays of a file the target does not reach, and why."""

from collections import defaultdict
from collections.abc import Sequence

_MAX_NAMES = 8


class LeftAlone:
    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, reason: str) -> None:
        self._names[reason].append(name or "its samples")

    def notes(self) -> list[str]:
        """One for each reason."""
        return [f"left alone ({reason}): {listed(names)}" for reason, names in self._names.items()]


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MAX_NAMES])
    n_more = len(names) - _MAX_NAMES
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown
