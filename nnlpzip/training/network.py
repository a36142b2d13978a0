"""Fits the default codec's network in floating point, and rounds it to the integers that ship."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.constants import SIGNED_INPUTS
from nnlpzip.codec.encoder.passes.density import residual_bits
from nnlpzip.training.examples import BASE, EXCESS, RESIDUAL, WEIGHT

GROUPS_PER_BATCH = 16  # A group shares its pass type, and so its first layer.
VECTORS_PER_GROUP = 6
PASS_TYPES_PER_KIND = 32  # Of each kind of pyramid.
PASS_TYPE_EXPONENT = 0.8  # Pass types are drawn by this power of their counts, so that rare ones are learnt too.
MAX_ACTIVATION = constants.MAX_BYTE / constants.BYTE_UNIT

# A new network starts close to doing nothing.
FIRST_SIGNED_GAIN = 0.3  # On the weights of the signed inputs.
FIRST_OUTPUT_GAIN = 0.1  # On those of the last layer.
FIRST_OUTPUTS = (0, 0.3, 3, 0)  # The mean, scale, shape and centroid shift.

# The optimiser. The parts of the first layer that fewer examples reach decay faster and learn more slowly.
KIND_DECAY = 0.01
OWN_DECAY = 0.08
ADAM_BETAS = (0.9, 0.995)
WARM_UP_SHARE = 0.1  # Of the steps of a fit.
ROUNDED_SHARE = 0.5  # The last steps of a fit see the weights as they will be rounded.
MAX_GRADIENT_NORM = 0.5

# The loss.
OUTPUT_STEPS = (
    constants.OUTPUT_UNIT / constants.POINT_UNIT
)  # What an output of 1 is worth to a mean or a centroid shift.
SHIFT_PRICE = 2.5  # Bits for each squared step by which a point misses its centroid.
SHAPE_PRICE = 0.001  # Drives truly normal samples to the first shape, whose tables then suit them exactly.


class Network(torch.nn.Module):
    """The first layer is a shared part, plus a part for the kind of pyramid, plus one for the pass type."""

    def __init__(self) -> None:
        super().__init__()
        widths = constants.NETWORK_WIDTHS
        self.layers: Any = torch.nn.ModuleList(torch.nn.Linear(widths[n], widths[n + 1]) for n in range(3))
        self.own = torch.nn.Parameter(torch.zeros(constants.N_PASS_TYPES, widths[0] + 1, widths[1]))
        self.kind = torch.nn.Parameter(
            torch.zeros(constants.N_PASS_TYPES // PASS_TYPES_PER_KIND, widths[0] + 1, widths[1])
        )
        first, _, last = cast(list[torch.nn.Linear], self.layers)
        with torch.no_grad():
            first.weight[:, SIGNED_INPUTS] *= FIRST_SIGNED_GAIN
            last.weight.mul_(FIRST_OUTPUT_GAIN)
            last.bias[:] = torch.tensor(FIRST_OUTPUTS)

    def weights(self, pass_types: torch.Tensor, rounded: bool) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each layer's weights, as (input, neuron), and biases. The first has them for each pass type."""
        first = self.layers[0]
        own = self.own[pass_types] + self.kind[pass_types // PASS_TYPES_PER_KIND]
        layers = [(own[:, :-1] + first.weight.T, own[:, -1:] + first.bias)]
        layers += [(layer.weight.T, layer.bias) for layer in self.layers[1:]]
        return [(_as_stored(weights, rounded), biases) for weights, biases in layers]

    def forward(self, inputs: torch.Tensor, pass_types: torch.Tensor, rounded: bool) -> torch.Tensor:
        """(group, sample, input) to (group, output, sample)"""
        first, second, last = self.weights(pass_types, rounded)
        hidden = torch.baddbmm(first[1], inputs, first[0]).clamp(0, MAX_ACTIVATION).flatten(0, 1)
        hidden = torch.addmm(second[1], hidden, second[0]).clamp(0, MAX_ACTIVATION)
        outputs = torch.addmm(last[1], hidden, last[0])
        return outputs.unflatten(0, inputs.shape[:2]).transpose(1, 2).contiguous()

    def rounded(self) -> list[np.ndarray]:
        """As `model_file.serialise` takes them."""
        layers = []
        pass_types = torch.arange(constants.N_PASS_TYPES, device=self.own.device)
        for index, layer in enumerate(self.weights(pass_types, rounded=True)):
            weights, biases = (part.detach().cpu().numpy() * constants.WEIGHT_UNIT for part in layer)
            weights = np.rint(weights).reshape(-1, *weights.shape[-2:]).swapaxes(1, 2)
            # The half makes up for the sums being rounded down.
            sums = biases.reshape(len(weights), -1) * constants.BYTE_UNIT + 0.5 * (1 << constants.NETWORK_SHIFTS[index])
            if index == 0:  # Only the inputs have their zero away from 0.
                sums -= weights.sum(2) * constants.INPUT_ZERO
            int16 = np.iinfo(np.int16)
            stored_biases = np.rint(sums / (1 << constants.BIAS_BITS)).clip(int16.min, int16.max)
            layers.append(np.dstack([weights, stored_biases]))
        return layers


def _as_stored(weights: torch.Tensor, rounded: bool) -> torch.Tensor:
    """Gradients pass straight through the rounding."""
    stored = weights.detach().clamp(-1, 1)
    if rounded:
        stored = (stored * constants.WEIGHT_UNIT).round_() / constants.WEIGHT_UNIT
    return weights + (stored - weights.detach())


def cost_in_bits(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Bits plus priced distortion, per sample and up to a constant."""
    base, residual, excess, weight = (labels[:, column] for column in (BASE, RESIDUAL, EXCESS, WEIGHT))
    mean, scale, shape, shift = (
        outputs[:, index]
        for index in (constants.MEAN_OUTPUT, constants.SCALE_OUTPUT, constants.SHAPE_OUTPUT, constants.CENTROID_OUTPUT)
    )
    mean_unit = OUTPUT_STEPS * base + OUTPUT_STEPS / 2  # As the codec applies it: by base + 1/2.
    bits = residual_bits(residual - mean * mean_unit, base, scale, shape)
    shift_miss = torch.where(excess.isnan(), 0, excess.nan_to_num() - OUTPUT_STEPS * shift)
    costs = bits + shift_miss**2 * SHIFT_PRICE + SHAPE_PRICE * (shape + 1).relu()
    return (costs * weight).sum() / weight.sum().clamp(min=1)


class _Batches:
    """Draws groups of examples, each of one pass type. Every other group is negated, which is as likely as the data."""

    def __init__(self, examples: tuple[np.ndarray, np.ndarray, np.ndarray], device: torch.device) -> None:
        inputs, labels, pass_types = examples
        self._device = device
        self._inputs = torch.from_numpy(inputs).to(device)
        self._labels = torch.from_numpy(labels).to(device)
        self._by_pass_type = np.argsort(pass_types, kind="stable")
        self._counts = np.bincount(pass_types, minlength=constants.N_PASS_TYPES)
        self._starts = self._counts.cumsum() - self._counts
        weights = self._counts**PASS_TYPE_EXPONENT
        self._chances = weights / weights.sum()
        self._input_gains = torch.ones(GROUPS_PER_BATCH, 1, constants.N_INPUTS, device=device) / constants.BYTE_UNIT
        self._input_gains[::2, :, SIGNED_INPUTS] *= -1

    def draw(self, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Inputs (group, sample, input), labels (group, label, sample) and each group's pass type."""
        pass_types = rng.choice(constants.N_PASS_TYPES, GROUPS_PER_BATCH, p=self._chances)
        within = rng.integers(self._counts[pass_types, None], size=(GROUPS_PER_BATCH, VECTORS_PER_GROUP))
        vectors = self._by_pass_type[self._starts[pass_types, None] + within]
        picked = torch.from_numpy(vectors.ravel()).to(self._device)
        inputs = self._inputs[picked].reshape(GROUPS_PER_BATCH, -1, constants.N_INPUTS) * self._input_gains
        labels = self._labels[picked].reshape(GROUPS_PER_BATCH, -1, self._labels.shape[-1])
        labels = labels.transpose(1, 2).contiguous()
        labels[::2, RESIDUAL] *= -1
        return inputs, labels, torch.from_numpy(pass_types).to(self._device)


def fit(
    network: Network,
    examples: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_steps: int,
    learning_rate: float,
    rng: np.random.Generator,
    advance: Callable[[], object],
) -> None:
    batches = _Batches(examples, network.own.device)
    groups = [
        {"params": network.layers.parameters(), "weight_decay": 0.0},
        {"params": [network.kind], "weight_decay": KIND_DECAY},
        {"params": [network.own], "weight_decay": OWN_DECAY},
    ]
    optimiser = torch.optim.AdamW(groups, betas=ADAM_BETAS, fused=True)
    rates = [learning_rate, learning_rate / 2, learning_rate / 4]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rates, n_steps, pct_start=WARM_UP_SHARE, cycle_momentum=False
    )
    for step in range(n_steps):
        inputs, labels, pass_types = batches.draw(rng)
        rounded = step > (1 - ROUNDED_SHARE) * n_steps
        loss = cost_in_bits(network(inputs, pass_types, rounded), labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.layers.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        for layer in network.layers:
            layer.weight.data.clamp_(-1, 1)
        schedule.step()
        advance()
