"""Codes a frame by the bottleneck autoencoder. Importing it imports neither torch nor numba."""

from nnlpzip.codec.encoder.frame import EncodedFrame, Frame
from nnlpzip.papers.bottleneck import shapes
from nnlpzip.settings import Settings
from nnlpzip.system.devices import torch_device


def check(settings: Settings) -> None:
    """Refuse bad settings before any input is read."""
    shapes.parse(str(settings.bottleneck))  # A mistyped shape is refused before torch's slow import.
    torch_device(settings.device, "bottleneck")


def encode(frame: Frame) -> EncodedFrame:
    check(frame.settings)
    from nnlpzip.papers.bottleneck.search import encode_smallest  # It needs torch, which has just been checked for.

    return encode_smallest(frame, torch_device(frame.settings.device))
