"""Keeps the times in a WAV's chunks true when only some of its rows are restored."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_CHUNK_HEADER_BYTES = 8
_OF_THE_WHOLE = (b"PEAK", b"levl", b"MD5 ", b"plst", b"acid")  # Peaks, a checksum, a playlist and a count of beats.
_TIME_REFERENCE_OFFSET = 338
_SAMPLER_HEADER_BYTES = 36
_LOOP_COUNT_OFFSET = 28
_IXML_TIMES = (
    (b"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_HI", b"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO", b"TIMESTAMP_SAMPLE_RATE"),
    (b"BWF_TIME_REFERENCE_HIGH", b"BWF_TIME_REFERENCE_LOW", b"FILE_SAMPLE_RATE"),
)


@dataclass(frozen=True)
class WavExcerpt:
    rows: range
    sample_rate: int
    order: str  # The file's: "<" or ">".

    def chunks(self, data: bytes) -> bytes:
        """A run of chunks as the excerpt needs them. Whatever follows the last whole chunk is unchanged."""
        edits = {b"bext": self._bext, b"iXML": self._ixml, b"cue ": self._cues, b"smpl": self._loops}
        result = bytearray()
        position = 0
        while position + _CHUNK_HEADER_BYTES <= len(data):
            name, size = struct.unpack_from(self.order + "4sI", data, position)
            start = position + _CHUNK_HEADER_BYTES
            if not name.strip(b"\0") or name == b"data" or start + size > len(data):
                break
            end = start + size
            if size % 2 and not data[end : end + 1].isalpha():  # Some writers leave out the pad byte.
                end += 1
            if name in edits:
                body = edits[name](data[start : start + size])
                result += struct.pack(self.order + "4sI", name, len(body)) + body + bytes(len(body) % 2)
            elif name not in _OF_THE_WHOLE:
                result += data[position:end]
            position = end
        return bytes(result) + data[position:]

    def _bext(self, body: bytes) -> bytes:
        halves = struct.Struct(self.order + "II")
        if len(body) < _TIME_REFERENCE_OFFSET + halves.size:
            return body
        low, high = halves.unpack_from(body, _TIME_REFERENCE_OFFSET)
        high, low = _later(high, low, self.rows.start)
        return body[:_TIME_REFERENCE_OFFSET] + halves.pack(low, high) + body[_TIME_REFERENCE_OFFSET + halves.size :]

    def _ixml(self, body: bytes) -> bytes:
        for high_tag, low_tag, rate_tag in _IXML_TIMES:
            low = _number(body, low_tag)
            if low is not None:
                rate = _number(body, rate_tag) or self.sample_rate
                n_samples = round(self.rows.start * rate / self.sample_rate)
                high, low = _later(_number(body, high_tag) or 0, low, n_samples)
                body = _with_number(body, high_tag, high)
                body = _with_number(body, low_tag, low)
        before, _, rest = body.partition(b"<SYNC_POINT_LIST>")  # Its points count from the start of the file.
        _, closing, after = rest.partition(b"</SYNC_POINT_LIST>")
        return before + after if closing else body

    def _cues(self, body: bytes) -> bytes:
        layout = struct.Struct(self.order + "II12sI")
        if len(body) < 4:
            return body
        (n_points,) = struct.unpack_from(self.order + "I", body)
        points = []
        for number, position, place, row in _records(layout, body[4:], n_points):
            if row in self.rows:
                points.append(layout.pack(number, max(position - self.rows.start, 0), place, row - self.rows.start))
        return struct.pack(self.order + "I", len(points)) + b"".join(points)

    def _loops(self, body: bytes) -> bytes:
        layout = struct.Struct(self.order + "8sII8s")
        if len(body) < _SAMPLER_HEADER_BYTES:
            return body
        (n_loops,) = struct.unpack_from(self.order + "I", body, _LOOP_COUNT_OFFSET)
        loops = []
        for kind, first, last, playing in _records(layout, body[_SAMPLER_HEADER_BYTES:], n_loops):
            if first in self.rows and last in self.rows:
                loops.append(layout.pack(kind, first - self.rows.start, last - self.rows.start, playing))
        header = bytearray(body[:_SAMPLER_HEADER_BYTES])
        struct.pack_into(self.order + "I", header, _LOOP_COUNT_OFFSET, len(loops))
        return bytes(header) + b"".join(loops) + body[_SAMPLER_HEADER_BYTES + n_loops * layout.size :]


def _later(high: int, low: int, n_samples: int) -> tuple[int, int]:
    """A count of samples that is kept as two 32-bit halves, moved on."""
    return divmod(((high << 32) + low + n_samples) % 2**64, 2**32)


def _records(layout: struct.Struct, data: bytes, n_declared: int) -> Iterator[tuple[Any, ...]]:
    n_records = min(n_declared, len(data) // layout.size)
    return layout.iter_unpack(data[: n_records * layout.size])


def _element(tag: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"(<%b>\s*)(\d{1,20})(?=\s*<)" % tag)


def _number(xml: bytes, tag: bytes) -> int | None:
    match = _element(tag).search(xml)
    return int(match[2]) if match else None


def _with_number(xml: bytes, tag: bytes, number: int) -> bytes:
    """Some recorders pad numbers with zeros to a fixed width, which is kept."""

    def replaced(match: re.Match[bytes]) -> bytes:
        width = len(match[2]) if match[2].startswith(b"0") else 0
        return match[1] + b"%0*d" % (width, number)

    return _element(tag).sub(replaced, xml)
