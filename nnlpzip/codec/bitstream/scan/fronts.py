"""The scan's loop: codes front after front, in either direction. See docs/format-scan.md."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy import float32, int16, int32, uint64

from nnlpzip.codec.bitstream.constants import N_SHAPES, OUTPUT_UNIT
from nnlpzip.codec.bitstream.entropy.indices import read_points
from nnlpzip.codec.bitstream.entropy.rans import Coder
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.context import choose_table, from_log2_units, log2_units
from nnlpzip.codec.bitstream.passes.memory import Batch
from nnlpzip.codec.bitstream.passes.transform import rebuilt_points, set_points
from nnlpzip.codec.bitstream.scan.chunk import (
    BASE,
    LINEAR_MEAN,
    REFERENCE,
    REMEMBERED,
    X_INDEX,
    Y_INDEX,
    Z_INDEX,
    Chunk,
    Coded,
    FrontBlock,
    Setting,
)
from nnlpzip.codec.bitstream.scan.constants import (
    BLOCK_CELLS,
    FLAT_STEPS,
    MAX_SPREAD_OCTAVES,
    MEMORY_RATE,
    MIN_LANE_CELLS,
    SCALE_FLOOR,
    SHAPES_PER_OUTPUT,
    SUM_UNIT,
    SURPRISE_FLOOR,
)
from nnlpzip.codec.bitstream.scan.inputs import set_neighbour_inputs, set_traits
from nnlpzip.codec.bitstream.scan.layout import FIRST_FRONT, FIRST_POSITION, FIRST_X, LENGTH, Stencil, Y, Z
from nnlpzip.codec.bitstream.scan.network import run_scan_network
from nnlpzip.codec.bitstream.scan.surroundings import gather_scales, gather_values, restart_filter, run_filters
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.kernels.jit import helper, inlined, kernel
from nnlpzip.kernels.simd import (
    LANE_NUMBERS,
    LANES,
    convert,
    load,
    magnitude,
    maximum,
    minimum,
    nearest,
    scratch,
    splat,
    store,
    where,
)

_TO_OUTPUT_UNIT = (SUM_UNIT // OUTPUT_UNIT).bit_length() - 1  # A shift.
_MOST_LOG_SCALE = MAX_SPREAD_OCTAVES * OUTPUT_UNIT
_TO_SHAPES = (SUM_UNIT // SHAPES_PER_OUTPUT).bit_length() - 1


class Scan(NamedTuple):
    """All that the loop reads and writes of one plane."""

    lines: np.ndarray
    tile_width: int
    valid: np.ndarray  # bool, by position. Empty if all cells are.
    stencil: Stencil
    taps: np.ndarray
    weights: np.ndarray
    first_width: int
    setting: Setting
    coded: Coded
    filters: np.ndarray  # (filter, item)
    chunk: Chunk
    block: FrontBlock


class FrontChoices(Protocol):
    """What the loop asks of an encoder. Kernels call these, so see `kernels.tuples.with_methods`."""

    def note_chunk(self, chunk: Chunk, block: FrontBlock, first: int, n_cells: int, setting: Setting) -> None:
        """The chunk holds the inputs of the block's cells from `first` on."""

    def code_points(
        self, coder: Coder, model: ContextModel, block: FrontBlock, n_cells: int, n_lanes: int, step: float32
    ) -> None:
        """Choose the batch's points, and record them."""


@kernel
def code_fronts(
    coder: Coder, scan: Scan, code: Code, model: ContextModel, batch: Batch, encoder: FrontChoices | None
) -> None:
    """An encoder has made room for all records."""
    lines = scan.lines
    block = scan.block
    oldest = newest = 0  # The lines from `oldest` up to `newest` are running.
    front = 0
    while oldest < len(lines):
        if oldest == newest:
            front = lines[newest, FIRST_FRONT]
        while newest < len(lines) and lines[newest, FIRST_FRONT] == front:
            restart_filter(scan.filters, newest)
            newest += 1

        line = oldest
        while line < newest:
            n_cells = 0
            while line < newest and n_cells < BLOCK_CELLS:
                along = front - lines[uint64(line), FIRST_FRONT]
                position = lines[uint64(line), FIRST_POSITION] + along
                if along < lines[uint64(line), LENGTH] and (not scan.valid.size or scan.valid[uint64(position)]):
                    block.lines[uint64(n_cells)] = line
                    block.positions[uint64(n_cells)] = position
                    n_cells += 1
                line += 1
            if n_cells:
                _code_block(coder, scan, n_cells, code, model, batch, encoder)

        front += 1
        while oldest < newest and lines[oldest, FIRST_FRONT] + scan.tile_width <= front:
            oldest += 1


@inlined
def _count_lanes(n_cells: int, code: Code) -> int:
    if code.n_states == 1:
        return min(n_cells, LANES)
    n_lanes = 1
    while n_lanes < LANES and 2 * n_lanes * MIN_LANE_CELLS <= n_cells:
        n_lanes *= 2
    return n_lanes


@inlined
def padded_count(n_cells: int, n_lanes: int) -> int:
    """With the cells that fill the lanes' last round. They are not valid."""
    return (n_cells + n_lanes - 1) // n_lanes * n_lanes


