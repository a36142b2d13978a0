"""NumPy's .npy, in all versions. Arrays that were saved one after another into one file are all found."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySpec, DecodedArray, DecodedPart, Part
from nnlpzip.errors import ArgumentError, CorruptError, InputError
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.integers import IntegerRule, n_values
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.filetypes.plain import array_at, row_bytes, write_array
from nnlpzip.system.streams import Sink, Source

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 1 << 18  # Room for thousands of fields. NumPy evaluates the header, which must stay cheap.
_GROWTH_DIGITS = 21  # NumPy leaves room for the length to grow to this many digits.
_ALIGNMENT = 64


def split(source: Source, intake: Intake) -> Iterator[Part]:
    left_alone = LeftAlone()
    specs = None if source.size is None else list(_specs(source))
    rule = IntegerRule(specs, intake.target_for, left_alone)
    intake.lossy_arrays += filter(rule.leaves_to_target, specs or ())
    for number, (header, spec) in enumerate(_headers(source)):
        if header != standard_header(spec):
            yield header
        seems_alone = source.size is None and number == 0  # Whether more will come down a pipe cannot be known.
        yield array_at(source, spec, ArrayTraits(exact=not seems_alone and rule.spares(spec)))
    intake.notes += left_alone.notes()
    yield from source.chunks()


def _headers(source: Source) -> Iterator[tuple[bytes, ArraySpec]]:
    """Reads each header. The caller moves past the values that follow it."""
    header, spec = peek_header(source)
    while True:
        source.read(len(header))
        yield header, spec
        try:
            header, spec = peek_header(source)
        except InputError:
            return


def _specs(source: Source) -> Iterator[ArraySpec]:
    """Looks ahead through a file, and goes back."""
    start = source.position
    for _, spec in _headers(source):
        yield spec
        source.seek(source.position + n_values(spec) * spec.dtype.itemsize)
    source.seek(start)


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    previous = b""
    for part in parts:
        if isinstance(part, bytes):
            sink.write(previous := part)
        else:
            write_npy(part, sink, has_header=bool(previous))
            previous = b""


def write_npy(array: DecodedArray, sink: Sink, *, has_header: bool = False) -> None:
    spec, start = array.spec, sink.position
    if spec.open_ended and not sink.seekable:
        with sink.as_path() as path, path.open("wb") as stream:  # The length comes first, and is known last.
            write_npy(array, Sink(stream))
        return
    if not has_header:
        sink.write(standard_header(spec))
    n_bytes = write_array(array, sink)
    if spec.open_ended:
        if has_header:
            raise CorruptError("an array of unknown length has a header")
        sink.patch(start, standard_header(replace(spec, shape=(n_bytes // max(row_bytes(spec), 1), *spec.shape[1:]))))


def peek_header(source: Source) -> tuple[bytes, ArraySpec]:
    """The header at the source's position, left unread, and the array that it announces."""
    start = source.peek(12)
    if len(start) < 12 or not start.startswith(MAGIC) or start[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise InputError("damaged .npy file, or one of an unknown version")
    n_prefix_bytes = 10 if start[6] == 1 else 12
    n_text_bytes = int.from_bytes(start[8:n_prefix_bytes], "little")
    if n_text_bytes > MAX_HEADER_BYTES:
        raise StoreExactly(f"its header is longer than {MAX_HEADER_BYTES} bytes")
    header = source.peek(n_prefix_bytes + n_text_bytes)
    shape, fortran, dtype = _parse(header[n_prefix_bytes:], "utf-8" if start[6] == 3 else "latin-1")
    if dtype.hasobject:
        raise InputError("it holds Python objects, which nnlpzip never unpickles; save an array of numbers or strings")
    if dtype.subdtype or not dtype.itemsize:
        raise StoreExactly(f"its type, {dtype}, is not one of single values")
    n_bytes = len(header) + math.prod(shape) * dtype.itemsize
    if source.size is not None and n_bytes > source.size - source.position:
        raise InputError(f"it is cut short: its header declares {n_bytes} bytes, and it has {source.size}")
    return header, ArraySpec(dtype, shape, fortran=fortran)


def standard_header(spec: ArraySpec) -> bytes:
    """What `numpy.save` writes. It is spelled out because compressed files rely on it, and NumPy may change."""
    shape = tuple(int(size or 0) for size in spec.shape)
    try:
        descr = np.lib.format.dtype_to_descr(spec.dtype)
    except ValueError:
        raise ArgumentError(
            ".npy cannot hold fields that overlap or are out of order; use nnlpzip.decompress"
        ) from None
    text = f"{{'descr': {descr!r}, 'fortran_order': {spec.fortran!r}, 'shape': {shape!r}, }}"
    if shape:
        text += " " * (_GROWTH_DIGITS - len(str(shape[-1 if spec.fortran else 0])))
    version = 3 if max(text) > "\xff" else 2 if len(text) > 0xFFFF - _ALIGNMENT else 1
    data, length = text.encode("utf-8" if version == 3 else "latin-1"), struct.Struct("<H" if version == 1 else "<I")
    data += b" " * (_ALIGNMENT - (8 + length.size + len(data) + 1) % _ALIGNMENT) + b"\n"
    return MAGIC + bytes([version, 0]) + length.pack(len(data)) + data


def _parse(text: bytes, encoding: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        # NumPy has no public reader for version 3, which differs from version 2 only in its encoding.
        escaped = text.decode(encoding).encode("ascii", "backslashreplace")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About headers from Python 2.
            stream = io.BytesIO(struct.pack("<I", len(escaped)) + escaped)
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(stream, max_header_size=len(escaped))
    except Exception:  # Evaluating a damaged header raises anything from TokenError to RecursionError.
        raise InputError("damaged .npy file: its header cannot be read") from None
    if any(size < 0 for size in shape):
        raise InputError(f"damaged .npy file: its shape is {shape}")
    return tuple(map(int, shape)), fortran, dtype
