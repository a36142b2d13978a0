"""A stack estimates a working array: the sum of its layers, then its corrections, all in one rANS stream."""

import numpy as np

from nnlpzip.codec.bitstream.constants import OWN_MODEL
from nnlpzip.codec.bitstream.domain import Domain
from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.corrections import read_corrections
from nnlpzip.codec.bitstream.layers.header import LayerHeader
from nnlpzip.codec.bitstream.layers.layer import decode_layer
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.patch import Patch
from nnlpzip.codec.bitstream.network import model as models
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError


def added(estimate: np.ndarray | None, layer: np.ndarray, header: LayerHeader) -> np.ndarray:
    """The estimate with one more layer, in that layer's memory."""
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
    if not outline.headers and not outline.corrected:  # There is no stream.
        assert estimate is not None
        return estimate
    stream = EntropyStream(rans.new_decoder(reader.rest()))
    for header in outline.headers:
        model = _model_of(outline, own_model)
        if not header.patch:
            estimate = added(estimate, decode_layer(stream, header, shape, domain.real, valid, model), header)
            continue
        if estimate is None:
            raise CorruptError("a patch has no layer under it")
        estimate = np.ascontiguousarray(estimate)
        patch = Patch.read(stream, estimate, valid)
        patch.add(decode_layer(stream, header, patch.shape, domain.real, None, model))
    assert estimate is not None
    if outline.corrected:
        for corrections in read_corrections(stream, estimate.size):
            corrections.apply(estimate, domain)
    rans.check_end(stream.coder)
    return estimate


def _model_of(outline: Outline, own_model: bytes | None) -> models.ContextModel:
    if outline.model_id != OWN_MODEL:
        return models.load(models.shipped(outline.model_id))
    if own_model is None:
        raise CorruptError("a frame needs a model that the file does not hold")
    return models.load(bytes(own_model))
