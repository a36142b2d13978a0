"""Fits the default codec's network in floating point, and rounds it to the integers that ship."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from nnlpzip.codec.bitstream.network import model
from nnlpzip.codec.bitstream.passes.context import SIGNED_INPUTS
from nnlpzip.codec.encoder.passes.fitting import NOISE_FLOOR
from nnlpzip.training.examples import BASE, EXCESS, RESIDUAL, WEIGHT
from nnlpzip.training.tables import SHAPE_OFFSET, STUDENT_FREEDOM, STUDENT_WIDTH

GROUPS_PER_BATCH, VECTORS_PER_GROUP = 16, 6  # A group shares its pass type, and so its first layer.
ROUNDED_SHARE = 0.5  # The last steps of a fit see the weights as they will be rounded.
MAX_ACTIVATION = model.MAX_BYTE / model.BYTE_UNIT
SHAPE_PRICE = 0.001  # Drives truly normal samples to the first shape, whose tables then suit them exactly.


class Network(torch.nn.Module):
    """The first layer is a shared part, plus a part for the kind of pyramid, plus one for the pass type."""

    def __init__(self) -> None:
        super().__init__()
        widths = model.WIDTHS
        self.layers: Any = torch.nn.ModuleList(torch.nn.Linear(widths[n], widths[n + 1]) for n in range(3))
        self.own = torch.nn.Parameter(torch.zeros(model.N_PASS_TYPES, widths[0] + 1, widths[1]))
        self.kind = torch.nn.Parameter(torch.zeros(model.N_PASS_TYPES // 32, widths[0] + 1, widths[1]))
        first, _, last = cast(list[torch.nn.Linear], self.layers)
        with torch.no_grad():
            first.weight[:, SIGNED_INPUTS] *= 0.3
            last.weight.mul_(0.1)
            last.bias[:] = torch.tensor([0, 0.3, 3, 0])

    def weights(self, pass_types: torch.Tensor, rounded: bool) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each layer's weights, as (input, neuron), and biases. The first has them for each pass type."""
        first, own = self.layers[0], self.own[pass_types] + self.kind[pass_types // 32]
        layers = [(own[:, :-1] + first.weight.T, own[:, -1:] + first.bias)]
        layers += [(layer.weight.T, layer.bias) for layer in self.layers[1:]]
        return [(_as_stored(weights, rounded), biases) for weights, biases in layers]

    def forward(self, inputs: torch.Tensor, pass_types: torch.Tensor, rounded: bool) -> torch.Tensor:
        """(group, sample, input) to (group, output, sample)"""
        first, second, last = self.weights(pass_types, rounded)
        hidden = torch.baddbmm(first[1], inputs, first[0]).clamp(0, MAX_ACTIVATION).flatten(0, 1)
        hidden = torch.addmm(second[1], hidden, second[0]).clamp(0, MAX_ACTIVATION)
        return torch.addmm(last[1], hidden, last[0]).unflatten(0, inputs.shape[:2]).transpose(1, 2).contiguous()

    def rounded(self) -> list[np.ndarray]:
        """As `model.serialise` takes them."""
        layers, pass_types = [], torch.arange(model.N_PASS_TYPES, device=self.own.device)
        for index, layer in enumerate(self.weights(pass_types, rounded=True)):
            weights, biases = (part.detach().cpu().numpy() * model.WEIGHT_UNIT for part in layer)
            weights = np.rint(weights).reshape(-1, *weights.shape[-2:]).swapaxes(1, 2)
            # The half makes up for the sums being rounded down.
            sums = biases.reshape(len(weights), -1) * model.BYTE_UNIT + 0.5 * (1 << model.SHIFTS[index])
            sums -= weights.sum(2) * model.INPUT_ZERO * (index == 0)
            layers.append(np.dstack([weights, np.rint(sums / (1 << model.BIAS_BITS)).clip(-32768, 32767)]))
        return layers


def _as_stored(weights: torch.Tensor, rounded: bool) -> torch.Tensor:
    """Gradients pass straight through the rounding."""
    stored = weights.detach().clamp(-1, 1)
    stored = (stored * model.WEIGHT_UNIT).round_() / model.WEIGHT_UNIT if rounded else stored
    return weights + (stored - weights.detach())


def cost_in_bits(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Bits plus priced distortion, per sample and up to a constant: a normal and a Student density, with a floor."""
    base, residual, excess, weight = (labels[:, column] for column in (BASE, RESIDUAL, EXCESS, WEIGHT))
    mean, scale, shape, pull = (outputs[:, index] for index in (model.MEAN, model.SCALE, model.SHAPE, model.PULL))
    variance = base * base * torch.exp2(2 * scale.clamp(-8, 8))
    square = (residual - mean * (0.25 * base + 0.125)) ** 2
    narrow, wide = variance + NOISE_FLOOR, variance * STUDENT_WIDTH**2 + NOISE_FLOOR
    heavy = torch.sigmoid(shape - SHAPE_OFFSET)
    normal = torch.exp((-0.5 * square / narrow).clamp(min=-30)) * narrow.rsqrt()
    student = 0.9515 * (1 + square / (STUDENT_FREEDOM * wide)).clamp(max=1e6) ** -3 * wide.rsqrt()
    bits = -torch.log2(normal + heavy * (student - normal) + 1e-30)
    pull_bits = torch.where(excess.isnan(), 0, excess.nan_to_num() - 0.25 * pull) ** 2 * 2.5
    return ((bits + pull_bits + SHAPE_PRICE * (shape + 1).relu()) * weight).sum() / weight.sum().clamp(min=1)


def fit(
    network: Network,
    examples: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_steps: int,
    learning_rate: float,
    rng: np.random.Generator,
    advance: Callable[[], object],
) -> None:
    device = network.own.device
    inputs, labels = (torch.from_numpy(array).to(device) for array in examples[:2])
    order, counts = np.argsort(examples[2], kind="stable"), np.bincount(examples[2], minlength=model.N_PASS_TYPES)
    chances = counts**0.8 / (counts**0.8).sum()
    groups = [
        {"params": network.layers.parameters(), "weight_decay": 0.0},
        {"params": [network.kind], "weight_decay": 0.01},
        {"params": [network.own], "weight_decay": 0.08},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.995), fused=True)
    rates = [learning_rate, learning_rate / 2, learning_rate / 4]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, n_steps, pct_start=0.1, cycle_momentum=False)
    flips = torch.ones(GROUPS_PER_BATCH, 1, model.N_INPUTS, device=device) / model.BYTE_UNIT
    flips[::2, :, SIGNED_INPUTS] *= -1  # The negative of any data is as likely as the data.
    for step in range(n_steps):
        pass_types = rng.choice(model.N_PASS_TYPES, GROUPS_PER_BATCH, p=chances)
        within = rng.integers(counts[pass_types, None], size=(GROUPS_PER_BATCH, VECTORS_PER_GROUP))
        picked = torch.from_numpy(order[(counts.cumsum() - counts)[pass_types, None] + within].ravel()).to(device)
        batch = inputs[picked].reshape(GROUPS_PER_BATCH, -1, model.N_INPUTS) * flips
        answers = labels[picked].reshape(GROUPS_PER_BATCH, -1, labels.shape[-1]).transpose(1, 2).contiguous()
        answers[::2, RESIDUAL] *= -1
        outputs = network(batch, torch.from_numpy(pass_types).to(device), step > (1 - ROUNDED_SHARE) * n_steps)
        loss = cost_in_bits(outputs, answers)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.layers.parameters(), 0.5)
        optimiser.step()
        for layer in network.layers:
            layer.weight.data.clamp_(-1, 1)
        schedule.step()
        advance()
