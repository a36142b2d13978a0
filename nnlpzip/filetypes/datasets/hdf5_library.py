"""h5py, and how a file is opened for restoring."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nnlpzip.errors import import_extra

h5py: Any = import_extra("h5py", "hdf5", "HDF5 or netCDF 4")
H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)


@contextlib.contextmanager
def open_to_fill(path: Path) -> Iterator[Any]:
    """Without caches for values: HDF5 crashes if the disk is full when it empties one on closing a dataset."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_cache(0, 1, 0, 0.0)
    access.set_sieve_buf_size(0)
    access.set_file_locking(False, False)
    file = h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR, access))
    try:
        yield file
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):  # The first error is the one that names the cause.
            file.close()
        raise
    file.close()
