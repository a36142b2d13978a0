"""Every variable of a compressed netCDF or HDF5 file, with those that were not coded."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from nnlpzip.container.catalog import ListedMember
from nnlpzip.container.formats import Format
from nnlpzip.errors import InputError
from nnlpzip.filetypes.datasets.hollow import ELSEWHERE, FEW_VALUES, HollowFile, dataset_format, hollow_file

_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"


def variables_of(member: ListedMember, read_part: Callable[[int], np.ndarray]) -> dict[str, Callable[[], np.ndarray]]:
    """What reads each of them. The values are as they are stored: neither masked nor unpacked."""
    readers: dict[str, Callable[[], np.ndarray]] = {}
    with hollow_file(member) as hollow, _opened(member, hollow) as variables:
        for name, variable in variables.items():
            number = hollow.part_numbers.get(name)
            if number == ELSEWHERE:
                readers[name] = partial(refuse_elsewhere, name)
            elif number is not None:
                readers[name] = partial(_coded, partial(read_part, number), variable.dtype)
            elif math.prod(variable.shape) <= FEW_VALUES:
                readers[name] = np.asarray(variable[...]).copy
            else:
                readers[name] = partial(_uncoded, member, name)
    return readers


def refuse_elsewhere(name: str) -> np.ndarray:
    raise InputError(f"{name} is virtual or lies in another file; to read it, restore the file with nnlpzip d")


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Text is coded as bytes, and the netCDF library shows complex numbers as pairs."""
    return values.astype(dtype, copy=False) if dtype.kind in "iufc" else values.view(dtype)


def _coded(read: Callable[[], np.ndarray], dtype: np.dtype) -> np.ndarray:
    return as_declared(read(), dtype)


def _uncoded(member: ListedMember, name: str) -> np.ndarray:
    with hollow_file(member) as hollow, _opened(member, hollow) as variables:
        return np.asarray(variables[name][...])


@contextlib.contextmanager
def _opened(member: ListedMember, hollow: HollowFile) -> Iterator[dict[str, Any]]:
    if dataset_format(member) == Format.NETCDF:
        from nnlpzip.filetypes.datasets.netcdf import opened

        with opened(hollow.path) as dataset:
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
            yield dataset.variables
        return
    from nnlpzip.filetypes.datasets.hdf5_library import h5py
    from nnlpzip.filetypes.datasets.hdf5_links import datasets_in

    with h5py.File(hollow.path, "r") as file:
        datasets = {name: found and h5py.Dataset(found) for name, found in datasets_in(file)}
        yield {name: each for name, each in datasets.items() if name in hollow.part_numbers or _has_values(each)}


def _has_values(dataset: Any) -> bool:
    label = dataset.attrs.get("NAME")
    return dataset.shape is not None and not (isinstance(label, bytes) and label.startswith(_BARE_DIMENSION))
