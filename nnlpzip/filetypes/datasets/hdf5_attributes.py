"""Reads the attributes of an HDF5 object that matter to us, and records in them that a dataset is lossy."""

import contextlib
from typing import Any

import numpy as np

from nnlpzip.filetypes.datasets import provenance
from nnlpzip.filetypes.datasets.hdf5_library import H5PY_ERRORS, h5py
from nnlpzip.filetypes.datasets.variables import is_relevant
from nnlpzip.settings import Target


def read_attributes(holder: Any) -> dict[str, object]:
    found: dict[str, object] = {}
    for name in holder.attrs:
        if isinstance(name, str) and is_relevant(name):
            found[name] = None
            with contextlib.suppress(*H5PY_ERRORS):  # A value of a type that h5py cannot read means nothing to us.
                found[name] = _with_names(holder.attrs[name], holder)
    return found


def _with_names(value: object, holder: Any) -> object:
    """References stand for the names of what they point to."""
    items = value.flat if isinstance(value, np.ndarray) and value.dtype.hasobject else [value]
    references = [item for item in items if isinstance(item, h5py.Reference) and item]
    return [h5py.h5r.get_name(reference, holder.id) for reference in references] or value


def mark_lossy(dataset: Any, target: Target) -> None:
    attributes = read_attributes(dataset)
    for name in attributes:
        if name == provenance.ATTRIBUTE or provenance.is_claim(name):
            del dataset.attrs[name]
    text = provenance.history(attributes.get(provenance.ATTRIBUTE), target)
    # A scalar string of fixed length is what netCDF writes for text, and all that its classic model allows.
    string = h5py.h5t.C_S1.copy()
    string.set_size(len(text))
    attribute = h5py.h5a.create(dataset.id, provenance.ATTRIBUTE.encode(), string, h5py.h5s.create(h5py.h5s.SCALAR))
    attribute.write(np.array(text), mtype=string)
    attribute.close()
