"""Restricted minimum distortion (RMD) as published: Algorithms 1 to 3, on many blocks at once."""

import numpy as np
import torch
from torch import Tensor

from nnlpzip.papers.ldpc.lifting import generator_of

MAX_ITERATIONS = 30
CHECK_WEIGHT = 0.5  # λ. A half weighs all nodes alike; 0.4 and 0.6 measured no better.
COST_UNITS = 4096.0  # Costs are whole numbers below 2**24, so their sums are exact in any order and never drift.
MAX_COST = 2.0**19
MIN_MAP_GAP = 1e-3


class GreedyRmd:
    """The search under one matrix H, less its masked columns. A block is its variable nodes, then its checks."""

    def __init__(self, matrix: np.ndarray, device: torch.device, check_weight: float = CHECK_WEIGHT) -> None:
        generator = generator_of(matrix)
        n_checks, width = generator.shape
        self.n_checks = n_checks
        self._generator = torch.tensor(generator, dtype=torch.float32, device=device)
        weights = np.r_[np.full(width - n_checks, 1 - check_weight), np.full(n_checks, check_weight)]
        self._weights = torch.tensor(weights * COST_UNITS, dtype=torch.float32, device=device)
        # Lists of neighbours are padded with a spare node and a spare check, which cost nothing.
        nodes = _neighbours(generator)
        checks = _neighbours(np.pad(generator, ((0, 0), (0, 1))).T)
        self._nodes_of = torch.tensor(nodes, device=device)  # V(k), and k's own node.
        self._checks_near = torch.tensor(checks[nodes].reshape(n_checks, -1), device=device)  # C(i) for i in V(k).

    def quantize(self, blocks: Tensor, points: Tensor, max_iterations: int = MAX_ITERATIONS) -> Tensor:
        """Algorithm 1: the codeword, as 0.0 and 1.0, found for each block. `points` is the map, (2, width)."""
        check_bits = (blocks[:, -self.n_checks :] > 0).float()
        costs = self._flip_costs(blocks, self._codewords(check_bits), points)
        totals = costs @ self._generator.T
        costs, totals = (torch.nn.functional.pad(part, (0, 1)) for part in (costs, totals))
        rows = torch.arange(len(blocks), device=blocks.device)
        for _ in range(max_iterations):
            least, check = totals[:, :-1].min(1)
            gaining = (least < 0).nonzero()[:, 0]
            if not len(gaining):
                break
            if len(gaining) < len(rows):
                rows, check, costs, totals = (part.index_select(0, gaining) for part in (rows, check, costs, totals))
            check_bits[rows, check] = 1 - check_bits[rows, check]
            self._update(check, costs, totals)
        return self._codewords(check_bits)

    def _codewords(self, check_bits: Tensor) -> Tensor:
        return ((check_bits @ self._generator).int() & 1).float()

    def _flip_costs(self, blocks: Tensor, bits: Tensor, points: Tensor) -> Tensor:
        """Algorithm 2, times λ or 1 - λ: coe · ((s - map(1 - q))² - (s - map(q))²), with the squares cancelled."""
        gap = (points[1] - points[0]).clamp(min=MIN_MAP_GAP)
        cost_of_leaving_one = (2 * blocks - points.sum(0)) * (self._weights / gap)
        return cost_of_leaving_one.round().clamp(-MAX_COST, MAX_COST) * (2 * bits - 1)

    def _update(self, check: Tensor, costs: Tensor, totals: Tensor) -> None:
        """Algorithm 3: a flipped node's cost changes sign, and only the checks beside it feel that."""
        nodes = self._nodes_of.index_select(0, check)
        flipped = -costs.gather(1, nodes)
        costs.scatter_(1, nodes, flipped)
        checks = self._checks_near.index_select(0, check)
        changes = (2 * flipped)[:, :, None].expand(-1, -1, checks.shape[1] // nodes.shape[1])
        totals.scatter_add_(1, checks, changes.reshape(checks.shape))


def _neighbours(matrix: np.ndarray) -> np.ndarray:
    """The columns of each row's ones, padded with the number of columns."""
    n_columns = matrix.shape[1]
    return np.sort(np.where(matrix, np.arange(n_columns), n_columns), axis=1)[:, : matrix.sum(1).max()]


def learn_map(points: Tensor, blocks: Tensor, bits: Tensor, learning_rate: float) -> None:
    """Lines 29 to 31 of Algorithm 1, in place: the steps map += 2 lr (s - map(q)) of a whole batch, taken at once."""
    for point, chosen in zip(points, (1 - bits, bits), strict=True):
        count = chosen.sum(0)
        centroid = (chosen * blocks).sum(0) / count.clamp(min=1)
        point += (centroid - point) * (1 - (1 - 2 * learning_rate) ** count)
