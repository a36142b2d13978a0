"""What a stack of layers says about itself before its stream. Reading it does not import numba."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.constants import (
    MAX_AXES,
    MAX_LAYERS,
    MAX_MODEL_ID,
    MIN_AXES,
    OUTLINE_AXES_SHIFT,
    OUTLINE_CORRECTED_FLAG,
    OWN_MODEL,
)
from nnlpzip.codec.bitstream.layers.header import LayerHeader
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

_DESCRIBED_LAYERS = 3  # Display only: the first 64 bytes of a payload always hold this many headers.


class Outline(NamedTuple):
    n_axes: int
    model_id: int
    headers: tuple[LayerHeader, ...] = ()
    corrected: bool = False

    def write(self, writer: Writer) -> None:
        flags = len(self.headers) | (self.n_axes - MIN_AXES) << OUTLINE_AXES_SHIFT
        if self.corrected:
            flags |= OUTLINE_CORRECTED_FLAG
        writer.append(flags)
        if self.headers:
            writer.varint(self.model_id)
        for header in self.headers:
            header.write(writer)

    @classmethod
    def read(cls, reader: Reader) -> "Outline":
        outline, _ = _read_outline(reader, MAX_LAYERS)
        return outline


def _read_outline(reader: Reader, max_headers: int) -> tuple[Outline, int]:
    """The outline as far as its first `max_headers` headers, and the number of layers in all."""
    flags = reader.byte()
    n_layers = flags & MAX_LAYERS
    n_axes = MIN_AXES + (flags >> OUTLINE_AXES_SHIFT)
    if n_axes > MAX_AXES:
        raise CorruptError("a frame's layers have too many axes")
    model_id = reader.varint(MAX_MODEL_ID) if n_layers else OWN_MODEL
    headers = tuple(LayerHeader.read(reader, n_axes) for _ in range(min(n_layers, max_headers)))
    return Outline(n_axes, model_id, headers, bool(flags & OUTLINE_CORRECTED_FLAG)), n_layers


def describe_layers(reader: Reader) -> str:
    """Name the first few layers, from the start of a payload alone."""
    outline, n_layers = _read_outline(reader, _DESCRIBED_LAYERS)
    if not n_layers:
        return "no layers"
    names = ", then ".join(map(str, outline.headers))
    return f"{names}, and more" if n_layers > _DESCRIBED_LAYERS else names
