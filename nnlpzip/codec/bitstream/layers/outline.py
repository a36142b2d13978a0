"""What a stack of layers says about itself before its stream. Reading it does not import numba."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.plan import MAX_AXES, MIN_AXES
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

MAX_LAYERS = 7  # Also the mask of their number in an outline's flags.
OUTLINE_CORRECTED_FLAG = 8
OUTLINE_AXES_SHIFT = 4  # The flags' high bits hold the number of axes, less MIN_AXES.
MAX_MODEL_ID = 255
OWN_MODEL = 0  # In place of a shipped model's id: the model that travels in the file.

_DESCRIBED_LAYERS = 3  # Display only: the first 64 bytes of a payload always hold this many headers.


class Outline(NamedTuple):
    n_axes: int
    model_id: int
    headers: tuple[Header, ...] = ()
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
    headers = tuple(Header.read(reader, n_axes) for _ in range(min(n_layers, max_headers)))
    return Outline(n_axes, model_id, headers, bool(flags & OUTLINE_CORRECTED_FLAG)), n_layers


def describe_layers(reader: Reader) -> str:
    """Name the first few layers, from the start of a payload alone."""
    outline, n_layers = _read_outline(reader, _DESCRIBED_LAYERS)
    if not n_layers:
        return "no layers"
    names = ", then ".join(map(str, outline.headers))
    return f"{names}, and more" if n_layers > _DESCRIBED_LAYERS else names
