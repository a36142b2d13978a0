"""Finds the slices and the passages that a frame holds more than once. No prediction reaches that far."""

import math
from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from nnlpzip.codec.bitstream.codecs import Codec
from nnlpzip.codec.bitstream.domain import words_of
from nnlpzip.codec.bitstream.entropy.bins import MIXER
from nnlpzip.codec.bitstream.repeated import MAX_FOLDS, Fold, unfold
from nnlpzip.codec.bitstream.wire import Writer
from nnlpzip.codec.encoder.exact.repeat_probes import passage_cells, passages_recur, repeated_share
from nnlpzip.codec.encoder.samples import Samples
from nnlpzip.codec.encoder.specials.axes import along
from nnlpzip.kernels.jit import kernel

MIN_CELLS = 256  # Fewer cannot pay for a fold.
MIN_SLICE_BYTES = 12  # A copy of a smaller slice costs about as much as the slice.
MIN_SHARE = 0.1  # Of the slices or cells. A fold that saves less is not worth breaking up the rest.
MAX_TABLE_BITS = 22


class Repeats(NamedTuple):
    folds: list[Fold]
    core: np.ndarray  # What they leave of the frame.
    written: bytes  # The folds.

    @property
    def n_bytes(self) -> int:
        """Before the core is coded."""
        return self.core.nbytes + len(self.written)

    def payload(self, core_payload: bytes) -> bytes:
        writer = Writer([Codec.REPEATED])
        writer.sized(core_payload)
        return bytes(writer) + self.written

    def of(self, values: np.ndarray) -> "Repeats | None":
        """For other values of the frame. None unless they repeat in the same way, bit for bit."""
        core = values
        for fold in self.folds:
            core = _folded(core, fold)
        return self._replace(core=core) if unfold(core, self.folds).tobytes() == values.tobytes() else None


def find_repeats(values: np.ndarray, samples: Samples) -> Repeats | None:
    """Probes rule most frames out at once."""
    if values.size < MIN_CELLS:
        return None
    cells = samples.by_axis(words_of(samples.working))
    axes = [axis for axis in range(values.ndim) if _may_repeat_along(values, axis, cells, samples.place_of(axis))]
    found = _fold_along(values, axes[: MAX_FOLDS - 1] + [values.ndim] * samples.has_passages)
    if found and len(found.folds) > 1 and found.folds[-1].is_flat:  # Folds of the axes may have cut up a period.
        flat = _fold_along(values, [values.ndim])
        if flat and flat.n_bytes < found.n_bytes:
            found = flat
    return found and found.of(values)  # Equal keys are no proof.


def _fold_along(values: np.ndarray, axes: list[int]) -> Repeats | None:
    folds: list[Fold] = []
    core = values
    for axis in axes:
        fold = _fit_fold(core, axis, is_first=not folds)
        if fold is not None:
            folds.append(fold)
            core = _folded(core, fold)
    if not folds:
        return None
    writer = Writer([len(folds)])
    for fold in folds:
        fold.write(writer)
    return Repeats(folds, core, bytes(writer))


def _may_repeat_along(values: np.ndarray, axis: int, cells: np.ndarray, place: int) -> bool:
    length = values.shape[axis]
    if length < 2 or length == values.size or values.nbytes // length < MIN_SLICE_BYTES:
        return False
    return repeated_share(along(cells, place)) >= MIN_SHARE


def _fit_fold(values: np.ndarray, axis: int, is_first: bool) -> Fold | None:
    is_flat = axis == values.ndim
    words = np.ascontiguousarray(values).view(f"u{min(values.itemsize, 8)}")
    shape = (1, values.size) if is_flat else (math.prod(values.shape[:axis]), values.shape[axis])
    keys = _keys(words.reshape(*shape, -1))
    if is_flat and not is_first and not passages_recur(keys.view(int64), values.itemsize):
        return None
    least_copies = passage_cells(values.itemsize) if is_flat else 1
    latest = np.zeros(1 << min(keys.size.bit_length() + 2, MAX_TABLE_BITS), np.int32)
    runs = np.empty((3, keys.size // least_copies), int64)
    count = _find_runs(keys, least_copies, latest, runs)
    n_new, n_copies, distances = runs[:, :count].copy()
    return Fold(values.shape, axis, n_new, n_copies, distances) if n_copies.sum() >= MIN_SHARE * keys.size else None


def _keys(words: np.ndarray) -> np.ndarray:
    """A hash for each index of the second of three axes."""
    outer, _, inner = words.shape
    mixed = words.astype(uint64)
    mixed ^= mixed >> uint64(32)
    factors = np.random.default_rng(0).integers(0, 1 << 64, (outer, inner), uint64) | uint64(1)
    keys: np.ndarray = np.einsum("ijk,ik->j", mixed, factors)
    return keys


def _folded(values: np.ndarray, fold: Fold) -> np.ndarray:
    lengths = np.stack([fold.n_new, fold.n_copies], 1).reshape(-1)
    lengths = np.append(lengths, fold.length - lengths.sum())
    is_new = (np.arange(lengths.size) % 2 == 0).repeat(lengths)
    return values.reshape(-1)[is_new] if fold.is_flat else values.compress(is_new, fold.axis)


@kernel
def _find_runs(keys: np.ndarray, least_copies: int, latest: np.ndarray, runs: np.ndarray) -> int:
    """Greedy: takes the last distance again, or else the latest new place at which the same window began."""
    count = at = done = distance = 0
    while at + least_copies <= keys.size:
        window = uint64(0)
        for offset in range(least_copies):
            window = (window + keys[uint64(at + offset)]) * MIXER
        slot = window >> uint64(32) & uint64(latest.size - 1)
        best_length = best_distance = 0
        for tried in (distance, at + 1 - latest[slot]):
            length = 0
            while 0 < tried <= at and at + length < keys.size and keys[at + length] == keys[at + length - tried]:
                length += 1
            if length > best_length:
                best_length, best_distance = length, tried
        latest[slot] = at + 1
        if best_length < least_copies:
            at += 1
            continue
        distance = best_distance
        runs[0, count], runs[1, count], runs[2, count] = at - done, best_length, distance
        count += 1
        at = done = at + best_length
    return count
