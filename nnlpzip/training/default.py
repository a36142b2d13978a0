"""Learns the default codec's network and tables from a folder of data.

The network sees values that it has itself helped to quantize, so training alternates: run the encoder with the
model so far, then fit a better model to what the encoder met.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.errors import ArgumentError
from nnlpzip.settings import Device, Effort
from nnlpzip.system.devices import one_torch_thread, torch_device
from nnlpzip.training.cases import NOISE_SHARE, Corpus, arrays_in
from nnlpzip.training.examples import Recorder
from nnlpzip.training.model_file import serialise
from nnlpzip.training.tables import first_tables, fit_tables, moved_centroid_shifts


class TrainingRound(NamedTuple):
    step_share: float
    case_share: float
    learning_rate: float


DEFAULT_STEPS = 200_000
MIN_STEPS = 100  # The first round needs a few of them.
ROUNDS = (  # The early ones are short, since their examples come from a poor model.
    TrainingRound(step_share=0.03, case_share=0.06, learning_rate=6e-3),
    TrainingRound(step_share=0.17, case_share=0.25, learning_rate=4e-3),
    TrainingRound(step_share=0.8, case_share=1.0, learning_rate=3e-3),
)
STEPS_PER_CASE = 40  # A case is one run of the encoder.
EXTRA_CASES = 8  # In all, so that a short training still meets some variety,
EXTRA_ROUND_CASES = 4  # and in each round and sweep.
VECTORS_PER_CASE = 240  # Those that are kept as examples.

TABLE_SWEEPS = 6  # The quantizer adapts to the tables and the tables to the quantizer, a little in each.
CASES_PER_TABLE_CASE = 12  # Tables learn from every vector, so a sweep needs this many times fewer cases.
TABLE_NOISE_SHARE = 3 * NOISE_SHARE
COUNT_MEMORY = 0.2  # How much each sweep's counts weigh against the next one's.
FAST_CASE_PERIOD = 3  # One case in so many is at fast effort, which has no network and so tables of its own.


def train_default(
    folder: Path,
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> bytes:
    """A model file. `progress` is told the steps done and their total."""
    if steps < MIN_STEPS or seed < 0:
        raise ArgumentError(f"steps must be at least {MIN_STEPS}, and seed must not be negative")
    where = torch_device(device)
    rng = np.random.default_rng(seed)
    corpus = Corpus(arrays_in(folder, seed), rng)
    import torch

    from nnlpzip.training.network import Network, fit

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = Network().to(where)
    steps_done = itertools.count(1)

    def advance() -> None:
        if progress is not None:
            progress(next(steps_done), steps)

    tables = first_tables()
    total_cases = steps // STEPS_PER_CASE + EXTRA_CASES
    with one_torch_thread(), np.errstate(all="ignore"):
        for step_share, case_share, learning_rate in ROUNDS:
            n_cases = int(total_cases * case_share)
            examples = _record_examples(corpus, serialise(network.rounded(), tables), n_cases + EXTRA_ROUND_CASES, rng)
            fit(network, examples, int(steps * step_share), learning_rate, rng, advance)
            del examples  # They are large, and the next round records its own.
            n_table_cases = n_cases // CASES_PER_TABLE_CASE + EXTRA_ROUND_CASES
            tables = _refit_tables(corpus, network.rounded(), tables, n_table_cases)
    return serialise(network.rounded(), tables)


def _record_examples(
    corpus: Corpus, model: bytes, n_cases: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    recorder = Recorder(rng)
    for _ in range(n_cases):
        corpus.run_case(model, recorder.attached, "default", NOISE_SHARE)
        recorder.keep_some(VECTORS_PER_CASE)
    return recorder.examples()


def _refit_tables(corpus: Corpus, layers: list[np.ndarray], tables: models.Tables, n_cases: int) -> models.Tables:
    counts = np.zeros(tables.frequencies.shape)
    for sweep in range(TABLE_SWEEPS):
        recorder = Recorder(None)
        model = serialise(layers, tables)
        is_last = sweep == TABLE_SWEEPS - 1
        for case in range(2 * n_cases if is_last else n_cases):
            effort: Effort = "default" if case % FAST_CASE_PERIOD else "fast"
            corpus.run_case(model, recorder.attached, effort, TABLE_NOISE_SHARE)
        counts = COUNT_MEMORY * counts + recorder.counts
        shifts = moved_centroid_shifts(tables.centroid_shifts, recorder.misses)
        tables = models.Tables(fit_tables(counts), shifts)
    return tables
