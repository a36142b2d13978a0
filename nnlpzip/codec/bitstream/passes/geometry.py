"""Where the cells of a pyramid level lie in memory, and which neighbours each pass may look at.

A level of up to three axes splits into cosets by the parity of its active axes; coset 0 is the coarser level.
Each coset is padded, flattened with odd strides, and dealt into two phases: a phase is one checkerboard half of a
coset. A pass codes one phase. So it is one contiguous run, and each of its neighbours is that run moved by a constant.
"""

import functools
import itertools
import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.constants import (
    DIAGONAL_DISTANCE_WEIGHT,
    FIRST_PASS_TYPES,
    LINE_PADS,
    MAX_GROUP_SIZES,
    MAX_PLAIN_ROOT_CELLS,
    MAX_PREDICTION_STEP_CODES,
    MAX_ROOT_CELLS,
    MAX_TAPS,
    N_FACES,
    N_SIGNED_NEIGHBOURS,
    PASS_TYPES_PER_PYRAMID,
    PREDICTION_STEP_CODES_PER_AXIS,
    ROW_PADS,
    SPECTRUM_PASS_RANGE,
    STRAIGHT_DISTANCE_WEIGHT,
    WAVELET_GAINS,
)
from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.transforms.portable import power_of_two
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.simd import LANES
from nnlpzip.kernels.tuples import as_tuple

# The columns of `Level.passes`, which no stream holds. A neighbour is given as an offset from the pass's own cell.
PASS_TYPE = 0
OWN_START = 1  # Where the pass's first vector lies in the level's phases.
CENTRE = 2  # The coarse neighbour at the same position.
N_TAPS = 3
COARSE_TAPS = 4  # One bit for each tap from which the centre is subtracted.
GROUP_ENDS = 5  # For each group, the column after its last member.
TAPS = GROUP_ENDS + len(MAX_GROUP_SIZES)
SIGNED = TAPS + MAX_TAPS
FACES = SIGNED + N_SIGNED_NEIGHBOURS
GROUPS = FACES + N_FACES
N_COLUMNS = GROUPS + sum(MAX_GROUP_SIZES)


class NeighbourKind(IntEnum):
    COARSE = 0
    EARLIER = 1  # A coset that is already coded.
    SAME = 2  # The first phase of the pass's own coset.


class LevelLayout(NamedTuple):
    """A level as the kernels see it: always three axes (z, y, x), of which x is always halved."""

    nz: int
    ny: int
    nx: int
    halve_z: int
    halve_y: int
    plane_stride: int
    row_stride: int
    origin: int  # The flat position of a coset's first cell.
    phase_size: int
    n_vectors: int  # From `origin // 2` on, these cover every cell of a phase.
    pad_before: int
    pad_after: int
    n_axes: int
    lifted: int  # Whether it is a wavelet level,
    predicted: int  # or a prediction level.
    size: int  # Of all its phases.
    n_passes: int
    start: int = 0  # Of its phases, among those of all levels.
    first_pass: int = 0


class Level(NamedTuple):
    shape: tuple[int, ...]
    coarse_shape: tuple[int, ...]
    n_active: int  # The last axes are the active ones.
    pyramid: Pyramid
    layout: LevelLayout
    passes: np.ndarray  # int64 (pass, column)

    @property
    def coarse_cells(self) -> tuple[slice, ...]:
        return (slice(None),) * (len(self.shape) - self.n_active) + (slice(None, None, 2),) * self.n_active


class Levels(NamedTuple):
    """All levels of a plane, for the kernels."""

    layouts: np.ndarray  # int64 (depth, field of `LevelLayout`)
    passes: np.ndarray  # In coding order.
    gains: np.ndarray  # float32 (depth, way, coset)
    step_factors: np.ndarray  # Errors in a predicted level spread to finer ones, so coarse levels get finer steps.


N_FIELDS = len(LevelLayout._fields)
DOWN, UP, AS_IS = range(3)  # The ways between a grid and its phases.


@inlined
def layout_of(levels: Levels, depth: int) -> LevelLayout:
    return LevelLayout(*as_tuple(levels.layouts[depth], N_FIELDS))


class Geometry(NamedTuple):
    levels: tuple[Level, ...]  # From fine to coarse.
    table: Levels
    size: int  # Of all their phases.
    level_size: int  # The most that one of them takes, which need not be the finest.
    n_vectors: int  # Of all their passes.


