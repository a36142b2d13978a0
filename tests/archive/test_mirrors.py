import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from forging import flipped

from nnlpzip.archive.destinations import has_time


@pytest.fixture(autouse=True)
def card(work):
    for folder in ("card/day1/deep", "card/empty"):
        os.makedirs(folder)
    shutil.copy("signal.wav", "card/day1")
    shutil.copy("field.npy", "card/day1/deep")
    Path("card/notes.txt").write_text("Words.\n")
    Path("card/old.nlz").write_bytes(b"\x8eNZ and so on")
    Path("card/latest").symlink_to("day1")
    Path("card/day1").chmod(0o750)
    for number, path in enumerate(Path("card").rglob("*")):
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)


def listing(root, *fields):
    def facts(path):
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return held, *(getattr(path.lstat(), name) for name in ("st_mode", "st_mtime_ns", *fields))

    return {path.relative_to(root).as_posix(): facts(path) for path in Path(root).rglob("*")}


def test_the_tree_comes_back(cli):
    before = listing("card")
    assert cli("c", "-r", "card/", "-o", "disk/", "--lossless").code == 0
    assert listing("disk").keys() == {name + ".nlz" * isinstance(held, bytes) for name, (held, *_) in before.items()}
    assert cli("d", "-r", "disk", "-o", "out").code == 0
    assert listing("out") == listing("card") == before


@pytest.mark.parametrize("target", ["", "--lossless", "--rel-error 1%", "--bits 7.1234567", "--set 1:snr=20"])
def test_both_ways_resume(cli, target):
    shutil.copy("sensors.csv", "card")
    shutil.copy("weather.nc", "card")
    if "bits" in target:
        for name in ("notes.txt", "old.nlz", "sensors.csv", "weather.nc"):
            os.remove(f"card/{name}")
    for command, lost in (
        (f"c -r card -o disk/ {target}", "disk/day1/signal.wav.nlz"),
        ("d -r disk -o out/", "out/day1/signal.wav"),
    ):
        assert cli(*command.split()).code == 0
        root, _, name = lost.partition("/")
        whole, kept = listing(root), listing(root, "st_ino")
        os.rename(lost, f"{lost}.0123abcd.partial")
        result = cli(*command.split())
        assert (result.code, result.stderr.count("ratio")) == (0, 1) and "skipped" in result.stderr
        assert listing(root) == whole
        assert {path for path, facts in listing(root, "st_ino").items() if facts != kept[path]} <= {name}


def test_corrections_go_into_the_mirror(cli):
    for _ in range(2):
        assert cli("c", "-r", "card", "-o", "disk/", "--correction", "--verify").code == 0
    assert cli("d", "-r", "disk", "-o", "out").code == 0
    assert listing("out") == listing("card")
    assert cli("d", "-r", "disk", "-o", "lossy", "--no-correction").code == 0
    assert "signal.wav is not what this restores to" in cli("d", "-r", "disk", "-o", "lossy").stderr


def test_resuming_is_not_misled(cli):
    assert cli("c", "-r", "card", "-o", "disk/").code == 0
    result = cli("c", "-r", "card", "-o", "disk", "--lossless")
    assert result.code == 1 and result.stderr.count("another target, the default") == 2
    status = os.stat("card/notes.txt")
    Path("card/notes.txt").write_text("Other.\n")
    os.utime("card/notes.txt", ns=(0, status.st_mtime_ns))
    os.truncate("disk/day1/signal.wav.nlz", 999)
    result = cli("c", "-r", "card", "-o", "disk")
    assert result.code == 1 and "other contents than notes.txt" in result.stderr and "ends before" in result.stderr
    assert cli("c", "-rf", "card", "-o", "disk").code == 0
    assert cli("d", "-r", "disk/day1", "-o", "out", "--range", "0:1").code == 1  # The field is no recording.
    assert "signal.wav: already exists" in cli("d", "-r", "disk/day1", "-o", "out").stderr


