"""The default lossy codec's payload: special cells, and a stack of layers for the rest."""

import numpy as np

from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.special_cells import NestedDecoder
from nnlpzip.codec.bitstream.wire import Reader


def decode(
    reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None, decode_nested: NestedDecoder
) -> np.ndarray:
    outline = Outline.read(reader)
    header = SamplesHeader.read(reader, shape, dtype, decode_nested)
    estimate = decode_stack(reader, outline, header.working_shape, header.domain, header.valid, model)
    return header.assemble(header.domain.to_parts(estimate))
