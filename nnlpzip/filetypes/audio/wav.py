"""WAV, RF64 and RIFX, in one pass and without seeking. Everything but the samples is kept byte for byte."""

import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.container.parts import ArraySpec, DecodedArray, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.filetypes.audio.bitstreams import check_recording
from nnlpzip.filetypes.audio.id3 import id3_size
from nnlpzip.filetypes.audio.pcm import AUDIO, padding_in_use, recording_spec, with_padding, without_padding
from nnlpzip.filetypes.audio.wav_excerpt import WavExcerpt
from nnlpzip.filetypes.audio.wav_header import (
    ENDING_BYTES,
    MAX_CHUNKS,
    MAX_HEADER_BYTES,
    NO_SIZE,
    WavHeader,
    channel_names,
    check_ending,
    read_encoding,
)
from nnlpzip.filetypes.audio.wav_pipe import PROBE_BYTES, PipedRecording
from nnlpzip.filetypes.base import Intake, Outlet, StoreExactly
from nnlpzip.filetypes.plain import array_at, concatenate, next_array, next_bytes, row_bytes, value_bytes, write_array
from nnlpzip.system.streams import Sink, Source

_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_MAX_CHANNELS = 0xFFFF // 8  # So that a row's size fits its field.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    n_tag_bytes = id3_size(source.peek)
    header = WavHeader.parse(lambda n_bytes: source.peek(n_tag_bytes + n_bytes)[n_tag_bytes:])
    start = n_tag_bytes + len(header.data)
    if start > MAX_HEADER_BYTES:
        raise StoreExactly("it has too many bytes before its samples")
    kind, width, n_padding_bits, n_channels, rate = read_encoding(header.body(b"fmt "), header.order)
    size = _data_size(header, None if source.size is None else source.size - start)
    n_rows = None if size is None else size // (width * n_channels)
    spec = recording_spec(kind, width, header.order, None if source.size is None else n_rows, n_channels, rate)
    is_lossless = all(target.metric == "lossless" for target in intake.target_for(spec.name).all_targets)
    pipe = None
    if source.size is None:
        pipe = PipedRecording(source, start, spec, n_rows, has_padding=bool(n_padding_bits))
        probe = pipe.beginning()
        if header.is_open_ended and source.ended:
            check_ending(source.peek(start + PROBE_BYTES)[start:][-ENDING_BYTES:], header.order)
    else:
        _check_one_run(source, header, range(start, start + (size or 0)))
        source.seek(start)
        probe = array_at(source, spec, AUDIO)
    check_recording(probe)
    n_padding_bits = padding_in_use(probe, n_padding_bits) if n_padding_bits else 0  # A header may be wrong.
    del probe  # Of a pipe, it holds a copy.
    keeps_sizes = n_rows is not None and (is_lossless or not header.is_open_ended)
    intake.verbatim = keeps_sizes
    source.seek(0)
    head = source.read(start)
    if n_rows is not None and not keeps_sizes:
        intake.lossless_first_part = _first_part(n_padding_bits, n_rows, head)
    yield _first_part(n_padding_bits, n_rows if keeps_sizes else None, head)
    array = pipe.whole(may_be_bitstream=is_lossless) if pipe else array_at(source, spec, AUDIO)
    traits = replace(AUDIO, channel_names=channel_names(header.body(b"fmt "), header.order, n_channels))
    yield replace(without_padding(array, n_padding_bits), traits=traits)
    if pipe and pipe.n_rows_read != n_rows:  # It ended early, and will be restored with true sizes.
        intake.verbatim = False
    yield from source.chunks()


def _first_part(n_padding_bits: int, n_rows: int | None, head: bytes) -> bytes:
    """The sizes in `head` are kept for `n_rows`, and mended for any other number."""
    description = Writer([n_padding_bits])
    description.varint(0 if n_rows is None else n_rows + 1)
    return bytes(description) + head


def restore(parts: Iterator[DecodedPart], sink: Sink, outlet: Outlet) -> None:
    description = Reader(next_bytes(parts))
    n_padding_bits = description.byte()
    n_original_rows = description.varint() - 1
    tags, header = _parse_stored(bytes(description.rest()))
    array = with_padding(next_array(parts), n_padding_bits)
    sink.write(tags)
    if array.excerpt and header.n_trailing_bytes and not sink.seekable:  # Those chunks may change their size.
        with sink.as_path() as path, path.open("wb") as stream:
            _write_file(header, n_original_rows, array, parts, Sink(stream))
    else:
        _write_file(header, n_original_rows, array, parts, sink)


def can_convert(spec: ArraySpec) -> bool:
    has_fields = 0 < spec.sample_rate <= NO_SIZE and 0 < _n_channels(spec) <= _MAX_CHANNELS
    return spec.dtype.kind in "iuf" and spec.dtype.itemsize <= 8 and len(spec.shape) in (1, 2) and has_fields


def _n_channels(spec: ArraySpec) -> int:
    return (*spec.shape, 1, 1)[1] or 0


