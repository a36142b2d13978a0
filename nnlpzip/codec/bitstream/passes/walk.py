"""The kernels that walk a plane's levels: down to take it apart, and up to code it."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from nnlpzip.codec.bitstream.entropy.rans import Coder
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.choices import PassChoices
from nnlpzip.codec.bitstream.passes.geometry import AS_IS, DOWN, UP, Levels, layout_of
from nnlpzip.codec.bitstream.passes.level import code_level
from nnlpzip.codec.bitstream.passes.memory import Batch
from nnlpzip.codec.bitstream.passes.phases import Phases, interpolate, merge, prepare, split, summarise_details
from nnlpzip.codec.bitstream.passes.transform import PassMode
from nnlpzip.kernels.jit import kernel
from nnlpzip.kernels.simd import fill


class Grids(NamedTuple):
    """What passes from level to level. Each is flat, with room to spare after its cells."""

    values: np.ndarray
    residuals: np.ndarray
    base: np.ndarray  # The interpolated coarser level. Only prediction needs it.
    lines: np.ndarray
    live: np.ndarray


@kernel
def take_apart(
    grid: np.ndarray, levels: Levels, filtered: bool, phases: np.ndarray, coarse: np.ndarray, lines: np.ndarray
) -> None:
    """Fill the phases of all levels, and leave the root in `coarse`, which may be `grid`. Filtering spoils `grid`."""
    for depth in range(len(levels.layouts)):
        layout = layout_of(levels, depth)
        own = phases[layout.start :]
        lifted = filtered and layout.lifted != 0
        fill(own, 2 * layout.phase_size, layout.size, 0)
        gains = levels.gains[depth, DOWN if lifted else AS_IS]
        split(coarse if depth else grid, own, coarse, layout, gains, lifted, lines)


@kernel
def code_levels(
    coder: Coder,
    levels: Levels,
    depths: tuple[int, int],
    every: Phases,
    masked: bool,
    grids: Grids,
    step: float,
    step_code: np.ndarray,
    mode: PassMode,
    model: ContextModel,
    batch: Batch,
    encoder: PassChoices | None,
) -> bool:
    """Code the levels from the first of `depths` up to the second. False if an encoder ran out of room.

    In `every`, the values and residuals serve each level in turn, and the rest have a part for each.
    """
    lines = grids.lines
    no_base = grids.base[:0]
    for depth in range(depths[0], depths[1] - 1, -1):
        layout = layout_of(levels, depth)
        gains = levels.gains[depth]
        own = slice(layout.start, layout.start + layout.size)
        targets = every.targets[own]
        base = no_base
        if layout.predicted:
            base = grids.base
            interpolate(grids.values, base, layout, mode.whole, lines)
            if encoder is not None:
                encoder.subtract_base(targets, base, layout, gains[AS_IS], lines)
                targets = encoder.missed
        size = layout.size
        valid = every.valid[own] if masked else every.valid[:size]
        phases = Phases(every.values[:size], every.residuals[:size], targets, valid, every.scale_map[own])
        prepare(phases, layout, grids.values, grids.residuals, masked)

        first = layout.first_pass
        passes = levels.passes[first : first + layout.n_passes]
        base_step = float32(step * (levels.step_factors[depth] if mode.code.n_states > 1 else 1.0))
        live = grids.live[: layout.n_vectors]
        if not code_level(coder, phases, passes, first, base_step, step_code, mode, model, batch, live, encoder):
            return False

        if depth:
            if layout.lifted or layout.predicted:
                summarise_details(phases.residuals, layout)
            merge(phases.residuals, grids.residuals, no_base, layout, gains[AS_IS], False, lines)
        merge(phases.values, grids.values, base, layout, gains[UP], layout.lifted != 0, lines)
    return True
