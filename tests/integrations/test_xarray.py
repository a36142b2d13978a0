import io
import pickle
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from forging import records_of, smooth, spoiled
from opening import assert_same, assert_same_groups, open_compressed

import nnlpzip
from nnlpzip.integrations.xarray.backend import NnlpzipBackend

pytestmark = pytest.mark.usefixtures("work")
FIELD = smooth(12, 20, 24)
CUBE = ("time", "y", "x")


def add(group, name, dims, values, dtype=None, attributes=None, **options):
    variable = group.createVariable(name, dtype or values.dtype, dims, **options)
    variable.set_auto_maskandscale(False)
    variable.setncatts(attributes or {})
    variable[tuple(map(slice, np.shape(values))) or ...] = values


def write_classic(file, n_records=None):
    for name, size in {"time": n_records, "y": 20, "x": 24, "chars": 5, "three": 3}.items():
        file.createDimension(name, size)
    file.title = "a trial"
    add(file, "height", ("y", "x"), FIELD[0], attributes={"least_significant_digit": 3})
    add(file, "scalar", (), np.float64(2.5))
    add(file, "y", ("y",), np.arange(20.0))
    add(file, "depth", ("y", "x"), FIELD[1].astype("f8"))
    add(file, "x", ("x",), np.arange(24.0))
    add(file, "time", ("time",), np.arange(12.0), attributes={"units": "days since 2000-01-01", "calendar": "noleap"})
    add(file, "heat", CUBE, np.where(FIELD > 1, np.float32(-999), FIELD), fill_value=-999)
    add(file, "packed", CUBE, (FIELD * 999).astype("i2"), attributes={"scale_factor": 0.5, "add_offset": 3.0})
    add(file, "label", ("time", "chars"), np.frombuffer(b"first" * 6 + b"last\0" * 6, "S1").reshape(12, 5))
    add(file, "odd", ("time", "three"), np.arange(36, dtype="i1").reshape(12, 3), attributes={"_Unsigned": "true"})


def write_groups(path):
    with netCDF4.Dataset(path, "w") as file:
        write_classic(file)
        file.createDimension("long", 5000)
        add(file, "copy", ("y", "x"), FIELD[1].astype("f8"))
        add(file, "short", CUBE, FIELD[:7], zlib=True, fill_value=7)
        add(file, "three", ("y", "x"), FIELD[2])  # Not the coordinate of its dimension.
        add(file, "big", CUBE, FIELD.astype(">f4"), endian="big")
        add(file, "word", (), np.array("one", object), str)
        add(file, "words", ("long",), np.arange(5000).astype(str).astype(object), str)
        add(file, "sparse", ("long",), np.ones(10), chunksizes=(1000,), fill_value=-1)
        add(
            file,
            "cloud",
            ("long",),
            np.arange(5000, dtype="u1") % 2,
            file.createEnumType("u1", "sky", {"a": 0, "b": 1}),
        )
        add(file.createGroup("model/inner"), "heat", CUBE, FIELD * 2)
        add(file["model"], "heat", CUBE, FIELD * 3)


def round_trip(cli, name, *flags):
    assert cli("c", name, "-o", "a.nlz", *flags).code == 0
    assert cli("d", "a.nlz", "-o", "restored.nc").code == 0


@pytest.mark.parametrize("n_records", [None, 12])
@pytest.mark.parametrize("version", ["CLASSIC", "64BIT_DATA"])
def test_netcdf_3_opens_as_the_restored_file(cli, version, n_records):
    with netCDF4.Dataset("a.nc", "w", format=f"NETCDF3_{version}") as file:
        write_classic(file, n_records)
    round_trip(cli, "a.nc", "--snr", 40)
    assert open_compressed("a.nlz")["heat"].attrs == {"nnlpzip": "snr=40"}
    for options in ({}, {"decode_cf": False}, {"drop_variables": "heat", "mask_and_scale": False}):
        with xr.open_dataset("restored.nc", **options) as restored:
            assert_same(open_compressed("a.nlz", **options), restored)


