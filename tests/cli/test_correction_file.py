"""`c --correction`, and what the other commands make of the file that it writes."""

import json
import shutil
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import soundfile
from forging import records_of, smooth, spoiled

from nnlpzip.container.records import Type


def write_placeholder_wav(path):
    """As a program that wrote to a pipe leaves it. Only `--lossless` keeps those sizes."""
    soundfile.write(path, smooth(9000) / 9, 8000, "PCM_16")
    data = bytearray(path.read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    path.write_bytes(data)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        for name in ("a", "twin"):
            file.create_dataset(name, data=smooth(50, 60), chunks=(10, 60), compression="gzip")


def write_classic(path):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None), file.createDimension("x", 60)
        variable = file.createVariable("field", "f4", ("time", "x"), fill_value=-999)
        variable[:] = np.ma.masked_greater(smooth(50, 60), 1)


def write_table(path):
    rows = (f"{row},{a:.5f},{'NA' if row % 97 == 0 else f'{b:.6e}'}\n" for row, (a, b) in enumerate(smooth(1500, 2)))
    path.write_text("row,a,b\n" + "".join(rows))


WRITERS = {
    "a.wav": lambda path: soundfile.write(path, smooth(9000, 2) / 9, 8000, "PCM_24"),
    "placeholder.wav": write_placeholder_wav,
    "a.flac": lambda path: soundfile.write(path, smooth(9000, 2) / 9, 8000),
    "a.aiff": lambda path: soundfile.write(path, smooth(9000) / 9, 8000),
    "a.npz": lambda path: np.savez_compressed(path, a=smooth(50, 60), b=np.arange(99)),
    "a.h5": write_hdf5,
    "classic.nc": write_classic,
    "a.csv": write_table,
}


def ok(result):
    assert result.code == 0, result.stderr
    return result


def names():
    return {path.name for path in Path().iterdir()}


@pytest.mark.parametrize("name", [*WRITERS, "field.npy", "weather.nc", "sensors.csv"])
def test_with_it_d_gives_what_lossless_would_and_without_it_the_lossy_copy(cli, work, name):
    WRITERS.get(name, Path.stat)(work / name)
    lossy = ok(cli("c", "-c", name, "--snr", 30)).stdout
    lossless = ok(cli("d", stdin=cli("c", "-c", name, "--lossless").stdout))
    ok(cli("c", name, "--snr", 30, "--correction", "--verify"))
    assert Path(f"{name}.nlz").read_bytes() == lossy
    restored = ok(cli("d", "-c", f"{name}.nlz"))
    assert restored.stdout == lossless.stdout
    assert restored.stderr.split(": ")[1].split(",")[0] == lossless.stderr.split(": ")[1].split(",")[0]
    assert ok(cli("d", "-c", "--no-correction", f"{name}.nlz")).stdout != lossless.stdout


@pytest.fixture
def pair(cli, work, small_frames):
    ok(cli("c", "--correction", "field.npy"))
    return work / "field.npy.nlz", work / "field.npy.nlzc"


def test_t_and_info_tell_of_it(cli, pair):
    compressed, correction = pair
    assert "ok, exact" in ok(cli("t", compressed)).stderr
    assert "ok, lossy" in ok(cli("t", "--no-correction", compressed)).stderr
    assert f"{correction}: correction to lossless" in ok(cli("info", compressed)).stdout.decode()
    facts = json.loads(cli("info", "--json", compressed).stdout)
    assert (facts["exact"], facts["correction"]["bytes"]) == (False, correction.stat().st_size)
    for command in (("t",), ("info",), ("d", "-c")):
        assert "name the .nlz that it belongs to" in cli(*command, correction).stderr
    correction.unlink()
    assert "field.npy.nlzc does not exist" in cli("t", "--correction", compressed).stderr


def test_one_for_an_original_that_differs_in_one_bit_is_refused_before_any_output(cli, pair):
    values = np.load("field.npy")
    values.view("u4")[3, 4, 5] ^= 1
    np.save("field.npy", values)
    assert "does not belong to the new field.npy.nlz" in ok(cli("c", "-f", "field.npy")).stderr
    for command in (("d", "-c"), ("t",), ("info",)):
        result = cli(*command, pair[0])
        assert result.code == 1 and "field.npy.nlzc is refused: it was made for another file" in result.stderr
    assert not cli("d", "-c", pair[0]).stdout
    ok(cli("d", "-c", "--no-correction", pair[0]))


