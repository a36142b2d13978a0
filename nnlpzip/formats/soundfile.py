"""AIFF, CAF, AU, Wave64 and the other lossless formats of libsndfile.

libsndfile says where the samples lie, and every other byte is kept. Only packed samples, and a recording that is
cut to another length, go into a file that libsndfile writes anew, with the same tags.
"""

import contextlib
import json
from collections.abc import Iterator

import numpy as np
import soundfile

from nnlpzip.container.parts import ArraySource, DecodedArray, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.formats import libsndfile
from nnlpzip.formats.base import Intake, StoreExactly
from nnlpzip.formats.pcm import AUDIO, padding_in_use, with_padding, without_padding
from nnlpzip.formats.plain import array_at, blocks, concatenate, next_bytes, row_bytes, write_array
from nnlpzip.streams import Sink, Source

# libsndfile takes all the rest of these files for samples, whatever their headers say.
_READ_TO_THE_END = ("SVX", "MAT4", "MAT5", "MPC2K", "AVR")
_FORMATS = ("AIFF", "AU", "CAF", "HTK", "IRCAM", "NIST", "PAF", "PVF", "VOC", "W64", *_READ_TO_THE_END)
_TAGS = ("title", "copyright", "software", "artist", "comment", "date", "album", "license", "tracknumber", "genre")
_MAX_PADDING_BITS = 7
_MAX_HEADER_BYTES = 1 << 20
_W64_CHUNK_HEADER_BYTES = 24


def split(source: Source, intake: Intake) -> Iterator[Part]:
    with libsndfile.open_recording(source.as_path()) as (recording, stream):
        if recording.format not in _FORMATS or (recording.subtype == "ALAC_16" and recording.channels > 2):
            raise StoreExactly(f"{recording.format_info} like this could not be written again faithfully")
        description = [recording.format, recording.subtype, recording.copy_metadata()]
        if recording.subtype == "ALAC_16" or (recording.format, recording.subtype) == ("PAF", "PCM_24"):
            intake.verbatim = False
            yield json.dumps([*description, 0, None]).encode()
            yield libsndfile.decoded_array(recording)
            return
        start = stream.tell()  # Opening leaves the file at the first sample.
        array = _array_in_place(source, start, recording)
    n_rows = array.spec.shape[0] or 0
    n_padding_bits = 0 if array.spec.dtype.kind == "f" else padding_in_use(array, _MAX_PADDING_BITS)
    source.seek(0)
    yield json.dumps([*description, n_padding_bits, n_rows], separators=(",", ":")).encode()
    yield from source.chunks(start)
    yield without_padding(array, n_padding_bits)
    yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink) -> None:
    file_format, subtype, tags, n_padding_bits, n_rows = _parse_description(next_bytes(parts))
    header = bytearray()
    while isinstance(part := next(parts, None), bytes):
        header += part
        if len(header) > 256 * _MAX_HEADER_BYTES:
            raise CorruptError("a recording's header is too long")
    if part is None or not part.spec.shape:
        raise CorruptError("a recording has no samples")
    array = with_padding(part, n_padding_bits)
    if n_rows is not None and array.spec.shape[0] == n_rows:
        sink.write(header)
        write_array(array, sink)
        concatenate(parts, sink)
    else:
        _write_anew(array, sink, file_format, subtype, tags)


def _array_in_place(source: Source, start: int, recording: libsndfile.Recording) -> ArraySource:
    """The samples as they lie in the file, in the byte order that gives the values that libsndfile reads."""
    if start > 256 * _MAX_HEADER_BYTES:
        raise StoreExactly("it has too many bytes before its samples")
    decoded = libsndfile.decoded_array(recording)
    n_rows = _declared_rows(source.peek(min(start, _MAX_HEADER_BYTES)), recording, row_bytes(decoded.spec))
    candidates = []
    for order in "<>":
        source.seek(start)
        candidates.append(array_at(source, libsndfile.spec_of(recording, n_rows, order), AUDIO))
    with contextlib.suppress(InputError):
        for region in blocks(candidates[0].spec):
            expected, position, matches = decoded.read(region), source.position, []
            for candidate in candidates:
                source.seek(position)
                if np.array_equal(candidate.read(region), expected, equal_nan=True):
                    matches.append(candidate)
            candidates = matches
            if len(matches) < 2 or expected.itemsize == 1:  # Silence reads the same in both orders.
                break
        if candidates:
            return candidates[0]
    raise StoreExactly("its samples do not lie where libsndfile finds them")


def _declared_rows(header: bytes, recording: libsndfile.Recording, n_row_bytes: int) -> int:
    n_rows: int = recording.frames
    if recording.format == "W64":  # Other chunks may follow the samples, and libsndfile reads on into them.
        size = int.from_bytes(header[-8:], "little") - _W64_CHUNK_HEADER_BYTES
        return min(n_rows, size // n_row_bytes) if size > 0 else n_rows
    if recording.format in _READ_TO_THE_END:
        lengths = [(length % 2**32).to_bytes(4) for length in (n_rows, n_rows * n_row_bytes)]
        if not any(length in header or length[::-1] in header for length in lengths):
            raise StoreExactly("it holds more than the samples that its header declares")
    return n_rows


def _parse_description(data: bytes) -> tuple[str, str, dict[str, str], int, int | None]:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(data):
            case [str(name), str(subtype), dict(tags), int(n_padding_bits), int() | None as n_rows]:
                are_tags = all(key in _TAGS and isinstance(text, str) for key, text in tags.items())
                if name in _FORMATS and are_tags and 0 <= n_padding_bits <= _MAX_PADDING_BITS:
                    return name, subtype, tags, n_padding_bits, n_rows
    raise CorruptError("the description of a recording is damaged")


def _write_anew(array: DecodedArray, sink: Sink, file_format: str, subtype: str, tags: dict[str, str]) -> None:
    with (
        sink.as_path() as path,
        path.open("w+b") as stream,
        libsndfile.create_recording(stream.fileno(), array.spec, file_format, subtype) as recording,
    ):
        for key, text in tags.items():
            with contextlib.suppress(soundfile.LibsndfileError, UnicodeError):  # It reads more tags than it writes.
                setattr(recording, key, text)
        for _, slab in array.slabs:
            libsndfile.write_samples(recording, slab)
