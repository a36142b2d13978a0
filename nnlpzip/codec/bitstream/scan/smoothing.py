"""Takes some noise off a scanned plane, once all of it is known.

A cell that was rebuilt too high makes those that it helped to predict come out lower than expected. So their surprises
tell of its error, and a filter on them is the Wiener filter, with a strength that follows the local scale.
"""

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.scan.constants import MAX_SMOOTHING_CODE, N_NEAR, SMOOTHING_UNIT
from nnlpzip.codec.bitstream.scan.layout import ScanLayout
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import LANES, load, splat, store

N_SMOOTHING_TAPS = 1 + N_NEAR


def smoothing_offsets(layout: ScanLayout) -> np.ndarray:
    """Of the cell itself, and of those that have it as a near neighbour."""
    return np.append(0, -layout.offsets[:N_NEAR])


def code_smoothing(stream: EntropyStream, codes: np.ndarray | None) -> np.ndarray:
    """A decoder gives None."""
    return stream.numbers(codes, N_SMOOTHING_TAPS, -MAX_SMOOTHING_CODE, MAX_SMOOTHING_CODE)


def smooth(values: np.ndarray, surprises: np.ndarray, layout: ScanLayout, codes: np.ndarray, step: float) -> None:
    used = codes != 0
    weights = (codes[used] / SMOOTHING_UNIT).astype(float32)
    _smooth(values, surprises, smoothing_offsets(layout)[used], weights, float32(step), layout.margin)


@kernel
def _smooth(
    values: np.ndarray, surprises: np.ndarray, offsets: np.ndarray, weights: np.ndarray, step: float, margin: int
) -> None:
    for at in range(margin, values.size - margin, LANES):
        move = splat(0, float32)
        for tap in range(uint64(offsets.size)):
            move += load(surprises, at + offsets[tap]) * weights[tap]
        store(values, at, load(values, at) + move * step)
