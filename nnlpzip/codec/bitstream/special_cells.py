"""The special cells of a frame on the wire: their mask, and their values as a nested payload.

A nested payload may have special cells of its own, so the function that codes it is handed in.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import final

import numpy as np

from nnlpzip.codec.bitstream.masks import decode_mask, encode_mask
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

NestedEncoder = Callable[[np.ndarray], bytes]
NestedDecoder = Callable[[memoryview, tuple[int, ...], np.dtype, int], np.ndarray]  # Payload, shape, type, depth.


@final
@dataclass(frozen=True)
class SpecialCells:
    mask: np.ndarray
    values: np.ndarray
    _written: Writer = field(default_factory=Writer, init=False, repr=False)

    def write(self, writer: Writer, encode_nested: NestedEncoder) -> None:
        """They are coded only once, however many payloads are tried for their frame."""
        if not self._written:
            payload = encode_nested(self.values)
            self._written.sized(encode_mask(self.mask))
            self._written.sized(payload)
        writer.extend(self._written)

    @classmethod
    def read(
        cls, reader: Reader, shape: tuple[int, ...], dtype: np.dtype, decode_nested: NestedDecoder
    ) -> "SpecialCells":
        mask = decode_mask(reader.sized(), shape)
        payload = reader.sized()
        count = int(np.count_nonzero(mask))
        if not count:
            raise CorruptError("a frame's mask is empty")
        return cls(mask, decode_nested(payload, (count,), dtype, reader.depth + 1))
