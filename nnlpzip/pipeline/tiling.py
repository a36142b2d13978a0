"""Chooses the shape of an array's frames. Any shape within the limits decodes, so all of this is free to change."""

import math
from functools import partial

from nnlpzip import arrays, limits
from nnlpzip.arrays import STRETCH_SAMPLES, Kind
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.tiling import storage_axes

FINE_CUTS = 64  # Past this many cuts of an axis, more are added at a time, so that the search stays short.


def choose_tile(spec: ArraySpec, kind: Kind, slab_bytes: int, whole_rows: bool = False) -> tuple[int, ...]:
    """`frame_shape`, made thinner along the slowest axes where its slabs would be larger than `slab_bytes`."""
    if whole_rows and spec.fortran:  # Rows run across all of such an array, so it must be one slab.
        slab_bytes = limits.MAX_SLAB_BYTES
    shape = list(spec.shape)
    axes = storage_axes(spec)
    fit = partial(_rows_shape if whole_rows else frame_shape, itemsize=spec.dtype.itemsize, kind=kind)
    tile = fit(spec.shape)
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
    max_values = max(1, min(arrays.MAX_FRAME_VALUES, arrays.MAX_FRAME_BYTES // max(itemsize, 1)))
    usual_values = min(max_values, arrays.USUAL_FRAME_VALUES)
    sizes = [max_values if size is None else max(size, 1) for size in shape]
    if kind == Kind.STREAM and len(sizes) in (1, 2) and max_values >= STRETCH_SAMPLES:
        return _stream_shape(sizes, usual_values, max_values)
    if kind == Kind.CHANNELS and len(sizes) == 2 and max_values >= STRETCH_SAMPLES:
        return _stream_shape(sizes[::-1], usual_values, max_values)[::-1]
    return _compact_shape(sizes, usual_values)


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
