"""AIFF, CAF, AU, Wave64 and the other lossless formats of libsndfile.

libsndfile says where the samples lie, and every other byte is kept. Only packed samples, and a recording that is
cut to another length, go into a file that libsndfile writes anew, with the same tags.
"""

import contextlib
import json
from collections.abc import Iterator

import numpy as np
import soundfile

from nnlpzip.container.parts import ArraySource, ArraySpec, DecodedArray, DecodedPart, Part, Region, blocks
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.audio import layouts, libsndfile, wav, wave64
from nnlpzip.filetypes.audio.bitstreams import SCAN_VALUES, check_recording
from nnlpzip.filetypes.audio.pcm import AUDIO, padding_in_use, with_padding, without_padding
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.plain import array_at, concatenate, next_bytes, row_bytes, value_bytes, write_array
from nnlpzip.system.streams import Sink, Source

_FORMATS = ("AIFF", "AU", "CAF", "HTK", "IRCAM", "NIST", "PAF", "PVF", "VOC", "W64", *layouts.READ_TO_THE_END)
_TAGS = ("title", "copyright", "software", "artist", "comment", "date", "album", "license", "tracknumber", "genre")
_MAX_PADDING_BITS = 7
_MAX_HEADER_BYTES = 1 << 20
_MAX_LEADING_BYTES = 1 << 28


def split(source: Source, intake: Intake) -> Iterator[Part]:
    path = source.as_path()
    if source.peek(len(wave64.SIGNATURE)) == wave64.SIGNATURE:
        start, spec = wave64.locate_samples(source)
        if (subtype := libsndfile.subtype_of(spec)) is None:
            raise StoreExactly(f"its samples of {8 * value_bytes(spec)} bits could not be written again faithfully")
        yield from _parts_in_place(source, start, spec, ["W64", subtype, {}])
        return
    with libsndfile.open_recording(path) as (recording, stream):
        if recording.format not in _FORMATS or (recording.subtype == "ALAC_16" and recording.channels > 2):
            raise StoreExactly(f"{recording.format_info} like this could not be written again faithfully")
        description = [recording.format, recording.subtype, recording.copy_metadata()]
        if recording.subtype == "ALAC_16" or (recording.format, recording.subtype) == ("PAF", "PCM_24"):
            _check_packed(source, recording)
            intake.verbatim = False
            yield json.dumps([*description, 0, None]).encode()
            yield libsndfile.decoded_array(recording)
            return
        start = stream.tell()  # Opening leaves the file at the first sample.
        spec = _proven_spec(source, start, recording)
    yield from _parts_in_place(source, start, spec, description)


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    file_format, subtype, tags, n_padding_bits, n_rows = _parse_description(next_bytes(parts))
    header = bytearray()
    while isinstance(part := next(parts, None), bytes):
        header += part
        if len(header) > _MAX_LEADING_BYTES:
            raise CorruptError("a recording's header is too long")
    if part is None or not part.spec.shape:
        raise CorruptError("a recording has no samples")
    array = with_padding(part, n_padding_bits)
    if outlet.as_wav:
        wav.convert(array, sink)
        outlet.notes.append(f"written as WAV, without the tags of the {file_format} that was compressed")
    elif n_rows is not None and array.spec.shape[0] == n_rows:
        sink.write(header)
        write_array(array, sink)
        concatenate(parts, sink)
    else:
        _write_anew(array, sink, file_format, subtype, tags)


def _parts_in_place(source: Source, start: int, spec: ArraySpec, description: list[object]) -> Iterator[Part]:
    if start > _MAX_LEADING_BYTES:
        raise StoreExactly("it has too many bytes before its samples")
    source.seek(start)
    array = array_at(source, spec, AUDIO)
    check_recording(array)
    n_padding_bits = 0 if spec.dtype.kind == "f" else padding_in_use(array, _MAX_PADDING_BITS)
    source.seek(0)
    yield json.dumps([*description, n_padding_bits, spec.shape[0]], separators=(",", ":")).encode()
    yield from source.chunks(start)
    yield without_padding(array, n_padding_bits)
    yield from source.chunks()


def _check_packed(source: Source, recording: libsndfile.Recording) -> None:
    libsndfile.check_writable(recording)
    if recording.format == "CAF":
        layouts.check_caf_chunks(source)
    with libsndfile.open_recording(source.as_path()) as (second_reading, _):
        check_recording(libsndfile.decoded_array(second_reading))


def _proven_spec(source: Source, start: int, recording: libsndfile.Recording) -> ArraySpec:
    """The samples as they lie in the file, in the byte order that gives every value that libsndfile reads."""
    decoded = libsndfile.decoded_array(recording)
    header = source.peek(min(start, _MAX_HEADER_BYTES))
    n_rows = layouts.declared_rows(header, recording, row_bytes(decoded.spec))
    source.seek(start)
    candidates = [array_at(source, libsndfile.spec_of(recording, n_rows, order), AUDIO) for order in "<>"]
    with contextlib.suppress(InputError):
        for region in blocks(candidates[0].spec, SCAN_VALUES):
            expected = decoded.read(region)
            position = source.position
            candidates = [one for one in candidates if _reads_as(one, source, position, region, expected)]
            if not candidates:
                break
        if candidates:
            return candidates[0].spec
    raise StoreExactly("its samples do not lie where libsndfile finds them")


def _reads_as(array: ArraySource, source: Source, position: int, region: Region, expected: np.ndarray) -> bool:
    source.seek(position)
    values = array.read(region)
    return np.array_equal(values, expected) or np.array_equal(values, expected, equal_nan=True)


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
