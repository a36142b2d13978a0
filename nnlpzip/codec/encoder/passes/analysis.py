"""Takes a plane apart into what each of its levels should code."""

import functools
from typing import final

import numpy as np

from nnlpzip.arrays import aligned
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.passes.geometry import AS_IS, LevelLayout, Levels, layout_of
from nnlpzip.codec.bitstream.passes.phases import interpolate, split
from nnlpzip.codec.bitstream.passes.pyramid import NO_CELLS, Plane, new_grids, phases_of, valid_phases
from nnlpzip.codec.bitstream.passes.walk import Grids
from nnlpzip.codec.encoder.passes.profiles import fit_profiles
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, fill, load, store


@final
class Analysis:
    """The encoder's side of a plane. It serves every try, whatever the step."""

    def __init__(self, plane: Plane, grid: np.ndarray, step: float) -> None:
        """`grid` may be spoilt."""
        self.plane = plane
        self._grid = grid if plane.pyramid == Pyramid.PREDICTION else None
        self.profiles = None
        if plane.pyramid == Pyramid.PLAIN and plane.geometry.levels:
            self.profiles = fit_profiles(grid, step)
        self.targets, self.root = phases_of(plane, grid, plane.pyramid == Pyramid.WAVELET)
        self.valid = valid_phases(plane)

    @functools.cached_property
    def details(self) -> np.ndarray:
        """The phases as the passes will roughly see them."""
        if self._grid is None or not self.targets.size:
            return self.targets
        plane = self.plane
        details = np.zeros_like(self.targets)
        _take_details(self._grid.reshape(-1), plane.geometry.table, details, new_grids(plane), new_missed(plane))
        return details if self.valid is None else details * self.valid


def new_missed(plane: Plane) -> np.ndarray:
    """Room for the phases of any one level, if the plane has prediction levels."""
    geometry = plane.geometry
    return aligned(geometry.level_size) if geometry.levels[0].layout.predicted else NO_CELLS


@helper
def subtract_grid(
    phases: np.ndarray, grid: np.ndarray, layout: LevelLayout, gains: np.ndarray, lines: np.ndarray, result: np.ndarray
) -> None:
    """Set the details of `result` to those of `phases` less those of `grid`."""
    fill(result, 0, layout.size, 0)
    split(grid, result, grid[:0], layout, gains, False, lines)
    for at in range(2 * layout.phase_size, layout.size, LANES):
        store(result, at, load(phases, at) - load(result, at))


@kernel
def _take_details(grid: np.ndarray, levels: Levels, phases: np.ndarray, grids: Grids, spare: np.ndarray) -> None:
    """As `take_apart`, with what interpolation of the coarser level misses."""
    for depth in range(len(levels.layouts)):
        layout = layout_of(levels, depth)
        gains = levels.gains[depth, AS_IS]
        own = spare if layout.predicted else phases[layout.start :]
        fill(own, 0, layout.size, 0)
        split(grids.values if depth else grid, own, grids.values, layout, gains, False, grids.lines)
        if layout.predicted:
            interpolate(grids.values, grids.base, layout, False, grids.lines)
            subtract_grid(own, grids.base, layout, gains, grids.lines, phases[layout.start :])
