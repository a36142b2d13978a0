"""Encodes a layer whose planes are scanned."""

import math

import numpy as np

from nnlpzip.codec.bitstream.entropy.indices import RECORDS_PER_INDEX
from nnlpzip.codec.bitstream.entropy.rans import N_SYMBOLS, Coder, recorded_bits
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.passes.pyramid import Plane, Session
from nnlpzip.codec.bitstream.scan.constants import MAX_ORIGIN, MAX_SPREAD_OCTAVES
from nnlpzip.codec.bitstream.scan.layout import ScanLayout, three_sides
from nnlpzip.codec.bitstream.scan.plane import (
    NO_TAPS,
    ScanHead,
    finished_plane,
    is_relative,
    is_smoothed,
    layout_for,
    scan_plane,
)
from nnlpzip.codec.bitstream.scan.weights import WeightChanges
from nnlpzip.codec.encoder.layers.layer import Engine, Layer
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.work import Work, thread_work
from nnlpzip.codec.encoder.rate.control import RateControl, charge_layer
from nnlpzip.codec.encoder.scan.examples import ScanExamples
from nnlpzip.codec.encoder.scan.front_encoder import FrontEncoder
from nnlpzip.codec.encoder.scan.geometry import choose_order, choose_runs
from nnlpzip.codec.encoder.scan.smoothing import fit_smoothing
from nnlpzip.codec.encoder.scan.taps import fit_taps
from nnlpzip.kernels.jit import kernel

SAMPLED_CELLS = 1 << 14  # To find a plane's commonest value and its spread.
USUAL_STEP = 2.0  # A layer's unit is about that of its noise.


class ScannedLayer(Layer):
    """The passes' forecasts serve it too, once a try has calibrated them. Its step is the same throughout."""

    scanned = True

    def __init__(
        self, scaling: LayerScaling, arrangement: Separable | Lapped, grids: list[np.ndarray], step: float
    ) -> None:
        super().__init__(scaling, arrangement, grids, step)
        self._grids = grids
        self._heads: list[tuple[ScanHead, ScanLayout]] = []  # The first try chooses them.

    def _work_for(self, engine: Engine) -> Work:
        """Fronts are too short to be worth a trip to a GPU."""
        return thread_work(engine.options.code)

    def _code_planes(
        self, session: Session, engine: Engine, options: PassOptions, work: Work, control: RateControl
    ) -> list[np.ndarray]:
        stream = session.stream
        planes = self.arrangement.planes
        if not self._heads:
            rounding = options.code.n_states == 1
            self._heads = [_head_for(*pair, session.step, rounding) for pair in zip(planes, self._grids, strict=True)]
        examples = engine.examples or ScanExamples.with_room(0)
        examples.restart(sum(map(_count_cells, planes)))
        first_symbol = int(stream.coder.state[N_SYMBOLS])
        squared_error = 0.0

        changes = engine.changes or WeightChanges()
        changes.write(stream)
        rebuilt = []
        for plane, grid, (head, layout) in zip(planes, self._grids, self._heads, strict=True):
            head.write(stream, plane)
            stream.reserve(_most_records(grid.size))
            targets = layout.spread_out(grid, 0)
            encoder = FrontEncoder(options, engine.costs, work, targets, examples)
            coded = scan_plane(session, plane, head, layout, changes, encoder)
            smoothing = fit_smoothing(coded, targets, layout, session.step) if is_smoothed(session, plane) else None
            rebuilt.append(finished_plane(session, plane, layout, coded, smoothing))
            squared_error += np.square(rebuilt[-1] - grid).sum(where=plane.valid is None or plane.valid, dtype=float)
        charge_layer(control, _bits_since(stream.coder, first_symbol) if options.count_bits else squared_error)
        return rebuilt


def _count_cells(plane: Plane) -> int:
    return math.prod(plane.shape) if plane.valid is None else int(np.count_nonzero(plane.valid))


def _most_records(n_cells: int) -> int:
    """Every index may escape, and a block may be padded to twice its cells. Room that is not used is not touched."""
    return (RECORDS_PER_INDEX + 1) * n_cells


@kernel
def _bits_since(coder: Coder, first_symbol: int) -> float:
    return recorded_bits(coder.words, first_symbol, coder.state[N_SYMBOLS], 1)  # type: ignore[no-any-return]


def _head_for(plane: Plane, grid: np.ndarray, step: float, rounding: bool) -> tuple[ScanHead, ScanLayout]:
    shape = three_sides(plane.shape)
    relative = is_relative(plane)
    runs = choose_runs(shape, plane.spectrum)
    order = choose_order(shape, runs, relative, rounding)
    layout = layout_for(plane, order, runs)
    cells = grid.reshape(-1) if plane.valid is None else grid[plane.valid]
    sample = cells[:: cells.size // SAMPLED_CELLS | 1].astype(float)  # Not in steps, so that all tries agree.
    origin = _commonest(sample) if relative else 0
    spread_octaves = min(round(math.log2(np.abs(sample - origin).mean() / USUAL_STEP + 1)), MAX_SPREAD_OCTAVES)
    taps = fit_taps(layout, grid, plane.valid, step) if relative else NO_TAPS
    return ScanHead(order, runs, taps, origin, spread_octaves), layout


def _commonest(sample: np.ndarray) -> int:
    """Data tends to behave differently near it: at zero rain, or at the freezing point."""
    values, counts = np.unique(np.rint(sample), return_counts=True)
    return int(np.clip(values[counts.argmax()], -MAX_ORIGIN, MAX_ORIGIN))
