"""The encoder's stack of layers."""

from dataclasses import dataclass, field

import numpy as np

from nnlpzip.codec.bitstream.entropy import rans
from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.corrections import Corrections, write_corrections
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.patch import Patch
from nnlpzip.codec.bitstream.layers.stack import added
from nnlpzip.codec.encoder.layers.layer import Engine, Layer


@dataclass(frozen=True)
class Stack:
    """The encoder's layers so far. Nothing changes a stack, so it never holds corrections and can always grow."""

    outline: Outline
    estimate: np.ndarray | None = None
    stream: EntropyStream = field(default_factory=lambda: EntropyStream(rans.new_encoder()))

    @property
    def n_layers(self) -> int:
        return len(self.outline.headers)

    @property
    def n_bytes(self) -> int:
        """Of its stream. It is coded to find out, which takes a small part of the time that a layer does."""
        return len(rans.finish(self.stream.coder))

    def residual(self, working: np.ndarray, whole: bool = False) -> np.ndarray:
        """What the next layer is to code. A `whole` layer starts from the nearest whole numbers."""
        if self.estimate is None:
            return working
        return working - (np.rint(self.estimate) if whole else self.estimate)

    def plus(
        self, layer: Layer, engine: Engine, step: float, rate_control: tuple[float, np.ndarray] | None = None
    ) -> "Stack":
        """A new stack with one more layer. `rate_control` is a budget and its forecast, for passes that adapt."""
        stream = self.stream.fork()
        header, grids = layer.code(stream, engine, step, rate_control)
        outline = self.outline._replace(headers=(*self.outline.headers, header))
        return Stack(outline, added(self.estimate, layer.rebuild(grids), header), stream)

    def patched(self, patch: Patch, estimate: np.ndarray, layer: Layer, engine: Engine, step: float) -> "Stack":
        """A new stack with that patch, which was made on `estimate`, a copy of ours."""
        stream = self.stream.fork()
        patch.write(stream)
        header, grids = layer.code(stream, engine, step)
        patch.add(layer.rebuild(grids))
        outline = self.outline._replace(headers=(*self.outline.headers, header._replace(patch=True)))
        return Stack(outline, estimate, stream)

    def finish(self, rounds: list[Corrections]) -> tuple[Outline, bytes]:
        stream = self.stream
        if rounds and self.estimate is not None:
            stream = stream.fork()
            write_corrections(stream, self.estimate.size, rounds)
        outline = self.outline._replace(corrected=bool(rounds))
        if not rounds and not outline.headers:
            return outline, b""
        return outline, rans.finish(stream.coder)
