"""Kinds of input that break other compressors, at every target and effort."""

import io

import ml_dtypes
import numpy as np
import promises
import pytest
import scipy.signal
import soundfile

import nnlpzip
from nnlpzip.api import compress_with
from nnlpzip.arrays import ArrayTraits
from nnlpzip.codec.encoder.samples import ordinary_moments
from nnlpzip.settings import Settings, Target

EFFORTS = ("fast", "default", "best")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def smooth(*shape):
    values = noise(*shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    return (values / values.std()).astype("f4")


def planted(array, cells, value):
    array, marked = array.copy(), np.zeros(array.shape, bool)
    array[cells], marked[cells] = value, True
    return array, marked


def scales(count):
    return np.random.default_rng(1).permutation(np.logspace(-9, 0, count))


def land(shape):
    return np.broadcast_to(smooth(*shape[-2:]).T.reshape(shape[-2:]) > 0.3, shape)


def scattered(shape):
    return noise(*shape, seed=2) > 2


FIELD, VOLUME, STREAM = smooth(48, 56), smooth(6, 20, 24), smooth(3000)
TOP = np.finfo("f4").max
# Each gives an array, the cells beside non-finite ones that must be exact, and the kind whose promises apply.
FAULTS = {
    "scattered NaN": (*planted(FIELD, scattered(FIELD.shape), np.nan), "grid"),
    "scattered infinities": (*planted(STREAM, scattered(STREAM.shape), -np.inf), "stream"),
    "land mask": (*planted(VOLUME, land(VOLUME.shape), np.nan), "grid"),
    "all NaN": (np.full((40, 50), np.nan, "f4"), None, "grid"),
    "padded edge chunk": (*planted(FIELD, np.s_[:, 9:], np.nan), "grid"),
    **{
        f"fill {fill:g}": (*planted(280 + 15 * FIELD, land(FIELD.shape), fill), "grid")
        for fill in (1e20, 9.96921e36, -9999, -32768)
    },
    "fill near the data": (*planted(2000 + 900 * FIELD.clip(-2), (7, 7), -999), "grid"),
    "fill in one channel": (*planted(smooth(2000, 3), np.s_[500:900, 1], -9999), "stream"),
    "one spike": (*planted(STREAM, 1234, 1e20), "stream"),
    "channel scales": ((noise(1500, 4) * scales(4)).astype("f4"), None, "stream"),
    "column scales": ((noise(50, 60) * scales(60)).astype("f4"), None, "matrix"),
    "row scales": ((noise(60, 50) * scales(60)[:, None]).astype("f4"), None, "matrix"),
    "row and column scales": (noise(60, 50) * scales(60)[:, None] * scales(50), None, "matrix"),
    "level scales": ((VOLUME * scales(6)[:, None, None]).astype("f4"), None, "grid"),
    "quiet after loud": (noise(40000).astype("f4") * np.where(np.arange(40000) < 32768, 1, 1e-9), None, "stream"),
    "rain": (np.maximum(VOLUME, 0) ** 3, None, "grid"),
    "constant": (np.full((30, 40), 7.5), None, "grid"),
    "one row": (smooth(1, 997, 2), None, "grid"),
    "five axes": (smooth(3, 4, 5, 6, 7), None, "grid"),
    "eight axes": (smooth(2, 3, 2, 3, 2, 3, 2, 5), None, "grid"),
    "1024 channels": (noise(12, 1024).astype("f4"), None, "matrix"),
    "Fortran order": (np.asfortranarray(VOLUME), None, "grid"),
    "strided": (FIELD[::-1, ::2], None, "grid"),
    "big-endian": (FIELD.astype(">f8"), None, "grid"),
    "float16": (FIELD.astype("f2"), None, "grid"),
    "bfloat16": (FIELD.astype(ml_dtypes.bfloat16), None, "grid"),
    "complex stream": ((STREAM + 1j * STREAM[::-1]).astype("c8"), None, "stream"),
    "complex grid": (FIELD + 1e-3j * FIELD[::-1].astype("f8"), None, "grid"),
    **{name: ((FIELD * 20 + 100).astype(name), None, "grid") for name in ("i1", "u1", "i2", "u2", "i4", "u4")},
    "int64 past 2^53": ((STREAM * 1000).astype("i8") + 2**62 + 1, None, "stream"),
    "uint64 past 2^63": ((STREAM * 1e17).astype("i8").view("u8") + np.uint64(2**63), None, "stream"),
    "denormals": (FIELD * np.float32(1e-41), None, "grid"),
    "near 2^-150": (FIELD * np.float64(2.0**-150), None, "grid"),
    "float64 denormals": (FIELD * np.float64(1e-318), None, "grid"),
    "near the float32 maximum": (FIELD / np.abs(FIELD).max() * TOP, None, "grid"),
    "near the float64 maximum": (STREAM / np.abs(STREAM).max() * np.finfo("f8").max, None, "stream"),
    "offset of 1e9": (1e9 + noise(3000), None, "stream"),
    "clipped PCM": ((STREAM * 40000).clip(-32768, 32767).astype("i2"), None, "stream"),
}


def targets_for(array, exact):
    values = promises.as_parts(array if exact is None else array[~exact])
    values = values[np.isfinite(values)]
    error = max(float(promises.rms(values - values.mean()) / 100), 1e-322) if values.size else 1
    targets = [{}, {"snr": 35}, {"psnr": 60}, {"rmse": error}, {"max_error": error}, {"bits": 5}, {"lossless": True}]
    return [*targets, {"rel_error": 0.004}, {"rel_error": 0.004, "max_error": error}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("name", FAULTS)
def test_the_promise_holds(name, effort):
    array, exact, kind = FAULTS[name]
    untouched = array.tobytes()
    for target in targets_for(array, exact):
        blob = nnlpzip.compress(array, effort=effort, **target)
        promises.check(array, nnlpzip.decompress(blob), target, kind=kind, exact=exact, n_bytes=len(blob))
    assert array.tobytes() == untouched


@pytest.mark.parametrize("name", [name for name in FAULTS if name != "bfloat16"])
def test_the_promise_holds_through_the_command_line(cli, name):
    array, exact, kind = FAULTS[name]
    np.save(original := io.BytesIO(), array)
    for index, target in enumerate(targets_for(array, exact)):
        flags = [f"--{key.replace('_', '-')}" + f"={value!r}" * (value is not True) for key, value in target.items()]
        blob = cli("c", *flags, "--effort", EFFORTS[index % 2], stdin=original.getvalue()).stdout
        decoded = np.load(io.BytesIO(cli("d", stdin=blob).stdout))
        promises.check(array, decoded, target, kind=kind, exact=exact, n_bytes=len(blob))


@pytest.mark.parametrize("array", [np.zeros((0, 3)), np.array(2.5), np.array([1e30], "f4"), FIELD > 0], ids=str)
def test_arrays_with_nothing_to_lose_are_exact(array):
    for target in ({}, {"snr": 10}, {"max_error": 5}, {"rmse": 5}):
        promises.check(array, nnlpzip.decompress(nnlpzip.compress(array, **target)), {"lossless": True})


@pytest.mark.parametrize("name", ["fill 1e+20", "fill -9999", "one spike", "land mask"])
def test_special_cells_cost_little(name):
    array, exact, _ = FAULTS[name]
    plain = {"one spike": STREAM, "land mask": VOLUME}.get(name, 280 + 15 * FIELD)
    rmse = array[~exact].std() * 10**-2.5
    assert len(nnlpzip.compress(array)) < len(nnlpzip.compress(plain, rmse=rmse)) + 350


def test_a_frame_of_zeros_and_fill_does_not_set_the_scale(small_frames):
    rain = np.maximum(smooth(128, 128), 0)
    rain[:64, :64] = 0
    array, exact = planted(rain, np.s_[:30, :40], 1e20)
    promises.check(array, nnlpzip.decompress(nnlpzip.compress(array, snr=50)), {"snr": 50}, kind="grid", exact=exact)


def test_a_declared_fill_inside_the_range_is_exact_and_appears_nowhere_else():
    array = (FIELD * 30).astype("i2")
    blob = compress_with(array, Settings(Target("max_error", 4, True)), traits=ArrayTraits(fill_values=(3,)))
    decoded = nnlpzip.decompress(blob)
    promises.check(array, decoded, {"max_error": 4})
    assert np.array_equal(decoded == 3, array == 3) and (decoded != array).any()


@pytest.mark.parametrize("n_sensors", [3, 40])
def test_timestamps_and_labels_are_exact_by_default(n_sensors):
    stamps = 1.7e9 + np.abs(noise(2000)).cumsum()
    table = np.column_stack([stamps, noise(2000, n_sensors), noise(2000, seed=3) > 0, np.arange(2000) * 7 % 16 * 0.37])
    decoded = nnlpzip.decompress(nnlpzip.compress(table))
    assert np.array_equal(decoded[:, [0, -2, -1]], table[:, [0, -2, -1]])
    assert (decoded[:, 1:-2] != table[:, 1:-2]).mean() > 0.9
    promises.check(table[:, 1:-2], decoded[:, 1:-2].clip(table[:, 1:-2].min(), table[:, 1:-2].max()), {})


@pytest.mark.parametrize("array", [STREAM, smooth(20, 300)], ids=["stream", "grid"])
def test_long_runs_of_zeros_are_exact_by_default(array):
    array, zeros = planted(array, np.s_[..., 100:200], 0)
    assert not nnlpzip.decompress(nnlpzip.compress(array))[zeros].any()


def band_snrs(original, decoded, n_bands=9):
    frequencies, (signal, error) = scipy.signal.welch(
        np.array([original, decoded - original]), window=("kaiser", 20), nperseg=8192
    )
    bands = [(frequencies > 0.25 / 2**band) & (frequencies <= 0.5 / 2**band) for band in range(n_bands)]
    return [10 * np.log10(signal[band].sum() / max(error[band].sum(), 1e-300)) for band in bands]


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("strong", ["lowpass", "highpass"])
def test_a_weak_band_survives_by_default(strong, effort):
    rumble = scipy.signal.sosfilt(
        scipy.signal.butter(12, 0.02 if strong == "lowpass" else 0.4, strong, output="sos"), noise(90000)
    )
    array = rumble[5000:] + 1e-4 * rumble.std() * noise(85000, seed=4)
    assert min(band_snrs(array, nnlpzip.decompress(nnlpzip.compress(array, snr=50)))) < 3
    blob = nnlpzip.compress(array, effort=effort)
    assert min(band_snrs(array, nnlpzip.decompress(blob))) >= 10
    assert len(blob) < array.size * 1.6


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("bound", [1e-12, 2.0**-24, 2.0**-23, 3 * 2.0**-23, 2.0**-18, 0.1])
def test_bounds_near_the_spacing_of_the_type(bound, effort):
    array = FIELD / 16 + np.float32(1.5)
    for target in ({"max_error": bound}, {"rmse": bound}):
        promises.check(array, nnlpzip.decompress(nnlpzip.compress(array, effort=effort, **target)), target)


def test_a_tone_at_60_khz_and_above_full_scale_is_kept(cli):
    tone = 3 * np.sin(2 * np.pi * 60 / 192 * np.arange(20000)).astype("f4") + STREAM.repeat(7)[:20000] / 50
    soundfile.write(original := io.BytesIO(), tone, 192000, "FLOAT", format="WAV")
    restored = cli("d", stdin=cli("c", stdin=original.getvalue()).stdout).stdout
    promises.check(tone, soundfile.read(io.BytesIO(restored), dtype="float32")[0], {}, kind="audio")


@pytest.mark.parametrize("size", [1, 7, 100, 50000])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_noise_hardly_grows(dtype, size):
    array = np.frombuffer(np.random.default_rng(5).bytes(size * np.dtype(dtype).itemsize), dtype)
    for target in ({}, {"lossless": True}, {"max_error": 1e-300}):
        assert len(nnlpzip.compress(array, **target)) <= 1.001 * array.nbytes + 128


COUNTS = np.rint(smooth(4000, 3) * 40 + noise(4000, 3) * 9)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize(
    ("origin", "scale", "offset"),
    [(COUNTS.astype("i2"), 1, 0), (COUNTS.astype("i2"), 0.0137, 273.15), (noise(90, 100).astype("f2"), 1, 0)],
    ids=["integers", "packed", "float16"],
)
def test_floats_cost_no_more_than_what_they_came_from(origin, scale, offset, effort):
    array = (origin.astype("f8") * scale + offset).astype("f4")
    exact = len(nnlpzip.compress(origin, lossless=True, effort=effort))
    for target in ({"lossless": True}, {"snr": 90}, {"max_error": scale * 1e-5}):
        assert len(nnlpzip.compress(array, effort=effort, **target)) <= 1.01 * exact + 64


def test_a_strict_clock_is_spared_beside_columns_that_nearly_rise():
    table = np.abs(noise(1000, 3)).cumsum(0)
    table[500, :2] -= 10
    decoded = nnlpzip.decompress(nnlpzip.compress(table, rmse=1))
    assert np.array_equal(decoded[:, 2], table[:, 2])
    assert not np.array_equal(decoded, table)


def test_a_huge_fill_value_takes_no_real_values_with_it():
    values = np.r_[np.full(50, -1e30), -6.1, -5.9, np.linspace(-3, 14, 2000) + noise(2000) / 100]
    assert ordinary_moments(values, ArrayTraits()).low == -6.1


def test_a_handful_of_values_among_fills_is_exact():
    values = np.full(3000, -9999, "f4")
    values[::500] = noise(6)
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(values, snr=20)), values)
