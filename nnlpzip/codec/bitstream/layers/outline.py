"""What a stack of layers says about itself before its stream. Reading it does not import numba."""

from typing import NamedTuple

from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.plan import MAX_AXES
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.errors import CorruptError

MAX_LAYERS = 7
OWN_MODEL = 0  # In place of a shipped model's id: the model that travels in the file.


class Outline(NamedTuple):
    n_axes: int
    model_id: int
    headers: tuple[Header, ...] = ()
    corrected: bool = False

    def write(self, writer: Writer) -> None:
        writer.append(len(self.headers) | self.corrected << 3 | (self.n_axes - 2) << 4)
        if self.headers:
            writer.varint(self.model_id)
        for header in self.headers:
            header.write(writer)

    @classmethod
    def read(cls, reader: Reader) -> "Outline":
        flags = reader.byte()
        n_layers, n_axes = flags & MAX_LAYERS, 2 + (flags >> 4)
        if n_axes > MAX_AXES:
            raise CorruptError("a frame's layers have too many axes")
        model_id = reader.varint(255) if n_layers else OWN_MODEL
        return cls(n_axes, model_id, tuple(Header.read(reader, n_axes) for _ in range(n_layers)), bool(flags & 8))


def describe_layers(reader: Reader) -> str:
    """Name the first three layers, which a payload's first 64 bytes always hold."""
    flags = reader.byte()
    names = []
    if n_layers := flags & MAX_LAYERS:
        reader.varint()
        names = [str(Header.read(reader, 2 + (flags >> 4))) for _ in range(min(n_layers, 3))]
    return ", then ".join(names) + ", and more" * (n_layers > 3) or "no layers"
