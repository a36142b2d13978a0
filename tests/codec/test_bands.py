"""The default's rule for octave bands, judged by SciPy's spectra."""

import numpy as np
import pytest
import scipy.signal

import nnlpzip
from nnlpzip.arrays import Kind, Rule
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.promises.bands import EMPTY_BAND_POWER
from nnlpzip.codec.encoder.promises.octaves import octaves_of
from nnlpzip.pipeline.coders import encode_frame


def white(length, seed=0):
    return np.random.default_rng(seed).standard_normal(length)


def filtered(length, order, cutoff, kind="lowpass"):
    return scipy.signal.sosfilt(scipy.signal.butter(order, cutoff, kind, output="sos"), white(length + 5000))[5000:]


def band_snrs(original, decoded):
    """Of the octaves that have 8 bins or more."""
    size = 1 << (len(original).bit_length() - 3)
    both = np.array([original, decoded - original])
    _, (signal, error) = scipy.signal.welch(both, window=("kaiser", 20), nperseg=size)
    bands = [slice(1 << bits, 2 << bits) for bits in range(3, size.bit_length() - 2)]
    return [10 * np.log10(signal[band].sum() / max(error[band].sum(), 1e-300)) for band in bands]


def band_powers(signal):
    energies, shares = octaves_of(signal[None], np.array([signal.mean()]), np.ones(1), has_holes=False)
    return energies[0] / (shares * signal.size)


@pytest.mark.parametrize("band", [1, 5, 7, 10])
def test_a_tone_lends_nothing_to_other_bands(band):
    powers = band_powers(np.sin(np.arange(600_000) * (0.72 * np.pi / 2**band)))
    assert 0.7 < powers[band] / 2**band <= 1  # The tapers take some.
    assert np.delete(powers, band).max() < EMPTY_BAND_POWER / 4


def test_white_noise_has_one_power_in_all_bands():
    assert band_powers(white(1 << 20)) == pytest.approx(0.9, rel=0.2)


@pytest.mark.parametrize("length", [16384, 100_000])
@pytest.mark.parametrize(("cutoff", "kind"), [(0.002, "lowpass"), ([0.01, 0.02], "bandpass"), (0.4, "highpass")])
def test_a_weak_band_survives_beside_a_strong_one(length, cutoff, kind):
    strong = filtered(length, 10, cutoff, kind)
    array = strong + 1e-4 * strong.std() * white(length, seed=1)
    blob = nnlpzip.compress(array)
    assert min(band_snrs(array, nnlpzip.decompress(blob))) >= 10
    assert len(blob) < 1.4 * length


@pytest.mark.parametrize(
    "array",
    [
        np.sin(np.arange(100_000) * 0.01),
        filtered(100_000, 8, 0.05),
        filtered(100_000, 8, 0.1).astype("f4"),
        filtered(100_000, 8, 0.04).astype("f2"),
        (1000 + filtered(100_000, 8, 0.05)).astype("f4"),
    ],
    ids=["sine", "float64", "float32", "float16", "offset"],
)
def test_leakage_and_rounding_noise_are_not_signal(array):
    assert len(nnlpzip.compress(array)) < 3 * len(nnlpzip.compress(array, snr=50)) + 1000


@pytest.mark.parametrize(("floor", "rule"), [(1e-5, Rule.BANDS), (0.1, Rule.TARGET)])
def test_the_bands_are_named_when_they_set_the_size(floor, rule):
    array = filtered(20_000, 10, 0.02) + floor * white(20_000, seed=1)
    assert encode_frame(Frame(array, Kind.STREAM)).rule == rule
