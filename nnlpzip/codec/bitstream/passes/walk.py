"""The kernels that walk a plane's levels: down to take it apart, and up to code it."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.entropy.rans import ENCODING, Coder
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.bitstream.passes.geometry import AS_IS, DOWN, UP, Layout, Levels, layout_of
from nnlpzip.codec.bitstream.passes.level import code_level
from nnlpzip.codec.bitstream.passes.phases import Phases, interpolate, merge, prepare, split, summarise_details
from nnlpzip.codec.bitstream.passes.work import Work
from nnlpzip.codec.encoder.passes.options import PassOptions
from nnlpzip.kernels.jit import helper, kernel
from nnlpzip.kernels.simd import LANES, fill, load, store


class Grids(NamedTuple):
    """What passes from level to level. Each is flat, with room to spare after its cells."""

    values: np.ndarray
    residuals: np.ndarray
    base: np.ndarray  # Only prediction needs this,
    missed: np.ndarray  # and its encoder these phases.
    lines: np.ndarray
    live: np.ndarray


@helper
def _subtract(
    phases: np.ndarray, base: np.ndarray, layout: Layout, gains: np.ndarray, lines: np.ndarray, result: np.ndarray
) -> None:
    fill(result, 0, layout.size, 0)
    split(base, result, base[:0], layout, gains, False, lines)
    for at in range(2 * layout.phase_size, layout.size, LANES):
        store(result, at, load(phases, at) - load(result, at))


@kernel
def take_apart(
    grid: np.ndarray, levels: Levels, filtered: bool, phases: np.ndarray, coarse: np.ndarray, lines: np.ndarray
) -> None:
    """Fill the phases of all levels, and leave the root in `coarse`, which may be `grid`. Filtering spoils `grid`."""
    for depth in range(len(levels.layouts)):
        layout = layout_of(levels, depth)
        own, lifted = phases[layout.start :], filtered and layout.lifted != 0
        fill(own, 2 * layout.phase_size, layout.size, 0)
        gains = levels.gains[depth, DOWN if lifted else AS_IS]
        split(coarse if depth else grid, own, coarse, layout, gains, lifted, lines)


@kernel
def take_details(grid: np.ndarray, levels: Levels, phases: np.ndarray, grids: Grids) -> None:
    """As `take_apart`, with what interpolation of the coarser level misses."""
    for depth in range(len(levels.layouts)):
        layout, gains = layout_of(levels, depth), levels.gains[depth, AS_IS]
        own = grids.missed if layout.predicted else phases[layout.start :]
        fill(own, 0, layout.size, 0)
        split(grids.values if depth else grid, own, grids.values, layout, gains, False, grids.lines)
        if layout.predicted:
            interpolate(grids.values, grids.base, layout, False, grids.lines)
            _subtract(own, grids.base, layout, gains, grids.lines, phases[layout.start :])


@kernel
def code_levels(
    coder: Coder,
    levels: Levels,
    depths: tuple[int, int],
    every: Phases,
    masked: bool,
    grids: Grids,
    step: float,
    options: PassOptions,
    model: Model,
    work: Work,
    forecasts: np.ndarray,
    progress: np.ndarray,
) -> bool:
    """Code the levels from the first of `depths` up to the second. False if an encoder ran out of room.

    In `every`, the values and residuals serve each level in turn, and the rest have a part for each.
    """
    for depth in range(depths[0], depths[1] - 1, -1):
        layout, gains, lines = layout_of(levels, depth), levels.gains[depth], grids.lines
        own, base = slice(layout.start, layout.start + layout.size), grids.base[: grids.base.size * layout.predicted]
        targets, valid = every.targets[own], every.valid[own] if masked else every.valid[: layout.size]
        if layout.predicted:
            interpolate(grids.values, base, layout, options.whole, lines)
            if coder.state[ENCODING]:
                _subtract(targets, base, layout, gains[AS_IS], lines, grids.missed)
                targets = grids.missed
        phases = Phases(every.values[: layout.size], every.residuals[: layout.size], targets, valid, every.hints[own])
        prepare(phases, layout, grids.values, grids.residuals, masked)

        passes, ahead = levels.passes[layout.first_pass :][: layout.n_passes], forecasts[layout.first_pass :]
        base_step = float32(step * (levels.step_factors[depth] if options.code.n_states > 1 else 1.0))
        live = grids.live[: layout.n_vectors]
        if not code_level(coder, phases, passes, base_step, options, model, work, live, ahead, progress):
            return False
        if depth:
            if layout.lifted or layout.predicted:
                summarise_details(phases.residuals, layout)
            merge(phases.residuals, grids.residuals, base[:0], layout, gains[AS_IS], False, lines)
        merge(phases.values, grids.values, base, layout, gains[UP], layout.lifted != 0, lines)
    return True
