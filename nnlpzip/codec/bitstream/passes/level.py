"""Codes the passes of one level: network transform, RMD, rANS and reconstruction, in either direction."""

import numpy as np
from numpy import float32, int16, int32

from nnlpzip.codec.bitstream.entropy.indices import (
    CONTEXT_SHIFT,
    EMPTY,
    LOW_BITS_MASK,
    MAX_INDEX,
    RECORDS_PER_INDEX,
    read_points,
    write_points,
)
from nnlpzip.codec.bitstream.entropy.rans import ENCODING, N_SYMBOLS, Coder, code_signed, has_room, recorded_bits
from nnlpzip.codec.bitstream.network.inference import INPUT_WORDS, OUTPUT_WORDS, run_network
from nnlpzip.codec.bitstream.network.model import MEAN, N_SHAPES, POINT_UNIT, PULL, PULL_UNIT, SCALE, SHAPE, UNIT, Model
from nnlpzip.codec.bitstream.passes.context import (
    SHAPE_BITS,
    Predictor,
    base_scale,
    choose_table,
    gather_inputs,
    log2_units,
)
from nnlpzip.codec.bitstream.passes.geometry import MAX_TAPS, N_GROUPS, PASS_TYPE
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.side import SIDE_RECORDS, STEP, code_live, code_means, code_scales, power_of_two
from nnlpzip.codec.bitstream.passes.work import BATCH_CODED, RUN_NETWORK, Work
from nnlpzip.codec.bitstream.trellis import count_lanes
from nnlpzip.codec.encoder.passes.branches import choose_points
from nnlpzip.codec.encoder.passes.fitting import MEANS_SIZE, N_SCALES
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    Vector,
    call_back,
    convert,
    load,
    look_up,
    maximum,
    minimum,
    nearest,
    scratch,
    splat,
    store,
    total,
    where,
)

STEERED_VECTORS = 24  # A smaller pass keeps the step of the one before.
FORECAST_SPACING = 16  # The step codes between the three columns of a forecast.
MAX_STEERING = 24
COUNTED_SYMBOLS = 1 << 15  # The bits of a larger pass are judged by a sample.
MEMORY = 0.5  # How much each pass counts, against the next, in showing how far off the forecasts are.
TRUST = 0.15  # In the forecasts: they count as much as this share of what is left, once it is spent.

# The items of `progress`, which lasts from level to level. The last two are what recent passes spent, and should have.
BUDGET, STEP_CODE, SPENT, FORESEEN = range(4)


