"""Decodes the correction layer, which takes the network's estimate of a frame to any target."""

import numpy as np

from nnlpzip.codec.bitstream import staged
from nnlpzip.codec.bitstream.constants import SAFE_INTEGER
from nnlpzip.codec.bitstream.domain import arrange, frame_of, part_type, words_of
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.payload import decode_nested
from nnlpzip.codec.bitstream.samples_header import SamplesHeader
from nnlpzip.codec.bitstream.wire import Reader

# A correction's first byte.
BY_LAYERS = 0
BY_DIFFERENCES = 1
BY_STAGES = 2


def cast(estimate: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest parts of that type, in the working shape of a frame that is not planar."""
    part = part_type(dtype)
    real = np.ascontiguousarray(arrange(np.nan_to_num(estimate), planar=False))
    if part.kind not in "iu":
        return real.astype(np.float32 if part.itemsize < 8 else part).astype(part)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(part).min, np.iinfo(part).max)
    return np.rint(real.clip(max(low, -SAFE_INTEGER), min(high, SAFE_INTEGER))).astype(part)


def decode_correction(reader: Reader, estimate: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The correction is the rest of `reader`. A frame with no axes comes back with one."""
    shape = estimate.shape[:-1] if dtype.kind == "c" else estimate.shape
    estimate = np.nan_to_num(estimate)
    kind = reader.varint(BY_STAGES) if reader.n_left else None
    if kind == BY_STAGES:
        return staged.decode(reader, shape, dtype, None, decode_nested, estimate)
    if kind == BY_LAYERS:
        outline = Outline.read(reader)
        header = SamplesHeader.read(reader, shape, dtype, decode_nested)
        start = header.arranged(estimate)
        corrected = decode_stack(reader, outline, start.shape, header.domain, header.valid, None, start)
        return header.assemble(header.domain.to_parts(corrected))
    parts = cast(estimate, dtype)
    if kind == BY_DIFFERENCES:
        words = words_of(parts)
        words += decode_nested(reader.rest(), words.shape, words.dtype, depth=1)
    return frame_of(parts, shape, dtype, planar=False)
