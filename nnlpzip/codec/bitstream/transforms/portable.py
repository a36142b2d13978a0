"""Elementary functions that give the same bits on every machine: only IEEE +, -, *, / and square roots."""

import math

import numpy as np

from nnlpzip.codec.bitstream.constants import OCTAVE_STEPS, SINE_SERIES_ORDER


def _powers() -> np.ndarray:
    ratio = 2.0
    for _ in range(OCTAVE_STEPS.bit_length() - 1):
        ratio = math.sqrt(ratio)
    return np.cumprod([1.0] + [ratio] * (OCTAVE_STEPS - 1))


POWERS = _powers()  # 2**(i / OCTAVE_STEPS)


def power_of_two(codes: np.ndarray | int) -> np.ndarray:
    """2**(codes / OCTAVE_STEPS)"""
    return np.ldexp(POWERS[codes % OCTAVE_STEPS], codes // OCTAVE_STEPS)


def sine_of_turns(numerators: np.ndarray, denominator: int) -> np.ndarray:
    """sin(2 pi numerators / denominator) for integers, by a Taylor series on a quarter turn."""
    half_turns, rest = np.divmod(2 * numerators, denominator)
    angle = np.minimum(rest, denominator - rest) / denominator * math.pi
    square = angle * angle
    series = np.ones(angle.shape)
    for order in range(SINE_SERIES_ORDER, 0, -2):
        series = 1 - series * square / (order * (order + 1))
    return angle * series * (1 - 2 * (half_turns % 2))


def cosine_of_turns(numerators: np.ndarray, denominator: int) -> np.ndarray:
    return sine_of_turns(4 * numerators + denominator, 4 * denominator)