@helper
def _code_block(
    coder: Coder,
    scan: Scan,
    n_cells: int,
    code: Code,
    model: ContextModel,
    batch: Batch,
    encoder: FrontChoices | None,
) -> None:
    for first in range(0, n_cells, LANES):
        count = min(n_cells - first, LANES)
        _gather_chunk(scan, first, count, code.n_states == 1)
        if encoder is not None:
            encoder.note_chunk(scan.chunk, scan.block, first, count, scan.setting)
        _predict_chunk(scan, first, count, code, model, batch)
    n_lanes = _count_lanes(n_cells, code)
    if encoder is None:
        read_points(coder, model.bounds, batch.tables, batch.points, code, n_lanes, 0, padded_count(n_cells, n_lanes))
    else:
        encoder.code_points(coder, model, scan.block, n_cells, n_lanes, scan.setting.step)
    _rebuild_block(scan, n_cells, batch)


@inlined
def _gather_chunk(scan: Scan, first: int, n_cells: int, rounding: bool) -> None:
    """Give the chunk the inputs of the block's cells from `first` on."""
    block = scan.block
    chunk = scan.chunk
    facts = chunk.facts
    relative = scan.setting.relative
    positions = block.positions[first : first + n_cells]
    lines = block.lines[first : first + n_cells]
    gather_values(scan.coded.values, positions, scan.stencil, scan.taps, relative, chunk)
    gather_scales(scan.coded, positions, scan.stencil, scan.setting, chunk)
    if not relative:
        run_filters(scan.coded.residuals, positions, lines, scan.filters, facts)
    for cell in range(uint64(n_cells)):
        line = scan.lines[uint64(lines[cell])]
        facts[uint64(Z_INDEX) + cell] = line[Z]
        facts[uint64(Y_INDEX) + cell] = line[Y]
        facts[uint64(X_INDEX) + cell] = line[FIRST_X] + positions[cell] - line[FIRST_POSITION]
    set_neighbour_inputs(chunk, n_cells, relative)
    set_traits(chunk, scan.setting, rounding)
    store(block.linear_means, first, load(facts, LINEAR_MEAN))
    store(block.remembered, first, load(facts, REMEMBERED))


@helper
def _predict_chunk(scan: Scan, first: int, n_cells: int, code: Code, model: ContextModel, batch: Batch) -> None:
    """Give the chunk's cells their means, tables and reconstruction points."""
    moves = scratch(LANES, float32)
    scales = scratch(LANES, int32)
    shapes = scratch(LANES, int32)
    store(moves, 0, splat(0, float32))
    store(scales, 0, splat(0, int32))
    store(shapes, 0, splat(0, int32))
    run_scan_network(scan.weights, scan.first_width, scan.chunk, n_cells, moves, scales, shapes)

    mean = load(scan.block.linear_means, first) + load(moves, 0) * scan.setting.step
    if scan.setting.relative:
        reference = load(scan.chunk.facts, REFERENCE)
        mean = where(magnitude(mean - reference) < scan.setting.step * float32(FLAT_STEPS), reference, mean)
    store(scan.block.means, first, nearest(mean) if scan.setting.whole else mean)
    log_scale = log2_units(load(scan.chunk.facts, BASE)) + (load(scales, 0) >> _TO_OUTPUT_UNIT)
    store(scan.block.scales, first, from_log2_units(minimum(maximum(log_scale, -_MOST_LOG_SCALE), _MOST_LOG_SCALE)))
    shape = minimum(maximum(load(shapes, 0) >> _TO_SHAPES, 0), N_SHAPES - 2)
    table = choose_table(log_scale, convert(shape, int16), load(LANE_NUMBERS, 0) < n_cells)
    set_points(batch, first, table, splat(0, int32), model, code.n_states == 1)


@helper
def _rebuild_block(scan: Scan, n_cells: int, batch: Batch) -> None:
    block = scan.block
    coded = scan.coded
    values = scratch(LANES, float32)
    residuals = scratch(LANES, float32)
    surprises = scratch(LANES, float32)
    for first in range(0, n_cells, LANES):
        miss = rebuilt_points(batch, first)
        value = load(block.means, first) + miss * scan.setting.step
        scale = load(block.scales, first)
        store(surprises, 0, miss / (scale * scale + miss * miss * float32(0.25) + float32(SURPRISE_FLOOR)))
        residual = (value - load(block.linear_means, first)) * scan.setting.per_step
        remembered = load(block.remembered, first)
        remembered += (magnitude(residual) + float32(SCALE_FLOOR) - remembered) * float32(MEMORY_RATE)
        store(values, 0, value)
        store(residuals, 0, residual)
        store(block.remembered, first, remembered)
        for cell in range(uint64(min(n_cells - first, LANES))):
            at = uint64(block.positions[uint64(first) + cell])
            coded.values[at] = values[cell]
            coded.residuals[at] = residuals[cell]
            coded.surprises[at] = surprises[cell]
            coded.remembered[at] = block.remembered[uint64(first) + cell]