def test_a_stale_copy_after_a_sound_one_is_not_taken_for_restored(cli):
    os.mkdir("pair")
    for name in ("a.wav", "b.wav"):
        shutil.copy("signal.wav", f"pair/{name}")
    assert cli("c", "-r", "pair", "-o", "disk/", "--snr", 20).code == 0
    assert cli("d", "-r", "disk", "-o", "out").code == 0
    assert cli("c", "-f", "pair/b.wav", "-o", "disk/b.wav.nlz", "--snr", 40).code == 0
    time = os.stat("out/b.wav").st_mtime_ns
    os.utime("disk/b.wav.nlz", ns=(time, time))
    result = cli("d", "-r", "disk", "-o", "out")
    assert result.code == 1 and "b.wav is not what this restores to" in result.stderr


def test_a_mirror_inside_the_tree_is_no_part_of_it(cli):
    for _ in range(2):
        assert cli("c", "-r", "card", "-o", "card/disk/").code == 0
    assert not os.path.exists("card/disk/disk")
    assert "one of the inputs" in cli("c", "-r", "card", "signal.wav", "-o", "card/").stderr


def test_several_inputs_keep_their_names_and_archives_become_folders(cli):
    assert cli("c", "-r", "card/day1", "field.npy", "-o", "disk/", "--lossless").code == 0
    assert cli("c", "-r", "card", "-o", "disk/whole.nlz", "--lossless").code == 0
    for _ in range(2):
        assert cli("d", "-r", "disk", "-o", "out").code == 0
    assert sorted(os.listdir("out")) == ["day1", "field.npy", "whole"]
    assert listing("out/whole") == listing("card")


def test_nothing_is_written_through_a_link_or_above_the_folder(cli, work):
    for folder in ("disk", "outside", "box/out"):
        os.makedirs(folder)
    Path("disk/day1").symlink_to(work / "outside")
    assert cli("c", "-rf", "card", "-o", "disk").code == 1
    assert cli("c", "-r", "card", "-o", "disk/...nlz").code == 0
    Path("outside/kept").write_text("kept")
    Path("box/out/notes.txt").symlink_to(work / "outside/kept")
    assert cli("d", "-rf", "disk", "-o", "box/out").code == 1
    assert (os.listdir("outside"), os.listdir("box"), Path("outside/kept").read_text()) == (["kept"], ["out"], "kept")


def test_a_folder_needs_r(cli):
    assert "add -r" in cli("c", "signal.wav", "-o", "disk/").stderr and not os.path.exists("disk")


@pytest.mark.parametrize(("held_ns", "is_same"), [(0, True), (1_230_000_000, True), (1_234_567_890, False)])
def test_coarse_clocks(held_ns, is_same):
    os.utime("signal.wav", ns=(0, 10**18 + held_ns))
    assert has_time(Path("signal.wav"), 10**18 + 1_234_567_891) == is_same


def test_a_run_that_was_killed_between_a_correction_and_its_file_resumes(cli):
    command = ("c", "-r", "card", "-o", "disk/", "--correction")
    assert cli(*command).code == 0
    before = listing("disk")
    os.remove("disk/day1/signal.wav.nlz")
    assert cli(*command).code == 0
    assert listing("disk") == before
    os.remove("disk/day1/signal.wav.nlz")
    Path("disk/day1/signal.wav.nlzc").write_bytes(b"of a file that was moved away")
    result = cli(*command)
    assert result.code == 1 and "signal.wav.nlzc: already exists" in result.stderr
    assert Path("disk/day1/signal.wav.nlzc").read_bytes() == b"of a file that was moved away"
    assert sorted(os.listdir("disk/day1")) == ["deep", "signal.wav.nlzc"]


def test_resuming_an_archive_clears_what_a_killed_run_left(cli):
    assert cli("c", "-r", "card", "-o", "card.nlz", "--lossless").code == 0
    assert cli("d", "card.nlz", "-o", "out").code == 0
    os.rename("out/notes.txt", "out/notes.txt.0123abcd.partial")
    assert cli("d", "-r", "card.nlz", "-o", "out").code == 0
    assert listing("out") == listing("card")


def test_a_name_that_is_too_long_is_the_one_reported(cli):
    name = "n" * 253
    Path("card", name).write_text("Words.")
    result = cli("c", "-r", "card", "-o", "disk/")
    assert result.code == 1 and f"{name}.nlz: " in result.stderr and "partial" not in result.stderr


