"""A stream is padded to whole blocks in a way that costs few bits."""

import functools

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.layers.lapped import Lapped

_MAX_FADE = 256  # Encoder only: the samples over which the padding falls to zero.


@functools.lru_cache(maxsize=16)
def _fade(length: int) -> np.ndarray:
    return (np.cos(np.linspace(0, np.pi / 2, length + 1)[1:]) ** 2).astype(float32)


def extended(signal: np.ndarray, length: int) -> np.ndarray:
    """A copy that goes on smoothly past its end and fades out, which costs fewer bits than a step to zero."""
    end = signal.shape[1]
    n_faded = min(length - end, end - 1, _MAX_FADE)
    mirrored = 2 * signal[:, -1:] - signal[:, end - 1 - n_faded : end - 1][:, ::-1]
    result = np.empty((len(signal), length), float32)
    result[:, :end] = signal
    result[:, end : end + n_faded] = mirrored * _fade(n_faded)
    result[:, end + n_faded :] = 0
    return result


def padded_spectra(lapped: Lapped, signal: np.ndarray) -> list[np.ndarray]:
    return lapped.forward(extended(signal, lapped.padded_length))
