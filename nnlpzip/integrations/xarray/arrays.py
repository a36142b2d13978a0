"""The lazy arrays behind xarray's variables. They pickle, and threads may share them."""

import bisect
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, CachingFileManager
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from xarray.core import indexing

from nnlpzip.api import WORKING_VALUES
from nnlpzip.filetypes.datasets.contents import as_declared, refuse_elsewhere
from nnlpzip.pipeline.keys import Picks
from nnlpzip.pipeline.shared_file import SharedFile
from nnlpzip.system.parallel import Workers


class PickedArray(BackendArray):
    """Reduces each of xarray's keys to rising positions along every axis."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def gather(self, picks: list[Picks]) -> np.ndarray:
        raise NotImplementedError

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [_positions(entry, size) for entry, size in zip(key, self.shape, strict=True)]
        kept = [len(wanted) for wanted, entry in zip(picks, key, strict=True) if isinstance(entry, slice | np.ndarray)]
        return self.gather(picks).reshape(kept)


def _positions(entry: Any, size: int) -> Picks:
    if isinstance(entry, slice):
        return range(size)[entry]
    if np.any((entry < 0) | (entry >= size)):
        raise IndexError(f"an index is out of bounds for an axis of size {size}")
    return entry if isinstance(entry, np.ndarray) else range(entry, entry + 1)


def lazy_variable(array: PickedArray, like: xr.Variable, dims: Sequence[Hashable] | None = None) -> xr.Variable:
    return xr.Variable(
        like.dims if dims is None else dims, indexing.LazilyIndexedArray(array), like.attrs, like.encoding
    )


def held_variable(variable: xr.Variable) -> xr.Variable:
    """With its values read, so that its file may be closed."""
    values = indexing.LazilyIndexedArray(_as_array(variable.values, variable.dtype))
    return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)


def _as_array(values: Any, declared: np.dtype) -> np.ndarray:
    """The netCDF library gives a single string as `str`, which NumPy would take for text of fixed width."""
    return np.asarray(values, declared if declared.hasobject else None)


@dataclass(eq=False)
class CodedArray(PickedArray):
    shape: tuple[int, ...]
    dtype: np.dtype
    file: SharedFile
    member_number: int
    part_number: int
    filler: np.ndarray | None  # For cells past the end of what was coded. None if there are none.
    threads: int | None

    def gather(self, picks: list[Picks]) -> np.ndarray:
        with self.file.naming_errors():
            array = self.file.array(self.member_number, self.part_number)
            inside = [wanted[: _count_below(wanted, size)] for wanted, size in zip(picks, array.shape, strict=True)]
            values = as_declared(array.gather(inside, Workers.choose(self.threads, WORKING_VALUES)), self.dtype)
        if self.filler is None:
            return values
        filled = np.full(tuple(map(len, picks)), self.filler, self.dtype)
        filled[tuple(map(slice, values.shape))] = values
        return filled


@dataclass(eq=False)
class UncodedArray(PickedArray):
    """Its values lie in the hollow file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    manager: CachingFileManager
    path: str

    def gather(self, picks: list[Picks]) -> np.ndarray:
        if not all(map(len, picks)):
            return np.empty(tuple(map(len, picks)), self.dtype)
        with NETCDF4_PYTHON_LOCK, self.manager.acquire_context(needs_lock=False) as root:
            variable = root[self.path]
            variable.set_auto_maskandscale(False)
            variable.set_auto_chartostring(False)
            return _as_array(variable[tuple(map(_as_key, picks))], self.dtype)


@dataclass(eq=False)
class AbsentArray(PickedArray):
    """Its values are in no compressed file. The rest of the dataset is of use all the same."""

    shape: tuple[int, ...]
    dtype: np.dtype
    name: str

    def gather(self, picks: list[Picks]) -> np.ndarray:
        return refuse_elsewhere(self.name)


class JoinedArray(PickedArray):
    """The same variable of several files, end to end. If it lacks that dimension, it is repeated along a new first."""

    def __init__(self, pieces: list[xr.Variable], dim: Hashable, lengths: list[int]) -> None:
        first = pieces[0]
        self._pieces = pieces
        self._has_dim = dim in first.dims
        self._edges = [0, *itertools.accumulate(lengths)]
        self.dims = first.dims if self._has_dim else (dim, *first.dims)
        self._axis = self.dims.index(dim)
        self.shape = tuple(self._edges[-1] if each == dim else first.sizes[each] for each in self.dims)
        self.dtype = np.result_type(*{piece.dtype for piece in pieces})

    def gather(self, picks: list[Picks]) -> np.ndarray:
        out = np.empty(tuple(map(len, picks)), self.dtype)
        axis = self._axis
        along = picks[axis]
        for piece, (start, stop) in zip(self._pieces, itertools.pairwise(self._edges), strict=True):
            share = slice(_count_below(along, start), _count_below(along, stop))
            if share.start < share.stop:
                key = [_as_key(wanted) for wanted in picks]
                key[axis : axis + 1] = [_as_key(along[share], start)] if self._has_dim else []
                out[(slice(None),) * axis + (share,)] = piece[tuple(key)].values
        return out


def _count_below(wanted: Picks, position: int) -> int:
    return bisect.bisect_left(wanted, position)  # type: ignore[arg-type]


def _as_key(wanted: Picks, origin: int = 0) -> slice | np.ndarray:
    if isinstance(wanted, range):
        return slice(wanted.start - origin, wanted.stop - origin, wanted.step)
    return wanted - origin
