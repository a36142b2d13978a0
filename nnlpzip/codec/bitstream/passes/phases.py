"""Moves a level between its grid and its phases, the checkerboard halves of its cosets (see geometry.py)."""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from nnlpzip.codec.bitstream.passes.geometry import LevelLayout
from nnlpzip.codec.bitstream.transforms import filters
from nnlpzip.kernels.jit import helper, inlined
from nnlpzip.kernels.simd import (
    LANES,
    fill,
    interleave,
    load,
    magnitude,
    nearest,
    splat,
    store,
    store_up_to,
    unzip,
)


class Phases(NamedTuple):
    values: np.ndarray  # float32: what is rebuilt so far
    residuals: np.ndarray  # float32: the quantized innovations
    targets: np.ndarray  # float32: what the encoder is to code; empty in a decoder
    valid: np.ndarray  # uint8: 0 for padding and for masked cells
    scale_map: np.ndarray  # float32: the expected magnitudes; empty if there is none


@inlined
def _address(layout: LevelLayout, coset: int, position: int) -> int:
    return (2 * coset + (position & 1)) * layout.phase_size + (position >> 1)


@inlined
def _row(layout: LevelLayout, z: int, y: int) -> tuple[int, int]:
    """The coset of a grid row's even cells, and the row's flat position in it."""
    coset = (z & layout.halve_z) << 2 | (y & layout.halve_y) << 1
    position = layout.origin + (z >> layout.halve_z) * layout.plane_stride + (y >> layout.halve_y) * layout.row_stride
    return coset, position


@inlined
def _deal_line(
    source: np.ndarray,
    start: int,
    count: int,
    gain: float,
    phases: np.ndarray,
    layout: LevelLayout,
    coset: int,
    position: int,
) -> None:
    """`source` has room to read a vector more."""
    ahead, behind = _address(layout, coset, position), _address(layout, coset, position + 1)
    for x in range(0, count, 2 * LANES):
        low = load(source, start + x)
        first, second = unzip(low, load(source, start + x + LANES) if count - x > LANES else low)
        store_up_to(phases, ahead + (x >> 1), first * gain, (count - x + 1) >> 1)
        store_up_to(phases, behind + (x >> 1), second * gain, (count - x) >> 1)


@helper
def split(
    grid: np.ndarray,
    phases: np.ndarray,
    coarse: np.ndarray,
    layout: LevelLayout,
    gains: np.ndarray,
    lifted: bool,
    lines: np.ndarray,
) -> None:
    """Copy a flat grid's details into their phases, and its coarse cells into `coarse` unless that is empty."""
    nx = layout.nx
    area = layout.ny * layout.nx
    pitch = filters.pitch_of(layout.nx)
    n_coarse = 0
    batch = filters.batch_of(nx)
    if lifted and layout.halve_z:
        filters.lift_rows(grid, 0, layout.nz, area, False)
    for z in range(layout.nz):
        if lifted and layout.halve_y:
            filters.lift_rows(grid, z * area, layout.ny, nx, False)
        for first in range(0, layout.ny, batch):
            n_rows = min(batch, layout.ny - first)
            for row in range(n_rows):
                filters.take_row(grid, z * area + (first + row) * nx, nx, lines, row * pitch)
            if lifted:
                filters.lift_lines(lines, n_rows, nx, False)
            for row in range(n_rows):
                coset, position = _row(layout, z, first + row)
                if coset:
                    _deal_line(lines, row * pitch, (nx + 1) >> 1, gains[coset], phases, layout, coset, position)
                elif coarse.size:
                    for x in range(0, (nx + 1) >> 1, LANES):
                        store_up_to(coarse, n_coarse + x, load(lines, row * pitch + x) * gains[0], ((nx + 1) >> 1) - x)
                    n_coarse += (nx + 1) >> 1
                odds = row * pitch + lines.size // 3
                _deal_line(lines, odds, nx >> 1, gains[coset + 1], phases, layout, coset + 1, position)


