import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

import nnlpzip

SAMPLES = Path(__file__).parent.parent.parent / "samples"


def compare(cli, original, compressed, *options, code=0):
    result = cli("compare", original, compressed, "--json", *options)
    assert result.code == code, result.stderr
    return json.loads(result.stdout)


def compare_arrays(cli, tmp_path, original, decoded):
    """The compressed file holds `decoded` exactly, so the errors are known."""
    np.save(tmp_path / "a.npy", original)
    (tmp_path / "a.nlz").write_bytes(nnlpzip.compress(decoded, lossless=True))
    return compare(cli, tmp_path / "a.npy", tmp_path / "a.nlz", code=int(decoded is not original))["files"][0][
        "arrays"
    ][0]


@pytest.mark.parametrize("scale", [1, 1e200])
@pytest.mark.parametrize("order", ["C", "F"])
def test_figures_per_channel(cli, tmp_path, monkeypatch, scale, order):
    monkeypatch.setattr("nnlpzip.checks.arrays.BLOCK_VALUES", 3000)
    original = np.sin(np.arange(20000)[:, None] * [0.01, 0.02]) * [1, 5]
    errors = np.random.default_rng(0).normal([0.01, 0], [0.001, 0.1], original.shape)
    pair = (np.asarray(values * scale, order=order) for values in (original, original + errors))
    report = compare_arrays(cli, tmp_path, *pair)
    assert [channel["name"] for channel in report["channels"]] == ["channel 0", "channel 1"]
    for figures, cut in zip([report, *report["channels"]], (slice(None), 0, 1), strict=True):
        values, error = original[:, cut], errors[:, cut]
        rmse = np.sqrt(np.mean(error**2))
        assert figures["snr_db"] == pytest.approx(20 * np.log10(values.std() / rmse))
        assert figures["psnr_db"] == pytest.approx(20 * np.log10(np.ptp(values) / rmse))
        assert (figures["max_error"], figures["bias"]) == pytest.approx(
            (abs(error).max() * scale, error.mean() * scale)
        )


def test_special_values_are_left_out_and_their_changes_counted(cli, tmp_path):
    original = np.array([1, 2, np.nan, np.inf, np.nan, 4.0])
    report = compare_arrays(cli, tmp_path, original, np.array([1, 2.5, np.nan, np.inf, 0, 4]))
    assert (report["max_error"], report["special_values_changed"], report["exact"]) == (0.5, 1, False)


@pytest.mark.parametrize("values", [np.array(["a", "b"]), np.array(2.0), np.zeros((0, 2)), np.ones((3, 4), "c8")])
def test_unusual_arrays(cli, tmp_path, values):
    assert compare_arrays(cli, tmp_path, values, values)["exact"]


def test_an_archive_as_its_readers_see_it(cli, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "data", ignore=shutil.ignore_patterns("__*"))
    assert cli("c", "-r", tmp_path / "data", "-o", tmp_path / "a.nlz", "--snr", "30").code == 0
    assert cli("d", tmp_path / "a.nlz", "-o", tmp_path / "out").code == 0
    report = compare(cli, tmp_path / "data", tmp_path / "a.nlz", "--plot", tmp_path / "a.png")
    files = {file["path"]: file for file in report["files"]}
    assert report["ratio"] == sum(path.stat().st_size for path in (tmp_path / "data").iterdir()) / (
        (tmp_path / "a.nlz").stat().st_size
    )
    assert files["make_samples.py"]["identical"]
    assert {array["name"] for array in files["sensors.csv"]["arrays"] if not array["exact"]} == {
        "temperature",
        "pressure",
    }
    assert all(array["snr_db"] >= 30 for file in files.values() for array in file["arrays"] if not array["exact"])
    before, after = (soundfile.read(tmp_path / name / "signal.wav")[0] * 2**15 for name in ("data", "out"))
    assert files["signal.wav"]["arrays"][0]["max_error"] == abs(after - before).max() > 0
    assert imread(tmp_path / "a.png").shape[:2] == (1440, 1600)


def test_raw_samples_and_the_table(cli, tmp_path):
    np.load(SAMPLES / "field.npy").tofile(tmp_path / "a.bin")
    assert cli("c", tmp_path / "a.bin", "--raw", "f32", "--channels", "32", "--max-error", "0.5").code == 0
    text = cli("compare", tmp_path / "a.bin", tmp_path / "a.bin.nlz").stdout.decode()
    assert "largest error" in text
    assert "1536x32 float32" in text


