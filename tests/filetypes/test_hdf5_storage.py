"""Filters, chunk indices, user blocks and merged datasets."""

import io
import subprocess
import sys

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
from stand_in import arrays_of, decoded, field, generation, notes_on, rebuilt, restored, take_apart

from nnlpzip.container.formats import Format
from nnlpzip.errors import MissingExtraError
from nnlpzip.filetypes.base import StoreExactly
from nnlpzip.filetypes.datasets import hdf5_survey
from nnlpzip.filetypes.datasets.hdf5_filters import Filter
from nnlpzip.settings import Target

VALUES = field(6, 30, 40)


def saved(options=None, **datasets) -> bytes:
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options or {}) as file:
        for name, keywords in datasets.items():
            file.create_dataset(name, **{"data": VALUES} | dict(keywords))
    return stream.getvalue()


def check_lossy(data: bytes) -> None:
    with h5py.File(io.BytesIO(generation(data, Target()))) as file:
        assert np.abs(file["a"][:] - VALUES).max() == pytest.approx(0.01)
    skeleton = [part for part in take_apart(data)[1] if isinstance(part, bytes)]
    assert sum(len(part.replace(b"\0", b"")) for part in skeleton) < VALUES.nbytes / 10


@pytest.mark.parametrize(
    "compression",
    [
        {"compression": "szip"},
        hdf5plugin.Zstd(),
        hdf5plugin.BZip2(),
        hdf5plugin.Blosc(),
        hdf5plugin.Blosc2(),
        hdf5plugin.LZ4(),
        hdf5plugin.Bitshuffle(),
    ],
)
def test_lossless_filters(compression):
    hdf5plugin.register("blosc")  # In place of netCDF4's own, which h5py cannot create a dataset with.
    check_lossy(saved(a={"chunks": (4, 16, 16), **compression}))


def test_netcdf_filters_in_a_process_that_has_netcdfs_plugins_first(tmp_path):
    filters = ["zstd", "szip", "bzip2", "blosc_lz4"]
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        dimensions = [dataset.createDimension(*each) for each in zip("zyx", VALUES.shape, strict=True)]
        for index, name in enumerate(filters):
            dataset.createVariable(name, "f4", dimensions, compression=name)[:] = VALUES + index
    script = (
        "import sys, netCDF4, stand_in, nnlpzip.settings as settings\n"
        "sys.stdout.buffer.write(stand_in.generation(sys.stdin.buffer.read(), settings.Target()))"
    )
    result = subprocess.check_output(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}\n{script}"], input=(tmp_path / "a.nc").read_bytes()
    )
    with netCDF4.Dataset(tmp_path / "a.nc") as before, netCDF4.Dataset("restored", memory=result) as after:
        for name in filters:
            assert np.abs(after[name][:] - before[name][:]).max() == pytest.approx(0.01, rel=1e-3)
            assert after[name].filters() == before[name].filters()


def test_without_hdf5plugin(monkeypatch):
    data = saved(a=hdf5plugin.Zstd(), b={})
    parts = take_apart(data)[1]
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(MissingExtraError, match="zstd needs hdf5plugin"):
        restored(Format.HDF5, decoded(parts))
    assert list(arrays_of(data)) == ["b"]
    assert "zstd needs hdf5plugin" in notes_on(data)[0]


@pytest.mark.parametrize("maxshape", [(6, None, 40), (6, 30, None), (9, None, 70), (6, None, None)])
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("user_block", [0, 1 << 16])
def test_any_axis_may_be_unlimited_behind_any_user_block(monkeypatch, maxshape, compression, user_block):
    monkeypatch.setattr("nnlpzip.filetypes.registry.detect", lambda source: Format.HDF5)
    options = {"libver": "latest", "userblock_size": user_block}
    check_lossy(saved(options, a={"chunks": (4, 16, 16), "maxshape": maxshape, "compression": compression}))


