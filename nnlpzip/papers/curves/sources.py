"""What a curve is measured on, and how one point of it is measured."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnlpzip.api import compress, decompress
from nnlpzip.errors import InputError
from nnlpzip.papers.curves import limits
from nnlpzip.papers.curves.chart import Line, Role
from nnlpzip.training.excerpts import Excerpt, excerpts_of

# Gives a file and the values that a decoder makes of it, for some values and a rate.
RoundTrip = Callable[[np.ndarray, float], tuple[bytes, np.ndarray]]


@dataclass(frozen=True)
class CurveSource:
    name: str
    excerpt: Excerpt
    limits: list[Line]

    def measure(self, label: str, round_trip: RoundTrip, rates: Iterable[float], role: Role = "measured") -> Line:
        values = self.excerpt.values
        ordinary = self.excerpt.ordinary
        peak = np.abs(ordinary).max()  # Dividing by it keeps squares from overflowing.
        variance = np.var(ordinary / peak)
        points = []
        for rate in rates:
            file, decoded = round_trip(values, float(rate))
            error = np.mean((decoded[self.excerpt.is_ordinary] / peak - ordinary / peak) ** 2)
            points.append((8 * len(file) / values.size, error / variance))
        return Line(label, role, *np.array(sorted(points)).T)

    def default_codec(self, rates: Iterable[float]) -> Line:
        return self.measure("nnlpzip's default codec", through_file(), rates, "default codec")


def through_file(**options: Any) -> RoundTrip:
    """`options` are keywords of `compress`."""

    def round_trip(values: np.ndarray, rate: float) -> tuple[bytes, np.ndarray]:
        file = compress(values, bits=rate, **options)
        return file, decompress(file)

    return round_trip


def gaussian(n_samples: int, seed: int) -> CurveSource:
    values = np.random.default_rng(seed).standard_normal(n_samples)
    return _generated("Gaussian", values, [Line("limit (equation 11)", "limit", *limits.gaussian_limit())])


def laplacian(n_samples: int, seed: int) -> CurveSource:
    values = np.random.default_rng(seed).laplace(0, 1 / limits.LAPLACE_LAMBDA, n_samples)
    equations = Line("equations 13 to 15", "formula", *limits.laplacian_equations())
    return _generated(
        "Laplacian", values, [equations, Line("limit (Blahut-Arimoto)", "limit", *limits.laplacian_limit())]
    )


def _generated(name: str, values: np.ndarray, lines: list[Line]) -> CurveSource:
    return CurveSource(name, Excerpt(values.astype(np.float32), np.ones(values.shape, bool)), lines)


def from_file(file: Path, name: str, n_samples: int) -> CurveSource:
    """The start of the file's largest array."""
    excerpt = max(excerpts_of(file, n_samples), key=lambda excerpt: excerpt.values.size, default=None)
    if excerpt is None:
        raise InputError("it holds no samples that vary")
    limit = Line("limit for these values in random order", "limit", *limits.histogram_limit(excerpt.ordinary))
    return CurveSource(name, excerpt, [limit])