def test_netcdf_4_opens_as_the_restored_file(cli):
    write_groups("a.nc")
    round_trip(cli, "a.nc", "--snr", 40)
    assert_same_groups("a.nlz", "restored.nc")
    assert_same_groups("a.nlz", "restored.nc", group="model")
    with xr.open_datatree("restored.nc") as restored:
        xr.testing.assert_identical(xr.open_datatree("a.nlz", engine=NnlpzipBackend, chunks={}), restored)
    with xr.open_dataset("restored.nc", group="model/inner") as restored:
        assert_same(open_compressed("a.nlz", group="/model/inner/"), restored)
    with xr.open_dataset("restored.nc") as restored, open_compressed("a.nlz") as opened:
        opened.close()
        key = {"time": [9, 2, 2], "long": [4999, 3], "x": 3}
        assert_same(pickle.loads(pickle.dumps(opened)).isel(key), restored.isel(key))


def test_hdf5_opens_under_every_link(cli):
    with h5py.File("a.h5", "w") as file:
        file["group/field"] = FIELD
        file["hard"] = file["group/field"]
        file["soft"] = h5py.SoftLink("/group/field")
        file["alias"] = h5py.SoftLink("/group")
        file["waves"] = FIELD + 1j * FIELD[::-1]
    round_trip(cli, "a.h5")
    assert_same_groups("a.nlz", "restored.nc")
    with h5py.File("restored.nc") as restored:
        arrays = nnlpzip.load("a.nlz")
        assert sorted(arrays) == ["alias/field", "group/field", "hard", "soft", "waves"]
        for name, values in arrays.items():
            np.testing.assert_array_equal(values, restored[name][...], strict=True)


def test_a_virtual_dataset_is_refused_rather_than_read_as_empty(cli):
    with h5py.File("a.h5", "w") as file:
        file["field"] = FIELD
        layout = h5py.VirtualLayout(FIELD.shape, FIELD.dtype)
        layout[:] = h5py.VirtualSource(file["field"])
        file.create_virtual_dataset("view", layout)
    round_trip(cli, "a.h5", "--lossless")
    for arrays in (open_compressed("a.nlz"), nnlpzip.load("a.nlz")):
        assert np.array_equal(arrays["field"], FIELD)
        with pytest.raises(nnlpzip.InputError, match="view is virtual"):
            np.asarray(arrays["view"])


def test_a_correction_file_is_used_as_restoring_uses_it(cli):
    round_trip(cli, "weather.nc", "--correction")
    assert_same_groups("a.nlz", "weather.nc")
    original = xr.load_dataset("weather.nc")
    assert_same(pickle.loads(pickle.dumps(open_compressed("a.nlz"))), original)
    assert np.array_equal(nnlpzip.load("a.nlz")["rain"], original["rain"])
    assert not np.array_equal(nnlpzip.load("a.nlz", correction=False)["rain"], original["rain"])
    assert open_compressed("a.nlz", correction=False)["rain"].attrs["nnlpzip"] == "snr=50"


def test_a_file_that_was_stored_exactly_opens(cli):
    xr.Dataset({"few": ("x", [1.5, 2.5])}).to_netcdf("a.nc")
    round_trip(cli, "a.nc")
    assert_same_groups("a.nlz", "a.nc")


def test_only_what_is_read_is_decoded(cli, decoded_shapes):
    xr.Dataset({"heat": (CUBE, FIELD)}).to_netcdf("a.nc")
    assert cli("c", "a.nc", "--lossless", "--chunks", "5,-1,12").code == 0
    decoded_shapes.clear()
    heat = open_compressed("a.nc.nlz", cache=False)["heat"]
    assert open_compressed("a.nc.nlz", chunks={})["heat"].chunks == ((5, 5, 2), (20,), (12, 12))
    assert not decoded_shapes
    assert np.array_equal(heat[6, ::-3, [4, 1]], FIELD[6, ::-3][:, [4, 1]])
    assert decoded_shapes == [(5, 20, 12)]
    points = xr.DataArray([11, 0, -3], dims="point")
    assert np.array_equal(heat[points, :, points], FIELD[points, :, points])
    assert heat[3:3].values.shape == (0, 20, 24)


