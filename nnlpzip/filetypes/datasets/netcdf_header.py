"""The header of a netCDF 3 file: where the variables begin, which the library does not tell, and their attributes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nnlpzip.errors import InputError
from nnlpzip.filetypes.datasets import provenance
from nnlpzip.settings import Target
from nnlpzip.system.streams import Source

_MAGIC = b"CDF"
_CLASSIC = 1
_OFFSET_64 = 2
_DATA_64 = 5
_WORD_BYTES = 4
_ATTRIBUTES_TAG = 12
_CHAR = 2
_TYPE_BYTES = {1: 1, _CHAR: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}  # By type number.
_MAX_CLASSIC_OFFSET = 2**31 - 1
_MAX_OFFSET = 1 << 62
_PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class _Attribute:
    name: bytes
    type_number: int
    value: bytes


@dataclass
class _HeaderVariable:
    name: bytes
    dimensions: bytes
    attributes: list[_Attribute]
    type_and_size: bytes
    begin: int


class NetcdfHeader:
    def __init__(self, source: Source) -> None:
        """Reads from the start of the file, and leaves `source` at the end of the header."""
        self._source = source
        if self._take(len(_MAGIC)) != _MAGIC:
            raise InputError("it has no netCDF header")
        self.version = self._number(1)
        self._count_bytes = 8 if self.version == _DATA_64 else 4
        self._prelude = self._read_prelude()
        self.variables = [self._read_variable() for _ in range(self._count())]

    def pack(self, shift: int) -> bytes:
        """With every variable `shift` bytes further on."""
        fields = [_MAGIC, bytes([self.version]), self._prelude, self._packed_count(len(self.variables))]
        for variable in self.variables:
            fields.append(self._packed_name(variable.name))
            fields.append(self._packed_count(len(variable.dimensions) // self._count_bytes))
            fields.append(variable.dimensions)
            fields.append(self._packed_attributes(variable.attributes))
            fields.append(variable.type_and_size)
            fields.append((variable.begin + shift).to_bytes(self._offset_bytes))
        return b"".join(fields)

    @property
    def _offset_bytes(self) -> int:
        return 4 if self.version == _CLASSIC else 8

    def _read_prelude(self) -> bytes:
        """All from the number of records to the tag of the list of variables."""
        start = self._source.position
        self._count()  # Records.
        self._take(_WORD_BYTES)
        for _ in range(self._count()):
            self._padded(self._count())  # A dimension's name.
            self._count()  # Its length.
        self._read_attributes()
        self._take(_WORD_BYTES)
        n_bytes = self._source.position - start
        self._source.seek(start)
        return self._take(n_bytes)

    def _read_variable(self) -> _HeaderVariable:
        name = self._padded(self._count())
        dimensions = self._take(self._count() * self._count_bytes)
        attributes = self._read_attributes()
        type_and_size = self._take(_WORD_BYTES + self._count_bytes)
        return _HeaderVariable(name, dimensions, attributes, type_and_size, self._number(self._offset_bytes))

    def _read_attributes(self) -> list[_Attribute]:
        self._take(_WORD_BYTES)
        attributes = []
        for _ in range(self._count()):
            name = self._padded(self._count())
            type_number = self._number(_WORD_BYTES)
            if type_number not in _TYPE_BYTES:
                raise InputError("an attribute has an unknown type")
            attributes.append(_Attribute(name, type_number, self._padded(self._count() * _TYPE_BYTES[type_number])))
        return attributes

    def _take(self, n_bytes: int) -> bytes:
        if n_bytes > (self._source.size or 0) - self._source.position:
            raise InputError("its header is cut short")
        return self._source.read(n_bytes)

    def _padded(self, n_bytes: int) -> bytes:
        return self._take(n_bytes + -n_bytes % _WORD_BYTES)[:n_bytes]

    def _number(self, n_bytes: int) -> int:
        return int.from_bytes(self._take(n_bytes))

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _packed_attributes(self, attributes: list[_Attribute]) -> bytes:
        tag = _ATTRIBUTES_TAG if attributes else 0
        fields = [tag.to_bytes(_WORD_BYTES), self._packed_count(len(attributes))]
        for attribute in attributes:
            fields.append(self._packed_name(attribute.name))
            fields.append(attribute.type_number.to_bytes(_WORD_BYTES))
            fields.append(self._packed_count(len(attribute.value) // _TYPE_BYTES[attribute.type_number]))
            fields.append(_with_padding(attribute.value))
        return b"".join(fields)

    def _packed_name(self, name: bytes) -> bytes:
        return self._packed_count(len(name)) + _with_padding(name)

    def _packed_count(self, count: int) -> bytes:
        return count.to_bytes(self._count_bytes)


def mark_lossy(path: Path, targets: Mapping[str, Target]) -> None:
    """Record the target of each of these variables in the file. Its values move if the header needs their room."""
    with Source.open(path) as source:
        header = NetcdfHeader(source)
        old_bytes = source.position
        file_bytes = source.size or 0
    variables = {variable.name.decode("utf-8", "replace"): variable for variable in header.variables}
    begins = [variable.begin for variable in header.variables]
    if not targets.keys() <= variables.keys() or not old_bytes <= min(begins) <= max(begins) < _MAX_OFFSET:
        raise InputError("its header does not match its variables")
    for name, target in targets.items():
        variables[name].attributes = _marked(variables[name].attributes, target)
    shift = max(0, len(header.pack(0)) - min(begins))
    if header.version == _CLASSIC and shift and max(begins) + shift > _MAX_CLASSIC_OFFSET:
        header.version = _OFFSET_64  # It differs in nothing but the width of the offsets.
        shift = len(header.pack(0)) - min(begins)
    with path.open("r+b") as stream:
        if shift:
            _move(stream, min(begins), file_bytes, shift)
        stream.seek(0)
        stream.write(header.pack(shift).ljust(old_bytes, b"\0"))


def _marked(attributes: list[_Attribute], target: Target) -> list[_Attribute]:
    name = provenance.ATTRIBUTE.encode()
    earlier = [each.value for each in attributes if each.name == name and each.type_number == _CHAR]
    kept = [each for each in attributes if each.name != name and not provenance.is_claim(each.name.decode("latin-1"))]
    return [*kept, _Attribute(name, _CHAR, provenance.history(b"".join(earlier), target))]


def _move(stream: BinaryIO, start: int, stop: int, shift: int) -> None:
    """Last piece first, so that none is overwritten before it has moved."""
    for position in reversed(range(start, stop, _PIECE_BYTES)):
        stream.seek(position)
        piece = stream.read(min(_PIECE_BYTES, stop - position))
        stream.seek(position + shift)
        stream.write(piece)


def _with_padding(data: bytes) -> bytes:
    return data + bytes(-len(data) % _WORD_BYTES)
