"""Trains NN-LP-LDPC through its quantizers (section 3 of the paper)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nnlpzip.papers.ldpc.greedy_rmd import GreedyRmd, learn_map
from nnlpzip.papers.ldpc.lifting import masks
from nnlpzip.papers.ldpc.model import LdpcLevel, System
from nnlpzip.papers.ldpc.perceptron import Perceptron
from nnlpzip.papers.ldpc.stages import Stage, to_numpy, to_torch

N_HIDDEN = 16
CELL = 1.0  # t of equation 10, in deviations of the quantizer's input.
TRANSFORM_PACE = 0.25  # Of the learning rate. At the full rate, transforms drift off a residual start.
HELD_OUT_SAMPLES = 1 << 17
N_CHECKPOINTS = 10
MIN_CELL = 1e-6  # Keeps the finite difference finite if the input is constant.
SIGN_MAGNITUDE = 0.8  # The mean size of Gaussian noise, which is what its sign explains.
LEFT_PER_LEVEL = 0.57  # About the share of the deviation that each level leaves.

Draw = Callable[[int], np.ndarray]  # Gives that many normalised samples of the source.


@dataclass(frozen=True)
class LdpcRecipe:
    """The defaults are Table 3. An epoch is one batch, drawn afresh."""

    epochs: int = 1000
    batch_blocks: int = 1024
    learning_rate: float = 5e-3
    finite_difference: bool = True  # False keeps the quantizer's true derivative, zero, as in Figure 10.
    residual_start: bool = True  # Each level starts by quantizing what the earlier ones left. False: at random.


def dithered_bits(quantize: Callable[[Tensor], Tensor], blocks: Tensor, cell: float, uniform: Tensor) -> Tensor:
    """Equations 8 to 10: the value is Q(s + u), and its derivative (Q(s + t/2) - Q(s - t/2)) / t."""
    plain = blocks.detach()
    bits, above, below = (quantize(plain + cell * shift) for shift in (uniform - 0.5, 0.5, -0.5))
    return bits + (blocks - plain) * ((above - below) / cell)


def _decode(stage: Stage, decoder: Perceptron, channels: list[Tensor], bits: Tensor) -> tuple[Tensor, Tensor]:
    """The MSE of the system that ends at this stage, and the stage's feedback."""
    feedback = stage.feedback(bits, len(channels[0]))
    decoded = decoder.apply(torch.stack([*channels[1:], feedback], 1))[:, 0]
    return (decoded - channels[0]).square().mean(), feedback


