"""A model of the default codec: network weights and rANS tables. It is plain integers, so loading runs no code."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from nnlpzip.arrays import aligned
from nnlpzip.errors import CorruptError

MAGIC = b"NLZN"  # The first bytes of a model file.
WEIGHTS_FOLDER = Path(__file__).parent / "weights"
SHIPPED = {1: "default-1.model"}  # By the id in a frame. A better model is a new file; old ones stay for ever.
NEWEST = max(SHIPPED)  # Encoder only: the model that it uses unless given one.

WIDTHS = (32, 16, 8, 4)  # The network's inputs, two hidden layers and outputs.
N_INPUTS = WIDTHS[0]
N_OUTPUTS = WIDTHS[-1]
MEAN = 0  # The output that moves a cell's predicted value.
SCALE = 1  # The output that is added to the log of its scale.
SHAPE = 2  # The output that says how heavy its tails are.
PULL = 3  # The output that is added to the centroid shift of the points of magnitude 1.
N_PASS_TYPES = 128  # The first layer has weights of its own for each; the others are shared.
UNIT = 256  # 1.0 in the outputs.
BYTE_UNIT = 32  # 1.0 in the inputs and activations, which are unsigned bytes.
INPUT_ZERO = 128  # 0.0 in the inputs.
MAX_BYTE = 255  # Inputs and activations are clipped to this.
WEIGHT_UNIT = 64  # 1.0 in the weights.
MAX_WEIGHT = WEIGHT_UNIT  # Two products then fit in an int16, which CPUs without byte sums need.
HIDDEN_SHIFT = 6  # Takes a hidden layer's sums to BYTE_UNIT.
OUTPUT_SHIFT = 3  # Takes the last layer's sums to UNIT.
SHIFTS = (HIDDEN_SHIFT, HIDDEN_SHIFT, OUTPUT_SHIFT)
BIAS_BITS = 3  # A bias is stored without this many low bits.

ALPHABET = 32  # The symbols of each rANS table.
PROB_BITS = 15  # The precision of rANS.
PROB_ONE = 1 << PROB_BITS  # What each table's frequencies add up to.
SCALES_PER_OCTAVE = 6
LOWEST_OCTAVE = -4  # Of the scale, in steps.
N_PLAIN_SCALES = 48  # One more octave of tables follows; it serves all larger scales, with low bits sent raw.
N_SCALES = N_PLAIN_SCALES + SCALES_PER_OCTAVE
N_SHAPES = 7  # The last is used when the network is off.
N_CONTEXTS = N_SCALES * N_SHAPES  # A context is scale * N_SHAPES + shape.
ROWS_PER_CONTEXT = 3  # Its tables: for q_v = 0, for q_v = 1, and for plain rounding.
PLAIN_ROUNDING_ROW = 2
N_ROWS = N_CONTEXTS * ROWS_PER_CONTEXT

# From some scale on, a context is on a lattice: its points with q_v = 1 are the odd ones alone. Below that they
# include zero, and q_c ignores their sign, which suits samples that are mostly zero. The scale rises with the
# shape, and is the lesser of two straight lines.
LATTICE_STEEP_START = 14  # The scale at shape 0, on the steep line.
LATTICE_STEEP_SLOPE = 3  # Scales for each shape.
LATTICE_GENTLE_START = 18  # The other line rises by one scale for each shape.
LATTICE_SCALES = np.array(
    [min(LATTICE_STEEP_START + LATTICE_STEEP_SLOPE * shape, LATTICE_GENTLE_START + shape) for shape in range(N_SHAPES)]
)

CENTROID_SCALES = 36  # Below this scale, the points of magnitude 1 and 2 are shifted towards their centroids.
N_CENTROID_CONTEXTS = CENTROID_SCALES * N_SHAPES
PULL_UNIT = 128  # One step, in a model's centroid shifts.
POINT_UNIT = 1024  # One step, in the network's centroid shift and in the points that kernels rebuild.

_LOOK_UP_SIZE = 256  # The length of table that `simd.look_up` takes.
_LAYER_SHAPES = [
    (N_PASS_TYPES, WIDTHS[1], WIDTHS[0] + 1),
    (1, WIDTHS[2], WIDTHS[1] + 1),
    (1, WIDTHS[3], WIDTHS[2] + 1),
]
_PART_SHAPES = [*_LAYER_SHAPES, (N_ROWS, ALPHABET), (N_CONTEXTS, 2)]  # In the order of the file.
_PART_SIZES = [math.prod(shape) for shape in _PART_SHAPES]


class Model(NamedTuple):
    """The forms that the kernels read."""

    packed: np.ndarray  # int32 (pass type, word): for every four neurons, their biases, then quads of weights
    bounds: np.ndarray  # int16: see entropy/indices.py
    costs: np.ndarray  # uint8: for each context, the bits that the magnitudes -1, 0, 1, 2, ... take
    pulls: np.ndarray  # int16: for each context, the centroid shifts of magnitudes 1 and 2 as a low and a high byte


class Tables(NamedTuple):
    frequencies: np.ndarray  # (row, symbol); each row sums to PROB_ONE.
    centroid_shifts: np.ndarray  # (context, 2)


def parse(data: bytes) -> tuple[list[np.ndarray], Tables]:
    """The layers are (copies, neurons, inputs + 1) with the bias last."""
    parts = np.split(_numbers_in(data), np.cumsum(_PART_SIZES)[:-1])
    *layers, frequencies, centroid_shifts = map(np.reshape, parts, _PART_SHAPES)
    layers[0][1:] += layers[0][0]  # Pass types are stored as differences from the first.
    for layer in layers:
        weights = layer[..., :-1]
        if weights.min() < -MAX_WEIGHT or weights.max() > MAX_WEIGHT:
            raise CorruptError("the model has a weight out of range")
    are_distributions = frequencies.min() >= 1 and (frequencies.sum(1) == PROB_ONE).all()
    if not are_distributions or np.abs(centroid_shifts.astype(int)).max() >= PULL_UNIT:
        raise CorruptError("the model has an invalid table")
    return layers, Tables(frequencies, centroid_shifts)


def _numbers_in(data: bytes) -> np.ndarray:
    magic, compressed = data[: len(MAGIC)], data[len(MAGIC) :]
    try:
        if magic != MAGIC or zstandard.frame_content_size(compressed) != 2 * sum(_PART_SIZES):
            raise CorruptError("the model was not made by `nnlpzip train` for the default codec")
        low_bytes, high_bytes = np.frombuffer(zstandard.decompress(compressed), np.uint8).reshape(2, -1)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the model is damaged: {error}") from None
    return low_bytes | high_bytes.astype(np.int16) << 8


@functools.lru_cache(maxsize=4)
def load(data: bytes) -> Model:
    layers, tables = parse(data)
    packed = np.hstack([_pack_layer(layer) for layer in layers])
    return Model(
        packed=np.ascontiguousarray(packed),
        bounds=_bounds_of(tables.frequencies),
        costs=point_costs(tables.frequencies),
        pulls=_pack_centroid_shifts(tables.centroid_shifts),
    )


@functools.cache
def shipped(model_id: int = NEWEST) -> bytes:
    if model_id not in SHIPPED:
        raise CorruptError(f"a frame needs model {model_id}, which this release of nnlpzip does not have")
    return (WEIGHTS_FOLDER / SHIPPED[model_id]).read_bytes()


def _pack_layer(layer: np.ndarray) -> np.ndarray:
    """A row of words for each pass type."""
    n_copies = len(layer)
    biases = layer[..., -1:].astype(np.int32) << BIAS_BITS
    quads = np.ascontiguousarray(layer[..., :-1], np.int8).view("<i4")
    words = np.concatenate([biases, quads], axis=-1)
    in_fours = words.reshape(n_copies, -1, 4, words.shape[-1])
    rows = in_fours.swapaxes(2, 3).reshape(n_copies, -1)
    return np.broadcast_to(rows, (N_PASS_TYPES, rows.shape[1]))


def _bounds_of(frequencies: np.ndarray) -> np.ndarray:
    bounds = aligned(ALPHABET + frequencies.size, np.int16)[ALPHABET - 1 :]  # Each row fills one cache line.
    bounds[:] = np.append(-1, frequencies.cumsum(1) - 1)
    return bounds


def _pack_centroid_shifts(shifts: np.ndarray) -> np.ndarray:
    pairs = np.zeros((_LOOK_UP_SIZE, 2), np.int8)
    pairs[:N_CENTROID_CONTEXTS] = shifts[:N_CENTROID_CONTEXTS]
    return pairs.view(np.int16).ravel()


COSTS_PER_CONTEXT = 2 * ALPHABET  # Encoder only: the tables of both parities, interleaved.
COST_UNITS_PER_BIT = 16  # Encoder only: a cost is a byte.


def point_costs(frequencies: np.ndarray) -> np.ndarray:
    """What the encoder's search pays for each point: `Model.costs`."""
    sign_bits = np.arange(ALPHABET) > 0
    bits = (PROB_BITS - np.log2(frequencies) + sign_bits).reshape(-1, ROWS_PER_CONTEXT, ALPHABET)
    costs = np.stack([bits[:, 1], bits[:, 0]], axis=-1).reshape(-1, COSTS_PER_CONTEXT)
    scale, shape = np.divmod(np.arange(len(costs)), N_SHAPES)
    costs[:, 0] = np.where(scale >= LATTICE_SCALES[shape], costs[:, 2], costs[:, 0])
    costs[:, -2:] = costs[:, -4:-2]  # The escape's own probability says nothing about one point.
    costs[N_PLAIN_SCALES * N_SHAPES :] = 0  # At such scales neighbouring points cost the same.
    return np.minimum(np.rint(costs * COST_UNITS_PER_BIT), 255).astype(np.uint8).ravel()


def serialise(layers: list[np.ndarray], tables: Tables) -> bytes:
    """Undo `parse`."""
    first = layers[0].copy()
    first[1:] -= first[0]
    numbers = np.concatenate([part.ravel() for part in (first, *layers[1:], *tables)]).astype("<i2")
    low_then_high = numbers.view(np.uint8).reshape(-1, 2).T
    return MAGIC + zstandard.compress(low_then_high.tobytes(), level=19)
