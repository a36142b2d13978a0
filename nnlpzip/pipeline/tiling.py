"""Chooses the shape of an array's frames. Any shape within the limits decodes, so all of this is free to change."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

from nnlpzip import arrays, limits
from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.tiling import storage_axes
from nnlpzip.errors import ArgumentError
from nnlpzip.settings import WHOLE_AXIS

FINE_CUTS = 64  # Past this many cuts of an axis, more are added at a time, so that the search stays short.
LARGE_VALUES = 1 << 24  # A grid up to this size is read whole in a moment, so it keeps the frames that code best.
N_SLABS = 16  # A larger one is cut along time into so many, or nearly, so that a step costs under a tenth of it all.
LEAST_SLABS = 11
LEAST_OPEN_STEPS = 8  # In a slab of a grid whose length is unknown. Fewer cost over 6% of its size.
# A frame of fewer values is mostly its header, and so many of them take minutes to code.
TINY_FRAME_VALUES = 1 << 10
MAX_TINY_FRAMES = 1 << 16

Shape = tuple[int | None, ...]


def choose_tile(
    spec: ArraySpec, kind: Kind, slab_bytes: int, whole_rows: bool = False, time_axis: int | None = None
) -> tuple[int, ...]:
    """`frame_shape`. Given its `time_axis`, a large grid gets frames from which single steps are cheap to read."""
    if whole_rows and spec.fortran:  # Rows run across all of such an array, so it must be one slab.
        slab_bytes = limits.MAX_SLAB_BYTES
    fit = partial(_rows_shape if whole_rows else frame_shape, itemsize=spec.dtype.itemsize, kind=kind)
    bounds = spec.shape if time_axis is None or whole_rows else _bounds_for_steps(spec.shape, time_axis)
    return _within_slab(spec, kind, bounds, fit, slab_bytes)


def steps_axis(spec: ArraySpec, kind: Kind, stated: int | None) -> int | None:
    """The axis of a grid along which users take steps: as stated, or else the slowest that is longer than 1."""
    if kind != Kind.GRID:
        return None
    return next((axis for axis in storage_axes(spec) if spec.shape[axis] != 1), None) if stated is None else stated


def read_chunks(chunks: Any) -> tuple[int, ...]:
    """From the keyword of `compress`, in which None is a whole axis too."""
    given = chunks if isinstance(chunks, Iterable) else [chunks]
    sides: list[Any] = [WHOLE_AXIS if side is None else side for side in given]
    if not sides or not all(isinstance(side, Integral) and (int(side) > 0 or side == WHOLE_AXIS) for side in sides):
        raise ArgumentError(f"chunks takes a size for each axis, or -1 for all of it, such as -1,32,32; not {chunks!r}")
    return tuple(map(int, sides))


def chunked_tile(spec: ArraySpec, kind: Kind, chunks: tuple[int, ...]) -> tuple[int, ...]:
    """The user's shape, cut further only where the format's limits demand it."""
    pairs = zip(chunks, spec.shape, strict=True)
    bounds = tuple(size if side == WHOLE_AXIS else min(side, size or side) for side, size in pairs)
    max_values = _max_values(spec.dtype.itemsize)

    def fit(shape: Shape) -> tuple[int, ...]:
        n_rows = max(max_values // math.prod(size or 1 for size in shape), 1)
        return _compact_shape([size or n_rows for size in shape], max_values)

    tile = _within_slab(spec, kind, bounds, fit, limits.MAX_SLAB_BYTES)
    n_frames = math.prod(-(-(size or 1) // side) for size, side in zip(spec.shape, tile, strict=True))
    if n_frames > MAX_TINY_FRAMES and math.prod(tile) < TINY_FRAME_VALUES:
        name = spec.name or "the array"
        raise ArgumentError(f"those chunks cut {name} into {n_frames:,} frames; give each {TINY_FRAME_VALUES} values")
    return tile


def _bounds_for_steps(shape: Shape, time_axis: int) -> Shape:
    """The most that a frame may cover."""
    bounds = list(shape)
    n_steps = shape[time_axis]
    n_values = math.prod(size or 1 for size in shape)
    if n_steps is None:
        bounds[time_axis] = max(arrays.USUAL_FRAME_VALUES // n_values, LEAST_OPEN_STEPS)
    elif n_values > LARGE_VALUES and n_steps >= LEAST_SLABS and None not in shape:
        bounds[time_axis] = min(-(-n_steps // N_SLABS), n_steps // LEAST_SLABS)
        others = [axis for axis in range(len(shape)) if axis != time_axis]
        longest = max(others, key=lambda axis: shape[axis] or 0, default=time_axis)
        bounds[longest] = -(-(bounds[longest] or 1) // 2)  # So that threads share a step, as they do a full read.
    return tuple(bounds)


def _within_slab(
    spec: ArraySpec, kind: Kind, bounds: Shape, fit: Callable[[Shape], tuple[int, ...]], slab_bytes: int
) -> tuple[int, ...]:
    """The frame that `fit` makes, thinner along the slowest axes where its slabs would be larger than `slab_bytes`."""
    shape = list(bounds)
    axes = storage_axes(spec)
    tile = fit(bounds)
    if tile == spec.shape:
        return tile
    for i, axis in enumerate(axes):
        layer_bytes = math.prod(spec.shape[inner] or 1 for inner in axes[i + 1 :]) * spec.dtype.itemsize
        n_layers = max(slab_bytes // layer_bytes, 1)
        if tile[axis] > n_layers:
            size = spec.shape[axis]
            if size is None or (kind == Kind.STREAM and axis == 0):
                shape[axis] = 1 << (n_layers.bit_length() - 1)  # Keeps frames in step with a stream's stretches.
            else:
                shape[axis] = _even_side(size, n_layers)
            tile = fit(tuple(shape))
        if tile[axis] > 1 or spec.open_ended:
            break
        shape[axis] = 1
    return tile


def frame_shape(shape: tuple[int | None, ...], itemsize: int, kind: Kind) -> tuple[int, ...]:
    """The shape of a full frame; those at the far edges are smaller. `shape[0]` is None while unknown."""
    max_values = _max_values(itemsize)
    usual_values = min(max_values, arrays.USUAL_FRAME_VALUES)
    sizes = [max_values if size is None else max(size, 1) for size in shape]
    if kind == Kind.STREAM and len(sizes) in (1, 2) and max_values >= STRETCH_SAMPLES:
        return _stream_shape(sizes, usual_values, max_values)
    if kind == Kind.CHANNELS and len(sizes) == 2 and max_values >= STRETCH_SAMPLES:
        return _stream_shape(sizes[::-1], usual_values, max_values)[::-1]
    return _compact_shape(sizes, usual_values)


def _max_values(itemsize: int) -> int:
    return max(1, min(arrays.MAX_FRAME_VALUES, arrays.MAX_FRAME_BYTES // max(itemsize, 1)))


def _stream_shape(sizes: list[int], usual_values: int, max_values: int) -> tuple[int, ...]:
    """Whole stretches, of as many channels as fit."""
    n_channels = math.prod(sizes[1:])
    n_stretches = max(1, usual_values // (n_channels * STRETCH_SAMPLES))
    length = min(sizes[0], n_stretches * STRETCH_SAMPLES)
    if len(sizes) == 1:
        return (length,)
    return length, _even_side(n_channels, max_values // length)


def _compact_shape(sizes: list[int], max_values: int) -> tuple[int, ...]:
    """Cuts the longest side each time, since compact tiles lose least at their borders."""
    n_cuts = [1] * len(sizes)
    tile = list(sizes)
    while math.prod(tile) > max_values:
        axis = tile.index(max(tile))
        n_cuts[axis] += 1 + n_cuts[axis] // FINE_CUTS
        tile[axis] = -(-sizes[axis] // n_cuts[axis])
    return tuple(tile)


def _rows_shape(shape: tuple[int | None, ...], itemsize: int, kind: Kind) -> tuple[int, ...]:
    """A frame that leaves the last axis whole, for the codec that works on rows."""
    width = shape[-1] if len(shape) > 1 else None
    if width is None or width > arrays.MAX_FRAME_VALUES // itemsize:
        return frame_shape(shape, itemsize, kind)
    row_bytes = width * max(itemsize, arrays.MAX_FRAME_BYTES // arrays.MAX_FRAME_VALUES)
    return (*frame_shape(shape[:-1], row_bytes, Kind.GRID), width)


def _even_side(size: int, max_side: int) -> int:
    """The side that cuts `size` into the fewest pieces, evenly, so that the last is no sliver."""
    n_pieces = -(-size // max_side)
    return -(-size // n_pieces)
