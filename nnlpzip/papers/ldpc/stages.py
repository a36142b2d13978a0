"""The encoding stages of NN-LP-LDPC in torch: transform, quantize, feed back. Training runs this same code."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from nnlpzip.papers.ldpc.greedy_rmd import GreedyRmd
from nnlpzip.papers.ldpc.model import LdpcLevel, System
from nnlpzip.papers.ldpc.perceptron import Perceptron


def to_torch(network: Perceptron, device: torch.device) -> Perceptron:
    return Perceptron(*(torch.tensor(part, dtype=torch.float32, device=device) for part in network))


def to_numpy(network: Perceptron) -> Perceptron:
    return Perceptron(*(part.detach().cpu().double().numpy() for part in network))


class Stage:
    """A `LdpcLevel` on a torch device. Samples are flat vectors; a last block that is short is padded with zeros."""

    def __init__(self, level: LdpcLevel, device: torch.device) -> None:
        self.level = level
        self.transform_network = to_torch(level.transform, device)
        self.feedback_network = to_torch(level.feedback, device)
        self.points = torch.tensor(level.points, dtype=torch.float32, device=device)
        self._search = GreedyRmd(level.matrix, device) if level.matrix.size else None

    def transform(self, channels: Sequence[Tensor]) -> Tensor:
        """The blocks s'_i, from s and the feedback q'_1 to q'_(i-1) (equation 1)."""
        if self.level.depth:
            return self._blocks(self.transform_network.apply(torch.stack(list(channels), 1))[:, 0])
        return self.transform_network.apply(self._blocks(channels[0]))

    def quantize(self, blocks: Tensor) -> Tensor:
        return self._search.quantize(blocks, self.points) if self._search else (blocks > 0).float()

    def feedback(self, bits: Tensor, n_samples: int) -> Tensor:
        return self.feedback_network.apply(2 * bits - 1).ravel()[:n_samples]

    def export(self) -> LdpcLevel:
        """The level with the weights that this stage holds now."""
        transform = to_numpy(self.transform_network)
        feedback = to_numpy(self.feedback_network)
        return replace(self.level, points=self.points.cpu().double().numpy(), transform=transform, feedback=feedback)

    def _blocks(self, samples: Tensor) -> Tensor:
        return torch.nn.functional.pad(samples, (0, -len(samples) % self.level.width)).view(-1, self.level.width)


@torch.no_grad()
def encode_samples(system: System, samples: np.ndarray, device: torch.device) -> list[np.ndarray]:
    """Figure 2 of the paper: each level's q_c, (n_blocks, n_checks), for normalised samples."""
    stages = [Stage(level, device) for level in system.levels]
    found: list[list[Tensor]] = [[] for _ in stages]
    for chunk in system.chunks(len(samples)) if device.type == "cpu" else [slice(None)]:
        channels = [torch.tensor(samples[chunk], dtype=torch.float32, device=device)]
        for stage, parts in zip(stages, found, strict=True):
            bits = stage.quantize(stage.transform(channels))
            parts.append(bits[:, -stage.level.n_checks :].byte())
            if stage is not stages[-1]:
                channels.append(stage.feedback(bits, len(channels[0])))
    return [torch.cat(parts).cpu().numpy() for parts in found]
