"""Hands a frame to the encoder that the settings name. Each is imported on first use, since all need numba."""

import warnings

import numpy as np

from nnlpzip.codec.bitstream.domain import is_numeric
from nnlpzip.codec.encoder.frame import EncodedFrame, Frame, OverBudget
from nnlpzip.settings import Settings
from nnlpzip.system.devices import has_torch, torch_device

NO_TORCH = "effort best uses the shipped weights, since fitting its network to the data needs a working torch"


def check_settings(settings: Settings) -> None:
    """Refuse a model, a code or a device that cannot work, before any input is read."""
    if settings.code:
        from nnlpzip.papers.ldpc import payload as ldpc

        ldpc.check(settings)
        return
    if settings.bottleneck:
        from nnlpzip.papers.bottleneck import encoder as bottleneck

        bottleneck.check(settings)
    elif settings.device == "cuda":
        torch_device(settings.device, "device cuda")
    if settings.effort == "best" and not has_torch():
        warnings.warn(NO_TORCH, stacklevel=4)
    if settings.model is not None:
        from nnlpzip.codec.bitstream.network import model

        model.load(settings.model)


def encode_frame(frame: Frame) -> EncodedFrame:
    """Code one frame so that its target holds. Thread-safe, and the same frame always gives the same bytes."""
    from nnlpzip.codec.encoder import default

    settings = frame.settings
    has_samples = is_numeric(frame.values.dtype) and frame.values.size and not frame.traits.exact
    with np.errstate(all="ignore"):
        if has_samples and settings.code:
            from nnlpzip.papers.ldpc import encoder as ldpc

            return ldpc.encode(frame)  # Its rate is fixed, so it has no budget.
        if has_samples and settings.bottleneck:
            from nnlpzip.papers.bottleneck import encoder as bottleneck

            encoded = bottleneck.encode(frame)
        else:
            encoded = default.encode(frame)
    if not frame.fits(encoded.payload):
        raise OverBudget(f"bits allows a frame {frame.budget_bytes:,} bytes, and it needs {len(encoded.payload):,}")
    return encoded
