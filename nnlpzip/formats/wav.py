"""WAV, RF64 and RIFX, in one pass and without seeking. Everything but the samples is kept byte for byte."""

import io
from collections.abc import Iterator
from dataclasses import replace

from nnlpzip.container.parts import ArraySpec, DecodedPart, Part
from nnlpzip.errors import CorruptError, InputError
from nnlpzip.formats.base import Intake
from nnlpzip.formats.pcm import AUDIO, padding_in_use, recording_spec, with_padding, without_padding
from nnlpzip.formats.plain import array_at, concatenate, next_array, next_bytes, row_bytes, write_array
from nnlpzip.formats.wav_header import NO_SIZE, WavHeader
from nnlpzip.streams import Sink, Source
from nnlpzip.wire import Reader, Writer

_PIPE_PROBE_BYTES = 1 << 16  # How much of a pipe is checked against the padding that its header declares.


def split(source: Source, intake: Intake) -> Iterator[Part]:
    header = WavHeader.parse(source.peek)
    kind, width, n_padding_bits, n_channels, rate = header.encoding()
    source.read(len(header.data))
    size = _data_size(header, source)
    n_rows = None if size is None else size // (width * n_channels)
    spec = recording_spec(kind, width, header.order, None if source.size is None else n_rows, n_channels, rate)
    n_padding_bits = _true_padding(source, spec, n_padding_bits, n_rows)
    description = Writer([n_padding_bits])
    keeps_sizes = not header.is_open_ended or intake.target_for(spec.name).metric == "lossless"
    intake.verbatim = n_rows is not None and keeps_sizes
    description.varint(n_rows + 1 if n_rows is not None and keeps_sizes else 0)
    yield bytes(description) + header.data
    yield without_padding(array_at(source, spec, AUDIO, most_rows=n_rows), n_padding_bits)
    yield from source.chunks()


def restore(parts: Iterator[DecodedPart], sink: Sink) -> None:
    description = Reader(next_bytes(parts))
    n_padding_bits, n_original_rows = description.byte(), description.varint() - 1
    original = _parse_stored(bytes(description.rest()))
    array = with_padding(next_array(parts), n_padding_bits)
    if not array.spec.shape or not (n_row_bytes := row_bytes(array.spec)):
        raise CorruptError("a recording has no channels")
    header, n_rows = original, array.spec.shape[0]
    if n_rows is None or n_rows == n_original_rows:
        sink.write(header.data)
    else:
        if len(header.data) + n_rows * n_row_bytes + header.n_trailing_bytes >= NO_SIZE:
            header = header.as_rf64()
        sink.write(header.resized(n_rows, n_row_bytes, original.n_trailing_bytes))
    n_written_rows = write_array(array, sink) // n_row_bytes
    if n_written_rows == n_original_rows or not (n_rows is not None or sink.seekable):
        concatenate(parts, sink)  # With its old sizes, the header needs what followed exactly as it was.
        return
    sink.write(bytes(n_written_rows * n_row_bytes % 2))
    n_trailing_bytes = _write_other_chunks(parts, sink, original, n_row_bytes)
    if sink.seekable:
        sink.patch(0, header.resized(n_written_rows, n_row_bytes, min(n_trailing_bytes, original.n_trailing_bytes)))


def _data_size(header: WavHeader, source: Source) -> int | None:
    """How many bytes of samples to expect; None for all that a pipe brings."""
    size = header.sizes[1]
    if source.size is None:
        return None if header.is_open_ended else size
    n_left = source.size - source.position
    if header.is_open_ended or size > n_left:
        return n_left
    return size if header.is_rf64 else size + ((n_left - size) >> 32 << 32)  # Past 4 GiB, the size has wrapped.


def _true_padding(source: Source, spec: ArraySpec, n_declared_bits: int, n_rows: int | None) -> int:
    """Headers do not always tell the truth. A file is checked whole, and a pipe at its start."""
    if not n_declared_bits:
        return 0
    start, probe = source.position, source
    if source.size is None:
        probe = Source(io.BytesIO(source.peek(_PIPE_PROBE_BYTES)))
    n_left = ((probe.size or 0) - probe.position) // row_bytes(spec)
    n_rows = n_left if n_rows is None else min(n_rows, n_left)
    array = array_at(probe, replace(spec, shape=(n_rows, *spec.shape[1:])), AUDIO)
    n_bits = padding_in_use(array, n_declared_bits)
    source.seek(start)
    return n_bits


def _parse_stored(data: bytes) -> WavHeader:
    try:
        header = WavHeader.parse(lambda n_bytes: data[:n_bytes])
    except InputError:
        raise CorruptError("the stored WAV header is damaged") from None
    if header.data != data:
        raise CorruptError("the stored WAV header has bytes left over")
    return header


def _write_other_chunks(parts: Iterator[DecodedPart], sink: Sink, original: WavHeader, n_row_bytes: int) -> int:
    """Write what followed the samples, less the partial row and pad byte that belonged to their old length."""
    start, data_size = sink.position, original.sizes[1]
    n_spare_bytes = data_size % n_row_bytes + data_size % 2
    if not isinstance(first := next(parts, b""), bytes):
        raise CorruptError("a WAV file holds a second array")
    if len(first) >= n_row_bytes or len(first) == n_spare_bytes + original.n_trailing_bytes:
        sink.write(first[n_spare_bytes:])  # Otherwise the recording broke off in the middle of a row.
    concatenate(parts, sink)
    return sink.position - start
