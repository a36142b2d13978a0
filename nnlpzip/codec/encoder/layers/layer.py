"""Encodes one layer, given how it is scaled and arranged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.header import LayerHeader
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.plan import MDCT
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.network.model import ContextModel, load
from nnlpzip.codec.bitstream.passes.pyramid import Session
from nnlpzip.codec.bitstream.trellis import TRELLIS_CODES, Code
from nnlpzip.codec.encoder.passes.analysis import Analysis
from nnlpzip.codec.encoder.passes.costs import point_costs
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.passes.plane import encode_plane, usual_records
from nnlpzip.codec.encoder.passes.work import Work, thread_work
from nnlpzip.codec.encoder.rate.control import RateControl, at_fixed_step, within_budget
from nnlpzip.codec.encoder.rate.solver import StepSolver

if TYPE_CHECKING:
    from nnlpzip.codec.bitstream.scan.weights import WeightChanges
    from nnlpzip.codec.encoder.scan.examples import ScanExamples


@dataclass(frozen=True)
class Engine:
    """What codes the passes of an encoder's layers."""

    model: ContextModel
    costs: np.ndarray  # Of points, under that model.
    options: PassOptions
    work_for: Callable[[Code], Work] = thread_work
    changes: "WeightChanges | None" = None  # To the shipped weights of a scan's network.
    examples: "ScanExamples | None" = None  # If given, a scan fills them.

    @classmethod
    def for_model(cls, model: bytes, options: PassOptions) -> "Engine":
        return cls(load(model), point_costs(model), options)


class Layer:
    """A layer that is transformed and ready to be coded at any step."""

    scanned = False

    def __init__(
        self, scaling: LayerScaling, arrangement: Separable | Lapped, grids: list[np.ndarray], step: float
    ) -> None:
        self.scaling = scaling
        self.arrangement = arrangement
        self._analyses = [Analysis(plane, grid, step) for plane, grid in zip(arrangement.planes, grids, strict=True)]
        self.solver = StepSolver(self._analyses)

    def code(
        self, stream: EntropyStream, engine: Engine, step: float, rate_target: tuple[float, np.ndarray] | None = None
    ) -> tuple[LayerHeader, list[np.ndarray]]:
        """Record the layer, and return its header and rebuilt planes.

        `rate_target` turns rate control on. It is a budget, and what the solver expects around `step`.
        """
        options = engine.options
        if isinstance(self.arrangement, Lapped):  # The signs of a spectrum follow no fixed rule.
            options = options._replace(n_taps=0)
        planes = self.arrangement.planes
        stream.reserve(sum(usual_records(plane, options.code) for plane in planes))
        self.scaling.write(stream)
        self.arrangement.write(stream)

        work = self._work_for(engine)
        session = Session(stream, step, options.mode, engine.model, work.batch)
        n_passes = sum(len(plane.geometry.table.passes) for plane in planes)
        control = at_fixed_step(n_passes) if rate_target is None else within_budget(*rate_target)
        grids = self._code_planes(session, engine, options, work, control)
        if rate_target is not None:
            self.solver.note_try(*rate_target, control)
        return self._header(options, step), grids

    def _work_for(self, engine: Engine) -> Work:
        return engine.work_for(engine.options.code)

    def _code_planes(
        self, session: Session, engine: Engine, options: PassOptions, work: Work, control: RateControl
    ) -> list[np.ndarray]:
        grids = []
        first_pass = 0
        for analysis in self._analyses:
            grids.append(encode_plane(session, analysis, options, engine.costs, work, control.from_pass(first_pass)))
            first_pass += len(analysis.plane.geometry.table.passes)
        return grids

    def _header(self, options: PassOptions, step: float) -> LayerHeader:
        plan = MDCT if isinstance(self.arrangement, Lapped) else self.arrangement.plan
        return LayerHeader(
            plan=plan._replace(scanned=self.scanned),
            code=TRELLIS_CODES.index(options.code),
            network=options.network,
            whole=options.whole,
            scaled=self.scaling.by_lines,
            exponent=self.scaling.exponent,
            step=step,
            offset=self.scaling.offset,
            mapped=self.scaling.gain_map is not None,
        )

    def rebuild(self, grids: list[np.ndarray]) -> np.ndarray:
        return self.scaling.undo(self.arrangement.inverse(grids))
