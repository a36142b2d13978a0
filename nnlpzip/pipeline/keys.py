"""Reduces a NumPy index to the positions that it touches along each axis."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Picks = range | np.ndarray  # The rising positions wanted along one axis.


def split_key(key: Any, shape: tuple[int, ...]) -> tuple[list[Picks], tuple[Any, ...]]:
    """What to fetch along each axis, and the key that then gives NumPy's result from just that."""
    entries = [entry for item in (key if isinstance(key, tuple) else (key,)) for entry in _plain(item)]
    n_indexed = sum(entry is not None and entry is not ... for entry in entries)
    if n_indexed > len(shape) or sum(entry is ... for entry in entries) > 1:
        raise IndexError(f"too many indices for an array of {len(shape)} dimensions")
    picks: list[Picks] = []
    residual = []
    for entry in entries:
        if entry is ...:
            picks += [range(size) for size in shape[len(picks) : len(picks) + len(shape) - n_indexed]]
        elif entry is not None:
            wanted, entry = _pick(entry, shape[len(picks)])
            picks.append(wanted)
        residual.append(entry)
    return picks + [range(size) for size in shape[len(picks) :]], tuple(residual)


def _plain(item: Any) -> Sequence[Any]:
    """One entry of a key as entries for one axis each."""
    if item is None or item is ... or isinstance(item, slice):
        return [item]
    index = np.asarray(item)
    if index.dtype == bool and index.ndim:
        return [_Mask(positions, size) for positions, size in zip(index.nonzero(), index.shape, strict=True)]
    if index.dtype.kind not in "iu" and index.size:
        raise IndexError("only integers, slices, ..., None and arrays of integers or booleans are valid indices")
    return [index.astype(np.int64) if index.ndim else operator.index(item)]


class _Mask(NamedTuple):
    """One axis of a boolean index."""

    positions: np.ndarray
    size: int


def _pick(entry: Any, size: int) -> tuple[Picks, Any]:
    if isinstance(entry, slice):
        wanted = range(size)[entry]
        return (wanted, slice(None)) if wanted.step > 0 else (wanted[::-1], slice(None, None, -1))
    if isinstance(entry, _Mask):
        if entry.size != size:
            raise IndexError(f"a boolean index of length {entry.size} does not match an axis of size {size}")
        entry = entry.positions
    if np.any((entry < -size) | (entry >= size)):
        raise IndexError(f"an index is out of bounds for an axis of size {size}")
    if isinstance(entry, int):
        return range(entry % size, entry % size + 1), 0
    positions, inverse = np.unique(entry % max(size, 1), return_inverse=True)
    return positions, inverse.reshape(entry.shape)
