"""Plateaus, labels, whole numbers and totals are kept, wherever frames are cut."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import nnlpzip
from nnlpzip.arrays import ArrayTraits, Kind, Rule
from nnlpzip.codec.bitstream.numberings.steps import RankSteps
from nnlpzip.codec.bitstream.payload import decode_payload
from nnlpzip.codec.bitstream.wire import Reader
from nnlpzip.codec.bitstream.zeroing import Zeroing
from nnlpzip.codec.encoder.frame import Frame
from nnlpzip.codec.encoder.protection import total_axes, usual_sign
from nnlpzip.codec.encoder.samples import normalise
from nnlpzip.errors import CorruptError
from nnlpzip.pipeline import appender, coders, encode, survey
from nnlpzip.settings import Settings, Target

NOISE = np.random.default_rng(0).standard_normal((40, 24, 20)).astype("f4")
RAIN = np.maximum(NOISE, 0) ** 2


@pytest.fixture(params=["one frame", "many frames", "fortran", "writer"])
def trip(request, monkeypatch, tmp_path):
    if request.param != "one frame":
        request.getfixturevalue("small_frames")
        monkeypatch.setattr(survey, "BLOCK_VALUES", 3000)
        monkeypatch.setattr(appender, "SAMPLE_VALUES", 1)

    def through(array, **target):
        if request.param != "writer":
            return nnlpzip.decompress(
                nnlpzip.compress(array.copy("F" if request.param == "fortran" else "C"), **target)
            )
        with nnlpzip.open(tmp_path / "a.nlz", "w", **target) as writer:
            for block in np.array_split(array, 5):
                writer.append(block)
                writer.flush()
        return np.asarray(nnlpzip.open(tmp_path / "a.nlz"))

    return through


def coded(frame):
    encoded = coders.encode_frame(frame)
    return encoded, decode_payload(Reader(encoded.payload), frame.values.shape, frame.values.dtype)


@pytest.mark.parametrize("target", [{}, {"snr": 20}, {"max_error": 0.2}], ids=str)
@pytest.mark.parametrize("dtype", ["f2", "f8", ml_dtypes.bfloat16])
def test_zeros_and_plateaus_stay(trip, target, dtype):
    array = np.where(np.abs(NOISE) < 0.02, 0, NOISE.clip(-2, 1.5)).astype(dtype)
    array[3, 4] = np.nan
    decoded = trip(array, **target)
    for value in (0, -2, 1.5):
        assert (decoded[array == value] == value).all()
    errors = np.abs(decoded.astype("f8") - array.astype("f8"))
    assert np.nanmax(errors) <= target.get("max_error", 1)
    assert np.nanmax(errors) > 0 or not target


def test_a_plateau_counts_over_the_whole_array(trip):
    """Most of it lies in the last frames, and the first have only a cell here and there."""
    array = NOISE.clip(None, 3)
    array[-1] = 3
    assert (trip(array, snr=20)[array == 3] == 3).all()


def test_zeros_among_integer_noise_cost_less_than_a_mask():
    array = np.rint(10 * NOISE.ravel()).astype("i2")
    blob = nnlpzip.compress(array, max_error=4, verify=True)
    assert not nnlpzip.decompress(blob)[array == 0].any()
    assert len(blob) < 1.05 * len(nnlpzip.compress(array + 100, max_error=4))


def test_an_exception_beyond_the_cells_is_damage():
    with pytest.raises(CorruptError):
        Zeroing(1.0, 0.5, np.array([2])).apply(np.array([0.2, 0.7, 3.0]), None)


def test_audio_keeps_only_its_silence():
    array = np.rint(20 * NOISE.ravel()).astype("i2")
    array[1000:1100] = 0
    settings = Settings(Target("snr", 15, named=True))
    _, decoded = coded(Frame(array, Kind.STREAM, settings, ArrayTraits(Kind.STREAM, pcm=True)))
    assert not decoded[1000:1100].any() and decoded[array == 0].any()


def table():
    array = 50 * NOISE.reshape(-1, 8)
    array[:, 2] = np.arange(len(array)) // 7 % 3 * 0.3
    array[:, 5] = np.abs(array[:, 5]).cumsum() / 1000
    return array


@pytest.mark.parametrize("target", [{"snr": 20}, {"rmse": 5}, {"psnr": 30}, {"max_error": 9}, {"bits": 6}], ids=str)
def test_labels_and_clocks_stay_under_every_target(trip, target):
    array = table()
    changed = (trip(array, **target) != array).any(0)
    assert np.flatnonzero(~changed).tolist() == [2, 5]


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_channels_that_are_rows(trip, monkeypatch, request, dtype):
    if "writer" in request.node.name:
        pytest.skip("a writer's first axis is time")
    monkeypatch.setattr(encode, "classify", lambda *_: Kind.CHANNELS)
    array = table().T.astype(dtype)
    assert np.flatnonzero((trip(array, rmse=5) == array).all(1)).tolist() == [2, 5]


def test_a_target_applies_by_name_or_where_all_columns_are_labels():
    target = Target("rmse", 5, named=True)
    _, decoded = coded(Frame(table(), Kind.STREAM, Settings(replace(target, by_name=True))))
    assert (decoded != table()).any(0).all()
    clocks = np.abs(NOISE.reshape(-1, 2)).cumsum(0)
    assert not coded(Frame(clocks, Kind.STREAM, Settings(target)))[0].quality.exact


@pytest.mark.parametrize("shape", [(1, 7, 64), (7, 1, 64), (1, 1, 7, 64)])
def test_a_few_long_rows_are_no_table_of_labels(shape):
    rows = np.sin(np.arange(64) / 9 + np.arange(7)[:, None] / 5).astype("f4") + NOISE.flat[:64].astype("f4") / 100
    assert len(nnlpzip.compress(rows.reshape(shape))) < 1.2 * len(nnlpzip.compress(rows.reshape(shape), snr=50))


@pytest.mark.parametrize("shape", [(10, 12), (1, 10, 12)])
def test_a_table_too_short_to_tell_its_labels_is_exact(shape):
    array = NOISE.flat[:120].reshape(shape)
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(array)), array)


@pytest.mark.parametrize("axis", range(3))
def test_a_slice_of_whole_numbers_is_exact(trip, axis):
    array = 1000 * NOISE
    labels = np.moveaxis(array, axis, 0)[7]
    labels[:] = np.rint(labels)
    labels[0, 0] = np.nan
    decoded = trip(array)
    assert np.array_equal(decoded.take(7, axis), labels, equal_nan=True)
    assert (decoded != array).mean() > 0.7


def test_whole_numbers_are_exact_unless_the_type_holds_no_fraction():
    encoded, decoded = coded(Frame(np.rint(1e5 * NOISE), Kind.GRID))
    assert encoded.rule == Rule.WHOLE_NUMBERS and np.array_equal(decoded, np.rint(1e5 * NOISE))
    assert not coded(Frame(1e12 * NOISE, Kind.GRID))[0].quality.exact


def with_holes(array):
    array = array.copy()
    array[:, 3:6, 3:6] = array[10, :2] = array[19:21, 9] = np.nan
    return array


def with_a_slip(array):
    array = array.copy()
    array[30, 3, 3] = np.nextafter(array[29, 3, 3], np.float32(0))
    return array


def with_resets(steps, period):
    return np.concatenate([steps[start : start + period].cumsum(0) for start in range(0, len(steps), period)])


TOTALS = {
    "rain": (RAIN.cumsum(0), 0),
    "rain along the last axis": (RAIN.cumsum(2, "f8"), 2),
    "with holes": (with_holes(RAIN.cumsum(0)), 0),
    "of both signs": (RAIN.cumsum(0) + 10 * NOISE[0], 0),
    "tiny steps": (NOISE[0] + 1e-4 * np.abs(NOISE).cumsum(0), 0),
    "constant": (np.broadcast_to(NOISE[:, :1], NOISE.shape), 1),
    "along two axes": (RAIN.cumsum(0).cumsum(1), 1),
    "float16": (RAIN.cumsum(0).astype("f2"), 0),
    "with a slip": (with_a_slip(RAIN.cumsum(0)), 0),
    "with a reset": (with_resets(RAIN, 24), 0),
    "with resets, and never flat": (with_resets(NOISE**4, 13), 0),
    "with resets along the last axis": (with_resets(RAIN, 15).T, 2),
    "negative": (-RAIN.cumsum(0), 0),
    "negative, with resets and holes": (with_holes(-with_resets(RAIN, 17)), 0),
    "falling by tiny steps": (-np.abs(NOISE[0]) - 1e-4 * np.abs(NOISE).cumsum(0), 0),
    "a store that drains": (100 - RAIN.cumsum(0), 0),
    "seldom rising, with resets": (with_resets(np.maximum(NOISE - 1.1, 0), 24), 0),
}


@pytest.mark.parametrize("name", TOTALS)
def test_no_step_of_a_total_turns_and_flat_steps_stay_flat(trip, name):
    array, axis = TOTALS[name]
    decoded = trip(array).astype("f8")
    steps, new_steps = np.diff(array, axis=axis), np.diff(decoded, axis=axis)
    assert not (new_steps * steps < 0).any() and not new_steps[steps == 0].any()
    assert np.array_equal(np.isnan(decoded), np.isnan(array))
    assert np.sqrt(np.nanmean((decoded - array) ** 2)) <= 10**-2.5 * np.nanstd(array, dtype="f8")


NO_TOTALS = {
    "noise": NOISE,
    "sparse": np.maximum(NOISE - 2, 0),
    "a rising gradient": NOISE + 2.5 * np.arange(40)[:, None, None],
    "a smooth falling gradient": 280 + NOISE[0] + np.cos(np.arange(40) / 20)[:, None, None],
    "a falling gradient": NOISE - 2.5 * np.arange(40)[:, None, None],
}


@pytest.mark.parametrize("name", NO_TOTALS)
def test_gradients_and_sparse_fields_are_no_totals(name):
    frame = Frame(NO_TOTALS[name], Kind.GRID)
    assert not total_axes(normalise(frame), frame)


@pytest.mark.parametrize("name", ["rain", "with a slip", "with a reset", "negative"])
def test_a_rounded_total_keeps_one_percent_and_beats_exact(name):
    array, _ = TOTALS[name]
    encoded, decoded = coded(Frame(array, Kind.GRID))
    assert encoded.rule == Rule.TOTALS and np.allclose(decoded, array, 0.01, 0)
    assert len(encoded.payload) < 0.6 * len(nnlpzip.compress(array, lossless=True))


@pytest.mark.parametrize(("n_others", "sign"), [(0, 1), (10, 1), (11, 0), (990, -1)])
def test_the_usual_sign_ignores_zeros(n_others, sign):
    array = np.r_[np.zeros(3000), np.abs(NOISE.ravel()[:1000])]
    array[3000 : 3000 + n_others] *= -1
    frame = Frame(array, Kind.STREAM)
    assert usual_sign(normalise(frame), frame) == sign
    assert usual_sign(normalise(frame), replace(frame, traits=ArrayTraits(pcm=True))) == 0


@pytest.mark.parametrize("fields", [(0, 1, 0, 1), (7, 1, 0, 1), (4, 1, 0, 0), (4, 1, 32, 1)])
def test_steps_that_do_not_fit_are_damage(fields):
    header = normalise(Frame(NOISE, Kind.GRID)).header
    with pytest.raises(CorruptError):
        RankSteps.read(Reader(bytes([*fields, 0])), header)


def test_equal_channels_of_audio_stay_equal():
    array = np.rint(9000 * NOISE.reshape(-1, 1)[:2000]).astype("i4").repeat(8, 1)
    _, decoded = coded(Frame(array, Kind.STREAM, traits=ArrayTraits(Kind.STREAM, pcm=True)))
    assert (decoded == decoded[:, :1]).all() and np.std(decoded - array) <= 10**-2.5 * array.std()


def test_a_label_column_of_a_table_stays_under_a_named_target(cli, work):
    np.savetxt("a.csv", table()[:, 1:3], "%.4f", ",")
    restored = np.loadtxt(
        cli("d", stdin=cli("c", "a.csv", "-c", "--snr", 20).stdout).stdout.splitlines(), delimiter=","
    )
    assert (restored == np.loadtxt("a.csv", delimiter=",")).all(0).tolist() == [False, True]


def test_a_plateau_counts_the_cells_that_other_channels_take_for_fills():
    rng = np.random.default_rng(0)
    array = rng.normal(0, 1, (1000, 4)).cumsum(0).astype("f4")
    array[700:, 1:] = -9999
    array[:, 0] = np.maximum(np.linspace(9000, -10100, 1000) + rng.normal(0, 20, 1000), -9999)
    decoded = nnlpzip.decompress(nnlpzip.compress(array, max_error=300, time_axis=0))
    assert 1 < np.count_nonzero(array[:, 0] == -9999) < 20
    assert (decoded[array == -9999] == -9999).all()
