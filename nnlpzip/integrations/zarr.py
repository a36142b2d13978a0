"""The Zarr format 3 codec `{"name": "nnlpzip", "configuration": {"max_error": 0.05}}`: a serializer."""

import asyncio
import copy
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from nnlpzip.api import decompress
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.integrations import callers
from nnlpzip.integrations.chunks import ChunkOptions


@dataclass(frozen=True)
class NnlpzipCodec(ArrayBytesCodec):
    """Takes `max_error`, `rel_error`, both, or `lossless`; and optionally `effort` and `fill_values`."""

    is_fixed_size = False
    options: ChunkOptions

    def __init__(self, **keywords: Any) -> None:
        object.__setattr__(self, "options", ChunkOptions.from_keywords(**keywords))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": "nnlpzip", "configuration": self.options.to_keywords()}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """Zarr calls this when it creates or opens an array, and may again later with only part of the chain."""
        filters = callers.format_3_filters(self)
        if callers.is_creating_array():
            self.options.after_filters(filters).check_filters()
        else:
            filters += self.options.filters
        evolved = copy.copy(self)
        object.__setattr__(evolved, "options", self.options.after_filters(filters))
        return evolved

    def validate(self, *, shape: tuple[int, ...], dtype: Any, chunk_grid: Any) -> None:
        if dtype.to_native_dtype().hasobject:
            raise ArgumentError("the nnlpzip codec takes values of a fixed size, not strings of any length")

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError  # Zarr's way for a codec to say that the size varies.

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        options = self.options.with_fill_value(chunk_spec.fill_value)
        encoded = await asyncio.to_thread(options.encode, chunk_data.as_numpy_array())
        return chunk_spec.prototype.buffer.from_bytes(encoded)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        chunk = await asyncio.to_thread(decompress, chunk_data.to_bytes(), threads=1)
        dtype = chunk_spec.dtype.to_native_dtype()
        if self.options.filters and chunk.nbytes == math.prod(chunk_spec.shape) * dtype.itemsize:
            # Some filters give another type or shape than they declare.
            chunk = chunk.reshape(-1).view(dtype).reshape(chunk_spec.shape)
        if chunk.shape != chunk_spec.shape or not np.can_cast(chunk.dtype, dtype, "equiv"):
            raise CorruptError(f"a chunk holds {chunk.dtype} {chunk.shape}, not {dtype} {chunk_spec.shape}")
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk.astype(dtype, copy=False))
