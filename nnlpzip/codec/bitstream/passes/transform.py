"""Gives each sample of a batch its final mean, its rANS table and its reconstruction points."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS, run_network
from nnlpzip.codec.bitstream.network.model import MEAN, N_SHAPES, POINT_UNIT, PULL, PULL_UNIT, SCALE, SHAPE, UNIT, Model
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.context import (
    GROUP_MEANS_SIZE,
    SPREAD_MARGIN,
    Predictor,
    base_scale,
    choose_table,
    gather_inputs,
    log2_units,
)
from nnlpzip.codec.bitstream.passes.geometry import PASS_TYPE
from nnlpzip.codec.bitstream.passes.memory import Batch
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    convert,
    load,
    look_up,
    maximum,
    minimum,
    nearest,
    scratch,
    splat,
    store,
    where,
)

MEAN_OUTPUT_GAIN = 0.25 / UNIT  # The share of a sample's spread by which one unit of the mean output moves it.
SHAPE_OUTPUT_BITS = 8  # The shape output spans one table in 2**SHAPE_OUTPUT_BITS.
LAST_CENTROID_CONTEXT = 255  # Later contexts share its centroid shifts, which are zero.


class PassMode(NamedTuple):
    """What a layer's header says about its passes."""

    code: Code
    network: bool
    whole: bool  # Values and means are whole numbers, so that exact coding is possible.


@helper
def transform(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    step: float,
    predictor: Predictor,
    fitted: bool,
    mode: PassMode,
    model: Model,
    batch: Batch,
    encoder: PassChoices | None,
) -> None:
    rounding = mode.code.n_states == 1
    if not mode.network:
        _without_network(phases, columns, live, predictor, rounding, model, batch)
        return
    means = scratch(GROUP_MEANS_SIZE, float32)
    chunk_vectors = batch.bases.size // LANES
    for first in range(0, live.size, chunk_vectors):
        count = min(chunk_vectors, live.size - first)
        for slot in range(count):
            at = live[first + slot]
            start = slot * INPUT_WORDS
            base = gather_inputs(phases, columns, at, step, predictor, fitted, rounding, means, batch.inputs, start)
            store(batch.bases, slot * LANES, base)
        if encoder is None:
            run_network(model.packed[columns[PASS_TYPE]], batch.inputs, batch.outputs, count)
        else:
            encoder.run_network(model, columns[PASS_TYPE], count)
        for slot in range(count):
            _apply_outputs(phases, live[first + slot], step, mode, model, batch, slot, (first + slot) * LANES)


@inlined
def _without_network(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    predictor: Predictor,
    rounding: bool,
    model: Model,
    batch: Batch,
) -> None:
    means = scratch(GROUP_MEANS_SIZE, float32)
    for index, at in enumerate(live):
        base = base_scale(phases, columns, at, predictor, means, True)
        valid = load(phases.valid, at) != 0
        table = choose_table(log2_units(base), splat(N_SHAPES - 1, int16), valid)
        _set_points(batch, index * LANES, table, splat(0, int32), model, rounding)


@inlined
def _apply_outputs(
    phases: Phases, at: int, step: float, mode: PassMode, model: Model, batch: Batch, slot: int, sample: int
) -> None:
    """For the vector that is at `slot` in the network's chunk, and starts at `sample` in the batch."""
    outputs = slot * OUTPUT_WORDS
    base = load(batch.bases, slot * LANES)
    valid = load(phases.valid, at) != 0

    move = convert(load(batch.outputs, outputs + MEAN * LANES), float32) * (base + float32(SPREAD_MARGIN))
    mean = load(phases.values, at) + move * (step * float32(MEAN_OUTPUT_GAIN))
    store(phases.values, at, where(valid, nearest(mean) if mode.whole else mean, 0))

    log_scale = log2_units(base) + load(batch.outputs, outputs + SCALE * LANES)
    shape = minimum(maximum(load(batch.outputs, outputs + SHAPE * LANES) >> SHAPE_OUTPUT_BITS, 0), N_SHAPES - 2)
    table = choose_table(log_scale, convert(shape, int16), valid)
    centroid_shift = minimum(maximum(load(batch.outputs, outputs + PULL * LANES), -UNIT), UNIT)
    _set_points(batch, sample, table, centroid_shift, model, mode.code.n_states == 1)


@inlined
def _set_points(batch: Batch, sample: int, table: Vector, centroid_shift: Vector, model: Model, rounding: bool) -> None:
    """The network's `centroid_shift` adds to that of the context, which plain rounding lacks, to keep its bound."""
    context = minimum(table >> CONTEXT_SHIFT, LAST_CENTROID_CONTEXT)
    pair = splat(0, int16) if rounding else look_up(model.pulls, context)
    one_shift = (pair << 8 >> 8) * (POINT_UNIT // PULL_UNIT)
    two_shift = (pair >> 8) * (POINT_UNIT // PULL_UNIT)
    store(batch.tables, sample, table)
    store(batch.ones, sample, one_shift + POINT_UNIT + convert(centroid_shift, int16))
    store(batch.twos, sample, two_shift + 2 * POINT_UNIT)
