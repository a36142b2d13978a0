"""Takes streams apart and puts them together, with valid checksums, as only a forger or a faulty encoder would."""

import io

import numpy as np

from nnlpzip.container.bodies import pack_frame_head
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.records import Record, Type, read_records, seal
from nnlpzip.container.tiling import Place
from nnlpzip.system.streams import Source


def records_of(blob: bytes) -> list[Record]:
    return list(read_records(Source(io.BytesIO(blob))))


def stream_of(*records: tuple[Type, bytes]) -> bytes:
    numbered = enumerate(records)
    return b"".join(seal(kind, 0, number, body, last=number == len(records) - 1) for number, (kind, body) in numbered)


def frame_declaring(
    shape: tuple[int, ...], tile: tuple[int, ...] | None = None, dtype: str = "f4"
) -> tuple[Type, bytes]:
    return Type.SAMPLES, bytes(pack_frame_head(Place(ArraySpec(np.dtype(dtype), shape), tile or shape))) + bytes(20)


def flipped(blob: bytes, position: int, bit: int = 0) -> bytes:
    return blob[:position] + bytes([blob[position] ^ 1 << bit]) + blob[position + 1 :]


def spoiled(blob: bytes, record: Record) -> bytes:
    return flipped(blob, record.offset + record.n_bytes - 5)


def smooth(*shape: int, dtype: str = "f4") -> np.ndarray:
    values = np.random.default_rng(0).normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return (values / values.std()).astype(dtype)