def convert(array: DecodedArray, sink: Sink) -> None:
    """Write a recording of any other format as a plain WAV."""
    spec = array.spec
    if not can_convert(spec):
        raise CorruptError("a recording does not match its description")
    is_signed_byte = spec.dtype == np.int8  # WAV's bytes are unsigned.
    dtype = np.dtype(np.uint8) if is_signed_byte else spec.dtype.newbyteorder("<")
    slabs = ((region, slab.astype(dtype, copy=False)) for region, slab in array.slabs)
    if is_signed_byte:
        slabs = ((region, slab ^ 0x80) for region, slab in slabs)
    header = WavHeader.plain(dtype.kind, value_bytes(spec), _n_channels(spec), spec.sample_rate)
    _write_file(header, -1, DecodedArray(replace(spec, dtype=dtype), slabs), iter(()), sink)


def _write_file(
    original: WavHeader, n_original_rows: int, array: DecodedArray, rest: Iterator[DecodedPart], sink: Sink
) -> None:
    if not array.spec.shape or not (n_row_bytes := row_bytes(array.spec)):
        raise CorruptError("a recording has no channels")
    start = sink.position
    header = original
    n_rows = array.spec.shape[0]
    excerpt = None
    if array.excerpt and not (array.excerpt.start == 0 and array.excerpt.stop >= n_original_rows >= 0):
        excerpt = WavExcerpt(array.excerpt, array.spec.sample_rate, header.order)
        header = WavHeader.of(header.data[:_RIFF_HEADER_BYTES] + excerpt.chunks(header.data[_RIFF_HEADER_BYTES:]))
    if n_rows is None or n_rows == n_original_rows:
        sink.write(header.data)
    else:
        if len(header.data) + n_rows * n_row_bytes + original.n_trailing_bytes >= NO_SIZE:
            header = header.as_rf64()
        sink.write(header.resized(n_rows, n_row_bytes, original.n_trailing_bytes))
    n_written_rows = write_array(array, sink) // n_row_bytes
    if n_written_rows == n_original_rows or not (n_rows is not None or sink.seekable):
        concatenate(rest, sink)  # With its old sizes, the header needs what followed exactly as it was.
        return
    sink.write(bytes(n_written_rows * n_row_bytes % 2))
    n_trailing_bytes = _write_other_chunks(rest, sink, original, n_row_bytes, excerpt)
    if sink.seekable:
        sink.patch(start, header.resized(n_written_rows, n_row_bytes, n_trailing_bytes))


def _data_size(header: WavHeader, n_left: int | None) -> int | None:
    """How many bytes of samples to expect; None for all that a pipe brings. `n_left` follow the header in a file."""
    size = header.sizes[1]
    if n_left is None:
        return None if header.is_open_ended else size
    if header.is_open_ended or size > n_left:
        return n_left
    return size if header.is_rf64 else size + ((n_left - size) >> 32 << 32)  # Past 4 GiB, the size has wrapped.


def _check_one_run(source: Source, header: WavHeader, samples: range) -> None:
    """That those bytes of the file are all its samples, and nothing else."""
    if header.is_open_ended:
        source.seek(max(samples.start, samples.stop - ENDING_BYTES))
        check_ending(source.read(ENDING_BYTES), header.order)
    position = samples.stop
    size = header.sizes[1]
    for _ in range(MAX_CHUNKS):
        source.seek(position)
        if size % 2 and not source.peek(1).isalpha():  # Some writers leave out the pad byte.
            source.read(1)
        head = source.read(_CHUNK_HEADER_BYTES)
        if len(head) < _CHUNK_HEADER_BYTES:
            return
        name, size = struct.unpack(header.order + "4sI", head)
        if size and (name in (b"data", b"slnt") or source.peek(4) == b"wavl"):
            raise StoreExactly("its samples lie in several chunks")
        position = source.position + size


def _parse_stored(data: bytes) -> tuple[bytes, WavHeader]:
    """Any ID3 tags, and the header."""
    try:
        tags = data[: id3_size(lambda n_bytes: data[:n_bytes])]
        header = WavHeader.of(data[len(tags) :])
    except InputError:
        raise CorruptError("the stored WAV header is damaged") from None
    if tags + header.data != data:
        raise CorruptError("the stored WAV header has bytes left over")
    return tags, header


def _write_other_chunks(
    parts: Iterator[DecodedPart], sink: Sink, original: WavHeader, n_row_bytes: int, excerpt: WavExcerpt | None
) -> int:
    """Write what followed the samples, less the partial row and pad byte that belonged to their old length.

    Returns how much of it lies inside the RIFF chunk.
    """
    start = sink.position
    data_size = original.sizes[1]
    n_spare_bytes = data_size % n_row_bytes + data_size % 2
    n_declared_bytes = original.n_trailing_bytes
    if not isinstance(first := next(parts, b""), bytes):
        raise CorruptError("a WAV file holds a second array")
    if len(first) >= n_row_bytes or len(first) == n_spare_bytes + n_declared_bytes:  # Or it broke off within a row.
        chunks = first[n_spare_bytes:]
        moved = excerpt.chunks(chunks) if excerpt else chunks
        n_declared_bytes = max(n_declared_bytes + len(moved) - len(chunks), 0)
        sink.write(moved)
    concatenate(parts, sink)
    return min(sink.position - start, n_declared_bytes)
