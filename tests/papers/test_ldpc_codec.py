"""NN-LP-LDPC through the public interface."""

import hashlib
from importlib import resources

import numpy as np
import pytest
import soundfile

import nnlpzip
from nnlpzip.errors import ArgumentError
from nnlpzip.papers.ldpc.model import shipped_model

NOISE = np.random.default_rng(0).standard_normal(1 << 18, np.float32)


@pytest.mark.parametrize(("bits", "most"), [(0.5, 0.66), (1, 0.37), (1.5, 0.245), (2, 0.125), (3, 0.040)])
def test_gaussian_noise_reaches_the_stated_error_at_the_stated_rate(bits, most):
    blob = nnlpzip.compress(NOISE, code="ar3a", lift=5, bits=bits)
    assert bits <= 8 * len(blob) / NOISE.size <= 1.02 * bits
    assert np.mean((nnlpzip.decompress(blob) - NOISE) ** 2) <= most


@pytest.mark.parametrize(("bits", "rate"), [(0.375, 0.375), (0.83, 5 / 6), (1.3, 1), (2.7, 2.625), (4, 4)])
def test_rates_snap_down_to_the_grid(bits, rate):
    blob = nnlpzip.compress(NOISE, code="ar4ja", lift=20, bits=bits)
    assert 8 * len(blob) / NOISE.size == pytest.approx(rate, abs=0.005)


def test_a_recording_goes_there_and_back_and_the_report_is_true(cli, work):
    result = cli("c", "--code", "ar3a", "--lift", 5, "--bits", 3, "signal.wav")
    assert cli("d", "signal.wav.nlz", "-o", "copy.wav").code == 0
    original, decoded = (soundfile.read(name)[0] for name in ("signal.wav", "copy.wav"))
    snr_db = 10 * np.log10(original.var() / np.mean((decoded - original) ** 2))
    assert snr_db >= 13 and f"SNR {snr_db:.1f} dB" in result.stderr
    assert b"NN-LP-LDPC, ar3a lifted 5, 3 bits" in cli("info", "signal.wav.nlz").stdout


@pytest.mark.parametrize("shape", [(), (1,), (39,), (41,), (1, 997, 2)])
def test_sizes_need_not_fill_a_block(shape):
    values = NOISE[: int(np.prod(shape))].reshape(shape)
    decoded = nnlpzip.decompress(nnlpzip.compress(values, code="ara", bits=2.375))
    assert decoded.shape == shape and np.mean((decoded - values) ** 2) < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": None}, "needs bits"),
        ({"bits": 0.3}, "from 0.375 to 4"),
        ({"bits": 4.1}, "from 0.375 to 4"),
        ({"code": "turbo"}, "ar3a, ar4ja, ara"),
        ({"lift": 1000}, "from 3 to 64"),
        ({"lift": 6}, "nnlpzip train --code ar3a --lift 6"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ArgumentError, match=message):
        nnlpzip.compress(NOISE[:100], **{"code": "ar3a", "bits": 1, **options})


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(ArgumentError, match="not a model for --code"):
        nnlpzip.compress(NOISE[:100], code="ar3a", bits=1, model=b"something else")


def test_the_shipped_weights_and_what_they_decode_to_never_change():
    """Files name these weights by their id. Better ones need a new id."""
    digest = hashlib.sha256()
    for file in sorted((resources.files("nnlpzip.papers.ldpc") / "weights").iterdir(), key=lambda file: file.name):
        digest.update(file.read_bytes() if file.name.startswith("published-1-") else b"")
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"q_c").digest(1000), np.uint8))
    for system in shipped_model("ar3a", 20).systems:
        levels = [np.resize(np.roll(bits, 99 * one.depth), (one.n_blocks(5000), one.n_checks)) for one in system.levels]
        digest.update(system.decode(levels, 5000).astype("<f8").tobytes())
    assert digest.hexdigest()[:16] == "2cce7e0d66e5aa61"
