"""The plan for streams: an MDCT whose blocks follow the signal, gains by stretch and band, and a channel rotation.

The blocks of each size, in order of time, form one plane (channel, block, frequency).
"""

import functools
from dataclasses import dataclass
from typing import final

import numpy as np
from numpy import float32, int64

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.plan import MAX_MATRIX_SIDE, Pyramid
from nnlpzip.codec.bitstream.layers.separable import code_rotation
from nnlpzip.codec.bitstream.passes.pyramid import Plane
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.bitstream.transforms.matrices import along_axis
from nnlpzip.codec.bitstream.transforms.portable import OCTAVE_STEPS, power_of_two
from nnlpzip.codec.bitstream.transforms.rotation import Rotation
from nnlpzip.errors import CorruptError

N_BANDS = 13  # Octaves down from the highest frequency; the last takes all that is left.
STRETCH_CODE_STEPS, BAND_CODE_STEPS = 2, 8  # In 64ths of an octave
MAX_STRETCH_CODE, MAX_BAND_CODE = 50 * OCTAVE_STEPS // STRETCH_CODE_STEPS, 40 * OCTAVE_STEPS // BAND_CODE_STEPS
MAX_PADDING = 2  # Blocks may cover this many times the samples, and one smallest block more.


def band_edges(size: int) -> list[int]:
    """Band b of a block takes the bins from `edges[b + 1]` up to `edges[b]`, which for short blocks may be none."""
    return [size >> band for band in range(N_BANDS)] + [0]


