"""Encodes the correction layer. An estimate that already meets the target costs nothing."""

from dataclasses import replace

import numpy as np

from nnlpzip.codec.bitstream.domain import frame_of, parts_of, words_of
from nnlpzip.codec.encoder.default import wants_exact
from nnlpzip.codec.encoder.exact.payloads import encode_nested
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, OverBudget
from nnlpzip.codec.encoder.layered import encode_layers, terms_for
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.papers.bottleneck.correction import BY_DIFFERENCES, BY_LAYERS, BY_STAGES, cast


def encode_correction(frame: Frame, estimate: np.ndarray) -> EncodedFrame:
    """`estimate` is of `Samples.values`."""
    samples = normalise(frame)
    estimate = np.nan_to_num(estimate)
    differences = words_of(parts_of(frame.values, planar=False)) - words_of(cast(estimate, frame.values.dtype))
    if not differences.any():
        return EncodedFrame(b"", samples.exact_quality)
    encoded = _lossy(frame, samples, estimate)
    if encoded is None:
        encoded = EncodedFrame(bytes([BY_DIFFERENCES]) + encode_nested(differences), samples.exact_quality)
    if not frame.fits(encoded.payload):
        raise OverBudget(f"bits leaves a correction {frame.budget_bytes:,} bytes; it needs {len(encoded.payload):,}")
    return encoded


def _lossy(frame: Frame, samples: Samples, estimate: np.ndarray) -> EncodedFrame | None:
    if wants_exact(frame):
        return None
    frame = replace(frame, settings=replace(frame.settings, model=None))
    terms = terms_for(frame, samples, may_zero=False)
    layered = None if terms is None else encode_layers(terms, BY_LAYERS, estimate, BY_STAGES)
    if layered is None:
        return None
    encoded, header, is_empty = layered
    if is_empty:  # Then the header can go too, if it changes no value.
        without_header = frame_of(cast(estimate, header.dtype), header.shape, header.dtype, planar=False)
        with_header = header.assemble(header.domain.to_parts(header.arranged(estimate)))
        if without_header.tobytes() == with_header.tobytes():
            return EncodedFrame(b"", encoded.quality)
    return encoded
