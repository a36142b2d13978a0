"""Gives each sample of a batch its final mean, its rANS table and its reconstruction points."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.codec.bitstream.constants import (
    CENTROID_OUTPUT,
    CENTROID_SHIFT_UNIT,
    LAST_CENTROID_CONTEXT,
    MEAN_OUTPUT,
    MEAN_OUTPUT_GAIN,
    N_SHAPES,
    OUTPUT_UNIT,
    POINT_UNIT,
    SCALE_OUTPUT,
    SHAPE_OUTPUT,
    SHAPE_OUTPUT_BITS,
    SPREAD_MARGIN,
)
from nnlpzip.codec.bitstream.entropy.indices import CONTEXT_SHIFT, EMPTY, LOW_BITS_MASK
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS, run_network
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.context import (
    GROUP_MEANS_SIZE,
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
    model: ContextModel,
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
    model: ContextModel,
    batch: Batch,
) -> None:
    means = scratch(GROUP_MEANS_SIZE, float32)
    for index, at in enumerate(live):
        base = base_scale(phases, columns, at, predictor, means, True)
        valid = load(phases.valid, at) != 0
        table = choose_table(log2_units(base), splat(N_SHAPES - 1, int16), valid)
        set_points(batch, index * LANES, table, splat(0, int32), model, rounding)


@inlined
def _apply_outputs(
    phases: Phases, at: int, step: float, mode: PassMode, model: ContextModel, batch: Batch, slot: int, sample: int
) -> None:
    """For the vector that is at `slot` in the network's chunk, and starts at `sample` in the batch."""
    outputs = slot * OUTPUT_WORDS
    base = load(batch.bases, slot * LANES)
    valid = load(phases.valid, at) != 0

    move = convert(load(batch.outputs, outputs + MEAN_OUTPUT * LANES), float32) * (base + float32(SPREAD_MARGIN))
    mean = load(phases.values, at) + move * (step * float32(MEAN_OUTPUT_GAIN))
    store(phases.values, at, where(valid, nearest(mean) if mode.whole else mean, 0))

    log_scale = log2_units(base) + load(batch.outputs, outputs + SCALE_OUTPUT * LANES)
    shape = minimum(maximum(load(batch.outputs, outputs + SHAPE_OUTPUT * LANES) >> SHAPE_OUTPUT_BITS, 0), N_SHAPES - 2)
    table = choose_table(log_scale, convert(shape, int16), valid)
    centroid_shift = minimum(maximum(load(batch.outputs, outputs + CENTROID_OUTPUT * LANES), -OUTPUT_UNIT), OUTPUT_UNIT)
    set_points(batch, sample, table, centroid_shift, model, mode.code.n_states == 1)


@inlined
def set_points(
    batch: Batch, sample: int, table: Vector, centroid_shift: Vector, model: ContextModel, rounding: bool
) -> None:
    """The network's `centroid_shift` adds to that of the context, which plain rounding lacks, to keep its bound."""
    context = minimum(table >> CONTEXT_SHIFT, LAST_CENTROID_CONTEXT)
    pair = splat(0, int16) if rounding else look_up(model.centroid_shifts, context)
    one_shift = (pair << 8 >> 8) * (POINT_UNIT // CENTROID_SHIFT_UNIT)
    two_shift = (pair >> 8) * (POINT_UNIT // CENTROID_SHIFT_UNIT)
    store(batch.tables, sample, table)
    store(batch.ones, sample, one_shift + POINT_UNIT + convert(centroid_shift, int16))
    store(batch.twos, sample, two_shift + 2 * POINT_UNIT)


@inlined
def rebuilt_points(batch: Batch, sample: int) -> Vector:
    """What the points stand for, in steps."""
    point = load(batch.points, sample)
    size = maximum(point, 0 - point)
    centroid = convert(where(size == 1, load(batch.ones, sample), load(batch.twos, sample)), float32)
    centroid *= where(point < 0, splat(-1 / POINT_UNIT, float32), 1 / POINT_UNIT)
    rebuilt = where((size > 0) & (size <= 2), centroid, convert(point, float32))
    return where(load(batch.tables, sample) & LOW_BITS_MASK != EMPTY, rebuilt, 0)
