"""Models of both kinds are refused, or code a small array and decode it without harm.

A model is too large to fuzz whole, and packed. So the first byte picks a shipped one, and the rest is a list of changes
to its unpacked contents: three bytes of position and one of value each. After any other, the rest is the file.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zstandard
from fuzz_frames import walk

import nnlpzip
from nnlpzip.codec.bitstream import constants
from nnlpzip.codec.bitstream.network import model
from nnlpzip.papers.ldpc import model as ldpc_model

VALUES = walk(20, 24)
LDPC_WEIGHTS = Path(ldpc_model.__file__).with_name("weights")
SHIPPED = {
    b"d": (constants.MODEL_MAGIC, model.shipped()),
    b"p": (ldpc_model.MAGIC, (LDPC_WEIGHTS / ldpc_model.shipped_name("ar3a", 5)).read_bytes()),
}


def changed(contents: bytes, changes: bytes) -> bytes:
    result = bytearray(contents)
    for start in range(0, len(changes) - 3, 4):
        result[int.from_bytes(changes[start : start + 3], "little") % len(result)] = changes[start + 3]
    return bytes(result)


def check_default(contents: bytes) -> None:
    result = nnlpzip.decompress(nnlpzip.compress(VALUES, rmse=0.05, model=contents))
    assert np.sqrt(np.mean((result.astype("f8") - VALUES) ** 2)) <= 0.05


def check_published(contents: bytes) -> None:
    for system in ldpc_model.parse_model(contents).systems[:2]:
        bits = [np.ones((level.n_blocks(99), level.n_checks), np.uint8) for level in system.levels]
        assert system.decode(bits, 99).size == 99


def check(data: bytes) -> None:
    choice, contents = data[:1], data[1:]
    if choice in SHIPPED:
        magic, file = SHIPPED[choice]
        contents = magic + zstandard.compress(changed(zstandard.decompress(file[len(magic) :]), contents), 1)
    with contextlib.suppress(nnlpzip.ArgumentError):
        check_default(contents)
    with contextlib.suppress(nnlpzip.CorruptError):
        check_published(contents)


def seeds() -> Iterator[bytes]:
    for choice, (_, file) in SHIPPED.items():
        yield choice + b"\x20\0\0\1"
        yield choice + b"\x09\0\0\1" + b"\x09\x10\0\0" * 3
        yield b"f" + file[:200]