@helper
def merge(
    phases: np.ndarray,
    grid: np.ndarray,
    base: np.ndarray,
    layout: LevelLayout,
    gains: np.ndarray,
    lifted: bool,
    lines: np.ndarray,
) -> None:
    """Undo `split`, with the coarse cells in their phases. Add `base` unless it is empty."""
    nx = layout.nx
    area = layout.ny * layout.nx
    pitch = filters.pitch_of(layout.nx)
    batch = filters.batch_of(nx)
    for z in range(layout.nz):
        for first in range(0, layout.ny, batch):
            n_rows = min(batch, layout.ny - first)
            for row in range(n_rows):
                coset, position = _row(layout, z, first + row)
                ahead, behind = _address(layout, coset, position), _address(layout, coset, position + 1)
                for odd in range(2):
                    gain = gains[uint64(coset + odd)]
                    place = row * pitch + odd * (lines.size // 3)
                    for x in range(0, pitch, 2 * LANES):
                        at = odd * 2 * layout.phase_size + (x >> 1)
                        low, high = interleave(load(phases, ahead + at), load(phases, behind + at))
                        store(lines, place + x, low * gain)
                        if pitch - x > LANES:
                            store(lines, place + x + LANES, high * gain)
            if lifted:
                filters.lift_lines(lines, n_rows, nx, True)
            for row in range(n_rows):
                filters.give_row(lines, row * pitch, grid, z * area + (first + row) * nx, nx, base)
        if lifted and layout.halve_y:
            filters.lift_rows(grid, z * area, layout.ny, nx, True)
    if lifted and layout.halve_z:
        filters.lift_rows(grid, 0, layout.nz, area, True)


@helper
def interpolate(coarse: np.ndarray, base: np.ndarray, layout: LevelLayout, whole: bool, lines: np.ndarray) -> None:
    """The level's grid from its coarse cells; if `whole`, in whole numbers."""
    nx = layout.nx
    area = layout.ny * layout.nx
    pitch = filters.pitch_of(layout.nx)
    start = 0
    batch = filters.batch_of(nx)
    cy = (layout.ny + layout.halve_y) >> layout.halve_y
    for z in range(0, layout.nz, 1 + layout.halve_z):
        for first in range(0, cy, batch):
            n_rows = min(batch, cy - first)
            filters.interpolate_lines(coarse, start, n_rows, nx, lines)
            for row in range(n_rows):
                at = z * area + (first + row << layout.halve_y) * nx
                filters.give_row(lines, row * pitch, base, at, nx, base[:0])
            start += n_rows * ((nx + 1) >> 1)
        if layout.halve_y:
            filters.interpolate_rows(base, z * area, layout.ny, nx)
    if layout.halve_z:
        filters.interpolate_rows(base, 0, layout.nz, area)
    if whole:
        for at in range(0, layout.nz * area, LANES):
            store(base, at, nearest(load(base, at)))


@helper
def _place_coarse(coarse: np.ndarray, phases: np.ndarray, layout: LevelLayout) -> None:
    """Copy the coarser level into coset 0, repeating its edges into the padding."""
    cz = (layout.nz + layout.halve_z) >> layout.halve_z
    cy = (layout.ny + layout.halve_y) >> layout.halve_y
    cx = (layout.nx + 1) >> 1
    before = layout.pad_before
    after = layout.pad_after
    has_z = int(layout.n_axes > 2)
    has_y = int(layout.n_axes > 1)
    for z in range(-has_z, cz + has_z + layout.halve_z):
        for y in range(-has_y, cy + 2 * has_y):
            at = (min(max(z, 0), cz - 1) * cy + min(max(y, 0), cy - 1)) * cx
            position = layout.origin + z * layout.plane_stride + y * layout.row_stride
            _deal_line(coarse, at, cx, float32(1), phases, layout, 0, position)
            for x in range(before):
                phases[uint64(_address(layout, 0, position - 1 - x))] = coarse[uint64(at)]
            for x in range(after):
                phases[uint64(_address(layout, 0, position + cx + x))] = coarse[uint64(at + cx - 1)]


@helper
def prepare(phases: Phases, layout: LevelLayout, coarse: np.ndarray, parents: np.ndarray, masked: bool) -> None:
    """Make ready for the passes, given the coarser level and its residuals. If `masked`, `valid` is already set."""
    size = layout.phase_size
    first = layout.origin // 2
    for start in range(0, phases.values.size, size):
        for array in (phases.values, phases.residuals):
            fill(array, start, start + (first if start >= 2 * size else first + layout.n_vectors * LANES), 0)
            fill(array, start + first + layout.n_vectors * LANES, start + size, 0)
    _place_coarse(coarse, phases.values, layout)
    _place_coarse(parents, phases.residuals, layout)
    if masked:
        return
    fill(phases.valid, 0, phases.valid.size, 0)
    for z in range(layout.nz):
        for y in range(layout.ny):
            coset, position = _row(layout, z, y)
            for odd in range(2):
                count = (layout.nx + 1 - odd) >> 1
                for colour in range(2):
                    at = _address(layout, coset + odd, position + colour)
                    fill(phases.valid, at, at + ((count + 1 - colour) >> 1), 1)


@helper
def summarise_details(residuals: np.ndarray, layout: LevelLayout) -> None:
    """Give the coarse cells the mean magnitude of the details beside them, as context for the next level."""
    size = layout.phase_size
    share = float32(1) / float32(residuals.size // (2 * size) - 1)
    for at in range(0, 2 * size, LANES):
        summed = splat(0, float32)
        for detail in range(at + 2 * size, residuals.size, 2 * size):
            summed += magnitude(load(residuals, detail))
        store(residuals, at, summed * share)
