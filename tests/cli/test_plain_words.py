import gzip
import os
import shutil
import tarfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import soundfile
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(0).normal(0, 0.1, (300, 200)).astype("f4")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("deep.wav", "stream 30000x2, 24-bit integers, 3.75 s at 8000 Hz"),
        ("deep.wav --lossless", "stream 30000x2, 24-bit integers"),
        ("deep.wav --snr 40 --set 0:lossless", "made with --snr 40 --set 0:lossless,"),
        ("field.npy", "made with the default target,"),
        ("field.npy --rel-error 1% --max-error 0.5", "made with --rel-error 0.01 --max-error 0.5,"),
        ("field.npy --lossless", "grid 16x48x64, 32-bit floats"),
        ("weights.npy", "matrix 300x200, 32-bit floats"),
    ],
)
def test_info(cli, work, command, words):
    soundfile.write("deep.wav", RANDOM.reshape(-1, 2), 8000, "PCM_24")
    np.save("weights.npy", RANDOM)
    blob = cli("c", "-c", *command.split()).stdout
    text = cli("info", stdin=blob).stdout.decode()
    assert words in text and "[" not in text and "int32" not in text
    assert b"1 frame [" in cli("info", "-v", stdin=blob).stdout


def test_advice_fits_the_file(cli, work):
    with tarfile.open("a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("weather.nc")  # Its signature then lies where that of an HDF5 file with a user block would.
    shutil.make_archive("a", "zip", base_dir="sensors.csv")
    Path("a.grib").write_bytes(b"GRIB\0\0\0\2" + bytes(99))
    Path("a.gz").write_bytes(gzip.compress(b"words"))
    Path("a.txt").write_text("Words.\n")
    advice = {"a.tar": "Unpack it", "a.zip": "Unpack it", "a.grib": "netCDF", "a.gz": "gzip -dc", "a.txt": "no table"}
    for name, words in advice.items():
        result = cli("c", name)
        assert result.code == 1 and words in result.stderr and "--raw" not in result.stderr
        assert cli("c", "-r", name).code == 0
        assert cli("d", "-c", f"{name}.nlz").stdout == Path(name).read_bytes()


@pytest.mark.parametrize(
    "inputs",
    [
        *("signal.wav", "a.flac", "a.aiff", "field.npy", "weather.nc", "classic.nc", "sensors.csv", "a.npz"),
        *("a.safetensors", "signal.wav weather.nc", "-r .", "-r . -o a.nlz", "-r . -o disk/", "-r . --append -o a.nlz"),
    ],
)
def test_a_pattern_that_matches_nothing_stops_all_writing(cli, work, inputs):
    for name in ("a.flac", "a.aiff"):
        soundfile.write(name, RANDOM.ravel(), 8000)
    np.savez_compressed("a.npz", a=RANDOM, b=RANDOM)
    save_file({"a": RANDOM, "b": RANDOM + 1}, "a.safetensors")
    assert cli("d", Path(__file__).parents[1] / "golden/files/classic.nc.nlz", "-o", "classic.nc").code == 0
    Path("notes.txt").write_text("Words.\n")
    before = sorted(os.listdir())
    result = cli("c", *inputs.split(), "--set", "tmp*:lossless")
    assert result.code == 1 and "no array is named 'tmp*'" in result.stderr and "nothing was written" in result.stderr
    assert sorted(os.listdir()) == before


def test_the_arrays_are_listed_and_any_input_may_match(cli, work):
    assert "temperature" in cli("c", "weather.nc", "--set", "tmp:lossless").stderr
    assert cli("c", "field.npy", "weather.nc", "--set", "temperature:lossless").code == 0


def test_a_pipe_is_told_at_once_and_is_not_lost(cli, work):
    result = cli("c", "--set", "5:snr=9", "--lossless", stdin=Path("signal.wav").read_bytes())
    first, _ = result.stderr.splitlines()
    assert result.code == 1 and "is being written" in first
    assert cli("d", stdin=result.stdout).stdout == Path("signal.wav").read_bytes()


def test_a_gzipped_format_and_a_collision_are_named(cli, work):
    nibabel.save(nibabel.Nifti1Image(np.load("field.npy"), np.eye(4)), "scan.nii.gz")
    assert b"format: gzipped nifti" in cli("info", stdin=cli("c", "-c", "scan.nii.gz").stdout).stdout
    assert (
        "same last name, field.npy," in cli("c", "-r", "signal.wav", "field.npy", "./field.npy", "-o", "a.nlz").stderr
    )


def test_info_names_netcdf_4(cli, work):
    with pytest.importorskip("netCDF4").Dataset("four.nc", "w", format="NETCDF4") as file:
        file.createDimension("x", 1000)
        file.createVariable("t", "f4", "x")[:] = range(1000)
    assert b"format: netcdf 4 or hdf5" in cli("info", stdin=cli("c", "-c", "four.nc").stdout).stdout
