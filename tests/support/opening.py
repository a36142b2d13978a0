"""Compares a compressed file, as xarray opens it, with the restored file."""

import numpy as np
import xarray as xr

from nnlpzip.integrations.xarray.backend import NnlpzipBackend

OWN_ENCODINGS = {"source", "preferred_chunks"}


def open_compressed(path, **options):
    """Through the class, since an entry point is known only once the package is installed."""
    return xr.open_dataset(path, engine=NnlpzipBackend, **options)


def assert_same(opened, restored):
    """Also in what `assert_identical` leaves out: types, encodings and order."""
    xr.testing.assert_identical(opened, restored)
    assert list(opened.variables) == list(restored.variables)
    assert opened.encoding.get("unlimited_dims") == restored.encoding.get("unlimited_dims")
    for name, expected in restored.variables.items():
        found = opened.variables[name]
        assert (found.dtype, found.values.dtype) == (expected.dtype, expected.values.dtype), name
        assert list(found.attrs) == list(expected.attrs), name
        encodings = (
            {key: each.encoding[key] for key in each.encoding.keys() - OWN_ENCODINGS} for each in (found, expected)
        )
        np.testing.assert_equal(*encodings, err_msg=name)


def assert_same_groups(compressed, restored, **options):
    found = xr.open_groups(compressed, engine=NnlpzipBackend, **options)
    expected = xr.open_groups(restored, engine="netcdf4", **options)
    assert list(found) == list(expected)
    for name, dataset in expected.items():
        with dataset, found[name]:
            assert_same(found[name], dataset)
