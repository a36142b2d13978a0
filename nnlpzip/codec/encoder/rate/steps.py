"""Finds the step that uses up a budget, from what is expected at three steps around a trial one."""

import math
import struct

import numpy as np

from nnlpzip.codec.encoder.rate.forecasts import SPREAD
from nnlpzip.kernels.jit import kernel

MAX_STEP, MIN_STEP = 6e4, 1e-4  # A float16 holds these well.


def storable(step: float, least: float = MIN_STEP) -> float:
    """The nearest step that a header can hold."""
    return float(struct.unpack("e", struct.pack("e", min(max(least, step), MAX_STEP)))[0])


def step_change(finer: float, middle: float, coarser: float, budget: float) -> float:
    """The factor on the step that takes a forecast to its budget, if it goes as a power of the step."""
    below, above, wanted = (
        math.log2(max(1e-9, value)) - math.log2(max(1e-9, middle)) for value in (finer, coarser, budget)
    )
    slope = above if (wanted > 0) == (above >= below) else -below
    slope = max(0.02, slope) if above >= below else min(-0.002, slope)
    return float(SPREAD ** min(max(-12, wanted / slope), 12))


def step_changes(expected: np.ndarray, budgets: np.ndarray) -> np.ndarray:
    """`step_change` for forecasts (..., 3)."""
    columns = *expected.reshape(-1, 3).T.tolist(), budgets.ravel().tolist()
    return np.array(list(map(step_change, *columns))).reshape(budgets.shape)


@kernel
def _move(expected: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for index in range(len(result)):
        middle = expected[index, 1] + 1e-9
        for column in range(result.shape[1]):
            place = places[min(index, len(places) - 1), column]
            result[index, column] = middle * ((expected[index, 2 * (place > 0)] + 1e-9) / middle) ** abs(place)


def moved(expected: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each pass's expectation at other steps, given as powers of SPREAD in one row for each pass, or for all."""
    result = np.empty((len(expected), places.shape[1]))
    _move(expected, places, result)
    return result


def refined(step: float, expected: np.ndarray, budget: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
    """The step that should use up the budget, from one that is close already, and what is expected around it."""
    finer, middle, coarser = expected.sum(0).tolist()
    final = storable(step * min(max(step_change(finer, middle, coarser, budget), 1 / SPREAD), SPREAD), least)
    place = math.log(final / step, SPREAD)
    return final, moved(expected, np.array([[place - 1, place, place + 1]]))
