"""`--bits` on a file of many arrays."""

import io
import math
from pathlib import Path

import numpy as np
import pytest

from nnlpzip.pipeline.allotment import Allotment
from nnlpzip.settings import Target

FOUR_BITS = Target("bits", 4, named=True)
NEARLY_EXACT_DB = 50


def weights(small_first: bool = False) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    arrays = {
        "matrix": generator.standard_normal((512, 1024), np.float32),
        "norm": np.exp(0.4 * generator.standard_normal(256, np.float32)),
    }
    return dict(reversed(arrays.items())) if small_first else arrays


def snr_db(original: np.ndarray, restored: np.ndarray) -> float:
    rmse = np.sqrt(np.mean(np.square(original - restored, dtype=float)))
    return 20 * math.log10(original.std() / rmse) if rmse else math.inf


def rate(blob: bytes, arrays: dict[str, np.ndarray]) -> float:
    return 8 * len(blob) / sum(array.size for array in arrays.values())


def save(arrays: dict[str, np.ndarray], path: Path) -> bytes:
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".npy":
        with path.open("wb") as stream:
            for array in arrays.values():
                np.save(stream, array)
    elif path.suffix == ".safetensors":
        pytest.importorskip("safetensors.numpy").save_file(arrays, path)
    elif path.suffix == ".h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update(arrays)
    else:
        with pytest.importorskip("netCDF4").Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
            for name, array in arrays.items():
                axes = [file.createDimension(f"{name}{axis}", size) for axis, size in enumerate(array.shape)]
                file.createVariable(name, array.dtype, axes)[:] = array
    return path.read_bytes()


def restore(cli, blob: bytes, path: Path, names) -> dict[str, np.ndarray]:
    path.write_bytes(cli("d", stdin=blob).stdout)
    if path.suffix == ".npz":
        with np.load(path) as file:
            return dict(file)
    if path.suffix == ".npy":
        stream = io.BytesIO(path.read_bytes())
        return {name: np.load(stream) for name in names}
    if path.suffix == ".safetensors":
        return pytest.importorskip("safetensors.numpy").load_file(path)
    opened = pytest.importorskip("h5py").File if path.suffix == ".h5" else pytest.importorskip("netCDF4").Dataset
    with opened(path) as file:
        return {name: np.array(file[name][:]) for name in names}


@pytest.mark.parametrize("small_first", [False, True])
@pytest.mark.parametrize("suffix", [".npz", ".npy", ".safetensors", ".h5", ".nc"])
def test_a_small_vector_is_nearly_exact(cli, tmp_path, suffix, small_first):
    arrays = weights(small_first)
    path = tmp_path / f"model{suffix}"
    blob = cli("c", "--bits", 4, stdin=save(arrays, path)).stdout
    restored = restore(cli, blob, path, arrays)
    assert 0.97 * 4 <= rate(blob, arrays) <= 4
    assert snr_db(arrays["norm"], restored["norm"]) > NEARLY_EXACT_DB
    assert snr_db(arrays["matrix"], restored["matrix"]) > 23


def test_a_long_pipe_spends_its_savings_on_a_small_vector(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("nnlpzip.archive.pack.SHORT_PIPE_BYTES", 0)
    arrays = weights()
    path = tmp_path / "model.npy"
    blob, threaded = (cli("c", "--bits", 4, "-T", n_threads, stdin=save(arrays, path)).stdout for n_threads in (1, 3))
    assert blob == threaded
    assert rate(blob, arrays) <= 4
    assert snr_db(arrays["norm"], restore(cli, blob, path, arrays)["norm"]) > 40


def test_threads_change_nothing(cli, tmp_path):
    data = save(weights(), tmp_path / "model.npz")
    assert cli("c", "--bits", 2, "-T", 1, stdin=data).stdout == cli("c", "--bits", 2, "-T", 3, stdin=data).stdout


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_many_small_arrays_fare_alike(cli, tmp_path, suffix):
    generator = np.random.default_rng(1)
    arrays = {f"bias{number}": generator.standard_normal(1024, np.float32) for number in range(150)}
    path = tmp_path / f"model{suffix}"
    blob = cli("c", "--bits", 6, stdin=save(arrays, path)).stdout
    restored = restore(cli, blob, path, arrays)
    snrs = [snr_db(arrays[name], restored[name]) for name in arrays]
    assert 0.97 * 6 <= rate(blob, arrays) <= 6
    assert max(snrs) - min(snrs) < 3


def test_a_rate_set_by_name_is_kept(cli, tmp_path):
    arrays = {**weights(), "rough": np.random.default_rng(2).standard_normal(4096, np.float32)}
    path = tmp_path / "model.npz"
    blob = cli("c", "--bits", 4, "--set", "rough:bits=2", stdin=save(arrays, path)).stdout
    restored = restore(cli, blob, path, arrays)
    assert 8 < snr_db(arrays["rough"], restored["rough"]) < 12.1
    assert snr_db(arrays["norm"], restored["norm"]) > NEARLY_EXACT_DB


@pytest.mark.parametrize("sizes", [[10**7, 768], [10**6] + [4096] * 300, [64] * 99 + [10**5], [5000] * 7, [123]])
def test_rates_add_up_to_the_budget_and_fall_with_size(sizes):
    allotment = Allotment((FOUR_BITS, size) for size in sizes)
    factors = [allotment.factor(FOUR_BITS, size) for size in sorted(sizes)]
    assert np.average(factors, weights=sorted(sizes)) == pytest.approx(1)
    assert factors == sorted(factors, reverse=True)


def test_the_largest_array_gives_up_little():
    for n_small in (1, 10, 100, 1000):
        for small in (10**3, 10**4, 10**5, 10**6):
            allotment = Allotment((FOUR_BITS, size) for size in [10**8] + [small] * n_small)
            assert 4 * allotment.factor(FOUR_BITS, 10**8) > 4 - 0.15
