"""Where the cells of a pyramid level lie in memory, and which neighbours each pass may look at.

A level of up to three axes splits into cosets by the parity of its active axes; coset 0 is the coarser level.
Each coset is padded, flattened with odd strides, and dealt into two phases, which makes a checkerboard. A pass
codes one phase. So a pass is one contiguous run, and each of its neighbours is that run moved by a constant.
"""

import functools
import itertools
import math
from enum import IntEnum
from typing import NamedTuple

import numba  # noqa: F401 (before its submodules, or two threads can deadlock importing it)
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from nnlpzip.codec.bitstream.layers.plan import Pyramid
from nnlpzip.codec.bitstream.transforms.filters import GAINS
from nnlpzip.codec.bitstream.transforms.portable import power_of_two
from nnlpzip.kernels.jit import inlined
from nnlpzip.kernels.simd import LANES

ROOT_CELLS, PLAIN_ROOT_CELLS = 32, 128  # The pyramid stops at this size.

MAX_TAPS = 32
N_SIGNED = 12
GROUP_SIZES = (8, 6, 2, 2, 2, 2, 2, 2, 4, 6, 6)  # At most
N_GROUPS = len(GROUP_SIZES) + 1  # The last is the hint.

# The columns of `Level.passes`. Offsets are relative to the pass's own cell.
PASS_TYPE, OWN_START, CENTRE, N_TAPS, COARSE_TAPS = range(5)
GROUP_ENDS = 5
TAPS = GROUP_ENDS + len(GROUP_SIZES)
SIGNED = TAPS + MAX_TAPS
FACES = SIGNED + N_SIGNED
GROUPS = FACES + 6
N_COLUMNS = GROUPS + sum(GROUP_SIZES)

_FIRST_PASS_TYPE = {(1, 1): 0, (2, 1): 2, (2, 2): 4, (3, 1): 10, (3, 2): 12, (3, 3): 18}
_SPECTRUM = 3  # Pass types of the finest level of an MDCT plane, after those of each kind of pyramid.


class Source(IntEnum):
    COARSE = 0
    EARLIER = 1  # A coset that is already coded.
    SAME = 2  # The first phase of the pass's own coset.


class Layout(NamedTuple):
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
    layout: Layout
    passes: np.ndarray  # int64 (pass, column)

    @property
    def coarse_cells(self) -> tuple[slice, ...]:
        return (slice(None),) * (len(self.shape) - self.n_active) + (slice(None, None, 2),) * self.n_active


class Levels(NamedTuple):
    """All levels of a plane, for the kernels."""

    layouts: np.ndarray  # int64 (depth, field of `Layout`)
    passes: np.ndarray  # In coding order.
    gains: np.ndarray  # float32 (depth, way, coset)
    step_factors: np.ndarray  # Errors in a predicted level spread to finer ones, so coarse levels get finer steps.


N_FIELDS = len(Layout._fields)
DOWN, UP, AS_IS = range(3)  # The ways between a grid and its phases.


@inlined
def layout_of(levels: Levels, depth: int) -> Layout:
    return Layout(*to_fixed_tuple(levels.layouts[depth], N_FIELDS))  # type: ignore[call-arg]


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
    gains, codes = np.ones((len(levels), 3, 8), np.float32), [0]
    start, first_pass = 0, sum(len(level.passes) for level in levels)
    for depth, level in enumerate(levels):
        first_pass -= len(level.passes)
        layouts[depth] = level.layout._replace(start=start, first_pass=first_pass)
        start += level.layout.size
        if level.layout.lifted:
            low, high = GAINS[min(depth, len(GAINS) - 1)]
            odd_axes = [coset.bit_count() for coset in range(8)]
            products = np.array([math.prod([low] * (level.n_active - n) + [high] * n) for n in odd_axes])
            gains[depth, DOWN], gains[depth, UP] = products, 1 / products
        gains[depth, UP, 0] *= not level.layout.predicted  # The base holds those cells.
        codes.append(min(codes[-1] + 11 * level.n_active * level.layout.predicted, 112))
    passes = np.concatenate([np.empty((0, N_COLUMNS), np.int64), *(level.passes for level in levels[::-1])])
    table = Levels(layouts, passes, gains, power_of_two(-np.array(codes[: max(len(levels), 1)])))
    largest = max((level.layout.size for level in levels), default=0)
    return Geometry(levels, table, start, largest, sum(len(level.passes) * level.layout.n_vectors for level in levels))


def _levels(shape: tuple[int, ...], n_active: int, pyramid: Pyramid, spectrum: bool) -> tuple[Level, ...]:
    """Axes of length 1 drop out; when no active axis is left, the others become active in a plain pyramid."""
    n_active = sum(size > 1 for size in shape[len(shape) - n_active :])
    shape = tuple(size for size in shape if size > 1)
    pyramid = pyramid if n_active else Pyramid.PLAIN
    if math.prod(shape) <= (PLAIN_ROOT_CELLS if pyramid == Pyramid.PLAIN else ROOT_CELLS):
        return ()
    level = _level(shape, n_active or len(shape), pyramid, spectrum)
    return (level, *_levels(level.coarse_shape, level.n_active, pyramid, False))


def _pads(n_axes: int) -> tuple[int, int]:
    """Cells before and after each row of a coset. A line can afford neighbours that are much further away."""
    return (12, 13) if n_axes == 1 else (1, 2)


