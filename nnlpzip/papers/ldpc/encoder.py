"""Codes a frame by NN-LP-LDPC as published, at a fixed rate. docs/paper.md says how it reads the paper."""

import numpy as np

from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.encoder.exact.payloads import header_bytes
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.codec.encoder.protection import keeping_signs
from nnlpzip.codec.encoder.samples import Samples, normalise
from nnlpzip.papers.ldpc.model import SHIPPED_ID, System
from nnlpzip.papers.ldpc.payload import OWN_WEIGHTS, LdpcHead, choose_system, decode_body, pack_bits
from nnlpzip.papers.ldpc.spans import SCALING_SHARE, fit_scaling
from nnlpzip.system.devices import one_torch_thread, torch_device


def encode(frame: Frame) -> EncodedFrame:
    model, system = choose_system(frame.settings)
    device = torch_device(frame.settings.device, "code")
    from nnlpzip.papers.ldpc.stages import encode_samples  # It needs torch, which has just been checked for.

    samples = keeping_signs(normalise(frame), frame)
    values = samples.values.astype(np.float64, copy=False)
    scaling = fit_scaling(values, SCALING_SHARE * float(system.rate) * values.size / 8)
    with one_torch_thread():
        check_bits = encode_samples(system, scaling.normalise(values), device)
    coded = scaling.to_bytes() + pack_bits(check_bits)
    body, decoded = _body_of(samples, coded, system)
    false_fills = samples.false_fills(decoded, frame.traits)
    if false_fills is not None:
        samples = samples.sparing(false_fills)
        body, decoded = _body_of(samples, coded, system)
    weights_id = SHIPPED_ID if frame.settings.model is None else OWN_WEIGHTS
    head = LdpcHead(weights_id, model.code, model.lift, system.rate)
    return EncodedFrame(head.to_bytes() + body, samples.quality(decoded))


def _body_of(samples: Samples, coded: bytes, system: System) -> tuple[bytes, np.ndarray]:
    """The payload after its head, and what it decodes to."""
    body = header_bytes(samples) + coded
    return body, decode_body(Reader(body), samples.header.shape, samples.header.dtype, system)
