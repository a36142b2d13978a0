"""Lets a front end say that kernels are being compiled, without importing numba to ask."""

from collections.abc import Callable

_listeners: list[Callable[[], None]] = []


def on_compile(listener: Callable[[], None]) -> None:
    """Call `listener` once, before the next kernel is compiled. It replaces any earlier listener."""
    _listeners[:] = [listener]


def announce() -> None:
    while _listeners:
        _listeners.pop()()
