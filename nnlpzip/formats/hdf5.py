"""HDF5, and so netCDF 4 and MATLAB 7.3.

The file is not rebuilt object by object. Its *skeleton*, every byte but the values of its numeric datasets, is kept
as it is, and h5py writes the values back into it. So groups, links, references, attributes and user types survive
without being understood.
"""

import contextlib
import hashlib
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import (
    ArraySource,
    ArraySpec,
    DecodedArray,
    DecodedPart,
    Part,
    Region,
    is_lost,
    region_shape,
)
from nnlpzip.errors import CorruptError, InputError, NnlpzipError
from nnlpzip.formats import conventions
from nnlpzip.formats.base import Intake, StoreExactly, TargetFor
from nnlpzip.formats.hdf5_datasets import (
    Bands,
    Extent,
    extents,
    h5py,
    is_fully_written,
    open_plain,
    open_to_fill,
    release_chunks,
)
from nnlpzip.formats.plain import blocks, next_array, next_bytes
from nnlpzip.limits import MAX_GAP_BYTES, check_limit
from nnlpzip.streams import Sink, Source
from nnlpzip.wire import Reader, Writer

_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
_PIECE_BYTES = 1 << 22
_MAX_FILE_BYTES = 1 << 50
_MAX_COPIES = 64


@dataclass
class _Variable:
    paths: list[bytes]  # Datasets with the same values and the same target are coded once.
    spec: ArraySpec
    meaning: conventions.Meaning
    holes: list[Extent]


