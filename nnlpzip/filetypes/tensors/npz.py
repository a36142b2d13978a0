"""NumPy's .npz: a zip of .npy files. A member that holds no plain array keeps its bytes."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, BinaryIO, cast

from nnlpzip.arrays import ArrayTraits
from nnlpzip.container.parts import ArraySpec, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.advice import FOR_CONTAINERS
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.detect import UnknownFormatError
from nnlpzip.filetypes.integers import IntegerRule
from nnlpzip.filetypes.left_alone import LeftAlone
from nnlpzip.filetypes.plain import array_at, concatenate, next_bytes
from nnlpzip.filetypes.tensors.checkpoints import refuse_zipped_checkpoint
from nnlpzip.filetypes.tensors.npy import peek_header, write_npy
from nnlpzip.system.streams import Sink, Source

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_MIN_NOTED_BYTES = 1 << 12
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


class _Member:
    """A member of a zip, seekable at no cost until it is read: `Source` seeks to the end to learn the size."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, from_end: int = 0) -> int:
        self._position = offset + (self._size if from_end else 0)
        return self._position

    def readinto(self, buffer: memoryview) -> int:
        try:
            self._stream.seek(self._position)
            data = self._stream.read(min(len(buffer), 1 << 22))
        except _ZIP_ERRORS as error:
            raise InputError(f"damaged .npz file: {error}") from None
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def split(source: Source, intake: Intake) -> Iterator[Part]:
    try:
        with zipfile.ZipFile(source.as_path()) as archive:
            _check_restorable(archive)
            left_alone = LeftAlone()
            specs = list(_specs(archive))
            rule = IntegerRule(specs, intake.target_for, left_alone)
            intake.lossy_arrays += filter(rule.leaves_to_target, specs)
            intake.verbatim = False
            yield archive.comment
            for info in archive.infolist():
                fields = [info.filename, info.compress_type, info.date_time, info.create_system, info.external_attr]
                yield json.dumps(fields, separators=(",", ":")).encode()
                with _open_member(archive, info) as member:
                    yield from _split_member(member, rule, left_alone)
                yield b""
            intake.notes += left_alone.notes()
    except _ZIP_ERRORS as error:
        raise InputError(f"damaged zip file: {error}") from None


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    with sink.as_path() as path, zipfile.ZipFile(path, "w") as archive:
        archive.comment = next_bytes(parts)[:0xFFFF]
        for part in parts:
            with archive.open(_member_info(part), "w", force_zip64=True) as stream:
                concatenate(iter(lambda: next(parts, b""), b""), Sink(cast(BinaryIO, stream), seekable=False))


def restore_arrays(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    """Write named arrays as `numpy.savez` would."""
    with sink.as_path() as path, zipfile.ZipFile(path, "w") as archive:
        for part in parts:
            if isinstance(part, bytes):
                raise CorruptError("a masked array holds stray bytes")
            with archive.open(f"{part.spec.name}.npy", "w", force_zip64=True) as stream:
                write_npy(part, Sink(cast(BinaryIO, stream), seekable=False))


def _check_restorable(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if not members or not all(info.filename.endswith(".npy") for info in members):
        refuse_zipped_checkpoint(archive)
        raise UnknownFormatError("it is a zip archive, and not of .npy files alone", FOR_CONTAINERS)
    if any(info.compress_type not in _METHODS or info.flag_bits & 1 or info.comment for info in members):
        raise StoreExactly("it has members that are encrypted, commented, or compressed other than by deflate")
    if len({info.filename for info in members}) < len(members):
        raise StoreExactly("two of its members have the same name")


@contextlib.contextmanager
def _open_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[Source]:
    with archive.open(info) as stream:
        yield Source(cast(BinaryIO, _Member(stream, info.file_size)), info.filename.removesuffix(".npy"))


def _specs(archive: zipfile.ZipFile) -> Iterator[ArraySpec]:
    for info in archive.infolist():
        with _open_member(archive, info) as member, contextlib.suppress(InputError):
            yield replace(peek_header(member)[1], name=member.name)


def _split_member(member: Source, rule: IntegerRule, left_alone: LeftAlone) -> Iterator[Part]:
    try:
        header, spec = peek_header(member)
    except InputError:
        if (member.size or 0) >= _MIN_NOTED_BYTES:
            left_alone.add(member.name, "Python objects, or a header that cannot be read")
    else:
        spec = replace(spec, name=member.name)
        yield member.read(len(header))
        yield array_at(member, spec, ArrayTraits(exact=rule.spares(spec)))
    yield from member.chunks()


def _member_info(part: DecodedPart) -> zipfile.ZipInfo:
    try:
        name, method, date_time, system, attributes = json.loads(cast(bytes, part))
        info = zipfile.ZipInfo(name, tuple(date_time))
        info.compress_type, info.create_system, info.external_attr = method, system, attributes
        info.CRC = 0
        info.FileHeader()  # Fails now on a field that is out of range.
        if method in _METHODS and system in range(256) and isinstance(attributes, int) and 0 <= attributes < 1 << 32:
            return info
    except Exception:  # Any JSON at all may stand here.
        pass
    raise CorruptError("the description of a .npz member is damaged")
