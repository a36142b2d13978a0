"""Finds the samples of a Wave64 file. libsndfile takes every extensible format in one for integers."""

import struct

from nnlpzip.container.parts import ArraySpec
from nnlpzip.filetypes.audio.pcm import recording_spec
from nnlpzip.filetypes.audio.wav_header import MAX_CHUNKS, read_encoding
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.system.streams import Source

SIGNATURE = b"riff"
_HEADER_BYTES = 40
_CHUNK = struct.Struct("<16sQ")  # The size includes these two fields.
_ALIGNMENT = 8
_GUID_TAIL = bytes.fromhex("f3acd3118cd100c04f8edb8a")
_FORMAT, _DATA = b"fmt " + _GUID_TAIL, b"data" + _GUID_TAIL
_MAX_FORMAT_BYTES = 1 << 10


def locate_samples(source: Source) -> tuple[int, ArraySpec]:
    """Where they start, and what they are."""
    chunks = _chunks(source)
    formats = [body for guid, body in chunks if guid == _FORMAT]
    runs = [body for guid, body in chunks if guid == _DATA]
    if len(formats) != 1 or len(runs) != 1:
        raise StoreExactly(f"it has {len(formats)} format chunks and {len(runs)} data chunks, not one of each")
    source.seek(formats[0].start)
    kind, width, _, n_channels, rate = read_encoding(source.read(min(len(formats[0]), _MAX_FORMAT_BYTES)), "<")
    n_rows = len(runs[0]) // (width * n_channels)
    return runs[0].start, recording_spec(kind, width, "<", n_rows, n_channels, rate)


def _chunks(source: Source) -> list[tuple[bytes, range]]:
    """Each chunk's GUID, and where its body lies."""
    n_bytes = source.size or 0
    chunks: list[tuple[bytes, range]] = []
    position = _HEADER_BYTES
    while position + _CHUNK.size <= n_bytes and len(chunks) < MAX_CHUNKS:
        source.seek(position)
        guid, size = _CHUNK.unpack(source.read(_CHUNK.size))
        end = n_bytes if size < _CHUNK.size else min(position + size, n_bytes)  # Written to a pipe, it has no size.
        chunks.append((guid, range(position + _CHUNK.size, end)))
        position = end + -end % _ALIGNMENT
    return chunks
