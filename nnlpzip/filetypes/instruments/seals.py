"""The checksums that a file keeps of its own samples, and how they are made true again once those have changed."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes.records import MAX_FILE_BYTES
from nnlpzip.system.streams import CHUNK_BYTES

# Frozen: these belong to the format.
CARD_BYTES = 80
_ALL_ONES = 0xFFFFFFFF
_CHECKSUM_TEXT = slice(11, 27)  # Where it lies in its card. The encoding counts on that place.
_CHECKSUM_CARD = re.compile(rb"CHECKSUM= '.{16}'.*", re.DOTALL)
_DATASUM_CARD = re.compile(rb"DATASUM = +'? *(?P<sum>[0-9]+) *'? *(?P<comment>.*)", re.DOTALL)
_DATASUM_VALUE_BYTES = 31  # The fixed format: a comment's slash comes after so many.
_PUNCTUATION = frozenset(b":;<=>?@[\\]^_`")
_SHA512_DIGITS = 128
_MAX_COVERINGS = 2  # No byte is under more checksums, so a forged list cannot make the work grow.


class SealKind(IntEnum):
    DATASUM = 0
    CHECKSUM = 1
    SHA512 = 2


@dataclass(frozen=True)
class Seal:
    kind: SealKind
    start: int  # Of the bytes that it covers.
    stop: int
    position: int  # Of its FITS card, or of its hexadecimal digits.

    @property
    def n_text_bytes(self) -> int:
        return _SHA512_DIGITS if self.kind == SealKind.SHA512 else CARD_BYTES

    def holds(self, file: BinaryIO) -> bool:
        text = self._text(file)
        return self._true_text(file, text) == text

    def renew(self, file: BinaryIO) -> None:
        text = self._true_text(file, self._text(file))
        if text is None:
            raise CorruptError("a checksum is not where it is said to be")
        file.seek(self.position)
        file.write(text)

    def _text(self, file: BinaryIO) -> bytes:
        file.seek(self.position)
        return file.read(self.n_text_bytes)

    def _true_text(self, file: BinaryIO, text: bytes) -> bytes | None:
        """`text` itself if that is true, however it is spelled. None if it has no known form."""
        if self.kind == SealKind.SHA512:
            digest = hashlib.sha512()
            for chunk in self._chunks(file):
                digest.update(chunk)
            digits = digest.hexdigest().encode()
            return text if text.lower() == digits else digits
        total = _folded(sum(map(_sum_of_words, self._chunks(file))))
        return _datasum_card(text, total) if self.kind == SealKind.DATASUM else _checksum_card(text, total)

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(self.start)
        for position in range(self.start, self.stop, CHUNK_BYTES):
            yield file.read(min(CHUNK_BYTES, self.stop - position))


def pack(seals: list[Seal]) -> Writer:
    description = Writer()
    for seal in seals:
        for number in (seal.kind, seal.start, seal.stop - seal.start, seal.position):
            description.varint(number)
    return description


def unpack(description: Reader) -> list[Seal]:
    """All that is left of the description."""
    seals = []
    while description.n_left:
        kind = SealKind(description.varint(max(SealKind)))
        start, n_bytes, position = (description.varint(MAX_FILE_BYTES) for _ in range(3))
        seals.append(Seal(kind, start, start + n_bytes, position))
    return seals


def renew(seals: list[Seal], file: BinaryIO) -> None:
    size = file.seek(0, os.SEEK_END)
    if any(max(seal.stop, seal.position + seal.n_text_bytes) > size for seal in seals):
        raise CorruptError("a checksum lies outside its file")
    if sum(seal.stop - seal.start for seal in seals) > _MAX_COVERINGS * size:
        raise CorruptError("a file's checksums cover too much")
    for seal in seals:
        seal.renew(file)


def _sum_of_words(data: bytes) -> int:
    words = np.frombuffer(data + bytes(-len(data) % 4), ">u4")
    return int(words.sum(dtype=np.uint64))


def _folded(total: int) -> int:
    """In ones' complement, a carry out of the top comes in at the bottom."""
    return total and (total - 1) % _ALL_ONES + 1


def _datasum_card(card: bytes, total: int) -> bytes | None:
    match = _DATASUM_CARD.fullmatch(card)
    if match is None:
        return None
    if int(match["sum"]) == total:
        return card
    value = (b"DATASUM = '%-8d'" % total).ljust(_DATASUM_VALUE_BYTES)
    return (value + match["comment"]).ljust(CARD_BYTES)[:CARD_BYTES]


def _checksum_card(card: bytes, total: int) -> bytes | None:
    """`total` is the sum of the header and the data, with this card in it. It must come to all ones."""
    if not _CHECKSUM_CARD.fullmatch(card):
        return None
    if total == _ALL_ONES:
        return card
    renewed = bytearray(card)
    renewed[_CHECKSUM_TEXT] = b"0" * 16
    total = (total - _sum_of_words(card) + _sum_of_words(bytes(renewed)) - 1) % _ALL_ONES + 1
    renewed[_CHECKSUM_TEXT] = _as_text(_ALL_ONES - total)
    return bytes(renewed)


def _as_text(word: int) -> bytes:
    """Sixteen letters and digits that add `word` to a sum in place of zeros (FITS standard 4.0, appendix J)."""
    text = bytearray(16)
    for index, byte in enumerate(word.to_bytes(4, "big")):
        quarter, remainder = divmod(byte, 4)
        codes = [ord("0") + quarter + remainder, *[ord("0") + quarter] * 3]
        for first in (0, 2):
            while not _PUNCTUATION.isdisjoint(codes[first : first + 2]):
                codes[first] += 1
                codes[first + 1] -= 1
        text[index::4] = codes
    return bytes(text[-1:] + text[:-1])  # The text begins one byte before a word does.