def test_a_user_block_that_was_put_in_front_later():
    check_lossy(bytes(1024) + saved(a={"compression": "gzip"}))


def test_what_is_left_alone_is_named_briefly():
    data = saved(
        a={},
        tiny={"data": np.ones(5)},
        text={"data": ["word"] * 99},
        unused={"data": None, "shape": (999,), "dtype": "f4"},
        table={"data": np.ones(99, "f4,i2")},
        **{f"s{index:02}": {"scaleoffset": 2} for index in range(20)},
    )
    assert notes_on(data) == [
        "left alone (the filter scaleoffset is lossy or unknown): s00, s01, s02, s03, s04, s05, s06, s07 and 12 more",
        "left alone (of a compound type): table",
    ]
    with pytest.raises(StoreExactly, match=r"lossy or unknown\): a"):
        take_apart(saved(a=hdf5plugin.Zfp(accuracy=0.1)))


def test_a_mandatory_filter_that_might_refuse_new_values():
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((4000,))
    properties.set_filter(h5py.h5z.FILTER_LZF, h5py.h5z.FLAG_MANDATORY)
    data = saved(a={}, b={"data": np.zeros(4000), "dcpl": properties})
    assert list(arrays_of(data)) == ["a"]
    assert "mandatory" in notes_on(data)[0]


def test_a_dataset_that_fails_the_rehearsal_stays_in_the_file(monkeypatch):
    def refuse(dataset):
        if dataset.name == "/b":
            raise OSError("no")

    monkeypatch.setattr(hdf5_survey, "release_chunks", refuse)
    data = saved(a={}, b={"compression": "gzip"})
    assert notes_on(data) == ["left alone (h5py cannot rewrite it: no): b"]
    with h5py.File(io.BytesIO(generation(data, Target()))) as file:
        assert np.array_equal(file["b"], VALUES)


@pytest.mark.parametrize("chunks", [None, (50,)])
def test_equal_bytes_of_other_types(chunks):
    values = np.arange(40000, 40100, dtype="u2")
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        for name, dtype in {"a": "<u2", "b": "<i2", "c": ">u2"}.items():
            file.create_dataset(name, data=values.view(dtype), chunks=chunks)
        file["b"].attrs["_Unsigned"] = "true"
    data = stream.getvalue()
    assert list(arrays_of(data)) == ["a", "b", "c"]
    assert rebuilt(data) == data
    *skeleton, _, a, _, _, c_path, c = take_apart(data)[1]
    merged_by_format_1 = [*skeleton, b"a\0b", a, c_path, c]
    assert restored(Format.HDF5, decoded(merged_by_format_1)) == data


def test_blosc2_may_be_lossy():
    assert Filter(32026, 1, (1, 0, 4, 800, 5, 1, 5), b"").is_lossless
    assert not Filter(32026, 1, (1, 0, 4, 800, 5, hdf5plugin.Blosc2.TRUNC_PREC, 5), b"").is_lossless


@pytest.mark.parametrize("options", [{}, {"chunks": (4, 8, 16), "compression": "gzip"}])
@pytest.mark.parametrize(("names", "part"), [(("real", "imag"), "<f8"), (("re", "im"), ">f4")])
def test_a_compound_of_two_parts_is_complex(cli, tmp_path, names, part, options):
    values = np.empty(VALUES.shape, [(name, part) for name in names])
    values[names[0]], values[names[1]] = VALUES, -VALUES
    (tmp_path / "a.mat").write_bytes(saved({"userblock_size": 512}, a={"data": values, **options}))
    cli("c", tmp_path / "a.mat", "--max-error", "0.01")
    cli("d", tmp_path / "a.mat.nlz", "-o", tmp_path / "b.mat")
    with h5py.File(tmp_path / "b.mat") as file:
        assert file["a"].dtype == values.dtype
        for name in names:
            assert 0.005 < np.abs(file["a"][name] - values[name]).max() <= 0.01
