import io

import h5py
import netCDF4
import numpy as np
import pytest
from stand_in import arrays_of, decoded, field, off_by, rebuilt, restored, take_apart

from nnlpzip.container.formats import Format
from nnlpzip.container.parts import ArraySource
from nnlpzip.errors import CorruptError
from nnlpzip.filetypes import registry
from nnlpzip.filetypes.base import Intake, StoreExactly
from nnlpzip.filetypes.datasets import hdf5_datasets
from nnlpzip.settings import Target
from nnlpzip.system.streams import Source

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
SHAPE = (4, 33, 35)
BOUND = 0.05


def write_netcdf(path, data_model: str) -> bytes:
    grid, values = ("step", "y", "x"), field(*SHAPE)
    with netCDF4.Dataset(path, "w", format=data_model) as dataset:

        def add(name, dtype, dimensions, values, fill=None, **attributes):
            variable = dataset.createVariable(name, dtype, dimensions, zlib=True, fill_value=fill)
            variable.setncatts(attributes)
            variable.set_auto_mask(False)
            variable[:] = values

        dataset.setncatts({"title": "Température", "version": np.int16(3)})
        for name, size in {"step": None, "y": 33, "x": 35, "two": 2}.items():
            dataset.createDimension(name, size)
        add("x", "f4", "x", field(35), bounds="edges")
        add("edges", "f4", ("x", "two"), field(35, 2))
        add("easting", "f8", grid[1:], values[0])
        add("height", "f8", grid[1:], values[1])
        add("step", "f8", "step", np.arange(4), units="days since 2000-01-01")
        add("heat", "f4", grid, np.where(values > 1, -999, values), -999, coordinates="easting")
        packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(280)}
        add("packed", "i2", grid, 280 + 9 * values, -32767, **packing)
        add("byte", "i1", grid, 12.8 + 2 * values, _Unsigned="true", scale_factor=0.1)
        add("flagged", "f4", grid, np.where(values > 1, 1.01, values), valid_max=np.float32(1))
        add("clipped", "f4", grid, values, valid_range=np.float32([-1, 1]))
        add("label", "S1", ("step", "x"), np.full((4, 35), b"a"))
        add("scalar", "f8", (), 1.5)
        if data_model == "NETCDF4":
            group = dataset.createGroup("model/run")
            group.createVariable("wind", "f4", grid, zlib=True)[:3] = values[:3]
            group.createVariable("names", str, "two")[:] = np.array(["a", "bc"], object)
            group.createVariable("kind", group.createEnumType("u1", "kinds", {"sea": 0, "land": 1}), "x", fill_value=0)
    return path.read_bytes()


def variables(group):
    yield from group.variables.values()
    for child in group.groups.values():
        yield from variables(child)


@pytest.mark.parametrize("data_model", [*CLASSIC, "NETCDF4_CLASSIC", "NETCDF4"])
def test_netcdf_holds_its_promises_as_its_reader_sees_it(tmp_path, data_model):
    data = write_netcdf(tmp_path / "a.nc", data_model)
    (tmp_path / "b.nc").write_bytes(rebuilt(data, off_by(0.999 * BOUND), pipe=True))
    with netCDF4.Dataset(tmp_path / "a.nc") as before, netCDF4.Dataset(tmp_path / "b.nc") as after:
        assert str(before) == str(after)
        changed = set()
        for old, new in zip(variables(before), variables(after), strict=True):
            assert (str(old), old.filters(), old.chunking()) == (str(new), new.filters(), new.chunking())
            assert np.array_equal(np.ma.getmaskarray(old[:]), np.ma.getmaskarray(new[:])), old.name
            if not np.ma.allequal(old[:], new[:]):
                changed.add(old.name)
                assert 0.7 * BOUND < np.abs(new[:].astype("f8") - old[:]).max() <= BOUND, old.name
    assert changed - {"wind"} == {"height", "heat", "packed", "flagged"}
    assert ("wind" in changed) == (data_model == "NETCDF4")