def _level(shape: tuple[int, ...], n_active: int, pyramid: Pyramid, spectrum: bool) -> Level:
    n_axes = len(shape)
    coarse_shape = shape[: n_axes - n_active] + tuple((size + 1) // 2 for size in shape[n_axes - n_active :])
    cz, cy, cx = (1,) * (3 - n_axes) + coarse_shape
    before, after = _pads(n_axes)
    row_stride = (cx + before + after) | 1
    plane_stride = (cy + before + after) * row_stride | 1
    reach = (plane_stride * (2 if n_active == 3 else 1) * (n_axes > 2)) + 2 * row_stride * (n_axes > 1) + after
    guard = -(-reach // (2 * LANES)) * LANES
    n_vectors = -(-((cz - 1) * plane_stride + (cy - 1) * row_stride + cx) // (2 * LANES))
    phase_size = ((2 * guard) // LANES + n_vectors | 1) * LANES  # An odd count spreads the phases over the cache.
    nz, ny, nx = (1,) * (3 - n_axes) + shape
    layout = Layout(
        *(nz, ny, nx, int(n_active > 2), int(n_active > 1)),
        *(plane_stride, row_stride, 2 * guard, phase_size, n_vectors, before, after),
        *(n_axes, int(pyramid == Pyramid.WAVELET), int(pyramid == Pyramid.PREDICTION)),
        *(phase_size << (n_active + 1), (2 << n_active) - 2),
    )

    passes, cells = _neighbourhoods(n_axes, n_active, pyramid == Pyramid.PLAIN)
    passes = passes.copy()
    colour = np.arange(len(passes))[:, None] % 2
    moved = colour + cells[..., 1:] @ np.array([plane_stride, row_stride, 1])
    addresses = (2 * cells[..., 0] + moved % 2) * phase_size + moved // 2
    own = addresses[:, OWN_START].copy()
    for columns in (slice(CENTRE, CENTRE + 1), slice(TAPS, None)):
        passes[:, columns] = addresses[:, columns] - own[:, None]
    passes[:, OWN_START] = own + guard
    passes[:, PASS_TYPE] += 32 * (_SPECTRUM if spectrum else pyramid)
    return Level(shape, coarse_shape, n_active, pyramid, layout, passes)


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
        known, sources, steps = _known_cells(n_axes, n_active, coset, colour)
        coarse = sources == Source.COARSE
        # Coarse cells hold the signal itself unless the pyramid is plain, so only their differences are taps.
        relative = coarse & (not plain)
        same_plane = ~steps[:, : 3 - n_active].any(1)
        taps = np.flatnonzero(~relative | (same_plane & known.any(1)))[:MAX_TAPS]
        groups = _groups(sources, steps, coset.bit_count())
        members = np.concatenate(groups)

        passes[index, PASS_TYPE] = _FIRST_PASS_TYPE[n_axes, n_active] + index
        passes[index, N_TAPS] = len(taps)
        passes[index, COARSE_TAPS] = (relative[taps] << np.arange(len(taps))).sum()
        passes[index, GROUP_ENDS:TAPS] = GROUPS + np.cumsum([len(group) for group in groups])
        cells[index, TAPS : TAPS + len(taps)] = known[taps]
        cells[index, SIGNED:FACES] = known[np.argsort(relative, kind="stable")[:N_SIGNED]]
        cells[index, GROUPS : GROUPS + len(members)] = known[members]
        cells[index, [OWN_START, *range(FACES, GROUPS)], 0] = coset
        for axis in range(3 - n_axes, 3):
            cells[index, FACES + 2 * axis : FACES + 2 * axis + 2, 1 + axis] = -1, 1
    return passes, cells


def _known_cells(n_axes: int, n_active: int, coset: int, colour: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is coded before a pass, nearest first: each cell, its source, and its step in the level's own grid."""
    before, after = _pads(n_axes)
    reaches = [0 if axis < 3 - n_axes else 2 * after if axis >= 3 - n_active else 1 for axis in range(3)]
    steps = np.indices([2 * reach + 1 for reach in reaches]).reshape(3, -1).T - reaches
    active = (np.arange(3) >= 3 - n_active).astype(np.int64)
    bits = np.array([2, 1, 0])
    positions = steps + (coset >> bits & 1)
    moves, cosets = positions >> active, (positions & active) @ (1 << bits)
    ranks = np.argsort(coset_order(n_active))
    is_coarse = (cosets == 0) & (moves >= -before).all(1)
    is_earlier = (cosets > 0) & (ranks[cosets] < ranks[coset])
    is_same = (cosets == coset) & (moves.sum(1) % 2 == 1) & (colour == 1)
    distances = ((steps * (2 - active)) ** 2).sum(1) * np.where(np.count_nonzero(steps, axis=1) == 1, 11, 20)
    order = np.argsort(distances, kind="stable")
    order = order[(is_coarse | is_earlier | is_same)[order]]
    return np.column_stack([cosets, moves])[order], (is_earlier + 2 * is_same)[order], steps[order]


def _groups(sources: np.ndarray, steps: np.ndarray, n_odd_axes: int) -> list[np.ndarray]:
    """Sets of neighbours whose mean magnitudes tell the scale. Those along each axis stand apart."""
    coarse, earlier, same = (sources == source for source in Source)
    along = [(np.count_nonzero(steps, axis=1) == 1) & (steps[:, axis] != 0) for axis in range(3)]
    wanted = [coarse, coarse, *(line & earlier for line in along), *(line & same for line in along)]
    wanted += [earlier, earlier, same]
    sizes = (1 << n_odd_axes, *GROUP_SIZES[1:])
    free = np.ones(len(sources), bool)
    groups = []
    for cells, size in zip(wanted, sizes, strict=True):
        groups.append(np.flatnonzero(cells & free)[:size])
        free[groups[-1]] = False
    return groups
