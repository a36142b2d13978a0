"""What is special, and the scale, do not depend on where frames are cut."""

import io

import numpy as np
import pytest

import nnlpzip
from nnlpzip.pipeline import appender, survey

pytestmark = pytest.mark.usefixtures("work", "small_frames")
RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal((40, 32, 32)).astype("f4")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(survey, "BLOCK_VALUES", 3000)
    monkeypatch.setattr(appender, "SAMPLE_VALUES", 1)


def planted(cells, values, base=NOISE):
    array, special = base.copy(), np.zeros(base.shape, bool)
    array[cells], special[cells] = values, True
    return array, special


def in_a_nan_half():
    array, special = planted(np.s_[:, :16], np.nan)
    array[0, 0, :3] = 1e6, 2e6, 3e6
    return array, special


UNIFORM = RNG.uniform(0, 1, NOISE.shape).astype("f4")
CASES = {
    "extremes in a NaN half": in_a_nan_half(),
    "more extremes than one frame may have": planted(np.s_[5, :6, :8], RNG.uniform(1e5, 1e6, (6, 8))),
    "extremes of every size": planted(np.s_[5, :6, :8], 10 ** RNG.uniform(3, 30, (6, 8))),
    "extremes beside an offset": planted(
        np.s_[5, :6, :8], 1e9 + RNG.uniform(1e3, 1e4, (6, 8)), 1e9 + NOISE.astype("f8")
    ),
    "a fill value once in each frame": planted(np.s_[::20, ::16, 0], -5, UNIFORM),
    "two fill values": planted(np.s_[::3, :9, :2], [-9999, -8888], 280 + NOISE),
    "fill values at both ends, and a stray": planted(np.s_[:, 3, :5], [-32768, -32767, -32000, 9999, 9998], NOISE),
    "whole frames of fill": planted(np.s_[:20], -5, UNIFORM),
    "extremes in one channel": planted(np.s_[100:115, 1], RNG.uniform(1e5, 1e6, 15), NOISE.reshape(-1, 4)),
}


def written(array, step, **options):
    with nnlpzip.open("a.nlz", "w", verify=True, **options) as writer:
        for start in range(0, len(array), step):
            writer.append(array[start : start + step])
            writer.flush()
    return np.asarray(nnlpzip.open("a.nlz"))


