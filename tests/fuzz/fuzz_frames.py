"""Payloads of every codec, straight into the frame decoder, with the checksum of their indices switched off.

The first byte picks one of the cases, and so the shape and type that the container would give.
"""

import contextlib
from collections.abc import Iterator
from unittest import mock

import numpy as np

from nnlpzip import CorruptError, LimitError
from nnlpzip.arrays import ArrayTraits, Kind
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.container import payloads
from nnlpzip.pipeline import coders
from nnlpzip.settings import Settings, Target


def walk(*shape: int) -> np.ndarray:
    values = np.random.default_rng(0).normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return (values / values.std()).astype("f4")


def tones(n_rows: int, n_channels: int) -> np.ndarray:
    time = np.arange(n_rows)[:, None]
    return (np.sin(0.9 * time + np.arange(n_channels)) + np.sin(2.1 * time)) * np.where(time < n_rows // 2, 9000, 90)


def with_specials(values: np.ndarray) -> np.ndarray:
    values[values > 1] = np.nan
    values[::9, ::7], values[3, 3] = 1e20, -np.inf
    return values


CASES = [
    (walk(24, 30), {"rmse": 0.05}),
    (walk(9, 12, 14), {"snr": 25, "effort": "best"}),
    (walk(3, 5, 6, 7).astype(">f8"), {"max_error": 0.1}),
    (walk(40, 40) * 10.0 ** np.linspace(-4, 4, 40, dtype="f4"), {"snr": 15, "kind": Kind.MATRIX}),
    (walk(700), {"psnr": 40, "effort": "fast"}),
    (walk(72, 80), {"rmse": 0.1}),
    (np.abs(walk(50, 60)), {"max_error": 0.002, "effort": "best"}),
    (walk(90, 3) @ walk(3, 40), {"rmse": 0.02, "effort": "best"}),
    (tones(3000, 2).astype("i2"), {"kind": Kind.STREAM}),
    (tones(600, 6).astype("f4"), {"snr": 20, "kind": Kind.STREAM}),
    (tones(500, 2).view("c16"), {"max_error": 30, "kind": Kind.STREAM}),
    (with_specials(walk(30, 30)), {"snr": 20}),
    (np.maximum(walk(30, 30), 0).astype("f2"), {}),
    (np.stack([np.arange(300) * 0.1, walk(300), walk(300) > 0], axis=1), {"kind": Kind.STREAM}),
    (walk(20, 20), {"max_error": 0.05, "repeatable": True}),
    (walk(16, 16), {"lossless": True}),
    ((walk(400) * 50).round() * 0.37 + 5, {"lossless": True}),
    ((walk(20, 20) * 99).astype("i8") + 2**60, {"lossless": True}),
    (walk(30, 30) > 0, {}),
    (np.exp(np.rint(walk(40, 40) * 2)), {"lossless": True}),
    (walk(600).astype("f8") ** 3 / 7, {"snr": 200}),
    (np.random.default_rng(0).integers(0, 2**23, 60), {}),
    (np.random.default_rng(0).standard_t(3, 9000).astype("f4"), {"rmse": 0.02}),
    (np.random.default_rng(0).standard_t(3, 36000).astype("f4"), {"rmse": 5e-5, "effort": "fast"}),
    (np.where(walk(40, 40) ** 2 * 99 % 1 < 0.1, walk(40, 40), 0), {"max_error": 0.01}),
    (np.tile(walk(6, 1, 20), (3, 4, 2)), {"lossless": True}),
    (np.resize(np.exp(walk(90)), (30, 31)), {"rel_error": 0.02}),
    (2 + (np.arange(900) / 899) ** 3 / 7, {"lossless": True}),
    ((np.random.default_rng(0).integers(-9, 9, (400, 3)) * [12, 7, 9] + [5, -40, 1]).astype("i2"), {"lossless": True}),
    (np.array(["some", "words"] * 30), {}),
    (walk(400), {"bits": 1, "code": "ar3a"}),
    (walk(40, 6), {"snr": 15, "bottleneck": "6-2-6", "effort": "fast"}),
]


def check(data: bytes) -> None:
    like = CASES[data[0] % len(CASES)][0] if data else CASES[0][0]
    with contextlib.suppress(CorruptError):
        payloads.describe_frame(data[1:65])
    with (
        mock.patch("nnlpzip.codec.bitstream.entropy.rans.check_end", lambda coder: None),
        mock.patch("nnlpzip.codec.bitstream.entropy.numbers.check_end", lambda coder: None),
        contextlib.suppress(CorruptError, LimitError),
    ):
        values = payloads.decode_frame(data[1:], like.shape, like.dtype)
        assert (values.shape, values.dtype) == (like.shape, like.dtype)


def seeds() -> Iterator[bytes]:
    for number, (values, given) in enumerate(CASES):
        options = dict(given)
        kind = options.pop("kind", Kind.GRID if values.ndim > 1 else Kind.STREAM)
        others = {key: options.pop(key) for key in ("effort", "repeatable", "code", "bottleneck") if key in options}
        settings = Settings(Target.from_keywords(**options), device="cpu", **others)
        frame = Frame(values, kind, settings, ArrayTraits(pcm=values.dtype == "i2"))
        yield bytes([number]) + coders.encode_frame(frame).payload