class Trainer:
    def __init__(
        self, draw: Draw, recipe: LdpcRecipe, seed: int, device: torch.device, tick: Callable[[], None] = lambda: None
    ) -> None:
        self._draw = draw
        self._recipe = recipe
        self._device = device
        self._tick = tick
        self._random = np.random.default_rng(seed)

    def masked(self, matrix: np.ndarray, lift: int, width: int) -> np.ndarray:
        """H without the columns that RMD misses least. The paper leaves the choice of mask open."""
        blocks = self._tensor(self._draw(HELD_OUT_SAMPLES // width * width)).view(-1, width)
        points = torch.tensor([[-1.0], [1.0]], device=self._device).expand(2, width)

        def explained(candidate: np.ndarray) -> float:
            signs = 2 * GreedyRmd(candidate, self._device).quantize(blocks, points) - 1
            return float((signs * blocks).mean(0).square().mean())

        return max((matrix[:, kept] for kept in masks(lift, width - len(matrix))), key=explained)

    def fit(self, matrices: Sequence[np.ndarray], fixed: Sequence[LdpcLevel] = ()) -> list[System]:
        """Add one level per matrix behind the `fixed` ones. Returns the system that ends at each.

        Levels learn in turn. A gradient that has passed through a chain of finite differences is mostly noise.
        """
        systems: list[System] = []
        for matrix in matrices:
            systems.append(self._add_level(systems[-1].levels if systems else tuple(fixed), matrix))
        return systems

    def _add_level(self, fixed: tuple[LdpcLevel, ...], matrix: np.ndarray) -> System:
        """The finite difference is biased, and a long run can drift off a good transform: so keep the best seen."""
        recipe = self._recipe
        earlier = [Stage(level, self._device) for level in fixed]
        stage = Stage(self._new_level(len(fixed), matrix), self._device)
        decoder = to_torch(self._new_network(np.ones(len(fixed) + 1), 1), self._device)
        pace = TRANSFORM_PACE if recipe.residual_start else 1.0
        paced = ((stage.transform_network, pace), (stage.feedback_network, 1.0), (decoder, 1.0))
        groups = [{"params": [part.requires_grad_() for part in network], "pace": pace} for network, pace in paced]
        optimizer = torch.optim.Adam(groups, fused=True)
        held_out = self._channels(earlier, HELD_OUT_SAMPLES // stage.level.width * stage.level.width)
        if not recipe.residual_start:  # Or all outputs may have one sign, where even the finite difference is zero.
            stage.transform_network.output_bias.data -= stage.transform(held_out).detach().mean()
        checkpoints = []
        for epoch in range(recipe.epochs):
            # Only a rate that falls to zero averages the noise of the finite difference away.
            learning_rate = recipe.learning_rate * (1 - epoch / recipe.epochs) ** 2
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group["pace"]
            optimizer.zero_grad()
            channels = self._channels(earlier, recipe.batch_blocks * stage.level.width)
            self._take_gradients(stage, decoder, channels, learning_rate)
            optimizer.step()
            if (recipe.epochs - 1 - epoch) % (1 + recipe.epochs // N_CHECKPOINTS) == 0:
                with torch.no_grad():
                    error = _decode(stage, decoder, held_out, stage.quantize(stage.transform(held_out)))[0]
                checkpoints.append((float(error), System((*fixed, stage.export()), to_numpy(decoder))))
            self._tick()
        return min(checkpoints, key=lambda checkpoint: checkpoint[0])[1]

    def _channels(self, stages: list[Stage], n_samples: int) -> list[Tensor]:
        """Fresh samples s, and their feedback q'_i from each of the stages."""
        channels = [self._tensor(self._draw(n_samples))]
        for stage in stages:
            channels.append(stage.feedback(stage.quantize(stage.transform(channels)), n_samples))
        return channels

    def _take_gradients(self, stage: Stage, decoder: Perceptron, channels: list[Tensor], learning_rate: float) -> None:
        blocks = stage.transform(channels)
        bits = stage.quantize(blocks.detach())
        learn_map(stage.points, blocks.detach(), bits, learning_rate)
        error, feedback = _decode(stage, decoder, channels, bits)
        # The loss on q' itself: it estimates what the earlier levels left, which keeps the next level's input simple.
        (error + (channels[0] - sum(channels[1:]) - feedback).square().mean()).backward()
        if self._recipe.finite_difference:  # Only the transform learns from dithered bits, which no decoder will see.
            uniform = self._tensor(self._random.random(tuple(blocks.shape), np.float32))
            dithered = dithered_bits(stage.quantize, blocks, CELL * float(blocks.detach().std()) + MIN_CELL, uniform)
            _decode(stage, decoder, channels, dithered)[0].backward(inputs=list(stage.transform_network))

    def _new_level(self, depth: int, matrix: np.ndarray) -> LdpcLevel:
        width = sum(matrix.shape)
        skip = np.r_[1, -np.ones(depth)] if depth else np.ones(width)
        transform = self._new_network(skip, 1 if depth else width)
        magnitude = SIGN_MAGNITUDE * LEFT_PER_LEVEL**depth * (len(matrix) / width) ** 0.5
        feedback = self._new_network(np.full(width, magnitude), width)
        return LdpcLevel(depth, matrix, np.array([np.zeros(width), np.ones(width)]), transform, feedback)

    def _new_network(self, skip: np.ndarray, n_out: int) -> Perceptron:
        shapes = Perceptron.shapes(len(skip), N_HIDDEN, n_out)
        bounds = [len(skip) ** -0.5] * 3 + [N_HIDDEN**-0.5] * 2
        network = Perceptron(*map(self._random.uniform, np.negative(bounds), bounds, shapes))
        if not self._recipe.residual_start:
            return network
        return network._replace(skip=skip, output_weights=np.zeros(shapes[3]), output_bias=np.zeros(n_out))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)
