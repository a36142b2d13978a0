"""No target gives a larger file than `lossless` does."""

import numpy as np
import pytest

import nnlpzip

RNG = np.random.default_rng(0)
ARRAYS = {
    "periodic": np.tile(RNG.standard_normal(1000), 30).astype("f4"),
    "sawtooth": (np.arange(30_000) % 7000 * 3).astype("i2"),
    "repeated rows": RNG.standard_normal((10, 700)).astype("f4")[RNG.integers(0, 10, 60)],
    "short": (90 * RNG.standard_normal(300)).astype("i2"),
    "tiny": RNG.standard_normal(40).astype("f2"),
    "once integers": (0.1 * np.cumsum(RNG.integers(-9, 10, 20_000))).astype("f4"),
    "mostly quiet": (RNG.standard_normal(100_000) * np.where(np.arange(100_000) < 9000, 900, 20)).astype("i2"),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_no_target_is_larger_than_lossless(name):
    array = ARRAYS[name]
    error = float(array.std(dtype="f8")) / 300
    most_bytes = len(nnlpzip.compress(array, lossless=True))
    for target in ({}, {"snr": 40}, {"snr": 50}, {"snr": 80}, {"psnr": 70}, {"rmse": error}, {"max_error": error}):
        assert len(nnlpzip.compress(array, **target)) <= most_bytes, target
