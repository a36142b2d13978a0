"""Learns the weights from which a scan's network starts: `python -m nnlpzip.training.scan FOLDER OUTPUT`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import zstandard

from nnlpzip.codec.bitstream.constants import PLAIN_ROUNDING_TABLE, TABLES_PER_CONTEXT, WEIGHT_UNIT
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.scan.constants import LAYER_WIDTH
from nnlpzip.codec.bitstream.scan.weights import WeightChanges, layer_shapes, shipped_layers
from nnlpzip.codec.encoder.scan.descent import Descent, descend
from nnlpzip.codec.encoder.scan.examples import ScanExamples
from nnlpzip.system.devices import torch_device
from nnlpzip.training.cases import Corpus, arrays_in
from nnlpzip.training.tables import fit_tables

DEFAULT_STEPS = 60_000
ROUND_SHARES = (0.15, 0.85)  # The first is short, since its examples come from random weights.
LEARNING_RATE = 4e-3
STEPS_PER_CASE = 120
EXAMPLES_PER_CASE = 4000
FIRST_OUTPUT_GAIN = 0.1  # A new network starts close to doing nothing.


def train_scan(folder: Path, steps: int = DEFAULT_STEPS, seed: int = 0) -> bytes:
    """The file that `bitstream.scan.weights` reads: a network for coefficients, one for samples, and tables."""
    rng = np.random.default_rng(seed)
    corpus = Corpus(arrays_in(folder, seed), rng)
    with np.errstate(all="ignore"):
        networks = [_train(corpus, pyramid, steps, rng) for pyramid in (Pyramid.PLAIN, Pyramid.PREDICTION)]
    rounding_tables = fit_tables(0.0)[PLAIN_ROUNDING_TABLE::TABLES_PER_CONTEXT]
    numbers = np.concatenate([*networks[0], *networks[1], rounding_tables], None)
    return zstandard.compress(numbers.astype("<i2").tobytes(), level=19)


def _train(corpus: Corpus, pyramid: Pyramid, steps: int, rng: np.random.Generator) -> list[np.ndarray]:
    layers = [
        rng.normal(0, WEIGHT_UNIT / np.sqrt(2 * rows), (rows, columns)) for rows, columns in layer_shapes(LAYER_WIDTH)
    ]
    layers[-1] *= FIRST_OUTPUT_GAIN
    zeros = [np.zeros(layer.shape) for layer in layers]
    shipped = np.concatenate(shipped_layers(pyramid == Pyramid.PREDICTION, LAYER_WIDTH), None)
    for share in ROUND_SHARES:
        n_steps = round(steps * share)
        changes = WeightChanges(LAYER_WIDTH, 1, np.concatenate(layers, None).astype(int) - shipped)
        cases = [_examples_of_case(corpus, pyramid, changes) for _ in range(n_steps // STEPS_PER_CASE + 1)]
        examples = ScanExamples(*map(np.concatenate, zip(*cases, strict=True)))
        layers = descend(examples, zeros, layers, Descent(n_steps, LEARNING_RATE), torch_device("auto"))
    return layers


def _examples_of_case(corpus: Corpus, pyramid: Pyramid, changes: WeightChanges) -> ScanExamples:
    examples = ScanExamples.with_room(EXAMPLES_PER_CASE)
    corpus.run_scan(pyramid, lambda engine: replace(engine, changes=changes, examples=examples))
    return examples.kept()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=DEFAULT_STEPS)
    arguments = parser.parse_args()
    arguments.output.write_bytes(train_scan(arguments.folder, arguments.steps))
