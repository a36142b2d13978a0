"""Fits a rotation to the principal axes of a set of lines."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import float64, int64

from nnlpzip.codec.bitstream.transforms.rotation import Rotation, count_entries, reflect
from nnlpzip.kernels.jit import kernel

BITS_PER_ENTRY_OVER_ENTROPY = 0.9  # Adaptive coding, and the loss from rounding.
NORMAL_ENTROPY_FACTOR = 4.13  # sqrt(2 pi e): a rounded normal value takes log2 of this times its deviation.
BITS_PER_NAT = 1.44
MAX_VECTOR_SCALE = 2.0**24  # Finer entries would be lost in float32.
_BLAS_LOCK = threading.Lock()


@functools.cache
def _blas_controller() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps `threads=1` true, and the encoder's result independent of the core count."""
    with _BLAS_LOCK, _blas_controller().limit(limits=1, user_api="blas"):
        yield


def covariance_of(lines: np.ndarray) -> np.ndarray:
    """Second moments of `lines`, whose rows are the coordinates and whose columns are observations."""
    lines = lines.astype(float64)
    with one_blas_thread():
        return lines @ lines.T / lines.shape[1]


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances and their column vectors, strongest first."""
    with one_blas_thread():
        variances, vectors = np.linalg.eigh(covariance)
    return np.maximum(variances[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])


def fit_rotation(covariance: np.ndarray, n_lines: int, n_observed: int, noise: float) -> tuple[Rotation, float]:
    """The rotation that saves most on `n_lines` lines quantized with that noise variance, and its net saving."""
    side = len(covariance)
    variances, vectors = principal_axes(covariance)
    variances += noise
    lengths = np.arange(side, 0, -1)
    rest = np.cumsum(variances[::-1])[::-1] / lengths  # The mean variance from each component on.
    harmonic = lengths / np.cumsum(1 / variances[::-1])[::-1]
    # Each vector is scaled and rounded. A finer scale takes more bits, and leaks less into the weak components.
    scales = np.sqrt(np.maximum(n_lines * variances / (12 * harmonic), lengths))[:-1]
    entropies = np.log2(NORMAL_ENTROPY_FACTOR * scales / np.sqrt(lengths[:-1]))
    costs = lengths[:-1] * (entropies + BITS_PER_ENTRY_OVER_ENTROPY)
    log_volumes = np.cumsum(np.log2(variances[:-1])) + lengths[1:] * np.log2(rest[1:])
    chance = np.cumsum(lengths[:-1]) * BITS_PER_NAT * (1 / n_observed - 1 / n_lines)  # What a sample shows by luck.
    unrotated_log_volume = np.log2(np.diag(covariance) + noise).sum()
    savings = (unrotated_log_volume - log_volumes - 2 * chance) * n_lines / 2 - np.cumsum(costs)
    rank = int(savings.argmax()) + 1
    entries = np.empty(count_entries(side, rank), int64)
    strongest = np.ascontiguousarray(vectors[:, :rank])
    _round_vectors(strongest, np.minimum(scales, MAX_VECTOR_SCALE), entries, np.empty((2, side)))
    return Rotation(side, rank, entries), float(savings[rank - 1])


@kernel
def _round_vectors(vectors: np.ndarray, scales: np.ndarray, entries: np.ndarray, work: np.ndarray) -> None:
    """Each column is rounded as the reflections before it, already rounded, have left it."""
    side = len(vectors)
    at = 0
    for component in range(vectors.shape[1]):
        length = side - component
        for i in range(length):
            entries[at + i] = round(vectors[component + i, component] * scales[component])
        reflect(entries[at : at + length], vectors, work)
        at += length
