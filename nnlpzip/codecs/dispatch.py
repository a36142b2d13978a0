"""The one door to the frame coders. Importing it does not import numba."""

import functools
import importlib
import threading
from enum import IntEnum
from types import ModuleType

import numpy as np

from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codecs.domain import is_numeric
from nnlpzip.codecs.frame import EncodedFrame, Frame, Moments
from nnlpzip.codecs.kinds import classify
from nnlpzip.devices import torch_device
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.settings import LOSSLESS, Settings
from nnlpzip.wire import Reader

__all__ = [
    "Codec",
    "check_settings",
    "classify",
    "decode_frame",
    "describe_frame",
    "encode_frame",
    "survey",
]

MAX_DEPTH = 3  # Of frames within frames.
_IMPORT_LOCK = threading.RLock()


class Codec(IntEnum):
    """The first byte of a payload. Each names a module here with `decode` and `describe`."""

    STORED = 0
    PUBLISHED = 1
    BOTTLENECK = 2
    LAYERED = 3
    NUMBERED = 4


@functools.cache
def _module(name: str) -> ModuleType:
    with _IMPORT_LOCK:
        return importlib.import_module(f"nnlpzip.codecs.{name.lower()}")


def _module_for(reader: Reader) -> ModuleType:
    return _module(Codec(reader.varint(max(Codec))).name)


def check_settings(settings: Settings) -> None:
    """Refuse a model, a code or a device that cannot work, before any input is read."""
    if settings.code or settings.bottleneck:
        _module("published" if settings.code else "bottleneck").check(settings)
    elif settings.device == "cuda":
        torch_device(settings.device, "device cuda")
    if settings.model is not None and not settings.code:
        importlib.import_module("nnlpzip.networks.model").load(settings.model)


def survey(values: np.ndarray, traits: ArrayTraits) -> Moments:
    """The statistics of the ordinary values of an array that is one frame."""
    if not is_numeric(values.dtype) or not values.size:
        return Moments()
    with np.errstate(all="ignore"):
        samples = _module("samples").normalise(Frame(values, Kind.GRID, traits=traits))
    signal: Moments = samples.quality_of(Moments()).signal
    return signal


def encode_frame(frame: Frame) -> EncodedFrame:
    """Code one frame so that its target holds. Thread-safe, and the same frame always gives the same bytes."""
    settings = frame.settings
    name = "published" if settings.code else "bottleneck" if settings.bottleneck else "default"
    if frame.traits.exact or not is_numeric(frame.values.dtype) or not frame.values.size:
        name = "default"
    with np.errstate(all="ignore"):
        encoded: EncodedFrame = _module(name).encode(frame)
    if name != "published" and frame.budget_bytes is not None and len(encoded.payload) > frame.budget_bytes:
        raise ArgumentError(f"bits allows a frame {frame.budget_bytes:,} bytes, and it needs {len(encoded.payload):,}")
    return encoded


def encode_exactly(values: np.ndarray, *, stored: bool) -> bytes:
    """A payload to go inside another. It never needs a user's model."""
    if stored:
        return bytes(_module("stored").encode(values, "default"))
    return encode_frame(
        Frame(values, Kind.STREAM if values.ndim == 1 else Kind.GRID, Settings(LOSSLESS, "fast", "cpu"), nested=True)
    ).payload


def decode_frame(
    payload: bytes | memoryview, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None = None
) -> np.ndarray:
    """Rebuild a frame as a new C-ordered array of that shape and type."""
    return _decode(Reader(payload), shape, dtype, model)


def decode_nested(payload: memoryview, shape: tuple[int, ...], dtype: np.dtype, depth: int) -> np.ndarray:
    """Undo `encode_exactly`."""
    if depth > MAX_DEPTH or not payload or payload[0] not in (Codec.STORED, Codec.NUMBERED):
        raise CorruptError("a frame holds a frame that it may not")
    return _decode(Reader(payload, depth), shape, dtype, None)


def _decode(reader: Reader, shape: tuple[int, ...], dtype: np.dtype, model: bytes | None) -> np.ndarray:
    with np.errstate(all="ignore"):
        values: np.ndarray = _module_for(reader).decode(reader, shape, dtype, model)
    if reader.n_left:
        raise CorruptError("a frame has bytes left over")
    return values


def describe_frame(payload: bytes | memoryview, shape: tuple[int, ...]) -> str:
    """Name a frame's codec and plan, for `info`. The first 64 bytes of the payload are enough."""
    reader = Reader(payload)
    return str(_module_for(reader).describe(reader, shape))
