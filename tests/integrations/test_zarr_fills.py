"""Fill values stay apart from all others, through any number of writes."""

import json

import numcodecs
import numpy as np
import pytest
import xarray
import zarr

from nnlpzip.errors import ArgumentError
from nnlpzip.integrations.zarr import NnlpzipCodec

SHAPE = (64, 64)
NOISE = np.random.default_rng(0).normal(size=SHAPE).cumsum(1) / 5
LAYOUTS = {"2": {"zarr_format": 2}, "3": {}, "shards": {"shards": SHAPE}}


def create(layout, dtype, fill_value, store=None, **keywords):
    if layout == "2":
        codecs = {"compressors": numcodecs.get_codec({"id": "nnlpzip", **keywords})}
    else:
        codecs = {"serializer": NnlpzipCodec(**keywords), "compressors": None}
    options = LAYOUTS[layout] | codecs | {"shape": SHAPE, "chunks": (32, 64), "dtype": dtype, "fill_value": fill_value}
    return zarr.create_array({} if store is None else store, **options)


def largest_error(result, original):
    error = result.astype("c16") - original
    return max(abs(error.real).max(), abs(error.imag).max())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "fill_value", "scale", "bound"),
    [
        ("f4", 0, 1, 0.05),
        ("f8", -0.0, 1, 0.5),
        ("f2", 0, 1e-3, 1e-4),
        ("f4", 0.099609375, 1, 0.05),  # A lattice point.
        ("i2", 0, 20, 3),
        ("i2", 7, 20, 3),
        ("c8", 0, 1, 0.2),
        ("c8", 1.23 - 0.57j, 1, 0.05),
    ],
)
def test_fills_stay_and_nothing_becomes_one(layout, dtype, fill_value, scale, bound):
    array = create(layout, dtype, fill_value, max_error=bound)
    values = (scale * (NOISE + 1j * NOISE.T if dtype == "c8" else NOISE)).astype(dtype)
    values[::7, ::5] = fill_value
    expected = np.full(SHAPE, fill_value, dtype)
    for rows in (slice(0, 5), slice(5, 40), slice(2, 9), slice(44, 60)):
        array[rows] = expected[rows] = values[rows]
        assert np.array_equal(array[:] == array.fill_value, expected == array.fill_value)
        assert largest_error(array[:], expected) <= bound
    assert not np.array_equal(array[:], expected)


def test_true_does_not_become_the_fill_value_false():
    array = create("3", "?", False, max_error=1)
    array[:] = NOISE > 0
    assert np.array_equal(array[:], NOISE > 0)


def test_xarray_masks_nothing_when_its_fill_value_is_zero(tmp_path):
    encoding = {"serializer": NnlpzipCodec(max_error=0.05, fill_values=[0]), "_FillValue": 0.0}
    xarray.Dataset({"v": (("y", "x"), NOISE)}).to_zarr(tmp_path / "a", encoding={"v": encoding}, consolidated=False)
    assert not xarray.open_zarr(tmp_path / "a", consolidated=False, chunks=None).v.isnull().any()


def test_a_format_2_array_that_does_not_list_its_fill_value_keeps_it(tmp_path):
    create("2", "f4", 0.33, tmp_path, max_error=0.05)
    metadata = tmp_path / ".zarray"
    config = json.loads(metadata.read_text())
    del config["compressor"]["fill_values"]
    metadata.write_text(json.dumps(config))
    array = zarr.open_array(tmp_path)
    array[:20] = NOISE[:20]
    assert (array[20:] == np.float32(0.33)).all()


def test_fill_values_may_be_complex_but_must_be_numbers():
    assert NnlpzipCodec(max_error=1, fill_values=[2 - 3j]).to_dict()["configuration"]["fill_values"] == [2, -3]
    for wrong in (["none"], 5, [None]):
        with pytest.raises(ArgumentError, match="fill_values"):
            NnlpzipCodec(max_error=1, fill_values=wrong)


@pytest.mark.parametrize("bound", [0.05, 0.5])
def test_a_fill_value_of_zero_costs_a_field_around_zero_next_to_nothing(bound):
    sizes = []
    for fill_value in (0, np.nan):
        array = create("3", "f4", fill_value, max_error=bound)
        array[:] = NOISE
        sizes.append(array.nbytes_stored())
    assert sizes[0] < sizes[1] + 40


@pytest.mark.parametrize(("dtype", "scale", "bound"), [("f4", 1, 0.05), ("f2", 1e-3, 1e-4), ("i2", 60, 3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_bound_holds_for_values_that_were_rounded_with_zero_as_a_lattice_point(dtype, scale, bound, sign):
    values = (sign * scale * (abs(NOISE) + 0.02)).astype(dtype)
    plain = numcodecs.get_codec({"id": "nnlpzip", "max_error": bound})
    zeroless = numcodecs.get_codec({"id": "nnlpzip", "max_error": bound, "fill_values": [0]})
    rounded = plain.decode(plain.encode(values))
    rounded[0] = values[0] = -values[0]
    assert largest_error(zeroless.decode(zeroless.encode(rounded)), values) <= bound


@pytest.mark.parametrize(("bound", "dtype", "spacing"), [(0.05, "f4", 0.099609375), (3, "i2", 7)])
def test_the_spacing_is_that_of_existing_stores(bound, dtype, spacing):
    codec = numcodecs.get_codec({"id": "nnlpzip", "max_error": bound})
    rounded = codec.decode(codec.encode((NOISE * 20 * bound).astype(dtype)))
    assert np.median(np.diff(np.unique(rounded))) == spacing


def test_a_rewrite_moves_a_value_only_towards_its_lattice_point():
    array = create("3", "f4", np.nan, max_error=0.05)
    values = NOISE.astype("f4")
    point = 4 * 0.099609375
    array[0] = values[0] = 0.43  # Alone in its chunk, it is kept as it is.
    distances = [abs(array[0] - point)]
    for rows in (slice(1, 8), slice(8, 32), slice(20, 30)):
        array[rows] = values[rows]
        distances.append(abs(array[0] - point))
        assert largest_error(array[: rows.stop], values[: rows.stop]) <= 0.05
    assert (np.diff(distances, axis=0) <= 0).all()
    assert distances[0].all() and not distances[-1].any()
