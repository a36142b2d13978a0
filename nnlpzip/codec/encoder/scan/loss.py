"""What a scan's examples would cost under some weights, in torch."""

from typing import NamedTuple

import numpy as np
import torch

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import ALPHABET, BYTE_UNIT, INPUT_ZERO, N_SHAPES, SCALES_PER_OCTAVE
from nnlpzip.codec.bitstream.scan.constants import GATE_GAIN, SCAN_SCALE_OUTPUT, SHAPES_PER_OUTPUT
from nnlpzip.codec.bitstream.scan.weights import rounding_frequencies
from nnlpzip.codec.encoder.passes.costs import STUDENT_FREEDOM
from nnlpzip.codec.encoder.passes.density import residual_bits
from nnlpzip.codec.encoder.scan.examples import BASE_LABEL, RESIDUAL_LABEL, ScanExamples

MAX_ACTIVATION = constants.MAX_BYTE / BYTE_UNIT
ROUNDING_INPUT = -1  # The input that marks plain rounding.
N_SMALL_SCALES = 28  # Below this scale, what an index costs is far from what a density says.
LEAST_FREQUENCY = 4  # Rarer symbols have been rounded too coarsely to show a slope.
ANCHOR = 0.3  # The weight of a second loss, which keeps small scales true.
LAPLACE_BITS = 1.8  # For a miss of one scale. It suits a normal density of that deviation.
MOST_LAPLACE_BITS = 30
SAFE_SUM = 12.0  # The codec wraps a sum at 16.
EXCESS_BITS = 0.5  # For each unit by which a sum passes that.
LEAK = 0.1  # The slope that is left past the last shape, so that an output there can come back.


class _Rows(NamedTuple):
    inputs: torch.Tensor
    operands: torch.Tensor
    residuals: torch.Tensor
    base_octaves: torch.Tensor


class ScanLoss:
    """Holds the examples on a device, in the given order."""

    def __init__(self, examples: ScanExamples, order: np.ndarray, device: torch.device) -> None:
        inputs, operands, labels = (torch.from_numpy(table[order]).to(device) for table in examples[:3])
        mantissas, exponents = torch.frexp(labels[:, BASE_LABEL])
        base_octaves = exponents + 2 * mantissas - 2  # The codec's logarithm is linear between powers of two.
        self._rows = _Rows(inputs, operands.mul_(GATE_GAIN), labels[:, RESIDUAL_LABEL].contiguous(), base_octaves)
        is_rounded = inputs[:, ROUNDING_INPUT] > INPUT_ZERO
        self._has_rounding = bool(is_rounded.any())
        self._has_trellis = not is_rounded.all()
        self._slopes = torch.tensor(_rounding_slopes(), dtype=torch.float32, device=device)

    def of(self, layers: list[torch.Tensor], rows: slice) -> torch.Tensor:
        """Its gradient is that of the mean bits of those examples."""
        inputs, operands, residuals, base_octaves = (table[rows] for table in self._rows)
        outputs, excess_bits = _outputs(layers, inputs)
        misses = residuals - (outputs * operands).sum(1)
        scale, shape = outputs[:, SCAN_SCALE_OUTPUT:].unbind(1)
        shape = shape * SHAPES_PER_OUTPUT
        shape = torch.lerp(shape.clamp(0.5, N_SHAPES - 1.5), shape, LEAK)
        octaves = base_octaves + scale
        scales = (octaves.detach() - constants.LOWEST_OCTAVE) * SCALES_PER_OCTAVE - 0.5
        is_small = scales < N_SMALL_SCALES
        is_rounded = inputs[:, ROUNDING_INPUT] > INPUT_ZERO
        bits = torch.zeros_like(misses)
        if self._has_trellis:
            bits = bits + torch.where(is_small & ~is_rounded, ANCHOR * _unfloored_bits(misses.detach(), octaves), 0)
        if self._has_rounding:  # The tables guide a small scale and its shape, and the density only the mean.
            is_tabled = is_small & is_rounded
            slopes = self._slopes_at(scales, shape.detach(), misses.detach()) * is_tabled[:, None]
            bits = bits + slopes[:, 0] * scale + slopes[:, 1] * shape
            scale, shape = (torch.where(is_tabled, output.detach(), output) for output in (scale, shape))
        return (bits + residual_bits(misses, base_octaves.exp2(), scale, shape)).mean() + excess_bits

    def _slopes_at(self, scales: torch.Tensor, shapes: torch.Tensor, misses: torch.Tensor) -> torch.Tensor:
        places = (scales, shapes - 0.5, (misses / 2).round().abs())
        indices = (
            place.nan_to_num().clamp(0, side - 1).long()
            for place, side in zip(places, self._slopes.shape, strict=False)
        )
        return self._slopes[tuple(indices)]


def _unfloored_bits(misses: torch.Tensor, scale_octaves: torch.Tensor) -> torch.Tensor:
    """Under a Laplace density. The usual one is blind to scales far below a step, though the tables are not."""
    octaves = scale_octaves.clamp(min=constants.LOWEST_OCTAVE - 1)
    return octaves + (misses.abs() * torch.exp2(-octaves) * LAPLACE_BITS).clamp(max=MOST_LAPLACE_BITS)


def _outputs(layers: list[torch.Tensor], inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """With a price on sums that come near to wrapping."""
    values = inputs.float().sub_(INPUT_ZERO).div_(BYTE_UNIT)
    excess = values.new_zeros(())
    for layer in layers:
        sums = torch.addmm(layer[-1], values, layer[:-1])
        excess = excess + torch.nn.functional.softshrink(sums, SAFE_SUM).abs().sum()
        values = torch.nn.functional.hardtanh(sums, 0, MAX_ACTIVATION)
    return sums, excess * (EXCESS_BITS / len(inputs))


def _rounding_slopes() -> np.ndarray:
    """(scale, shape, symbol, 2): how a symbol's bits change with an octave of scale, and with one shape."""
    frequencies = rounding_frequencies().reshape(-1, N_SHAPES, ALPHABET)[: N_SMALL_SCALES + 1, :-1]
    bits = -np.log2(frequencies)
    by_scale = np.diff(bits, axis=0)[:, :-1] * SCALES_PER_OCTAVE
    by_scale[frequencies[:-1, :-1] < LEAST_FREQUENCY] = -STUDENT_FREEDOM  # The slope in a heavy tail.
    by_shape = np.diff(bits, axis=1)[:-1]
    return np.stack([by_scale, by_shape], axis=-1)
