"""The default lossy codec's payload: special cells, and a stack of layers for the rest."""

import numpy as np

from nnlpzip.codec.bitstream.layers.outline import Outline, describe_layers
from nnlpzip.codec.bitstream.wire import Reader


def decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    from nnlpzip.codec.bitstream.layers.stack import decode_stack
    from nnlpzip.codec.encoder.samples import Restorer

    outline, restorer = Outline.read(reader), Restorer.read(reader, shape, dtype)
    estimate = decode_stack(reader, outline, restorer.working_shape, restorer.domain, restorer.valid, model)
    return restorer.assemble(restorer.domain.to_parts(estimate))


def describe(reader: Reader, shape: tuple[int, ...]) -> str:
    return describe_layers(reader)
