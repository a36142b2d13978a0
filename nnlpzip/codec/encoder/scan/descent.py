"""Fits a scan's network by gradient descent, in torch."""

import math
from typing import NamedTuple

import numpy as np
import torch

from nnlpzip.codec.bitstream.constants import MAX_WEIGHT, WEIGHT_UNIT
from nnlpzip.codec.bitstream.scan.constants import MAX_SCAN_BIAS
from nnlpzip.codec.encoder.scan.examples import ScanExamples
from nnlpzip.codec.encoder.scan.loss import ScanLoss
from nnlpzip.system.devices import one_torch_thread

BATCH = 1024
WARM_UP_SHARE = 0.1  # Of the steps. The rate then falls in a straight line.
ROUNDED_SHARE = 0.25  # The last steps see the weights as they will be stored.
ADAM_BETAS = (0.9, 0.99)
MAX_GRADIENT_NORM = 1.0
CHANGE_BITS = 2.5  # A change of n quanta takes about this times log2(1 + n) bits more than none.


class Descent(NamedTuple):
    n_steps: int
    learning_rate: float
    quantum: int = 1
    n_cells: float = math.inf  # Those that share the cost of the changes.


def descend(
    examples: ScanExamples, base: list[np.ndarray], changes: list[np.ndarray], descent: Descent, device: torch.device
) -> list[np.ndarray]:
    """Better `changes` to the `base` layers, as multiples of the quantum. All are in the file's units."""
    # The caller may be saving a model of its own, with gradients off or casting on.
    with (
        one_torch_thread(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        return _descend(examples, base, changes, descent, device)


def _descend(
    examples: ScanExamples, base: list[np.ndarray], changes: list[np.ndarray], descent: Descent, device: torch.device
) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(max(len(examples.inputs), BATCH)) % len(examples.inputs)
    loss = ScanLoss(examples, shuffled, device)

    shapes = [layer.shape for layer in base]
    sizes = [layer.size for layer in base]
    start, change, limits = (
        torch.tensor(np.concatenate(part, None) / WEIGHT_UNIT, dtype=torch.float32, device=device)
        for part in (base, changes, list(map(_limits, shapes)))
    )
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
        (gradient,) = torch.autograd.grad(loss.of(layers, slice(first, first + BATCH)), weights)
        with torch.no_grad():
            gradient.nan_to_num_(0, 0, 0)
            gradient *= MAX_GRADIENT_NORM / gradient.norm().clamp(min=MAX_GRADIENT_NORM)
            change.grad = gradient.addcdiv_(change.sign(), change.abs() + quantum, value=price)
            optimiser.step()
            change.clamp_(least, most)

    multiples = (change.detach() / quantum).round().long().cpu().numpy() * descent.quantum
    return list(map(np.reshape, np.split(multiples, np.cumsum(sizes)[:-1]), shapes))


def _limits(shape: tuple[int, ...]) -> np.ndarray:
    limits = np.full(shape, MAX_WEIGHT)
    limits[-1] = MAX_SCAN_BIAS
    return limits
