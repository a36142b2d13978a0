import ml_dtypes
import numpy as np
import pytest
from forging import records_of, smooth

import nnlpzip
from nnlpzip.container.items import parse_frame
from nnlpzip.container.records import Type

PADDED = np.dtype([("id", "u1"), ("place", ">f8", (2,)), (("a title", "name"), "U3")], align=True)
LAYOUTS = {
    "Fortran": np.asfortranarray,
    "strided": lambda values: values[::-2, 1::3],
    "transposed": lambda values: values.transpose(1, 0, 2),
    "big-endian": lambda values: values.astype(">f8"),
    "broadcast": lambda values: np.broadcast_to(values[0], values.shape),
}


def snr_db(original, decoded):
    return 20 * np.log10(original.std(dtype="f8") / np.sqrt(np.mean((decoded.astype("f8") - original) ** 2)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_come_back_and_are_not_changed(small_frames, layout):
    values = LAYOUTS[layout](smooth(30, 40, 25))
    values.flags.writeable = False
    result = nnlpzip.decompress(nnlpzip.compress(values, max_error=0.01))
    assert (result.shape, result.dtype, result.flags.fnc) == (values.shape, values.dtype, values.flags.fnc)
    assert result.flags.writeable
    assert 0 < np.abs(result.astype("f8") - values).max() <= 0.01


def test_a_memory_map_and_a_list(tmp_path):
    np.save(tmp_path / "a.npy", values := smooth(20, 30))
    assert nnlpzip.compress(np.load(tmp_path / "a.npy", mmap_mode="r")) == nnlpzip.compress(values)
    assert nnlpzip.decompress(memoryview(nnlpzip.compress([[1, 2], [3, 4]]))).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1, 997, 2), (2,) * 8, (1,) * 32])
@pytest.mark.parametrize("dtype", ["f2", ">c16", "u8", "?", ml_dtypes.bfloat16])
def test_shapes_and_types(shape, dtype):
    values = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    result = nnlpzip.decompress(nnlpzip.compress(values, lossless=True))
    assert (result.shape, result.dtype, result.tobytes()) == (shape, values.dtype, values.tobytes())


@pytest.mark.parametrize("dtype", [PADDED, "S5", ">U2", "M8[ns]", "m8[25s]", "V3", [("a", [("b", "<i2")])]])
def test_what_is_no_number_is_exact(small_frames, dtype):
    dtype = np.dtype(dtype)
    values = np.frombuffer(np.random.default_rng(0).bytes(9000 * dtype.itemsize), dtype).reshape(90, 100)
    result = nnlpzip.decompress(nnlpzip.compress(values, snr=10))
    assert (result.dtype, result.data.tobytes() if dtype.names else result.tobytes()) == (
        dtype,
        values.data.tobytes() if dtype.names else values.tobytes(),
    )


@pytest.mark.parametrize("dtype", [object, [("a", "f4"), ("b", object)], np.dtypes.StringDType()])
def test_objects_are_refused(dtype):
    with pytest.raises(nnlpzip.InputError, match="Python objects"):
        nnlpzip.compress(np.zeros(3, dtype))


@pytest.mark.parametrize("dtype", ["f4", "c8", "i2"])
def test_what_lies_under_a_mask_does_not_set_the_scale(dtype):
    data = (1000 * smooth(50, 60)).astype(dtype)
    mask = data.real > 800
    data[mask] = 32000 if dtype == "i2" else 1e30
    values = np.ma.masked_array(data, mask, fill_value=-9999)
    result = nnlpzip.decompress(nnlpzip.compress(values, snr=40))
    assert np.array_equal(result.mask, mask)
    assert (result.dtype, result.fill_value) == (dtype, -9999)
    assert 40 <= snr_db(values.compressed().real, result.compressed().real) < 46
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(values, lossless=True)).data, data)


def test_a_small_array_pays_little_for_its_container():
    blob = nnlpzip.compress(smooth(10, 10))
    (record,) = records_of(blob)
    assert len(blob) - len(parse_frame(record, None).payload) <= 24
    assert len(nnlpzip.compress(np.float32([1.5]))) < 100


@pytest.mark.parametrize("n_bytes", [1, 100, 1 << 20])
def test_noise_hardly_grows(n_bytes):
    noise = np.frombuffer(np.random.default_rng(0).bytes(n_bytes), "u1")
    assert len(nnlpzip.compress(noise)) <= 1.001 * n_bytes + 128


@pytest.mark.parametrize("target", [{}, {"psnr": 60}, {"bits": 5}])
def test_threads_change_no_byte(monkeypatch, small_frames, target):
    monkeypatch.setattr("nnlpzip.arrays.USUAL_FRAME_VALUES", 1 << 12)  # So that this small array gets threads.
    monkeypatch.setattr("nnlpzip.system.parallel.LIGHT_VALUES", 0)
    values = smooth(30, 40, 25)
    blob = nnlpzip.compress(values, threads=1, **target)
    assert sum(record.type == Type.SAMPLES for record in records_of(blob)) >= 8
    assert nnlpzip.compress(values, threads=3, **target) == blob
    assert np.array_equal(nnlpzip.decompress(blob, threads=3), nnlpzip.decompress(blob, threads=1))


def test_snr_and_psnr_are_those_of_the_whole_array(small_frames):
    values = smooth(30, 40, 25)
    flat = values.reshape(300, 100)  # It has no maps, which would ask for more.
    assert 40 <= snr_db(flat, nnlpzip.decompress(nnlpzip.compress(flat, snr=40))) < 42
    errors = nnlpzip.decompress(nnlpzip.compress(values, psnr=60)) - values
    assert 60 <= 20 * np.log10(np.ptp(values) / np.sqrt(np.mean(errors**2, dtype="f8"))) < 61


@pytest.mark.parametrize("shape", [(3000,), (30, 40, 25), (8200,)])
@pytest.mark.parametrize("bits", [1, 6])
def test_bits_counts_the_whole_file_and_nearly_fills_it(small_frames, shape, bits):
    values = smooth(*shape)
    budget, n_index_bytes = bits * values.size / 8, 200 * (values.size > 4096)  # Room is kept for the largest index.
    assert 0.95 * budget - n_index_bytes <= len(nnlpzip.compress(values, bits=bits)) <= budget


def test_a_budget_with_no_room_for_the_header_is_refused():
    with pytest.raises(nnlpzip.ArgumentError, match="allow more bits"):
        nnlpzip.compress(smooth(20), bits=2)


def test_joined_streams_are_joined_arrays(small_frames):
    first, second = smooth(3, 50), smooth(200, 50)
    joined = b"".join(nnlpzip.compress(values, lossless=True) for values in (first, second, first))
    assert np.array_equal(nnlpzip.decompress(joined), np.concatenate([first, second, first]))
    with pytest.raises(nnlpzip.ArgumentError, match="different types or shapes"):
        nnlpzip.decompress(joined + nnlpzip.compress(first.T))


@pytest.mark.parametrize(
    "options",
    [{"snr": 1, "rmse": 1}, {"snr": np.nan}, {"bits": -1}, {"effort": "most"}, {"threads": -1}, {"threads": 1.5}],
)
def test_bad_options(options):
    with pytest.raises(nnlpzip.ArgumentError):
        nnlpzip.compress(smooth(20), **options)


def test_a_path_is_not_taken_for_data():
    with pytest.raises(nnlpzip.ArgumentError, match="open takes a path"):
        nnlpzip.decompress("a.nlz")
