"""A file inside gzip, such as .nii.gz. What it holds is taken apart, and is deflated anew when it is restored."""

import gzip
import io
import re
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

from nnlpzip.container.parts import DecodedPart, Part
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes.base import Intake, Outlet, RestoreFunction, SplitFunction, StoreExactly
from nnlpzip.filetypes.plain import next_bytes
from nnlpzip.system.streams import CHUNK_BYTES, Sink, Source

# With a name, a comment, both or neither. Other fields describe the old deflated bytes, and would be false.
_HEADER = re.compile(
    rb"\x1f\x8b\x08([\0\x01].{6}|[\x08\x09\x10\x11].{6}[^\0]*\0|[\x18\x19].{6}([^\0]*\0){2})", re.DOTALL
)
_MAX_HEADER_BYTES = 1 << 16
_EFFORT_POSITION = 8
_LEVELS = {2: 9, 4: 1}  # By the header's note of the effort. With the same zlib, exact samples give the same bytes.
_USUAL_LEVEL = 6


def split(split_inner: SplitFunction, source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    header = _HEADER.match(source.peek(_MAX_HEADER_BYTES))
    if header is None:
        raise StoreExactly("its gzip header has fields that could not be kept true; gunzip it first")
    intake.verbatim = False
    with tempfile.TemporaryDirectory() as folder:
        inflated = Path(folder) / "inflated"
        _inflate(path, inflated)
        with Source.open(inflated) as inner:
            parts = split_inner(inner, intake)
            first = next(parts)  # It may yet have to be stored exactly.
            yield header[0]
            yield first
            yield from parts


def restore(restore_inner: RestoreFunction, parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    header = next_bytes(parts)
    if not _HEADER.fullmatch(header):
        raise CorruptError("a gzip header is damaged")
    sink.write(header)
    deflater = _Deflater(sink, _LEVELS.get(header[_EFFORT_POSITION], _USUAL_LEVEL))
    restore_inner(parts, Sink(cast(BinaryIO, deflater), seekable=False), outlet)
    deflater.finish()


def _inflate(path: Path, inflated: Path) -> None:
    try:
        with gzip.open(path) as deflated, inflated.open("wb") as output:
            shutil.copyfileobj(deflated, output, CHUNK_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise StoreExactly(f"its gzip stream is damaged ({error})") from None


class _Deflater(io.RawIOBase):
    """All of a gzip file but its header. Unlike `GzipFile`, it is not made larger by `flush`."""

    def __init__(self, sink: Sink, level: int) -> None:
        self._sink = sink
        self._compressor = zlib.compressobj(level, wbits=-zlib.MAX_WBITS)
        self._crc = 0
        self._n_bytes = 0

    def write(self, data: Any) -> int:
        self._sink.write(self._compressor.compress(data))
        self._crc = zlib.crc32(data, self._crc)
        self._n_bytes += len(data)
        return len(data)

    def finish(self) -> None:
        self._sink.write(self._compressor.flush() + struct.pack("<II", self._crc, self._n_bytes % 2**32))
