"""Walks the levels of one plane of coefficients, as the encoder or as the decoder."""

import functools
import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple, final

import numpy as np
from numpy import float32, int64

from nnlpzip.arrays import USUAL_FRAME_VALUES, aligned
from nnlpzip.codec.bitstream.entropy.indices import RECORDS_PER_INDEX
from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.bitstream.passes import profiles as hints
from nnlpzip.codec.bitstream.passes.geometry import Geometry, geometry_of
from nnlpzip.codec.bitstream.passes.level import BUDGET
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.side import SIDE_RECORDS
from nnlpzip.codec.bitstream.passes.walk import Grids, code_levels, take_apart, take_details
from nnlpzip.codec.bitstream.passes.work import Work
from nnlpzip.codec.bitstream.transforms.filters import new_lines
from nnlpzip.codec.bitstream.transforms.holes import extend_into_holes
from nnlpzip.codec.bitstream.trellis import Code
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.codec.encoder.rate import forecasts
from nnlpzip.kernels.simd import LANES

_NOTHING = np.empty(0, float32)
_THREAD = threading.local()
MAX_ROOT_INDEX = 1 << 40


class Plane(NamedTuple):
    """A grid of at most three axes, of which the last `n_active` are halved from level to level."""

    shape: tuple[int, ...]
    n_active: int
    pyramid: Pyramid
    spectrum: bool = False
    valid: np.ndarray | None = None  # Only prediction and plain pyramids can leave cells out.

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.shape, self.n_active, self.pyramid, self.spectrum)


@dataclass
class Session:
    """What the planes of one layer share."""

    stream: Stream
    step: float
    options: PassOptions
    model: Model
    work: Work
    progress: np.ndarray = field(default_factory=lambda: np.zeros(4))


