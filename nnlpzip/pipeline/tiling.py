"""Chooses the shape of an array's frames."""

import math
from functools import partial

from nnlpzip import arrays, limits
from nnlpzip.arrays import Kind
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.tiling import storage_axes


def choose_tile(spec: ArraySpec, kind: Kind, slab_bytes: int, whole_rows: bool = False) -> tuple[int, ...]:
    """The codec's choice, made thinner along the slowest axes where its slabs would be larger than `slab_bytes`."""
    if whole_rows and spec.fortran:  # Rows run across all of such an array, so it must be one slab.
        slab_bytes = limits.MAX_SLAB_BYTES
    shape = list(spec.shape)
    axes = storage_axes(spec)
    fit = partial(_rows_shape if whole_rows else arrays.frame_shape, itemsize=spec.dtype.itemsize, kind=kind)
    tile = fit(spec.shape)
    if tile == spec.shape:
        return tile
    for i, axis in enumerate(axes):
        layer_bytes = math.prod(spec.shape[inner] or 1 for inner in axes[i + 1 :]) * spec.dtype.itemsize
        n_layers = max(slab_bytes // layer_bytes, 1)
        if tile[axis] > n_layers:
            size = spec.shape[axis]
            if size is None or (kind == Kind.STREAM and axis == 0):
                shape[axis] = 1 << n_layers.bit_length() - 1  # Keeps frames in step with a stream's stretches.
            else:
                shape[axis] = -(-size // -(-size // n_layers))  # Even slabs, so that the last is no sliver.
            tile = fit(tuple(shape))
        if tile[axis] > 1 or spec.open_ended:
            break
        shape[axis] = 1
    return tile


def _rows_shape(shape: tuple[int | None, ...], itemsize: int, kind: Kind) -> tuple[int, ...]:
    """A frame that leaves the last axis whole, for the codec that works on rows."""
    width = shape[-1] if len(shape) > 1 else None
    if width is None or width > arrays.MAX_FRAME_VALUES // itemsize:
        return arrays.frame_shape(shape, itemsize, kind)
    row_bytes = width * max(itemsize, arrays.MAX_FRAME_BYTES // arrays.MAX_FRAME_VALUES)
    return (*arrays.frame_shape(shape[:-1], row_bytes, Kind.GRID), width)
