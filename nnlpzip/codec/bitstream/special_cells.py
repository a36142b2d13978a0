"""The special cells of a frame on the wire: their mask, and their values as a frame of their own."""

import functools
from dataclasses import dataclass
from typing import final

import numpy as np

from nnlpzip.codec.bitstream.masks import decode_mask, encode_mask
from nnlpzip.codec.bitstream.payload import decode_nested
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError


@final
@dataclass(frozen=True)
class SpecialCells:
    mask: np.ndarray
    values: np.ndarray
    nested: bool = False  # These are the special cells among special cells, so their values are only stored.

    @functools.cached_property
    def packed(self) -> bytes:
        from nnlpzip.codec.encoder.default import encode_exactly

        writer = Writer()
        writer.sized(encode_mask(self.mask))
        writer.sized(encode_exactly(self.values, only_stored=self.nested))
        return bytes(writer)

    @classmethod
    def read(cls, reader: Reader, shape: tuple[int, ...], dtype: np.dtype) -> "SpecialCells":
        mask, payload = decode_mask(reader.sized(), shape), reader.sized()
        if not (count := int(np.count_nonzero(mask))):
            raise CorruptError("a frame's mask is empty")
        return cls(mask, decode_nested(payload, (count,), dtype, reader.depth + 1))
