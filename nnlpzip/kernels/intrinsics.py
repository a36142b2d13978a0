"""Single machine instructions for kernels, which numba has but does not publish."""

from typing import Any

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
from numba.cpython.unsafe import numbers

leading_zeros: Any = numbers.leading_zeros  # Of an integer, in its own width.
