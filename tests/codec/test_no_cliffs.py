"""Sizes have no cliffs: against a tighter target, against `lossless`, and against plain rounding with a packer."""

import cliffs
import numpy as np
import promises
import pytest
import zstandard

import nnlpzip
from nnlpzip.codec.bitstream.entropy.bins import Bins, decode_cells, encode_cells
from nnlpzip.codec.bitstream.repeated import Fold
from nnlpzip.codec.bitstream.wire import Reader, Writer
from nnlpzip.codec.encoder import default
from nnlpzip.codec.encoder.exact.histograms import fit_bins
from nnlpzip.errors import CorruptError

HEADER_BYTES = 120
each_shape = pytest.mark.parametrize("shape", cliffs.SHAPES, ids=str)


def size(array, **target):
    blob = nnlpzip.compress(array, **target)
    promises.check(array, nnlpzip.decompress(blob), target)
    return len(blob)


def packed_bytes(array):
    """By Zstandard, or by an ideal histogram coder such as pcodec with a byte or a value for each of its entries."""
    _, counts = np.unique(array, return_counts=True)
    entropy = -counts @ np.log2(counts / array.size) / 8
    table = counts.size * (array.itemsize if array.dtype.kind == "f" else 1)
    return min(len(zstandard.compress(array.tobytes(), 9)), entropy + table)


@pytest.mark.parametrize("shape", [*cliffs.SHAPES[:2], (48, 48, 48)], ids=str)
@pytest.mark.parametrize("name", cliffs.SMOOTH)
def test_a_looser_target_is_not_much_larger(name, shape):
    array = cliffs.made(name, shape)
    for metric in ("rmse", "max_error"):
        sizes = [size(array, **{metric: float(array.std()) * 10 ** (-db / 20)}) for db in (10, 20, 30, 45, 60)]
        for index, loose in enumerate(sizes):
            assert loose <= 1.5 * min(sizes[index:]) + HEADER_BYTES, (metric, sizes)


@each_shape
@pytest.mark.parametrize("name", cliffs.STRUCTURED)
def test_structure_loses_to_no_packer(name, shape):
    array = cliffs.made(name, shape)
    lossless = size(array, lossless=True)
    assert lossless <= 1.03 * packed_bytes(array) + HEADER_BYTES
    rounded = np.rint(array / 0.02).astype("i4")
    assert size(array, max_error=0.01) <= min(1.05 * packed_bytes(rounded) + HEADER_BYTES, lossless)


@pytest.mark.parametrize(("name", "dtype"), [*zip(cliffs.STRUCTURED, ["f8", ">f4", "f2", "c8"] * 2, strict=True)])
def test_structure_keeps_every_promise(name, dtype):
    array = cliffs.made(name, (40, 90), dtype)
    lossless = size(array, lossless=True)
    for target in ({}, {"snr": 30}, {"rmse": 0.02}, {"psnr": 60}, {"rel_error": 0.02}):
        assert size(array, **target) <= lossless, target


@pytest.mark.parametrize("scale", [1, np.float32(0.195)])
@pytest.mark.parametrize("transposed", [False, True])
def test_channels_with_lattices_of_their_own(scale, transposed):
    rng = np.random.default_rng(0)
    counts = np.rint(5 * rng.standard_normal((3000, 12)))
    counts = counts.T.copy() if transposed else counts
    shape = (12, 1) if transposed else 12
    array = np.rint(counts * rng.uniform(9, 13, shape) + rng.integers(-300, 300, shape)).astype("i2") * scale
    assert size(array, lossless=True) < 1.06 * size(counts.astype("i2"))


@pytest.mark.parametrize(
    ("shape", "slope", "target"),
    [
        ((729,), 3.1, {"rel_error": 0.003}),
        ((4, 397), 7.3, {"rel_error": 0.002}),
        ((9000,), 1.7, {"rel_error": 0.004}),
        ((1185,), 0.37, {"rmse": 3}),
    ],
)
def test_a_ramp_of_integers_is_no_larger_than_lossless(shape, slope, target):
    array = (1000 + slope * np.arange(np.prod(shape))).astype("i4").reshape(shape)
    assert size(array, **target) <= size(array, lossless=True)


@pytest.mark.parametrize(("dtype", "factor"), [("i2", 1), ("f4", 1), ("c8", 1 + 0.3j), ("c8", 1)])
@pytest.mark.parametrize("target", [{"lossless": True}, {"snr": 50}], ids=str)
def test_channels_with_periods_of_their_own(target, dtype, factor):
    periods = [3000 * np.random.default_rng(length).standard_normal(length) for length in (461, 467, 571)]
    array = np.stack([np.resize(period, 20000) for period in periods], 1)
    array = (array * factor).astype(dtype)
    assert size(array, **target) < array.nbytes / 20
    assert np.array_equal(nnlpzip.decompress(nnlpzip.compress(array, **target)), array)


def test_a_period_is_stored_once_whatever_the_shape():
    period = np.random.default_rng(0).standard_normal(49).astype("f4")
    assert size(np.resize(period, (200, 200)), lossless=True) < period.nbytes + HEADER_BYTES


def test_a_gradient_that_counts_as_a_total_stays_small():
    rows, columns = np.ogrid[0:1:200j, 0:1:200j]
    array = (rows * rows - columns**3 + rows * columns).astype("f4")
    assert size(array) < 4 * size(array, snr=50)


def test_values_of_a_narrower_type_among_others():
    array = np.random.default_rng(0).standard_normal((100, 200)).astype("f4")
    array[25:] = array[25:].astype("f2")
    apart = size(array[:25], lossless=True) + size(array[25:], lossless=True)
    assert size(array, lossless=True) < 1.02 * apart
    array[np.abs(array) < 0.1] = 0  # Zero has no type of its own.
    assert size(array[25:], lossless=True) < 2 * array[25:].size


def test_a_coarse_lattice_is_not_coded_lossily_too(monkeypatch):
    monkeypatch.setattr(default, "encode_layers", None)
    array = np.rint(20 * np.random.default_rng(0).standard_normal(5000)).astype("f4") / 8
    assert size(array, rmse=0.001) == size(array, lossless=True)


@pytest.mark.parametrize("copies", [False, True])
def test_bins_hold_any_numbers(copies):
    rng = np.random.default_rng(0)
    numbers = rng.integers(-(2**63), 2**63 - 1, (30, 40)) >> rng.integers(0, 64, (30, 40))
    numbers[0, :2] = -(2**63), 2**63 - 1
    writer = Writer()
    fit_bins(numbers.ravel()).write(writer)
    bins = Bins.read(Reader(writer))
    all_valid = np.empty(0, bool)
    stream = memoryview(encode_cells(bins, copies, numbers.copy(), all_valid))
    assert np.array_equal(decode_cells(stream, bins, copies, numbers.shape, all_valid), numbers)
    with pytest.raises(CorruptError):
        decode_cells(stream[:-4], bins, copies, numbers.shape, all_valid)


@pytest.mark.parametrize("run", [(0, 3, 1), (2, 3, 3), (5, 6, 1)])
def test_a_fold_must_fit_its_shape(run):
    writer = Writer()
    Fold((10, 4), 0, *np.array(run)[:, None]).write(writer)
    with pytest.raises(CorruptError, match="repeats"):
        Fold.read(Reader(writer), (10, 4))
