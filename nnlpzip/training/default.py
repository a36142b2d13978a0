"""Learns the default codec's network and tables from a folder of data.

The network sees values that it has itself helped to quantize, so training alternates: run the encoder with the
model so far, then fit a better model to what the encoder met.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.errors import ArgumentError, InputError
from nnlpzip.settings import Device
from nnlpzip.system.devices import one_torch_thread, torch_device
from nnlpzip.training.cases import NOISE_SHARE, Corpus
from nnlpzip.training.examples import Recorder
from nnlpzip.training.excerpts import excerpts_in
from nnlpzip.training.tables import first_tables, fit_tables, moved_pulls

DEFAULT_STEPS = 200_000
ROUNDS = (
    (0.03, 0.06, 6e-3),
    (0.17, 0.25, 4e-3),
    (0.8, 1.0, 3e-3),
)  # The share of the steps, that of the cases, and the learning rate.
STEPS_PER_CASE = 40
VECTORS_PER_CASE = 240
TABLE_SWEEPS = 6  # The quantizer adapts to the tables and the tables to the quantizer, a little in each.
MAX_CORPUS_VALUES = 1 << 28
MIN_ARRAY_VALUES = 1024


def train_default(
    folder: Path,
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> bytes:
    """A model file. `progress` is told the steps done and their total."""
    if steps < 100 or seed < 0:
        raise ArgumentError("steps must be at least 100, and seed must not be negative")
    where, rng = torch_device(device), np.random.default_rng(seed)
    corpus = Corpus(_arrays_in(folder, seed), rng)
    import torch

    from nnlpzip.training.network import Network, fit

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = Network().to(where)
    tables, done, n_cases = first_tables(), itertools.count(1), steps // STEPS_PER_CASE + 8
    with one_torch_thread(), np.errstate(all="ignore"):
        for step_share, case_share, learning_rate in ROUNDS:
            recorder, model = Recorder(rng), models.load(models.serialise(network.rounded(), tables))
            for _ in range(int(n_cases * case_share) + 4):
                corpus.run_case(model, recorder.attached, "default", NOISE_SHARE)
                recorder.keep_some(VECTORS_PER_CASE)
            examples = recorder.examples()
            fit(
                network,
                examples,
                int(steps * step_share),
                learning_rate,
                rng,
                lambda: progress and progress(next(done), steps),
            )
            del examples, recorder
            tables = _refit_tables(corpus, network.rounded(), tables, int(n_cases * case_share) // 12 + 4)
    return models.serialise(network.rounded(), tables)


def _arrays_in(folder: Path, seed: int) -> list[np.ndarray]:
    arrays, n_values = [], 0
    for excerpt in excerpts_in(folder, seed):
        if excerpt.values.size >= MIN_ARRAY_VALUES and n_values < MAX_CORPUS_VALUES:
            arrays.append(np.where(excerpt.is_ordinary, excerpt.values, np.nan))
            n_values += excerpt.values.size
    if not arrays:
        raise InputError(f"it holds no recording or array of {MIN_ARRAY_VALUES:,} varying values or more")
    return arrays


def _refit_tables(corpus: Corpus, layers: list[np.ndarray], tables: models.Tables, n_cases: int) -> models.Tables:
    """Fast effort runs without the network, and has tables of its own."""
    counts = np.zeros(tables.frequencies.shape)
    for sweep in range(TABLE_SWEEPS):
        recorder, model = Recorder(None), models.load(models.serialise(layers, tables))
        for case in range(n_cases * (2 if sweep == TABLE_SWEEPS - 1 else 1)):
            corpus.run_case(model, recorder.attached, "default" if case % 3 else "fast", 3 * NOISE_SHARE)
        counts = 0.2 * counts + recorder.counts
        tables = models.Tables(fit_tables(counts), moved_pulls(tables.pulls, recorder.misses))
    return tables
