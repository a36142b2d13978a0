"""Reads the header of a RIFF, RIFX or RF64 recording, and rewrites its sizes for another length."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from nnlpzip.errors import InputError
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.limits import MAX_PART_BYTES

MAX_HEADER_BYTES = MAX_PART_BYTES - 64
MAX_CHUNKS = 256  # Before the samples.
NO_SIZE = 0xFFFFFFFF
ENDING_BYTES = 1 << 20  # How much `check_ending` is shown.
_TRAILING_CHUNK = re.compile(rb"(LIST|id3 |ID3 |cue |smpl|acid|bext|iXML)(....)", re.DOTALL)
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
# What follows the format's number in the GUID of an extensible format: the usual one, and that of Ambisonics.
_GUID_TAILS = ((0x0000, 0x0010, bytes.fromhex("800000aa00389b71")), (0x0721, 0x11D3, bytes.fromhex("8644c8c1ca000000")))
# The speakers of a channel mask, from its lowest bit, as FFmpeg spells them.
_SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR"
_STEREO_MASK = 0b11


@dataclass(frozen=True)
class WavHeader:
    """Everything up to the first sample."""

    data: bytes
    order: str  # "<" or ">"
    chunks: dict[bytes, slice]  # Where the body of the first chunk of each name lies.

    @classmethod
    def parse(cls, peek: Callable[[int], bytes]) -> "WavHeader":
        """`peek(n)` gives the file's first `n` bytes; none past the header are asked for."""
        order = ">" if peek(4) == b"RIFX" else "<"
        chunks: dict[bytes, slice] = {}
        position = 12
        for _ in range(MAX_CHUNKS):
            if len(head := peek(position + 8)) < position + 8:
                if re.search(rb"LIST....wavl", head, re.DOTALL):
                    raise StoreExactly("its samples lie in a list of several chunks")
                raise InputError("damaged WAV: it ends before its samples begin")
            name, size = struct.unpack_from(order + "4sI", head, position)
            position += 8
            if name == b"data":
                return cls(head, order, chunks)
            if position + size > MAX_HEADER_BYTES:
                break
            chunks.setdefault(name, slice(position, position + size))
            position += size
            if size % 2 and not _is_name(peek(position + 4)[position:]):  # Some writers leave out the pad byte.
                position += 1
        raise StoreExactly("it has too many or too large chunks before its samples")

    @classmethod
    def of(cls, data: bytes) -> "WavHeader":
        return cls.parse(lambda n_bytes: data[:n_bytes])

    @classmethod
    def plain(cls, kind: str, width: int, n_channels: int, rate: int) -> "WavHeader":
        """A header with nothing but the format, and sizes that are unknown."""
        tag = _FLOAT if kind == "f" else _PCM
        row_bytes = width * n_channels
        fmt = struct.pack("<HHIIHH", tag, n_channels, rate, min(rate * row_bytes, NO_SIZE), row_bytes, 8 * width)
        chunks = struct.pack("<4sI16s4sI", b"fmt ", len(fmt), fmt, b"data", NO_SIZE)
        return cls.of(struct.pack("<4sI4s", b"RIFF", NO_SIZE, b"WAVE") + chunks)

    def body(self, name: bytes) -> bytes:
        return self.data[self.chunks[name]] if name in self.chunks else b""

    @property
    def is_rf64(self) -> bool:
        return self.data[:4] in (b"RF64", b"BW64") and len(self.body(b"ds64")) >= 24

    @property
    def sizes(self) -> tuple[int, int]:
        """The declared sizes of the RIFF chunk and of the samples."""
        riff, data = struct.unpack(self.order + "II", self.data[4:8] + self.data[-4:])
        if self.is_rf64:
            long_riff, long_data = struct.unpack_from("<QQ", self.body(b"ds64"))
            return long_riff if riff == NO_SIZE else riff, long_data if data == NO_SIZE else data
        return riff, data

    @property
    def n_trailing_bytes(self) -> int:
        """What the header says will follow the samples and their pad byte."""
        riff, data = self.sizes
        return 0 if riff == NO_SIZE else max(0, riff + 8 - len(self.data) - data - data % 2)

    @property
    def is_open_ended(self) -> bool:
        """Whether the size is one that writers put when they do not know it: 0, about 2 GiB, or all ones."""
        size = self.sizes[1]
        is_placeholder = size == 0 or 0x7FFE0000 <= size <= 0x80000000 or 0xFFFE0000 <= size <= NO_SIZE or size >> 62
        return bool(is_placeholder) and self.n_trailing_bytes < 8

    def as_rf64(self) -> "WavHeader":
        """The same header with room for sizes past 4 GiB. RIFX has no such form."""
        if self.is_rf64 or self.order == ">":
            return self
        ds64 = b"ds64" + struct.pack("<I", 28) + bytes(28)
        return WavHeader.of(b"RF64" + self.data[4:12] + ds64 + self.data[12:])

    def resized(self, n_rows: int, row_bytes: int, n_trailing_bytes: int) -> bytes:
        """The header with true sizes; those that do not fit are marked unknown."""
        data_size = n_rows * row_bytes
        riff_size = len(self.data) - 8 + data_size + data_size % 2 + n_trailing_bytes
        header = bytearray(self.data)
        if self.is_rf64:
            struct.pack_into("<QQQ", header, self.chunks[b"ds64"].start, riff_size % 2**64, data_size, n_rows)
            riff_size = data_size = NO_SIZE
        fields = {4: riff_size, len(header) - 4: data_size}
        if len(self.body(b"fact")) >= 4:
            fields[self.chunks[b"fact"].start] = n_rows
        for position, value in fields.items():
            struct.pack_into(self.order + "I", header, position, min(value, NO_SIZE))
        return bytes(header)


