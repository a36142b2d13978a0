"""Finds the step that uses up a budget, from what is expected at three steps around a trial one."""

import math
import struct

import numpy as np

from nnlpzip.codec.encoder.rate.forecasts import COARSER, FINER, MIDDLE, SPREAD, TINY
from nnlpzip.kernels.jit import kernel

MIN_STEP = 1e-4  # A float16 holds the steps from this
MAX_STEP = 6e4  # to this well.
# Slopes are in octaves of a forecast for each factor of SPREAD. A flatter one would send the step too far.
MIN_RISING_SLOPE = 0.02  # Of an error.
MIN_FALLING_SLOPE = 0.002  # Of bits.
MAX_SPREADS = 12  # One change moves the step by at most this power of SPREAD.


def storable(step: float, least: float = MIN_STEP) -> float:
    """The nearest step that a header can hold."""
    return float(struct.unpack("e", struct.pack("e", min(max(least, step), MAX_STEP)))[0])


def step_change(finer: float, middle: float, coarser: float, budget: float) -> float:
    """The factor on the step that takes a forecast to its budget, if it goes as a power of the step."""
    log_middle = math.log2(max(TINY, middle))
    below = math.log2(max(TINY, finer)) - log_middle
    above = math.log2(max(TINY, coarser)) - log_middle
    wanted = math.log2(max(TINY, budget)) - log_middle
    rising = above >= below
    slope = above if (wanted > 0) == rising else -below
    slope = max(MIN_RISING_SLOPE, slope) if rising else min(-MIN_FALLING_SLOPE, slope)
    return float(SPREAD ** min(max(-MAX_SPREADS, wanted / slope), MAX_SPREADS))


def total_step_change(expected: np.ndarray, budget: float) -> float:
    """`step_change` for the sum of the passes' forecasts."""
    finer, middle, coarser = expected.sum(0).tolist()
    return step_change(finer, middle, coarser, budget)


def step_changes(expected: np.ndarray, budgets: np.ndarray) -> np.ndarray:
    """`step_change` for forecasts (..., 3)."""
    columns = *expected.reshape(-1, 3).T.tolist(), budgets.ravel().tolist()
    return np.array(list(map(step_change, *columns))).reshape(budgets.shape)


@kernel
def _move(expected: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for index in range(len(result)):
        middle = expected[index, MIDDLE] + TINY
        for column in range(result.shape[1]):
            place = places[min(index, len(places) - 1), column]
            side = expected[index, COARSER if place > 0 else FINER] + TINY
            result[index, column] = middle * (side / middle) ** abs(place)


def moved(expected: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each pass's expectation at other steps, given as powers of SPREAD in one row for each pass, or for all."""
    result = np.empty((len(expected), places.shape[1]))
    _move(expected, places, result)
    return result


def refined(step: float, expected: np.ndarray, budget: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
    """The step that should use up the budget, from one that is close already, and what is expected around it."""
    return changed(step, expected, total_step_change(expected, budget), least)


def changed(step: float, expected: np.ndarray, change: float, least: float) -> tuple[float, np.ndarray]:
    """The step times `change`, as far as the forecast reaches, and what is expected around it."""
    final = storable(step * min(max(change, 1 / SPREAD), SPREAD), least)
    place = math.log(final / step, SPREAD)
    return final, moved(expected, np.array([[place - 1, place, place + 1]]))
