"""`rel_error` in the codecs for Zarr, whose bound must hold however often a chunk is rewritten."""

import pickle

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import xarray
import zarr

import nnlpzip
from nnlpzip.codec.bitstream.domain import part_type
from nnlpzip.integrations.chunks import ChunkOptions
from nnlpzip.integrations.zarr import NnlpzipCodec

FIELD = np.exp(np.random.default_rng(0).normal(size=(40, 50)).cumsum(0).cumsum(1) / 9)
TARGETS = [
    {"rel_error": 0.02},
    {"rel_error": 0.9},
    {"rel_error": 1e-5},
    {"rel_error": 0.02, "max_error": 3.0},
    {"rel_error": 1e-5, "max_error": 0.01},
]


def reals(values):
    return values.view(part_type(values.dtype)).astype(np.longdouble)


def assert_close(result, original, rel_error, max_error=0.0):
    after, before = reals(result), reals(original)
    finite = np.isfinite(before)
    assert np.array_equal(after[~finite], before[~finite], equal_nan=True)
    after, before = after[finite], before[finite]
    assert np.all(np.abs(after - before) <= np.maximum(rel_error * np.abs(before), max_error))
    if not max_error:
        assert np.array_equal(np.signbit(after), np.signbit(before))


def wide_values(dtype):
    """A sweep over the whole range of the type with both signs, the field, and the awkward values."""
    part = part_type(np.dtype(dtype))
    if part.kind in "iu":
        most = min(np.iinfo(part).max, 2**50)
        sweep = np.geomspace(1, most, 1500).astype(part)
        return np.concatenate([sweep, -sweep if part.kind == "i" else sweep, np.zeros(50, part)])
    words = f"u{part.itemsize}"
    largest = int(np.array([np.inf], part).view(words)[0]) - 1
    patterns = [*range(40), *(largest * i // 1500 for i in range(1501)), *range(largest - 9, largest + 3)]
    sweep = np.array(patterns, words).view(part)
    sweep[-1] = np.nan
    return np.concatenate([sweep, -sweep, FIELD.ravel().clip(0, 6e4).astype(part)]).view(dtype)


@pytest.mark.parametrize("fill_values", [(), (0.0, 1.0)])
@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "i2", "u1", "i8"])
def test_every_type_keeps_the_bound_through_generations(dtype, target, fill_values):
    original = wide_values(dtype)
    options = ChunkOptions.from_keywords(**target, effort="fast", fill_values=fill_values)
    values = original.copy()
    for kept in (slice(200, 900), slice(600, None), slice(None), slice(None)):  # Each has another range.
        values[kept] = nnlpzip.decompress(options.encode(values[kept]))
        assert_close(values, original, **target)
        for fill in fill_values:
            assert np.array_equal(reals(values) == fill, reals(original) == fill)


@pytest.mark.parametrize(
    ("floor", "points"),
    [
        (0, [0.023310931, 0.028103165, 0.033716504, 0.040712383, 0.049219556, 0.059238024]),
        (0.005, [0.029999752, 0.039999668, 0.049999587, 0.060249377]),
    ],
)
def test_the_points_never_change(floor, points):
    """Stores hold values that are already rounded to them."""
    values = np.geomspace(1e-3, 1e3, 4000).astype("f4")
    values += values * np.random.default_rng(0).normal(size=values.size).astype("f4") / 50
    decoded = nnlpzip.decompress(ChunkOptions.from_keywords(rel_error=0.1, max_error=floor).encode(values))
    assert np.array_equal(np.unique(decoded[(decoded > 0.02) & (decoded < 0.07)]), np.array(points, "f4"))


def test_the_lattice_uses_its_allowance():
    values = FIELD.astype("f4")
    decoded = nnlpzip.decompress(ChunkOptions.from_keywords(rel_error=0.01).encode(values))
    shares = decoded / values - 1
    assert 0.55 < np.sqrt(np.mean(shares**2)) / 0.01 < 0.6  # Even errors up to the bound give 0.577.


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("target", [{"rel_error": 0.01}, {"rel_error": 0.01, "max_error": 0.1}], ids=str)
def test_errors_do_not_add_up_when_chunks_are_written_in_parts(tmp_path, zarr_format, target):
    options = {"serializer": NnlpzipCodec(**target), "compressors": None}
    if zarr_format == 2:
        options = {"compressors": numcodecs.get_codec({"id": "nnlpzip", **target})}
    zarr.create_array(tmp_path, shape=FIELD.shape, chunks=FIELD.shape, dtype="f4", zarr_format=zarr_format, **options)
    array = zarr.open_array(tmp_path)
    expected, rng = np.zeros(FIELD.shape, "f4"), np.random.default_rng(1)
    for _ in range(15):
        region = tuple(slice(start, start + 20) for start in rng.integers(0, 25, 2))
        array[region] = expected[region] = (FIELD[region] * rng.choice([1, -0.01, 3])).astype("f4")
        assert_close(array[:], expected, **target)
        assert np.array_equal(array[:] == 0, expected == 0)
    assert not np.array_equal(array[:], expected)


def test_xarray_encoding(tmp_path):
    dataset = xarray.Dataset({"q": (("y", "x"), FIELD)})
    dataset.to_zarr(tmp_path / "a", encoding={"q": {"serializer": NnlpzipCodec(rel_error=0.01)}}, consolidated=False)
    result = xarray.open_zarr(tmp_path / "a", consolidated=False, chunks=None)
    assert 0.009 < abs(result.q / dataset.q - 1).max() <= 0.01


def test_configurations_travel():
    config = {"rel_error": 0.01, "max_error": 1e-9}
    old, new = numcodecs.get_codec({"id": "nnlpzip", **config}), NnlpzipCodec(**config)
    assert pickle.loads(pickle.dumps(old)).get_config() == {"id": "nnlpzip", **config}
    assert new.to_dict()["configuration"] == config
    assert NnlpzipCodec.from_dict(new.to_dict()) == new
