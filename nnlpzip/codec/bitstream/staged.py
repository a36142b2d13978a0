"""The payload for a relative bound: special cells, and stages that each start from the estimate of the last."""

import numpy as np

from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.special_cells import NestedDecoder
from nnlpzip.codec.bitstream.stages.curved import LevelsHeader
from nnlpzip.codec.bitstream.stages.heads import StageHead, StageKind, read_heads
from nnlpzip.codec.bitstream.stages.refinement import Refinement
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


def decode(
    reader: Reader,
    shape: tuple[int, ...],
    dtype: np.dtype,
    model: bytes | None,
    decode_nested: NestedDecoder,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """`start` is another codec's estimate, in the frame's real shape."""
    heads = read_heads(reader)
    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    estimate = None if start is None else header.arranged(start)
    for n_done, head in enumerate(heads, 1):
        body = Reader(reader.rest() if n_done == len(heads) else reader.sized())
        estimate = _decode_stage(body, head, header, model, estimate)
        if body.n_left:
            raise CorruptError("a frame's stage has bytes left over")
    assert estimate is not None
    return header.assemble(header.domain.to_parts(estimate))


def _decode_stage(
    body: Reader, head: StageHead, header: SamplesHeader, model: bytes | None, estimate: np.ndarray | None
) -> np.ndarray:
    shape = header.working_shape
    domain = header.domain
    if head.outline is None:
        if estimate is None:
            raise CorruptError("a frame's refinement has nothing to refine")
        estimate = estimate.clip(*domain.bounds)
        Refinement.read(body, estimate, header.valid).apply(estimate, domain)
        return estimate
    if head.kind == StageKind.LINEAR:
        return decode_stack(body, head.outline, shape, domain, header.valid, model, estimate)
    levels_header = LevelsHeader.read(body, shape)
    levels = decode_stack(body, head.outline, shape, levels_header.domain, header.valid, model)
    return levels_header.estimate(levels, domain)