@inlined
def _set_points(work: Work, sample: int, table: Vector, pull: Vector, model: Model, rounding: bool) -> None:
    """The network's `pull` adds to that of the context. Plain rounding keeps its bound, so nothing pulls it."""
    pair = splat(0, int16) if rounding else look_up(model.pulls, minimum(table >> CONTEXT_SHIFT, 255))
    store(work.tables, sample, table)
    store(work.ones, sample, (pair << 8 >> 8) * (POINT_UNIT // PULL_UNIT) + POINT_UNIT + convert(pull, int16))
    store(work.twos, sample, (pair >> 8) * (POINT_UNIT // PULL_UNIT) + 2 * POINT_UNIT)


@inlined
def _set_target(phases: Phases, at: int, mean: Vector, valid: Vector, step: float, work: Work, sample: int) -> None:
    if phases.targets.size:
        target = where(valid, (load(phases.targets, at) - mean) / step, 0)
        store(work.targets, sample, minimum(maximum(target, -MAX_INDEX), MAX_INDEX))


@helper
def _transform(
    phases: Phases,
    columns: np.ndarray,
    live: np.ndarray,
    step: float,
    predictor: Predictor,
    fitted: bool,
    options: PassOptions,
    model: Model,
    work: Work,
) -> None:
    """Give each live sample its final mean, its table and its reconstruction points."""
    rounding, chunk, means = options.code.n_states == 1, work.bases.size // LANES, scratch(MEANS_SIZE, float32)
    if not options.network:
        for index, at in enumerate(live):
            base, valid = base_scale(phases, columns, at, predictor, means, True), load(phases.valid, at) != 0
            table = choose_table(log2_units(base), splat(N_SHAPES - 1, int16), valid)
            _set_points(work, index * LANES, table, splat(0, int32), model, rounding)
            _set_target(phases, at, load(phases.values, at), valid, step, work, index * LANES)
        return
    for first in range(0, live.size, chunk):
        count = min(chunk, live.size - first)
        for slot in range(count):
            at, flags = live[first + slot], (fitted, rounding)
            base = gather_inputs(phases, columns, at, step, predictor, flags, means, work.inputs, slot * INPUT_WORDS)
            store(work.bases, slot * LANES, base)
        if work.hook:
            call_back(work.hook, RUN_NETWORK + 4 * columns[PASS_TYPE], count)
        else:
            run_network(model.packed[columns[PASS_TYPE]], work.inputs, work.outputs, count)
        for slot in range(count):
            at, sample, outputs = live[first + slot], (first + slot) * LANES, slot * OUTPUT_WORDS
            base, valid = load(work.bases, slot * LANES), load(phases.valid, at) != 0
            shift = convert(load(work.outputs, outputs + MEAN * LANES), float32) * (base + float32(0.5))
            mean = load(phases.values, at) + shift * (step * float32(0.25 / UNIT))
            mean = where(valid, nearest(mean) if options.whole else mean, 0)
            store(phases.values, at, mean)
            _set_target(phases, at, mean, valid, step, work, sample)
            log_scale = log2_units(base) + load(work.outputs, outputs + SCALE * LANES)
            shape = minimum(maximum(load(work.outputs, outputs + SHAPE * LANES) >> SHAPE_BITS, 0), N_SHAPES - 2)
            pull = minimum(maximum(load(work.outputs, outputs + PULL * LANES), -UNIT), UNIT)
            _set_points(work, sample, choose_table(log_scale, convert(shape, int16), valid), pull, model, rounding)


@inlined
def _reconstruct(phases: Phases, live: np.ndarray, start: int, step: float, work: Work) -> float:
    """Add the rebuilt points to the means, keep them as feedback, and return the encoder's squared error."""
    error = splat(0, float32)
    for index, at in enumerate(live):
        sample = start + index * LANES
        point = load(work.points, sample)
        size = maximum(point, 0 - point)
        near = convert(where(size == 1, load(work.ones, sample), load(work.twos, sample)), float32)
        near *= where(point < 0, splat(-1 / POINT_UNIT, float32), 1 / POINT_UNIT)
        rebuilt = where((size > 0) & (size <= 2), near, convert(point, float32))
        rebuilt = where(load(work.tables, sample) & LOW_BITS_MASK != EMPTY, rebuilt, 0)
        if phases.targets.size:
            miss = load(work.targets, sample) - rebuilt
            error += miss * miss
        store(phases.residuals, at, rebuilt * step)
        store(phases.values, at, load(phases.values, at) + rebuilt * step)
    return float(total(error)) * step * step


@helper
def _code_batch(
    coder: Coder,
    phases: Phases,
    live: np.ndarray,
    step: float,
    options: PassOptions,
    model: Model,
    work: Work,
    error: float,
) -> float:
    """Add to `error` block by block, so that the size of a batch changes nothing."""
    encoding, block = coder.state[ENCODING] != 0, options.code.block_steps
    if encoding:
        choose_points(live.size, options, model.costs, work)
    for first in range(0, live.size, block):
        count = min(block, live.size - first)
        n_lanes, start, end = (
            count_lanes(count) if options.code.n_states > 1 else LANES,
            first * LANES,
            (first + count) * LANES,
        )
        if encoding:
            write_points(coder, model.bounds, work.tables, work.points, work.subsets, options.code, n_lanes, start, end)
        else:
            read_points(coder, model.bounds, work.tables, work.points, options.code, n_lanes, start, end)
        error += _reconstruct(phases, live[first : first + count], start, step, work)
    return error


@helper
def _steer(forecast: np.ndarray, budget: float, step_code: int) -> int:
    """The step code at which this pass and all later ones should use up the budget."""
    finer, middle, coarser = forecast[0], forecast[1], forecast[2]
    slope = coarser - middle if (budget > middle) == (coarser > finer) else middle - finer
    if not abs(slope) > 1e-4 * middle:
        return step_code
    return round(min(max((budget - middle) / slope * FORECAST_SPACING, -MAX_STEERING), MAX_STEERING))


@inlined
def code_level(
    coder: Coder,
    phases: Phases,
    passes: np.ndarray,
    base_step: float,
    options: PassOptions,
    model: Model,
    work: Work,
    live: np.ndarray,
    forecasts: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """`forecasts` holds, for each pass, what it and all later ones should spend at three steps; zeros fix the step.

    Each row is overwritten by what the pass did spend, and its step code. False if the coder ran out of room.
    """
    predictor = Predictor(scratch(MAX_TAPS, float32), scratch(N_SCALES, float32), scratch(N_GROUPS, float32))
    n_vectors, rounding, batch = live.size, options.code.n_states == 1, work.points.size // LANES
    for index in range(len(passes)):
        columns, first_symbol, step_code = passes[index], coder.state[N_SYMBOLS], int(progress[STEP_CODE])
        if not has_room(coder, SIDE_RECORDS + n_vectors):
            return False
        if n_vectors >= STEERED_VECTORS and not rounding:
            doubt = TRUST * forecasts[index, 1] + 1e-9
            bias = min(max((progress[SPENT] + doubt) / (progress[FORESEEN] + doubt), 0.7), 1.4)
            change = _steer(forecasts[index], progress[BUDGET] / bias, step_code) - step_code
            step_code = min(max(step_code + code_signed(coder, STEP, change), -MAX_STEERING), MAX_STEERING)
            progress[STEP_CODE] = step_code
        step = base_step * power_of_two(step_code)

        code_means(coder, phases, columns, n_vectors, step, options, predictor.taps, live, work.design)
        n_live, error = code_live(coder, phases, columns, n_vectors, step, rounding, live)
        fitted = code_scales(coder, phases, columns, live[:n_live], step, options, predictor, work.design)
        for first in range(0, n_live, batch):
            cells = live[first : min(first + batch, n_live)]
            if not has_room(coder, cells.size * LANES * RECORDS_PER_INDEX + LANES):
                return False
            _transform(phases, columns, cells, step, predictor, fitted, options, model, work)
            error = _code_batch(coder, phases, cells, step, options, model, work, error)
            if work.hook:
                call_back(work.hook, BATCH_CODED + 4 * columns[PASS_TYPE], cells.size)
        spent = error
        if options.count_bits:
            count = coder.state[N_SYMBOLS] - first_symbol
            spent = recorded_bits(coder.words, first_symbol, first_symbol + count, count // COUNTED_SYMBOLS | 1)
        progress[BUDGET] -= spent
        if index + 1 < len(forecasts) and n_vectors >= STEERED_VECTORS:
            own, side = forecasts[index, 1] - forecasts[index + 1, 1], 2 * (step_code > 0)
            change = forecasts[index, side] - forecasts[index + 1, side] - own
            progress[SPENT] = progress[SPENT] * MEMORY + spent
            progress[FORESEEN] = progress[FORESEEN] * MEMORY + own + change * abs(step_code) / FORECAST_SPACING
        forecasts[index, 0], forecasts[index, 1] = spent, step_code
    return True