def test_threads_open_and_read_at_once(cli):
    write_groups("a.nc")
    round_trip(cli, "a.nc", "--chunks", "4,10,12")
    shared = open_compressed("a.nlz", cache=False)
    restored = xr.load_dataset("restored.nc")

    def read(step):
        dataset = shared if step % 3 else open_compressed("a.nlz")
        return dataset.isel(time=step).compute()

    with ThreadPoolExecutor(4) as pool:
        for step, found in enumerate(pool.map(read, range(12))):
            xr.testing.assert_identical(found, restored.isel(time=step))


def test_a_cluster_computes_from_the_frames(cli):
    from distributed import Client, LocalCluster

    write_groups("a.nc")
    round_trip(cli, "a.nc", "--chunks", "6,10,-1")
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        computed = open_compressed("a.nlz", chunks={}).compute()
    xr.testing.assert_identical(computed, xr.load_dataset("restored.nc"))


def archive(cli, datasets, *flags):
    """Returns the restored datasets, in the order given."""
    Path("run").mkdir()
    for name, dataset in datasets.items():
        dataset.to_netcdf(f"run/{name}.nc")
    Path("run/notes.txt").write_text("no dataset")
    assert cli("c", "-r", "run", "-o", "run.nlz", *flags).code == 0
    assert cli("d", "run.nlz", "-o", "restored").code == 0
    return [xr.load_dataset(f"restored/{name}.nc") for name in datasets]


def steps(start, stop):
    times = np.datetime64("2020-01-01", "ns") + np.arange(start, stop) * np.timedelta64(6, "h")
    variables = {"heat": (("y", "time", "x"), FIELD[start:stop].swapaxes(0, 1)), "land": (("y", "x"), FIELD[0] > 0)}
    return xr.Dataset(variables, {"time": times, "x": np.arange(24.0)}, {"title": "a run"})


def test_a_run_opens_as_one_dataset_in_order_of_time(cli, decoded_shapes):
    datasets = {"b": steps(0, 5), "c": steps(5, 7), "a": steps(7, 12)}
    for number, dataset in enumerate(datasets.values()):
        dataset["ice"] = ("y", "x"), FIELD[number]
        dataset["heat"].encoding = {"dtype": "i2", "scale_factor": 0.01 / (number + 1), "_FillValue": -32768}
    restored = archive(cli, datasets)
    expected = xr.concat(restored, "time", data_vars="different", coords="minimal", compat="equals")
    decoded_shapes.clear()
    opened = open_compressed("run.nlz")
    assert not {(20, 5, 24), (20, 2, 24)} & set(decoded_shapes)
    key = {"time": [11, 0, 6, 6], "x": slice(3, None, 5)}
    xr.testing.assert_identical(opened.isel(key), expected.isel(key))
    xr.testing.assert_identical(opened.isel(time=slice(1, None, 3)), expected.isel(time=slice(1, None, 3)))
    xr.testing.assert_identical(pickle.loads(pickle.dumps(opened)), expected)
    assert "scale_factor" not in opened["heat"].encoding
    assert open_compressed("run.nlz", chunks={})["heat"].chunksizes["time"] == (5, 2, 5)
    assert_same(open_compressed("run.nlz", member="c.nc"), restored[1])
    xr.testing.assert_identical(open_compressed("run.nlz", member="[bc].nc")["heat"], expected["heat"][:, :7])
    tree = xr.open_datatree("run.nlz", engine=NnlpzipBackend)
    xr.testing.assert_identical(tree["a.nc"].to_dataset(), restored[2])


@pytest.mark.parametrize(("flags", "chunks"), [((), (20, 1, 24)), (("--chunks", "10,-1,12"), (10, 1, 12))])
def test_a_run_that_shares_its_records_opens(cli, flags, chunks):
    datasets = {f"s{step}": steps(step, step + 1) for step in range(6)}
    for step, dataset in enumerate(datasets.values()):
        dataset["heat"].values = FIELD[:1].swapaxes(0, 1) + 0.001 * step * FIELD[1:2].swapaxes(0, 1)
    restored = archive(cli, datasets, *flags)
    assert b"shared by 6" in cli("info", "run.nlz").stdout
    opened = open_compressed("run.nlz", chunks={})
    assert opened["heat"].data.chunksize == chunks
    xr.testing.assert_identical(opened, xr.concat(restored, "time", data_vars="minimal"))