def through(route, cli, monkeypatch, array, metric, value):
    if route == "writer":
        return written(array, len(array) // 40, **{metric: value})
    if route != "pipe":
        return nnlpzip.decompress(nnlpzip.compress(array.copy(route), verify=True, **{metric: value}))
    monkeypatch.setattr("nnlpzip.archive.pack.PIPE_SLAB_BYTES", 1 << 14)
    np.save(file := io.BytesIO(), array)
    return nnlpzip.decompress(cli("c", f"--{metric.replace('_', '-')}", value, stdin=file.getvalue()).stdout)


@pytest.mark.parametrize("route", ["C", "F", "writer", "pipe"])
@pytest.mark.parametrize(("metric", "value"), [("snr", 50), ("psnr", 60), ("max_error", 0.01)])
@pytest.mark.parametrize("name", CASES)
def test_special_values_are_exact_and_set_no_scale(cli, monkeypatch, name, metric, value, route):
    array, special = CASES[name]
    decoded = through(route, cli, monkeypatch, array, metric, value)
    assert np.array_equal(decoded[special], array[special], equal_nan=True)
    ordinary = array[~special].astype("f8")
    errors = decoded[~special] - ordinary
    assert np.mean(errors != 0) > 0.8
    if metric == "max_error":
        assert np.abs(errors).max() <= value
    else:
        scale = ordinary.std() if metric == "snr" else np.ptp(ordinary)
        assert 20 * np.log10(scale / np.sqrt(np.mean(errors**2))) >= value


def test_a_flush_that_holds_only_extremes():
    array, special = planted(np.s_[30000:30020], RNG.uniform(1e5, 1e6, 20), NOISE.ravel().astype("f8"))
    with nnlpzip.open("a.nlz", "w", snr=20) as writer:
        for block in np.split(array, [30000, 30020]):
            writer.append(block)
            writer.flush()
    assert np.array_equal(nnlpzip.open("a.nlz")[special], array[special])


def test_a_lasting_change_of_level_does_not_stay_exact():
    array = RNG.standard_normal(60000) + 1e4 * (np.arange(60000) >= 8000)
    assert np.mean(written(array, 2000, snr=50)[-20000:] != array[-20000:]) > 0.9


@pytest.mark.parametrize("step", [None, 7, 20, 600])
def test_timestamps_and_labels_in_a_wide_table(step):
    table = RNG.standard_normal((600, 100))
    table[:, 0] = 1.7e9 + RNG.integers(1, 120, 600).cumsum()
    table[:, 1] = RNG.integers(0, 5, 600)
    decoded = written(table, step) if step else nnlpzip.decompress(nnlpzip.compress(table, verify=True))
    assert np.array_equal(decoded[:, :2], table[:, :2])
    assert np.mean(decoded[:, 2:] != table[:, 2:]) > 0.9


@pytest.mark.parametrize("step", [None, 1000])
def test_a_clock_that_is_set_back_once(step):
    table = np.column_stack([1.7e9 + np.arange(9000) * 0.01, RNG.standard_normal(9000)])
    table[5000:, 0] -= 0.02
    decoded = written(table, step) if step else nnlpzip.decompress(nnlpzip.compress(table, verify=True))
    assert np.array_equal(decoded[:, 0], table[:, 0]) and np.mean(decoded[:, 1] != table[:, 1]) > 0.8


@pytest.mark.parametrize("target", [{}, {"snr": 30}, {"max_error": 0.1}, {"bits": 2}], ids=str)
@pytest.mark.parametrize("shape", [(9000, 2), (60, 50)])
def test_rain_beside_temperatures_is_never_negative(shape, target):
    table = RNG.standard_normal(shape).astype("f4")
    table[:, 0] = np.maximum(table[:, 0], 0) ** 2
    decoded = nnlpzip.decompress(nnlpzip.compress(table, verify=True, **target))
    assert decoded[:, 0].min() == 0 and decoded[:, 1].min() < 0 and (decoded != table).any()


def test_the_figures_of_a_table_under_bits_allow_for_its_rounding(cli):
    np.savetxt("a.csv", RNG.standard_normal((9000, 2)).cumsum(0) * 0.3, "%.1f", ",")
    result = cli("c", "a.csv", "--bits", 3, "--verify")
    assert result.code == 0 and "lossy" in result.stderr


def test_extremes_in_one_block_of_a_table(cli):
    values = RNG.standard_normal(100_000).round(6)
    values[500:590] = RNG.uniform(1e5, 1e6, 90).round(6)
    np.savetxt("a.csv", values, "%.6f")
    restored = np.loadtxt(io.BytesIO(cli("d", stdin=cli("c", "a.csv", "-c", "--verify").stdout).stdout))
    assert np.array_equal(restored[500:590], values[500:590])
    assert 0 < np.sqrt(np.mean((restored - values) ** 2)) < 10**-2.49


def test_constant_frames_count_in_the_snr_that_is_reported(cli):
    array = np.where(np.arange(40)[:, None, None] < 20, np.float32(3), NOISE)
    np.save("a.npy", array)
    assert "SNR 5" in cli("c", "a.npy").stderr


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_bits_with_a_fill_value_inside_the_range(monkeypatch, bits):
    monkeypatch.undo()
    decaying = np.random.default_rng(0).normal(size=60000) * 2**28 * np.exp(-np.arange(60000) / 3500)
    masked = np.ma.masked_equal(decaying.astype("i4"), 0)
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(masked, bits=bits)).mask, masked.mask)


@pytest.mark.parametrize(("bits", "step", "n_zeros"), [(4, 1000, 0), (16, 500, 0), (3, 60000, 50000)])
def test_a_writer_keeps_both_sides_of_bits(tmp_path, bits, step, n_zeros):
    array = RNG.standard_normal(60000).cumsum()
    array[:n_zeros] = 0
    written(array, step, bits=bits)
    assert 0.97 <= 8 * (tmp_path / "a.nlz").stat().st_size / (bits * array.size) <= 1


def test_a_writer_whose_flushes_cannot_fit_its_bits_keeps_its_rows():
    with pytest.raises(nnlpzip.ArgumentError, match=r"a\.nlz\.partial"):
        written(NOISE.ravel()[:1000], 10, bits=2)
    assert nnlpzip.open("a.nlz.partial").shape == (1000,)
