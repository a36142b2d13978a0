"""A reader written from docs/format.md alone, which shares no code with the container."""

import io
import itertools
import math
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import zstandard
from forging import smooth

import nnlpzip
from nnlpzip.container.payloads import decode_frame

WIDE = ("i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
TYPES = dict(enumerate(["?", "i1", "u1", *("<" + name for name in WIDE), *(">" + name for name in WIDE)], 2))


def varint(data):
    value = 0
    for shift in itertools.count(0, 7):
        value |= ((byte := data.read(1)[0]) & 127) << shift
        if byte < 128:
            return value


def records(blob):
    data = io.BytesIO(blob)
    for number in itertools.count():
        start = data.tell()
        assert data.read(4) == b"\x8eNZ\x02"
        word, _, found = varint(data), varint(data), varint(data)
        body = data.read(word >> 4)
        assert (found, zlib.crc32(blob[start : data.tell()])) == (number, *struct.unpack("<I", data.read(4)))
        yield word & 7, data.tell() - start, io.BytesIO(body)
        if word & 8:
            assert not data.read()
            return


def frame(body):
    """The tile's number, its first row, the index of its first value, and its values."""
    dtype, flags = np.dtype(TYPES[varint(body)]), varint(body)
    shape = [varint(body) for _ in range(flags >> 5)]
    tile, number = ([varint(body) for _ in shape], varint(body)) if flags & 4 else (shape.copy(), 0)
    if flags & 16:
        body.read(varint(body)), varint(body), varint(body)
    if flags & 2 and body.read(6)[5] >> 2 & 7:
        varint(body), varint(body)
    first_row, shape[0] = (shape[0], tile[0]) if flags & 8 else (0, shape[0])
    grid = [math.ceil(size / side) for size, side in zip(shape, tile, strict=True)]
    corner = np.multiply(np.unravel_index(number % math.prod(grid), grid, "F" if flags & 1 else "C"), tile)
    sides = tuple(np.minimum(tile, shape - corner).tolist())
    corner[0] += first_row
    payload = bytes([body.read(1)[0] % 16]) + body.read()
    return number, first_row, corner, decode_frame(payload, sides, dtype)


def check_stream(blob, expected):
    result, entries = np.full_like(expected, -1), []
    *others, (last_type, n_index_bytes, index) = records(blob)
    for kind, n_bytes, body in others:
        entries.append(n_bytes << 3 | kind)
        if kind == 0:
            *place, corner, values = frame(body)
            result[tuple(map(slice, corner, corner + values.shape))] = values
            entries += place
    assert np.array_equal(result, expected)
    assert (last_type, [varint(index) for _ in entries]) == (5, entries)
    assert index.read() == struct.pack("<Q", len(blob) - n_index_bytes)


@pytest.mark.parametrize("order", ["C", "F"])
def test_tiles(small_frames, order):
    blob = nnlpzip.compress(smooth(31, 41, 23, dtype=">f4").copy(order), snr=30)
    check_stream(blob, nnlpzip.decompress(blob))


def test_an_array_of_unknown_length(cli, small_frames):
    values = smooth(150, 200)
    check_stream(cli("c", "--raw", "f32", "--channels", 200, "--lossless", stdin=values.tobytes()).stdout, values)


def test_a_member_of_an_archive(cli, work):
    Path("note").write_bytes(text := b"some words " * 50)
    (start, part, end, _), status = records(cli("c", "-r", "note", "-c").stdout), Path("note").stat()
    assert [kind for kind, _, _ in (start, part, end)] == [2, 1, 3]
    assert start[2].read(7) == b"\2\4note\0"
    assert (varint(start[2]), varint(start[2])) == (status.st_mode & 0o7777, 2 * status.st_mtime_ns)
    assert (part[2].read(1), zstandard.decompress(part[2].read())) == (b"\1", text)
    assert (varint(end[2]), varint(end[2]), end[2].read()) == (4, len(text), struct.pack("<I", zlib.crc32(text)))