def test_damage_is_blamed_on_the_file_that_has_it(cli, pair):
    before = names()
    for path in pair:
        intact = path.read_bytes()
        for damaged in (spoiled(intact, records_of(intact)[3]), intact[:-3], intact[: len(intact) // 2]):
            path.write_bytes(damaged)
            result = cli("d", pair[0], "-o", "out.npy")
            assert result.code == 1 and ("nlzc cannot be used" in result.stderr) == (path == pair[1])
            assert "another file" not in result.stderr
        path.write_bytes(intact)
    assert names() == before


@pytest.mark.parametrize("index", [0, 1], ids=["nlz", "nlzc"])
def test_salvage_corrects_every_frame_that_it_can(cli, pair, index):
    ok(cli("d", "--no-correction", pair[0], "-o", "lossy.npy"))
    intact = pair[index].read_bytes()
    record = records_of(intact)[3]
    pair[index].write_bytes(intact[: record.offset + 20] + intact[record.offset + 27 :])
    assert cli("d", "--salvage", pair[0], "-o", "out.npy").code == 1
    salvaged = np.load("out.npy")
    is_lost = salvaged != np.load("field.npy")
    assert 0 < is_lost.sum() <= 4096
    assert np.array_equal(salvaged[is_lost], np.load("lossy.npy")[is_lost]) if index else np.isnan(salvaged).any()


def test_no_file_is_replaced_unasked_and_no_input_ever(cli, pair):
    compressed, correction = pair
    contents = {name: Path(name).read_bytes() for name in names()}
    assert cli("d", "-f", compressed, "-o", correction).code == 1
    assert cli("c", "-f", "field.npy", "--correction-file", "field.npy").code == 1
    assert cli("c", "-f", "field.npy", "--correction-file", compressed).code == 1
    assert cli("c", "-f", "field.npy", "--correction", "--bits", 0.0001).code == 1
    assert "already exists" in cli("c", "signal.wav", "--correction-file", correction).stderr
    assert contents == {name: Path(name).read_bytes() for name in names()}


def test_streams_need_a_name_for_it(cli, work):
    original = Path("signal.wav").read_bytes()
    refusal = cli("c", "--correction", stdin=original)
    assert (refusal.code, refusal.stdout) == (1, b"") and "--correction-file" in refusal.stderr
    assert cli("c", "signal.wav", "field.npy", "--correction-file", "one").code == 1
    compressed = ok(cli("c", "--correction-file", "fix", stdin=original)).stdout
    assert ok(cli("d", "--correction-file", "fix", stdin=compressed)).stdout == original


def test_a_range_is_exact(cli, work):
    ok(cli("c", "signal.wav", "--correction", "-o", "a.bin"))
    assert Path("a.bin.nlzc").exists()
    ok(cli("d", "a.bin", "--range", "1:2", "-o", "part.wav"))
    whole, rate = soundfile.read("signal.wav")
    assert np.array_equal(soundfile.read("part.wav")[0], whole[rate : 2 * rate])


@pytest.fixture
def tree(work):
    Path("tree").mkdir()
    for name in ("field.npy", "sensors.csv"):
        shutil.copy(name, "tree")
    write_placeholder_wav(Path("tree/a.wav"))
    Path("tree/cut.npy").write_bytes(Path("field.npy").read_bytes()[:-9])
    return {path.name: path.read_bytes() for path in Path("tree").iterdir()}


def test_an_archive_has_one(cli, tree):
    for _ in range(2):  # The second time, the first pair lies among the inputs.
        ok(cli("c", "-rf", "tree", "-o", "tree/all.nlz", "--correction", "--verify"))
    assert Type.TWIN not in {record.type for record in records_of(Path("tree/all.nlz").read_bytes())}
    ok(cli("d", "tree/all.nlz", "-o", "out"))
    assert {path.name: path.read_bytes() for path in Path("out").rglob("*.*")} == tree
    assert ok(cli("d", "-c", "tree/all.nlz", "--only", "*.csv")).stdout == tree["sensors.csv"]


def test_file_by_file_each_has_its_own_and_none_is_passed_over(cli, tree):
    ok(cli("c", "tree/field.npy"))
    assert "it has no correction file" in cli("c", "-r", "tree", "--correction").stderr
    ok(cli("c", "-f", "tree/field.npy", "--correction"))
    assert "skipped 4" in ok(cli("c", "-r", "tree", "--correction")).stderr
    assert len(list(Path("tree").iterdir())) == 3 * len(tree)
    for name in tree:
        Path("tree", name).unlink()
    ok(cli("d", "-r", "tree"))
    assert {name: Path("tree", name).read_bytes() for name in tree} == tree


@pytest.mark.parametrize("target", ["disk/", "disk.nlz"])
def test_resuming_does_not_take_a_lossy_copy_for_done(cli, work, target):
    Path("tree").mkdir()
    WRITERS["a.flac"](Path("tree/a.flac"))  # It is written anew, so the original's checksum cannot tell.
    ok(cli("c", "-r", "tree", "-o", target, "--snr", 20, "--correction"))
    ok(cli("d", "-r", target, "-o", "out", "--no-correction"))
    result = cli("d", "-r", target, "-o", "out")
    assert result.code == 1 and "may be the lossy copy" in result.stderr
    for flags in ("-rf", "-r"):
        ok(cli("d", flags, target, "-o", "out"))
    (restored,) = Path("out").rglob("*.*")
    assert np.array_equal(soundfile.read(restored)[0], soundfile.read("tree/a.flac")[0])


def test_salvage_names_a_lost_variable_and_the_correction_that_it_used(cli, work):
    write_hdf5(Path("twins.h5"))
    assert cli("c", "twins.h5", "--correction").code == 0
    blob = Path("twins.h5.nlz").read_bytes()
    frame = next(record for record in records_of(blob) if record.type == Type.SAMPLES)
    Path("twins.h5.nlz").write_bytes(spoiled(blob, frame))
    result = cli("d", "twins.h5.nlz", "--salvage", "-o", "out.h5")
    assert result.code == 1 and "filled with NaN or zeros: a, twin" in result.stderr
    assert "1 file written, with twins.h5.nlzc" in result.stderr
