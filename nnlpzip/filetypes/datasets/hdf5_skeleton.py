"""The *skeleton* of an HDF5 file: all its bytes but the values of some datasets."""

from collections.abc import Iterator
from pathlib import Path

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.parts import DecodedPart
from nnlpzip.filetypes.plain import next_bytes
from nnlpzip.system.streams import Source

Extent = tuple[int, int]  # An offset in the file, and a size.
_PIECE_BYTES = 1 << 22
_MAX_FILE_BYTES = 1 << 50


def skeleton(source: Source, holes: list[Extent]) -> Iterator[bytes]:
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


def write_skeleton(parts: Iterator[DecodedPart], path: Path) -> None:
    with path.open("wb") as stream:
        while piece := next_bytes(parts):
            reader = Reader(piece)
            while reader.n_left:
                stream.seek(stream.tell() + reader.varint(max(0, _MAX_FILE_BYTES - stream.tell())))
                stream.write(reader.sized())
        stream.truncate()
