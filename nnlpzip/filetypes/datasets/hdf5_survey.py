"""Finds the datasets of an HDF5 file that can be taken out of it and put back, and what each means."""

import itertools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnlpzip.container.parts import ArraySpec
from nnlpzip.errors import MissingExtraError
from nnlpzip.filetypes.base import TargetFor
from nnlpzip.filetypes.datasets import hdf5_filters
from nnlpzip.filetypes.datasets.conventions import Meaning
from nnlpzip.filetypes.datasets.coordinates import Coordinates
from nnlpzip.filetypes.datasets.hdf5_attributes import mark_lossy, read_attributes
from nnlpzip.filetypes.datasets.hdf5_datasets import (
    extents,
    is_fully_written,
    is_worth_naming,
    obstacle,
    read_blocks,
    release_chunks,
    reopen,
    shape_of,
    value_type,
)
from nnlpzip.filetypes.datasets.hdf5_library import H5PY_ERRORS, h5py, open_to_fill
from nnlpzip.filetypes.datasets.hdf5_skeleton import Extent, skeleton, write_skeleton
from nnlpzip.filetypes.datasets.variables import Declaration, Interpreter
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.settings import Target
from nnlpzip.system.streams import Source

_TRIAL_VALUES = 32  # Along each of the last two axes.


@dataclass
class Variable:
    paths: list[bytes]  # Datasets with the same values and the same target are coded once.
    spec: ArraySpec
    meaning: Meaning
    holes: list[Extent]


def survey(file: Any, source: Source, target_for: TargetFor) -> tuple[list[Variable], list[str]]:
    """The variables, each with one path, and notes for the user. Which ones they are does not depend on the target."""
    datasets, others = _declarations(file)
    interpreter = Interpreter(list(datasets.values()), others, target_for)
    _follow_links(file, datasets, interpreter.coordinates)
    holes = {}
    for path, declaration in datasets.items():
        found = _holes_or_reason(file, path)
        if not isinstance(found, str):
            holes[path] = found
        elif is_worth_naming(h5py.h5o.open(file.id, path)):
            interpreter.left_alone.add(declaration.spec.name, found)
    while holes and not _rehearse(file, source, holes, interpreter.left_alone):
        pass
    variables = [_variable(file, path, datasets[path], holes[path], interpreter) for path in holes]
    return variables, interpreter.notes()


def _declarations(file: Any) -> tuple[dict[bytes, Declaration], list[dict[str, object]]]:
    """Every dataset, whatever its type, size or storage, and the attributes of every group."""
    paths: list[bytes] = []
    h5py.h5o.visit(file.id, lambda path: paths.append(path))  # Each object once, by hard links only.
    datasets = {}
    groups = [read_attributes(file)]
    for path in paths:
        opened = h5py.h5o.open(file.id, path)
        if isinstance(opened, h5py.h5g.GroupID):
            groups.append(read_attributes(h5py.Group(opened)))
        elif isinstance(opened, h5py.h5d.DatasetID):
            spec = ArraySpec(_dtype_of(opened), shape_of(opened), _name(path))
            datasets[path] = Declaration(spec, read_attributes(h5py.Dataset(opened)))
    return datasets, groups


def _dtype_of(dataset_id: Any) -> np.dtype:
    try:
        return np.dtype(value_type(dataset_id.dtype).str)
    except (TypeError, ValueError):
        return np.dtype("V")


def _follow_links(file: Any, datasets: dict[bytes, Declaration], coordinates: Coordinates) -> None:
    """A dataset is a coordinate if it is one under any of its names, or is the source of a virtual one."""
    links: list[bytes] = []
    file.id.links.visit(lambda path: links.append(path))
    for link in links:
        if file.id.links.get_info(link).type == h5py.h5l.TYPE_SOFT and coordinates.include(_name(link), {}):
            coordinates.add(_name(file.id.links.get_val(link)))
    for path in datasets:
        if coordinates.include(_name(path), datasets[path].attributes):
            properties = h5py.h5o.open(file.id, path).get_create_plist()
            if properties.get_layout() == h5py.h5d.VIRTUAL:
                for index in range(properties.get_virtual_count()):
                    coordinates.add(properties.get_virtual_dsetname(index))
    infos = (file.id.links.get_info(link) for link in links if coordinates.include(_name(link), {}))
    addresses = {info.u for info in infos if info.type == h5py.h5l.TYPE_HARD}
    for path in datasets:
        if file.id.links.get_info(path).u in addresses:
            coordinates.add(_name(path))


def _holes_or_reason(file: Any, path: bytes) -> list[Extent] | str:
    reason = obstacle(h5py.h5o.open(file.id, path))
    if reason:
        return reason
    filters = hdf5_filters.pipeline(reopen(file, path).id)
    for each in filters:
        if not each.takes_any_values:
            return f"the filter {each} is mandatory, and might refuse the new values"
    try:
        hdf5_filters.load(filters)
    except MissingExtraError as error:
        return str(error)
    return extents(reopen(file, path)) or "mostly unwritten"


def _rehearse(file: Any, source: Source, holes: dict[bytes, list[Extent]], left_alone: LeftAlone) -> bool:
    """Make sure now, while the original is at hand, that h5py will agree to write into this skeleton.

    Datasets that fail are removed from `holes`. Returns whether none did.
    """
    ordered = sorted(itertools.chain.from_iterable(holes.values()))
    pairs = itertools.pairwise([*ordered, (source.size or 0, 0)])
    if any(offset + size > later for (offset, size), (later, _) in pairs):
        raise ValueError("its datasets overlap")
    n_datasets = len(holes)
    with tempfile.TemporaryDirectory() as folder:
        write_skeleton(skeleton(source, ordered), Path(folder) / "skeleton")
        with open_to_fill(Path(folder) / "skeleton") as copy:
            for path in list(holes):
                try:
                    _try_to_rewrite(reopen(file, path), reopen(copy, path))
                except H5PY_ERRORS as error:
                    left_alone.add(_name(path), f"h5py cannot rewrite it: {error}")
                    del holes[path]
    return len(holes) == n_datasets


def _try_to_rewrite(original: Any, copy: Any) -> None:
    release_chunks(copy)
    mark_lossy(copy, Target())
    if all(each.is_built_in for each in hdf5_filters.pipeline(copy.id)):
        return
    sizes = [1] * (copy.ndim - 2) + [min(size, _TRIAL_VALUES) for size in copy.chunks[-2:]]
    corner = tuple(slice(0, size) for size in sizes)
    values = original[corner]
    copy[corner] = values
    if copy[corner].tobytes() != values.tobytes():
        raise ValueError("its filter changes the values")


def _variable(file: Any, path: bytes, declared: Declaration, holes: list[Extent], interpreter: Interpreter) -> Variable:
    dataset = reopen(file, path)
    has_fill = dataset.id.get_create_plist().fill_value_defined() != h5py.h5d.FILL_VALUE_UNDEFINED
    fill = np.asarray(dataset.fillvalue, dataset.dtype).view(declared.spec.dtype)[()] if has_fill else None
    if has_fill and (fill or not is_fully_written(dataset)):
        declared = replace(declared, attributes={"_FillValue": fill, **declared.attributes})
    return Variable([path], declared.spec, interpreter.meaning(declared, lambda: read_blocks(dataset)), holes)


def _name(path: bytes) -> str:
    return path.decode("utf-8", "replace")
