"""Makes a model for NN-LP-LDPC. `python -m nnlpzip.papers.ldpc.training` remakes the shipped ones."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnlpzip.errors import ArgumentError, InputError
from nnlpzip.papers.ldpc.lifting import CODES, check_code, lift_protograph
from nnlpzip.papers.ldpc.model import MAX_DEPTH, SHIPPED_LIFTS, LdpcModel, System, shipped_name
from nnlpzip.papers.ldpc.payload import check_rate
from nnlpzip.papers.ldpc.spans import SCALING_SHARE, fit_scaling
from nnlpzip.settings import Device
from nnlpzip.system.devices import one_torch_thread, torch_device
from nnlpzip.training.excerpts import excerpts_in

if TYPE_CHECKING:
    from nnlpzip.papers.ldpc.fit import Draw, Trainer

GRID = tuple(Fraction(rate) for rate in ("3/8", "1/2", "5/8", "3/4", "5/6"))  # Rates of the coded level.
SIGNS = np.zeros((8, 0), bool)  # The matrix of a sign level. It belongs to no code, so all rates can share it.
MAX_POOL_SAMPLES = 1 << 24
RUN_SAMPLES = 1024


def train_published(
    folder: Path | None,
    *,
    code: str,
    lift: int = 5,
    bits: float | None = None,
    epochs: int = 1000,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> bytes:
    """A model file, trained on a folder's samples or else on Gaussian noise, for one rate or else the whole grid.

    `progress` is told the epochs done and their total.
    """
    check_code(code, lift)
    if bits is not None:
        check_rate(bits)
    if epochs < 1:
        raise ArgumentError(f"epochs must be at least 1, not {epochs}")
    if seed < 0:
        raise ArgumentError(f"seed must not be negative, and {seed} is")
    where = torch_device(device)
    from nnlpzip.papers.ldpc.fit import LdpcRecipe, Trainer

    n_levels = MAX_DEPTH * (1 + len(GRID)) if bits is None else len(_level_rates(bits))
    epochs_done = itertools.count(1)

    def tick() -> None:
        if progress:
            progress(next(epochs_done), epochs * n_levels)

    draw = gaussian(seed) if folder is None else runs_of(_folder_samples(folder, seed), seed)
    trainer = Trainer(draw, LdpcRecipe(epochs), seed, where, tick)
    with one_torch_thread():
        if bits is not None:
            return _train_rate(trainer, code, lift, bits).to_bytes()
        return train_grid(trainer, code, lift).to_bytes()


def _train_rate(trainer: "Trainer", code: str, lift: int, bits: float) -> LdpcModel:
    matrices = [_masked(trainer, code, lift, rate) for rate in _level_rates(bits)]
    return LdpcModel(code, lift, (trainer.fit(matrices)[-1],))


def _level_rates(bits: float) -> list[Fraction]:
    """Equation 12 read backwards: sign levels, then a coded level if what is left of `bits` is enough for one."""
    n_signs, rest = divmod(Fraction(bits).limit_denominator(10**6), 1)
    signs = [Fraction(1)] * n_signs
    return [*signs, rest] if rest >= GRID[0] else signs


def train_grid(
    trainer: "Trainer", code: str, lift: int, rates: Sequence[Fraction] = GRID, whole_rates: Sequence[System] = ()
) -> LdpcModel:
    """The whole rates, unless they are given, and behind each number of sign levels a coded level of each rate."""
    whole_rates = whole_rates or _train_whole_rates(trainer)
    systems = list(whole_rates)
    for rate in rates:
        matrix = _masked(trainer, code, lift, rate)
        systems += [trainer.fit([matrix], whole_rates[-1].levels[:n_signs])[0] for n_signs in range(MAX_DEPTH)]
    return LdpcModel(code, lift, tuple(sorted(systems, key=lambda system: system.rate)))


def _train_whole_rates(trainer: "Trainer") -> list[System]:
    return trainer.fit([SIGNS] * MAX_DEPTH)


def _masked(trainer: "Trainer", code: str, lift: int, rate: Fraction) -> np.ndarray:
    """The matrix of the highest rate that is at most `rate`."""
    if rate == 1:
        return SIGNS
    matrix = lift_protograph(code, lift)
    return trainer.masked(matrix, lift, math.ceil(len(matrix) / rate))


def gaussian(seed: int) -> "Draw":
    random = np.random.default_rng([seed, 1])
    return lambda n_samples: random.standard_normal(n_samples, np.float32)


def runs_of(samples: np.ndarray, seed: int) -> "Draw":
    """Runs rather than single samples, so that the MLPs can learn what neighbours share."""
    random = np.random.default_rng([seed, 1])

    def draw(n_samples: int) -> np.ndarray:
        starts = random.integers(len(samples), size=(-(-n_samples // RUN_SAMPLES), 1))
        return samples.take(starts + np.arange(RUN_SAMPLES), mode="wrap").ravel()[:n_samples]

    return draw


def _folder_samples(folder: Path, seed: int) -> np.ndarray:
    """What the networks would be given if the folder's files were compressed."""
    pool: list[np.ndarray] = []
    n_samples = 0
    for excerpt in excerpts_in(folder, seed):
        values = np.where(excerpt.is_ordinary, excerpt.values, excerpt.ordinary.mean()).astype(np.float64)
        scaling = fit_scaling(values, SCALING_SHARE * values.size / 4)  # As at 2 bits, the middle of the range.
        pool.append(scaling.normalise(values).astype(np.float32))
        n_samples += values.size
        if n_samples >= MAX_POOL_SAMPLES:
            break
    if n_samples < RUN_SAMPLES:
        raise InputError(f"it holds {n_samples:,} samples that vary, and training needs at least {RUN_SAMPLES:,}")
    return np.concatenate(pool)


def train_shipped(folder: Path) -> None:
    """Shorter runs than Table 3's, which would take about ten times as long; all codes share the sign levels."""
    device = torch_device("cpu")
    from nnlpzip.papers.ldpc.fit import LdpcRecipe, Trainer

    with one_torch_thread():
        whole_rates = _train_whole_rates(Trainer(gaussian(0), LdpcRecipe(), 0, device))
        for seed, (lift, code) in enumerate(itertools.product(SHIPPED_LIFTS, CODES), 1):
            trainer = Trainer(gaussian(seed), LdpcRecipe(300, 2560 // lift), seed, device)
            model = train_grid(trainer, code, lift, whole_rates=whole_rates)
            (folder / shipped_name(code, lift)).write_bytes(model.to_bytes())


if __name__ == "__main__":
    train_shipped(Path(__file__).parent / "weights")
