"""netCDF 3: classic, 64-bit offset and CDF-5. (netCDF 4 is HDF5.) All but the variables' values is kept as it is."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.container.parts import ArraySource, ArraySpec, DecodedArray, DecodedPart, Part, Region, blocks
from nnlpzip.errors import import_extra
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.datasets import provenance
from nnlpzip.filetypes.datasets.attributes import Attributes
from nnlpzip.filetypes.datasets.netcdf_header import NetcdfHeader, mark_lossy
from nnlpzip.filetypes.datasets.variables import Declaration, Interpreter, is_relevant
from nnlpzip.filetypes.integers import n_values
from nnlpzip.filetypes.plain import MIN_VALUES, array_at, concatenate, next_bytes, row_bytes
from nnlpzip.filetypes.records import Column, Records
from nnlpzip.system.streams import Sink, Source

_LIBRARY_LOCK = threading.Lock()  # The netCDF library is not thread-safe.
_EXACT = ArrayTraits(exact=True)


@dataclass(frozen=True)
class _Variable(Declaration):
    start: int
    is_record: bool
    is_exact: bool


def split(source: Source, intake: Intake) -> Iterator[Part]:
    variables, global_attributes = _read_variables(source)
    interpreter = Interpreter(variables, [global_attributes], intake.target_for)
    fixed = [variable for variable in variables if not variable.is_record]
    records = [variable for variable in variables if variable.is_record and variable.spec.shape[0]]
    sizes = [row_bytes(variable.spec) for variable in records]
    record_bytes = sum(sizes) if len(sizes) == 1 else sum(size + -size % 4 for size in sizes)
    n_records = records[0].spec.shape[0] or 0 if records else 0
    end = _checked_end(fixed, records, source.size or 0, n_records * record_bytes)
    coded = [variable for variable in fixed if n_values(variable.spec) >= MIN_VALUES] + records
    intake.lossy_arrays += (each.spec for each in coded if not each.is_exact and interpreter.may_be_lossy(each))
    layout = Records(n_records, record_bytes)
    source.seek(0)
    yield bytes(layout.pack())
    for variable in fixed:
        if n_values(variable.spec) >= MIN_VALUES:
            yield from source.chunks(variable.start - source.position)
            yield _array(variable, interpreter, lambda spec: array_at(source, spec, _EXACT).read)
    if records:
        yield from source.chunks(records[0].start - source.position)
        yield b""
        yield from _record_arrays(source, records, layout, interpreter)
        source.seek(end)
    intake.notes += interpreter.notes()
    yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    """Through a path even without records: the header comes first, and which variables are lossy is known last."""
    arrays: list[DecodedArray] = []

    def noted() -> Iterator[DecodedPart]:
        for part in parts:
            if isinstance(part, DecodedArray):
                arrays.append(part)
            yield part

    with sink.as_path() as path:
        with path.open("w+b") as stream:
            Records.unpack(Reader(next_bytes(parts))).write_file(noted(), stream)
        _mark(path, arrays)


def write_hollow(parts: list[DecodedPart], path: Path) -> None:
    """As `restore`, but with gaps for the arrays. The header is marked first, while there is nothing to move."""
    head = list(itertools.takewhile(lambda part: isinstance(part, bytes), parts[1:]))
    with path.open("wb") as stream:
        concatenate(iter(head), Sink(stream))
    _mark(path, [part for part in parts if isinstance(part, DecodedArray)])
    with path.open("r+b") as stream:
        stream.seek(0, os.SEEK_END)
        for part in parts[1 + len(head) :]:
            if isinstance(part, bytes):
                stream.write(part)
            else:
                stream.seek(n_values(part.spec) * part.spec.dtype.itemsize, os.SEEK_CUR)


def _mark(path: Path, arrays: list[DecodedArray]) -> None:
    targets = {array.spec.name: provenance.lossy_target(array) for array in arrays}
    lossy = {name: target for name, target in targets.items() if target}
    if lossy:
        mark_lossy(path, lossy)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The library's dataset."""
    netcdf4 = import_extra("netCDF4", "netcdf", "reading netCDF 3")
    with _LIBRARY_LOCK, netcdf4.Dataset(path.absolute()) as dataset:  # It takes some relative names for web addresses.
        yield dataset


def _record_arrays(
    source: Source, records: list[_Variable], layout: Records, interpreter: Interpreter
) -> Iterator[ArraySource]:
    def reader(start: int, spec: ArraySpec) -> Callable[[Region], np.ndarray]:
        return functools.partial(Column(spec, start, layout).read, source)

    for variable in records:
        yield _array(variable, interpreter, functools.partial(reader, variable.start))
        size = row_bytes(variable.spec)
        if len(records) > 1 and size % 4:
            padding = ArraySpec(np.dtype("u1"), (variable.spec.shape[0], -size % 4), "(padding)")
            yield ArraySource(padding, reader(variable.start + size, padding), _EXACT, rereadable=True)


def _array(
    variable: _Variable, interpreter: Interpreter, reader: Callable[[ArraySpec], Callable[[Region], np.ndarray]]
) -> ArraySource:
    spec, read = variable.spec, reader(variable.spec)
    if variable.is_exact:
        return ArraySource(spec, read, _EXACT, rereadable=True)
    return interpreter.meaning(variable, lambda: map(read, blocks(spec))).array(spec, read)


def _checked_end(fixed: list[_Variable], records: list[_Variable], file_size: int, n_record_bytes: int) -> int:
    """Where the values end, once it is sure that they lie in the file, in order, as the specification says."""
    end = 0
    for variable in fixed:
        if variable.start < end:
            raise StoreExactly("its variables overlap")
        end = variable.start + n_values(variable.spec) * variable.spec.dtype.itemsize
    if records:
        position = max(end, records[0].start)
        for variable in records:
            if variable.start != position:
                raise StoreExactly("its record variables are not laid out in order")
            position += row_bytes(variable.spec) + -row_bytes(variable.spec) % 4
        end = records[0].start + n_record_bytes
    if end > file_size:
        raise StoreExactly(f"it is cut short: its header declares {end} bytes, and it has {file_size}")
    return end


def _read_variables(source: Source) -> tuple[list[_Variable], Attributes]:
    """The variables, in the order in which they lie in the file, and the global attributes."""
    path = source.as_path()
    try:
        starts = [variable.begin for variable in NetcdfHeader(source).variables]
        with opened(path) as dataset:
            pairs = zip(dataset.variables.values(), starts, strict=True)
            variables = [_describe(variable, start) for variable, start in pairs]
            global_attributes = _attributes(dataset)
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise StoreExactly(f"netCDF cannot read it ({getattr(error, 'strerror', None) or error})") from None
    if any(variable.start < source.position for variable in variables):
        raise StoreExactly("its variables overlap its header")
    return sorted(variables, key=lambda variable: variable.start), global_attributes


def _describe(variable: Any, start: int) -> _Variable:
    is_text = variable.dtype.kind == "S"
    spec = ArraySpec(np.dtype("u1") if is_text else variable.dtype.newbyteorder(">"), variable.shape, variable.name)
    is_record = bool(variable.ndim) and variable.get_dims()[0].isunlimited()
    is_exact = is_text or variable.name in variable.dimensions
    return _Variable(spec, _attributes(variable), start, is_record, is_exact)


def _attributes(holder: Any) -> Attributes:
    return {name: holder.getncattr(name) for name in holder.ncattrs() if is_relevant(name)}
