"""Proves, by decoding it once, that a FLAC holds the samples that it declares and nothing else."""

import hashlib
import io
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nnlpzip.container.parts import ArraySpec
from nnlpzip.errors import InputError
from nnlpzip.filetypes.audio import libsndfile
from nnlpzip.filetypes.audio.bitstreams import SCAN_VALUES, Scanner
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.plain import stored_values

_LENGTH_BITS = 36
_FORMAT_FIELDS = slice(10, 18)  # Of STREAMINFO: the rate, the channels, the bits and the length.
_MD5_FIELD = slice(18, 34)
_ONLY_STREAMINFO = b"fLaC\x80\0\0\x22"


def declared_rows(info: bytes) -> int:
    """The length in a STREAMINFO block; 0 if it is unknown."""
    return int.from_bytes(info[_FORMAT_FIELDS]) % (1 << _LENGTH_BITS)


class _Frames(io.RawIOBase):
    """A file's frames as a FLAC of unknown length, so that libsndfile decodes all that there are.

    The last byte is handed over by itself. libFLAC reads only when it has run out, so it asks for that byte before
    it gives the last sample only if the last frame ends there.
    """

    def __init__(self, stream: BinaryIO, info: bytes, extent: range) -> None:
        fields = int.from_bytes(info[_FORMAT_FIELDS]) - declared_rows(info)
        self._header = _ONLY_STREAMINFO + info[: _FORMAT_FIELDS.start] + fields.to_bytes(8) + info[_MD5_FIELD]
        self._stream = stream
        self._offset = extent.start - len(self._header)
        self._size = len(self._header) + len(extent)
        self._position = 0

    @property
    def is_used_up(self) -> bool:
        return self._position >= self._size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        n_left = self._size - self._position
        if self._position < len(self._header):
            data = self._header[self._position :][: len(buffer)]
        else:
            self._stream.seek(self._offset + self._position)
            data = self._stream.read(min(len(buffer), n_left - 1) if n_left > 1 else max(n_left, 0))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@dataclass(frozen=True)
class FlacStream:
    path: Path
    info: bytes  # Its STREAMINFO block.
    extent: range  # The bytes that should be its frames.
    spec: ArraySpec

    def proven_rows(self) -> int:
        """Its length. Raises `StoreExactly` if a file made from its samples would hide or lose anything."""
        n_rows = declared_rows(self.info) or sum(len(slab) for slab in self._slabs(None))
        scanner = Scanner(self.spec)
        digest = hashlib.md5(usedforsecurity=False)
        with closing(self._slabs(n_rows)) as slabs:
            for slab in slabs:
                scanner.check(slab)
                digest.update(stored_values(slab, self.spec))
        if any(self.info[_MD5_FIELD]) and digest.digest() != self.info[_MD5_FIELD]:
            raise StoreExactly("its samples do not match their MD5 signature, so it may be damaged")
        return n_rows

    def _slabs(self, n_rows: int | None) -> Generator[np.ndarray, None, None]:
        with self.path.open("rb") as stream:
            frames = _Frames(stream, self.info, self.extent)
            # libsndfile calls back into Python, where the exception of a signal would be lost. A thread gets none.
            with libsndfile.recording_in(frames) as recording, ThreadPoolExecutor(1) as thread:
                array = libsndfile.decoded_array(recording)
                step = SCAN_VALUES // recording.channels

                def read(start: int, stop: int) -> np.ndarray:
                    try:
                        return thread.submit(array.read, (slice(start, stop),)).result()
                    except InputError as error:
                        raise StoreExactly(f"it is {error}") from None

                position = 0
                while position != n_rows:
                    slab = read(position, position + step if n_rows is None else min(position + step, n_rows))
                    if not len(slab):
                        break
                    position += len(slab)
                    yield slab
                if n_rows is None:
                    return
                if position < n_rows:
                    raise StoreExactly(f"it is cut short: it has {position} of its {n_rows} samples")
                if (self.extent and not frames.is_used_up) or len(read(position, position + 1)):
                    raise StoreExactly("its last sample is followed by more than an APEv2 or ID3v1 tag")
