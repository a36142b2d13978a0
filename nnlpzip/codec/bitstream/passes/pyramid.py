"""Codes one plane of coefficients: its head, and then its levels from coarse to fine."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy import float32, int64

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.constants import MAX_ROOT_INDEX
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.geometry import Geometry, geometry_of
from nnlpzip.codec.bitstream.passes.memory import Batch, phase_memory
from nnlpzip.codec.bitstream.passes.phases import Phases
from nnlpzip.codec.bitstream.passes.scale_map import Profiles, code_scale_map
from nnlpzip.codec.bitstream.passes.transform import PassMode
from nnlpzip.codec.bitstream.passes.walk import Grids, code_levels, take_apart
from nnlpzip.codec.bitstream.transforms.filters import new_lines
from nnlpzip.codec.bitstream.transforms.holes import extend_into_holes
from nnlpzip.kernels.simd import LANES

GRID_SLACK = 2 * LANES  # Memory only: lets kernels read whole vectors past a grid's last cell.
NO_CELLS = np.empty(0, float32)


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

    stream: EntropyStream
    step: float
    mode: PassMode
    model: ContextModel
    batch: Batch
    step_code: np.ndarray = field(default_factory=lambda: np.zeros(1, int64))  # That of the latest pass.


class PlaneHead(NamedTuple):
    """What comes before a plane's levels."""

    scale_map: np.ndarray  # As phases; empty if there is none.
    root: np.ndarray  # The coarsest cells, flat.
    root_residuals: np.ndarray | float  # The magnitudes that they lend as context.


def decode_plane(session: Session, plane: Plane) -> np.ndarray:
    head = code_head(session, plane)
    if not plane.geometry.levels:
        return head.root.reshape(plane.shape)
    session.stream.reserve(0)  # A stream that has run dry stops here.
    walk = LevelWalk(session, plane, head, valid_phases(plane))
    walk.code()
    return walk.rebuilt


def code_head(
    session: Session, plane: Plane, profiles: Profiles | None = None, root: np.ndarray | None = None
) -> PlaneHead:
    """Only an encoder gives `profiles` and `root`."""
    scale_map = NO_CELLS
    if plane.pyramid == Pyramid.PLAIN and plane.geometry.levels:
        grid = code_scale_map(session.stream, plane.shape, profiles, session.step)
        if grid is not None:
            scale_map = phases_of(plane, grid)[0]
    return PlaneHead(scale_map, *_code_root(session, plane, root))


def _code_root(session: Session, plane: Plane, wanted: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | float]:
    """The coarsest cells are rounded and listed. Return them, and their residuals."""
    levels, table, *_ = plane.geometry
    step = session.step
    if session.mode.code.n_states > 1:
        step *= float(table.step_factors[-1])
    spacing = 2 * step
    smooth = (levels[-1] if levels else plane).pyramid != Pyramid.PLAIN
    count = math.prod(levels[-1].coarse_shape if levels else plane.shape)

    rounded = None if wanted is None else np.rint(wanted / np.float64(spacing))
    indices = session.stream.numbers(rounded, count, -MAX_ROOT_INDEX, MAX_ROOT_INDEX, differences=smooth)
    root = (indices * spacing).astype(float32)
    if not smooth:
        return root, root
    return root, int(np.abs(indices[1:] - indices[:-1]).sum()) * step / count


class LevelWalk:
    """The levels of a plane that has some, ready to be coded. `valid` is what `valid_phases` gives."""

    def __init__(
        self, session: Session, plane: Plane, head: PlaneHead, valid: np.ndarray | None, targets: np.ndarray = NO_CELLS
    ) -> None:
        self._session = session
        self._plane = plane
        self._head = head
        self._geometry = plane.geometry
        size = self._geometry.level_size
        values, residuals = phase_memory(size, plane.spectrum)
        if valid is None:
            valid = np.empty(size, np.uint8)
        self._phases = Phases(values, residuals, targets, valid, head.scale_map)
        self._grids = new_grids(plane)

    @property
    def rebuilt(self) -> np.ndarray:
        return self._grids.values[: math.prod(self._plane.shape)].reshape(self._plane.shape)

    def code(self, encoder: PassChoices | None = None) -> bool:
        """False if an encoder ran out of room for its records. It may then try again."""
        _, root, root_residuals = self._head
        self._grids.values[: root.size] = root
        self._grids.residuals[: root.size] = root_residuals
        levels = self._geometry.levels
        if self._plane.valid is None or self._plane.pyramid != Pyramid.PREDICTION:
            return self._code_depths(len(levels) - 1, 0, encoder)

        valid = self._plane.valid
        coarse_valids = []
        for level in levels:
            valid = valid.reshape(level.shape)[level.coarse_cells]
            coarse_valids.append(valid)
        for depth, valid in reversed(list(enumerate(coarse_valids))):
            if levels[depth].layout.predicted:
                extend_into_holes(self._grids.values[: valid.size].reshape(valid.shape), valid)
            if not self._code_depths(depth, depth, encoder):
                return False
        return True

    def _code_depths(self, coarsest: int, finest: int, encoder: PassChoices | None) -> bool:
        session = self._session
        had_room: bool = code_levels(
            session.stream.coder,
            self._geometry.table,
            (coarsest, finest),
            self._phases,
            self._plane.valid is not None,
            self._grids,
            session.step,
            session.step_code,
            session.mode,
            session.model,
            session.batch,
            encoder,
        )
        return had_room


def new_grids(plane: Plane) -> Grids:
    geometry = plane.geometry
    finest = geometry.levels[0]
    size = math.prod(plane.shape) + GRID_SLACK
    return Grids(
        values=aligned(size),
        residuals=np.empty(math.prod(finest.coarse_shape) + GRID_SLACK, float32),
        base=aligned(size) if finest.layout.predicted else NO_CELLS,
        lines=new_lines(max(plane.shape)),
        live=np.empty(geometry.level_size // LANES, int64),
    )


def phases_of(plane: Plane, grid: np.ndarray, filtered: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The phases of all levels, and the root. Filtering spoils `grid`."""
    geometry = plane.geometry
    flat = grid.reshape(-1)
    if not geometry.levels:
        return NO_CELLS, flat
    phases = aligned(geometry.size)
    coarse = flat if filtered else np.empty(math.prod(geometry.levels[0].coarse_shape), float32)
    take_apart(flat, geometry.table, filtered, phases, coarse, new_lines(max(plane.shape)))
    return phases, coarse[: math.prod(geometry.levels[-1].coarse_shape)].copy()


def valid_phases(plane: Plane) -> np.ndarray | None:
    """1 for each valid cell in the phases of all levels; None if the plane has no mask."""
    if plane.valid is None:
        return None
    phases, _ = phases_of(plane, plane.valid.astype(float32))
    return (phases > 0).view(np.uint8)
