"""Joins a run of like files into one dataset. Unlike `xarray.concat`, it is lazy without Dask."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from nnlpzip.errors import ArgumentError
from nnlpzip.filetypes.datasets.provenance import ATTRIBUTE
from nnlpzip.integrations.xarray.arrays import JoinedArray, lazy_variable

MEMBER_DIM = "member"  # For files that nothing in them puts in order.
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_MEANING = ("units", "calendar", *_PACKING)  # While these are attributes, values mean nothing without them.
_HOW_TO_CHOOSE = "choose like files with member="


def join_run(paths: list[str], datasets: list[xr.Dataset], concat_dim: str | None) -> xr.Dataset:
    """`paths` are the files' names, and in order."""
    dim = concat_dim or _dimension_of(datasets)
    for path, dataset in zip(paths[1:], datasets[1:], strict=True):
        if difference := _difference(datasets[0], dataset, dim):
            raise ArgumentError(f"{paths[0]} and {path} differ in {difference}; {_HOW_TO_CHOOSE}")
    if dim in datasets[0].variables:
        datasets = _in_order(datasets, dim, may_overlap=concat_dim is not None)
    first = datasets[0]
    variables = {name: _joined(datasets, name, dim) for name in first.variables}
    coordinates = {name: variables.pop(name) for name in first.variables if name in first.coords or name == dim}
    if dim not in first.variables and dim not in first.dims:
        coordinates[dim] = xr.Variable([dim], paths)
    joined = xr.Dataset(variables, xr.Coordinates(coordinates, indexes={}), first.attrs)
    joined.encoding = dict(first.encoding)
    joined.set_close(partial(_close_all, datasets))
    return joined


def _close_all(datasets: list[xr.Dataset]) -> None:
    for dataset in datasets:
        dataset.close()


def _dimension_of(datasets: list[xr.Dataset]) -> Hashable:
    """The one whose coordinate or size differs, or else what files of single steps keep their time in."""
    first = datasets[0]
    varying = [dim for dim in first.dims if not all(_same_axis(first, other, dim) for other in datasets[1:])]
    unlimited = [dim for dim in first.dims if dim in first.encoding.get("unlimited_dims", ())]
    if varying:  # If there are several, the files are unlike, which is reported later.
        return next((dim for dim in varying if dim in unlimited or dim == "time"), varying[0])
    if len(unlimited) == 1 and unlimited[0] not in first.variables:
        return unlimited[0]
    scalars = [
        name for name, each in first.variables.items() if not each.ndim and (name in first.coords or name == "time")
    ]
    moving = [name for name in scalars if not _is_constant(datasets, name)]
    if "time" in moving:
        return "time"
    return moving[0] if len(moving) == 1 else MEMBER_DIM


def _same_axis(first: xr.Dataset, other: xr.Dataset, dim: Hashable) -> bool:
    if first.sizes[dim] != other.sizes.get(dim):
        return False
    return dim not in first.variables or _is_constant([first, other], dim)


def _is_constant(datasets: list[xr.Dataset], name: Hashable) -> bool:
    first = datasets[0].variables[name].compute()
    return all(name in other.variables and first.equals(other.variables[name].compute()) for other in datasets[1:])


def _difference(first: xr.Dataset, other: xr.Dataset, dim: Hashable) -> str | None:
    """What keeps two files from being joined."""
    if odd := first.variables.keys() ^ other.variables.keys():
        return f"their variables: only one has {min(map(str, odd))}"
    for each in first.dims:
        if each != dim and not _same_axis(first, other, each):
            return f"the dimension {each}"
    for name, mine in first.variables.items():
        theirs = other.variables[name]
        if mine.dims != theirs.dims or mine.dtype.kind != theirs.dtype.kind:
            return f"the dimensions or type of {name}"
        for attribute in _MEANING:
            if not _same_entry(mine.attrs, theirs.attrs, attribute):
                return f"the {attribute} of {name}"
    return None


def _same_entry(mine: dict[Any, Any], theirs: dict[Any, Any], key: str) -> bool:
    one, other = (np.asarray(each.get(key, "")) for each in (mine, theirs))
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")


def _in_order(datasets: list[xr.Dataset], dim: Hashable, *, may_overlap: bool) -> list[xr.Dataset]:
    """By the coordinate, which rises unless it falls within the files."""
    if datasets[0].variables[dim].dims not in ((), (dim,)):
        raise ArgumentError(f"{dim} is a variable with other dimensions; name another concat_dim")
    labelled = [(np.ravel(dataset.variables[dim].values), dataset) for dataset in datasets]
    labelled = [(labels, dataset) for labels, dataset in labelled if labels.size] or labelled[:1]
    falls = any(labels.size and labels[-1] < labels[0] for labels, _ in labelled)
    labelled.sort(key=lambda each: each[0][:1].tolist(), reverse=falls)
    n_apart = sum(len(np.unique(labels)) for labels, _ in labelled)
    if not may_overlap and len(np.unique(np.concatenate([labels for labels, _ in labelled]))) < n_apart:
        raise ArgumentError(f"some files have the same {dim}; {_HOW_TO_CHOOSE}, or join them with concat_dim={dim!r}")
    return [dataset for _, dataset in labelled]


def _joined(datasets: list[xr.Dataset], name: Hashable, dim: Hashable) -> xr.Variable:
    """A variable without the dimension gains it if it differs, as do all the data if the dimension is new."""
    first = datasets[0]
    pieces = [dataset.variables[name] for dataset in datasets]
    is_stacked = name == dim or (dim not in first.dims and name in first.data_vars)
    if dim not in pieces[0].dims and not is_stacked and _is_constant(datasets, name):
        return pieces[0]
    lengths = [dataset.sizes.get(dim, 1) for dataset in datasets]
    array = JoinedArray(pieces, dim, lengths)
    variable = lazy_variable(array, pieces[0], array.dims)
    variable.encoding = _shared_encoding(pieces)
    if histories := dict.fromkeys(str(piece.attrs[ATTRIBUTE]) for piece in pieces if ATTRIBUTE in piece.attrs):
        variable.attrs[ATTRIBUTE] = " | ".join(histories)  # The first file may be exact where others are not.
    chunks = pieces[0].encoding.get("preferred_chunks")
    if chunks:
        sides = [piece.encoding.get("preferred_chunks", {}).get(dim) for piece in pieces]
        variable.encoding["preferred_chunks"] = {**chunks, dim: _chunk_sizes(lengths, sides)}
    return variable


def _shared_encoding(pieces: list[xr.Variable]) -> dict[Any, Any]:
    """Nothing if the files are packed differently: the first one's packing may not hold the others' values."""
    first = pieces[0].encoding
    for piece in pieces[1:]:
        same_type = first.get("dtype") == piece.encoding.get("dtype")
        if not same_type or not all(_same_entry(first, piece.encoding, key) for key in _MEANING):
            return {}
    return dict(first)


def _chunk_sizes(lengths: Sequence[int], sides: Sequence[int | None]) -> tuple[int, ...]:
    """Those of each file's frames in turn."""
    sizes: list[int] = []
    for length, side in zip(lengths, sides, strict=True):
        step = side or max(length, 1)
        sizes += (min(step, length - start) for start in range(0, length, step))
    return tuple(sizes) or (0,)
