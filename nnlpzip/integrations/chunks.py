"""What the Zarr and numcodecs codecs share: their options, and the coding of one chunk."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from nnlpzip.api import compress_with
from nnlpzip.arrays import ArrayTraits
from nnlpzip.errors import ArgumentError
from nnlpzip.settings import Effort, Settings, Target

# These only move values, or turn them into a row of bytes, which is kept exact.
HARMLESS_FILTERS = ("transpose", "reshape", "shuffle", "vlen-utf8", "vlen-bytes")


@dataclass(frozen=True)
class ChunkOptions:
    settings: Settings
    fill_values: tuple[float, ...]  # A complex one as its two parts.
    filters: tuple[str, ...] = ()  # Those before the codec that change values.

    @classmethod
    def from_keywords(
        cls,
        max_error: float | None = None,
        rel_error: float | None = None,
        lossless: bool = False,
        effort: Effort = "default",
        fill_values: Iterable[complex] = (),
        **others: object,
    ) -> "ChunkOptions":
        if others or (max_error is None and rel_error is None and not lossless):
            raise ArgumentError(
                f"give max_error, rel_error or lossless{', not ' + ', '.join(others) if others else ''}: "
                "no other target holds when a chunk is written in parts"
            )
        target = Target.from_keywords(max_error=max_error, rel_error=rel_error, lossless=lossless)
        return cls(Settings(target, effort, "cpu", repeatable=True), _finite_parts(fill_values))

    def to_keywords(self) -> dict[str, Any]:
        """As JSON, with the defaults left out."""
        keywords: dict[str, Any] = self.settings.target.keywords
        if self.settings.effort != "default":
            keywords["effort"] = self.settings.effort
        if self.fill_values:
            keywords["fill_values"] = list(self.fill_values)
        return keywords

    def with_fill_value(self, fill_value: object) -> "ChunkOptions":
        """For an array of that fill value, which may be of any type."""
        if not self._is_lossy or not _is_number(fill_value):
            return self
        return replace(self, fill_values=_finite_parts((*self.fill_values, fill_value)))

    def after_filters(self, names: Iterable[str]) -> "ChunkOptions":
        changing = [name for name in names if name not in HARMLESS_FILTERS]
        return replace(self, filters=tuple(dict.fromkeys(changing)))

    def check_filters(self) -> None:
        if self.filters and self._is_lossy:
            raise ArgumentError(
                f"{self.settings.target.metric} cannot hold after a filter ({', '.join(self.filters)}), "
                "since it would apply to the filter's output; leave the filter out, or use lossless=True"
            )

    def encode(self, chunk: np.ndarray, *, exact: bool = False) -> bytes:
        """On one thread, since the caller spreads chunks over its own."""
        self.check_filters()
        traits = ArrayTraits(fill_values=self.fill_values, exact=exact)
        return compress_with(chunk, self.settings, threads=1, traits=traits)

    @property
    def _is_lossy(self) -> bool:
        return self.settings.target.metric != "lossless"


def _is_number(value: object) -> bool:
    return isinstance(value, Number | np.bool_) and not isinstance(value, np.timedelta64)


def _finite_parts(values: Iterable[Any]) -> tuple[float, ...]:
    """NaN and infinities are always exact, and JSON cannot hold them."""
    if not isinstance(values, Iterable):
        raise ArgumentError(f"fill_values must be a list of numbers, not {values!r}")
    parts = []
    for value in values:
        try:
            parts += [float(value.real), float(value.imag)] if np.iscomplexobj(value) else [float(value)]
        except (TypeError, ValueError, OverflowError):
            raise ArgumentError(f"fill_values must hold numbers, not {value!r}") from None
    return tuple(dict.fromkeys(filter(math.isfinite, parts)))
