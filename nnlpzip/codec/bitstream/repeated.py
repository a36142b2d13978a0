"""The repeated payload: the slices or cells that are new, and the runs that copy them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import pack_numbers, unpack_numbers
from nnlpzip.codec.bitstream.samples_header import check_has_samples
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError
from nnlpzip.kernels.jit import kernel

MAX_FOLDS = 8  # Frozen.

CoreDecoder = Callable[[Reader, tuple[int, ...], np.dtype, bytes | None], np.ndarray]


class Fold(NamedTuple):
    """Along one axis: runs, each of some new slices and then some copies. New slices fill the rest."""

    shape: tuple[int, ...]  # With the copies.
    axis: int  # One past the last stands for the array in a single line.
    n_new: np.ndarray
    n_copies: np.ndarray
    distances: np.ndarray  # From each copy back to its source, which may be a copy too.

    @property
    def is_flat(self) -> bool:
        return self.axis == len(self.shape)

    @property
    def length(self) -> int:
        return math.prod(self.shape) if self.is_flat else self.shape[self.axis]

    @property
    def folded_shape(self) -> tuple[int, ...]:
        n_kept = self.length - int(self.n_copies.sum())
        return (n_kept,) if self.is_flat else (*self.shape[: self.axis], n_kept, *self.shape[self.axis + 1 :])

    def unfold(self, folded: np.ndarray) -> np.ndarray:
        sources = np.empty(self.length, np.int64)
        _trace(self.n_new, self.n_copies, self.distances, sources)
        return folded.take(sources, 0 if self.is_flat else self.axis).reshape(self.shape)

    def write(self, writer: Writer) -> None:
        writer.varint(self.axis)
        writer.varint(self.n_new.size)
        writer.sized(pack_numbers(*(_zero_if_same(each) for each in (self.n_new + 1, self.n_copies, self.distances))))

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...]) -> "Fold":
        axis = reader.varint(len(shape))
        length = (*shape, math.prod(shape))[axis]
        count = reader.varint(length)
        lists = unpack_numbers(reader.sized(), count, count, count)
        n_new, n_copies, distances = (_same_if_zero(each).clip(1, length) for each in lists)
        n_new -= 1
        ends = (n_new + n_copies).cumsum()
        if not count or ends[-1] > length or (distances > ends - n_copies).any():
            raise CorruptError("a frame's repeats do not fit its shape")
        return cls(shape, axis, n_new, n_copies, distances)


def _zero_if_same(numbers: np.ndarray) -> np.ndarray:
    """Regular repeats then cost next to nothing."""
    return np.where(np.diff(numbers, prepend=0) == 0, 0, numbers)


def _same_if_zero(numbers: np.ndarray) -> np.ndarray:
    latest: np.ndarray = numbers[np.maximum.accumulate(np.arange(numbers.size) * (numbers != 0))]
    return latest


def decode(
    reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None, decode_core: CoreDecoder
) -> np.ndarray:
    check_has_samples(shape, dtype)
    core = Reader(reader.sized(), reader.depth)
    folds = []
    for _ in range(reader.varint(MAX_FOLDS)):
        folds.append(Fold.read(reader, shape))
        shape = folds[-1].folded_shape
    return unfold(decode_core(core, shape, dtype, model), folds)


def unfold(core: np.ndarray, folds: list[Fold]) -> np.ndarray:
    for fold in reversed(folds):
        core = fold.unfold(core)
    return core


@kernel
def _trace(n_new: np.ndarray, n_copies: np.ndarray, distances: np.ndarray, sources: np.ndarray) -> None:
    """For each place, the index of its slice among the new ones."""
    at = n_seen = 0
    for run in range(n_new.size + 1):
        for _ in range(n_new[run] if run < n_new.size else sources.size - at):
            sources[at] = n_seen
            n_seen += 1
            at += 1
        for _ in range(n_copies[run] if run < n_new.size else 0):
            sources[at] = sources[at - distances[run]]
            at += 1
