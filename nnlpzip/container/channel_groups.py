"""The payload of a frame whose channels have different targets: one payload for each group of channels."""

from collections.abc import Callable, Sequence

import numpy as np

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

GroupDecoder = Callable[[Reader, tuple[int, ...], np.dtype, bytes | None], np.ndarray]  # Of a whole payload.


def pack(axis: int, owners: np.ndarray, payloads: Sequence[bytes]) -> bytes:
    """`owners` gives, for each channel along `axis`, the index of its payload."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    lengths = np.diff(starts, append=len(owners))
    writer = Writer([Codec.GROUPED, axis])
    writer.varint(len(payloads))
    for owner, length in zip(owners[starts].tolist(), lengths.tolist(), strict=True):
        writer.varint(owner)
        writer.varint(length - 1)
    for payload in payloads:
        writer.sized(payload)
    return bytes(writer)


def decode(
    reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None, decode_group: GroupDecoder
) -> np.ndarray:
    if len(shape) != 2 or 0 in shape:
        raise CorruptError("a frame's codec does not suit its type or shape")
    axis = reader.varint(1)
    values = np.empty(shape, dtype)
    for channels in _read_groups(reader, shape[axis]):
        sizes = (shape[0], len(channels)) if axis else (len(channels), shape[1])
        group = decode_group(Reader(reader.sized()), sizes, dtype, model)
        values.swapaxes(0, axis)[channels] = group.swapaxes(0, axis)
    return values


def _read_groups(reader: Reader, n_channels: int) -> list[np.ndarray]:
    n_groups = reader.varint(min(n_channels, reader.n_left))
    runs: list[list[np.ndarray]] = [[] for _ in range(n_groups)]
    start = 0
    while start < n_channels:
        owner = reader.varint(n_groups - 1)
        stop = start + 1 + reader.varint(n_channels - start - 1)
        runs[owner].append(np.arange(start, stop))
        start = stop
    if not all(runs):
        raise CorruptError("a frame has a group without channels")
    return [np.concatenate(group) for group in runs]


def describe(reader: Reader) -> str:
    reader.varint(1)
    return f"{reader.varint()} groups of channels"
