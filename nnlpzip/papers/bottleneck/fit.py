"""Fits a bottleneck autoencoder to the rows of one frame, in torch."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

MAX_TRAINING_ROWS = 1 << 13
BATCH_ROWS = 256
MAX_BATCH_VALUES = 1 << 17
EPOCH_STEPS = 50
LEARNING_RATE = 0.02  # For layers of up to `NARROW` inputs; wider ones add up more steps, so theirs are shorter.
NARROW = 32
MAX_HALVINGS = 6
PLATEAU_GAIN = 0.003  # An epoch that improves on the best by less than this share has stalled.
PATIENCE = 3  # Stalled epochs in a row that halve the learning rate.
PROBATION_EPOCHS = 8
MAX_STARTS = 4
BAD_START_EXCESS = 0.03  # The share of the variance by which a start may trail a linear network of the same neck.
MAX_REFINED_NECK = 16  # Refining a row costs the square of the neck.
POLISH_ROWS = 1 << 11
MAX_POLISH_VALUES = 1 << 20
NEGLIGIBLE_LOSS = 1e-9  # Keeps the logarithm of a perfect fit finite.
FIRST_GAIN = 0.6  # Of a column's range. Over a half, so that the sigmoid reaches both ends without saturating.

# Of the Gauss-Newton steps that refine a row's bottleneck values.
FIRST_DAMPING = 1e-3
DAMPING_FALL = 4  # After a step that helped.
DAMPING_RISE = 30  # After one that did not.
LEAST_CURVATURE = 1e-6  # Keeps a saturated row solvable.

Layers = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Fit:
    """A trained decoder half in the units of the rows, and the bottleneck values that it takes.

    The values are centred and uncorrelated, and an error of e in one adds about e² to a row's mean squared error,
    taken as a share of the variance. So one step suits them all.
    """

    layers: list[tuple[np.ndarray, np.ndarray]]
    offsets: np.ndarray
    gains: np.ndarray
    codes: np.ndarray
    loss: float  # Mean squared error, as a share of the variance.
    n_epochs: int
    n_starts: int


class Autoencoder:
    """Bipolar sigmoid layers with a learned range for each output. Inputs have zero mean and unit variance."""

    def __init__(self, sizes: Sequence[int], rows: Tensor, weights: Tensor, seed: int) -> None:
        random = torch.Generator().manual_seed(seed)
        layers = [_new_layer(n_in, n_out, random, rows.device) for n_in, n_out in itertools.pairwise(sizes)]
        neck = sizes.index(min(sizes))
        self.encoder = layers[:neck]
        self.decoder = layers[neck:]
        low, high = rows.min(0).values, rows.max(0).values
        self.offsets = (high + low) / 2
        self.gains = (high - low) * FIRST_GAIN
        self.weights = weights  # Of each column's error.
        self.loss = math.inf
        self.n_epochs = 0
        self.n_halvings = 0
        self._rows = rows
        self._random = random
        self._n_stalled = 0
        by_rate = defaultdict(list, {LEARNING_RATE: [self.offsets.requires_grad_(), self.gains.requires_grad_()]})
        for layer in layers:
            by_rate[LEARNING_RATE * min(1, NARROW / len(layer[0]))] += [part.requires_grad_() for part in layer]
        self._optimizer = torch.optim.Adam([{"params": by_rate[rate], "lr": rate} for rate in by_rate], fused=True)

    def decoder_parts(self) -> list[Tensor]:
        return [*itertools.chain(*self.decoder), self.offsets, self.gains]

    def errors(self, codes: Tensor, rows: Tensor) -> Tensor:
        return (_run(self.decoder, codes) * self.gains + self.offsets - rows) * self.weights

    def train(self, n_epochs: int) -> None:
        """Until `n_epochs` in all, or until the learning rate, halved on each plateau, is too small to matter."""
        while self.n_epochs < n_epochs and self.n_halvings <= MAX_HALVINGS:
            loss = self._epoch()
            self._n_stalled = 0 if loss < self.loss * (1 - PLATEAU_GAIN) else self._n_stalled + 1
            if self._n_stalled == PATIENCE:
                for group in self._optimizer.param_groups:
                    group["lr"] /= 2
                self.n_halvings += 1
                self._n_stalled = 0
            self.loss = min(loss, self.loss)
            self.n_epochs += 1

    def _epoch(self) -> float:
        n_rows = min(BATCH_ROWS, MAX_BATCH_VALUES // len(self.gains))
        choices = torch.randint(len(self._rows), (EPOCH_STEPS, n_rows), generator=self._random)
        total = self._rows.new_zeros(())
        for batch in self._rows[choices.to(self._rows.device)]:
            self._optimizer.zero_grad()
            loss = self.errors(_run(self.encoder, batch), batch).square().mean()
            loss.backward()
            self._optimizer.step()
            total += loss.detach()
        return float(total) / EPOCH_STEPS

    def jacobians(self, codes: Tensor) -> Tensor:
        """(n_rows, neck, n_columns): how each weighted error moves with each bottleneck value."""
        values = codes
        slopes = torch.eye(codes.shape[1], device=codes.device)
        for weights, bias in self.decoder:
            values = torch.addmm(bias, values, weights).tanh()
            slopes = (slopes @ weights) * (1 - values.square())[:, None]
        return slopes * (self.gains * self.weights)

    @torch.no_grad()
    def compress(self, rows: Tensor, n_steps: int = 6) -> Tensor:
        """The encoder half's values, then damped Gauss-Newton steps to those that the decoder half rebuilds best."""
        codes = _run(self.encoder, rows)
        if codes.shape[1] > MAX_REFINED_NECK:
            return codes
        errors = self.errors(codes, rows)
        damping = torch.full((len(rows), 1), FIRST_DAMPING, device=rows.device)
        for _ in range(n_steps):
            slopes = self.jacobians(codes)
            curvature = slopes @ slopes.mT
            diagonal = curvature.diagonal(dim1=1, dim2=2)
            diagonal += damping * diagonal.mean(1, keepdim=True) + LEAST_CURVATURE
            tried = codes - torch.linalg.solve_ex(curvature, slopes @ errors[:, :, None])[0][:, :, 0]
            tried_errors = self.errors(tried, rows)
            better = (tried_errors.square().sum(1) < errors.square().sum(1))[:, None]
            codes = torch.where(better, tried, codes)
            errors = torch.where(better, tried_errors, errors)
            damping = torch.where(better, damping / DAMPING_FALL, damping * DAMPING_RISE)
        return codes

    def polish(self, n_steps: int) -> None:
        """Fit the decoder half to free bottleneck values: the encoder half is not stored, so need not limit it."""
        rows = self._rows[: min(POLISH_ROWS, MAX_POLISH_VALUES // len(self.gains))]
        start = self.compress(rows)
        if start.shape[1] > MAX_REFINED_NECK:
            return
        moves = torch.zeros_like(start, requires_grad=True)
        reach = len(rows) ** 0.5 / 4  # A row's values weigh little in the mean; this evens the curvature out.
        optimizer = torch.optim.LBFGS(
            [moves, *self.decoder_parts()],
            max_iter=n_steps,
            history_size=20,
            line_search_fn="strong_wolfe",
            tolerance_grad=0,
            tolerance_change=1e-9,
        )

        def evaluate() -> Tensor:
            optimizer.zero_grad()
            loss = (self.errors(start + reach * moves, rows).square().mean() + NEGLIGIBLE_LOSS).log()
            loss.backward()
            return loss

        optimizer.step(evaluate)


def _new_layer(n_in: int, n_out: int, random: torch.Generator, device: torch.device) -> tuple[Tensor, Tensor]:
    weights = torch.nn.init.orthogonal_(torch.empty(n_in, n_out), gain=0.5, generator=random)
    return weights.to(device), torch.zeros(n_out, device=device)


def _run(layers: Layers, values: Tensor) -> Tensor:
    for weights, bias in layers:
        values = torch.addmm(bias, values, weights).tanh()
    return values


def train_with_restarts(sizes: Sequence[int], rows: Tensor, weights: Tensor, n_epochs: int) -> tuple[Autoencoder, int]:
    """Start again while a network, after a few epochs, is well behind PCA. Returns the best, and the starts made."""
    variances = torch.linalg.svdvals(rows * weights).square() / rows.numel()
    acceptable = float(variances[min(sizes) :].sum()) + BAD_START_EXCESS
    starts = []
    for seed in range(MAX_STARTS):
        starts.append(Autoencoder(sizes, rows, weights, seed))
        starts[-1].train(PROBATION_EPOCHS)
        if starts[-1].loss <= acceptable:
            break
    best = min(starts, key=lambda network: network.loss)
    best.train(n_epochs)
    return best, len(starts)


def fit_rows(rows: np.ndarray, sizes: Sequence[int], n_epochs: int, relative: bool, device: torch.device) -> Fit:
    """Train on a sample of the rows, and compress them all. With `relative`, quiet columns count as much as loud."""
    normal, means, deviations = standardise(rows)
    weights = (deviations > 0).astype(float) if relative else deviations / max(deviations.max(), math.ulp(0))
    weights = torch.tensor(weights / max(np.mean(weights**2), 1e-30) ** 0.5, dtype=torch.float32, device=device)
    sample = normal[np.random.default_rng(0).permutation(len(rows))[:MAX_TRAINING_ROWS]]
    with torch.enable_grad():
        network, n_starts = train_with_restarts(sizes, torch.tensor(sample, device=device), weights, n_epochs)
        network.polish(4 * n_epochs)
    with torch.no_grad():
        parts = torch.tensor(normal, device=device).split(max(1, (1 << 17) // rows.shape[1]))
        codes = [network.compress(part) for part in parts]
        loss = sum(float(network.errors(*pair).square().sum()) for pair in zip(codes, parts, strict=True)) / rows.size
        layers, even_codes = _even_out(network, torch.cat(codes))
    with np.errstate(over="ignore"):
        offsets = means + deviations * _array(network.offsets)
        gains = deviations * _array(network.gains)
    return Fit(layers, np.nan_to_num(offsets), np.nan_to_num(gains), even_codes, loss, network.n_epochs, n_starts)


def standardise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns of zero mean and unit variance in float32, with their means and deviations. Nothing overflows."""
    exponents = np.frexp(np.abs(rows).max(0))[1]
    centred = np.ldexp(rows, -exponents)
    means = np.where(np.ptp(centred, axis=0) > 0, centred.mean(0), centred[0])
    centred -= means
    deviations = centred.std(0)
    normal = (centred / np.where(deviations > 0, deviations, 1)).astype(np.float32)
    return normal, np.ldexp(means, exponents), np.ldexp(deviations, exponents)


def _even_out(network: Autoencoder, codes: Tensor) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Change the bottleneck's axes to those that `Fit` promises, and undo the change in the first layer."""
    sample = codes[:: max(1, codes.numel() * len(network.gains) >> 22)]
    slopes = _array(network.jacobians(sample).transpose(0, 1).flatten(1))
    strengths, axes = np.linalg.eigh(slopes @ slopes.T / slopes.shape[1])
    forward = axes * np.sqrt(strengths.clip(min=1e-12))
    centre = _array(codes).mean(0)
    even = (_array(codes) - centre) @ forward
    rotation = np.linalg.eigh(even.T @ even)[1][:, ::-1]
    (weights, bias), *rest = [(_array(weights), _array(bias)) for weights, bias in network.decoder]
    return [(np.linalg.solve(forward @ rotation, weights), bias + centre @ weights), *rest], even @ rotation


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