def test_mistakes_are_explained(cli, tmp_path):
    assert cli("c", SAMPLES / "signal.wav", "-o", tmp_path / "a.nlz").code == 0
    (tmp_path / "a.png").write_text("mine")
    for arguments, message in {
        (SAMPLES / "field.npy", tmp_path / "a.nlz"): "not the file that was compressed",
        (tmp_path / "missing.wav", tmp_path / "a.nlz"): "missing.wav",
        (tmp_path / "a.nlz", SAMPLES / "signal.wav"): "signal.wav",
        (SAMPLES / "signal.wav", tmp_path / "a.nlz", "--plot", tmp_path / "a.png"): "already exists",
        (SAMPLES / "signal.wav", tmp_path / "a.nlz", "--plot", tmp_path / "a.txt"): ".png",
    }.items():
        result = cli("compare", *arguments)
        assert result.code == 1
        assert message in result.stderr
    assert (tmp_path / "a.png").read_text() == "mine"


def spoilt_volume():
    """The last map is quiet and has most of the error. One zero changes, and one small value doubles."""
    original = np.random.default_rng(0).standard_normal((5, 20, 30))
    original[4] *= 0.1 / original[4].std()
    original[0, 0, :2] = 0, 1e-9
    errors = np.zeros(original.shape)
    errors[4] = original[4] * 0.01
    errors[0, 0, :2] = 1e-9
    return original, original + errors


def test_the_worst_regions_and_values_are_named(cli, tmp_path):
    original, decoded = spoilt_volume()
    report = compare_arrays(cli, tmp_path, original, decoded)
    worst = {
        "index": "[4, :, :]",
        "snr_db": pytest.approx(20 * np.log10(0.1 / np.sqrt(np.mean(original[4] ** 2))) + 40),
    }
    assert (report["worst_map"], report["worst_slice"], report["worst_window"]) == (worst, worst, None)
    assert (report["max_rel_error"], report["zeros_changed"]) == (pytest.approx(1), 1)
    rows = [
        line.split() for line in cli("compare", tmp_path / "a.npy", tmp_path / "a.nlz").stdout.decode().splitlines()
    ]
    assert rows[2][-2:] == ["1", "1"]
    assert rows[3] == ["worst", "map", "[4,", ":,", ":]", f"{report['worst_map']['snr_db']:.2f}"]


def test_the_worst_window_is_named(cli, tmp_path):
    original = np.random.default_rng(0).standard_normal((5000, 2))
    decoded = original + 0.001
    decoded[1024:1536, 1] += 0.099
    snr_db = pytest.approx(20 * np.log10(original[1024:1536, 1].std() / 0.1))
    report = compare_arrays(cli, tmp_path, original, decoded)
    assert report["worst_window"] == {"index": "[1024:1536, 1]", "snr_db": snr_db}


@pytest.mark.parametrize(("axes", "index"), [((0, 1, 2), "[4, :, :]"), ((1, 2, 0), "[:, :, 4]")])
def test_the_plot_draws_the_worst_slice(cli, tmp_path, monkeypatch, axes, index):
    drawn = []
    monkeypatch.setattr("nnlpzip.cli.compare.picture._draw_slice", lambda _, excerpt: drawn.append(excerpt))
    original, decoded = spoilt_volume()
    compare_arrays(cli, tmp_path, *(np.ascontiguousarray(array.transpose(axes)) for array in (original, decoded)))
    compare(cli, tmp_path / "a.npy", tmp_path / "a.nlz", "--plot", tmp_path / "a.png", code=1)
    assert f"worst slice {index}" in drawn[0].title
    assert np.array_equal(drawn[0].original, original[4])


def test_one_file_is_compared_with_its_member(cli, work, decoded_shapes):
    Path("run/run").mkdir(parents=True)
    shutil.copy("field.npy", "run")
    np.save("run/run/field.npy", np.load("field.npy")[:2])
    assert cli("c", "-r", "run", "-o", "log.nlz").code == 0
    assert cli("c", "--append", "signal.wav", "-o", "log.nlz").code == 0
    for path in ("field.npy", "run/field.npy"):
        decoded_shapes.clear()
        report = compare(cli, f"run/{path}", "log.nlz")
        [file] = report["files"]
        assert file["path"] == path and report["ratio"] == file["ratio"]
        assert len(decoded_shapes) == 1
    assert compare(cli, "signal.wav", "log.nlz")["files"][0]["arrays"][0]["snr_db"] >= 50
    assert "does not hold it" in compare(cli, "weather.nc", "log.nlz", code=1)["problems"][0]["reason"]
    shutil.copy("weather.nc", "signal.wav")
    assert "not the file that was" in compare(cli, "signal.wav", "log.nlz", code=1)["problems"][0]["reason"]


def test_an_archive_and_its_correction_may_lie_in_the_folder(cli, work):
    assert cli("c", "-r", ".", "-o", "all.nlz", "--correction").code == 0
    assert compare(cli, ".", "all.nlz")["problems"] == []
