"""The plan for time series: an MDCT whose blocks follow the signal, gains by stretch and band, and a channel rotation.

The blocks of each size, in order of time, form one plane (channel, block, frequency).
"""

from dataclasses import dataclass
from typing import final

import numpy as np
from numpy import float32, int64

from nnlpzip.arrays import STRETCH_SAMPLES
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import (
    BAND_CODE_STEPS,
    MAX_BAND_CODE,
    MAX_MATRIX_SIDE,
    MAX_MDCT_FLAGS,
    MAX_MDCT_PADDING,
    MAX_STRETCH_CODE,
    MDCT_GAINS_FLAG,
    MDCT_QUADRATURE_FLAG,
    MDCT_ROTATION_FLAG,
    N_BANDS,
    STRETCH_CODE_STEPS,
)
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.layers.separable import read_rotation, write_rotation
from nnlpzip.codec.bitstream.passes.pyramid import Plane
from nnlpzip.codec.bitstream.transforms import mdct
from nnlpzip.codec.bitstream.transforms.portable import power_of_two
from nnlpzip.codec.bitstream.transforms.rotation import Rotation
from nnlpzip.errors import CorruptError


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

    @classmethod
    def zeros(cls, n_channels: int, n_stretches: int) -> "Gains":
        stretches = np.zeros((n_channels, n_stretches), int64)
        bands = np.zeros((n_channels, N_BANDS), int64)
        return cls(stretches, bands, np.zeros(n_stretches - 1, int64))

    def coded(self, stream: EntropyStream) -> "Gains":
        """Write these gains, or read some of the same shape. Return them as the decoder gets them."""
        stretches = stream.numbers(
            self.stretches, self.stretches.size, -MAX_STRETCH_CODE, MAX_STRETCH_CODE, differences=True
        )
        bands = stream.numbers(self.bands, self.bands.size, 0, MAX_BAND_CODE)
        overlaps = stream.numbers(self.overlaps, self.overlaps.size, 0, constants.MAX_BLOCK_BITS, differences=True)
        return Gains(stretches.reshape(self.stretches.shape), bands.reshape(self.bands.shape), overlaps)

    def of_blocks(self, starts: np.ndarray, size: int) -> np.ndarray:
        """To broadcast over (channel, block, frequency)."""
        by_stretch = power_of_two(self.stretches * STRETCH_CODE_STEPS).astype(float32)
        by_block = by_stretch[:, starts // STRETCH_SAMPLES, None]
        if not self.bands.any():
            return by_block
        return np.minimum(by_block, self._caps_by_bin(size)[:, None])

    def _caps_by_bin(self, size: int) -> np.ndarray:
        codes = self.bands.copy()
        lowest = min(size.bit_length(), N_BANDS) - 1  # Bin 0 holds all lower bands, so it takes the least cap.
        codes[:, lowest] = codes[:, lowest:].max(1)
        largest = self.stretches.max(1, keepdims=True)
        caps = power_of_two(largest * STRETCH_CODE_STEPS - codes * BAND_CODE_STEPS).astype(float32)
        n_bins = -np.diff(band_edges(size))
        return np.repeat(caps[:, ::-1], n_bins[::-1], axis=1)


def _blocks_fit(sizes: np.ndarray, length: int) -> bool:
    """Whether these blocks, end to end, are a legal cover of `length` samples."""
    ends = np.cumsum(sizes)
    smallest = sizes.min()
    if (ends % sizes).any():  # Each starts at a multiple of its size.
        return False
    if not ends[-1] - sizes[-1] < length <= ends[-1]:  # The last holds the last sample.
        return False
    longest_allowed = MAX_MDCT_PADDING * length
    return bool(smallest <= longest_allowed and ends[-1] <= longest_allowed + smallest)


class Lapped:
    """The arrangement of (channel, time) as one plane for each size of block."""

    def __init__(self, shape: tuple[int, ...], size_bits: np.ndarray, quadrature: bool) -> None:
        self.n_channels, self.length = shape
        self.size_bits = size_bits
        self.quadrature = quadrature  # Each odd channel is the imaginary part of the one before.
        self.rotation: Rotation | None = None
        self.gains: Gains | None = None
        sizes = 1 << size_bits
        self._ends = np.cumsum(sizes)
        self.padded_length = int(self._ends[-1])
        all_starts = self._ends - sizes
        self.starts = {int(size): all_starts[sizes == size] for size in np.unique(sizes)}
        self.planes = [
            Plane((self.n_channels, len(starts), size), 2, Pyramid.PLAIN, True) for size, starts in self.starts.items()
        ]

    @property
    def n_stretches(self) -> int:
        return -(-self.length // STRETCH_SAMPLES)

    def write(self, stream: EntropyStream) -> None:
        n_blocks = len(self.size_bits)
        stream.number(n_blocks, 1, self.length)
        stream.numbers(self.size_bits, n_blocks, constants.MIN_BLOCK_BITS, constants.MAX_BLOCK_BITS, differences=True)
        flags = MDCT_QUADRATURE_FLAG if self.quadrature else 0
        if self.rotation is not None:
            flags |= MDCT_ROTATION_FLAG
        if self.gains is not None:
            flags |= MDCT_GAINS_FLAG
        stream.number(flags, 0, MAX_MDCT_FLAGS)
        if self.rotation is not None:
            write_rotation(stream, self.rotation)
        if self.gains is not None:
            self.gains = self.gains.coded(stream)

    @classmethod
    def read(cls, stream: EntropyStream, shape: tuple[int, ...]) -> "Lapped":
        length = shape[-1]
        max_blocks = -(-length >> constants.MIN_BLOCK_BITS)
        n_blocks = stream.number(None, 1, max_blocks)
        size_bits = stream.numbers(None, n_blocks, constants.MIN_BLOCK_BITS, constants.MAX_BLOCK_BITS, differences=True)
        flags = stream.number(None, 0, MAX_MDCT_FLAGS)
        rotation_too_large = flags & MDCT_ROTATION_FLAG and shape[0] > MAX_MATRIX_SIDE
        if len(shape) != 2 or rotation_too_large or not _blocks_fit(1 << size_bits, length):
            raise CorruptError("a layer's blocks do not fit its frame")
        lapped = cls(shape, size_bits, bool(flags & MDCT_QUADRATURE_FLAG))
        if flags & MDCT_ROTATION_FLAG:
            lapped.rotation = read_rotation(stream, lapped.n_channels)
        if flags & MDCT_GAINS_FLAG:
            lapped.gains = Gains.zeros(lapped.n_channels, lapped.n_stretches).coded(stream)
        return lapped

    def overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The borders between blocks, and how far the overlap reaches to each side of them."""
        borders = self._ends[:-1]
        halves = (1 << np.minimum(self.size_bits[:-1], self.size_bits[1:])) // 2
        if self.gains is not None:
            between_stretches = borders % STRETCH_SAMPLES == 0
            widest = (1 << self.gains.overlaps) >> 1
            halves[between_stretches] = np.minimum(halves[between_stretches], widest)
        return borders, halves

    def _block_addresses(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each block of that size starts, in the flat padded signal and in its flat plane."""
        in_signal = (np.arange(self.n_channels)[:, None] * self.padded_length + self.starts[size]).ravel()
        return in_signal, np.arange(in_signal.size, dtype=int64) * size

    def forward(self, padded: np.ndarray) -> list[np.ndarray]:
        """The planes before gains and rotation. The signal has `padded_length` samples, and is spoilt."""
        if self.quadrature:  # This and the reversal below make a sine transform of each imaginary part.
            padded[1::2, 1::2] *= -1
        mdct.fold(padded, padded, *self.overlaps(), inverse=False)
        grids = []
        for plane in self.planes:
            size = plane.shape[-1]
            grid = np.empty(plane.shape, float32)
            in_signal, in_grid = self._block_addresses(size)
            mdct.dct4(padded.reshape(-1), in_signal, grid.reshape(-1), in_grid, size)
            if self.quadrature:
                grid[1::2] = grid[1::2, :, ::-1]
            grids.append(grid)
        return grids

    def weighted(self, spectra: list[np.ndarray]) -> list[np.ndarray]:
        """The planes after gains and rotation."""
        grids = []
        for grid in spectra:
            if self.gains is not None:
                size = grid.shape[-1]
                grid = grid / self.gains.of_blocks(self.starts[size], size)
            grids.append(self.rotated(grid))
        return grids

    def rotated(self, grid: np.ndarray) -> np.ndarray:
        return grid if self.rotation is None else self.rotation.along(grid, 0)

    def inverse(self, grids: list[np.ndarray]) -> np.ndarray:
        """Undo `weighted` and `forward`, and cut off the padding. The planes may be spoilt."""
        signal = np.empty((self.n_channels, self.padded_length), float32)
        for grid in grids:
            size = grid.shape[-1]
            if self.rotation is not None:
                grid = self.rotation.along(grid, 0, inverse=True)
            if self.gains is not None:
                grid *= self.gains.of_blocks(self.starts[size], size)
            if self.quadrature:
                grid[1::2] = grid[1::2, :, ::-1]
            in_signal, in_grid = self._block_addresses(size)
            mdct.dct4(grid.reshape(-1), in_grid, signal.reshape(-1), in_signal, size)
        mdct.fold(signal, signal, *self.overlaps(), inverse=True)
        if self.quadrature:
            signal[1::2, 1::2] *= -1
        return np.ascontiguousarray(signal[:, : self.length])
