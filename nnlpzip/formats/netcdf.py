"""netCDF 3: classic, 64-bit offset and CDF-5. (netCDF 4 is HDF5.) All but the variables' values is kept as it is."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySource, ArraySpec, DecodedPart, Part, Region
from nnlpzip.errors import CorruptError, InputError, import_extra
from nnlpzip.formats import conventions
from nnlpzip.formats.base import Intake, StoreExactly
from nnlpzip.formats.plain import MIN_VALUES, array_at, blocks, concatenate, next_array, next_bytes, row_bytes
from nnlpzip.formats.records import Column
from nnlpzip.streams import Sink, Source
from nnlpzip.wire import Reader, Writer

_LIBRARY_LOCK = threading.Lock()  # The netCDF library is not thread-safe.
_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)  # By the type numbers of the specification.
_EXACT = ArrayTraits(exact=True)


@dataclass(frozen=True)
class _Variable:
    spec: ArraySpec
    start: int
    is_record: bool
    is_exact: bool
    attributes: conventions.Attributes


def split(source: Source, intake: Intake) -> Iterator[Part]:
    variables = _read_variables(source)
    fixed = [variable for variable in variables if not variable.is_record]
    records = [variable for variable in variables if variable.is_record and variable.spec.shape[0]]
    sizes = [row_bytes(variable.spec) for variable in records]
    record_bytes = sum(sizes) if len(sizes) == 1 else sum(size + -size % 4 for size in sizes)
    n_records = records[0].spec.shape[0] or 0 if records else 0
    end = _checked_end(fixed, records, source.size or 0, n_records * record_bytes)
    description = Writer()
    for value in (n_records, record_bytes):
        description.varint(value)
    source.seek(0)
    yield bytes(description)
    for variable in fixed:
        if math.prod(size or 0 for size in variable.spec.shape) >= MIN_VALUES:
            yield from source.chunks(variable.start - source.position)
            yield _array(variable, lambda spec: array_at(source, spec, _EXACT).read)
    if records:
        yield from source.chunks(records[0].start - source.position)
        yield b""
        yield from _record_arrays(source, records, record_bytes)
        source.seek(end)
    yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink) -> None:
    description = Reader(next_bytes(parts))
    n_records, record_bytes = description.varint(1 << 50), description.varint(1 << 50)
    if not n_records:
        concatenate(parts, sink)
        return
    if n_records * record_bytes >> 50:
        raise CorruptError("a netCDF file's records are too large")
    with sink.as_path() as path, path.open("w+b") as stream:
        concatenate(iter(lambda: next(parts, b""), b""), Sink(stream))
        start, n_filled_bytes = stream.tell(), 0
        while n_filled_bytes < record_bytes:
            array = next_array(parts)
            spec, column = array.spec, Column(array.spec, start + n_filled_bytes, record_bytes)
            n_filled_bytes += row_bytes(spec)
            if spec.shape[:1] != (n_records,) or spec.fortran or spec.sample_bytes or n_filled_bytes > record_bytes:
                raise CorruptError("a netCDF variable does not fit the file's records")
            for region, slab in array.slabs:
                column.write(stream, region, slab)
        stream.seek(start + n_records * record_bytes)
        concatenate(parts, Sink(stream))


def _record_arrays(source: Source, records: list[_Variable], record_bytes: int) -> Iterator[ArraySource]:
    def reader(start: int, spec: ArraySpec) -> Callable[[Region], np.ndarray]:
        return functools.partial(Column(spec, start, record_bytes).read, source)

    for variable in records:
        yield _array(variable, functools.partial(reader, variable.start))
        size = row_bytes(variable.spec)
        if len(records) > 1 and size % 4:
            padding = ArraySpec(np.dtype("u1"), (variable.spec.shape[0], -size % 4), "(padding)")
            yield ArraySource(padding, reader(variable.start + size, padding), _EXACT, rereadable=True)


def _array(variable: _Variable, reader: Callable[[ArraySpec], Callable[[Region], np.ndarray]]) -> ArraySource:
    spec, read = variable.spec, reader(variable.spec)
    if variable.is_exact:
        return ArraySource(spec, read, _EXACT, rereadable=True)
    return conventions.interpret(spec.name, spec.dtype, variable.attributes, map(read, blocks(spec))).array(spec, read)


def _checked_end(fixed: list[_Variable], records: list[_Variable], file_size: int, n_record_bytes: int) -> int:
    """Where the values end, once it is sure that they lie in the file, in order, as the specification says."""
    end = 0
    for variable in fixed:
        if variable.start < end:
            raise StoreExactly("its variables overlap")
        end = variable.start + math.prod(size or 0 for size in variable.spec.shape) * variable.spec.dtype.itemsize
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


def _read_variables(source: Source) -> list[_Variable]:
    """The variables, in the order in which they lie in the file."""
    netcdf4 = import_extra("netCDF4", "netcdf", "reading netCDF 3")
    path = source.as_path().absolute()  # The library takes some relative names for web addresses.
    try:
        starts = _starts(source)
        with _LIBRARY_LOCK, netcdf4.Dataset(path) as dataset:
            pairs = zip(dataset.variables.values(), starts, strict=True)
            variables = [_describe(variable, start) for variable, start in pairs]
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise StoreExactly(f"netCDF cannot read it ({getattr(error, 'strerror', None) or error})") from None
    if any(variable.start < source.position for variable in variables):
        raise StoreExactly("its variables overlap its header")
    coordinates = conventions.named_as_coordinates(variable.attributes for variable in variables)
    variables = [replace(each, is_exact=each.is_exact or each.spec.name in coordinates) for each in variables]
    return sorted(variables, key=lambda variable: variable.start)


def _describe(variable: Any, start: int) -> _Variable:
    names = [name for name in variable.ncattrs() if name in conventions.ATTRIBUTE_NAMES]
    is_text = variable.dtype.kind == "S"
    spec = ArraySpec(np.dtype("u1") if is_text else variable.dtype.newbyteorder(">"), variable.shape, variable.name)
    is_record = bool(variable.ndim) and variable.get_dims()[0].isunlimited()
    is_exact = is_text or variable.name in variable.dimensions
    return _Variable(spec, start, is_record, is_exact, {name: variable.getncattr(name) for name in names})


def _starts(source: Source) -> list[int]:
    """Where each variable begins, which the library does not tell. Leaves `source` at the end of the header."""
    version = source.read(4)[3]
    width = 8 if version == 5 else 4

    def number(n_bytes: int = width) -> int:
        if len(data := source.read(n_bytes)) < n_bytes:
            raise InputError("its header is cut short")
        return int.from_bytes(data)

    def skip(n_bytes: int) -> None:
        source.seek(min(source.position + n_bytes + -n_bytes % 4, source.size or 0))

    def named_items() -> Iterator[None]:
        number(4)  # The tag of the list.
        for _ in range(number()):
            skip(number())
            yield

    def skip_attributes() -> None:
        for _ in named_items():
            skip(_TYPE_BYTES[number(4)] * number())

    number()  # Records.
    for _ in named_items():
        number()  # A dimension's length.
    skip_attributes()
    starts = []
    for _ in named_items():
        skip(number() * width)  # Its dimensions.
        skip_attributes()
        skip(4 + width)  # Its type and size.
        starts.append(number(4 if version == 1 else 8))
    return starts
