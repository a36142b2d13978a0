"""Every error that nnlpzip raises on purpose. Each message is written for the user."""

import importlib
import os
from types import ModuleType


class NnlpzipError(Exception):
    """The base of all nnlpzip's errors."""


class ArgumentError(NnlpzipError, ValueError):
    """An option is out of range or conflicts with another."""


class InputError(NnlpzipError, ValueError):
    """The data to compress cannot be read or is not supported."""


class InputChangedError(InputError):
    """A file changed while it was being compressed, or read lazily."""


class CorruptError(NnlpzipError, ValueError):
    """Compressed data is damaged, or is not nnlpzip's."""


class TruncatedError(CorruptError):
    """Compressed data ends too early."""


class LimitError(NnlpzipError, ValueError):
    """The data is past one of the documented limits."""


class VerifyError(NnlpzipError):
    """What was just written does not restore, or breaks its promise."""


class MissingExtraError(NnlpzipError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"{purpose} needs {module.partition('.')[0]}; {_how_to_install(extra)}") from error


def _how_to_install(extra: str) -> str:
    """Once nnlpzip is installed, from wherever, pip takes its extras from what it has recorded."""
    parent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if os.path.isfile(os.path.join(parent, "pyproject.toml")):  # It runs from its source tree.
        return f"in {parent}, run: pip install '.[{extra}]'"
    return f"run: pip install 'nnlpzip[{extra}]'"
