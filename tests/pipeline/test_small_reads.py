import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from forging import smooth

import nnlpzip
from nnlpzip import limits
from nnlpzip.arrays import Kind
from nnlpzip.container.parts import ArraySpec
from nnlpzip.container.tiling import Place, check_place
from nnlpzip.pipeline import frame_cache, tiling

pytestmark = pytest.mark.usefixtures("work")
VALUES = smooth(32, 40, 24)


def opened(values=VALUES, **options):
    Path("a.nlz").write_bytes(nnlpzip.compress(values, **options))
    return nnlpzip.open("a.nlz")


@pytest.mark.parametrize(
    "shape",
    [(128, 512, 512), (2000, 128, 128), (32, 1024, 1024), (365, 301, 301), (11, 1733, 1733), (50, 10, 256, 256)],
)
def test_a_step_of_a_large_grid_decodes_under_a_tenth(shape):
    for spec, axis in (
        (ArraySpec(np.dtype("f4"), shape), 0),
        (ArraySpec(np.dtype("f4"), shape[::-1], fortran=True), -1),
    ):
        time_axis = tiling.steps_axis(spec, Kind.GRID, None)
        tile = tiling.choose_tile(spec, Kind.GRID, limits.MAX_SLAB_BYTES, time_axis=time_axis)
        assert shape[0] / 20 <= tile[axis] < shape[0] / 10


def test_steps_follow_the_stated_time_axis_but_spare_a_total(monkeypatch):
    assert opened().chunks == VALUES.shape
    monkeypatch.setattr(tiling, "LARGE_VALUES", 1000)
    assert opened().chunks == (2, 20, 24)
    assert opened(time_axis=1).chunks == (16, 3, 24)
    assert opened(np.abs(VALUES).cumsum(0), verify=True).chunks == VALUES.shape


@pytest.mark.parametrize("order", ["C", "F"])
def test_chunks_make_a_series_cheap(decoded_shapes, order):
    array = opened(VALUES.copy(order), max_error=0.01, chunks=(None, 10, 8))
    decoded_shapes.clear()
    assert np.abs(array[:, 21, 5] - VALUES[:, 21, 5]).max() <= 0.01
    assert decoded_shapes == [array.chunks] == [(32, 10, 8)]


def test_a_writer_keeps_to_its_chunks(decoded_shapes):
    values = smooth(120_000, 2)
    with nnlpzip.open("a.nlz", "w", lossless=True, chunks=(50_000, 1)) as writer:
        writer.append(values)
    decoded_shapes.clear()
    assert np.array_equal(nnlpzip.open("a.nlz")[:, 1], values[:, 1])
    assert sorted(decoded_shapes) == [(20_000, 1), (50_000, 1), (50_000, 1)]


@pytest.mark.parametrize(
    ("shape", "chunks", "tile"),
    [
        ((9, 9), (20, 4), (9, 4)),
        ((8, 2048, 1024), (-1, -1, -1), (8, 683, 512)),
        ((4000, 256, 256), (-1, 16, 16), (2000, 16, 16)),
        ((None, 64, 64), (-1, 32, 32), (4096, 32, 32)),
    ],
)
def test_chunks_are_cut_to_the_array_and_the_limits(shape, chunks, tile):
    spec = ArraySpec(np.dtype("f4"), shape)
    assert tiling.chunked_tile(spec, Kind.GRID, chunks) == tile
    check_place(Place(spec, tile))


def test_bad_chunks_are_refused(cli):
    for chunks in ((), (0, 1, 1), (-2, 1, 1), (1.5, 1, 1), "1,1,1", (8, 8)):
        with pytest.raises(nnlpzip.ArgumentError, match="chunks"):
            nnlpzip.compress(VALUES, chunks=chunks)
    with pytest.raises(nnlpzip.ArgumentError, match="1,000,000 frames"):
        nnlpzip.compress(np.zeros((1000, 1000)), chunks=(1, 1))
    for text, cause in (("0,8,8", "a size for each axis"), ("8,8", "no array has 2 axes")):
        result = cli("c", "-f", "field.npy", "--chunks", text)
        assert result.code and cause in result.stderr


def test_the_command_gives_chunks_to_the_arrays_with_so_many_axes(cli):
    assert cli("c", "weather.nc", "--chunks", "-1,16,16", "--verify").code == 0
    assert nnlpzip.open("weather.nc.nlz", name="rain").chunks == (8, 16, 16)


def test_neighbouring_slices_decode_each_frame_once(decoded_shapes):
    array = opened(lossless=True, chunks=(8, 10, 12))
    decoded_shapes.clear()
    with ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(array.__getitem__, range(32)))
    assert np.array_equal(steps, VALUES)
    assert len(decoded_shapes) == 32
    steps[0][:] = 0
    assert np.array_equal(array[0], VALUES[0])


def test_the_cache_is_bounded_and_goes_with_its_array(monkeypatch, decoded_shapes):
    monkeypatch.setattr(frame_cache, "CACHE_BYTES", 3 * 4 * math.prod((32, 10, 24)))
    array = opened(lossless=True, chunks=(32, 10, 24))
    decoded_shapes.clear()
    assert np.array_equal([array[0], array[1], array[2]], VALUES[:3])
    assert len(decoded_shapes) == 4 + 1 + 1  # What fits is of use, though a step needs more.
    kept = [weakref.ref(frame.values) for frame in array._chosen.data._frames.values() if frame.values is not None]
    assert len(kept) == 3
    del array
    gc.collect()
    assert [values() for values in kept] == [None] * 3
