"""What libsndfile overlooks in a header. It takes block headers, trailing chunks and planar channels for samples."""

import re
import struct

from nnlpzip.filetypes.audio.libsndfile import Recording
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.system.streams import Source

# libsndfile takes all the rest of these files for samples, whatever their headers say.
READ_TO_THE_END = ("SVX", "MAT4", "MAT5", "MPC2K", "AVR")
_PLANAR = ("SVX", "MPC2K")
_VOC_SOUND, _VOC_EXTENDED, _VOC_NEW_SOUND = 1, 8, 9
_VOC_FIRST_BLOCK = slice(20, 22)
_VOC_CODEC_FIELDS = {_VOC_SOUND: slice(1, 2), _VOC_EXTENDED: slice(2, 3), _VOC_NEW_SOUND: slice(6, 8)}
_VOC_PCM_CODECS = (0, 4)
_VOC_SPARE_BYTES = 9  # The terminator, and the 8 bytes that sox leaves out of a block's size.
_CAF_HEADER_BYTES = 8
_CAF_CHUNK = struct.Struct(">4sq")
_CAF_REWRITTEN_CHUNKS = (b"desc", b"kuki", b"pakt", b"data", b"info", b"chan", b"free")


def declared_rows(header: bytes, recording: Recording, n_row_bytes: int) -> int:
    """How many of the rows that libsndfile reads are samples. `header` is what comes before them."""
    n_rows: int = recording.frames
    if recording.format in _PLANAR and recording.channels > 1:
        raise StoreExactly("its channels lie one after another, and libsndfile would mix them up")
    if recording.format == "VOC":
        return _voc_rows(header, n_rows, n_row_bytes)
    if recording.format == "NIST" and (count := re.search(rb"sample_count -i (\d{1,18})", header)):
        return min(n_rows, int(count[1]) or n_rows)
    if recording.format in READ_TO_THE_END:
        lengths = [(length % 2**32).to_bytes(4) for length in (n_rows, n_rows * n_row_bytes)]
        if not any(length in header or length[::-1] in header for length in lengths):
            raise StoreExactly("it holds more than the samples that its header declares")
    return n_rows


def check_caf_chunks(source: Source) -> None:
    """A CAF that is written anew keeps only the chunks that libsndfile writes."""
    source.seek(_CAF_HEADER_BYTES)
    while head := source.read(_CAF_CHUNK.size):
        name, size = _CAF_CHUNK.unpack(head.ljust(_CAF_CHUNK.size, b"\0"))
        if head == b"\0" or (name, size) == (b"data", -1):  # libsndfile's pad byte; samples that run to the end.
            return
        if name not in _CAF_REWRITTEN_CHUNKS or not 0 <= size <= (source.size or 0):
            raise StoreExactly(f"its chunk {name.decode('latin-1')!r} could not be written again")
        source.seek(source.position + size)


def _voc_rows(header: bytes, n_rows: int, n_row_bytes: int) -> int:
    end = int.from_bytes(header[_VOC_FIRST_BLOCK], "little")
    while end < len(header):
        kind = header[end]
        start = end + 4
        end = start + int.from_bytes(header[end + 1 : start], "little")
        if kind in _VOC_CODEC_FIELDS:
            codec = int.from_bytes(header[start:end][_VOC_CODEC_FIELDS[kind]], "little")
            if codec not in _VOC_PCM_CODECS or (codec and kind != _VOC_NEW_SOUND):
                raise StoreExactly(f"its samples are already compressed (VOC codec {codec})")
    n_block_bytes = end - len(header)
    if n_rows * n_row_bytes > n_block_bytes + _VOC_SPARE_BYTES:
        raise StoreExactly("its samples lie in several blocks")
    return min(n_rows, n_block_bytes // n_row_bytes)
