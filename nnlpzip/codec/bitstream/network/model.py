"""A model of the default codec: network weights and rANS tables. It is plain integers, so loading runs no code."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from nnlpzip.arrays import LOOK_UP_SIZE, aligned
from nnlpzip.codec.bitstream.constants import (
    ALPHABET,
    BIAS_BITS,
    CENTROID_SHIFT_UNIT,
    MAX_WEIGHT,
    MODEL_MAGIC,
    N_CENTROID_CONTEXTS,
    N_CONTEXTS,
    N_PASS_TYPES,
    N_TABLES,
    NETWORK_WIDTHS,
    PROB_ONE,
    SHIPPED_MODELS,
)
from nnlpzip.errors import CorruptError

WEIGHTS_FOLDER = Path(__file__).parent / "weights"
NEWEST_MODEL = max(SHIPPED_MODELS)  # Encoder only: the model that it uses unless given one.


_LAYER_SHAPES = [
    (N_PASS_TYPES, NETWORK_WIDTHS[1], NETWORK_WIDTHS[0] + 1),
    (1, NETWORK_WIDTHS[2], NETWORK_WIDTHS[1] + 1),
    (1, NETWORK_WIDTHS[3], NETWORK_WIDTHS[2] + 1),
]
_PART_SHAPES = [*_LAYER_SHAPES, (N_TABLES, ALPHABET), (N_CONTEXTS, 2)]  # In the order of the file.
_PART_SIZES = [math.prod(shape) for shape in _PART_SHAPES]


class ContextModel(NamedTuple):
    """The forms that the kernels read."""

    packed: np.ndarray  # int32 (pass type, word): for every four neurons, their biases, then quads of weights
    bounds: np.ndarray  # int16: one spare item, then each symbol's upper bound less one, table after table
    centroid_shifts: (
        np.ndarray
    )  # int16: for each context, the centroid shifts of magnitudes 1 and 2 as a low and a high byte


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
    if not are_distributions or np.abs(centroid_shifts.astype(int)).max() >= CENTROID_SHIFT_UNIT:
        raise CorruptError("the model has an invalid table")
    return layers, Tables(frequencies, centroid_shifts)


def _numbers_in(data: bytes) -> np.ndarray:
    magic, compressed = data[: len(MODEL_MAGIC)], data[len(MODEL_MAGIC) :]
    try:
        if magic != MODEL_MAGIC or zstandard.frame_content_size(compressed) != 2 * sum(_PART_SIZES):
            raise CorruptError("the model was not made by `nnlpzip train` for the default codec")
        low_bytes, high_bytes = np.frombuffer(zstandard.decompress(compressed), np.uint8).reshape(2, -1)
    except zstandard.ZstdError as error:
        raise CorruptError(f"the model is damaged: {error}") from None
    return low_bytes | high_bytes.astype(np.int16) << 8


@functools.lru_cache(maxsize=4)
def load(data: bytes) -> ContextModel:
    layers, tables = parse(data)
    packed = np.hstack([_pack_layer(layer) for layer in layers])
    return ContextModel(
        packed=np.ascontiguousarray(packed),
        bounds=_bounds_of(tables.frequencies),
        centroid_shifts=_pack_centroid_shifts(tables.centroid_shifts),
    )


@functools.cache
def shipped(model_id: int = NEWEST_MODEL) -> bytes:
    if model_id not in SHIPPED_MODELS:
        raise CorruptError(f"a frame needs model {model_id}, which this release of nnlpzip does not have")
    return (WEIGHTS_FOLDER / SHIPPED_MODELS[model_id]).read_bytes()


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
    pairs = np.zeros((LOOK_UP_SIZE, 2), np.int8)
    pairs[:N_CENTROID_CONTEXTS] = shifts[:N_CENTROID_CONTEXTS]
    return pairs.view(np.int16).ravel()
