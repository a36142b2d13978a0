"""A streaming lossy compressor for float arrays and sample streams.

blob = nnlpzip.compress(array, snr=50)
array = nnlpzip.decompress(blob)
"""

from typing import TYPE_CHECKING

import nnlpzip.kernels.sources  # noqa: F401 (first of all our modules, so that it sees the others being imported)
from nnlpzip.errors import (
    ArgumentError,
    CorruptError,
    InputError,
    LimitError,
    MissingExtraError,
    NnlpzipError,
    TruncatedError,
    VerifyError,
)

if TYPE_CHECKING:
    from nnlpzip.api import LazyArray, compress, decompress, load, open
    from nnlpzip.pipeline.appender import ArrayWriter

__all__ = [
    "ArgumentError",
    "ArrayWriter",
    "CorruptError",
    "InputError",
    "LazyArray",
    "LimitError",
    "MissingExtraError",
    "NnlpzipError",
    "TruncatedError",
    "VerifyError",
    "compress",
    "decompress",
    "load",
    "open",
]


def __getattr__(name: str) -> object:
    """Import NumPy only when it is needed, so that the command line starts quickly."""
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    if name == "ArrayWriter":  # It needs the encoder, which `api` leaves out until it is used.
        from nnlpzip.pipeline.appender import ArrayWriter

        return ArrayWriter
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nnlpzip import api

    globals()[name] = value = getattr(api, name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