@pytest.mark.parametrize("mirror", ["disk", "card/disk", "card"])
def test_compare_checks_a_mirror(cli, mirror):
    os.remove("card/old.nlz")
    assert cli("c", "-r", "card", "-o", f"{mirror}/", "--correction").code == 0
    result = cli("compare", "card", mirror, "--json")
    report = json.loads(result.stdout)
    assert result.code == 0, result.stderr
    assert [file["path"] for file in report["files"]] == ["day1/deep/field.npy", "day1/signal.wav", "notes.txt"]
    assert report["compressed_bytes"] == sum(path.stat().st_size for path in Path(mirror).rglob("*.nlz"))
    Path("card/notes.txt").write_text("Other.\n")
    Path("card/new.txt").write_text("New.\n")
    os.truncate(f"{mirror}/day1/signal.wav.nlz", 100)
    result = cli("compare", "card", mirror, "--json")
    paths = {problem["path"] for problem in json.loads(result.stdout)["problems"]}
    assert result.code == 1 and paths == {"card/notes.txt", "card/new.txt", f"{mirror}/day1/signal.wav.nlz"}


def test_compare_misses_links_and_folders_in_a_mirror(cli):
    assert cli("c", "-r", "card", "-o", "disk/").code == 0
    os.remove("disk/latest")
    os.rmdir("disk/empty")
    result = cli("compare", "card", "disk")
    assert result.code == 1 and result.stderr.count("it is not in the mirror") == 2


@pytest.mark.parametrize("packed", ["disk/", "card.nlz"])
def test_copies_with_the_right_time_and_other_contents_are_not_taken_for_restored(cli, packed):
    assert cli("c", "-r", "card", "-o", packed, "--snr", 20).code == 0
    assert cli("d", "-r", packed, "-o", "out").code == 0
    assert cli("d", "-r", packed, "-o", "out").code == 0
    assert cli("d", "-r", packed, "-o", "card").code == 0
    before = listing("out")
    assert cli("c", "-r", "card", "-o", packed, "--snr", 40, "-f").code == 0
    result = cli("d", "-r", packed, "-o", "out")
    assert result.code == 1 and result.stderr.count("is not what this restores to") == 2
    assert listing("out") == before


def test_an_hdf5_copy_is_known_by_its_values_whatever_time_is_stamped_in_it(cli):
    os.mkdir("data")
    with h5py.File("data/a.h5", "w", libver="earliest") as file:
        file.create_dataset("field", data=np.load("field.npy"), track_times=True)
    assert cli("c", "-r", "data", "-o", "disk/").code == 0
    assert cli("d", "-r", "disk", "-o", "out").code == 0
    copy = Path("out/a.h5")
    mtime_ns = copy.stat().st_mtime_ns
    with h5py.File(copy) as file:
        stamp = h5py.h5g.get_objinfo(file.id, b"field").mtime.to_bytes(4, "little")
        first_value = file["field"].id.get_offset()
    restored = copy.read_bytes()
    for position, code in ((restored.index(stamp), 0), (first_value, 1)):
        copy.write_bytes(flipped(restored, position))
        os.utime(copy, ns=(0, mtime_ns))
        assert cli("d", "-r", "disk", "-o", "out").code == code


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.wav", {"day1", "day1/signal.wav", "all", "all/day1", "all/day1/signal.wav"}),
        ("all/notes.txt", {"all", "all/notes.txt"}),
        ("empty", {"empty", "all", "all/empty"}),
    ],
)
def test_only_chooses_among_the_files_of_a_tree(cli, pattern, expected):
    assert cli("c", "-r", "card/", "-o", "disk/", "--lossless").code == 0
    assert cli("c", "-r", "card/", "-o", "disk/all.nlz", "--lossless").code == 0
    assert cli("d", "-r", "disk", "-o", "out", "--only", pattern).code == 0
    assert listing("out").keys() == expected
    before = listing("disk").keys()
    assert cli("d", "-r", "disk", "--only", pattern).code == 0
    assert listing("disk").keys() == before | expected
    assert cli("d", "-r", "disk", "-o", "none", "--only", "absent").code == 1
