"""Fits a scan's network by gradient descent, in torch."""

import math
from typing import NamedTuple

import numpy as np
import torch

from nnlpzip.codec.bitstream.constants import BYTE_UNIT, INPUT_ZERO, MAX_BYTE, N_SHAPES, WEIGHT_UNIT
from nnlpzip.codec.bitstream.scan.constants import GATE_GAIN, SCAN_SCALE_OUTPUT
from nnlpzip.codec.encoder.passes.density import residual_bits
from nnlpzip.codec.encoder.scan.examples import BASE_LABEL, RESIDUAL_LABEL, ScanExamples

BATCH = 1024
MAX_ACTIVATION = MAX_BYTE / BYTE_UNIT
SHAPES_PER_UNIT = 2
WARM_UP_SHARE = 0.1  # Of the steps. The rate then falls in a straight line.
ROUNDED_SHARE = 0.25  # The last steps see the weights as they will be stored.
ADAM_BETAS = (0.9, 0.99)
MAX_GRADIENT_NORM = 1.0
CHANGE_BITS = 1.5  # A change of n quanta takes about this times log2(1 + n) bits more than none.


class Descent(NamedTuple):
    n_steps: int
    learning_rate: float
    quantum: int = 1
    n_cells: float = math.inf  # Those that share the cost of the changes.


def descend(
    examples: ScanExamples, base: list[np.ndarray], changes: list[np.ndarray], descent: Descent, device: torch.device
) -> list[np.ndarray]:
    """Better `changes` to the `base` layers, as multiples of the quantum. All are in the file's units."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(max(len(examples.inputs), BATCH)) % len(examples.inputs)
    inputs, operands, labels = (torch.from_numpy(table[shuffled]).to(device) for table in examples[:3])
    residuals = labels[:, RESIDUAL_LABEL].contiguous()
    bases = _as_the_codec_takes(labels[:, BASE_LABEL])
    operands *= GATE_GAIN

    shapes = [layer.shape for layer in base]
    sizes = [layer.size for layer in base]
    start, change = (
        torch.tensor(np.concatenate(part, None) / WEIGHT_UNIT, dtype=torch.float32, device=device)
        for part in (base, changes)
    )
    limits = torch.cat([_limits(shape) for shape in shapes]).to(device)
    least, most = -limits - start, limits - start
    change.requires_grad_()
    optimiser = torch.optim.Adam([change], betas=ADAM_BETAS, fused=True)
    quantum = descent.quantum / WEIGHT_UNIT
    price = CHANGE_BITS / math.log(2) / descent.n_cells

    for step, first in enumerate(rng.integers(len(shuffled) - BATCH + 1, size=descent.n_steps).tolist()):
        progress = (step + 1) / (descent.n_steps + 1)
        optimiser.param_groups[0]["lr"] = descent.learning_rate * min(progress / WARM_UP_SHARE, 1 - progress)
        seen = change.detach()
        if progress > 1 - ROUNDED_SHARE:  # Gradients pass straight through the rounding.
            seen = (seen / quantum).round_() * quantum
        weights = (start + seen).requires_grad_()
        layers = [part.view(shape) for part, shape in zip(weights.split(sizes), shapes, strict=True)]
        rows = slice(first, first + BATCH)
        loss = _bits(layers, inputs[rows], operands[rows], residuals[rows], bases[rows]).mean()
        (gradient,) = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            gradient.nan_to_num_(0, 0, 0)
            gradient *= MAX_GRADIENT_NORM / gradient.norm().clamp(min=MAX_GRADIENT_NORM)
            change.grad = gradient.addcdiv_(change.sign(), change.abs() + quantum, value=price)
            optimiser.step()
            change.clamp_(least, most)

    multiples = (change.detach() / quantum).round().long().cpu().numpy() * descent.quantum
    return list(map(np.reshape, np.split(multiples, np.cumsum(sizes)[:-1]), shapes))


def _limits(shape: tuple[int, ...]) -> torch.Tensor:
    limits = torch.ones(shape)
    limits[-1] = MAX_ACTIVATION
    return limits.ravel()


def _as_the_codec_takes(bases: torch.Tensor) -> torch.Tensor:
    """Its logarithm is linear between powers of two."""
    mantissas, exponents = torch.frexp(bases)
    return torch.exp2(exponents + 2 * mantissas - 2)


def _bits(
    layers: list[torch.Tensor],
    inputs: torch.Tensor,
    operands: torch.Tensor,
    residuals: torch.Tensor,
    bases: torch.Tensor,
) -> torch.Tensor:
    *hidden_layers, last = layers
    values = inputs.float().sub_(INPUT_ZERO).div_(BYTE_UNIT)
    for layer in hidden_layers:
        values = torch.nn.functional.hardtanh(torch.addmm(layer[-1], values, layer[:-1]), 0, MAX_ACTIVATION)
    outputs = torch.addmm(last[-1], values, last[:-1])
    scale, shape = outputs[:, SCAN_SCALE_OUTPUT:].unbind(1)
    shape = shape * SHAPES_PER_UNIT
    shape = shape + (shape.detach().clamp(0.5, N_SHAPES - 1.5) - shape.detach()) * 0.9
    return residual_bits(residuals - (outputs * operands).sum(1), bases, scale, shape)
