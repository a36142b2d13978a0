"""Takes another codec's estimate of a frame to any target. An estimate that already meets it costs nothing."""

from dataclasses import replace

import numpy as np

from nnlpzip.codec.bitstream.domain import (
    SAFE_INTEGER,
    arrange,
    frame_of,
    part_type,
    parts_of,
    real_shape,
    words_of,
    working_shape,
)
from nnlpzip.codec.bitstream.layers.outline import Outline
from nnlpzip.codec.bitstream.layers.stack import decode_stack
from nnlpzip.codec.bitstream.payload import decode_nested
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder.default import encode_exactly
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, Moments
from nnlpzip.codec.encoder.samples import Restorer, Samples, normalise
from nnlpzip.errors import ArgumentError

LAYERS, DIFFERENCES = range(2)


def _cast(estimate: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest parts of that type, in the working shape of a frame that is not planar."""
    part, real = part_type(dtype), np.ascontiguousarray(arrange(np.nan_to_num(estimate), False))
    if part.kind not in "iu":
        return real.astype(np.float32 if part.itemsize < 8 else part).astype(part)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(part).min, np.iinfo(part).max)
    return np.rint(real.clip(max(low, -SAFE_INTEGER), min(high, SAFE_INTEGER))).astype(part)


def encode_correction(frame: Frame, estimate: np.ndarray) -> EncodedFrame:
    """`estimate` is of `Samples.values`."""
    samples, estimate = normalise(frame), np.nan_to_num(estimate)
    differences = words_of(parts_of(frame.values, False)) - words_of(_cast(estimate, frame.values.dtype))
    exact = replace(samples.quality_of(Moments()), exact=True)
    if not differences.any():
        return EncodedFrame(b"", exact)
    if (encoded := _lossy(frame, samples, estimate)) is None:
        encoded = EncodedFrame(bytes([DIFFERENCES]) + encode_exactly(differences, only_stored=False), exact)
    if frame.budget_bytes is not None and len(encoded.payload) > frame.budget_bytes:
        raise ArgumentError(f"bits leaves a correction {frame.budget_bytes:,} bytes; it needs {len(encoded.payload):,}")
    return encoded


def _lossy(frame: Frame, samples: Samples, estimate: np.ndarray) -> EncodedFrame | None:
    from nnlpzip.codec.encoder.default import encode_layers, wants_exact

    frame = replace(frame, settings=replace(frame.settings, model=None))
    if wants_exact(frame) or not (layered := encode_layers(frame, samples, LAYERS, estimate)):
        return None
    encoded, restorer, is_empty = layered
    if is_empty:
        bare = frame_of(_cast(estimate, frame.values.dtype), frame.values.shape, frame.values.dtype, False)
        if bare.tobytes() == restorer.assemble(restorer.domain.to_parts(restorer.arranged(estimate))).tobytes():
            return EncodedFrame(b"", encoded.quality)
    return encoded


def decode_correction(reader: Reader, estimate: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The correction is the rest of `reader`. A frame with no axes comes back with one."""
    shape, estimate = estimate.shape[: estimate.ndim - (dtype.kind == "c")], np.nan_to_num(estimate)
    kind = reader.varint(DIFFERENCES) if reader.n_left else None
    if kind == LAYERS:
        outline, restorer = Outline.read(reader), Restorer.read(reader, shape, dtype)
        domain, start = restorer.domain, restorer.arranged(estimate)
        return restorer.assemble(
            domain.to_parts(decode_stack(reader, outline, start.shape, domain, restorer.valid, None, start))
        )
    parts = _cast(estimate, dtype)
    if kind == DIFFERENCES:
        words = words_of(parts)
        words += decode_nested(reader.rest(), working_shape(real_shape(shape, dtype), False), words.dtype, 1)
    return frame_of(parts, shape, dtype, False)
