"""The exact codec's payload: special cells, a numbering of the other values, and a stack that codes the numbers."""

import numpy as np

from nnlpzip.codec.bitstream.layers.outline import describe_layers
from nnlpzip.codec.bitstream.wire import Reader

NUMBERINGS = ("integers", "fixed lattice", "split floats", "fitted lattice", "ranks", "zeroless lattice")


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    from nnlpzip.codec.bitstream.numberings.kinds import decode_numbered

    return decode_numbered(reader, shape, dtype, model)


def describe(reader: Reader, shape: tuple[int, ...]) -> str:
    return f"{NUMBERINGS[reader.varint(len(NUMBERINGS) - 1)]}: {describe_layers(reader)}"
