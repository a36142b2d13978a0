"""The pass loop: codes the passes of one level, in either direction. See "Passes" in docs/format-passes.md."""

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.constants import MIN_OWN_STEP_VECTORS, N_GROUPS, N_SCALE_WEIGHTS
from nnlpzip.codec.bitstream.entropy.indices import RECORDS_PER_INDEX, read_points
from nnlpzip.codec.bitstream.entropy.rans import N_SYMBOLS, Coder, has_room
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.context import Predictor
from nnlpzip.codec.bitstream.passes.geometry import PASS_TYPE
from nnlpzip.codec.bitstream.passes.memory import Batch
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.side import (
    SIDE_RECORDS,
    clipped_power_of_two,
    code_live,
    code_means,
    code_scales,
    code_step,
)
from nnlpzip.codec.bitstream.passes.transform import PassMode, rebuilt_points, transform
from nnlpzip.codec.bitstream.trellis import count_lanes
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import LANES, load, scratch, splat, store


@inlined
def code_level(
    coder: Coder,
    phases: Phases,
    passes: np.ndarray,
    first_pass: int,
    base_step: float,
    step_code: np.ndarray,
    mode: PassMode,
    model: ContextModel,
    batch: Batch,
    live: np.ndarray,
    encoder: PassChoices | None,
) -> bool:
    """`live` has an item for each vector, and `step_code` one that lasts. False if an encoder ran out of room."""
    predictor = Predictor(scratch(N_SCALE_WEIGHTS, float32), scratch(N_GROUPS, float32))
    n_vectors = live.size
    batch_vectors = batch.points.size // LANES
    for index in range(len(passes)):
        columns = passes[index]
        first_symbol = coder.state[N_SYMBOLS]
        if not has_room(coder, SIDE_RECORDS + n_vectors):
            return False

        if n_vectors >= MIN_OWN_STEP_VECTORS and mode.code.n_states > 1:
            wanted = step_code[0]
            if encoder is not None:
                wanted = encoder.choose_step_code(first_pass + index, step_code[0])
            step_code[0] = code_step(coder, step_code[0], wanted)
        step = base_step * clipped_power_of_two(step_code[0])
        code_means(coder, phases, columns, live, step, mode.whole, encoder)
        n_live = code_live(coder, phases, columns, live, step, encoder)
        fitted = code_scales(coder, phases, columns, live[:n_live], step, predictor, encoder)

        for first in range(0, n_live, batch_vectors):
            vectors = live[first : min(first + batch_vectors, n_live)]
            if not has_room(coder, vectors.size * LANES * RECORDS_PER_INDEX + LANES):
                return False
            transform(phases, columns, vectors, step, predictor, fitted, mode, model, batch, encoder)
            _code_batch(coder, phases, vectors, step, mode, model, batch, encoder)
            if encoder is not None:
                encoder.note_batch(columns[PASS_TYPE], vectors.size)
        if encoder is not None:
            encoder.note_pass(coder, first_symbol, first_pass + index, n_vectors, step_code[0])
    return True


@helper
def _code_batch(
    coder: Coder,
    phases: Phases,
    live: np.ndarray,
    step: float,
    mode: PassMode,
    model: ContextModel,
    batch: Batch,
    encoder: PassChoices | None,
) -> None:
    """Code the points, and add them to the means. All goes block by block, so a batch's size changes nothing."""
    code = mode.code
    if encoder is not None:
        encoder.choose_points(phases, live, step)
    for first in range(0, live.size, code.block_vectors):
        count = min(code.block_vectors, live.size - first)
        n_lanes = count_lanes(count) if code.n_states > 1 else LANES
        start = first * LANES
        end = start + count * LANES
        if encoder is None:
            read_points(coder, model.bounds, batch.tables, batch.points, code, n_lanes, start, end)
        else:
            encoder.write_block(coder, model, n_lanes, start, end)

        squared_misses = splat(0, float32)
        for index, at in enumerate(live[first : first + count]):
            sample = start + index * LANES
            rebuilt = rebuilt_points(batch, sample)
            if encoder is not None:
                squared_misses += encoder.squared_miss(sample, rebuilt)
            store(phases.residuals, at, rebuilt * step)
            store(phases.values, at, load(phases.values, at) + rebuilt * step)
        if encoder is not None:
            encoder.note_block(squared_misses, step)
