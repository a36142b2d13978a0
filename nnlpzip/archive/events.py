"""What long jobs tell whoever started them."""

from typing import Protocol


class Observer(Protocol):
    def advance(self, n_bytes: int) -> None:
        """That much more of the input is done."""

    def note(self, name: str, message: str) -> None:
        """Something that the user should know, though all is well."""

    def fail(self, name: str, problem: BaseException | str) -> None:
        """Something was lost or left undone, and the job goes on."""