@final
@dataclass
class Gains:
    """A coefficient's step is the layer's, times the gain of its channel and stretch or, if less, its band's cap."""

    stretches: np.ndarray  # (channel, stretch)
    bands: np.ndarray  # (channel, band): how far each cap lies below the channel's largest gain.
    overlaps: np.ndarray  # Between stretches, the bits of the widest half overlap, plus one; 0 for none.

    def of_blocks(self, starts: np.ndarray, size: int) -> np.ndarray:
        """To broadcast over (channel, block, frequency)."""
        gains = power_of_two(self.stretches * STRETCH_CODE_STEPS).astype(float32)[:, starts // STRETCH_SAMPLES, None]
        if not self.bands.any():
            return gains
        codes = self.bands.copy()
        lowest = min(size.bit_length(), N_BANDS) - 1  # Bin 0 holds all lower bands, so it takes the least cap.
        codes[:, lowest] = codes[:, lowest:].max(1)
        caps = power_of_two(self.stretches.max(1, keepdims=True) * STRETCH_CODE_STEPS - codes * BAND_CODE_STEPS)
        by_bin = np.repeat(caps.astype(float32)[:, ::-1], -np.diff(band_edges(size))[::-1], axis=1)
        return np.minimum(gains, by_bin[:, None])


class Lapped:
    def __init__(self, shape: tuple[int, ...], size_bits: np.ndarray, quadrature: bool) -> None:
        self.n_channels, self.length = shape
        self.size_bits, self.quadrature = size_bits, quadrature
        self.rotation: Rotation | None = None
        self.gains: Gains | None = None
        sizes = 1 << size_bits
        self._ends = np.cumsum(sizes)
        self.starts = {int(size): (self._ends - sizes)[sizes == size] for size in np.unique(sizes)}
        self.planes = [
            Plane((self.n_channels, len(starts), size), 2, Pyramid.PLAIN, True) for size, starts in self.starts.items()
        ]

    @property
    def n_stretches(self) -> int:
        return -(-self.length // STRETCH_SAMPLES)

    def write(self, stream: Stream) -> None:
        stream.number(len(self.size_bits), 1, self.length)
        stream.numbers(self.size_bits, len(self.size_bits), 0, mdct.MAX_BLOCK_BITS, differences=True)
        stream.number(self.quadrature | (self.rotation is not None) << 1 | (self.gains is not None) << 2, 0, 7)
        self._code_options(stream, self.rotation is not None, self.gains is not None)

    @classmethod
    def read(cls, stream: Stream, shape: tuple[int, ...]) -> "Lapped":
        n_blocks = stream.number(None, 1, -(-shape[-1] >> mdct.MIN_BLOCK_BITS))
        size_bits = stream.numbers(None, n_blocks, mdct.MIN_BLOCK_BITS, mdct.MAX_BLOCK_BITS, differences=True)
        flags, sizes = stream.number(None, 0, 7), 1 << size_bits
        ends = np.cumsum(sizes)
        covers = ends[-1] - sizes[-1] < shape[-1] <= ends[-1] <= MAX_PADDING * shape[-1] + sizes.min()
        if (
            len(shape) != 2
            or sizes.min() > 2 * shape[-1]
            or not covers
            or (ends % sizes).any()
            or (flags & 2 and shape[0] > MAX_MATRIX_SIDE)
        ):
            raise CorruptError("a layer's blocks do not fit its frame")
        lapped = cls(shape, size_bits, bool(flags & 1))
        lapped._code_options(stream, bool(flags & 2), bool(flags & 4))
        return lapped

    def _code_options(self, stream: Stream, rotated: bool, has_gains: bool) -> None:
        if rotated:
            self.rotation = code_rotation(stream, self.n_channels, self.rotation)
        if has_gains:
            given, n_channels = self.gains, self.n_channels
            count, most = n_channels * self.n_stretches, MAX_STRETCH_CODE
            self.gains = Gains(
                stream.numbers(given and given.stretches, count, -most, most, differences=True).reshape(n_channels, -1),
                stream.numbers(given and given.bands, n_channels * N_BANDS, 0, MAX_BAND_CODE).reshape(n_channels, -1),
                stream.numbers(
                    given and given.overlaps, self.n_stretches - 1, 0, mdct.MAX_BLOCK_BITS, differences=True
                ),
            )

    def overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The borders between blocks, and how far the overlap reaches to each side of them."""
        borders = self._ends[:-1]
        halves = (1 << np.minimum(self.size_bits[:-1], self.size_bits[1:])) // 2
        if self.gains is not None:
            between = borders % STRETCH_SAMPLES == 0
            halves[between] = np.minimum(halves[between], 1 << self.gains.overlaps >> 1)
        return borders, halves

    def _block_addresses(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        in_signal = (np.arange(self.n_channels)[:, None] * self._ends[-1] + self.starts[size]).ravel()
        return in_signal, np.arange(in_signal.size, dtype=int64) * size

    def spectra(self, signal: np.ndarray) -> list[np.ndarray]:
        """The planes before gains and rotation."""
        signal = extended(signal, int(self._ends[-1]))
        if self.quadrature:  # This and the reversal below make a sine transform of each imaginary part.
            signal[1::2, 1::2] *= -1
        mdct.fold(signal, signal, *self.overlaps(), inverse=False)
        grids = []
        for plane in self.planes:
            grid, (in_signal, in_grid) = np.empty(plane.shape, float32), self._block_addresses(plane.shape[-1])
            mdct.dct4(signal.reshape(-1), in_signal, grid.reshape(-1), in_grid, plane.shape[-1])
            if self.quadrature:
                grid[1::2] = grid[1::2, :, ::-1]
            grids.append(grid)
        return grids

    def weighted(self, spectra: list[np.ndarray]) -> list[np.ndarray]:
        """The planes after gains and rotation."""
        return [self.rotated(self._with_gains(grid, np.divide, None)) for grid in spectra]

    def rotated(self, grid: np.ndarray) -> np.ndarray:
        return grid if self.rotation is None else along_axis(grid, 0, *self.rotation.matrices)

    def _with_gains(self, grid: np.ndarray, operation: np.ufunc, out: np.ndarray | None) -> np.ndarray:
        if self.gains is None:
            return grid
        return operation(grid, self.gains.of_blocks(self.starts[grid.shape[-1]], grid.shape[-1]), out=out)

    def inverse(self, grids: list[np.ndarray]) -> np.ndarray:
        signal = np.empty((self.n_channels, self._ends[-1]), float32)
        for grid in grids:
            if self.rotation is not None:
                grid = along_axis(grid, 0, *self.rotation.matrices[::-1])
            grid = self._with_gains(grid, np.multiply, grid)
            if self.quadrature:
                grid[1::2] = grid[1::2, :, ::-1]
            in_signal, in_grid = self._block_addresses(grid.shape[-1])
            mdct.dct4(grid.reshape(-1), in_grid, signal.reshape(-1), in_signal, grid.shape[-1])
        mdct.fold(signal, signal, *self.overlaps(), inverse=True)
        if self.quadrature:
            signal[1::2, 1::2] *= -1
        return np.ascontiguousarray(signal[:, : self.length])


@functools.lru_cache(maxsize=16)
def _fade(length: int) -> np.ndarray:
    return (np.cos(np.linspace(0, np.pi / 2, length + 1)[1:]) ** 2).astype(float32)


def extended(signal: np.ndarray, length: int) -> np.ndarray:
    """A copy that goes on smoothly past its end and fades out, which costs fewer bits than a step to zero."""
    result = np.empty((len(signal), length), float32)
    end = signal.shape[1]
    n_faded = min(length - end, end - 1, 256)
    result[:, :end], result[:, end + n_faded :] = signal, 0
    mirrored = 2 * signal[:, -1:] - signal[:, end - 1 - n_faded : end - 1][:, ::-1]
    result[:, end : end + n_faded] = mirrored * _fade(n_faded)
    return result
