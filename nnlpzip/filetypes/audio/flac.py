"""FLAC. libsndfile decodes and encodes the samples; the metadata blocks and any ID3 and APE tags are carried over."""

import io
import itertools
import re
import struct
from collections.abc import Iterator
from typing import Any

from nnlpzip.container.parts import DecodedArray, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.audio import libsndfile, wav
from nnlpzip.filetypes.audio.flac_proof import FlacStream, declared_rows
from nnlpzip.filetypes.audio.id3 import id3_size
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.plain import next_array, next_bytes
from nnlpzip.limits import MAX_PART_BYTES
from nnlpzip.system.streams import Sink, Source

Block = tuple[int, bytes]  # A metadata block's type and body.
_STREAMINFO, _APPLICATION, _SEEKTABLE, _VORBIS_COMMENT, _CUESHEET = 0, 2, 3, 4, 5
_FOREIGN_METADATA = (b"riff", b"aiff", b"w64 ")  # The chunks of the file that `flac` encoded.
_TIME_REFERENCE = re.compile(rb"(....)(time_reference=)(\d{1,20})", re.DOTALL | re.IGNORECASE)
_STREAMINFO_BYTES = 34
_LAST = 0x80
_ID3V1_BYTES = 128
_APE_FOOTER = struct.Struct("<8s4xI4xI8x")  # The signature, the size less any header, and flags.
_APE_HAS_HEADER = 1 << 31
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
    blocks, n_header_bytes = _read_metadata(Source(io.BytesIO(source.peek(MAX_PART_BYTES))))
    tail = _trailing_tags(source, n_header_bytes)
    frames = range(n_header_bytes, (source.size or 0) - len(tail))
    with libsndfile.open_recording(path) as (recording, _):
        libsndfile.check_writable(recording)
        n_rows = FlacStream(path, blocks[0][1], frames, libsndfile.spec_of(recording, None)).proven_rows()
        intake.verbatim = False
        source.seek(0)
        yield source.read(n_header_bytes)
        yield tail
        yield libsndfile.decoded_array(recording, n_rows)


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    header = next_bytes(parts)
    tail = next_bytes(parts)
    array = next_array(parts)
    if outlet.as_wav:
        wav.convert(array, sink)
        outlet.notes.append("written as WAV, without the tags of the FLAC that was compressed")
    elif not libsndfile.can_write(array.spec, "FLAC", libsndfile.subtype_of(array.spec) or ""):
        wav.convert(array, sink)
        reason = f"libsndfile cannot write such a FLAC ({array.spec.sample_rate} Hz)"
        outlet.notes.append(f"restored as WAV, without its tags: {reason}")
    elif sink.seekable:
        _write_file(header, tail, array, sink)
    else:  # The header holds a checksum of all the samples.
        with sink.as_path() as path, path.open("wb") as stream:
            _write_file(header, tail, array, Sink(stream))


def _trailing_tags(source: Source, n_header_bytes: int) -> bytes:
    """An APEv2 tag and then an ID3v1 tag, either of which may be missing."""
    n_most_bytes = min((source.size or 0) - n_header_bytes, MAX_PART_BYTES)

    def last(n_bytes: int) -> bytes:
        if n_bytes > n_most_bytes:
            return b""
        source.seek((source.size or 0) - n_bytes)
        return source.read(n_bytes)

    id3v1 = last(_ID3V1_BYTES)
    if not id3v1.startswith(b"TAG") or last(_APE_FOOTER.size).startswith(b"APETAGEX"):
        id3v1 = b""
    footer = last(len(id3v1) + _APE_FOOTER.size)
    if not footer.startswith(b"APETAGEX"):
        return id3v1
    _, size, flags = _APE_FOOTER.unpack_from(footer)
    return last(len(id3v1) + size + _APE_FOOTER.size * bool(flags & _APE_HAS_HEADER))


def _write_file(header: bytes, tail: bytes, array: DecodedArray, sink: Sink) -> None:
    try:
        blocks, _ = _read_metadata(Source(io.BytesIO(header)))
    except InputError:
        raise CorruptError("the stored FLAC metadata is damaged") from None
    n_declared_rows = declared_rows(blocks[0][1])
    is_cut = array.spec.shape[:1] not in ((None,), (n_declared_rows,))
    if is_cut or (array.excerpt and not n_declared_rows):
        blocks = _of_excerpt(blocks, array.excerpt.start if array.excerpt else 0)
    sink.write(header[: id3_size(lambda n_bytes: header[:n_bytes])] + b"fLaC")
    start = sink.position
    sink.write(_joined(blocks))
    info, frame_sizes = _write_frames(array, sink)
    sink.write(tail)
    blocks = [(kind, _seek_table(body, info, frame_sizes) if kind == _SEEKTABLE else body) for kind, body in blocks]
    sink.patch(start, _joined([(_STREAMINFO, info or blocks[0][1]), *blocks[1:]]))


def _of_excerpt(blocks: list[Block], first_row: int) -> list[Block]:
    """Without those whose times belong to the uncut recording, and with the time reference that ffmpeg copies moved."""

    def moved(match: re.Match[bytes]) -> bytes:
        if int.from_bytes(match[1], "little") != len(match[2] + match[3]):  # Not a whole comment.
            return match[0]
        comment = match[2] + b"%d" % (int(match[3]) + first_row)
        return len(comment).to_bytes(4, "little") + comment

    return [
        (kind, _TIME_REFERENCE.sub(moved, body) if kind == _VORBIS_COMMENT else body)
        for kind, body in blocks
        if kind != _CUESHEET and not (kind == _APPLICATION and body.startswith(_FOREIGN_METADATA))
    ]


def _read_metadata(source: Source) -> tuple[list[Block], int]:
    source.read(id3_size(source.peek) + len(b"fLaC"))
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


def _write_frames(array: DecodedArray, sink: Sink) -> tuple[bytes, list[int]]:
    """Returns the new STREAMINFO (empty if there were no samples) and the size of each frame."""
    subtype = libsndfile.subtype_of(array.spec) or ""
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
            points.append(_SEEK_POINT.pack(first, offset, min(n_frame_samples, declared_rows(info) - first)))
    return (b"".join(points) + _PLACEHOLDER * (n_points + 1 - len(points)))[: len(old)]
