"""The least distortion that a rate allows, for sources of unit variance without memory. Each gives (bits, MSE)."""

import math

import numpy as np

Curve = tuple[np.ndarray, np.ndarray]

LAPLACE_LAMBDA = math.sqrt(2)
GRID_STEP = 0.025  # In deviations. The grid hides an MSE of 5e-5, which is 1.5% of the limit at 4 bits.
MAX_GRID_POINTS = 1500
N_ITERATIONS = 300
SLOPES = np.geomspace(0.3, 200, 28)


def gaussian_limit() -> Curve:
    """Equation 11."""
    rates = np.linspace(0, 4.5, 19)
    return rates, 2 ** (-2 * rates)


def laplacian_equations(steps: np.ndarray | None = None) -> Curve:
    """Equations 13 to 15, with the series of equation 15 summed.

    The paper calls this the limit. It is the entropy and the error of rounding to multiples of a step.
    """
    steps = np.geomspace(12, 0.15, 40) if steps is None else steps
    half = LAPLACE_LAMBDA * steps / 2
    outside, ratio = np.exp(-half), np.exp(-2 * half)
    distortions = 2 / LAPLACE_LAMBDA**2 - steps / LAPLACE_LAMBDA * (1 + 1 / np.tanh(half)) * outside
    series = 2 * steps * np.sinh(half) * ratio / (1 - ratio) ** 2
    rates = -(1 - outside) * np.log2(1 - outside) - outside * np.log2(np.sinh(half))
    return rates + LAPLACE_LAMBDA / math.log(2) * series, distortions


def laplacian_limit() -> Curve:
    points = np.arange(-400, 401) * GRID_STEP
    return blahut_arimoto(points, np.exp(-LAPLACE_LAMBDA * np.abs(points)))


def histogram_limit(values: np.ndarray) -> Curve:
    """For values drawn independently from this histogram. A codec that uses their order can do better."""
    unit = values / np.abs(values).max()
    unit = (unit - unit.mean()) / unit.std()
    step = GRID_STEP
    while len((found := np.unique(np.rint(unit / step), return_counts=True))[0]) > MAX_GRID_POINTS:
        step *= 1.5
    return blahut_arimoto(found[0] * step, found[1])


def blahut_arimoto(points: np.ndarray, weights: np.ndarray) -> Curve:
    """R(D) of a source that takes these values with these relative frequencies, one point for each slope."""
    chances = weights / weights.sum()
    # Low rates rebuild values that a sparse source never takes, such as the mean of two.
    outputs = np.union1d(points, np.linspace(-2, 2, 41))
    errors = (points[:, None] - outputs) ** 2
    rates, distortions = [], []
    for slope in SLOPES:
        kernel = np.exp(-np.minimum(slope * errors, 200))  # The floor keeps slow denormals out.
        shares = np.full(len(outputs), 1 / len(outputs))
        for _ in range(N_ITERATIONS):
            shares = np.maximum(shares * ((chances / (kernel @ shares)) @ kernel), 1e-100)
        totals = kernel @ shares
        distortions.append((chances / totals) @ (kernel * errors) @ shares)
        rates.append((-slope * distortions[-1] - chances @ np.log(totals)) / math.log(2))
    return np.array(rates), np.array(distortions)
