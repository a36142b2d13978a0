"""A stack estimates a working array: the sum of its layers, then its nudges, all in one rANS stream."""

from dataclasses import dataclass, field

import numpy as np

from nnlpzip.codecs.domain import Domain
from nnlpzip.codecs.layers.header import Header
from nnlpzip.codecs.layers.layer import Engine, Layer, decode_layer
from nnlpzip.codecs.layers.nudges import Nudges, code_nudges
from nnlpzip.codecs.layers.outline import OWN_MODEL, Outline
from nnlpzip.entropy import rans
from nnlpzip.entropy.numbers import Stream
from nnlpzip.errors import CorruptError
from nnlpzip.networks import model as models
from nnlpzip.wire import Reader


def _added(estimate: np.ndarray | None, layer: np.ndarray, header: Header) -> np.ndarray:
    if estimate is not None:
        layer += np.rint(estimate) if header.whole else estimate
    return layer


@dataclass(frozen=True)
class Stack:
    """The encoder's layers so far. Nothing changes a stack, so it never holds nudges and can always grow."""

    outline: Outline
    estimate: np.ndarray | None = None
    stream: Stream = field(default_factory=lambda: Stream(rans.new_encoder()))

    def plus(
        self, layer: Layer, engine: Engine, step: float, steering: tuple[float, np.ndarray] | None = None
    ) -> "Stack":
        """A new stack with one more layer."""
        stream = self.stream.fork()
        header, grids = layer.code(stream, engine, step, steering)
        outline = self.outline._replace(headers=(*self.outline.headers, header))
        return Stack(outline, _added(self.estimate, layer.rebuild(grids), header), stream)

    def finish(self, rounds: list[Nudges]) -> tuple[Outline, bytes]:
        stream = self.stream
        if rounds and self.estimate is not None:
            stream = stream.fork()
            code_nudges(stream, self.estimate.size, rounds)
        outline = self.outline._replace(nudged=bool(rounds))
        return outline, rans.finish(stream.coder) if rounds or outline.headers else b""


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
    if outline.headers or outline.nudged:
        stream = Stream(rans.new_decoder(reader.rest()))
        for header in outline.headers:
            if outline.model_id == OWN_MODEL and own_model is None:
                raise CorruptError("a frame needs a model that the file does not hold")
            model = models.load(
                bytes(own_model or b"") if outline.model_id == OWN_MODEL else models.shipped(outline.model_id)
            )
            estimate = _added(estimate, decode_layer(stream, header, shape, domain.real, valid, model), header)
        assert estimate is not None
        for nudges in code_nudges(stream, estimate.size, None) if outline.nudged else ():
            nudges.apply(estimate, domain)
        rans.check_end(stream.coder)
    assert estimate is not None
    return estimate
