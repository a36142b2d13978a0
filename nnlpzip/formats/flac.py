"""FLAC. libsndfile decodes and encodes the samples; the metadata blocks and any ID3 tags are carried over."""

import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any

from nnlpzip.container.parts import DecodedArray, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.formats import libsndfile
from nnlpzip.formats.base import Intake, StoreExactly
from nnlpzip.formats.detect import id3_size
from nnlpzip.formats.plain import next_array, next_bytes
from nnlpzip.limits import MAX_PART_BYTES
from nnlpzip.streams import Sink, Source

Block = tuple[int, bytes]  # A metadata block's type and body.
_STREAMINFO, _SEEKTABLE, _CUESHEET = 0, 3, 5
_STREAMINFO_BYTES = 34
_LAST = 0x80
_ID3V1_BYTES = 128
_SEEK_POINT = struct.Struct(">QQH")  # First sample, offset from the first frame, samples in the frame.
_PLACEHOLDER = _SEEK_POINT.pack(2**64 - 1, 0, 0)


class _Encoded(io.BytesIO):
    """Receives libFLAC's output. Metadata stays here; frames, which come one to a call, are set aside."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[bytes] = []

    def write(self, data: Any) -> int:
        if bytes(data[:2]) == b"\xff\xf8" and self.tell() == len(self.getvalue()):
            self.frames.append(bytes(data))
            return len(data)
        return super().write(data)


def split(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    _, n_header_bytes = _read_metadata(Source(io.BytesIO(source.peek(MAX_PART_BYTES))))
    with libsndfile.open_recording(path) as (recording, _):
        intake.verbatim = False
        yield source.read(n_header_bytes)
        source.seek(max(source.position, (source.size or 0) - _ID3V1_BYTES))
        tail = source.read(_ID3V1_BYTES)
        yield tail if tail.startswith(b"TAG") else b""
        yield libsndfile.decoded_array(recording)


def restore(parts: Iterator[DecodedPart], sink: Sink) -> None:
    if not sink.seekable:  # The header holds a checksum of all the samples.
        with sink.as_path() as path, path.open("wb") as stream:
            restore(parts, Sink(stream))
        return
    header, tail, array = next_bytes(parts), next_bytes(parts), next_array(parts)
    try:
        blocks, _ = _read_metadata(Source(io.BytesIO(header)))
    except InputError:
        raise CorruptError("the stored FLAC metadata is damaged") from None
    if array.spec.shape[:1] not in ((None,), (_n_samples(blocks[0][1]),)):
        blocks = [block for block in blocks if block[0] != _CUESHEET]  # Its times belong to the uncut recording.
    sink.write(header[: id3_size(header)] + b"fLaC")
    start = sink.position
    sink.write(_joined(blocks))
    info, frame_sizes = _write_frames(array, sink)
    sink.write(tail)
    blocks = [(kind, _seek_table(body, info, frame_sizes) if kind == _SEEKTABLE else body) for kind, body in blocks]
    sink.patch(start, _joined([(_STREAMINFO, info or blocks[0][1]), *blocks[1:]]))


def _read_metadata(source: Source) -> tuple[list[Block], int]:
    source.read(id3_size(source.peek(10)) + len(b"fLaC"))
    blocks: list[Block] = []
    while len(head := source.read(4)) == 4 and len(blocks) < 1 << 16:
        size = int.from_bytes(head[1:])
        blocks.append((head[0] & ~_LAST, source.read(size)))
        if len(blocks[-1][1]) < size:
            break
        if head[0] & _LAST and (blocks[0][0], len(blocks[0][1])) == (_STREAMINFO, _STREAMINFO_BYTES):
            return blocks, source.position
    raise StoreExactly(f"its metadata is damaged, or longer than {MAX_PART_BYTES} bytes")


def _joined(blocks: list[Block]) -> bytes:
    flags = [0] * (len(blocks) - 1) + [_LAST]
    return b"".join(
        bytes([kind | flag]) + len(body).to_bytes(3) + body for (kind, body), flag in zip(blocks, flags, strict=True)
    )


def _n_samples(info: bytes) -> int:
    return int.from_bytes(info[13:18]) & ((1 << 36) - 1)


def _write_frames(array: DecodedArray, sink: Sink) -> tuple[bytes, list[int]]:
    """Returns the new STREAMINFO (empty if there were no samples) and the size of each frame."""
    subtype = {1: "PCM_S8", 2: "PCM_16"}.get(array.spec.dtype.itemsize, "PCM_24")
    encoded = _Encoded()
    sizes: list[int] = []

    def drain() -> None:
        sink.write(b"".join(encoded.frames))
        sizes.extend(map(len, encoded.frames))
        encoded.frames.clear()

    with libsndfile.create_recording(encoded, array.spec, "FLAC", subtype) as recording:
        for _, slab in array.slabs:
            libsndfile.write_samples(recording, slab)
            drain()
    drain()
    return encoded.getvalue()[8 : 8 + _STREAMINFO_BYTES], sizes


def _seek_table(old: bytes, info: bytes, frame_sizes: list[int]) -> bytes:
    """A table of the same size, whose points lead to the new frames that hold the same samples."""
    n_frame_samples, n_points = int.from_bytes(info[:2]) or 1, len(old) // _SEEK_POINT.size
    wanted = {point[0] // n_frame_samples for point in _SEEK_POINT.iter_unpack(old[: n_points * _SEEK_POINT.size])}
    points = []
    for frame, offset in enumerate(itertools.accumulate(frame_sizes[:-1], initial=0) if frame_sizes else ()):
        if frame in wanted:
            first = frame * n_frame_samples
            points.append(_SEEK_POINT.pack(first, offset, min(n_frame_samples, _n_samples(info) - first)))
    return (b"".join(points) + _PLACEHOLDER * (n_points + 1 - len(points)))[: len(old)]
