"""How closely targets are met, and that size follows what the data allows."""

import numpy as np
import promises
import pytest

import nnlpzip
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.kinds import classify
from nnlpzip.container.payloads import decode_frame, describe_frame
from nnlpzip.pipeline.coders import encode_frame
from nnlpzip.settings import Settings, Target

RNG = np.random.default_rng(0)
WHITE = RNG.standard_normal(1 << 17).astype("f4")
TIME = np.arange(70000)
MUSIC = (np.sin(TIME[:, None] * [0.031, 0.17, 0.4]) @ RNG.uniform(1, 2, (3, 2)) + 0.03 * WHITE[:70000, None]).astype(
    "f4"
)
FIELD = (WHITE[:90000].reshape(300, 300).cumsum(0).cumsum(1) / 100).astype("f4")
LOW_RANK = (
    RNG.standard_normal((700, 6)) @ RNG.standard_normal((6, 96)) + 0.01 * WHITE[: 700 * 96].reshape(-1, 96)
).astype("f4")
INPUTS = pytest.mark.parametrize("array", [WHITE, MUSIC, FIELD], ids=["noise", "music", "field"])


def error_of(array, blob):
    return np.sqrt(np.mean(np.square(nnlpzip.decompress(blob) - array, dtype="f8")))


def plan_of(array, **target):
    frame = Frame(array, classify(array.shape, array), Settings(Target.from_keywords(**target)))
    return describe_frame(encode_frame(frame).payload[:64])


@pytest.mark.parametrize(("effort", "most_db"), [("fast", 1.15), ("default", 0.6), ("best", 0.42)])
@pytest.mark.parametrize("rate", [1, 2, 4])
def test_gaussian_noise_lands_near_the_limit(rate, effort, most_db):
    blob = nnlpzip.compress(WHITE, rmse=2.0**-rate, effort=effort)
    assert 0 < 20 * np.log10(error_of(WHITE, blob) * 2 ** (8 * len(blob) / WHITE.size)) < most_db


@INPUTS
@pytest.mark.parametrize("effort", ["fast", "default"])
def test_the_error_lands_within_a_fifth_of_a_db(array, effort):
    asked = array.std(dtype="f8") * 10**-3.2
    targets = [{"rmse": asked}, {"snr": 64}, {"psnr": 20 * np.log10(np.ptp(array) / asked)}]
    for target in targets[:: 2 if array is MUSIC else 1]:
        assert 0 <= 20 * np.log10(asked / error_of(array, nnlpzip.compress(array, effort=effort, **target))) < 0.2


@INPUTS
@pytest.mark.parametrize("bits", [0.1, 1, 7.3])
def test_bits_uses_its_budget(array, bits):
    assert 0.97 <= 8 * len(nnlpzip.compress(array, bits=bits)) / (bits * array.size) <= 1


def test_bits_goes_past_one_layer_and_stops_at_exact():
    array = RNG.standard_normal(20000)
    blob = nnlpzip.compress(array, bits=40)
    assert 0.97 <= 8 * len(blob) / (40 * array.size) <= 1 and error_of(array, blob) < 2.0**-38
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(array, bits=70)), array)


def test_best_is_never_larger_on_a_few_bytes():
    rng = np.random.default_rng(0)
    for _ in range(60):
        array = np.sort(rng.integers(0, rng.integers(2, 5), rng.integers(4, 30, 2))).astype("f4") * np.float32(0.37)
        assert len(nnlpzip.compress(array, lossless=True, effort="best")) <= len(nnlpzip.compress(array, lossless=True))


@pytest.mark.parametrize("target", [{}, {"rmse": 0.02}, {"max_error": 0.02}, {"lossless": True}], ids=str)
@pytest.mark.parametrize("array", [MUSIC[:6000], FIELD[:70, :70]], ids=["music", "field"])
def test_best_is_never_larger(array, target):
    assert len(nnlpzip.compress(array, effort="best", **target)) <= len(nnlpzip.compress(array, **target))


def test_kinds_are_told_apart():
    arrays = [WHITE, MUSIC, MUSIC.T, FIELD, FIELD.reshape(30, 30, 100), LOW_RANK, WHITE.reshape(256, 512)]
    assert [classify(a.shape, a).name for a in arrays] == [
        "STREAM",
        "STREAM",
        "CHANNELS",
        "GRID",
        "GRID",
        "MATRIX",
        "MATRIX",
    ]


def test_the_plan_follows_the_data():
    seasons = (np.cos(np.arange(48) * 1.3)[:, None, None] * FIELD[:40, :50]).astype("f4")
    assert plan_of(MUSIC, snr=30) == "MDCT"
    assert plan_of(WHITE, rmse=0.1) == "nothing x nothing"
    assert plan_of(LOW_RANK, snr=30) == "nothing x rotation"
    assert plan_of(seasons, snr=40).startswith(("cosine", "rotation"))
    assert plan_of(np.rint(FIELD * 99) * np.float32(0.01), lossless=True).startswith("fitted lattice")


def test_complex_samples_are_coded_in_quadrature():
    """A signal with only positive frequencies has half the freedom of its two parts."""
    spectrum = np.fft.fft(WHITE[:32768])
    spectrum[:2000] = spectrum[14000:] = 0
    analytic = np.fft.ifft(spectrum).astype("c8")
    rmse = analytic.real.std() / 100
    assert len(nnlpzip.compress(analytic, rmse=rmse)) < 1.3 * len(nnlpzip.compress(analytic.real, rmse=rmse))


def test_the_reported_quality_is_that_of_the_decoded_values():
    frame = Frame(FIELD, classify(FIELD.shape, FIELD), Settings(Target("snr", 40, True)))
    encoded = encode_frame(frame)
    errors = decode_frame(encoded.payload, FIELD.shape, FIELD.dtype).astype("f8") - FIELD
    assert encoded.quality.max_error == pytest.approx(np.abs(errors).max(), rel=1e-6)
    assert encoded.quality.snr_db == pytest.approx(
        20 * np.log10(FIELD.std(dtype="f8") / promises.rms(errors)), abs=1e-4
    )


@pytest.mark.parametrize("target", [{}, {"snr": 30}, {"psnr": 50}, {"max_error": 0.01}, {"bits": 3}], ids=str)
@pytest.mark.parametrize(
    ("array", "kind"), [(MUSIC, "stream"), (FIELD, "grid"), (LOW_RANK, "matrix")], ids=["s", "g", "m"]
)
def test_promises_hold_across_frames(small_frames, array, kind, target):
    blob = nnlpzip.compress(array, **target)
    promises.check(array, nnlpzip.decompress(blob), target, kind=kind, n_bytes=len(blob))


@pytest.mark.parametrize("start", [1, 20000, 32767])
def test_stretches_keep_their_place_in_a_frame_that_starts_between_two(start):
    array = MUSIC * np.where((TIME + start) // 32768 % 2, 1e-4, 1).astype("f4")[:, None]
    encoded = encode_frame(
        Frame(array, classify(array.shape, array), Settings(Target("snr", 30, True)), origin=(start, 0))
    )
    padding = np.full((start, 2), np.nan, "f4")
    decoded = decode_frame(encoded.payload, array.shape, array.dtype)
    promises.check(np.vstack([padding, array]), np.vstack([padding, decoded]), {"snr": 30}, kind="stream")
    assert not encoded.quality.exact
