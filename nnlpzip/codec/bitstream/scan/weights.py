"""The scan's model: shipped weights and tables, and the changes to those weights that a layer carries."""

import functools
from typing import NamedTuple

import numpy as np
import zstandard
from numpy import int32

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.constants import (
    ALPHABET,
    BYTE_UNIT,
    HIDDEN_SHIFT,
    INPUT_ZERO,
    MAX_WEIGHT,
    N_CONTEXTS,
    PLAIN_ROUNDING_TABLE,
    TABLES_PER_CONTEXT,
)
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.network.model import WEIGHTS_FOLDER, ContextModel
from nnlpzip.codec.bitstream.scan.constants import (
    LAYER_WIDTH,
    MAX_FIRST_WIDTH,
    MAX_QUANTUM,
    MAX_SCAN_BIAS,
    N_SCAN_INPUTS,
)

SHIPPED_SCAN_MODEL = WEIGHTS_FOLDER / "scan-1.model"
LOW_HALF = 0xFFFF  # Of a sum. The kernel keeps two halves, and a bias starts in this one.
MAX_CHANGE = 2 * MAX_SCAN_BIAS


def layer_shapes(first_width: int) -> list[tuple[int, int]]:
    """(inputs + 1, neurons) of each layer. The last row holds the biases."""
    return [(N_SCAN_INPUTS + 1, first_width), (first_width + 1, LAYER_WIDTH), (LAYER_WIDTH + 1, LAYER_WIDTH)]


def _as_layers(numbers: np.ndarray, first_width: int) -> list[np.ndarray]:
    shapes = layer_shapes(first_width)
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    return list(map(np.reshape, np.split(numbers, ends[:-1]), shapes))


@functools.cache
def _shipped() -> tuple[np.ndarray, np.ndarray]:
    """The weights of both networks, and the tables."""
    numbers = np.frombuffer(zstandard.decompress(SHIPPED_SCAN_MODEL.read_bytes()), "<i2").astype(int)
    weights, frequencies = np.split(numbers, [numbers.size - N_CONTEXTS * ALPHABET])
    return weights.reshape(2, -1), frequencies.reshape(N_CONTEXTS, ALPHABET)


def rounding_frequencies() -> np.ndarray:
    """(context, symbol). The passes' tables suit their own network, which cannot tell the smallest scales apart."""
    return _shipped()[1]


def with_scan_tables(model: ContextModel) -> ContextModel:
    bounds = aligned(model.bounds.size + ALPHABET, np.int16)[ALPHABET - 1 : -1]  # Each row fills one cache line.
    bounds[:] = model.bounds
    tables = bounds[1:].reshape(N_CONTEXTS, TABLES_PER_CONTEXT, ALPHABET)
    tables[:, PLAIN_ROUNDING_TABLE] = rounding_frequencies().cumsum(1) - 1
    return model._replace(bounds=bounds)


def shipped_layers(relative: bool, first_width: int) -> list[np.ndarray]:
    """Neurons past the shipped ones have weights of zero."""
    first, second, third = _as_layers(_shipped()[0][int(relative)], LAYER_WIDTH)
    n_added = first_width - LAYER_WIDTH
    return [np.pad(first, ((0, 0), (0, n_added))), np.insert(second, [LAYER_WIDTH] * n_added, 0, axis=0), third]


class WeightChanges(NamedTuple):
    first_width: int = LAYER_WIDTH
    quantum: int = 0  # 0 if nothing changes.
    codes: np.ndarray = np.empty(0, int)  # In quanta, for all layers end to end.

    def write(self, stream: EntropyStream) -> None:
        stream.number(self.quantum, 0, MAX_QUANTUM)
        if self.quantum:
            stream.number(self.first_width // LAYER_WIDTH, 1, MAX_FIRST_WIDTH // LAYER_WIDTH)
            stream.numbers(self.codes, self.codes.size, -MAX_CHANGE, MAX_CHANGE)

    @classmethod
    def read(cls, stream: EntropyStream) -> "WeightChanges":
        quantum = stream.number(None, 0, MAX_QUANTUM)
        if not quantum:
            return cls()
        first_width = LAYER_WIDTH * stream.number(None, 1, MAX_FIRST_WIDTH // LAYER_WIDTH)
        count = sum(rows * columns for rows, columns in layer_shapes(first_width))
        return cls(first_width, quantum, stream.numbers(None, count, -MAX_CHANGE, MAX_CHANGE))

    def layers(self, relative: bool) -> list[np.ndarray]:
        layers = shipped_layers(relative, self.first_width)
        if not self.quantum:
            return layers
        changes = _as_layers(self.codes * self.quantum, self.first_width)
        return [_within_range(layer + change) for layer, change in zip(layers, changes, strict=True)]


def _within_range(layer: np.ndarray) -> np.ndarray:
    return np.vstack([layer[:-1].clip(-MAX_WEIGHT, MAX_WEIGHT), layer[-1:].clip(-MAX_SCAN_BIAS, MAX_SCAN_BIAS)])


def packed(layers: list[np.ndarray]) -> np.ndarray:
    """As the kernel reads them: for every 32 neurons, a vector of biases, and then one for each quad of inputs."""
    vectors = []
    for index, layer in enumerate(layers):
        weights = layer[:-1]
        biases = layer[-1] * BYTE_UNIT
        if index == 0:  # Only the inputs have their zero away from 0.
            biases = biases - INPUT_ZERO * weights.sum(0)
        if index < len(layers) - 1:  # So that the shift rounds to the nearest.
            biases = biases + (1 << HIDDEN_SHIFT - 1)
        quads = np.ascontiguousarray(weights.T, np.int8).view("<i4").T
        vectors += np.hsplit(np.vstack([biases & LOW_HALF, quads]).astype(int32), layer.shape[1] // LAYER_WIDTH)
    return np.concatenate(vectors, axis=None)
