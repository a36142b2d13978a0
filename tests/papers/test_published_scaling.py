"""The scale that follows the signal."""

import numpy as np
import pytest

from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.errors import CorruptError
from nnlpzip.papers.ldpc.scaling import SpanScaling
from nnlpzip.papers.ldpc.spans import fit_scaling


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(
    "values",
    [
        noise(1),
        noise(17),
        noise(5001) * np.geomspace(1e-6, 1, 5001),
        noise(777, 3) * [1e-9, 1, 1e9] + [0, 1e9, 0],
        noise(7, 5, 3),
        np.r_[np.zeros(3000), noise(1000), np.full(3000, 7.0)],
        noise(1000) * 1e307,
        noise(1000) * 1e-310,
    ],
    ids=["one", "odd", "swell", "columns", "grid", "silence", "huge", "denormal"],
)
def test_what_is_read_back_undoes_the_normalising(values):
    scaling = fit_scaling(values, 300)
    reader = Reader(scaling.to_bytes())
    samples = scaling.normalise(values)
    restored = SpanScaling.read(reader, values.shape).restore(samples, values.shape)
    assert not reader.n_left
    assert np.allclose(restored, values, rtol=1e-12, atol=1e-12 * np.abs(values).max(0) + 1e-322)
    assert np.mean(samples**2) < 1.2


def test_steady_noise_gets_one_scale():
    assert len(fit_scaling(3 + 5 * noise(1 << 16), 1000).counts) == 1


def test_clicks_are_followed_within_the_allowance():
    values = noise(1 << 16) * (0.01 + np.exp(-(np.arange(1 << 16) % 9001) / 40))
    scaling = fit_scaling(values, 300)
    assert len(scaling.to_bytes()) <= 300
    assert np.mean(scaling.normalise(values) ** 4) < 8 < 100 < np.mean((values / values.std()) ** 4)


def test_a_quiet_column_gets_its_own_scale_even_past_the_allowance():
    values = noise(500, 4) * [1, 1e-6, 1e3, 1]
    assert np.allclose(fit_scaling(values, 1).normalise(values).reshape(4, -1).std(1), 1, atol=0.06)


@pytest.mark.parametrize("data", [b"\1\0\0", b"\0\x7f\0", b"\0\0\xff\xff\x03", b"\0\0\0", b"\0\1\0"])
def test_impossible_scalings_are_refused(data):
    with pytest.raises(CorruptError):
        SpanScaling.read(Reader(data), (100,))