@functools.lru_cache(maxsize=256)
def geometry_of(shape: tuple[int, ...], n_active: int, pyramid: Pyramid, spectrum: bool) -> Geometry:
    levels = _levels(shape, n_active, pyramid, spectrum)
    layouts = np.zeros((len(levels), N_FIELDS), np.int64)
    gains = np.ones((len(levels), 3, 8), np.float32)
    start = n_vectors = 0
    first_pass = sum(len(level.passes) for level in levels)
    for depth, level in enumerate(levels):
        first_pass -= len(level.passes)
        layouts[depth] = level.layout._replace(start=start, first_pass=first_pass)
        start += level.layout.size
        n_vectors += len(level.passes) * level.layout.n_vectors
        if level.layout.lifted:
            products = _wavelet_gains(depth, level.n_active)
            gains[depth, DOWN] = products
            gains[depth, UP] = 1 / products
        if level.layout.predicted:
            gains[depth, UP, 0] = 0  # The base holds those cells.
    passes = np.concatenate([np.empty((0, N_COLUMNS), np.int64), *(level.passes for level in levels[::-1])])
    table = Levels(layouts, passes, gains, _step_factors(levels))
    largest = max((level.layout.size for level in levels), default=0)
    return Geometry(levels, table, start, largest, n_vectors)


def _wavelet_gains(depth: int, n_active: int) -> np.ndarray:
    """For each coset."""
    low, high = WAVELET_GAINS[min(depth, len(WAVELET_GAINS) - 1)]
    odd_axes = [coset.bit_count() for coset in range(8)]
    return np.array([math.prod([low] * (n_active - n_odd) + [high] * n_odd) for n_odd in odd_axes])


def _step_factors(levels: tuple[Level, ...]) -> np.ndarray:
    codes = [0]
    for level in levels[:-1]:
        finer = PREDICTION_STEP_CODES_PER_AXIS * level.n_active if level.layout.predicted else 0
        codes.append(min(codes[-1] + finer, MAX_PREDICTION_STEP_CODES))
    return power_of_two(-np.array(codes))


def _levels(shape: tuple[int, ...], n_active: int, pyramid: Pyramid, spectrum: bool) -> tuple[Level, ...]:
    """Axes of length 1 drop out; when no active axis is left, the others become active in a plain pyramid."""
    n_active = sum(size > 1 for size in shape[len(shape) - n_active :])
    shape = tuple(size for size in shape if size > 1)
    pyramid = pyramid if n_active else Pyramid.PLAIN
    if math.prod(shape) <= (MAX_PLAIN_ROOT_CELLS if pyramid == Pyramid.PLAIN else MAX_ROOT_CELLS):
        return ()
    level = _level(shape, n_active or len(shape), pyramid, spectrum)
    return (level, *_levels(level.coarse_shape, level.n_active, pyramid, False))


def _pads(n_axes: int) -> tuple[int, int]:
    return LINE_PADS if n_axes == 1 else ROW_PADS