def read_encoding(fmt: bytes, order: str) -> tuple[str, int, int, int, int]:
    """NumPy's letter for the samples, their bytes, their padding bits, the channels and the rate."""
    if len(fmt) < 16:
        raise StoreExactly("it has no format chunk before its samples")
    tag, n_channels, rate, _, row_bytes, n_bits = struct.unpack_from(order + "HHIIHH", fmt)
    width = -(-n_bits // 8)
    if tag == _EXTENSIBLE and len(fmt) >= 40:
        n_valid_bits, _, tag, *guid_tail = struct.unpack_from(order + "HIIHH8s", fmt, 18)
        if tuple(guid_tail) not in _GUID_TAILS:
            raise StoreExactly(f"its samples are of an unknown format (GUID {fmt[24:40].hex()})")
        n_bits = n_valid_bits or n_bits
    if tag not in (_PCM, _FLOAT):
        raise StoreExactly(f"its samples are already compressed (WAV format {tag:#x})")
    if width not in ((4, 8) if tag == _FLOAT else range(1, 9)) or not n_channels or n_bits > 8 * width:
        raise InputError(f"damaged WAV: it declares {n_channels} channels of {n_bits} bits")
    if row_bytes not in (0, width * n_channels):
        # Readers disagree on these. 24 bits in 4 bytes may be integers at either end, or Cool Edit's floats.
        raise StoreExactly(f"its header is ambiguous: {n_channels} channels of {n_bits} bits in {row_bytes} bytes")
    kind = "f" if tag == _FLOAT else "u" if width == 1 else "i"
    return kind, width, 0 if tag == _FLOAT else 8 * width - n_bits, n_channels, rate


def channel_names(fmt: bytes, order: str, n_channels: int) -> tuple[str, ...]:
    """By the channel mask. Without one, only stereo has names."""
    (tag,) = struct.unpack_from(order + "H", fmt)
    mask = _STEREO_MASK if n_channels == 2 else 0
    if tag == _EXTENSIBLE and len(fmt) >= 40:
        (mask,) = struct.unpack_from(order + "I", fmt, 20)
    return tuple(name for bit, name in enumerate(_SPEAKERS.split()) if mask >> bit & 1)


def check_ending(last_bytes: bytes, order: str) -> None:
    """For a file whose samples have no size, and so seem to run to its end. GStreamer writes its tags there."""
    for match in _TRAILING_CHUNK.finditer(last_bytes):
        (size,) = struct.unpack(order + "I", match[2])
        if len(last_bytes) - match.end() in (size, size + size % 2):
            raise StoreExactly(f"its samples have no declared size, and a {match[1].decode()!r} chunk follows them")


def _is_name(text: bytes) -> bool:
    return text in (b"data", b"fmt ", b"fact", b"LIST", b"JUNK", b"bext", b"iXML")
