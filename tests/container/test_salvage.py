import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from forging import flipped, frame_declaring, records_of, smooth, spoiled

import nnlpzip
from nnlpzip.container.items import parse_edge, parse_frame
from nnlpzip.container.records import Type, seal

pytestmark = pytest.mark.usefixtures("work", "small_frames")


def frames_of(blob):
    return [parse_frame(record, None) for record in records_of(blob) if record.type == Type.SAMPLES]


def salvage(cli, blob, output="out"):
    Path("bad.nlz").write_bytes(blob)
    result = cli("d", "--salvage", "-f", "bad.nlz", "-o", output)
    assert result.code == 1
    return result.stderr


def test_a_whole_file_salvages_without_complaint(cli):
    blob = cli("c", "-c", "signal.wav").stdout
    assert cli("d", "--salvage", stdin=blob)[:2] == (0, cli("d", stdin=blob).stdout)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_flip_anywhere_costs_one_frame_at_most(cli, order):
    values = np.ones((100, 150), "f4", order).cumsum(0).copy(order)
    blob = nnlpzip.compress(values, lossless=True)
    frames = frames_of(blob)
    for record in records_of(blob):
        expected = values.copy()
        if record.type == Type.SAMPLES:
            expected[frames[record.number].place.region] = np.nan
        for position in (*range(9), record.n_bytes - 1):
            report = salvage(cli, flipped(blob, record.offset + position, position % 8))
            assert ("gap filled with NaN" in report) == (record.type == Type.SAMPLES)
            assert np.array_equal(np.load("out"), expected, equal_nan=True)
            os.remove("out")


@pytest.mark.parametrize("pipe", [False, True])
def test_a_recording_keeps_its_timing(cli, pipe):
    blob = cli("c", "-c", "--lossless", "-" if pipe else "signal.wav", stdin=Path("signal.wav").read_bytes()).stdout
    _, second, third, fourth, *_ = frames_of(blob)
    report = salvage(cli, blob[: second.record.offset + 9] + blob[fourth.record.offset - 9 :])
    expected = soundfile.read("signal.wav")[0]
    expected[second.place.region[0].start : third.place.region[0].stop] = 0
    assert np.array_equal(soundfile.read("out")[0], expected)
    assert f"silence: [{second.place.region[0].start}:" in report and " s to " in report


@pytest.mark.parametrize("pipe", [False, True])
def test_a_file_that_is_cut_short(cli, pipe):
    blob = cli("c", "-c", "--lossless", "-" if pipe else "signal.wav", stdin=Path("signal.wav").read_bytes()).stdout
    lost = frames_of(blob)[5]
    assert "--salvage" in cli("d", "-c", stdin=blob[: lost.record.offset + 20]).stderr
    assert "its end is lost" in salvage(cli, blob[: lost.record.offset + 20])
    n_rows, result = lost.place.region[0].start, soundfile.read("out")[0]
    assert np.array_equal(result[:n_rows], soundfile.read("signal.wav")[0][:n_rows])
    assert not result[n_rows:].any()
    assert "may be the original" in cli("d", "--salvage", "-f", "bad.nlz", "-o", "signal.wav").stderr


@pytest.mark.parametrize("number", [0, 1])
def test_samples_outlive_their_header(cli, number):
    blob = cli("c", "-c", "--lossless", "signal.wav").stdout
    assert "holds the salvaged samples" in salvage(cli, spoiled(blob, records_of(blob)[number]))
    assert np.array_equal(np.load("out.1.npy"), soundfile.read("signal.wav", dtype="i2")[0])
    assert not Path("out").exists()


def test_damage_to_any_record_of_an_archive_spares_the_other_members(cli):
    os.mkdir("data")
    Path("data/inner.nlz").write_bytes(nnlpzip.compress(smooth(99)))
    Path("data/note").write_text("A note.")
    np.save("data/values.npy", smooth(5000))
    np.savez("data/pair.npz", smooth(50), smooth(60))
    blob = cli("c", "-rc", "data", "--lossless").stdout
    names = [parse_edge(record).path for record in records_of(blob) if record.type == Type.MEMBER]
    for record in records_of(blob):
        salvage(cli, spoiled(blob, record))
        for name in names[1:]:
            if record.type in (Type.INDEX, Type.END) or name != names[record.member]:
                assert Path("out", name).read_bytes() == Path("data", name).read_bytes()
        shutil.rmtree("out")


def test_a_stored_file_keeps_its_offsets(cli, monkeypatch):
    for module in ("pack", "unpack"):
        monkeypatch.setattr(f"nnlpzip.archive.{module}.STORED_PART_BYTES", 1000)
    Path("bytes").write_bytes(data := bytes(range(250)) * 14)
    blob = cli("c", "-rc", "bytes").stdout
    assert "bytes 1,000 to 2,000" in salvage(cli, spoiled(blob, records_of(blob)[2]))
    assert Path("out/bytes").read_bytes() == data[:1000] + bytes(1000) + data[2000:]


def test_a_table_loses_only_what_is_damaged(cli, monkeypatch):
    monkeypatch.setattr("nnlpzip.filetypes.tables.csv.STRETCH_SAMPLES", 100)
    rows = [f"{n},{n / 7:.3f}\n" for n in range(300)]
    Path("long.csv").write_text("".join(rows))
    blob = cli("c", "-c", "--lossless", "long.csv").stdout
    description, first_column = records_of(blob)[4:6]
    without_first = [row[row.index(",") :] for row in rows]
    for damaged, expected in {
        spoiled(blob, description): rows[:100] + rows[200:],
        spoiled(blob, first_column): rows[:101] + without_first[101:199] + rows[199:],
        blob[: first_column.offset]: rows[:101] + [",\n"] * 98 + rows[199:200],
    }.items():
        salvage(cli, damaged)
        assert Path("out").read_text() == "".join(expected)
        os.remove("out")


def test_hdf5_loses_only_the_damaged_variable(cli):
    with h5py.File("a.h5", "w") as file:
        for name in "abc":
            file.create_dataset(name, data=smooth(40, 50) + ord(name), compression="gzip").attrs["units"] = "K"
    blob = cli("c", "-c", "--lossless", "a.h5").stdout
    (samples,) = (frame.record for frame in frames_of(blob) if frame.place.spec.name == "b")
    for record in records_of(blob)[samples.number - 1 : samples.number + 1]:
        salvage(cli, spoiled(blob, record))
        with h5py.File("out") as file:
            for name in "abc":
                is_lost = name == "b" and record.type == Type.SAMPLES
                assert np.array_equal(file[name], smooth(40, 50) + (np.nan if is_lost else ord(name)), equal_nan=True)
                assert file[name].attrs["units"] == "K"
        os.remove("out")


def test_a_huge_claim_fills_no_disk(cli):
    assert "the limit is" in salvage(cli, seal(Type.SAMPLES, 0, 0, frame_declaring((1 << 40,), (1 << 22,))[1]))
    assert not list(Path().glob("out*"))


def test_a_file_with_nothing_to_save(cli):
    assert "not an .nlz file" in salvage(cli, Path("signal.wav").read_bytes())
    assert not list(Path().glob("out*"))
