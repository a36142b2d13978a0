"""Targets for single channels, and a stated time axis."""

import io
import json

import h5py
import numpy as np
import pytest
import soundfile

import nnlpzip
from nnlpzip.arrays import Kind
from nnlpzip.container import channel_groups
from nnlpzip.container.items import read_summaries
from nnlpzip.container.payloads import decode_frame
from nnlpzip.errors import ArgumentError, CorruptError
from nnlpzip.system.streams import Source

SIGNAL = np.random.default_rng(0).normal(size=(3000, 6)).cumsum(0).astype("f4")
CHANNELS = {1: {"lossless": True}, "3-4": {"max_error": 0.01}, np.int64(4): {"rel_error": 1e-4}}


def errors_of(result, original=SIGNAL):
    return np.abs(result.astype("f8") - original).max(0)


def terms_of(blob):
    (member,) = read_summaries(Source(io.BytesIO(blob)))
    return [array.accuracy and array.accuracy.terms for array in member.arrays]


def assert_each_has_its_target(result):
    errors = errors_of(result)
    assert np.all((errors[[0, 2, 5]] > 0.25) & (errors[[0, 2, 5]] <= 0.5))
    assert errors[1] == 0
    assert 0.005 < errors[3] <= 0.01
    assert errors[4] > 0 and np.all(np.abs(result[:, 4] - SIGNAL[:, 4]) <= 1e-4 * np.abs(SIGNAL[:, 4]))


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("time_axis", [None, -1])
def test_each_channel_meets_its_own_target(request, is_tiled, order, time_axis):
    if is_tiled:
        request.getfixturevalue("small_frames")
    array = np.array(SIGNAL.T if time_axis else SIGNAL, order=order)
    blob = nnlpzip.compress(array, max_error=0.5, channels=CHANNELS, time_axis=time_axis, verify=True)
    result = nnlpzip.decompress(blob)
    assert_each_has_its_target(result.T if time_axis else result)
    assert str(terms_of(blob)[0].target) == "max_error=0.5 [1: lossless] [3-4: max_error=0.01] [4: rel_error=0.0001]"


def test_frames_that_hold_only_some_of_the_channels(small_frames):
    array = SIGNAL.reshape(150, 120)
    channels = {"0-69,119": {"lossless": True}, 100: {"snr": 70}}
    errors = errors_of(nnlpzip.decompress(nnlpzip.compress(array, rmse=1, channels=channels, verify=True)), array)
    assert np.flatnonzero(errors == 0).tolist() == [*range(70), 119]
    assert errors[100] < 0.1 < errors[99]


def test_a_writer(tmp_path):
    with nnlpzip.open(tmp_path / "a.nlz", "w", max_error=0.5, channels=CHANNELS, verify=True) as writer:
        for block in np.split(SIGNAL, 2):
            writer.append(block)
            writer.flush()
    with nnlpzip.open(tmp_path / "a.nlz") as result:
        assert_each_has_its_target(result[:])


def test_a_channel_that_would_be_spared_can_be_lossy():
    array = SIGNAL.copy()
    array[:, 2] = array[:, 3] = np.abs(SIGNAL[:, 2]).cumsum(0)
    errors = errors_of(nnlpzip.decompress(nnlpzip.compress(array, channels={2: {"max_error": 1}})), array)
    assert 0.5 < errors[2] <= 1 and errors[3] == 0


