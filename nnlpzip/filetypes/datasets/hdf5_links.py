"""The datasets of an HDF5 file under all the names that links give them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nnlpzip.filetypes.datasets.hdf5_datasets import is_stored_elsewhere
from nnlpzip.filetypes.datasets.hdf5_library import H5PY_ERRORS, h5py


def under_every_name(path: Path, numbers: dict[bytes, int], elsewhere: int) -> dict[str, int]:
    """`numbers` go by one path for each dataset. Those that are virtual or in other files get `elsewhere`."""
    found = {}
    with h5py.File(path, "r") as file:
        by_identity = {h5py.h5o.open(file.id, name): number for name, number in numbers.items()}
        for name, dataset in datasets_in(file):
            if dataset is None or is_stored_elsewhere(dataset):
                found[name] = elsewhere
            elif dataset in by_identity:
                found[name] = by_identity[dataset]
    return found


def datasets_in(file: Any) -> Iterator[tuple[str, Any]]:
    """Each path, with the dataset's low-level identifier; None for a link to another file, which is not followed."""
    return _walk("", (h5py.h5g.open(file.id, b"/"),))


def _walk(prefix: str, groups: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """The last of `groups`, which are all those that lead to it."""
    group = groups[-1]
    for link in group:
        path = prefix + link.decode("utf-8", "replace")
        if group.links.get_info(link).type not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            yield path, None
            continue
        opened = None
        with contextlib.suppress(*H5PY_ERRORS):  # A soft link may lead nowhere.
            opened = h5py.h5o.open(group, link)
        if isinstance(opened, h5py.h5d.DatasetID):
            yield path, opened
        elif isinstance(opened, h5py.h5g.GroupID) and opened not in groups:
            yield from _walk(f"{path}/", (*groups, opened))
