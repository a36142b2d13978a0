"""A model of the default codec: network weights and rANS tables. It is plain integers, so loading runs no code."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from nnlpzip.arrays import aligned
from nnlpzip.errors import CorruptError

MAGIC = b"NLZN"
WEIGHTS_FOLDER = Path(__file__).parent / "weights"
SHIPPED = {1: "default-1.model"}  # By the id in a frame. A better model is a new file; old ones stay for ever.
NEWEST = max(SHIPPED)

WIDTHS = (32, 16, 8, 4)
N_INPUTS, N_OUTPUTS = WIDTHS[0], WIDTHS[-1]
MEAN, SCALE, SHAPE, PULL = range(N_OUTPUTS)
N_PASS_TYPES = 128  # The first layer has weights of its own for each; the others are shared.
UNIT = 256  # 1.0 in the outputs
BYTE_UNIT, INPUT_ZERO, MAX_BYTE = 32, 128, 255  # Inputs and activations are unsigned bytes.
WEIGHT_UNIT = MAX_WEIGHT = 64  # Two products then fit in an int16, which CPUs without byte sums need.
HIDDEN_SHIFT, OUTPUT_SHIFT = 6, 3  # Take a layer's sums to its unit.
SHIFTS = HIDDEN_SHIFT, HIDDEN_SHIFT, OUTPUT_SHIFT
BIAS_BITS = 3

ALPHABET = 32
SCALES_PER_OCTAVE = 6
LOWEST_OCTAVE = -4  # Of the scale, in steps
N_PLAIN_SCALES = 48  # One more octave of tables follows; it serves all larger scales, with low bits sent raw.
N_SCALES = N_PLAIN_SCALES + SCALES_PER_OCTAVE
N_SHAPES = 7  # The last is used when the network is off.
N_CONTEXTS = N_SCALES * N_SHAPES
# For each shape: from this scale on, the points with q_v = 1 are the odd ones alone.
# Below it they include zero, and q_c ignores their sign, which suits samples that are mostly zero.
LATTICE_SCALES = np.array([14, 17, 20, 21, 22, 23, 24])
PULLED_SCALES = 36  # Below this scale, the points of magnitude 1 and 2 are rebuilt nearer their centroids.
PULL_UNIT, POINT_UNIT = 128, 1024  # One step, in a model and in the kernels.
ROWS_PER_CONTEXT = 3  # q_v = 0, q_v = 1, plain rounding
N_ROWS = N_CONTEXTS * ROWS_PER_CONTEXT
COSTS_PER_CONTEXT = 64
COST_UNITS_PER_BIT = 16

_LAYER_SHAPES = [(N_PASS_TYPES if n == 0 else 1, WIDTHS[n + 1], WIDTHS[n] + 1) for n in range(3)]
_SIZES = [*(int(np.prod(shape)) for shape in _LAYER_SHAPES), N_ROWS * ALPHABET, 2 * N_CONTEXTS]


class Model(NamedTuple):
    """The forms that the kernels read."""

    packed: np.ndarray  # int32 (pass type, word): for every four neurons, their biases, then quads of weights
    bounds: np.ndarray  # int16: see entropy/indices.py
    costs: np.ndarray  # uint8: for each context, the bits that the magnitudes -1, 0, 1, 2, ... take
    pulls: np.ndarray  # int16: for each of 256 contexts, the pulls of the magnitudes 1 and 2 as a low and a high byte


class Tables(NamedTuple):
    frequencies: np.ndarray  # (row, symbol); each row sums to 2**15.
    pulls: np.ndarray  # (context, 2)


def serialise(layers: list[np.ndarray], tables: Tables) -> bytes:
    """`layers` are (copies, neurons, inputs + 1) with the bias last."""
    first = layers[0].copy()
    first[1:] -= first[0]
    numbers = np.concatenate([part.ravel() for part in (first, *layers[1:], *tables)]).astype("<i2")
    return MAGIC + zstandard.compress(numbers.view(np.uint8).reshape(-1, 2).T.tobytes(), 19)


def parse(data: bytes) -> tuple[list[np.ndarray], Tables]:
    """Undo `serialise`."""
    n_bytes = 2 * sum(_SIZES)
    try:
        if data[:4] != MAGIC or zstandard.frame_content_size(data[4:]) != n_bytes:
            raise CorruptError("the model was not made by `nnlpzip train` for the default codec")
        planes = np.frombuffer(zstandard.decompress(data[4:]), np.uint8).reshape(2, -1)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the model is damaged: {error}") from None
    *layers, frequencies, pulls = np.split(planes[0] | planes[1].astype(np.int16) << 8, np.cumsum(_SIZES)[:-1])
    layers = [layer.reshape(shape) for layer, shape in zip(layers, _LAYER_SHAPES, strict=True)]
    layers[0][1:] += layers[0][0]
    frequencies = frequencies.reshape(N_ROWS, ALPHABET)
    if any(layer[..., :-1].min() < -MAX_WEIGHT or layer[..., :-1].max() > MAX_WEIGHT for layer in layers):
        raise CorruptError("the model has a weight out of range")
    if frequencies.min() < 1 or (frequencies.sum(1) != 1 << 15).any() or np.abs(pulls.astype(int)).max() >= PULL_UNIT:
        raise CorruptError("the model has an invalid table")
    return layers, Tables(frequencies, pulls.reshape(-1, 2))


@functools.lru_cache(maxsize=4)
def load(data: bytes) -> Model:
    layers, (frequencies, pulls) = parse(data)
    packed = np.hstack([np.broadcast_to(rows := _pack(layer), (N_PASS_TYPES, rows.shape[1])) for layer in layers])
    bounds = aligned(ALPHABET + frequencies.size, np.int16)[ALPHABET - 1 :]  # Each row fills one cache line.
    bounds[:] = np.append(-1, frequencies.cumsum(1) - 1)
    pairs = np.zeros((256, 2), np.int8)
    pairs[: PULLED_SCALES * N_SHAPES] = pulls[: PULLED_SCALES * N_SHAPES]
    return Model(np.ascontiguousarray(packed), bounds, _point_costs(frequencies), pairs.view(np.int16).ravel())


@functools.cache
def shipped(model_id: int = NEWEST) -> bytes:
    if model_id not in SHIPPED:
        raise CorruptError(f"a frame needs model {model_id}, which this release of nnlpzip does not have")
    return (WEIGHTS_FOLDER / SHIPPED[model_id]).read_bytes()


def _pack(layer: np.ndarray) -> np.ndarray:
    quads = np.ascontiguousarray(layer[..., :-1], np.int8).view("<i4")
    words = np.concatenate([layer[..., -1:].astype(np.int32) << BIAS_BITS, quads], axis=-1)
    return words.reshape(len(layer), -1, 4, words.shape[-1]).swapaxes(2, 3).reshape(len(layer), -1)


def _point_costs(frequencies: np.ndarray) -> np.ndarray:
    bits = (15 - np.log2(frequencies) + (np.arange(ALPHABET) > 0)).reshape(-1, ROWS_PER_CONTEXT, ALPHABET)
    costs = np.stack([bits[:, 1], bits[:, 0]], axis=-1).reshape(-1, COSTS_PER_CONTEXT)
    scale, shape = np.divmod(np.arange(len(costs)), N_SHAPES)
    costs[:, 0] = np.where(scale >= LATTICE_SCALES[shape], costs[:, 2], costs[:, 0])
    costs[:, -2:] = costs[:, -4:-2]  # The escape's own probability says nothing about one point.
    costs[N_PLAIN_SCALES * N_SHAPES :] = 0  # At such scales neighbouring points cost the same.
    return np.minimum(np.rint(costs * COST_UNITS_PER_BIT), 255).astype(np.uint8).ravel()