@pytest.mark.parametrize("is_tiled", [False, True])
@pytest.mark.parametrize("target", [{"rmse": 5}, {"bits": 3}])
def test_labels_stay_exact_when_all_other_channels_have_targets_of_their_own(request, target, is_tiled):
    if is_tiled:
        request.getfixturevalue("small_frames")
    array = SIGNAL.copy()
    array[:, 5] = np.sqrt(np.arange(len(array)) // 300 + 0.5)
    blob = nnlpzip.compress(array, **target, channels={"0-4": {"snr": 30}}, verify=True)
    assert np.flatnonzero(errors_of(nnlpzip.decompress(blob), array) == 0).tolist() == [5]


def test_one_lossy_channel_among_exact_ones():
    blob = nnlpzip.compress(SIGNAL, lossless=True, channels={5: {"rmse": 0.5}}, verify=True)
    assert np.flatnonzero(errors_of(nnlpzip.decompress(blob))).tolist() == [5]


@pytest.mark.parametrize(
    ("array", "keywords", "message"),
    [
        (SIGNAL, {"channels": {6: {"snr": 9}}}, "has no channel 6"),
        (SIGNAL, {"channels": {-1: {"snr": 9}}}, "channels maps"),
        (SIGNAL, {"channels": {0: {}}}, "channels maps"),
        (SIGNAL, {"channels": {0: "lossless"}}, "channels maps"),
        (SIGNAL, {"channels": 6}, "channels maps"),
        (SIGNAL, {"channels": {0: {"bits": 4}}}, "budget for whole arrays"),
        (SIGNAL.T, {"channels": {0: {"snr": 9}}}, "state the time axis"),
        (SIGNAL.reshape(30, 100, 6), {"channels": {0: {"snr": 9}}}, "has no channel 0"),
        (SIGNAL, {"time_axis": 2}, "has 2 axes"),
        (SIGNAL, {"time_axis": -3}, "has 2 axes"),
        (SIGNAL, {"time_axis": "t"}, "whole number"),
    ],
)
def test_what_cannot_be_done_is_refused(array, keywords, message):
    with pytest.raises(ArgumentError, match=message):
        nnlpzip.compress(array, **keywords)


@pytest.mark.parametrize("is_piped", [False, True])
def test_an_exact_channel_stands_outside_the_budget(cli, work, is_piped):
    samples = (SIGNAL * 100).astype("<i2")
    samples.tofile("a.bin")
    arguments = ["--raw", "i16", "--channels", 6, "--bits", 3, "--set", "5:lossless", "--verify", "-c"]
    result = cli("c", *arguments, "-" if is_piped else "a.bin", stdin=samples.tobytes())
    assert result.code == 0, result.stderr
    assert np.flatnonzero(errors_of(nnlpzip.decompress(result.stdout), samples) == 0).tolist() == [5]
    n_lossy_bytes = len(result.stdout) - len(nnlpzip.compress(samples[:, 5], lossless=True))
    assert n_lossy_bytes == pytest.approx(3 * samples[:, :5].size / 8, rel=0.03)


def test_the_channels_of_a_wav_have_names(cli, work):
    soundfile.write("a.wav", SIGNAL / 200, 8000, format="WAVEX")  # 5.1
    assert cli("c", "a.wav", "--snr", 30, "--set", "lfe,0:lossless", "--set", "*.wav[FC]:lossless").code == 1
    assert (
        cli("c", "-r", "a.wav", "-f", "--snr", 30, "--set", "lfe,0:lossless", "--set", "*.wav[FC]:lossless").code == 0
    )
    result = nnlpzip.decompress((work / "a.wav.nlz").read_bytes())
    assert np.flatnonzero(errors_of(result, soundfile.read("a.wav", dtype="int16")[0]) == 0).tolist() == [0, 2, 3]
    compared = cli("compare", "a.wav", "a.wav.nlz", "--json")
    assert compared.code == 0 and json.loads(compared.stdout)["problems"] == []


def test_channels_of_one_array_in_a_file(cli, work):
    with h5py.File("a.h5", "w") as file:
        for name in ("first", "second", "part3", "part"):
            file[name] = SIGNAL
    overrides = ["--set", "second[3]:lossless", "--set", "part*[3]:lossless"]
    assert cli("c", "a.h5", "--rmse", 0.1, *overrides, "--verify").code == 0
    assert cli("d", "a.h5.nlz", "-o", "b.h5").code == 0
    with h5py.File("b.h5") as file:
        exact = {name: np.flatnonzero(errors_of(file[name][:]) == 0).tolist() for name in file}
        assert file["second"].attrs["nnlpzip"] == b"rmse=0.1 [3: lossless]"
    assert exact == {"first": [], "second": [3], "part3": list(range(6)), "part": []}


@pytest.mark.parametrize("pattern", ["6", "4-6", "3-1", "LFE", "other[0]"])
def test_channels_that_do_not_exist_are_reported(cli, pattern):
    result = cli("c", "--raw", "f32", "--channels", 6, "--set", f"{pattern}:lossless", stdin=SIGNAL.tobytes())
    assert result.code == 1 and "channels, counted from 0" in result.stderr


def test_damaged_groups_are_refused():
    stored = b"\0\0" + bytes(2)
    good = channel_groups.pack(1, np.array([0, 1]), [stored, b"\0\1\7"])
    assert decode_frame(good, (2, 2), np.dtype("u1")).tolist() == [[0, 7], [0, 7]]
    nested = channel_groups.pack(1, np.array([0, 1]), [stored, channel_groups.pack(1, np.array([0]), [stored])])
    unused = channel_groups.pack(1, np.array([0, 0]), [stored, stored])
    for payload in (nested, unused, good + b"\0", *(good[:n] for n in range(len(good)))):
        with pytest.raises(CorruptError):
            decode_frame(payload, (2, 2), np.dtype("u1"))
    for shape in ((4,), (2, 3), (2, 1)):
        with pytest.raises(CorruptError):
            decode_frame(good, shape, np.dtype("u1"))


def test_the_time_axis_applies_to_the_arrays_that_have_it(cli, work):
    np.savez("a.npz", line=SIGNAL[:, 0], table=SIGNAL.reshape(150, 120), cube=SIGNAL.reshape(30, 100, 6))
    expected = {
        0: [(Kind.STREAM, 0), (Kind.STREAM, 0), (Kind.GRID, 0)],
        1: [(Kind.STREAM, None), (Kind.CHANNELS, 1), (Kind.GRID, 1)],
        -1: [(Kind.STREAM, 0), (Kind.CHANNELS, 1), (Kind.GRID, 2)],
    }
    for axis, kinds in expected.items():
        result = cli("c", "-c", "a.npz", "--snr", 30, "--time-axis", axis)
        assert result.code == 0
        assert [(terms.kind, terms.time_axis) for terms in terms_of(result.stdout)] == kinds
    for name, axis in (("a.npz", 3), ("signal.wav", 1)):
        result = cli("c", "-c", name, "--time-axis", axis)
        assert result.code == 1 and "can be time in no array" in result.stderr