def _new_grids(plane: Plane, encoding: bool) -> Grids:
    finest, size = plane.geometry.levels[0], math.prod(plane.shape) + 2 * LANES
    return Grids(
        aligned(size),
        np.empty(math.prod(finest.coarse_shape) + 2 * LANES, float32),
        aligned(size) if finest.layout.predicted else _NOTHING,
        aligned(plane.geometry.level_size) if finest.layout.predicted and encoding else _NOTHING,
        new_lines(max(plane.shape)),
        np.empty(plane.geometry.level_size // LANES, int64),
    )


def _phase_memory(plane: Plane) -> tuple[np.ndarray, np.ndarray]:
    """For values and residuals. Each thread keeps that of a usual grid, since fresh pages take a tenth of its time.

    A stream's other stages need more memory, so keeping any would raise its peak.
    """
    size, memory = plane.geometry.level_size, _THREAD.__dict__.get("memory", _NOTHING)
    if memory.size < 2 * size:
        memory = aligned(2 * size)
        _THREAD.memory = memory if size <= 2 * USUAL_FRAME_VALUES and not plane.spectrum else _NOTHING
    return memory[:size], memory[size : 2 * size]


def _phases_of(plane: Plane, grid: np.ndarray, filtered: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The phases of all levels, and the root. Filtering spoils `grid`."""
    geometry, flat = plane.geometry, grid.reshape(-1)
    if not geometry.levels:
        return _NOTHING, flat
    phases = aligned(geometry.size)
    coarse = flat if filtered else np.empty(math.prod(geometry.levels[0].coarse_shape), float32)
    take_apart(flat, geometry.table, filtered, phases, coarse, new_lines(max(plane.shape)))
    return phases, coarse[: math.prod(geometry.levels[-1].coarse_shape)].copy()


def _valid_phases(plane: Plane) -> np.ndarray:
    assert plane.valid is not None
    return (_phases_of(plane, plane.valid.astype(float32))[0] > 0).view(np.uint8)


@final
class Analysis:
    """The encoder's side of a plane: what each level should code, and what that is expected to cost."""

    def __init__(self, plane: Plane, grid: np.ndarray, step: float) -> None:
        """`grid` may be spoilt."""
        self.plane, self._grid = plane, grid if plane.pyramid == Pyramid.PREDICTION else None
        has_hints = plane.pyramid == Pyramid.PLAIN and plane.geometry.levels
        self.profiles = hints.fit_profiles(grid, step) if has_hints else None
        self.targets, self.root = _phases_of(plane, grid, plane.pyramid == Pyramid.WAVELET)

    @functools.cached_property
    def _details(self) -> np.ndarray:
        """The phases as the passes will roughly see them."""
        if self._grid is None or not self.targets.size:
            return self.targets
        details = np.zeros_like(self.targets)
        take_details(self._grid.reshape(-1), self.plane.geometry.table, details, _new_grids(self.plane, True))
        return details if self.plane.valid is None else details * _valid_phases(self.plane)

    def expect(self, step: float, bits: bool) -> np.ndarray:
        """For each pass in coding order, its expected squared error or bits at three steps around `step`."""
        table = self.plane.geometry.table
        results = np.empty((len(table.passes), 3))
        forecasts.expect_passes(self._details, table, step, bits, results)
        return results


def usual_records(plane: Plane, code: Code) -> int:
    """Room for a plane in which few indices escape their tables."""
    n_vectors = plane.geometry.n_vectors
    return n_vectors * (LANES + 2) + min(n_vectors, 4 * code.block_steps) * LANES * RECORDS_PER_INDEX + 2 * SIDE_RECORDS


def code_plane(
    session: Session, plane: Plane, analysis: Analysis | None = None, forecasts: np.ndarray | None = None
) -> np.ndarray:
    """Return the plane as the decoder rebuilds it. Only an encoder gives `analysis`, and `forecasts` to steer."""
    geometry, stream, hint_phases = plane.geometry, session.stream, _NOTHING
    if plane.pyramid == Pyramid.PLAIN and geometry.levels:
        hint_grid = hints.code_hints(stream, plane.shape, analysis and analysis.profiles, session.step)
        hint_phases = _NOTHING if hint_grid is None else _phases_of(plane, hint_grid)[0]
        del hint_grid
    root, residuals = _code_root(session, plane, analysis)
    if not geometry.levels:
        return root.reshape(plane.shape)

    size = geometry.level_size
    valid = np.empty(size, np.uint8) if plane.valid is None else _valid_phases(plane)
    phases = Phases(*_phase_memory(plane), analysis.targets if analysis else _NOTHING, valid, hint_phases)
    grids, n_records = _new_grids(plane, stream.encoding), usual_records(plane, session.options.code)
    forecasts = np.zeros((len(geometry.table.passes), 3)) if forecasts is None else forecasts
    changed = stream.coder.state, forecasts, session.progress
    saved = [array.copy() for array in changed] if stream.encoding else []
    while True:
        stream.reserve(n_records)
        grids.values[: root.size], grids.residuals[: root.size] = root, residuals
        if _code_levels(session, plane, phases, grids, forecasts):
            return grids.values[: math.prod(plane.shape)].reshape(plane.shape)
        n_records *= RECORDS_PER_INDEX
        for array, old in zip(changed, saved, strict=True):
            array[:] = old


def _code_levels(session: Session, plane: Plane, phases: Phases, grids: Grids, forecasts: np.ndarray) -> bool:
    coder, (levels, table, *_) = session.stream.coder, plane.geometry
    rest = phases, plane.valid is not None, grids, session.step, session.options, session.model, session.work
    if plane.valid is None or plane.pyramid != Pyramid.PREDICTION:
        return bool(code_levels(coder, table, (len(levels) - 1, 0), *rest, forecasts, session.progress))
    valids = [plane.valid]
    for level in levels:
        valids.append(valids[-1].reshape(level.shape)[level.coarse_cells])
    for depth, valid in reversed(list(enumerate(valids[1:]))):
        if levels[depth].layout.predicted:
            extend_into_holes(grids.values[: valid.size].reshape(valid.shape), valid)
        if not code_levels(coder, table, (depth, depth), *rest, forecasts, session.progress):
            return False
    return True


def _code_root(session: Session, plane: Plane, analysis: Analysis | None) -> tuple[np.ndarray, np.ndarray | float]:
    """The coarsest cells are rounded and listed. Return them, and the magnitudes that they lend as context."""
    levels, table, *_ = plane.geometry
    step = session.step * (float(table.step_factors[-1]) if session.options.code.n_states > 1 else 1)
    spacing, smooth = 2 * step, (levels[-1] if levels else plane).pyramid != Pyramid.PLAIN
    count = math.prod(levels[-1].coarse_shape if levels else plane.shape)
    wanted = None if analysis is None else np.rint(analysis.root / np.float64(spacing))
    indices = session.stream.numbers(wanted, count, -MAX_ROOT_INDEX, MAX_ROOT_INDEX, differences=smooth)
    root = (indices * spacing).astype(float32)
    if analysis is not None and not session.options.count_bits:
        session.progress[BUDGET] -= np.square(root - analysis.root).sum()
    return root, int(np.abs(indices[1:] - indices[:-1]).sum()) * step / count if smooth else root
