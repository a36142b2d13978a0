"""Decides how much fitting a scan's network is worth, and alternates it with scans. Importing this needs no torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import WEIGHT_UNIT
from nnlpzip.codec.bitstream.scan.constants import LAYER_WIDTH, MAX_FIRST_WIDTH
from nnlpzip.codec.bitstream.scan.weights import WeightChanges, shipped_layers
from nnlpzip.codec.encoder.scan.examples import N_CELLS, ScanExamples
from nnlpzip.settings import Device
from nnlpzip.system.devices import torch_device

# The network sees values that it has helped to quantize, so a second round fits it to what the first one led to.
ROUNDS = ((0.35, 1.0), (0.65, 0.7))  # The share of the steps, and of the learning rate.
LEARNING_RATE = 0.014
BYTES_PER_STEP = 40  # Of the array, as the shipped weights code it.
MIN_STEPS = 300
MAX_STEPS = 12_000
MIN_WIDE_BYTES = 200_000  # From here on, a frame pays for a wider first layer.
QUANTA = ((200_000, 1), (40_000, 2), (0, 4))  # From so many bytes in a frame on, this quantum.
NEW_NEURON_DEVIATION = 0.08  # Of the weights into a neuron that the shipped network lacks.


class FitSize(NamedTuple):
    n_bytes: float  # Of the frame, as the shipped weights code it.
    n_frames: float  # Those of the array, which will all use the result.


def fit_network(
    examples: ScanExamples, rescan: Callable[[WeightChanges], float], relative: bool, size: FitSize, device: Device
) -> WeightChanges:
    """`examples` come from the shipped weights. `rescan` replaces them with those of others, and gives their cost."""
    where = torch_device(device)
    from nnlpzip.codec.encoder.scan.descent import Descent, descend

    first_width = MAX_FIRST_WIDTH if relative and size.n_bytes >= MIN_WIDE_BYTES else LAYER_WIDTH
    quantum = next(quantum for least_bytes, quantum in QUANTA if size.n_bytes >= least_bytes)
    n_steps = min(max(size.n_bytes * size.n_frames / BYTES_PER_STEP, MIN_STEPS), MAX_STEPS)
    shipped = shipped_layers(relative, first_width)
    changes = [np.zeros(layer.shape) for layer in shipped]
    new_neurons = changes[0][:, LAYER_WIDTH:]
    new_neurons[:] = np.random.default_rng(0).normal(0, NEW_NEURON_DEVIATION * WEIGHT_UNIT, new_neurons.shape)

    results = []
    for step_share, rate_share in ROUNDS:
        descent = Descent(round(n_steps * step_share), LEARNING_RATE * rate_share, quantum, examples.tally[N_CELLS])
        changes = descend(examples.kept(), shipped, changes, descent, where)
        fitted = WeightChanges(first_width, quantum, np.concatenate(changes, None) // quantum)
        results.append((rescan(fitted), fitted))
    return min(results, key=lambda result: result[0])[1]
