"""Decodes one layer."""

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.scaling import Scaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.bitstream.passes.memory import thread_batch
from nnlpzip.codec.bitstream.passes.pyramid import Session, decode_plane
from nnlpzip.codec.bitstream.passes.transform import PassMode
from nnlpzip.codec.bitstream.trellis import CODES


def decode_layer(
    stream: Stream, header: Header, shape: tuple[int, ...], real: np.dtype, valid: np.ndarray | None, model: Model
) -> np.ndarray:
    scaling = Scaling.read(stream, header, shape, real)
    arrangement: Lapped | Separable
    if header.plan.lapped:
        arrangement = Lapped.read(stream, shape)
    else:
        arrangement = Separable.read(stream, shape, header.plan, valid)
    code = CODES[header.code]
    session = Session(stream, header.step, PassMode(code, header.network, header.whole), model, thread_batch(code))
    scaled = arrangement.inverse([decode_plane(session, plane) for plane in arrangement.planes])
    return scaling.undo(scaled)
