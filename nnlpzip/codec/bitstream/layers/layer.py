"""Codes one layer, given how it is scaled and arranged."""

import threading

import numpy as np

from nnlpzip.codec.bitstream.entropy.numbers import Stream
from nnlpzip.codec.bitstream.layers.header import Header
from nnlpzip.codec.bitstream.layers.lapped import Lapped
from nnlpzip.codec.bitstream.layers.scaling import Scaling
from nnlpzip.codec.bitstream.layers.separable import Separable
from nnlpzip.codec.bitstream.network.model import Model
from nnlpzip.codec.bitstream.passes.pyramid import Session, code_plane
from nnlpzip.codec.bitstream.passes.work import Work, new_work
from nnlpzip.codec.bitstream.trellis import CODES, Code
from nnlpzip.codec.encoder.passes.options import PassOptions

_THREAD = threading.local()

# Once it has freed a block this large, glibc keeps the memory of smaller ones. Fresh pages cost a fifth of our time.
np.empty(31 << 20, np.uint8)


def thread_work(code: Code) -> Work:
    """Each thread keeps its few megabytes of work memory, which small frames could not afford to allocate."""
    works = _THREAD.__dict__.setdefault("works", {})
    if code not in works:
        works[code] = new_work(code)
    work: Work = works[code]
    return work


def decode_layer(
    stream: Stream, header: Header, shape: tuple[int, ...], real: np.dtype, valid: np.ndarray | None, model: Model
) -> np.ndarray:
    scaling = Scaling.read(stream, header, shape, real)
    arrangement = (
        Lapped.read(stream, shape) if header.plan.lapped else Separable.read(stream, shape, header.plan, valid)
    )
    code = CODES[header.code]
    session = Session(stream, header.step, PassOptions(code, header.network, header.whole), model, thread_work(code))
    scaled = arrangement.inverse([code_plane(session, plane) for plane in arrangement.planes])
    return scaling.undo(scaled)
