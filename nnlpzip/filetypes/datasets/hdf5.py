"""HDF5, and so netCDF 4 and MATLAB 7.3.

The file is not rebuilt object by object. Its *skeleton*, every byte but the values of its numeric datasets, is kept
as it is, and h5py writes the values back into it. So groups, links, references, attributes and user types survive
without being understood.
"""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nnlpzip.container.parts import (
    ArraySource,
    ArraySpec,
    DecodedArray,
    DecodedPart,
    Part,
    Region,
    blocks,
    is_lost,
    region_shape,
    storage_bytes,
)
from nnlpzip.errors import CorruptError, InputError, NnlpzipError
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly, TargetFor
from nnlpzip.filetypes.datasets import hdf5_filters, provenance
from nnlpzip.filetypes.datasets.hdf5_attributes import mark_lossy
from nnlpzip.filetypes.datasets.hdf5_datasets import (
    ChunkStrips,
    is_fully_written,
    open_plain,
    read_blocks,
    release_chunks,
    reopen,
    value_type,
)
from nnlpzip.filetypes.datasets.hdf5_library import H5PY_ERRORS, h5py, open_to_fill
from nnlpzip.filetypes.datasets.hdf5_skeleton import skeleton, write_skeleton
from nnlpzip.filetypes.datasets.hdf5_survey import Variable, survey
from nnlpzip.filetypes.left_alone import listed
from nnlpzip.filetypes.plain import next_array
from nnlpzip.limits import MAX_GAP_BYTES, check_limit
from nnlpzip.settings import Target
from nnlpzip.system.streams import Sink, Source

_MAX_COPIES = 64  # Frozen: restoring refuses more.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(h5py.File(path, "r"))
            variables, notes = survey(file, source, intake.target_for)
            variables = _merged(variables, file, intake.target_for)
        except H5PY_ERRORS as error:
            raise StoreExactly(f"h5py could not take it apart and restore it ({error})") from None
        if not variables:
            raise StoreExactly("; ".join(["it has no arrays of numbers that can be rewritten", *notes]))
        intake.notes += notes
        intake.verbatim = False
        intake.lossy_arrays += (variable.spec for variable in variables if not variable.meaning.traits.exact)
        yield from skeleton(source, sorted(hole for variable in variables for hole in variable.holes))
        for variable in variables:
            yield b"\0".join(variable.paths)
            yield _array(file, variable)


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    with sink.as_path() as path:
        write_skeleton(parts, path)
        try:
            with open_to_fill(path) as file:
                for paths in parts:
                    if isinstance(paths, bytes):
                        array = next_array(parts)
                        _fill(file, paths, array)
                        if is_lost(array):
                            names = paths.decode(errors="replace").split("\0")
                            outlet.notes.append(f"lost, and filled with NaN or zeros: {listed(names)}")
                    elif not is_lost(paths):  # Salvage has lost its path, which its name repeats.
                        _fill(file, paths.spec.name.encode(), paths)
        except H5PY_ERRORS as error:
            if isinstance(error, NnlpzipError) or getattr(error, "errno", None):
                raise
            raise CorruptError(f"h5py cannot restore the file: {error}") from None


def have_same_values(first: Path, second: Path) -> bool:
    """HDF5 stamps a dataset with the time of its filling, so two restored copies need not have the same bytes."""
    try:
        return first.stat().st_size == second.stat().st_size and _digests(first) == _digests(second)
    except (*H5PY_ERRORS, StoreExactly):
        return False


def _digests(path: Path) -> dict[bytes, bytes]:
    with Source.open(path) as source, h5py.File(path, "r") as file:
        variables, _ = survey(file, source, lambda name: Target())
        return {variable.paths[0]: _digest(reopen(file, variable.paths[0])) for variable in variables}


def _merged(variables: list[Variable], file: Any, target_for: TargetFor) -> list[Variable]:
    alike = defaultdict(list)
    for variable in variables:
        dataset = reopen(file, variable.paths[0])
        if is_fully_written(dataset):
            sizes = tuple(sorted(size for _, size in variable.holes))  # Spares reading those that cannot be equal.
            storage = (variable.spec.dtype.str, variable.spec.shape, dataset.chunks, sizes)
            alike[storage, variable.meaning, target_for(variable.spec.name)].append(variable)
    for group in (group for group in alike.values() if len(group) > 1):
        firsts: dict[bytes, Variable] = {}
        for variable in group:
            first = firsts.setdefault(_digest(reopen(file, variable.paths[0])), variable)
            if first is not variable and len(first.paths) < _MAX_COPIES:
                first.paths.append(variable.paths.pop())
                first.holes += variable.holes
    return [variable for variable in variables if variable.paths]


def _digest(dataset: Any) -> bytes:
    """Of the values, since equal bytes in the file may stand for others under another filter or order of chunks."""
    digest = hashlib.sha256()
    for block in read_blocks(dataset):
        digest.update(storage_bytes(block))
    return digest.digest()


def _array(file: Any, variable: Variable) -> ArraySource:
    strips = ChunkStrips([reopen(file, variable.paths[0])])

    def read(region: Region) -> np.ndarray:
        try:
            return strips.read(region)
        except OSError as error:
            raise InputError(f"{variable.spec.name!r} cannot be read: {error}") from None

    return variable.meaning.array(variable.spec, read)


def _fill(file: Any, paths: bytes, array: DecodedArray) -> None:
    if paths.count(b"\0") >= _MAX_COPIES:
        raise CorruptError("an HDF5 variable has too many paths")
    for path in paths.split(b"\0"):
        hdf5_filters.load(hdf5_filters.pipeline(_checked(file, path).id))
    datasets = [reopen(file, path) for path in paths.split(b"\0")]
    if is_lost(array):
        first = datasets[0]
        spec = ArraySpec(value_type(first.dtype), first.shape)
        filler = np.nan if spec.dtype.kind in "fc" else 0
        check_limit("the size of a gap in bytes", first.nbytes, MAX_GAP_BYTES)
        slabs = ((region, np.full(region_shape(region), filler, spec.dtype)) for region in blocks(spec))
        array = DecodedArray(spec, slabs)
    expected = (array.spec.shape, array.spec.dtype.itemsize, False)
    if any((each.shape, each.dtype.itemsize, array.spec.fortran) != expected for each in datasets):
        raise CorruptError("an HDF5 variable does not match its dataset")
    for dataset in datasets:
        release_chunks(dataset)
    strips = ChunkStrips(datasets)
    for region, slab in array.slabs:
        strips.write(region, slab.view(datasets[0].dtype))
    target = provenance.lossy_target(array)
    if target:
        for dataset in datasets:
            mark_lossy(dataset, target)


def _checked(file: Any, path: bytes) -> Any:
    dataset = open_plain(file, path)
    if dataset is None:
        raise CorruptError("an HDF5 variable is not a plain dataset of its file")
    return dataset
