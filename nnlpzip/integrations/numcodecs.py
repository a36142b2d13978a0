"""The numcodecs codec `{"id": "nnlpzip", "max_error": 0.05}`, which Zarr format 2 uses."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ensure_ndarray, ndarray_copy

from nnlpzip.api import decompress
from nnlpzip.integrations import callers
from nnlpzip.integrations.chunks import ChunkOptions


class Nnlpzip(Codec):
    """Takes `max_error`, `rel_error`, both, or `lossless`; and optionally `effort` and `fill_values`."""

    codec_id = "nnlpzip"

    def __init__(self, **keywords: Any) -> None:
        self._options = ChunkOptions.from_keywords(**keywords)
        self._adapt_to_array()

    def encode(self, buf: Any) -> bytes:
        chunk = ensure_ndarray(buf)
        # A row of bytes may be another codec's output, in which any change would be damage.
        return self._options.encode(chunk, exact=chunk.ndim == 1 and chunk.dtype == np.uint8)

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(decompress(ensure_bytes(buf), threads=1), out)

    def get_config(self) -> dict[str, Any]:
        self._adapt_to_array()
        return {"id": self.codec_id, **self._options.to_keywords()}

    def __repr__(self) -> str:
        return f"Nnlpzip({', '.join(f'{key}={value!r}' for key, value in self._options.to_keywords().items())})"

    def _adapt_to_array(self) -> None:
        """Zarr makes the codec when it opens an array, and asks for its configuration when it creates one."""
        array = callers.format_2_array(self.codec_id)
        if array is None:
            return
        options = self._options.with_fill_value(array.fill_value).after_filters(array.filters)
        if callers.is_creating_array():
            options.check_filters()
        self._options = options