def test_appended_files_join_the_run_and_replace_earlier_ones(cli):
    archive(cli, {"a": steps(0, 3), "b": steps(3, 5)}, "--lossless")
    steps(3, 7).to_netcdf("run/b.nc")
    steps(7, 9).to_netcdf("run/c.nc")
    assert cli("c", "-r", "run", "-o", "run.nlz", "--append", "--lossless").code == 0
    xr.testing.assert_identical(open_compressed("run.nlz"), steps(0, 9))
    assert np.array_equal(nnlpzip.load("run.nlz")["b.nc/heat"], steps(3, 7)["heat"])


def test_single_steps_are_stacked_along_their_time(cli):
    restored = archive(cli, {f"s{9 - step}": steps(step, step + 1).isel(time=0) for step in range(3)})
    xr.testing.assert_identical(open_compressed("run.nlz"), xr.concat(restored, "time", data_vars="all"))


def test_files_without_a_time_go_by_their_names(cli):
    restored = archive(cli, {f"m{step}": xr.Dataset({"heat": (CUBE[1:], FIELD[step])}) for step in (8, 9, 10)})
    expected = xr.concat(restored, xr.Variable("member", ["m8.nc", "m9.nc", "m10.nc"]), data_vars="all")
    xr.testing.assert_identical(open_compressed("run.nlz"), expected)
    xr.testing.assert_identical(open_compressed("run.nlz", concat_dim="x"), xr.concat(restored, "x"))


def test_unlike_files_are_not_joined(cli):
    later = steps(2, 4)
    in_kelvin = later.assign(heat=later["heat"].assign_attrs(units="K"))
    others = {
        "b": later.drop_vars("land"),
        "c": later.assign_coords(x=later["x"] + 1),
        "d": in_kelvin,
        "e": steps(1, 3),
    }
    archive(cli, {"a": steps(0, 2), **others})
    causes = {"b": "only one has land", "c": "dimension x", "d": "units of heat", "e": "same time", "f": "has a.nc, b"}
    for name, cause in causes.items():
        with pytest.raises(nnlpzip.ArgumentError, match=cause):
            open_compressed("run.nlz", member=["a.nc", f"{name}.nc"])


def test_mistakes_name_the_file_and_the_cause(cli):
    assert cli("c", "field.npy", "weather.nc").code == 0
    for path, options, cause in (
        ("field.npy.nlz", {}, "field.npy.nlz holds no netCDF"),
        ("weather.nc.nlz", {"group": "model"}, "weather.nc.nlz has no group '/model'"),
        ("weather.nc.nlz", {"member": "a.nc"}, "weather.nc.nlz is not one"),
        (io.BytesIO(), {}, "takes the path"),
    ):
        with pytest.raises(nnlpzip.ArgumentError, match=cause):
            open_compressed(path, **options)
    opened = open_compressed("weather.nc.nlz")
    blob = Path("weather.nc.nlz").read_bytes()
    Path("weather.nc.nlz").write_bytes(blob + blob)
    with pytest.raises(nnlpzip.InputError, match="has changed"):
        opened.load()
    Path("bad.nlz").write_bytes(spoiled(blob, max(records_of(blob), key=lambda record: record.n_bytes)))
    with pytest.raises(nnlpzip.CorruptError, match=r"bad\.nlz: .*frame"):
        open_compressed("bad.nlz").load()


def test_the_entry_point_claims_only_our_files():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    backend = resolve_name(project["entry-points"]["xarray.backends"]["nnlpzip"])()
    assert [backend.guess_can_open(each) for each in ("a.nc.nlz", Path("A.NLZ"), "a.nc", b"")] == [
        True,
        True,
        False,
        False,
    ]


def test_a_run_is_marked_lossy_if_any_of_its_files_is(cli):
    archive(
        cli, {"a": steps(0, 3), "b": steps(3, 6), "c": steps(6, 9)}, "--set", "a.nc:lossless", "--set", "c.nc:snr=20"
    )
    assert open_compressed("run.nlz")["heat"].attrs["nnlpzip"] == "snr=50 | snr=20"
    assert "nnlpzip" not in open_compressed("run.nlz", member="a.nc")["heat"].attrs
