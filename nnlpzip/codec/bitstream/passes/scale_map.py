"""The scale map tells each cell of a plain plane what magnitude to expect. It is a product of one profile per axis."""

import functools

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.constants import MAX_PROFILE_CODE, OCTAVE_STEPS, PROFILE_CODES_PER_OCTAVE
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.transforms.portable import power_of_two

_ALL_CODES = np.arange(-MAX_PROFILE_CODE, MAX_PROFILE_CODE + 1)
_FACTORS = power_of_two(_ALL_CODES * (OCTAVE_STEPS // PROFILE_CODES_PER_OCTAVE)).astype(float32)

Profiles = list[np.ndarray | None]  # For each axis, the codes of its scales.


def code_scale_map(
    stream: EntropyStream, shape: tuple[int, ...], profiles: Profiles | None, step: float
) -> np.ndarray | None:
    """Code the profiles, and return their product over the plane; None if there are none."""
    wanted = profiles or [None] * len(shape)
    present = sum(1 << axis for axis, profile in enumerate(wanted) if profile is not None)
    present = stream.number(present if stream.encoding else None, 0, (1 << len(shape)) - 1)
    if not present:
        return None
    factors = []
    for axis, length in enumerate(shape):
        codes = np.zeros(length, np.int64)
        if present >> axis & 1:
            codes = stream.numbers(wanted[axis], length, -MAX_PROFILE_CODE, MAX_PROFILE_CODE, differences=True)
        factors.append(_FACTORS[codes + MAX_PROFILE_CODE])
    factors[0] *= float32(step)
    return functools.reduce(np.multiply.outer, factors)
