"""Which arrays of a file stay exact under a target that allows loss."""

import io

import h5py
import netCDF4
import numpy as np
import pytest
import safetensors.numpy
from stand_in import arrays_of, exact_arrays, field, notes_on, rebuilt, take_apart

from nnlpzip.settings import Target

GENERAL = Target("snr", 40, named=True)
BY_NAME = Target("snr", 40, named=True, by_name=True)
COORDINATES = {
    **{
        name: {}
        for name in ("XLAT_M", "XLONG_C", "CLAT", "ZNU", "C3F", "latCell", "xVertex", "hyai", "hybm", "ap_bnds")
    },
    **{name: {} for name in ("node_x", "corner_y", "faces", "global", "depth", "xs")},
    "easting": {"standard_name": "projection_x_coordinate"},
    "rotated": {"standard_name": "grid_longitude"},
    "north": {"units": "degrees latitude"},
    "half": {"long_name": "hybrid B coefficient at layer interfaces"},
}
DATA = {
    **{name: {} for name in ("flat", "clone", "lat_heat", "long_wave", "a", "b", "DN", "s")},
    "flux": {"standard_name": "surface_upward_latent_heat_flux", "long_name": "Longwave flux", "positive": "up"},
    "heat": {"units": "degrees_C", "long_name": "Temperature by latitude"},
    "direction": {"units": "degrees"},
}


@pytest.mark.parametrize("data_model", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_coordinates_and_nothing_else(tmp_path, data_model):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=data_model) as dataset:
        dataset.createDimension("n", 40)
        dataset.coordinates = "global"
        for index, (name, attributes) in enumerate((COORDINATES | DATA).items()):
            dataset.createVariable(name, "f8", "n")[:] = field(40) + index
            dataset[name].setncatts(attributes)
        dataset.createVariable("mesh", "i4").setncatts(
            {"node_coordinates": "node_x", "face_node_connectivity": "faces"}
        )
        dataset.createVariable("grid", "S1").setncatts({"edge1_coordinates": "corner_y", "grid_mapping": "crs: xs"})
        dataset.createVariable("level", "f4").formula_terms = "s: level h:depth"
    assert exact_arrays((tmp_path / "a.nc").read_bytes(), target=BY_NAME) == COORDINATES.keys()


def test_any_hdf5_object_may_point_to_a_coordinate_under_any_of_its_names(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for index, name in enumerate("abcdefg"):
            file[name] = field(40) + index
        file.create_group("group").attrs["coordinates"] = ["../a", "linked", "soft"]
        file.create_dataset("filtered", data=field(40), scaleoffset=2).attrs["coordinates"] = "b"
        file.create_dataset("text", data=["x"]).attrs["bounds"] = np.bytes_("c")
        file.create_dataset("empty", data=h5py.Empty("f4")).attrs["Coordinates"] = "d"
        file["linked"] = file["e"]
        file["soft"] = h5py.SoftLink("/f")
    assert exact_arrays((tmp_path / "a.h5").read_bytes()) == set("abcdef")


ARRAYS = {
    "labels": np.arange(100, dtype="i4"),
    "values": field(100),
    "counts": np.arange(101, dtype="u2"),
}


def as_npz(arrays) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def as_hdf5(arrays) -> bytes:
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.update(arrays)
    return stream.getvalue()


def as_netcdf(arrays, **attributes) -> bytes:
    dataset = netCDF4.Dataset("a", "w", memory=1, format="NETCDF3_64BIT_DATA")
    for name, values in arrays.items():
        dataset.createDimension(f"n_{name}", len(values))
        dataset.createVariable(name, values.dtype, f"n_{name}")[:] = values
        dataset[name].setncatts(attributes.get(name, {}))
    return bytes(dataset.close())


@pytest.mark.parametrize("save", [as_npz, as_hdf5, as_netcdf, safetensors.numpy.save])
def test_a_general_target_spares_integers_that_are_not_the_largest_arrays(save):
    data = save(ARRAYS)
    assert exact_arrays(data, target=GENERAL) == {"labels"}
    assert exact_arrays(data, target=BY_NAME) == set()
    (note,) = notes_on(data, GENERAL)
    assert note.endswith("--set gives them a target): labels")
    assert notes_on(data) == []


def test_packed_integers_count_as_floats():
    arrays = {"mask": ARRAYS["labels"], "packed": ARRAYS["labels"]}
    data = as_netcdf(arrays, packed={"scale_factor": 0.1}, mask={"scale_factor": 1.0})
    assert exact_arrays(data, target=GENERAL) == {"mask"}


def test_the_target_does_not_change_the_type_of_a_spared_array():
    data = as_netcdf(ARRAYS, labels={"_Unsigned": "true"})
    assert {arrays_of(data, target=target)["labels"].spec.dtype.str for target in (GENERAL, BY_NAME)} == {">u4"}


@pytest.mark.parametrize(("pipe", "expected"), [(False, [True, False, False]), (True, [False, False, True])])
def test_several_arrays_in_one_npy(pipe, expected):
    stream = io.BytesIO()
    for values in ARRAYS.values():
        np.save(stream, values)
    parts = take_apart(stream.getvalue(), target=GENERAL, pipe=pipe)[1]
    assert [array.traits.exact for array, _ in parts] == expected
    assert rebuilt(stream.getvalue(), target=GENERAL, pipe=pipe) == stream.getvalue()


@pytest.mark.parametrize("indices", [("indices", "indptr"), ("row", "col"), ("coords",), ("offsets",)])
@pytest.mark.parametrize("dtype", ["f8", "i8"])
@pytest.mark.parametrize(("save", "group"), [(as_npz, ""), (as_hdf5, "matrix/")])
def test_the_indices_of_a_sparse_matrix_are_always_exact(indices, dtype, save, group):
    arrays = {group + name: np.arange(500 + index) for index, name in enumerate((*indices, "shape"))}
    data = save({f"{group}data": np.arange(40, dtype=dtype), **arrays})
    assert exact_arrays(data, target=GENERAL) == exact_arrays(data, target=BY_NAME) == arrays.keys()


def test_coordinates_behind_references_virtual_datasets_and_plural_names(tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 9))
    exact = ["position", "source", "lats", "lon2d", "Latitudes", "latitude_t", "gridlat_0"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for offset, name in enumerate(["heat", *exact]):
            file[name] = values + offset
        file["heat"].attrs["coordinates"] = file["position"].ref
        layout = h5py.VirtualLayout(values.shape, values.dtype)
        layout[:] = h5py.VirtualSource(".", "source", values.shape)
        file.create_virtual_dataset("lat", layout)
    arrays = arrays_of((tmp_path / "a.h5").read_bytes())
    assert {name for name, array in arrays.items() if array.traits.exact} == set(exact)
