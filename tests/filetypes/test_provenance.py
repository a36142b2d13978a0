"""A restored netCDF or HDF5 file says which of its variables are lossy."""

import shutil
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
from stand_in import exact_arrays, field, generation, notes_on, off_by, rebuilt

from nnlpzip.errors import InputError
from nnlpzip.filetypes.datasets import netcdf_header
from nnlpzip.settings import LOSSLESS, Target

MODELS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
BOUND = Target("max_error", 0.01, named=True)
VALUES = field(5, 40)


def write(path, data_model, n_records=None, **attributes) -> bytes:
    with netCDF4.Dataset(path, "w", format=data_model) as dataset:
        dataset.createDimension("step", n_records)
        dataset.createDimension("x", 40)
        dataset.createVariable("x", "f8", "x")[:] = VALUES[0]
        dataset.createVariable("fixed", "f8", "x")[:] = VALUES[1]
        for name in ("température", "twin"):
            variable = dataset.createVariable(name, "f8", ("step", "x"))
            variable[:] = VALUES
            variable.setncatts({f"note{index}": index for index in range(12)} | attributes)  # HDF5 indexes so many.
    return path.read_bytes()


def marks(data: bytes) -> dict:
    with netCDF4.Dataset("restored", memory=data) as dataset:
        assert np.array_equal(dataset["x"][:], VALUES[0])
        assert np.abs(dataset["twin"][:] - VALUES).max() < 0.03
        assert dataset["twin"].note11 == 11
        return {name: vars(variable).get("nnlpzip") for name, variable in dataset.variables.items()}


@pytest.mark.parametrize("data_model", MODELS)
@pytest.mark.parametrize("n_records", [None, 5])
def test_lossy_variables_keep_their_history(tmp_path, monkeypatch, data_model, n_records):
    monkeypatch.setattr(netcdf_header, "_PIECE_BYTES", 1000)
    data = write(tmp_path / "a.nc", data_model, n_records)
    assert notes_on(data) == []
    first = generation(data, Target(), to_pipe=True)
    assert marks(first) == {"x": None, "fixed": "snr=50", "température": "snr=50", "twin": "snr=50"}
    (note,) = notes_on(first, LOSSLESS)
    assert "already lossy" in note
    assert "twin (snr=50)" in note
    assert marks(rebuilt(first)) == marks(first)
    assert marks(generation(first, BOUND))["twin"] == "snr=50; max_error=0.01"


@pytest.mark.parametrize("data_model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_format_1_gains_nothing(tmp_path, data_model):
    assert set(marks(rebuilt(write(tmp_path / "a.nc", data_model), off_by(0.01))).values()) == {None}


@pytest.mark.skipif(not shutil.which("ncdump"), reason="ncdump is not installed")
@pytest.mark.parametrize("data_model", MODELS)
def test_ncdump_shows_ordinary_text(tmp_path, data_model):
    (tmp_path / "b.nc").write_bytes(generation(write(tmp_path / "a.nc", data_model), BOUND))
    assert b'\t\ttwin:nnlpzip = "max_error=0.01" ;' in subprocess.check_output(["ncdump", tmp_path / "b.nc"])


@pytest.mark.parametrize("data_model", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    "claim",
    [
        {"quantization": "how", "quantization_nsd": 6},
        {"least_significant_digit": 5},
        {"number_of_significant_digits": 6},
        {"_QuantizeBitRoundNumberOfSignificantBits": 20},
    ],
)
def test_a_claim_of_precision_holds_or_goes(tmp_path, data_model, claim):
    data = write(tmp_path / "a.nc", data_model, **claim)
    assert "température" in exact_arrays(data)
    assert "quantized" in notes_on(data)[0]
    with netCDF4.Dataset("restored", memory=generation(data, Target())) as dataset:
        assert claim.keys() <= vars(dataset["twin"]).keys()
    lossy = generation(data, BOUND)
    assert marks(lossy)["twin"] == "max_error=0.01"
    assert not any(name.encode() in lossy[:1500] for name in claim if data_model != "NETCDF4")
    with netCDF4.Dataset("restored", memory=lossy) as dataset:
        assert claim.keys().isdisjoint(vars(dataset["twin"]))


def test_the_librarys_own_quantization_through_the_command(tmp_path, cli):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        dataset.createDimension("n", 4000)
        dataset.createVariable("a", "f4", "n", significant_digits=6)[:] = field(4000)
        dataset.createVariable("b", "f4", "n", significant_digits=6)[:] = field(4000) + 1
    assert cli("c", tmp_path / "a.nc", "--set", "a:snr=30").code == 0
    assert cli("d", tmp_path / "a.nc.nlz", "-o", tmp_path / "b.nc").code == 0
    with netCDF4.Dataset(tmp_path / "b.nc") as dataset:
        assert (dataset["a"].nnlpzip, dataset["a"].quantization()) == ("snr=30", None)
        assert "nnlpzip" not in dataset["b"].ncattrs()
        assert dataset["b"].quantization() == (6, "BitGroom")


def test_a_classic_file_whose_offsets_overflow_gets_64_bit_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf_header, "_MAX_CLASSIC_OFFSET", 1000)
    result = generation(write(tmp_path / "a.nc", "NETCDF3_CLASSIC"), BOUND)
    assert result.startswith(b"CDF\2")
    assert marks(result)["twin"] == "max_error=0.01"


def test_free_room_in_the_header_is_used(tmp_path):
    write(tmp_path / "a.nc", "NETCDF3_CLASSIC", comment="-" * 200)
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as dataset:
        dataset["twin"].delncattr("comment")
    data = (tmp_path / "a.nc").read_bytes()
    result = generation(data, BOUND)
    assert len(result) == len(data)
    assert marks(result)["twin"] == "max_error=0.01"


def test_a_header_without_the_variable_is_refused(tmp_path):
    write(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    with pytest.raises(InputError, match="does not match"):
        netcdf_header.mark_lossy(tmp_path / "a.nc", {"missing": BOUND})


def test_matlab_keeps_its_user_block_and_class(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["a"] = VALUES
        file["a"].attrs["MATLAB_class"] = np.bytes_("double")
    data = b"MATLAB 7.3 MAT-file".ljust(512, b"\0") + (tmp_path / "a.mat").read_bytes()[512:]
    (tmp_path / "b.mat").write_bytes(generation(data, BOUND))
    assert (tmp_path / "b.mat").read_bytes()[:512] == data[:512]
    with h5py.File(tmp_path / "b.mat") as file:
        assert dict(file["a"].attrs) == {"MATLAB_class": b"double", "nnlpzip": b"max_error=0.01"}
