"""Decodes one layer."""

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import EntropyStream
from nnlpzip.codec.bitstream.layers.header import LayerHeader
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.scaling import LayerScaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.network.model import ContextModel
from nnlpzip.codec.bitstream.passes.memory import thread_batch
from nnlpzip.codec.bitstream.passes.pyramid import Session, decode_plane
from nnlpzip.codec.bitstream.passes.transform import PassMode
from nnlpzip.codec.bitstream.trellis import TRELLIS_CODES


def decode_layer(
    stream: EntropyStream,
    header: LayerHeader,
    shape: tuple[int, ...],
    real: np.dtype,
    valid: np.ndarray | None,
    model: ContextModel,
) -> np.ndarray:
    scaling = LayerScaling.read(stream, header, shape, real)
    arrangement: Lapped | Separable
    if header.plan.lapped:
        arrangement = Lapped.read(stream, shape)
    else:
        arrangement = Separable.read(stream, shape, header.plan, valid)
    code = TRELLIS_CODES[header.code]
    session = Session(stream, header.step, PassMode(code, header.network, header.whole), model, thread_batch(code))
    if header.plan.scanned:
        from nnlpzip.codec.bitstream.scan.plane import decode_scanned_planes

        grids = decode_scanned_planes(session, arrangement.planes)
    else:
        grids = [decode_plane(session, plane) for plane in arrangement.planes]
    return scaling.undo(arrangement.inverse(grids))