def split(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(h5py.File(path, "r"))
            with path.open("rb") as stream:
                variables = _merged(list(_find_variables(file, stream)), file, stream, intake.target_for)
            holes = sorted(hole for variable in variables for hole in variable.holes)
            _rehearse(source, holes, variables)
        except _H5PY_ERRORS as error:
            raise StoreExactly(f"h5py could not take it apart and restore it ({error})") from None
        intake.verbatim = False
        yield from _skeleton(source, holes)
        for variable in variables:
            yield b"\0".join(variable.paths)
            yield _array(file, variable)


def restore(parts: Iterator[DecodedPart], sink: Sink) -> None:
    with sink.as_path() as path:
        _write_skeleton(parts, path)
        try:
            with open_to_fill(path) as file:
                for paths in parts:
                    if isinstance(paths, bytes):
                        _fill(file, paths, next_array(parts))
                    elif not is_lost(paths):  # Salvage has lost its path, which its name repeats.
                        _fill(file, paths.spec.name.encode(), paths)
        except _H5PY_ERRORS as error:
            if isinstance(error, NnlpzipError) or getattr(error, "errno", None):
                raise
            raise CorruptError(f"h5py cannot restore the file: {error}") from None


def _find_variables(file: Any, stream: BinaryIO) -> Iterator[_Variable]:
    paths: list[bytes] = []
    h5py.h5o.visit(file.id, lambda path: paths.append(path))  # Each object once, by hard links only.
    attributes = {path: _attributes(dataset) for path in paths if (dataset := open_plain(file, path)) is not None}
    coordinates = conventions.named_as_coordinates(attributes.values())
    for path in attributes:
        dataset = open_plain(file, path)
        if (holes := extents(dataset, stream)) is None:
            continue
        spec = ArraySpec(np.dtype(dataset.dtype.str), dataset.shape, path.decode("utf-8", "replace"))
        name = spec.name.rpartition("/")[2]
        meaning = conventions.Meaning(spec.dtype, ArrayTraits(exact=True))
        if name not in coordinates:
            if "_FillValue" not in attributes[path] and (dataset.fillvalue or not is_fully_written(dataset)):
                attributes[path]["_FillValue"] = dataset.fillvalue
            values = map(Bands([dataset]).read, blocks(spec))
            meaning = conventions.interpret(name, spec.dtype, attributes[path], values)
        yield _Variable([path], spec, meaning, holes)


def _attributes(dataset: Any) -> dict[str, object]:
    found = {}
    for name in dataset.attrs:
        if name in conventions.ATTRIBUTE_NAMES:
            with contextlib.suppress(*_H5PY_ERRORS):  # One of a type that h5py cannot read means nothing to us.
                found[name] = dataset.attrs[name]
    return found


def _merged(variables: list[_Variable], file: Any, stream: BinaryIO, target_for: TargetFor) -> list[_Variable]:
    alike = defaultdict(list)
    for variable in variables:
        dataset = open_plain(file, variable.paths[0])
        if is_fully_written(dataset):
            storage = (dataset.chunks, dataset.compression, dataset.shuffle, tuple(size for _, size in variable.holes))
            alike[variable.spec.shape, variable.meaning, target_for(variable.spec.name), storage].append(variable)
    for group in (group for group in alike.values() if len(group) > 1):
        firsts: dict[bytes, _Variable] = {}
        for variable in group:
            first = firsts.setdefault(_digest(stream, variable.holes), variable)
            if first is not variable and len(first.paths) < _MAX_COPIES:
                first.paths.append(variable.paths.pop())
                first.holes += variable.holes
    return [variable for variable in variables if variable.paths]


def _digest(stream: BinaryIO, holes: list[Extent]) -> bytes:
    digest = hashlib.sha256()
    for offset, size in holes:
        stream.seek(offset)
        for start in range(0, size, _PIECE_BYTES):
            digest.update(stream.read(min(_PIECE_BYTES, size - start)))
    return digest.digest()


def _rehearse(source: Source, holes: list[Extent], variables: list[_Variable]) -> None:
    """Make sure now, while the original is at hand, that h5py will agree to write into this skeleton."""
    if not variables:
        raise ValueError("it has no arrays of numbers that can be rewritten")
    if any(offset + size > later for (offset, size), (later, _) in itertools.pairwise([*holes, (source.size or 0, 0)])):
        raise ValueError("its datasets overlap")
    with tempfile.TemporaryDirectory() as folder:
        _write_skeleton(_skeleton(source, holes), Path(folder) / "skeleton")
        with open_to_fill(Path(folder) / "skeleton") as file:
            for path in (path for variable in variables for path in variable.paths):
                release_chunks(open_plain(file, path))


def _skeleton(source: Source, holes: list[Extent]) -> Iterator[bytes]:
    """Pairs of a distance to skip and bytes to write, ended by an empty part."""
    source.seek(0)
    piece, skipped = Writer(), 0
    for offset, size in (*holes, (source.size or 0, 0)):
        for chunk in source.chunks(offset - source.position, _PIECE_BYTES):
            piece.varint(skipped)
            piece.sized(chunk)
            skipped = 0
            if len(piece) >= _PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
        skipped += size
        source.seek(offset + size)
    piece.varint(skipped)
    piece.sized(b"")
    yield bytes(piece)
    yield b""


def _write_skeleton(parts: Iterator[DecodedPart], path: Path) -> None:
    with path.open("wb") as stream:
        while piece := next_bytes(parts):
            reader = Reader(piece)
            while reader.n_left:
                stream.seek(stream.tell() + reader.varint(max(0, _MAX_FILE_BYTES - stream.tell())))
                stream.write(reader.sized())
        stream.truncate()


def _array(file: Any, variable: _Variable) -> ArraySource:
    bands = Bands([open_plain(file, variable.paths[0])])

    def read(region: Region) -> np.ndarray:
        try:
            return bands.read(region)
        except OSError as error:
            raise InputError(f"{variable.spec.name!r} cannot be read: {error}") from None

    return variable.meaning.array(variable.spec, read)


def _fill(file: Any, paths: bytes, array: DecodedArray) -> None:
    if paths.count(b"\0") >= _MAX_COPIES:
        raise CorruptError("an HDF5 variable has too many paths")
    datasets = [open_plain(file, path) for path in paths.split(b"\0")]
    if is_lost(array) and (first := datasets[0]) is not None:
        spec, filler = ArraySpec(first.dtype, first.shape), np.nan if first.dtype.kind in "fc" else 0
        check_limit("the size of a gap in bytes", first.nbytes, MAX_GAP_BYTES)
        slabs = ((region, np.full(region_shape(region), filler, spec.dtype)) for region in blocks(spec))
        array = DecodedArray(spec, slabs)
    expected = (array.spec.shape, array.spec.dtype.itemsize, False)
    if any(each is None or (each.shape, each.dtype.itemsize, array.spec.fortran) != expected for each in datasets):
        raise CorruptError("an HDF5 variable does not match a plain dataset of its file")
    for dataset in datasets:
        release_chunks(dataset)
    bands = Bands(datasets)
    for region, slab in array.slabs:
        bands.write(region, slab.view(datasets[0].dtype))
