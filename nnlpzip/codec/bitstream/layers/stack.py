"""A stack estimates a working array: the sum of its layers, then its corrections, all in one rANS stream."""

import numpy as np

from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.corrections import code_corrections
from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.layer import decode_layer
from nnlpzip.codec.bitstream.layers.outline import OWN_MODEL, Outline
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


def added(estimate: np.ndarray | None, layer: np.ndarray, header: Header) -> np.ndarray:
    if estimate is not None:
        layer += np.rint(estimate) if header.whole else estimate
    return layer


def decode_stack(
    reader: Reader,
    outline: Outline,
    shape: tuple[int, ...],
    domain: Domain,
    valid: np.ndarray | None,
    own_model: bytes | None,
    estimate: np.ndarray | None = None,
) -> np.ndarray:
    """The stream is the rest of `reader`. Without layers or a given `estimate`, all is zero."""
    if outline.n_axes != len(shape):
        raise CorruptError("a frame's layers do not fit its shape")
    if not outline.headers and estimate is None:
        estimate = np.zeros(shape, domain.real)
    if outline.headers or outline.corrected:
        stream = Stream(rans.new_decoder(reader.rest()))
        for header in outline.headers:
            if outline.model_id == OWN_MODEL and own_model is None:
                raise CorruptError("a frame needs a model that the file does not hold")
            model = models.load(
                bytes(own_model or b"") if outline.model_id == OWN_MODEL else models.shipped(outline.model_id)
            )
            estimate = added(estimate, decode_layer(stream, header, shape, domain.real, valid, model), header)
        assert estimate is not None
        for corrections in code_corrections(stream, estimate.size, None) if outline.corrected else ():
            corrections.apply(estimate, domain)
        rans.check_end(stream.coder)
    assert estimate is not None
    return estimate
