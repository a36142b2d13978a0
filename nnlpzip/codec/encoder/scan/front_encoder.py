"""Hands the scan's loop the encoder's parts."""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.constants import MAX_INDEX
from nnlpzip.codec.bitstream.entropy.indices import write_points
from nnlpzip.codec.bitstream.entropy.rans import Coder
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.scan.chunk import BASE, N_TRAIT_QUADS, NEIGHBOUR_BYTES, Chunk, FrontBlock, Setting
from nnlpzip.codec.bitstream.scan.fronts import padded_count
from nnlpzip.codec.encoder.passes.branches import choose_points
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.work import Work
from nnlpzip.codec.encoder.scan.examples import BASE_LABEL, CREDIT, N_CELLS, N_KEPT, RESIDUAL_LABEL, ScanExamples
from nnlpzip.kernels.jit import helper
from nnlpzip.kernels.simd import LANES, load, maximum, minimum, splat, store
from nnlpzip.kernels.tuples import with_methods


@with_methods
class FrontEncoder(NamedTuple):
    """The `FrontChoices` for one plane. That class says what each method must do."""

    options: PassOptions
    costs: np.ndarray
    work: Work
    targets: np.ndarray  # The plane, by position.
    examples: ScanExamples

    @helper
    def note_chunk(self, chunk: Chunk, block: FrontBlock, first: int, n_cells: int, setting: Setting) -> None:
        inputs, operands, labels, tally = self.examples
        for cell in range(n_cells):
            tally[CREDIT] += len(inputs)
            row = tally[N_KEPT]
            if tally[CREDIT] < tally[N_CELLS] or row == len(inputs):
                continue
            tally[CREDIT] -= tally[N_CELLS]
            tally[N_KEPT] = row + 1
            for at in range(0, NEIGHBOUR_BYTES, LANES):
                store(inputs[row], at, load(chunk.neighbour_inputs, cell * NEIGHBOUR_BYTES + at))
            for trait in range(4 * N_TRAIT_QUADS):
                quad = chunk.trait_inputs[trait // 4 * LANES + cell]
                inputs[row, NEIGHBOUR_BYTES + trait] = quad >> trait % 4 * 8 & 0xFF
            store(operands[row], 0, load(chunk.operands, cell * LANES))
            target = self.targets[block.positions[first + cell]]
            labels[row, RESIDUAL_LABEL] = (target - block.linear_means[first + cell]) * setting.per_step
            labels[row, BASE_LABEL] = chunk.facts[BASE + cell]

    @helper
    def code_points(
        self, coder: Coder, model: ContextModel, block: FrontBlock, n_cells: int, n_lanes: int, step: float32
    ) -> None:
        work = self.work
        store(work.targets, (n_cells - 1) // LANES * LANES, splat(0, float32))
        for cell in range(uint64(n_cells)):
            work.targets[cell] = self.targets[uint64(block.positions[cell])] - block.means[cell]
        for first in range(0, n_cells, LANES):
            store(work.targets, first, minimum(maximum(load(work.targets, first) / step, -MAX_INDEX), MAX_INDEX))

        end = padded_count(n_cells, n_lanes)
        choose_points(end, n_lanes, self.options, self.costs, work)
        write_points(
            coder, model.bounds, work.batch.tables, work.batch.points, work.subsets, self.options.code, n_lanes, 0, end
        )