def _level(shape: tuple[int, ...], n_active: int, pyramid: Pyramid, spectrum: bool) -> Level:
    n_axes = len(shape)
    coarse_shape = shape[: n_axes - n_active] + tuple((size + 1) // 2 for size in shape[n_axes - n_active :])
    layout = _layout(shape, coarse_shape, n_active, pyramid)

    passes, cells = _neighbourhoods(n_axes, n_active, pyramid == Pyramid.PLAIN)
    passes = passes.copy()
    colour = np.arange(len(passes))[:, None] % 2
    moved = colour + cells[..., 1:] @ np.array([layout.plane_stride, layout.row_stride, 1])
    addresses = (2 * cells[..., 0] + moved % 2) * layout.phase_size + moved // 2
    own = addresses[:, OWN_START].copy()
    for columns in (slice(CENTRE, CENTRE + 1), slice(TAPS, None)):
        passes[:, columns] = addresses[:, columns] - own[:, None]
    passes[:, OWN_START] = own + layout.origin // 2
    passes[:, PASS_TYPE] += PASS_TYPES_PER_PYRAMID * (SPECTRUM_PASS_RANGE if spectrum else pyramid)
    return Level(shape, coarse_shape, n_active, pyramid, layout, passes)


def _layout(shape: tuple[int, ...], coarse_shape: tuple[int, ...], n_active: int, pyramid: Pyramid) -> LevelLayout:
    n_axes = len(shape)
    nz, ny, nx = (1,) * (3 - n_axes) + shape
    cz, cy, cx = (1,) * (3 - n_axes) + coarse_shape
    before, after = _pads(n_axes)
    row_stride = (cx + before + after) | 1
    plane_stride = (cy + before + after) * row_stride | 1
    reach = after  # How far a neighbour can lie from its cell.
    if n_axes > 1:
        reach += 2 * row_stride
    if n_axes > 2:
        reach += 2 * plane_stride if n_active == 3 else plane_stride
    guard = -(-reach // (2 * LANES)) * LANES
    n_vectors = -(-((cz - 1) * plane_stride + (cy - 1) * row_stride + cx) // (2 * LANES))
    phase_size = ((2 * guard) // LANES + n_vectors | 1) * LANES  # An odd count spreads the phases over the cache.
    return LevelLayout(
        nz=nz,
        ny=ny,
        nx=nx,
        halve_z=int(n_active > 2),
        halve_y=int(n_active > 1),
        plane_stride=plane_stride,
        row_stride=row_stride,
        origin=2 * guard,
        phase_size=phase_size,
        n_vectors=n_vectors,
        pad_before=before,
        pad_after=after,
        n_axes=n_axes,
        lifted=int(pyramid == Pyramid.WAVELET),
        predicted=int(pyramid == Pyramid.PREDICTION),
        size=phase_size << (n_active + 1),
        n_passes=(2 << n_active) - 2,
    )


def coset_order(n_active: int) -> list[int]:
    """A coset's number has one bit for each active axis, x lowest."""
    return sorted(range(1 << n_active), key=lambda coset: (coset.bit_count(), coset))


@functools.cache
def _neighbourhoods(n_axes: int, n_active: int, plain: bool) -> tuple[np.ndarray, np.ndarray]:
    """The passes of a level without their offsets, and for each offset its (coset, dz, dy, dx)."""
    cosets = coset_order(n_active)[1:]
    passes = np.zeros((2 * len(cosets), N_COLUMNS), np.int64)
    cells = np.zeros((*passes.shape, 4), np.int64)
    for index, (coset, colour) in enumerate(itertools.product(cosets, (0, 1))):
        known, kinds, steps = _known_cells(n_axes, n_active, coset, colour)
        coarse = kinds == NeighbourKind.COARSE
        # Coarse cells hold the signal itself unless the pyramid is plain, so only their differences are taps.
        relative = coarse & (not plain)
        same_plane = ~steps[:, : 3 - n_active].any(1)
        taps = np.flatnonzero(~relative | (same_plane & known.any(1)))[:MAX_TAPS]
        groups = _groups(kinds, steps, coset.bit_count())
        members = np.concatenate(groups)

        passes[index, PASS_TYPE] = FIRST_PASS_TYPES[n_axes, n_active] + index
        passes[index, N_TAPS] = len(taps)
        passes[index, COARSE_TAPS] = (relative[taps] << np.arange(len(taps))).sum()
        passes[index, GROUP_ENDS:TAPS] = GROUPS + np.cumsum([len(group) for group in groups])
        cells[index, TAPS : TAPS + len(taps)] = known[taps]
        cells[index, SIGNED:FACES] = known[np.argsort(relative, kind="stable")[:N_SIGNED_NEIGHBOURS]]
        cells[index, GROUPS : GROUPS + len(members)] = known[members]
        cells[index, [OWN_START, *range(FACES, GROUPS)], 0] = coset
        for axis in range(3 - n_axes, 3):
            cells[index, FACES + 2 * axis : FACES + 2 * axis + 2, 1 + axis] = -1, 1
    return passes, cells


def _known_cells(n_axes: int, n_active: int, coset: int, colour: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is coded before a pass, nearest first: each cell, its kind, and its step in the level's own grid."""
    before, after = _pads(n_axes)
    reaches = [0] * (3 - n_axes) + [1] * (n_axes - n_active) + [2 * after] * n_active
    steps = np.indices([2 * reach + 1 for reach in reaches]).reshape(3, -1).T - reaches
    active = (np.arange(3) >= 3 - n_active).astype(np.int64)
    bits = np.array([2, 1, 0])
    positions = steps + (coset >> bits & 1)
    moves = positions >> active
    cosets = (positions & active) @ (1 << bits)
    ranks = np.argsort(coset_order(n_active))
    is_coarse = (cosets == 0) & (moves >= -before).all(1)
    is_earlier = (cosets > 0) & (ranks[cosets] < ranks[coset])
    is_same = (cosets == coset) & (moves.sum(1) % 2 == 1) & (colour == 1)
    weights = np.where(np.count_nonzero(steps, axis=1) == 1, STRAIGHT_DISTANCE_WEIGHT, DIAGONAL_DISTANCE_WEIGHT)
    distances = ((steps * (2 - active)) ** 2).sum(1) * weights
    order = np.argsort(distances, kind="stable")
    order = order[(is_coarse | is_earlier | is_same)[order]]
    kinds = np.select([is_earlier, is_same], [NeighbourKind.EARLIER, NeighbourKind.SAME], NeighbourKind.COARSE)
    return np.column_stack([cosets, moves])[order], kinds[order], steps[order]


def _groups(kinds: np.ndarray, steps: np.ndarray, n_odd_axes: int) -> list[np.ndarray]:
    """Sets of neighbours whose mean magnitudes tell the scale. Those along each axis stand apart."""
    coarse, earlier, same = (kinds == kind for kind in NeighbourKind)
    along = [(np.count_nonzero(steps, axis=1) == 1) & (steps[:, axis] != 0) for axis in range(3)]
    wanted = [coarse, coarse, *(line & earlier for line in along), *(line & same for line in along)]
    wanted += [earlier, earlier, same]
    sizes = (1 << n_odd_axes, *MAX_GROUP_SIZES[1:])
    free = np.ones(len(kinds), bool)
    groups = []
    for cells, size in zip(wanted, sizes, strict=True):
        groups.append(np.flatnonzero(cells & free)[:size])
        free[groups[-1]] = False
    return groups
