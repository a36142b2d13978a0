"""A filter before a lossy codec would void its bound."""

import json

import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import ShardingCodec, TransposeCodec
from zarr.codecs.numcodecs import BitRound, Delta, FixedScaleOffset

from nnlpzip.errors import ArgumentError
from nnlpzip.integrations.zarr import NnlpzipCodec

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs", "ignore:Combining a")
VALUES = np.random.default_rng(0).normal(size=(32, 48)).cumsum(1).astype("f4")
TRANSPOSE = TransposeCodec(order=(1, 0))


def create(store, filters, layout, **keywords):
    codec = NnlpzipCodec(**keywords)
    options = {
        "2": {"zarr_format": 2, "compressors": numcodecs.get_codec({"id": "nnlpzip", **keywords})},
        "3": {"serializer": codec},
        "in shards": {"serializer": codec, "shards": VALUES.shape},
        "before shards": {"serializer": ShardingCodec(chunk_shape=(16, 16), codecs=[codec])},
    }[layout]
    return zarr.create_array(store, shape=VALUES.shape, chunks=(16, 16), dtype="f4", filters=filters, **options)


@pytest.mark.parametrize("layout", ["3", "in shards", "before shards"])
@pytest.mark.parametrize("name", ["delta", "bitround", "fixedscaleoffset"])
def test_format_3_refuses_a_filter_that_changes_values(layout, name):
    filters = {
        "delta": [Delta(dtype="f4"), TRANSPOSE],
        "bitround": [TRANSPOSE, BitRound(keepbits=3)],
        "fixedscaleoffset": [FixedScaleOffset(offset=0, scale=0.1)],
    }[name]
    store = {}
    with pytest.raises(ArgumentError, match=name):
        create(store, filters, layout, max_error=0.05)
    assert not store


def test_format_2_refuses_a_filter_that_changes_values():
    with pytest.raises(ArgumentError, match="delta"):
        create({}, [numcodecs.Delta("f4")], "2", max_error=0.05)


@pytest.mark.parametrize("layout", ["2", "3", "in shards", "before shards"])
def test_a_filter_that_only_moves_values_is_allowed(layout):
    array = create({}, [numcodecs.Shuffle(4) if layout == "2" else TRANSPOSE], layout, max_error=0.05)
    array[:] = VALUES
    assert abs(array[:] - VALUES).max() <= 0.05


@pytest.mark.parametrize("layout", ["2", "3", "in shards", "before shards"])
def test_lossless_allows_any_filter_and_an_existing_lossy_store_with_one_can_only_be_read(tmp_path, layout):
    rounding = numcodecs.BitRound(20) if layout == "2" else BitRound(keepbits=20)
    create(tmp_path, [rounding], layout, lossless=True)[:] = VALUES
    metadata = tmp_path / (".zarray" if layout == "2" else "zarr.json")
    metadata.write_text(json.dumps(json.loads(metadata.read_text())).replace('"lossless": true', '"max_error": 0.05'))
    array = zarr.open_array(tmp_path)
    assert abs(array[:] - VALUES).max() < 1e-4
    with pytest.raises(ArgumentError, match="bitround"):
        array[:] = VALUES


@pytest.mark.parametrize("layout", ["3", "in shards"])
def test_lossless_after_a_filter_that_flattens_the_chunk(layout):
    array = create({}, [Delta(dtype="f4")], layout, lossless=True)
    array[:] = VALUES.round()
    assert np.array_equal(array[:], VALUES.round())
