"""The attributes of netCDF and HDF5 variables, whose values come in whatever type their writer chose."""

from collections.abc import Mapping

import numpy as np

Attributes = Mapping[str, object]


def numbers_in(value: object) -> np.ndarray:
    numbers = np.ravel(np.asarray(() if value is None else value))
    return numbers if numbers.dtype.kind in "iuf" else np.empty(0)


def text_in(value: object) -> str:
    """Without the padding that C and Fortran leave. Several strings are joined by spaces."""
    if isinstance(value, np.ndarray | list):
        return " ".join(text_in(item) for item in np.ravel(value) if isinstance(item, str | bytes))
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    return value.strip("\0 ") if isinstance(value, str) else ""
