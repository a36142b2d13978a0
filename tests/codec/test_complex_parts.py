"""The real and imaginary parts each keep their own promise."""

import numpy as np
import promises
import pytest
from scipy.ndimage import gaussian_filter

import nnlpzip

SHAPES = [(6000,), (3000, 3), (80, 90), (20, 20, 20)]


def field(shape, seed):
    return gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 2)


def both_parts(original, **target):
    decoded = nnlpzip.decompress(nnlpzip.compress(original, **target))
    return (original.real, decoded.real), (original.imag, decoded.imag)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e-4), (0.3, 0), (0.3, 1e-7), (0, 1e3)])
def test_psnr_holds_for_each_part(shape, offset, scale):
    array = (field(shape, 0) + 1j * (offset + scale * field(shape, 1))).astype("c8")
    for before, after in both_parts(array, psnr=70):
        assert np.sqrt(np.mean((before - after).astype("f8") ** 2)) <= np.ptp(before) * 10**-3.5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("target", [{"snr": 10}, {"rmse": 0.02}, {"max_error": 0.05}, {"bits": 1}], ids=str)
def test_each_part_stays_in_its_range(shape, target):
    array = field(shape, 0) + 1j * (0.02 + 1e-3 * np.tanh(100 * field(shape, 1)))
    array.flat[77] = np.nan
    for before, after in both_parts(array, **target):
        assert np.nanmin(before) <= np.nanmin(after)
        assert np.nanmax(after) <= np.nanmax(before)


@pytest.mark.parametrize("shape", [(6000,), (120, 130)])
def test_a_part_of_rounding_noise_leaves_the_other_its_step(shape):
    array = np.fft.ifftn(np.fft.fftn(field(shape, 0)))
    apart = sum(len(nnlpzip.compress(part.copy())) for part in (array.real, array.imag))
    assert len(nnlpzip.compress(array)) < 1.3 * apart


@pytest.mark.parametrize("n_left", [1, 4, 31])
@pytest.mark.parametrize("kind", ["stream", "channels"])
@pytest.mark.parametrize("target", [{}, {"snr": 61}], ids=str)
def test_a_part_with_few_values_in_a_window_keeps_that_window(target, kind, n_left):
    array = (field((4096, 3), 0) + 1j * field((4096, 3), 1)).astype("c8")
    array[1024:1536] *= 1e-5
    array.real[1024 + n_left : 1536] = np.nan
    array = array.T if kind == "channels" else array
    promises.check(array, nnlpzip.decompress(nnlpzip.compress(array, **target)), target, kind=kind)
