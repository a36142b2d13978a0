"""Codes one layer, given how it is scaled and arranged."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.layer import thread_work
from nnlpzip.codec.bitstream.layers.plan import MDCT
from nnlpzip.codec.bitstream.layers.scaling import Scaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.bitstream.passes.level import BUDGET, FORECAST_SPACING
from nnlpzip.codec.bitstream.passes.pyramid import Analysis, Session, code_plane, usual_records
from nnlpzip.codec.bitstream.passes.work import Work
from nnlpzip.codec.bitstream.trellis import CODES, Code
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.rate.steps import MAX_STEP, MIN_STEP, moved, refined, step_change, storable

MAX_SOLVER_STEPS = 8


@dataclass(frozen=True)
class Engine:
    """What codes the passes of an encoder's layers."""

    model: Model
    options: PassOptions
    work_for: Callable[[Code], Work] = thread_work


class Layer:
    """A layer that is transformed and ready to be coded at any step."""

    def __init__(self, scaling: Scaling, arrangement: Separable | Lapped, grids: list[np.ndarray], step: float) -> None:
        self.scaling, self.arrangement = scaling, arrangement
        self._analyses = [Analysis(plane, grid, step) for plane, grid in zip(arrangement.planes, grids, strict=True)]
        self.spent = 0.0  # Of the budget, when the layer was last steered.
        # What earlier tries showed: a factor on each pass's expectation, and what no factor explains.
        self._mending: tuple[np.ndarray, np.ndarray] | None = None

    def expect(self, step: float, bits: bool) -> np.ndarray:
        """For each pass, its expected squared error or bits at three steps around `step`."""
        planes = [analysis.expect(step, bits) for analysis in self._analyses]
        modelled = planes[0] if len(planes) == 1 else np.concatenate(planes)
        return modelled if self._mending is None else modelled * self._mending[0] + self._mending[1]

    def approach(self, budget: float, bits: bool, step: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
        """A step near that which uses up a budget of squared error or of bits, and `expect` at that step."""
        change = 1.0
        for attempt in range(MAX_SOLVER_STEPS):
            step = storable(step * change, least)
            expected = self.expect(step, bits)
            finer, middle, coarser = expected.sum(0).tolist()
            change = step_change(finer, middle, coarser, budget)
            if abs(math.log2(change)) < 0.2 or (attempt and not least < step * change < MAX_STEP):
                break
        return step, expected

    def solve(self, budget: float, bits: bool, step: float, least: float = MIN_STEP) -> tuple[float, np.ndarray]:
        return refined(*self.approach(budget, bits, step, least), budget, least)

    def code(
        self, stream: Stream, engine: Engine, step: float, steering: tuple[float, np.ndarray] | None = None
    ) -> tuple[Header, list[np.ndarray]]:
        """Record the layer. `steering` is a budget and what `expect` gave. Return its header and rebuilt planes."""
        options, scaling = engine.options, self.scaling
        if isinstance(self.arrangement, Lapped):  # The signs of a spectrum follow no fixed rule.
            options = options._replace(n_taps=0)
        stream.reserve(sum(usual_records(plane, options.code) for plane in self.arrangement.planes))
        scaling.write(stream)
        self.arrangement.write(stream)
        session = Session(stream, step, options, engine.model, engine.work_for(options.code))
        forecasts, grids, first = None, [], 0
        if steering is not None:
            session.progress[BUDGET], forecasts = steering[0], steering[1][::-1].cumsum(0)[::-1].copy()
        for analysis in self._analyses:
            grids.append(
                code_plane(session, analysis.plane, analysis, None if forecasts is None else forecasts[first:])
            )
            first += len(analysis.plane.geometry.table.passes)
        if steering is not None and forecasts is not None:
            self.spent = steering[0] - float(session.progress[BUDGET])
            self._lesson = steering[1], forecasts
        plan = MDCT if isinstance(self.arrangement, Lapped) else self.arrangement.plan
        code, scaled = CODES.index(options.code), scaling.by_lines
        return Header(plan, code, options.network, options.whole, scaled, scaling.exponent, step, scaling.offset), grids

    def calibrate(self) -> None:
        """Make `expect` agree with what each pass spent when the layer was last steered."""
        expected, results = self._lesson
        spent, foreseen = results[:, :1], moved(expected, results[:, 1:2] / FORECAST_SPACING)
        ratios = np.clip(spent / (foreseen + 1e-9), 0.25, 4)
        factors, extras = self._mending or (1.0, 0.0)
        self._mending = factors * ratios, extras * ratios + np.maximum(spent - foreseen * ratios, 0)

    def rebuild(self, grids: list[np.ndarray]) -> np.ndarray:
        return self.scaling.undo(self.arrangement.inverse(grids))