def test_a_bound_on_a_step_of_a_packed_variable_survives_unpacking(tmp_path):
    data = write_netcdf(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    assert arrays_of(data)["byte"].spec.dtype == "u1"
    (tmp_path / "b.nc").write_bytes(rebuilt(data, off_by(0.02)))
    with netCDF4.Dataset(tmp_path / "a.nc") as before, netCDF4.Dataset(tmp_path / "b.nc") as after:
        assert 0 < np.abs(after["packed"][:].astype("f8") - before["packed"][:]).max() <= 0.02


@pytest.mark.parametrize("data_model", CLASSIC)
def test_netcdf_3_returns_byte_for_byte(tmp_path, data_model):
    data = write_netcdf(tmp_path / "a.nc", data_model)
    assert rebuilt(data + b"tail") == data + b"tail"
    with pytest.raises(StoreExactly, match="cut short"):
        take_apart(data[:-10])
    with pytest.raises(StoreExactly):
        take_apart(data[:100])


@pytest.mark.parametrize("n_variables", [1, 3])
@pytest.mark.parametrize("n_records", [0, 1001])
def test_small_records_with_and_without_padding(tmp_path, n_variables, n_records):
    values = np.arange(n_records, dtype="i2")
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as dataset:
        dataset.createDimension("n", None)
        for index in range(n_variables):
            dataset.createVariable(f"v{index}", "i2", "n")[:] = values + index
    data = (tmp_path / "a.nc").read_bytes()
    found = [part[1] for part in take_apart(data)[1] if not isinstance(part, bytes) and part[1].ndim == 1]
    assert np.array_equal(found, [values + index for index in range(n_variables if n_records else 0)])
    assert rebuilt(data) == data


def write_hdf5(path, **options) -> bytes:
    values = field(*SHAPE)
    with h5py.File(path, "w", **options) as file:
        file["plain"] = values.astype(">f4")
        file.create_dataset("chunked", data=values + 1, chunks=(3, 10, 10))
        file.create_dataset(
            "a/gzip", data=values, chunks=(3, 10, 10), compression="gzip", shuffle=True, fletcher32=True
        )
        file.create_dataset("a/one chunk", data=values + 2, chunks=SHAPE, compression="lzf")
        file.create_dataset("a/growing", data=values + 3, maxshape=(None, None, 35), compression="gzip")
        file.create_dataset("lossy filter", data=values, scaleoffset=2)
        file.create_dataset("sparse", (5000, 5000), "f4", chunks=(100, 100))[:10, :10] = 1
        file["table"] = np.ones(50, [("a", "f4"), ("b", "S3")])
        file["flags"] = values > 0
        file["hard"], file["soft"] = file["plain"], h5py.SoftLink("/a/gzip")
        file["outside"] = h5py.ExternalLink("missing.h5", "/x")
        file["a"].attrs.update(reference=file["a/gzip"].ref, region=file["plain"].regionref[1], text="é")
    return path.read_bytes()


@pytest.mark.parametrize("options", [{}, {"libver": "latest", "userblock_size": 512, "track_order": True}])
@pytest.mark.parametrize("band_bytes", [1 << 27, 4000])
def test_hdf5_keeps_all_that_is_not_a_sample(tmp_path, monkeypatch, options, band_bytes):
    monkeypatch.setattr(hdf5_datasets, "_MAX_STRIP_BYTES", band_bytes)
    data = write_hdf5(tmp_path / "a.h5", **options)
    lossy = {"hard", "chunked", "a/gzip", "a/one chunk", "a/growing"}
    assert set(arrays_of(data)) == lossy
    result = rebuilt(data, off_by(BOUND))
    assert len(result) < 1.1 * len(data)
    with h5py.File(io.BytesIO(data)) as before, h5py.File(io.BytesIO(result)) as after:
        for name in lossy:
            assert np.abs(after[name][:] - before[name][:]).max() == pytest.approx(BOUND, rel=1e-4)
            assert all(
                getattr(after[name], key) == getattr(before[name], key) for key in ("dtype", "chunks", "maxshape")
            )
        assert all(np.array_equal(after[name], before[name]) for name in ("lossy filter", "table", "flags"))
        assert after["hard"] == after["plain"]
        assert after["soft"] == after[after["a"].attrs["reference"]] == after["a/gzip"]
        assert after["plain"][after["a"].attrs["region"]].shape == (1, 33, 35)
        assert after.get("outside", getlink=True).filename == "missing.h5"
        assert after["sparse"][9, 9:11].tolist() == [1, 0]


def test_equal_variables_are_coded_once_unless_their_targets_differ(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, offset in {"a": 0, "b": 0, "c": 0, "d": 1}.items():
            file[name] = field(50, 50) + offset
    data = (tmp_path / "a.h5").read_bytes()
    assert list(arrays_of(data)) == ["a", "d"]
    assert rebuilt(data) == data
    with Source.open(tmp_path / "a.h5") as source:
        _, parts = registry.split(source, None, Intake(lambda name: Target("rmse", 1 + (name == "c"))))
        assert [part.spec.name for part in parts if isinstance(part, ArraySource)] == ["a", "c", "d"]


@pytest.mark.parametrize("path", [b"stored elsewhere", b"link", b"folder/x", b"soft", b"virtual", b"missing", b""])
def test_restoring_touches_no_other_file(tmp_path, path):
    other, raw = tmp_path / "other.h5", tmp_path / "other.raw"
    with h5py.File(other, "w") as file:
        file["x"] = np.zeros(100)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = field(100)
        file.create_dataset("stored elsewhere", data=np.zeros(100), external=str(raw))
        file["link"], file["folder"] = h5py.ExternalLink(str(other), "x"), h5py.ExternalLink(str(other), "/")
        file["soft"] = h5py.SoftLink("/link")
        layout = h5py.VirtualLayout((100,), "f8")
        layout[:] = h5py.VirtualSource(str(other), "x", (100,))
        file.create_virtual_dataset("virtual", layout)
    before = other.read_bytes(), raw.read_bytes()
    _, parts = take_apart((tmp_path / "a.h5").read_bytes())
    assert [part[0].spec.name for part in parts if not isinstance(part, bytes)] == ["x"]
    with pytest.raises(CorruptError):
        restored(Format.HDF5, decoded([path if part == b"x" else part for part in parts]))
    assert (other.read_bytes(), raw.read_bytes()) == before


def test_hdf5_that_is_cut_short_is_stored_exactly(tmp_path):
    with pytest.raises(StoreExactly):
        take_apart(write_hdf5(tmp_path / "a.h5")[:-100])
