"""Picks the smallest exact payload for a frame that may hold repeats."""

import math

from nnlpzip.arrays import Kind
from nnlpzip.codec.encoder.exact import numberings, stored
from nnlpzip.codec.encoder.exact.payloads import Numberer, smallest_exact
from nnlpzip.codec.encoder.exact.repeats import Repeats
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.samples import Samples, normalise

SURE_SLICES_SHARE = 0.5  # If folds along axes keep no more of the cells, the frame is not also coded in full.
SURE_FLAT_SHARE = 0.25  # A flat fold costs the core its neighbours along the other axes, so it must keep fewer.
SURE_FOLDS_SHARE = 0.1  # Of the payload. Folds that take more may have copied what was cheap to code,
FEW_FOLD_BYTES = 64  # unless they are this small.


def encode_folded(frame: Frame, repeats: Repeats, numberer: Numberer = numberings.numberings) -> bytes:
    kind = Kind.STREAM if repeats.folds[-1].is_flat else frame.kind
    core = Frame(repeats.core, kind, frame.settings, frame.traits)
    if stored.is_constant(core.values):
        return repeats.payload(stored.encode(core.values, core.settings.effort))
    return repeats.payload(smallest_exact(core, normalise(core), numberer))


def packed_channels(frame: Frame, samples: Samples, repeats: Repeats | None) -> list[bytes]:
    """One payload, if a stream's channels each repeat in their own way. Folds copy only whole rows."""
    has_channels = samples.header.planar and math.prod(frame.values.shape[1:]) > 1
    if repeats is None and has_channels and samples.has_passages:
        return [stored.encode_columns(frame.values, frame.settings.effort)]
    return []


def encode_exactly(frame: Frame, samples: Samples, repeats: Repeats | None) -> bytes:
    """As `lossless` does."""
    if repeats is None:
        return min([smallest_exact(frame, samples), *packed_channels(frame, samples, repeats)], key=len)
    folded = encode_folded(frame, repeats)
    is_flat = repeats.folds[-1].is_flat and frame.values.ndim > 1
    keeps_little = repeats.core.size <= (SURE_FLAT_SHARE if is_flat else SURE_SLICES_SHARE) * frame.values.size
    if keeps_little and len(repeats.written) <= FEW_FOLD_BYTES + SURE_FOLDS_SHARE * len(folded):
        return folded
    packed = stored.encode(frame.values, frame.settings.effort, may_repeat=True)
    return min(folded, smallest_exact(frame, samples), packed, key=len)
