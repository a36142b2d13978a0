"""What turns one step of a series into a frame that keeps its own file's promises. It needs no numba."""

from dataclasses import dataclass

import numpy as np

from nnlpzip.codec.bitstream.domain import frame_of, is_numeric, part_type, parts_of
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

MAX_FOLDS = 2  # Frozen: one for each end of the range.
_FOLD_BITS = 2


@dataclass(frozen=True)
class Mends:
    """All values are in the frame's `part_type`."""

    folds: np.ndarray  # Rows of (far, near). All that lies between the two becomes `near`.
    positions: np.ndarray  # Rising, among the parts in C order. These are set after the folds.
    values: np.ndarray

    def pack(self) -> bytes:
        if not self.folds.size and not self.positions.size:
            return b""
        writer = Writer()
        writer.varint(self.positions.size << _FOLD_BITS | len(self.folds))
        for gap in (np.diff(self.positions, prepend=-1) - 1).tolist():
            writer.varint(gap)
        for values in (self.folds, self.values):
            writer += values.view(f"u{values.itemsize}").astype(f"<u{values.itemsize}").tobytes()
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader, part: np.dtype, n_parts: int) -> "Mends":
        n_cells, n_folds = divmod(reader.varint(), 1 << _FOLD_BITS)
        if n_folds > MAX_FOLDS or n_cells > min(n_parts, reader.n_left):
            raise CorruptError("it has too many mends")
        positions = np.array([reader.varint(n_parts) + 1 for _ in range(n_cells)], np.int64).cumsum() - 1
        if n_cells and positions[-1] >= n_parts:
            raise CorruptError("a mend lies outside its frame")
        words = np.frombuffer(reader.take((2 * n_folds + n_cells) * part.itemsize), f"<u{part.itemsize}")
        values = words.astype(f"u{part.itemsize}").view(part)
        return cls(values[: 2 * n_folds].reshape(-1, 2), positions, values[2 * n_folds :])


def folded(parts: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """A new array."""
    parts = parts.copy()
    with np.errstate(invalid="ignore"):
        for far, near in folds:
            parts[((far <= parts) & (parts < near)) | ((near < parts) & (parts <= far))] = near
    return parts


def mended(step: np.ndarray, packed: bytes | memoryview) -> np.ndarray:
    """A new C-ordered array."""
    if not packed:
        return step.copy()
    if not is_numeric(step.dtype) or step.dtype.kind == "b":
        raise CorruptError("its type can have no mends")
    parts = parts_of(step, planar=False).reshape(-1)
    reader = Reader(packed)
    mends = Mends.read(reader, part_type(step.dtype), parts.size)
    if reader.n_left:
        raise CorruptError("a frame has bytes left over")
    parts = folded(parts, mends.folds)
    parts[mends.positions] = mends.values
    return frame_of(parts, step.shape, step.dtype, planar=False)
