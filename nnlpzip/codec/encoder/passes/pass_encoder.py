"""Hands the pass loop the encoder's parts."""

from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.entropy.indices import write_points
from nnlpzip.codec.bitstream.entropy.rans import N_SYMBOLS, Coder, recorded_bits
from nnlpzip.codec.bitstream.network import inference
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.context import Predictor
from nnlpzip.codec.bitstream.passes.geometry import LevelLayout
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.trellis import count_lanes
from nnlpzip.codec.encoder.passes import branches, live_vectors, scale_weights, taps
from nnlpzip.codec.encoder.passes.analysis import subtract_grid
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.work import BATCH_CODED, N_STAGES, RUN_NETWORK, Work
from nnlpzip.codec.encoder.rate.control import PASS_ERROR, RateControl, charge_pass, next_step_code
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.simd import LANES, Vector, call_back, load, total
from nnlpzip.kernels.tuples import with_methods

COUNTED_SYMBOLS = 1 << 15  # The bits of a larger pass are judged by a sample.


@with_methods
class PassEncoder(NamedTuple):
    """The `PassChoices` for one plane. That class says what each method must do."""

    options: PassOptions
    costs: np.ndarray
    work: Work
    control: RateControl
    missed: np.ndarray

    @inlined
    def subtract_base(
        self, targets: np.ndarray, base: np.ndarray, layout: LevelLayout, gains: np.ndarray, lines: np.ndarray
    ) -> None:
        subtract_grid(targets, base, layout, gains, lines, self.missed)

    @inlined
    def choose_step_code(self, pass_number: int, step_code: int) -> int:
        return next_step_code(self.control, pass_number, step_code)

    @inlined
    def choose_taps(
        self, phases: Phases, columns: np.ndarray, spare: np.ndarray, step: float, codes: np.ndarray
    ) -> tuple[int, int]:
        return taps.choose_taps(phases, columns, spare, step, self.options, codes, self.work.design)

    @inlined
    def choose_live(self, phases: Phases, columns: np.ndarray, step: float, flags: np.ndarray) -> tuple[bool, bool]:
        rounding = self.options.code.n_states == 1
        any_live, all_live, error = live_vectors.choose_live(phases, columns, step, rounding, flags)
        self.control.balance[PASS_ERROR] = error
        return any_live, all_live

    @inlined
    def choose_scales(
        self, phases: Phases, columns: np.ndarray, live: np.ndarray, step: float, defaults: Predictor, codes: np.ndarray
    ) -> tuple[bool, bool, int]:
        thinning = self.options.thinning
        return scale_weights.choose_scales(phases, columns, live, step, defaults, thinning, codes, self.work.design)

    @inlined
    def run_network(self, model: ContextModel, pass_type: int, n_vectors: int) -> None:
        work = self.work
        if work.hook:
            call_back(work.hook, RUN_NETWORK + N_STAGES * pass_type, n_vectors)
        else:
            inference.run_network(model.packed[pass_type], work.batch.inputs, work.batch.outputs, n_vectors)

    @inlined
    def choose_points(self, phases: Phases, live: np.ndarray, step: float) -> None:
        branches.set_targets(phases, live, step, self.work.targets)
        branches.choose_points(live.size * LANES, count_lanes(live.size), self.options, self.costs, self.work)

    @inlined
    def write_block(self, coder: Coder, model: ContextModel, n_lanes: int, start: int, end: int) -> None:
        batch = self.work.batch
        code = self.options.code
        write_points(coder, model.bounds, batch.tables, batch.points, self.work.subsets, code, n_lanes, start, end)

    @inlined
    def squared_miss(self, sample: int, rebuilt: Vector) -> Vector:
        miss = load(self.work.targets, sample) - rebuilt
        return miss * miss

    @inlined
    def note_block(self, squared_misses: Vector, step: float) -> None:
        self.control.balance[PASS_ERROR] += float(total(squared_misses)) * step * step

    @inlined
    def note_batch(self, pass_type: int, n_vectors: int) -> None:
        if self.work.hook:
            call_back(self.work.hook, BATCH_CODED + N_STAGES * pass_type, n_vectors)

    @inlined
    def note_pass(self, coder: Coder, first_symbol: int, pass_number: int, n_vectors: int, step_code: int) -> None:
        if self.options.count_bits:
            end = coder.state[N_SYMBOLS]
            stride = (end - first_symbol) // COUNTED_SYMBOLS | 1
            spent = recorded_bits(coder.words, first_symbol, end, stride)
        else:
            spent = self.control.balance[PASS_ERROR]
        charge_pass(self.control, pass_number, n_vectors, step_code, spent)
