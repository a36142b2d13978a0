"""What a staged payload says about its stages before its samples header. Reading it does not import numba."""

from enum import IntEnum
from typing import NamedTuple

from nnlpzip.codec.bitstream.constants import MAX_STAGES
from nnlpzip.codec.bitstream.layers.outline import Outline, describe_layers
from nnlpzip.codec.bitstream.wire import Reader, Writer


class StageKind(IntEnum):
    LINEAR = 0  # A stack that adds to the estimate so far.
    CURVED = 1  # A stack of a curve's levels, which replaces it.
    REFINEMENT = 2  # Moves of single cells along a curve.


class StageHead(NamedTuple):
    kind: StageKind
    outline: Outline | None  # A refinement has none.


def write_heads(writer: Writer, heads: list[StageHead]) -> None:
    writer.varint(len(heads) - 1)
    for kind, outline in heads:
        writer.varint(kind)
        if outline is not None:
            outline.write(writer)


def read_heads(reader: Reader) -> list[StageHead]:
    heads = []
    for _ in range(1 + reader.varint(MAX_STAGES - 1)):
        kind = StageKind(reader.varint(max(StageKind)))
        heads.append(StageHead(kind, None if kind == StageKind.REFINEMENT else Outline.read(reader)))
    return heads


def describe_stages(reader: Reader) -> str:
    """Name the first stage, from the start of a payload alone."""
    has_more = reader.varint(MAX_STAGES - 1) > 0
    kind = reader.varint(max(StageKind))
    if kind == StageKind.REFINEMENT:
        return "refined"
    layers = describe_layers(reader)
    first = f"logarithms: {layers}" if kind == StageKind.CURVED else layers
    return f"{first}, then refined" if has_more else first
